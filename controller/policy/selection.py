"""Selections: from what a policy says, to exactly which objects it means for one subject.

Nothing here falls back on a wider choice. What cannot be worked out is a `PolicyError`.
"""

from collections.abc import Iterable, Mapping
from dataclasses import replace
from typing import Any, NamedTuple

import msgspec

from controller.api import policy as api
from controller.graph.kinds import is_builtin
from controller.kube.objects import NAMESPACE, GroupKind, Json, Meta, Resource
from controller.kube.resources import ANY_RESOURCE
from controller.policy.expressions import formats
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.fields import Fields, visible
from controller.policy.expressions.template import SUBJECT, Template
from controller.policy.faults import ExpressionError, PolicyError
from controller.policy.search import Search
from controller.policy.selector_template import SelectorTemplate


class Scope(NamedTuple):
    """What a subject lends to the templates and selections of its steps."""

    variables: Mapping[str, Any]
    namespace: str = ""
    """The default namespace. Empty if there is none."""

    @classmethod
    def of(cls, resource: Resource, meta: Meta, body: Json | None) -> "Scope":
        own = meta.name if resource.group_kind == NAMESPACE else meta.namespace
        return cls({"subject": visible(resource, meta, body)}, own)

    def namespace_from(self, template: Template | None, field: str) -> str:
        if template:
            return template.text(self.variables)
        if not self.namespace:
            raise ExpressionError(field, "give a namespace, since there is no default one here")
        return self.namespace


class KindRef(NamedTuple):
    kind: GroupKind
    version: str = ""

    @classmethod
    def of(cls, api_version: str, kind: str) -> "KindRef":
        return cls(GroupKind.of(api_version, kind), api_version.rpartition("/")[2])


def optional_template(
    source: str | None, field: str, check: formats.Check, variables: tuple[str, ...] = SUBJECT
) -> Template | None:
    return None if source is None else Template(source, field, variables, check)


def optional_test(source: str | None, field: str, variables: tuple[str, ...]) -> Expression | None:
    return None if source is None else Expression(source, field, variables, boolean=True)


class KindSelection:
    """Objects of one kind, by namespace, name, labels and `where`."""

    def __init__(
        self,
        spec: api.Selection,
        field: str,
        variables: tuple[str, ...] = SUBJECT,
        *,
        must_narrow: bool = True,
    ) -> None:
        if spec.kinds:
            raise PolicyError(f"{field}.kinds", "only a `delete` step can select many kinds")
        if not spec.api_version or not spec.kind:
            raise PolicyError(field, "give apiVersion and kind, or else inventory")
        if spec.namespace and spec.all_namespaces:
            raise PolicyError(field, "give namespace or allNamespaces, not both")
        self.spec, self.field = spec, field
        self.kind = KindRef.of(spec.api_version, spec.kind)
        self.namespace = optional_template(
            spec.namespace, f"{field}.namespace", formats.namespace, variables
        )
        self.name = optional_template(spec.name, f"{field}.name", formats.object_name, variables)
        self.selector = SelectorTemplate(spec.label_selector, f"{field}.labelSelector", variables)
        self.where = optional_test(spec.where, f"{field}.where", (*variables, "object"))
        if must_narrow and not (self.name or self.selector or self.where or spec.all):
            raise PolicyError(field, api.NARROWS_NOTHING)

    def reads(self, variable: str) -> Fields:
        parts = (self.namespace, self.name, self.selector, self.where)
        return frozenset().union(*(each.reads(variable) for each in parts if each))

    def check_scope(self, resource: Resource, *, has_default: bool) -> None:
        if not resource.namespaced and self.namespace:
            raise PolicyError(
                f"{self.field}.namespace", f"{resource.kind} is cluster-scoped, so it has none"
            )
        if resource.namespaced and not (self.namespace or self.spec.all_namespaces or has_default):
            raise PolicyError(
                self.field,
                "there is no default namespace here: give namespace"
                if self.spec.kinds
                else f"{resource.kind} is namespaced, and there is no default namespace here: "
                "give namespace or allNamespaces: true",
            )

    def bind(self, resource: Resource, scope: Scope) -> Search:
        self.check_scope(resource, has_default=bool(scope.namespace))
        everywhere = self.spec.all_namespaces and resource.namespaced
        namespace = ""
        if resource.namespaced and not everywhere:
            namespace = scope.namespace_from(self.namespace, self.field)
        name = self.name.text(scope.variables) if self.name else ""
        selector = self.selector.bind(scope.variables)
        return Search(
            resource,
            self.where,
            namespace,
            name,
            keys=frozenset({(namespace, name)}) if name and not everywhere else None,
            selector=selector,
            distinguishing=self.selector.distinguishing(selector),
            common_labels=self.selector.common,
            common_namespace=(self.namespace and self.namespace.literal) or "",
            common_name=(self.name and self.name.literal) or "",
        )


class KindsSelection(KindSelection):
    """Objects of every kind, or of every custom kind, in one namespace."""

    def __init__(self, spec: api.Selection, field: str) -> None:
        if spec.api_version or spec.kind or spec.inventory or spec.name or spec.all_namespaces:
            cause = "only namespace, labelSelector, where and all can stand beside `kinds`"
            raise PolicyError(field, cause)
        any_kind = {"api_version": ANY_RESOURCE.api_version, "kind": ANY_RESOURCE.kind}
        super().__init__(msgspec.structs.replace(spec, kinds=None, **any_kind), field)
        self.spec = spec

    def covers(self, resource: Resource) -> bool:
        return resource.namespaced and (self.spec.kinds == "All" or not is_builtin(resource.group))

    def bind_all(self, resources: Iterable[Resource], scope: Scope) -> list[Search]:
        search = self.bind(ANY_RESOURCE, scope)
        return [replace(search, resource=each, of_many_kinds=True) for each in resources]

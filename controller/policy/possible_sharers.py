"""Which other subjects could select an object, judged from the policy alone.

Most selections contain the subject's name, namespace or UID. The object then tells which subject
they select it for, and nobody has to list the others.
"""

from typing import NamedTuple

from controller.kube.objects import CRD, NAMESPACE, Meta, Resource
from controller.policy.expressions.template import Template
from controller.policy.selection import KindSelection, KindsSelection
from controller.policy.selector import Selector
from controller.policy.steps import Step

_IDENTITY_FIELDS = {f"subject.metadata.{field}": field for field in ("name", "namespace", "uid")}

_Identity = dict[str, str]
"""What is known of a subject's name, namespace and UID."""


class _IdentityTemplate(NamedTuple):
    """A template such as `${subject.metadata.name}-ca`, which can be read backwards."""

    prefix: str
    field: str
    suffix: str

    @classmethod
    def of(cls, template: Template | None) -> "_IdentityTemplate | None":
        if not template or not (parts := template.around_one_expression()):
            return None
        prefix, source, suffix = parts
        field = _IDENTITY_FIELDS.get(source.strip())
        return cls(prefix, field, suffix) if field else None

    def value_in(self, text: str) -> str:
        """Empty if no subject yields `text`."""
        fits = text.startswith(self.prefix) and text.endswith(self.suffix)
        return text[len(self.prefix) : len(text) - len(self.suffix)] if fits else ""


class _ReversedSelection:
    def __init__(self, selection: KindSelection, subjects: Resource) -> None:
        self._selection = selection
        self._common_labels = Selector.parse(selection.selector.common)
        self._name = _IdentityTemplate.of(selection.name)
        self._labels = [
            (key, template)
            for key, value in selection.selector.varying
            if (template := _IdentityTemplate.of(value))
        ]
        self._namespace = _IdentityTemplate.of(selection.namespace)
        if not (selection.namespace or selection.spec.all_namespaces):
            field = "name" if subjects.group_kind == NAMESPACE else "namespace"
            self._namespace = _IdentityTemplate("", field, "")

    def subject_selecting(self, resource: Resource, meta: Meta) -> _Identity | None:
        """What is true of any subject for which it selects the object. None if there is none."""
        selection = self._selection
        if isinstance(selection, KindsSelection):
            if not selection.covers(resource):
                return None
        elif selection.kind.kind != resource.group_kind:
            return None
        if selection.name and selection.name.literal not in (None, meta.name):
            return None
        if not self._common_labels.matches(meta.labels):
            return None
        return _identity(
            (self._namespace if resource.namespaced else None, meta.namespace),
            (self._name, meta.name),
            *((template, meta.labels[key]) for key, template in self._labels),
        )

    def subject_selecting_contents(self, resource: Resource, meta: Meta) -> _Identity | None:
        """The same for what a Namespace or CRD may contain."""
        kind = self._selection.kind.kind
        if resource.group_kind == NAMESPACE and kind != NAMESPACE:
            return _identity((self._namespace, meta.name))
        if resource.group_kind == CRD:
            is_its_group = kind.group == meta.name.partition(".")[2]
            return {} if is_its_group or isinstance(self._selection, KindsSelection) else None
        return None


def _identity(*texts: tuple[_IdentityTemplate | None, str]) -> _Identity | None:
    found: _Identity = {}
    for template, text in texts:
        if template:
            value = template.value_in(text)
            if not value or found.setdefault(template.field, value) != value:
                return None
    return found


class PossibleSharers:
    """An instance serves one step, whose subjects are of the resource `subjects`."""

    def __init__(self, step: Step, subjects: Resource) -> None:
        self._has_inventory, self._namespaced = bool(step.inventories), subjects.namespaced
        self._selections = [
            _ReversedSelection(each, subjects)
            for each in step.selections
            if isinstance(each, KindSelection)
        ]

    def namespace(self, resource: Resource, meta: Meta, asking: Meta | None) -> str | None:
        """Where the subjects are for which the step could select the object, or its contents.

        Empty for anywhere. None if no subject could, other than `asking`. That one must exist,
        because a successor may have the name of a subject that is gone.
        """
        if self._has_inventory:
            return ""
        namespaces = {
            identity.get("namespace", "") if self._namespaced else ""
            for each in self._selections
            for identity in (
                each.subject_selecting(resource, meta),
                each.subject_selecting_contents(resource, meta),
            )
            if identity is not None and self._may_be_another(identity, asking)
        }
        return "" if len(namespaces) > 1 else next(iter(namespaces), None)

    def _may_be_another(self, identity: _Identity, asking: Meta | None) -> bool:
        if "namespace" in identity and not self._namespaced:
            return False
        return not asking or not (
            identity.get("uid") == asking.uid
            or (identity.get("namespace", ""), identity.get("name")) == asking.key
        )

"""An admission binding names or selects its parameters, and its policy says what kind they are."""

from typing import NamedTuple

from controller.graph.objects import ObjectGraph
from controller.kube.item import Item
from controller.kube.objects import ADMISSION_GROUP, GroupKind, Json, Meta

_POLICY_KINDS = ("ValidatingAdmissionPolicy", "MutatingAdmissionPolicy")


class ParameterReference(NamedTuple):
    binding: Item
    kind: GroupKind
    param_ref: Json

    def may_select(self, meta: Meta) -> bool:
        """Of a selector, only `matchLabels` is checked, so it errs towards yes."""
        labels = (self.param_ref.get("selector") or {}).get("matchLabels") or {}
        return (
            self.param_ref.get("namespace", "") in ("", meta.namespace)
            and self.param_ref.get("name", "") in ("", meta.name)
            and all(meta.labels.get(key) == value for key, value in labels.items())
        )


def parameter_kinds(graph: ObjectGraph) -> dict[tuple[str, str], GroupKind]:
    """By the kind and the name of the admission policy."""
    return graph.cached(
        "parameter kinds",
        lambda: {
            (policy_kind, policy.meta.name): kind
            for policy_kind in _POLICY_KINDS
            for policy, kind in graph.extracts(
                GroupKind(ADMISSION_GROUP, policy_kind), "", _param_kind
            )
        },
    )


def parameter_references(graph: ObjectGraph) -> list[ParameterReference]:
    kinds = parameter_kinds(graph)
    return [
        ParameterReference(binding, kind, param_ref)
        for policy_kind in _POLICY_KINDS
        for binding, (policy, param_ref) in graph.extracts(
            GroupKind(ADMISSION_GROUP, f"{policy_kind}Binding"), "", _param_ref
        )
        if (kind := kinds.get((policy_kind, policy)))
    ]


def _param_kind(policy: Json, _: Meta, /) -> GroupKind | None:
    kind = (policy.get("spec") or {}).get("paramKind")
    return GroupKind.of(kind["apiVersion"], kind["kind"]) if kind else None


def _param_ref(binding: Json, _: Meta, /) -> tuple[str, Json] | None:
    spec = binding.get("spec") or {}
    return (spec["policyName"], spec["paramRef"]) if spec.get("paramRef") else None

"""Warns when the policies on one kind are split over shards, which do not wait for each other."""

from collections import defaultdict

from controller.engine.policies.registry import Registry
from controller.kube.objects import GroupKind


def note_split_kinds(registry: Registry) -> None:
    elsewhere: dict[GroupKind, list[str]] = defaultdict(list)
    for known in registry.policies.values():
        if known.policy and not known.ours:
            elsewhere[known.policy.subject.kind].append(known.name)
    for known in registry.ours():
        others = elsewhere.get(known.policy.subject.kind) if known.policy else None
        known.note("shards", _warning(others) if others else None)


def _warning(others: list[str]) -> str:
    return (
        f"policy {min(others)} governs the same kind from another shard, so use, a pause and "
        "BeforeDelete under one do not hold the other: label them into the same shard"
    )

"""ConfigMaps, Secrets and claims that nothing refers to. That can never be proven."""

from collections.abc import Collection
from functools import cache

from controller.graph.keep import keep_mark
from controller.graph.objects import ObjectGraph
from controller.graph.relations.operates.rights import readers_of
from controller.graph.relations.ownership import owner_uids
from controller.kube.item import Item
from controller.kube.objects import CLAIM, Meta, Resource
from controller.ops.scan import marks, uses
from controller.ops.scan.findings import CheckResult, FindingCause, Leak


def find(
    graph: ObjectGraph,
    namespace: str,
    usable: list[Item],
    users: uses.UserIndex,
    managed: Collection[str],
) -> CheckResult:
    """`usable` was read before `users`. What the graph has gained since may have unseen users."""
    if any(graph.failure(kind, namespace) for kind in uses.RUNS_CONTAINERS):
        note = "Unused ConfigMaps, Secrets and claims are not looked for without all workloads."
        return CheckResult(notes=[note])

    @cache
    def may_be_read(resource: Resource, place: str) -> bool:
        """An operator reads its keys and settings by names that are only in its code.

        A role that names objects is among their users, so this asks about no object in particular.
        """
        readers = readers_of(graph, Item(resource, Meta(namespace=place)))
        return resource.group_kind != CLAIM and any(each.details.wanted for each in readers)

    leaks = []
    for item in usable:
        meta = item.meta
        if not (
            owner_uids(meta)
            or meta.uid in managed
            or keep_mark(meta, item.resource.group_kind)
            or marks.is_in_system_namespace(meta)
            or marks.needs_no_referrer(meta)
            or marks.is_synced_from_git(meta)
            or may_be_read(item.resource, meta.namespace)
            or any(users.of(item))
        ):
            evidence = ["Nothing owns it, refers to it, or mentions its name or labels."]
            if item.resource.group_kind == CLAIM:
                evidence.append("Deleting it may destroy its volume's data.")
            else:
                evidence.append("A program may still read it through the API.")
            leaks.append(Leak(item, FindingCause.UNUSED, evidence))
    return CheckResult(leaks)

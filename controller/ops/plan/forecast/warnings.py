"""Ways in which a deletion would do more, or less, than it seems to. Each is one function."""

import shlex
from collections import defaultdict
from collections.abc import Iterable, Iterator

from controller.graph.keep import keep_mark
from controller.graph.kinds import is_workload
from controller.graph.locks import why_locked
from controller.graph.objects import ObjectGraph
from controller.graph.relations import finalizers, mounts, ownership
from controller.graph.relations.binds import STORAGE
from controller.graph.relations.operates.finder import unknown_finalizers
from controller.kube.item import Item
from controller.ops.plan.deletion_plan import DeletionPlan
from controller.policy.outcome import listing


def _marked_but_named(_: ObjectGraph, plan: DeletionPlan) -> Iterator[str]:
    for items, is_contained in ((plan.members, False), (plan.contents, True)):
        by_mark = defaultdict(list)
        for item in (i for i in items if i.meta.uid not in plan.target.despite_resource_policy):
            mark = keep_mark(item.meta, item.resource.group_kind)
            if mark and not why_locked(item.meta, item.resource.group_kind):
                by_mark[mark].append(item)
        for mark, marked in by_mark.items():
            verb, them, their = ("are", "them", "their") if marked[1:] else ("is", "it", "its")
            yield (
                f"{_named(marked)} {verb} marked to be kept ({mark}), but {verb} deleted "
                f"because you named {f'{their} Namespace or CRD' if is_contained else them}."
            )


def _made_again_by_owner(_: ObjectGraph, plan: DeletionPlan) -> Iterator[str]:
    if owned := [
        f"{item.ref} (of {ownership.kind_of(owner).display_name} {owner.name})"
        for item in plan.members
        if (owner := ownership.controller_of(item.meta)) and owner.uid not in plan.uids
    ]:
        yield f"An owner that stays may create these again: {listing(owned)}."


def _made_again_by_gitops(graph: ObjectGraph, plan: DeletionPlan) -> Iterator[str]:
    """Each object is held against each GitOps object, so of the contents only workloads are."""
    deployed = defaultdict(list)
    for item in (*plan.members, *(i for i in plan.contents if is_workload(i.resource.group_kind))):
        for holder, rule in finalizers.deployers_of(graph, item):
            if holder.meta.uid not in plan.uids:
                deployed[rule.tool, f"for {holder.ref}"].append(item)
        for name, rule in finalizers.unseen_deployers_of(graph, item):
            deployed[rule.tool, f"if {rule.kind.display_name} {name} still exists"].append(item)
    for (tool, condition), items in deployed.items():
        yield (
            f"{_named(items)} will come back: {tool} creates what is missing, {condition}. "
            "Delete that instead, or change its source."
        )


def _finalizers_that_remove_more(graph: ObjectGraph, plan: DeletionPlan) -> Iterator[str]:
    unknown, outside = defaultdict(list), defaultdict(list)
    harmed = {item.meta.uid for item, _ in plan.of_others}
    for item in (each for each in plan.items if each.meta.finalizers):
        for finalizer in unknown_finalizers(graph, item):
            unknown[finalizer].append(item)
        # A harm already says what becomes of a volume's data, and of what others have deployed.
        if item.resource.group_kind not in STORAGE and item.meta.uid not in harmed:
            for rule, _ in finalizers.deleting_rules(graph, item):
                if rule.outside:
                    outside[rule.tool, rule.outside].append(item)
    for (tool, what), items in outside.items():
        yield f"{tool} also deletes, for {_named(items)}, {what}."
    if unknown:
        described = [f"{finalizer} (on {_named(items)})" for finalizer, items in unknown.items()]
        yield (
            "A finalizer may remove more than this plan shows, which the snapshot cannot foresee: "
            f"{listing(described)}."
        )


def _claims_that_stay(graph: ObjectGraph, plan: DeletionPlan) -> Iterator[str]:
    by_namespace: defaultdict[str, dict[str, Item]] = defaultdict(dict)
    for item in plan.items:
        for claim in mounts.claims_made_for(graph, item):
            if not (plan.cascade.goes(claim) or claim.meta.terminating):
                by_namespace[item.meta.namespace][claim.meta.name] = item
    for namespace, makers in by_namespace.items():
        command = shlex.join(["teardown", "delete", "pvc", *sorted(makers), "-n", namespace])
        named = _named({each.meta.uid: each for each in makers.values()}.values())
        yield f"The claims of {named} stay, with their data; `{command}` deletes them."


def _named(items: Iterable[Item]) -> str:
    return listing(sorted(str(each.ref) for each in items))


WARNINGS = (
    _marked_but_named,
    _made_again_by_owner,
    _made_again_by_gitops,
    _finalizers_that_remove_more,
    _claims_that_stay,
)

"""Gives each object one finding, with what speaks against deleting it and what would go along."""

from collections import defaultdict
from collections.abc import Callable
from dataclasses import replace
from functools import cache

from controller.graph.builtin_references import references_in
from controller.graph.objects import ObjectGraph
from controller.graph.relations import containment, ownership
from controller.graph.relations.operates.rights import BINDING_KINDS
from controller.graph.relations.refers_to.index import referrers
from controller.kube.item import Item
from controller.kube.objects import SERVICE_ACCOUNT
from controller.ops.scan import marks
from controller.ops.scan.findings import CheckResult, FindingCause, Leak
from controller.ops.scan.uses import USED_BY_NAME, UserIndex
from controller.policy.outcome import listing

_ORDER = list(FindingCause)
_OWNER_GONE = (FindingCause.SUBJECT_GONE, FindingCause.RELEASE_GONE)
_Chain = list[Item]
"""An object and then its owners. It goes if any of them is deleted."""


def weighed(graph: ObjectGraph, users: UserIndex, found: CheckResult) -> list[Leak]:
    """The leaks in `found` are copied, since a query may be run again."""
    is_taken_over = _gitops_test(graph)
    leaks: dict[str, Leak] = {}
    users_of: dict[str, list[_Chain]] = {}
    for leak in sorted(found.leaks, key=lambda leak: not leak.proven):
        uid, is_owner_gone = leak.item.meta.uid, leak.cause in _OWNER_GONE
        if not _is_reported(leak) or (is_owner_gone and uid in found.managed):
            continue
        if first := leaks.get(uid):
            first.evidence += (
                leak.evidence if leak.cause not in (first.cause, FindingCause.UNUSED) else ()
            )
            continue
        direct = [*users.of(leak.item), *_other_users(graph, leak)]
        of_users = ([user, *ownership.owner_chain(graph, user)] for user in direct)
        users_of[uid] = [chain for chain in of_users if uid not in _uids(chain)]
        # That a GitOps tool manages an account does not mean that it wants every binding of it.
        is_binding = leak.item.resource.group_kind in BINDING_KINDS
        if is_owner_gone and not is_binding and any(is_taken_over(c[-1]) for c in users_of[uid]):
            continue
        leaks[uid] = leak = replace(leak, evidence=[*leak.evidence])
        if is_owner_gone and is_taken_over(leak.item):
            leak.is_needed = True
            leak.doubt("A GitOps tool has marked it as its own, and may have taken it over.")

    contents_of = {
        uid: [[each] for each in containment.contents(graph, leak.item)]
        for uid, leak in leaks.items()
    }
    going = _still_proven(leaks, lambda uid: [*users_of[uid], *contents_of[uid]])
    for uid, leak in leaks.items():
        for words, chains in (
            ("It is still used by", users_of[uid]),
            ("Deleting it would also delete", contents_of[uid]),
        ):
            if staying := {c[-1].ref for c in chains if going.isdisjoint(_uids(c))}:
                leak.is_needed = True
                leak.doubt(f"{words} {listing(sorted(staying))}.")
        dependents = ownership.dependents(graph, leak.item)
        if owned := [each.ref for each in dependents if each.meta.uid not in leaks]:
            leak.evidence.append(f"It owns {listing(sorted(owned))}.")
    return sorted(leaks.values(), key=lambda leak: (_ORDER.index(leak.cause), leak.item.ref))


def _other_users(graph: ObjectGraph, leak: Leak) -> list[Item]:
    """The index has the mentions of only a few kinds, but a custom resource or a variable may name
    any. Finding those reads every custom resource again, so it is done only to test a proof."""
    kind = leak.item.resource.group_kind
    if not leak.proven or kind in USED_BY_NAME:
        return []
    users = [edge.dependent for edge in referrers(graph, leak.item)]
    if kind in BINDING_KINDS and leak.cause in _OWNER_GONE:
        # Nothing names a binding, but its accounts have their rights from it.
        accounts = references_in(kind, graph.document(leak.item) or {}, to=SERVICE_ACCOUNT)
        users += filter(None, (graph.get(each.target) for each in accounts))
    return users


def _is_reported(leak: Leak) -> bool:
    """What is already terminating is for `why`, unless it waits for an operator that is gone."""
    is_leaving = leak.item.meta.terminating and leak.cause != FindingCause.NO_OPERATOR
    return not is_leaving and not marks.is_exempt(leak.item)


def _gitops_test(graph: ObjectGraph) -> Callable[[Item], bool]:
    """A tool that tracks its objects by a common label is known only by its inventory."""

    @cache
    def in_inventories() -> set[str]:
        return {
            item.meta.uid
            for rule in graph.finalizer_rules
            if rule.is_gitops and rule.has_objects
            for holder in graph.objects(rule.kind)
            for item in rule.selected(graph, holder)
        }

    return lambda item: marks.is_synced_from_git(item.meta) or item.meta.uid in in_inventories()


def _still_proven(leaks: dict[str, Leak], needed_by: Callable[[str], list[_Chain]]) -> set[str]:
    """The UIDs of the proven leaks that only other proven leaks need.

    A doubt about a Deployment is a doubt about its claim, and then about that claim's volume.
    """
    proven = {uid for uid, leak in leaks.items() if leak.proven}
    needs = defaultdict(list)
    pending = []
    for uid in proven:
        for chain in needed_by(uid):
            pending.append((uid, chain))
            for member in _uids(chain):
                needs[member].append((uid, chain))
    for uid, chain in pending:
        if uid in proven and proven.isdisjoint(_uids(chain)):
            proven.remove(uid)
            pending += needs[uid]
    return proven


def _uids(chain: _Chain) -> list[str]:
    return [each.meta.uid for each in chain]

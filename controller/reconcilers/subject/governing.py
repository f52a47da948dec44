"""How each policy stands towards one subject, by the controller's caches."""

from collections.abc import Sequence
from typing import NamedTuple

from controller.api import names
from controller.api.record import Reason
from controller.kube.objects import GroupKind, Meta, Resource
from controller.kube.offloading import compute
from controller.policy.matching import PolicyMatch, match
from controller.policy.outcome import blocked
from controller.reconcilers.registry import ActivePolicy, PolicyEntry

_NOT_READY = PolicyMatch(None)
_REQUESTS_NOT_RESERVED = PolicyMatch(
    None,
    fault=blocked(
        Reason.FORBIDDEN,
        f"the admission rule that reserves {names.REQUESTED} is not in force; "
        "see the policy's status",
    ),
)


class EntryMatch(NamedTuple):
    entry: PolicyEntry
    match: PolicyMatch
    subject: Meta | None = None
    """The subject with the fields that the policy reads. None unless the policy is ready."""
    judged_by: ActivePolicy | None = None
    """The generation that matched. The policy may have been edited since."""

    def holds(self, subject: Meta) -> bool:
        return self.entry.holds(subject) and self.match.governs is not False


async def match_entries(
    entries: Sequence[PolicyEntry], kind: GroupKind, subject: Meta, read_as: Resource | None = None
) -> list[EntryMatch]:
    def match_all() -> list[EntryMatch]:
        return [match_entry(each, kind, subject, read_as) for each in entries]

    has_when = any(each.policy and each.policy.when for each in entries)
    return await compute(match_all) if has_when else match_all()


def match_entry(
    entry: PolicyEntry, kind: GroupKind, subject: Meta, read_as: Resource | None = None
) -> EntryMatch:
    """`read_as` says that `subject` was just read as that resource, with every policy's fields."""
    if unready := unready_match(entry, kind):
        return unready
    active = entry.current
    assert active
    if active.resource != read_as:
        own = active.view.store.get(subject.key)
        if not own or own.resource_version != subject.resource_version:
            return EntryMatch(entry, _NOT_READY)  # Its own cache is about to show the same change.
        subject = own
    found = match(active.policy, active.resource, subject, deleted=entry.meta.terminating)
    if found.governs and entry.holds(subject) and not (subject.terminating or entry.takes_requests):
        unknown = entry.takes_requests is None
        return EntryMatch(entry, _NOT_READY if unknown else _REQUESTS_NOT_RESERVED)
    return EntryMatch(entry, found, None if found.fault else subject, active)


def unready_match(entry: PolicyEntry, kind: GroupKind) -> EntryMatch | None:
    """The answer for every object of the kind, unless the policy is in force for that kind."""
    if entry.fault:
        message = f"policy {entry.name} is not valid: {entry.fault.message}"
        return EntryMatch(entry, PolicyMatch(None, fault=entry.fault.but(message=message)))
    if not (active := entry.current):
        return EntryMatch(entry, _NOT_READY)
    if active.resource.group_kind != kind:
        # The policy has been moved to another kind. A pause still keeps it from letting go.
        return EntryMatch(entry, _NOT_READY if entry.paused else PolicyMatch(False))
    return None

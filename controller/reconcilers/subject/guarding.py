"""Keeps our finalizers and labels on a subject right. For each policy, two facts decide:

    has the finalizer   is being deleted
    no                  no                  add the finalizer, if the policy matches
    yes                 no                  drop the finalizer, if the policy has stopped matching
    yes                 yes                 the same; and if it still matches, tear the subject down
    no                  yes                 nothing: no finalizer can be added any more

A policy that is invalid, or cannot judge the subject, changes nothing.
"""

from collections.abc import Sequence
from contextlib import suppress

from controller.api import names
from controller.engine import finalizer, guard_rule
from controller.engine.change_log import log_change
from controller.engine.finalizer import Marks
from controller.kube.client import Client
from controller.kube.errors import ConflictError, KubeError
from controller.kube.objects import Meta, Resource
from controller.kube.retry import retry_on_conflict
from controller.policy import expiry
from controller.policy.outcome import Outcome, explain
from controller.reconcilers.registry import PolicyEntry, Registry
from controller.reconcilers.services import Services
from controller.reconcilers.subject.governing import EntryMatch, match_entries


async def guard(
    services: Services, resource: Resource, subject: Meta, matches: Sequence[EntryMatch]
) -> bool:
    """Returns true if the subject had to be written."""

    def report(entry: PolicyEntry, why: Outcome | None) -> None:
        if entry.set_unguarded(resource.ref(*subject.key), why) and why:
            message = f"policy {entry.name}: {why.message}"
            services.events.emit(resource, subject, why.reason, message, warning=True)

    marks = _wanted_marks(services.registry, subject, matches)
    only_relabels = names.DENY_ORPHAN in marks.labels and not (marks.add or marks.drop)
    if only_relabels and not matches[0].entry.relabelling.allows(subject):
        del marks.labels[names.DENY_ORPHAN]
    if marks:
        entries = [each.entry for each in matches]
        for entry in entries:
            entry.writes_in_flight += 1
        try:
            await _write(services, resource, subject, marks, entries)
        except KubeError as error:
            message = f"cannot update the finalizer of {resource.ref(*subject.key)}: {error}"
            for entry in entries:
                if entry.finalizer in (*marks.add, *marks.drop) or entry.label in marks.labels:
                    report(entry, explain(error).but(message=message))
            raise
        finally:
            for entry in entries:
                entry.writes_in_flight -= 1
    for entry, match, *_ in matches:
        if entry.current or not entry.fault:
            report(entry, None if entry.finalizer in subject.finalizers else match.fault)
    return bool(marks)


async def _write(
    services: Services, resource: Resource, subject: Meta, marks: Marks, entries: list[PolicyEntry]
) -> None:
    client = services.home.client

    async def write(seen: tuple[Meta, Marks]) -> None:
        meta, wanted = seen
        if wanted.labels.get(names.DENY_ORPHAN):
            meta = await _add_field_managers(client, resource, meta, entries)
        await finalizer.mark(client, resource, meta, wanted)
        policies = ",".join(each.name for each in entries)
        ref = str(resource.ref(*subject.key))
        log_change("patched", resource, subject, subject=ref, policy=policies, detail=str(wanted))

    async def judge_again(_: object) -> tuple[Meta, Marks] | None:
        bodies = {each.policy.body for each in entries if each.policy and each.policy.body}
        fresh = await client.get_meta(resource, *subject.key, bodies)
        if not fresh or fresh.uid != subject.uid:
            return None
        matches = await match_entries(entries, resource.group_kind, fresh, resource)
        wanted = _wanted_marks(services.registry, fresh, matches)
        return (fresh, wanted) if wanted else None

    await retry_on_conflict("the subject", (subject, marks), write, judge_again)


async def _add_field_managers(
    client: Client, resource: Resource, subject: Meta, entries: list[PolicyEntry]
) -> Meta:
    """Release 0.1.0 added finalizers at admission with no field manager, so an operator's apply can
    remove them. Its subjects are those that have the finalizer but lack the label for `onOrphan`.
    """
    operations = [
        {
            "op": "add",
            "path": "/metadata/managedFields/-",
            "value": guard_rule.managed_fields(policy, resource),
        }
        for each in entries
        if (policy := each.policy) and policy.spec.guard_at == "Admission"
        if each.finalizer in subject.finalizers
    ]
    if operations:
        as_seen = {"op": "test", "path": "/metadata/resourceVersion"}
        as_seen["value"] = subject.resource_version
        # Either it has no managedFields at all, or it has changed, which the next write will find.
        with suppress(ConflictError):
            return await client.json_patch(resource, subject, [as_seen, *operations])
    return subject


def _wanted_marks(registry: Registry, subject: Meta, matches: Sequence[EntryMatch]) -> Marks:
    marks = Marks([], [], {}, {})
    for each in matches:
        entry, governs = each.entry, each.match.governs
        has = entry.finalizer in subject.finalizers
        if entry.meta.terminating and not entry.holds(subject):
            wanted = False  # Even an invalid policy can be deleted.
        else:
            wanted = has if governs is None else governs and (has or not subject.terminating)
        if wanted != has:
            (marks.add if wanted else marks.drop).append(entry.finalizer)
        labelled = entry.label in subject.labels
        if (label := wanted and _wants_in_use_label(each, subject, labelled)) != labelled:
            marks.labels[entry.label] = "true" if label else None
    marks.labels.update(_orphan_label(registry, subject, marks))
    if not names.is_ending(subject) and names.is_finished(subject):
        marks.annotations[names.FINISHED] = None
    has_notice = names.EXPIRY_NOTICE in subject.annotations
    if has_notice and names.is_requested(subject) and not subject.terminating:
        # If the notice stayed, a request that is withdrawn would be made again at once.
        marks.annotations[names.EXPIRY_NOTICE] = None
    marks.annotations.update(dict.fromkeys(_stale_expiry(subject, matches, marks)))
    holders = [each.entry for each in matches if each.entry.holds(subject)]
    if holders and not subject.terminating and all(p.finalizer in marks.drop for p in holders):
        # If the request stayed, whoever opted the subject in again would start its deletion,
        # without needing the right to delete it.
        marks.annotations.update({names.REQUESTED: None, names.FINISHED: None})
    return marks


def _orphan_label(registry: Registry, subject: Meta, marks: Marks) -> dict[str, str | None]:
    """The change to the label that all policies share, those of other shards included."""
    ours = [each for each in (*subject.finalizers, *marks.add) if names.policy_of(each)]
    if not ours:
        return {}  # A label here is an operator's copy, which the admission rule ignores.
    entries = (registry.policies.get(names.policy_of(f) or "") for f in ours if f not in marks.drop)
    policies = [entry.policy for entry in entries if entry]
    if any(policy and policy.denies_orphan for policy in policies):
        is_missing = subject.labels.get(names.DENY_ORPHAN) != "true"
        return {names.DENY_ORPHAN: "true"} if is_missing and not subject.terminating else {}
    is_stale = names.DENY_ORPHAN in subject.labels and all(policies)
    return {names.DENY_ORPHAN: None} if is_stale else {}


def _stale_expiry(subject: Meta, matches: Sequence[EntryMatch], marks: Marks) -> list[str]:
    """Our expiry annotations, if no policy that keeps guarding the subject can expire it."""
    # An owner, such as a Deployment, may copy its own annotations down again and again.
    if not (ours := expiry.own_annotations(subject)) or expiry.controller_of(subject):
        return []
    guards = set(filter(names.policy_of, subject.finalizers))
    harmless = {match.entry.finalizer for match in matches if not match.entry.expires}
    return ours if guards and guards <= harmless.union(marks.drop) else []


def _wants_in_use_label(match: EntryMatch, subject: Meta, labelled: bool) -> bool:
    """While its use is unknown, the subject keeps what it has."""
    active = match.entry.current
    if not active or not match.subject or subject.terminating:
        return labelled
    if not active.policy.denies or not active.usage:
        return False
    use = active.usage.of(subject)
    return bool(use.users) or (labelled and use.doubt is not None)

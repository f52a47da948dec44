"""Letting a subject go by hand. What that leaves behind is put into words first."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from typing import NamedTuple

from controller.api import names
from controller.api.record import Record
from controller.engine import finalizer, records
from controller.kube import editing
from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.objects import Json, Key, Meta, ObjectRef, Resource
from controller.ops.phrases import command
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.policies.one_subject import plan_object
from controller.policy import ownership
from controller.policy.outcome import EXPECTED, listing, refusal


class FinalizerRelease(NamedTuple):
    resource: Resource
    subject: Meta
    finalizers: list[str]
    consequences: list[str]
    delete: bool = False
    record: Meta | None = None
    """For a subject that was never guarded, its record, which stands in for the finalizer."""

    @property
    def ref(self) -> ObjectRef:
        return self.resource.ref(*self.subject.key)


async def prepare_name(
    cluster: Cluster, resource: Resource, key: Key, policy: str | None, *, delete: bool
) -> list[FinalizerRelease]:
    """For the object of this name or, unless that is held itself, for earlier ones that were
    never guarded."""
    subject = await cluster.client.get_meta(resource, *key)
    never_guarded = []
    with suppress(ForbiddenError):  # A release must work for someone who may not read records.
        found = await records.never_guarded(cluster.client, resource.ref(*key))
        never_guarded = _of_records(resource, found, policy)
    is_held = subject and (delete or (names.is_ending(subject) and _ours(subject, policy)))
    if never_guarded and not is_held:
        return never_guarded
    if not subject:
        raise refusal(f"{resource.ref(*key)} does not exist")
    # One policy's finalizer may hold it, although another's came too late.
    its_own = [each for each in never_guarded if each.subject.uid == subject.uid]
    return [await prepare(cluster, resource, subject, policy, delete=delete), *its_own]


async def prepare(
    cluster: Cluster, resource: Resource, subject: Meta, policy: str | None, *, delete: bool
) -> FinalizerRelease:
    """Changes nothing. Raises if there is nothing of ours to release."""
    ref, ours = resource.ref(*subject.key), _ours(subject, policy)
    if not ours:
        whose = f"of policy {policy}" if policy else "that can be released"
        why = command("teardown why", resource, subject.key)
        raise refusal(f"{ref} has no finalizer {whose}; run {why}")
    if delete and not names.is_ending(subject):
        run = command("teardown delete", resource, subject.key)
        raise refusal(f"nobody has requested the teardown of {ref}; run {run}")
    delete = delete and not subject.terminating
    if delete:
        before = await _before_delete(cluster.client, subject)
        if not before or not set(before) <= set(ours):
            raise refusal(f"--delete skips every BeforeDelete policy of {ref}, and no other")
        ours = before
    left = await _left_behind(cluster, resource, subject, ours) if names.is_ending(subject) else []
    return FinalizerRelease(
        resource, subject, ours, [*left, _afterwards(subject, ours, delete)], delete
    )


async def prepare_all(
    cluster: Cluster, resource: Resource, namespace: str, policy: str | None
) -> list[FinalizerRelease]:
    """Planning each of many subjects would take too long, so this reads their records."""
    subjects, _ = await cluster.client.list_meta(Query(resource, namespace))
    steps: dict[tuple[str, str], list[str]] = {
        (each.spec.subject.uid, names.finalizer(each.spec.policy)): [
            step.name for step in each.status.steps if step.state not in ("Done", "Skipped")
        ]
        for _, each in await records.list_records(cluster.client)
    }
    releases = []
    for subject in subjects:
        if not (names.is_ending(subject) and (ours := _ours(subject, policy))):
            continue
        of_policies = [each for each in ours if each != ownership.FINALIZER]
        left = [name for each in of_policies for name in steps.get((subject.uid, each), ["all"])]
        said = [f"steps that will not be run: {', '.join(left)}"] if left else []
        if ownership.FINALIZER in ours:  # A tracker has no record, and needs no plan.
            said += await _left_behind(cluster, resource, subject, [ownership.FINALIZER])
        releases.append(
            FinalizerRelease(resource, subject, ours, [*said, _afterwards(subject, ours, False)])
        )
    gone = _of_records(resource, await records.never_guarded(cluster.client), policy)
    return releases + [each for each in gone if namespace in ("", each.subject.namespace)]


def _of_records(
    resource: Resource, found: Sequence[tuple[Meta, Record]], policy: str | None
) -> list[FinalizerRelease]:
    releases = []
    for meta, record in found:
        spec, gone = record.spec, record.spec.subject
        if gone.ref.group_kind == resource.group_kind and policy in (None, spec.policy):
            left = [s.name for s in record.status.steps if s.state not in ("Done", "Skipped")]
            said = [
                f"this is the one that was deleted at {gone.deleted_at}, before it was guarded",
                f"steps that will not be run: {', '.join(left) or 'none'}",
            ]
            subject = Meta(gone.name, gone.namespace, gone.uid)
            ours = [names.finalizer(spec.policy)]
            releases.append(FinalizerRelease(resource, subject, ours, said, record=meta))
    return releases


async def carry_out(client: Client, release: FinalizerRelease) -> None:
    if release.record:
        await editing.annotate(client, names.RECORDS, release.record, {names.RELEASED: "true"})
        return
    resource, subject = release.resource, release.subject
    policies = [name for each in release.finalizers if (name := names.policy_of(each))]

    def withdrawn(meta: Meta) -> Json:
        if meta.terminating != release.subject.terminating:
            raise refusal(f"the deletion of {release.ref} has begun meanwhile; look again")
        return {
            "metadata": {
                "finalizers": [each for each in meta.finalizers if each not in release.finalizers],
                "labels": dict.fromkeys(finalizer.labels_of(meta, policies)),
                "annotations": dict.fromkeys(
                    (names.REQUESTED, names.FINISHED, names.EXPIRY_NOTICE)
                ),
            }
        }

    if release.delete:
        await finalizer.delete_requested(client, resource, subject)
        if not (now := await editing.same(client, resource, subject)):
            return
        if not now.terminating:
            raise refusal(f"the request for {release.ref} has been withdrawn meanwhile")
        subject = now
    if subject.terminating and ownership.FINALIZER not in release.finalizers:
        await finalizer.release(client, resource, subject, policies)
    else:
        # In one write, or a controller would guard it again and act on the request.
        await editing.edit(client, resource, subject, withdrawn)


def _ours(subject: Meta, policy: str | None) -> list[str]:
    if policy:
        return [each for each in subject.finalizers if each == names.finalizer(policy)]
    return [f for f in subject.finalizers if names.policy_of(f) or f == ownership.FINALIZER]


async def _before_delete(client: Client, subject: Meta) -> list[str]:
    found = []
    for name in names.policies_on(subject):
        spec = (await client.get(names.POLICIES, "", name) or {}).get("spec", {})
        if spec.get("trigger") == "BeforeDelete" and spec.get("mode") != "Audit":
            found.append(names.finalizer(name))
    return found


async def _left_behind(
    cluster: Cluster, resource: Resource, subject: Meta, finalizers: Sequence[str]
) -> list[str]:
    """A failed read only shortens the answer, because a release must always be possible."""
    try:
        if ownership.FINALIZER in finalizers:
            return list(_of_tracker(await cluster.client.get(resource, *subject.key) or {}))
        plan, _ = await plan_object(cluster, await Policies.read(cluster), resource, subject.key)
    except EXPECTED as error:
        return [f"cannot tell what the subject leaves behind: {error}"]
    planned = {names.finalizer(each.name): each for each in plan.policies}
    said = []
    for name in finalizers:
        if not (policy := planned.get(name)):
            said.append(f"no policy stands behind finalizer {name}, so what is left is unknown")
            continue
        said += [
            f"{hold.reason} will no longer hold the subject: {hold.message}"
            for hold in policy.holds
        ]
        for step in (each for each in policy.steps if each.state == "Planned"):
            if objects := step.objects:
                said.append(f"step {step.name} leaves behind {listing(objects)}")
            elif step.hold:
                said.append(f"step {step.name} is not finished: {step.hold.message}")
            elif not step.verb:
                said.append(f"step {step.name} ({step.action}) is not finished")
    return said or ["no step has anything left to do"]


def _of_tracker(document: Json) -> Iterator[str]:
    changes = document.get("status", {}).get("changes", [])
    if targets := [f"{each['target']['kind']} {each['target']['name']}" for each in changes]:
        yield f"the tracker's changes will not be restored in {listing(targets)}"
    yield "the garbage collector will delete what the tracker alone owns, in no order"


def _afterwards(subject: Meta, ours: Sequence[str], delete: bool) -> str:
    if others := ", ".join(each for each in subject.finalizers if each not in ours):
        others = f" once these let go too: {others}"
    if subject.terminating:
        return f"the subject will be gone{others or ' at once'}"
    if delete:
        return f"the subject will be deleted{others and f', and gone{others}'}"
    again = "a running controller guards it again for as long as it matches"
    if names.EXPIRES_AT in subject.annotations:
        again += f"; unless you extend {names.EXPIRES_AT}, it expires after a new notice"
    if names.is_requested(subject):
        return (
            "the subject stays: the request is withdrawn and it is not deleted (--delete would "
            f"delete it); what has been torn down does not come back, "
            f"and {again}"
        )
    return f"the subject is not being deleted, and stays; {again}"

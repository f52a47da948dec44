"""Decides what to do about each object of a snapshot, from live reads. It changes nothing."""

from collections import defaultdict
from collections.abc import Collection, Mapping, Sequence
from contextlib import suppress

from controller.api import names
from controller.engine.reader import GraphReader
from controller.engine.snapshots.format import OF_CLUSTER, Saved, SnapshotError
from controller.graph.relations import ownership
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError, UnknownKindError
from controller.kube.objects import CLAIM, GroupKind, Key, Meta, ObjectRef, OwnerReference, Resource
from controller.ops.phrases import command
from controller.ops.restore import exclusions, sequence, volume_snapshots, volumes
from controller.ops.restore.model import Entry, RestorePlan, State
from controller.ops.restore.sources import Snapshot
from controller.ops.snapshots.encryption import SnapshotKey


async def plan_restore(cluster: Cluster, snapshot: Snapshot) -> RestorePlan:
    """Raises `SnapshotError` while a policy is still tearing down any of it."""
    await cluster.discovery.refresh()
    entries = [
        Entry(each, _served(cluster, each) or snapshot.resource(each))
        for each in snapshot.objects.values()
    ]
    undecrypted = _decrypt(entries)
    at_home = [each for each in entries if OF_CLUSTER not in each.meta.annotations]
    by_ref, by_uid = {e.ref: e for e in at_home}, {e.meta.uid: e for e in at_home}
    outside = {
        owner.uid: ref
        for each in at_home
        for owner in each.meta.owner_references
        if owner.uid not in by_uid and (ref := _owner_ref(cluster, each, owner))
    }
    live = await find_live(cluster, {*by_ref, *outside.values()})
    live_owners = {
        uid
        for uid, ref in outside.items()
        if (meta := live.get(ref)) and meta.uid == uid and not meta.terminating
    }
    for entry in entries:
        controller = next((o.uid for o in entry.meta.owner_references if o.controller), "")
        is_at_home = by_ref.get(entry.ref) is entry
        if is_at_home and (
            exclusions.is_made_anyway(entry, by_ref)
            or (
                (controller in by_uid or controller in live_owners)
                and ownership.is_made_by_controller(entry.ref.group_kind, entry.meta)
            )
        ):
            entry.settle(State.LEFT)
        elif is_at_home and entry.ref in live:
            settle_as_existing(entry, live[entry.ref])
        elif entry in undecrypted:
            entry.settle(State.FAILED, undecrypted[entry])
        elif why := exclusions.why_skipped(entry):
            entry.settle(State.SKIPPED, why)
        elif not _served(cluster, entry.saved) and not sequence.definition(entry, by_ref):
            entry.settle(
                State.FAILED, f"the cluster does not serve it in {entry.saved.api_version}"
            )
    _refuse_during_a_teardown(at_home, live)
    entries += await volume_snapshots.match(cluster.client, entries, by_ref)
    planned = [each for each in entries if each.state == State.PLANNED]
    for entry in planned:
        _choose_owners(entry, by_uid, live_owners)
    await volumes.match(cluster.client, planned, by_ref)
    return RestorePlan(entries, sequence.layers(planned, by_ref))


def _decrypt(entries: Sequence[Entry]) -> dict[Entry, str]:
    """Returns those that stay encrypted, each with the cause."""
    key, failed = SnapshotKey(), {}
    for entry in entries:
        if entry.saved.encrypted:
            try:
                entry.saved = key.decrypt(entry.saved)
            except SnapshotError as error:
                failed[entry] = str(error)
    return failed


def settle_as_existing(entry: Entry, live: Meta) -> None:
    if live.terminating:
        why = command("teardown why", entry.resource, live.key)
        entry.settle(State.FAILED, f"it is still being deleted; if that takes long, run {why}")
        return
    entry.live_uid = live.uid
    if exclusions.is_default_account(entry) and live.uid != entry.meta.uid:
        entry.settle(State.EXISTS, "Kubernetes has made a new one, without the saved settings")
    else:
        entry.settle(State.EXISTS)


def _refuse_during_a_teardown(entries: Sequence[Entry], live: Mapping[ObjectRef, Meta]) -> None:
    for entry in entries:
        meta = live.get(entry.ref)
        if meta and names.is_ending(meta) and any(map(names.policy_of, meta.finalizers)):
            raise SnapshotError(
                f"{entry.ref} is still being torn down, which would delete the restored objects "
                f"again; wait until it has gone, or run "
                f"{command('teardown why', entry.resource, meta.key)}"
            )


def _choose_owners(entry: Entry, by_uid: Mapping[str, Entry], live_owners: Collection[str]) -> None:
    """A reference to a UID that no longer exists would have the object collected at once."""
    for reference in entry.meta.owner_references:
        owner = by_uid.get(reference.uid)
        if entry.ref.group_kind == CLAIM and reference.kind == "StatefulSet":
            continue  # The claim has to come first, and the StatefulSet adopts it again.
        if reference.uid in live_owners or (
            owner and owner.state not in (State.LEFT, State.SKIPPED)
        ):
            entry.owners[reference.uid] = owner
        else:
            entry.notes.append(
                f"its owner {reference.kind} {reference.name} is gone, and is dropped"
            )


def _served(cluster: Cluster, saved: Saved) -> Resource | None:
    found = _lookup(cluster, saved.ref.group_kind, saved.api_version.rpartition("/")[2])
    return found if found and found.api_version == saved.api_version else None


def _lookup(cluster: Cluster, kind: GroupKind, version: str = "") -> Resource | None:
    try:
        return cluster.discovery.lookup(kind, version)
    except UnknownKindError:
        return None


def _owner_ref(cluster: Cluster, entry: Entry, owner: OwnerReference) -> ObjectRef | None:
    if not (resource := _lookup(cluster, GroupKind.of(owner.api_version, owner.kind))):
        return None
    return resource.ref(entry.ref.namespace if resource.namespaced else "", owner.name)


async def find_live(cluster: Cluster, refs: Collection[ObjectRef]) -> dict[ObjectRef, Meta]:
    """What cannot be read counts as absent. That is safe, because a create never overwrites."""
    reader, found = GraphReader(cluster), {}
    keys: defaultdict[GroupKind, list[Key]] = defaultdict(list)
    for ref in refs:
        keys[ref.group_kind].append(ref.key)

    async def read(kind: GroupKind) -> None:
        if resource := _lookup(cluster, kind):
            with suppress(KubeError):
                for item in await reader.find((resource, key) for key in keys[kind]):
                    found[item.ref] = item.meta

    await concurrently(read, list(keys))
    return found

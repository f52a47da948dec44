"""Decides what to do about each object of a snapshot, from live reads. It changes nothing."""

from collections.abc import Collection, Mapping, Sequence
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.engine.reader import GraphReader
from controller.engine.snapshots.format import OF_CLUSTER, Saved, SnapshotError
from controller.graph.objects import ObjectGraph, Read
from controller.graph.relations import ownership
from controller.kube.cluster import Cluster
from controller.kube.errors import UnknownKindError
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, STATEFUL_SET, Meta, ObjectRef, Resource
from controller.ops.phrases import command
from controller.ops.restore import (
    documents,
    exclusions,
    sequence,
    statuses,
    volume_snapshots,
    volumes,
)
from controller.ops.restore.default_account import is_default_account, missing_settings
from controller.ops.restore.model import Entry, RestorePlan, State
from controller.ops.restore.sources import Snapshot
from controller.ops.snapshots.encryption import SnapshotKey


class Restorable(NamedTuple):
    saved: Saved
    resource: Resource
    is_served: bool = True
    """Whether the cluster has its kind, in the saved version."""
    undecrypted: str = ""
    """Why it stays encrypted, if it does."""


async def plan_restore(
    cluster: Cluster, snapshot: Snapshot, *, with_status: bool = False
) -> RestorePlan:
    """Raises `SnapshotError` while a policy is still tearing down any of it."""
    reader, key, objects = await GraphReader.open(cluster), SnapshotKey(), []
    for saved in snapshot.objects.values():
        served = _served(cluster, saved)
        each = Restorable(saved, served or snapshot.resource(saved), bool(served))
        try:
            objects.append(each._replace(saved=key.decrypt(saved)) if saved.encrypted else each)
        except SnapshotError as error:
            objects.append(each._replace(undecrypted=str(error)))
    reader.graph.resources |= {e.resource.group_kind: e.resource for e in objects if e.is_served}
    await _assume_gone_with_their_namespaces(reader, objects)
    await reader.read_ahead(
        lambda graph: [
            (graph.get(saved.ref), ownership.owners(graph, Item(resource, saved.meta)))
            for saved, resource, *_ in objects
        ]
    )
    return await reader.ask(lambda graph: decide(graph, objects, with_status=with_status))


async def _assume_gone_with_their_namespaces(
    reader: GraphReader, objects: Sequence[Restorable]
) -> None:
    """Saves the requests for what was in a Namespace that has gone.

    A Namespace that was removed by force leaves objects behind. Those with finalizers are still
    read, since a policy may be tearing one down. The create of any other finds that it exists.
    """
    saved = [each.saved.ref for each in objects if each.saved.ref.group_kind == NAMESPACE]
    gone = await reader.ask(
        lambda graph: {ref.name for ref in saved if not graph.get(ref) and graph.is_known(ref)}
    )
    for each in objects:
        if each.saved.meta.namespace in gone and not each.saved.meta.finalizers:
            reader.graph.note_done(Read(each.resource, *each.saved.meta.key))


def decide(
    graph: ObjectGraph, objects: Sequence[Restorable], *, with_status: bool = False
) -> RestorePlan:
    """`graph` is the cluster as it is. An object that cannot be read counts as absent, which is
    safe because a create never overwrites."""
    entries = [Entry(each.saved, each.resource) for each in objects]
    at_home = [each for each in entries if OF_CLUSTER not in each.meta.annotations]
    by_ref, by_uid = {e.ref: e for e in at_home}, {e.meta.uid: e for e in at_home}
    live_owners = {
        owner.meta.uid
        for entry in at_home
        for owner in ownership.owners(graph, entry.item)
        if not owner.meta.terminating and owner.meta.uid not in by_uid
    }
    owners = live_owners | by_uid.keys()
    for entry, source in zip(entries, objects, strict=True):
        if by_ref.get(entry.ref) is not entry:
            entry.skip_as_lost(exclusions.why_lost(entry))
        elif _is_left(entry, by_ref, owners):
            entry.settle(State.LEFT)
        else:
            _judge(graph, entry, source, by_ref)
    _refuse_during_a_teardown(graph, at_home)
    volumes.match(graph, by_ref)
    entries += volume_snapshots.match(graph, by_ref)
    for entry in at_home:
        statuses.decide(graph, entry, with_status=with_status)
    planned = [each for each in entries if each.state == State.PLANNED]
    for entry in planned:
        _choose_owners(entry, by_uid, live_owners)
    return RestorePlan(entries, [] if graph.is_lacking else sequence.layers(planned, by_ref))


def _is_left(entry: Entry, by_ref: Mapping[ObjectRef, Entry], owners: Collection[str]) -> bool:
    controller = ownership.controller_of(entry.meta)
    return exclusions.is_made_anyway(entry, by_ref) or (
        bool(controller and controller.uid in owners)
        and ownership.is_made_by_controller(entry.ref.group_kind, entry.meta)
    )


def _judge(
    graph: ObjectGraph, entry: Entry, source: Restorable, by_ref: Mapping[ObjectRef, Entry]
) -> None:
    live, fault = graph.get(entry.ref), documents.why_malformed(entry)
    entry.is_malformed = bool(fault)
    if live and not _lacks_settings(graph, entry, live):
        settle_as_existing(entry, live.meta)
    elif problem := source.undecrypted or fault:
        entry.settle(State.FAILED, problem)
    elif why := exclusions.why_lost(entry):
        entry.skip_as_lost(why)
    elif why := exclusions.why_unwanted(entry):
        entry.settle(State.SKIPPED, why)
    elif not source.is_served:
        if definition := sequence.definition(entry, by_ref):
            entry.resource = _as_defined(entry.resource, definition)
        else:
            entry.settle(
                State.FAILED, f"the cluster does not serve it in {entry.saved.api_version}"
            )


def _lacks_settings(graph: ObjectGraph, entry: Entry, live: Item) -> bool:
    if not is_default_account(entry) or live.meta.terminating or live.meta.uid == entry.meta.uid:
        return False
    account = graph.document(live) or {"metadata": {}}
    return bool(missing_settings(documents.creatable(entry), account))


def _as_defined(resource: Resource, definition: Entry) -> Resource:
    """Discovery cannot say yet which subresources the kind will have."""
    for version in definition.spec().get("versions") or ():
        if version.get("name") == resource.version:
            subresources = frozenset(version.get("subresources") or ())
            return msgspec.structs.replace(resource, subresources=subresources)
    return msgspec.structs.replace(resource, subresources=frozenset({"status"}))


def settle_as_existing(entry: Entry, live: Meta) -> None:
    if live.terminating:
        why = command("teardown why", entry.resource, live.key)
        entry.settle(State.FAILED, f"it is still being deleted; if that takes long, run {why}")
        return
    entry.live_uid = live.uid
    entry.settle(State.EXISTS)


def _refuse_during_a_teardown(graph: ObjectGraph, entries: Sequence[Entry]) -> None:
    for entry in entries:
        live = graph.get(entry.ref)
        if live and names.is_ending(live.meta) and names.policies_on(live.meta):
            raise SnapshotError(
                f"{entry.ref} is still being torn down, which would delete the restored objects "
                f"again; wait until it has gone, or run "
                f"{command('teardown why', entry.resource, live.meta.key)}"
            )


def _choose_owners(entry: Entry, by_uid: Mapping[str, Entry], live_owners: Collection[str]) -> None:
    """A reference to a UID that no longer exists would have the object collected at once."""
    for reference in ownership.references(entry.meta):
        owner = by_uid.get(reference.uid)
        if (entry.ref.group_kind, ownership.kind_of(reference)) == (CLAIM, STATEFUL_SET):
            continue  # The claim has to come first, and the StatefulSet adopts it again.
        if reference.uid in live_owners or (
            owner and owner.state not in (State.LEFT, State.SKIPPED)
        ):
            entry.owners[reference.uid] = owner
        else:
            entry.notes.append(
                f"its owner {ownership.kind_of(reference).display_name} {reference.name} is gone, "
                "and is dropped"
            )


def _served(cluster: Cluster, saved: Saved) -> Resource | None:
    try:
        found = cluster.discovery.lookup(saved.ref.group_kind, saved.api_version.rpartition("/")[2])
    except UnknownKindError:
        return None
    return found if found and found.api_version == saved.api_version else None


async def find_live(cluster: Cluster, refs: Collection[ObjectRef]) -> dict[ObjectRef, Meta]:
    """What cannot be read counts as absent."""
    found = await GraphReader(cluster).ask(lambda graph: [graph.get(ref) for ref in refs])
    return {item.ref: item.meta for item in found if item}

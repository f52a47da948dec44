"""The part of a deletion that `restore KIND NAME` brings back. No I/O."""

from collections.abc import Iterator, Sequence
from contextlib import suppress
from dataclasses import replace

from controller.engine.snapshots.format import OF_CLUSTER, Saved, SnapshotError
from controller.graph.builtin_references import references_in
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.objects import ObjectGraph, whole_object
from controller.graph.relations import containment, ownership
from controller.graph.relations.refers_to.index import needs_of
from controller.kube import decoding
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.ops.restore.sources import Snapshot
from controller.ops.snapshots.encryption import SnapshotKey
from controller.policy.known_finalizers import known_finalizers


def part_for(snapshot: Snapshot, named: Saved, served: Sequence[Resource]) -> Snapshot:
    """The object, what went because of it, and what those need."""
    uids = {named.meta.uid, *snapshot.went_with.get(named.meta.uid, ())}
    going = uids
    if any(each.meta.uid not in uids for each in snapshot.objects.values()):
        graph = _graph(snapshot, served)
        going = _going(snapshot, graph, uids)
        uids = set(going)
        items = [each for each in graph.everything() if each.meta.uid in going]
        for item in items:
            for needed in _needed_by(graph, item):
                if needed.meta.uid not in uids:
                    uids.add(needed.meta.uid)
                    items.append(needed)
    objects = {key: each for key, each in snapshot.objects.items() if each.meta.uid in uids}
    # What could not be read may be in any Namespace or CRD of the deletion.
    has_contents = any(
        each.meta.uid in going
        and containment.is_container(Item(snapshot.resource(each), each.meta))
        for each in objects.values()
    )
    unseen = {uid: kinds for uid, kinds in snapshot.unseen.items() if has_contents or uid in going}
    return replace(snapshot, objects=objects, unseen=unseen)


def _graph(snapshot: Snapshot, served: Sequence[Resource]) -> ObjectGraph:
    graph, key = ObjectGraph.of((), served, known_finalizers()), SnapshotKey()
    for saved in snapshot.objects.values():
        if saved.encrypted:  # A token names its ServiceAccount only in the encrypted part.
            with suppress(SnapshotError):
                saved = key.decrypt(saved)
        if OF_CLUSTER not in saved.meta.annotations:
            item = Item(snapshot.resource(saved), saved.meta)
            graph.add(item, {whole_object: decoding.document(saved.raw)})
    return graph


def _going(snapshot: Snapshot, graph: ObjectGraph, uids: set[str]) -> set[str]:
    """What goes along may be a policy's subject, with whose steps more went."""
    while True:
        requests = [DeleteRequest(each) for each in graph.everything() if each.meta.uid in uids]
        found = uids | cascade(graph, requests).going.keys()
        found |= {other for uid in found for other in snapshot.went_with.get(uid, ())}
        if found == uids:
            return uids
        uids = found


def _needed_by(graph: ObjectGraph, item: Item) -> Iterator[Item]:
    yield from containment.containers(graph, item)
    yield from ownership.owners(graph, item)
    # Optional references count too: without them, the object would not work as it did.
    references = references_in(item.resource.group_kind, graph.document(item) or {})
    targets = {each.target for each in references} | {n.target for n in needs_of(graph, item)}
    yield from filter(None, map(graph.get, targets))

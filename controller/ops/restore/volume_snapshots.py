"""Binds a restored VolumeSnapshot to the data that it had, if that was retained.

Created as it was saved, it would take a new snapshot of whatever its claim holds today. So it names
its content instead. The snapshot controller accepts that only of a content whose source is a
snapshot handle, and a source is immutable, so a content that was made from a volume is replaced.
"""

from collections.abc import Mapping

import msgspec

from controller.engine.snapshots.format import Saved
from controller.graph.objects import ObjectGraph
from controller.graph.relations.binds import GROUP_SNAPSHOTS, VOLUME_SNAPSHOTS, volume_details
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, ObjectRef, Resource
from controller.ops.restore import kept_volumes
from controller.ops.restore.model import Entry, State

CONTENTS = Resource(
    VOLUME_SNAPSHOTS.volume.group, "v1", "VolumeSnapshotContent", "volumesnapshotcontents", False
)
_BEING_DELETED = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"


def match(graph: ObjectGraph, by_ref: Mapping[ObjectRef, Entry]) -> list[Entry]:
    """Decides what becomes of each, and returns the contents to create as well."""
    planned = [each for each in by_ref.values() if each.state == State.PLANNED]
    for entry in planned:
        if entry.ref.group_kind in (GROUP_SNAPSHOTS.claim, GROUP_SNAPSHOTS.volume):
            entry.settle(State.SKIPPED, "it would take new snapshots; its members come back singly")
        elif entry.ref.group_kind == CONTENTS.group_kind:
            if problem := _why_unusable(entry.document()):
                entry.skip_as_lost(f"it {problem}")
            else:
                entry.saved = _saved(_importing(entry.document(), entry.meta.name))
    contents = []
    for entry in (e for e in by_ref.values() if e.ref.group_kind == VOLUME_SNAPSHOTS.claim):
        if entry.state == State.PLANNED:
            contents.append(_bind(graph, entry, by_ref))
        elif entry.state == State.EXISTS and entry.live_uid != entry.meta.uid:
            live = graph.get(entry.ref)
            document = (graph.document(live) if live else None) or {}
            is_taken_anew = "persistentVolumeClaimName" in document.get("spec", {}).get(
                "source", ()
            )
            if is_taken_anew and (name := _content_name(entry.document())):
                entry.lose(
                    f"a new {entry.ref.kind} has its name, but not its data, which was in "
                    f"{CONTENTS.ref('', name)}"
                )
            elif name := _content_name(document):
                kept_volumes.plan(entry, graph.get(CONTENTS.ref("", name)))
    return [each for each in contents if each]


async def free(client: Client, content: Meta, snapshot: Entry) -> None:
    """Frees the retained content for the snapshot, or deletes it if another has its place."""
    if snapshot.spec()["source"]["volumeSnapshotContentName"] != content.name:
        # This holds only while the content is as it was seen, with the policy Retain.
        await client.delete(CONTENTS, content)
        return
    patch = {
        "metadata": {"annotations": {_BEING_DELETED: None}},
        "spec": {"volumeSnapshotRef": {"uid": None, "resourceVersion": None}},
    }
    await client.merge_patch(CONTENTS, content, patch)


def _content_name(snapshot: Json) -> str:
    status, source = snapshot.get("status") or {}, (snapshot.get("spec") or {}).get("source") or {}
    name = status.get("boundVolumeSnapshotContentName") or source.get("volumeSnapshotContentName")
    return str(name or "")


def _bind(graph: ObjectGraph, snapshot: Entry, by_ref: Mapping[ObjectRef, Entry]) -> Entry | None:
    if not (name := _content_name(snapshot.document())):
        snapshot.notes.append("it had not been taken yet, so it is taken now")
        return None
    ref, new_name = CONTENTS.ref("", name), f"restored-{snapshot.meta.uid}"
    if (saved := by_ref.get(ref)) and saved.state in (State.PLANNED, State.FAILED):
        snapshot.needs.append(saved)
        _point_at(snapshot, saved.item)
        return None
    item, made_earlier = graph.get(ref), graph.get(CONTENTS.ref("", new_name))
    content = graph.document(item) if item else None
    if not content and (error := graph.failure(ref.group_kind, "", name)):
        snapshot.settle(State.FAILED, f"its {CONTENTS.kind} cannot be read: {error}")
        return None
    problem = _why_unusable(content, snapshot)
    if content and not problem and volume_details(content, meta_of(content)).claim_uid:
        snapshot.frees = meta_of(content)
    if made_earlier:  # By a restore that was interrupted.
        _point_at(snapshot, made_earlier)
    elif not (item and content) or problem:
        snapshot.skip_as_lost(f"its data cannot come back, because {ref} {problem}")
    elif "snapshotHandle" in content["spec"]["source"]:
        _point_at(snapshot, item)
    else:
        replacement = Entry(_saved(_importing(content, new_name)), item.resource)
        replacement.notes.append(f"it takes over the data of {ref}, which is then deleted")
        snapshot.needs.append(replacement)
        _point_at(snapshot, replacement.item)
        return replacement
    return None


def _why_unusable(content: Json | None, snapshot: Entry | None = None) -> str:
    if not content:
        return "is gone"
    details = volume_details(content, meta_of(content))
    if not details.claim:
        return "names no VolumeSnapshot"
    if snapshot and (
        details.claim != snapshot.meta.key or details.claim_uid not in ("", snapshot.meta.uid)
    ):
        return "belongs to another VolumeSnapshot now"
    if snapshot and meta_of(content).terminating:
        return "is being deleted"
    if not details.outlives_its_claim:
        return "was not retained"
    return "" if _handle(content) else "had no snapshot on the storage system yet"


def _handle(content: Json) -> str:
    handle = (content.get("status") or {}).get("snapshotHandle")
    return str(handle or (content["spec"].get("source") or {}).get("snapshotHandle", ""))


def _importing(content: Json, name: str) -> Json:
    """The same data as a pre-provisioned content, which is reserved for its snapshot by name."""
    metadata, spec = content["metadata"], content["spec"]
    annotations = {k: v for k, v in meta_of(content).annotations.items() if k != _BEING_DELETED}
    holder = {k: v for k, v in spec["volumeSnapshotRef"].items() if k in ("namespace", "name")}
    return {
        "apiVersion": content.get("apiVersion", CONTENTS.api_version),
        "kind": CONTENTS.kind,
        "metadata": metadata | {"name": name, "annotations": annotations, "finalizers": []},
        "spec": spec
        | {"source": {"snapshotHandle": _handle(content)}, "volumeSnapshotRef": holder},
    }


def _point_at(snapshot: Entry, content: Item) -> None:
    document = snapshot.document()
    document["spec"]["source"] = {"volumeSnapshotContentName": content.meta.name}
    snapshot.saved = _saved(document)
    snapshot.notes.append(f"it has its data again, through {content.ref}")
    kept_volumes.plan(snapshot, content)


def _saved(document: Json) -> Saved:
    meta, api_version = meta_of(document), document["apiVersion"]
    ref = ObjectRef(CONTENTS.group, document["kind"], *meta.key)
    return Saved(api_version, ref, meta, msgspec.json.encode(document))

"""Binds a restored VolumeSnapshot to the data that it had, if that was retained.

Created as it was saved, it would take a new snapshot of whatever its claim holds today. So it names
its content instead. The snapshot controller accepts that only of a content whose source is a
snapshot handle, and a source is immutable, so a content that was made from a volume is replaced.
"""

from collections.abc import Mapping, Sequence

import msgspec

from controller.engine.snapshots.format import Saved
from controller.graph.relations.binds import GROUP_SNAPSHOTS, VOLUME_SNAPSHOTS
from controller.kube.client import Client
from controller.kube.concurrency import concurrently
from controller.kube.decoding import meta_of
from controller.kube.errors import KubeError
from controller.kube.objects import Json, Meta, ObjectRef, Resource
from controller.ops.restore.model import Entry, State

CONTENTS = Resource(
    VOLUME_SNAPSHOTS.volume.group, "v1", "VolumeSnapshotContent", "volumesnapshotcontents", False
)
_BEING_DELETED = "snapshot.storage.kubernetes.io/volumesnapshot-being-deleted"


async def match(
    client: Client, entries: Sequence[Entry], by_ref: Mapping[ObjectRef, Entry]
) -> list[Entry]:
    """Decides what becomes of each, and returns the contents to create as well. It only reads."""
    planned = [each for each in entries if each.state == State.PLANNED]
    for entry in planned:
        if entry.ref.group_kind in (GROUP_SNAPSHOTS.claim, GROUP_SNAPSHOTS.volume):
            entry.settle(State.SKIPPED, "it would take new snapshots; its members come back singly")
        elif entry.ref.group_kind == CONTENTS.group_kind:
            if problem := _why_unusable(entry.document()):
                entry.settle(State.SKIPPED, f"it {problem}")
            else:
                entry.saved = _saved(_importing(entry.document(), entry.meta.name))

    async def decide(snapshot: Entry) -> Entry | None:
        try:
            return await _bind(client, snapshot, by_ref)
        except KubeError as error:
            snapshot.settle(State.FAILED, f"its {CONTENTS.kind} cannot be read: {error}")
            return None

    snapshots = [each for each in planned if each.ref.group_kind == VOLUME_SNAPSHOTS.claim]
    return [content for content in await concurrently(decide, snapshots) if content]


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


async def _bind(client: Client, snapshot: Entry, by_ref: Mapping[ObjectRef, Entry]) -> Entry | None:
    status, source = snapshot.document().get("status") or {}, snapshot.spec().get("source") or {}
    name = status.get("boundVolumeSnapshotContentName") or source.get("volumeSnapshotContentName")
    if not name:
        snapshot.notes.append("it had not been taken yet, so it is taken now")
        return None
    ref = CONTENTS.ref("", name)
    if (saved := by_ref.get(ref)) and saved.state in (State.PLANNED, State.FAILED):
        snapshot.needs.append(saved)
        _point_at(snapshot, name)
        return None
    content = await client.get(CONTENTS, "", name)
    problem = _why_unusable(content, snapshot)
    is_released = content and content["spec"]["volumeSnapshotRef"].get("uid")
    snapshot.frees = meta_of(content) if content and is_released and not problem else None
    new_name = f"restored-{snapshot.meta.uid}"
    if await client.get_meta(CONTENTS, "", new_name):  # An interrupted restore has made it.
        _point_at(snapshot, new_name)
    elif not content or problem:
        snapshot.settle(State.SKIPPED, f"its data cannot come back, because {ref} {problem}")
    elif "snapshotHandle" in content["spec"]["source"]:
        _point_at(snapshot, name)
    else:
        replacement = Entry(_saved(_importing(content, new_name)), CONTENTS)
        replacement.notes.append(f"it takes over the data of {ref}, which is then deleted")
        snapshot.needs.append(replacement)
        _point_at(snapshot, new_name)
        return replacement
    return None


def _why_unusable(content: Json | None, snapshot: Entry | None = None) -> str:
    if not content:
        return "is gone"
    holder = content["spec"]["volumeSnapshotRef"]
    if snapshot and (
        (holder.get("namespace"), holder.get("name")) != snapshot.meta.key
        or holder.get("uid") not in (None, "", snapshot.meta.uid)
    ):
        return "belongs to another VolumeSnapshot now"
    if snapshot and meta_of(content).terminating:
        return "is being deleted"
    if content["spec"].get("deletionPolicy") != "Retain":
        return "was not retained"
    return "" if _handle(content) else "had no snapshot on the storage system yet"


def _handle(content: Json) -> str:
    handle = (content.get("status") or {}).get("snapshotHandle")
    return str(handle or content["spec"]["source"].get("snapshotHandle", ""))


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


def _point_at(snapshot: Entry, name: str) -> None:
    document = snapshot.document()
    document["spec"]["source"] = {"volumeSnapshotContentName": name}
    document.pop("status", None)
    snapshot.saved = _saved(document)
    snapshot.notes.append(f"it has its data again, through {CONTENTS.ref('', name)}")


def _saved(document: Json) -> Saved:
    meta, api_version = meta_of(document), document["apiVersion"]
    ref = ObjectRef(CONTENTS.group, document["kind"], *meta.key)
    return Saved(api_version, ref, meta, msgspec.json.encode(document))

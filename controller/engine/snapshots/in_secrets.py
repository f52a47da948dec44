"""A policy's snapshots, which are Secrets in one namespace. The teardown's record owns them.

A subject's snapshot grows by one batch before each round of deletions. A batch is a whole snapshot
file, cut into as many Secrets as it needs. Only its last Secret says how many there are, and
nothing is deleted until that one is stored, so a batch that a kill has cut short can be ignored.
"""

import base64
import io
import time
from collections import defaultdict
from collections.abc import Sequence
from contextlib import suppress
from dataclasses import dataclass, field

import msgspec

from controller.api import names
from controller.engine.change_log import log_change
from controller.engine.snapshots import collect
from controller.engine.snapshots import format as snapshot
from controller.engine.snapshots.format import ClusterIdentity, Header, Saved, SnapshotError
from controller.graph.order.ordering import Node
from controller.graph.relations import helm
from controller.kube import editing
from controller.kube.client import Client, Query
from controller.kube.decoding import meta_of
from controller.kube.errors import KubeError
from controller.kube.objects import Json, Meta
from controller.kube.resources import SECRETS

_TYPE, KEY = "teardown.dev/snapshot", "snapshot"
_BATCH = "teardown.dev/snapshot"
"""A label: when the batch was begun, in nanoseconds."""
_SUBJECT, _PART, _PARTS = (f"teardown.dev/snapshot-{each}" for each in ("of", "part", "parts"))
_UNREAD = "teardown.dev/snapshot-unread"
PART_BYTES = 900 << 10  # A Secret holds 1 MiB.


@dataclass
class Batch:
    """Saves some objects. Use it once."""

    client: Client
    namespace: str
    policy: str
    subject: Node
    record: Json
    """An ownerReference."""
    unread: str = ""
    """The kinds of which something may have gone along unsaved, for `restore` to say."""
    intact: set[str] = field(default_factory=set)
    """The UIDs of the objects that it has saved before their deletion began."""
    _id: str = field(default_factory=lambda: str(time.time_ns()))
    _stored: list[Meta] = field(default_factory=list)

    async def save(
        self, home: ClusterIdentity, source: Client, nodes: Sequence[Node], cluster: str
    ) -> None:
        """`cluster` is the key of the other cluster that `source` reads, if it does."""
        header = Header.now(home, str(self.subject.ref), (each.resource for each in nodes))
        encoder, pending = snapshot.Encoder(header), bytearray()

        async def store_full_parts() -> None:
            while len(pending) > PART_BYTES:
                await self._store(pending[:PART_BYTES], is_last=False)
                del pending[:PART_BYTES]

        async def add(raw: bytes) -> None:
            _, ref, meta, *_ = snapshot.parse_object(raw)
            if not (names.is_ending(meta) or helm.is_uninstalling(ref.group_kind, meta)):
                self.intact.add(meta.uid)
            pending.extend(encoder.add(_marked(raw, cluster) if cluster else raw))
            await store_full_parts()

        try:
            await collect.collect(source, nodes, add)
            pending.extend(encoder.finish())
            await store_full_parts()
            await self._store(pending, is_last=True)
        except (KubeError, SnapshotError):
            await self.discard("the save has failed")  # Otherwise each retry would leave more.
            raise

    async def discard(self, why: str) -> None:
        """The last Secret goes first, so that `restore` ignores any that a failure leaves."""
        subject = str(self.subject.ref)
        with suppress(KubeError):
            for part in reversed(self._stored):
                await editing.delete(self.client, SECRETS, part)
                log_change(
                    "deleted", SECRETS, part, subject=subject, policy=self.policy, detail=why
                )

    async def _store(self, content: bytearray, *, is_last: bool) -> None:
        number, uid = len(self._stored) + 1, self.subject.meta.uid
        annotations = {_SUBJECT: str(self.subject.ref), _PART: str(number)}
        annotations |= {_UNREAD: self.unread} if self.unread else {}
        metadata = {
            "namespace": self.namespace,
            "name": f"snapshot-{uid}-{self._id}-{number}",
            "labels": {_BATCH: self._id, names.POLICY_LABEL: self.policy, names.SUBJECT_LABEL: uid},
            "annotations": annotations | ({_PARTS: str(number)} if is_last else {}),
            "ownerReferences": [self.record],
        }
        data = {KEY: base64.b64encode(content).decode()}
        secret = {"metadata": metadata, "type": _TYPE, "immutable": True, "data": data}
        stored = meta_of(await self.client.create(SECRETS, secret))
        self._stored.append(stored)
        subject = str(self.subject.ref)
        log_change("created", SECRETS, stored, subject=subject, policy=self.policy)


def is_snapshot(node: Node) -> bool:
    return node.ref.group_kind == SECRETS.group_kind and _BATCH in node.meta.labels


def _marked(raw: bytes, cluster: str) -> bytes:
    document = msgspec.json.decode(raw)
    document["metadata"].setdefault("annotations", {})[snapshot.OF_CLUSTER] = cluster
    return msgspec.json.encode(document)


@dataclass
class StoredSnapshot:
    """The Secrets of one subject, under all of its policies."""

    subject_uid: str
    secrets: list[Meta]

    @property
    def subject(self) -> str:
        return self.secrets[0].annotations.get(_SUBJECT, "")

    @property
    def policies(self) -> list[str]:
        return sorted({each.labels.get(names.POLICY_LABEL, "") for each in self.secrets})

    @property
    def unread(self) -> set[str]:
        """The `Batch.unread` of each batch that has one."""
        return {each.annotations.get(_UNREAD, "") for each in self.secrets} - {""}

    @property
    def saved_at(self) -> float:
        return min(int(each.labels[_BATCH]) for each in self.secrets) / 1e9

    async def read(self, client: Client, notes: list[str]) -> list[tuple[Header, list[Saved]]]:
        """Each whole batch, oldest first. Raises `SnapshotError` or `KubeError`."""
        batches: defaultdict[int, dict[str, Meta]] = defaultdict(dict)
        for each in self.secrets:
            batches[int(each.labels[_BATCH])][each.annotations.get(_PART, "")] = each
        name, found = f"the snapshot of {self.subject}", []
        for _, parts in sorted(batches.items()):
            if not any(_PARTS in each.annotations for each in parts.values()):
                first = SECRETS.ref(*next(iter(parts.values())).key)
                notes.append(f"{first} is ignored, because it is from a save that never ended.")
                continue
            content = io.BytesIO()
            for number in range(1, len(parts) + 1):
                part = parts.get(str(number))
                if not part or not (secret := await client.get(SECRETS, *part.key)):
                    raise SnapshotError(f"cannot use {name}, because one of its Secrets is missing")
                content.write(base64.b64decode((secret.get("data") or {}).get(KEY, "")))
            content.seek(0)
            header, objects = snapshot.decode(content, name)
            found.append((header, list(objects)))
        return found


async def stored(client: Client, namespace: str, labels: str = "") -> list[StoredSnapshot]:
    """It reads only metadata. Raises `KubeError`."""
    selector = ",".join(filter(None, (_BATCH, names.SUBJECT_LABEL, labels)))
    by_subject: defaultdict[str, list[Meta]] = defaultdict(list)
    for meta in (await client.list_meta(Query(SECRETS, namespace, selector)))[0]:
        if meta.labels[_BATCH].isdecimal():
            by_subject[meta.labels[names.SUBJECT_LABEL]].append(meta)
    return [StoredSnapshot(uid, secrets) for uid, secrets in by_subject.items()]


async def remove(client: Client, namespace: str, policy: str, subject_uid: str) -> None:
    labels = f"{names.POLICY_LABEL}={policy},{names.SUBJECT_LABEL}={subject_uid}"
    for each in await stored(client, namespace, labels):
        for secret in each.secrets:
            await editing.delete(client, SECRETS, secret)
            why = {"subject": each.subject, "policy": policy, "detail": "the snapshot has expired"}
            log_change("deleted", SECRETS, secret, **why)

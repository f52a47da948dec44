"""Finds Helm's records: one Secret for each revision, or one ConfigMap under that driver."""

import base64
import re
import time
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from controller.graph.relations.helm import RECORD_LABEL, ReleaseName
from controller.kube.client import Client, Query
from controller.kube.decoding import meta_of
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, Resource
from controller.kube.resources import CONFIG_MAPS, SECRETS
from controller.ops.helm.release import DamagedRecordError, Release, decode, with_info

DRIVERS = (SECRETS, CONFIG_MAPS)
"""The kinds that records are stored in. Helm's default comes first."""

_RECORD_NAME = re.compile(r"sh\.helm\.release\.v1\.(.+)\.v([0-9]+)")
_RELEASE_NAME = re.compile(r"(?=.{1,53}\Z)[a-z0-9]([-.a-z0-9]*[a-z0-9])?")
# Helm has normally deleted whatever only such a revision had.
_CLEANED_UP = ("superseded", "uninstalled")


class ReleaseRecord(NamedTuple):
    item: Item
    revision: int


class ReleaseHistory(NamedTuple):
    """The records of one release, oldest first."""

    name: ReleaseName
    records: list[ReleaseRecord]

    @property
    def newest(self) -> ReleaseRecord:
        return self.records[-1]

    @property
    def in_effect(self) -> list[ReleaseRecord]:
        """The revisions that may have objects in the cluster, newest first.

        After a failed upgrade those are both the failed revision and the one that is deployed.
        """
        older = reversed(self.records[:-1])
        live = (each for each in older if each.item.meta.labels.get("status") not in _CLEANED_UP)
        return [self.newest, *live]


def is_release_name(text: str) -> bool:
    return bool(_RELEASE_NAME.fullmatch(text))


async def histories(
    client: Client, driver: Resource, namespace: str = "", name: str = ""
) -> list[ReleaseHistory]:
    """The releases in one kind of storage, from one list of metadata. Raises `KubeError`.

    A `name` must have passed `is_release_name`, because it goes into a label selector.
    """
    labels = f"{RECORD_LABEL},name={name}" if name else RECORD_LABEL
    metas, _ = await client.list_meta(Query(driver, namespace, labels))
    found: defaultdict[ReleaseName, list[ReleaseRecord]] = defaultdict(list)
    for meta in metas:
        parts = _RECORD_NAME.fullmatch(meta.name)
        if parts and parts[1] == meta.labels.get("name"):
            record = ReleaseRecord(Item(driver, meta), int(parts[2]))
            found[ReleaseName(meta.namespace, parts[1])].append(record)
    return [
        ReleaseHistory(release, sorted(records, key=lambda record: record.revision))
        for release, records in sorted(found.items())
    ]


async def changed_since(client: Client, known: Sequence[Item]) -> ReleaseRecord | None:
    """A record of the release that is not among these, or whose status is no longer the same.

    Helm writes one before an upgrade or a rollback touches any object, and again afterwards.
    """
    driver, meta = known[0].resource, known[0].meta
    statuses = {each.meta.uid: each.meta.labels.get("status", "") for each in known}
    for history in await histories(client, driver, meta.namespace, meta.labels["name"]):
        for record in reversed(history.records):
            if statuses.get(record.item.meta.uid) != record.item.meta.labels.get("status", ""):
                return record
    return None


async def read(client: Client, record: ReleaseRecord) -> Release:
    """Raises `KubeError` or `DamagedRecordError`."""
    stored, _ = await _stored(client, record.item)
    return decode(stored)


async def status_patch(client: Client, record: Item, info: dict[str, str]) -> tuple[Json, Meta]:
    """A merge patch that sets these fields of the release's `info`, of which `status` is one, and
    the state of the record to which it applies."""
    old, seen = await _stored(client, record)
    stored = with_info(old, info)
    text = (base64.b64encode(stored) if record.resource == SECRETS else stored).decode()
    labels = {"status": info["status"], "modifiedAt": str(int(time.time()))}
    return {"metadata": {"labels": labels}, "data": {"release": text}}, seen


async def _stored(client: Client, record: Item) -> tuple[str | bytes, Meta]:
    document = await client.get(record.resource, *record.meta.key)
    if not document or document["metadata"]["uid"] != record.meta.uid:
        raise DamagedRecordError("it has just been deleted")
    stored: str = (document.get("data") or {}).get("release", "")
    return base64.b64decode(stored) if record.resource == SECRETS else stored, meta_of(document)

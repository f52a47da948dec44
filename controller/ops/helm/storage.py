"""Finds Helm's records: one Secret for each revision, or one ConfigMap under that driver."""

import base64
import re
from collections import defaultdict
from collections.abc import Sequence
from typing import NamedTuple

from controller.graph.relations.helm import ReleaseName
from controller.kube.client import Client, Query
from controller.kube.item import Item
from controller.kube.objects import Resource
from controller.kube.resources import CONFIG_MAPS, SECRETS
from controller.ops.helm.release import DamagedRecordError, Release, decode

DRIVERS = (SECRETS, CONFIG_MAPS)
"""The kinds that records are stored in. Helm's default comes first."""

_RECORD_NAME = re.compile(r"sh\.helm\.release\.v1\.(.+)\.v([0-9]+)")
_RELEASE_NAME = re.compile(r"(?=.{1,53}\Z)[a-z0-9]([-.a-z0-9]*[a-z0-9])?")
# Helm has already deleted whatever only such a revision had.
_CLEANED_UP = ("superseded", "uninstalled")


class Record(NamedTuple):
    item: Item
    revision: int


class History(NamedTuple):
    """The records of one release, oldest first."""

    name: ReleaseName
    records: list[Record]

    @property
    def newest(self) -> Record:
        return self.records[-1]

    @property
    def in_effect(self) -> list[Record]:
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
) -> list[History]:
    """The releases in one kind of storage, from one list of metadata. Raises `KubeError`.

    A `name` must have passed `is_release_name`, because it goes into a label selector.
    """
    labels = f"owner=helm,name={name}" if name else "owner=helm"
    metas, _ = await client.list_meta(Query(driver, namespace, labels))
    found: defaultdict[ReleaseName, list[Record]] = defaultdict(list)
    for meta in metas:
        parts = _RECORD_NAME.fullmatch(meta.name)
        if parts and parts[1] == meta.labels.get("name"):
            record = Record(Item(driver, meta), int(parts[2]))
            found[ReleaseName(meta.namespace, parts[1])].append(record)
    return [
        History(release, sorted(records, key=lambda record: record.revision))
        for release, records in sorted(found.items())
    ]


async def changed_since(client: Client, known: Sequence[Item]) -> Record | None:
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


async def read(client: Client, record: Record) -> Release:
    """Raises `KubeError` or `DamagedRecordError`."""
    resource, meta = record.item.resource, record.item.meta
    document = await client.get(resource, *meta.key)
    if not document:
        raise DamagedRecordError("it has just been deleted")
    stored = (document.get("data") or {}).get("release", "")
    return decode(base64.b64decode(stored) if resource == SECRETS else stored)

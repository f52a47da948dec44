"""Finds in one kind's watch events each object as it was before its deletion began. No I/O.

Versions are compared as numbers. The API calls them opaque, but they are etcd's revisions, which
order the writes to all kinds.
"""

from dataclasses import dataclass

import msgspec

from controller.engine.snapshots.collect import with_kind
from controller.engine.snapshots.format import Saved, parse_object
from controller.graph.relations import helm
from controller.kube import clock, decoding
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, Meta, Resource

_CRD_CLEANUP = "customresourcecleanup.apiextensions.k8s.io"


@dataclass(eq=False, slots=True)
class DeletedObject:
    """An object whose deletion has begun. It may still be terminating."""

    resource: Resource
    saved: Saved
    intact_at: int
    """The last version at which its deletion is known not to have begun."""
    gone_at: int | None = None
    """The version that removed it, if that was seen."""
    deleted_at: float | None = None
    """When its deletion began. The server records no time for an object that goes at once."""
    is_late: bool = False
    """Its deletion had begun before it was first seen, so `intact_at` is only an upper bound."""
    is_undated: bool = False
    """`intact_at` is only a lower bound, and it may have been edited after that."""
    uninstalls: helm.ReleaseName | None = None
    """The release, if this is the record with which `helm uninstall` began."""

    @property
    def item(self) -> Item:
        return Item(self.resource, self.saved.meta)

    def note_ending(self, meta: Meta) -> None:
        """Takes what a state from during its deletion says about that."""
        kind = self.resource.group_kind
        self.deleted_at = self.deleted_at or clock.deletion_began(meta)
        if helm.is_uninstalling(kind, meta):
            self.uninstalls = helm.release_stored_in(kind, meta)


def is_ending(resource: Resource, meta: Meta) -> bool:
    return meta.terminating or helm.is_uninstalling(resource.group_kind, meta)


def copy_of(resource: Resource, raw: bytes) -> Saved:
    """The object as a snapshot has it, without the marks that a DELETE leaves."""
    saved = parse_object(with_kind(resource, raw.strip()))
    if not saved.meta.terminating:
        return saved
    document = decoding.document(saved.raw)
    for mark in ("deletionTimestamp", "deletionGracePeriodSeconds"):
        document["metadata"].pop(mark, None)
    if _CRD_CLEANUP in saved.meta.finalizers:
        document["metadata"]["finalizers"].remove(_CRD_CLEANUP)
    return parse_object(msgspec.json.encode(document))


class Timeline:
    """The first event of a deletion carries the object as it was, with all its finalizers. So no
    living object is kept, except for Helm's records, which an uninstall rewrites."""

    def __init__(self, resource: Resource) -> None:
        self.resource = resource
        self.deleted: dict[str, DeletedObject] = {}
        """By UID. A caller that watches for long removes those that have gone."""
        self._records: dict[str, bytes] = {}

    def observe(self, event: decoding.Event) -> Meta:
        """Takes the next ADDED, MODIFIED or DELETED event, with its whole object."""
        meta = decoding.meta(event.object)
        version, is_gone = int(meta.resource_version), event.type == "DELETED"
        if not (is_gone or is_ending(self.resource, meta)):
            self.deleted.pop(meta.uid, None)  # A release can be rolled back.
            if helm.release_stored_in(self.resource.group_kind, meta):
                self._records[meta.uid] = bytes(event.object)
            return meta
        if meta.uid not in self.deleted:
            before = self._records.pop(meta.uid, None)
            saved = copy_of(self.resource, before or bytes(event.object))
            self.deleted[meta.uid] = DeletedObject(
                self.resource,
                saved,
                version - 1,
                is_late=not before and self._began_earlier(meta, saved, is_gone=is_gone),
            )
        deleted = self.deleted[meta.uid]
        deleted.note_ending(meta)
        # With --keep-history, the record stays.
        if is_gone or (deleted.uninstalls and meta.labels.get("status") == "uninstalled"):
            deleted.gone_at = version
        return meta

    def _began_earlier(self, meta: Meta, saved: Saved, *, is_gone: bool) -> bool:
        kind = self.resource.group_kind
        if helm.is_uninstalling(kind, meta) or (is_gone and meta.terminating):
            return True
        # The namespace controller writes conditions once it has begun to empty a Namespace.
        status = decoding.document(saved.raw).get("status") if kind == NAMESPACE else None
        return bool(status and status.get("conditions"))

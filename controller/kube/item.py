"""One object as the commands hold it: its kind and its metadata."""

from collections.abc import Mapping
from typing import NamedTuple

from controller.kube.decoding import meta_of
from controller.kube.objects import Json, Meta, ObjectRef, Resource


class Item(NamedTuple):
    resource: Resource
    meta: Meta
    setters: Mapping[str, str] = {}
    """For each finalizer, the field manager that set it, if that is known."""

    @classmethod
    def of(cls, resource: Resource, document: Json) -> "Item":
        meta = meta_of(document)
        setters = {
            finalizer: entry.get("manager", "")
            for entry in document["metadata"].get("managedFields") or ()
            for finalizer in meta.finalizers
            if f'v:"{finalizer}"'
            in (entry.get("fieldsV1") or {}).get("f:metadata", {}).get("f:finalizers", {})
        }
        return cls(resource, meta, setters)

    @property
    def ref(self) -> ObjectRef:
        # A plan asks this many times of each object, and the constructor takes thrice as long.
        kind, meta = self.resource, self.meta
        return tuple.__new__(ObjectRef, (kind.group, kind.kind, meta.namespace, meta.name))

"""Bytes from the server to typed values, keeping only what is asked for."""

from collections.abc import Collection
from sys import intern
from typing import TypeVar

import msgspec

from controller.kube.errors import UnreachableError
from controller.kube.objects import Extractor, Json, Meta

T = TypeVar("T")

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"
"""A second copy of the whole object, and in a Secret of its values, so no cache keeps it."""


class _PageMeta(msgspec.Struct, rename="camel"):
    resource_version: str = ""
    next: str = msgspec.field(default="", name="continue")


class Page(msgspec.Struct):
    metadata: _PageMeta
    """Required, so that a proxy's `{}` is never read as an empty collection."""
    items: list[msgspec.Raw] | None = None


class Event(msgspec.Struct):
    type: str
    object: msgspec.Raw


class _Object(msgspec.Struct):
    metadata: Meta


class _Identity(msgspec.Struct, rename="camel"):
    name: str = ""
    namespace: str = ""
    uid: str = ""
    resource_version: str = ""


class _Identified(msgspec.Struct):
    metadata: _Identity


_identities = msgspec.json.Decoder(_Identified)
_pages = msgspec.json.Decoder(Page)
_events = msgspec.json.Decoder(Event)
_objects = msgspec.json.Decoder(_Object)
_documents = msgspec.json.Decoder(Json)


def page(raw: bytes) -> Page:
    return decode(_pages, raw)


def event(raw: bytes) -> Event:
    return decode(_events, raw)


def document(raw: bytes | msgspec.Raw) -> Json:
    return decode(_documents, raw)


def meta(raw: bytes | msgspec.Raw, extractors: Collection[Extractor] = ()) -> Meta:
    found = _compact(decode(_objects, raw).metadata)
    return _extract(found, document(raw), extractors) if extractors else found


def identity(raw: bytes | msgspec.Raw) -> Meta:
    """Only which object it is, and which version of it."""
    found = decode(_identities, raw).metadata
    return Meta(found.name, intern(found.namespace), found.uid, found.resource_version)


def meta_of(whole: Json, extractors: Collection[Extractor] = ()) -> Meta:
    """An object that is already decoded, as a cache would hold it."""
    found = _compact(msgspec.convert(whole["metadata"], Meta))
    return _extract(found, whole, extractors) if extractors else found


def decode(decoder: msgspec.json.Decoder[T], raw: bytes | msgspec.Raw) -> T:
    try:
        return decoder.decode(raw)
    except (msgspec.DecodeError, UnicodeDecodeError):
        raise UnreachableError("the answer is not what a Kubernetes API server sends") from None
    except RecursionError:
        raise UnreachableError("an object in the answer is nested too deeply to read") from None


def stand_alone(extractors: Collection[Extractor]) -> bool:
    """Whether their users have all said that they read no label or annotation."""
    return bool(extractors) and all(getattr(each, "stands_alone", False) for each in extractors)


def _compact(found: Meta) -> Meta:
    found.namespace = intern(found.namespace)
    if found.finalizers:
        found.finalizers = tuple(map(intern, found.finalizers))
    if found.raw_annotations:
        found.raw_annotations.pop(LAST_APPLIED, None)
    return found


def _extract(found: Meta, whole: Json, extractors: Collection[Extractor]) -> Meta:
    kept = {each: value for each in extractors if (value := each(whole, found)) is not None}
    found.extracts = kept or None
    if stand_alone(extractors):
        found.raw_labels = found.raw_annotations = None
    return found

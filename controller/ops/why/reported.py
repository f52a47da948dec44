"""What an operator has itself said about an object, in the object's status or in Events."""

import json
from collections.abc import Iterator
from contextlib import suppress

from controller.kube import clock, decoding
from controller.kube.client import path_of
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, POD, SECRET, Json
from controller.kube.resources import EVENTS
from controller.ops.why.liveness import PRODUCT
from controller.ops.why.reader import ClusterReader

# With these endings, a condition reports trouble when it is true, and not when it is false.
_BAD_WHEN_TRUE = ("Degraded", "Error", "Failed", "Failure", "Stalled")
_ERROR_FIELDS = ("error", "detachError", "lastError", "errorMessage", "failureMessage")
_KOPF_PREFIX = "kopf.zalando.org/"
_SHOWN = 3
_LONGEST = 400


async def complaints(reader: ClusterReader, item: Item) -> list[str]:
    if item.ref.group_kind == SECRET:
        return []  # An Event about a Secret may quote its values.
    said: list[str] = []
    # The status of a Pod or a Namespace is written by Kubernetes, and not by an operator.
    if item.ref.group_kind not in (POD, NAMESPACE):
        document = await reader.document(item.resource, item.meta.key) or {}
        status = _as_map(document.get("status"))
        said += (f"Its status says: {text}" for text in _troubles(status))
        said += (f"Its kopf handler says: {text}" for text in _kopf_failures(item, status))
    if reader.may_ask_singly(EVENTS, item.meta.uid) and (text := await _event(reader, item)):
        said.insert(0, text)
    return [text[:_LONGEST] for text in dict.fromkeys(said)][:_SHOWN]


def _as_map(value: object) -> Json:
    """A custom resource's status may have any shape."""
    return value if isinstance(value, dict) else {}


def _troubles(status: Json) -> Iterator[str]:
    for error in (status.get(name) for name in _ERROR_FIELDS):
        text = _as_map(error).get("message") or _as_map(error).get("description") or error
        if text and isinstance(text, str):
            yield text
    conditions = status.get("conditions")
    for condition in map(_as_map, conditions if isinstance(conditions, list) else ()):
        name, value = str(condition.get("type")), condition.get("status")
        if not (message := condition.get("message")):
            continue
        if value is None:  # Argo CD lists a condition only while it holds.
            yield f"{name}: {message}"
        elif value == ("True" if name.endswith(_BAD_WHEN_TRUE) else "False"):
            yield f"{name} is {value}: {message}"


def _kopf_failures(item: Item, status: Json) -> Iterator[str]:
    """kopf keeps each handler's last error in an annotation, or in the status."""
    handlers = list(_as_map(_as_map(status.get("kopf")).get("progress")).values())
    for key, value in item.meta.annotations.items():
        if key.startswith(_KOPF_PREFIX):
            with suppress(ValueError, RecursionError):
                handlers.append(json.loads(value))
    for handler in map(_as_map, handlers):
        if handler.get("purpose") == "delete" and handler.get("message"):
            yield str(handler["message"])


async def _event(reader: ClusterReader, item: Item) -> str:
    """The latest Warning since the deletion began or, if there is none, the latest Event."""
    selector = {"fieldSelector": f"involvedObject.uid={item.meta.uid}"}
    path = path_of(EVENTS, item.meta.namespace or "default")
    events: list[Json] = []
    with suppress(KubeError):
        raw = await reader.client.request("GET", path, parameters=selector)
        events = decoding.document(raw).get("items") or []
    began = clock.deletion_began(item.meta) or 0
    # Our own Events are about our own finalizer, which its record explains.
    recent = [e for e in events if _last_seen(e) >= began and not _is_ours(e)]
    warnings = [event for event in recent if event.get("type") == "Warning"]
    if not (latest := max(warnings or recent, key=_last_seen, default=None)):
        return ""
    sort = "warning" if warnings else "Event"
    return f"Its latest {sort} says: {latest.get('reason')}: {latest.get('message')}"


def _is_ours(event: Json) -> bool:
    reporter = event.get("reportingComponent") or event.get("source", {}).get("component")
    return bool(reporter == PRODUCT)


def _last_seen(event: Json) -> float:
    stamp = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return clock.moment(stamp or event["metadata"]["creationTimestamp"]) or 0.0

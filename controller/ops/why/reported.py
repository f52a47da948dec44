"""What an operator has itself said about an object, in the object's status or in Events."""

import json
import re
from collections.abc import Iterator
from contextlib import suppress

from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, POD, SECRET, Json
from controller.ops.why import live_checks
from controller.ops.why.facts import Facts
from controller.ops.why.liveness import PRODUCT

# With these endings, a condition reports trouble when it is true, and not when it is false.
_BAD_WHEN_TRUE = ("Degraded", "Error", "Failed", "Failure", "Stalled")
# While one of these is true it says what the deletion waits for, as `Deleting` or
# `ClusterFinalizerProgressing` does. When it is false, there is nothing to report.
_DELETION_UNDER_WAY = re.compile(r"(Delet|Finaliz|Terminat)\w*(ing|Blocked|InProgress)$")
_ERROR_FIELDS = ("error", "detachError", "lastError", "errorMessage", "failureMessage")
_KOPF_PREFIX = "kopf.zalando.org/"
_SHOWN = 3
_LONGEST = 400


def complaints(facts: Facts, item: Item) -> list[str]:
    if item.ref.group_kind == SECRET:
        return []  # An Event about a Secret may quote its values.
    said: list[str] = []
    # The status of a Pod or a Namespace is written by Kubernetes, and not by an operator.
    if item.ref.group_kind not in (POD, NAMESPACE):
        document = facts.document(item.ref)
        status = _as_map(document.get("status"))
        said += (f"Its status says: {text}" for text in _troubles(status))
        said += (f"Its kopf handler says: {text}" for text in _kopf_failures(item, status))
    is_sampled = item.meta.uid in facts.sample("events", item, None)
    if is_sampled and (text := _latest_event(facts, item)):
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
    for name, condition in _current_conditions(status).items():
        value, message = condition.get("status"), condition.get("message")
        is_bad_when_true = name.endswith(_BAD_WHEN_TRUE) or _DELETION_UNDER_WAY.search(name)
        if message and value is None:  # Argo CD lists a condition only while it holds.
            yield f"{name}: {message}"
        elif message and value == ("True" if is_bad_when_true else "False"):
            yield f"{name} is {value}: {message}"


def _current_conditions(status: Json) -> dict[str, Json]:
    """By type: those about the deletion first, and then the newest.

    Some operators keep their history in the list. They repeat a type, or give none, as OLM does.
    """
    conditions = status.get("conditions")
    typed = (
        [c for c in conditions if _as_map(c).get("type")] if isinstance(conditions, list) else []
    )

    def changed_at(condition: Json) -> str:
        return str(condition.get("lastTransitionTime") or "")

    latest = {str(each["type"]): each for each in sorted(typed, key=changed_at)}
    names = sorted(latest, key=lambda name: changed_at(latest[name]), reverse=True)
    names.sort(key=lambda name: not _DELETION_UNDER_WAY.search(name))
    return {name: latest[name] for name in names}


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


def _latest_event(facts: Facts, item: Item) -> str:
    """The latest Warning since the deletion began or, if there is none, the latest Event."""
    events = facts.result(live_checks.events, item.meta.uid, item) or []
    began = clock.deletion_began(item.meta) or 0
    # Our own Events are about our own finalizer, which its record explains.
    recent = [e for e in events if clock.last_seen(e) >= began and not _is_ours(e)]
    warnings = [event for event in recent if event.get("type") == "Warning"]
    if not (latest := max(warnings or recent, key=clock.last_seen, default=None)):
        return ""
    sort = "warning" if warnings else "Event"
    return f"Its latest {sort} says: {latest.get('reason')}: {latest.get('message')}"


def _is_ours(event: Json) -> bool:
    reporter = event.get("reportingComponent") or event.get("source", {}).get("component")
    return bool(reporter == PRODUCT)

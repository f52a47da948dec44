"""Writes the Events that `kubectl describe` shows.

Emitting never waits and never fails. In return an Event can be dropped: when its object has had too
many, when the server is far behind, or when the server refuses it. Namespaces take turns, so a
webhook or a quota on the Events of one namespace does not hold up those of another.
"""

import asyncio
import random
import re
import time
from collections import OrderedDict
from contextlib import suppress
from dataclasses import dataclass
from typing import NoReturn

import structlog

from controller.kube import clock
from controller.kube.client import Client, path_of
from controller.kube.errors import (
    ApiError,
    ConflictError,
    KubeError,
    NoSuchNamespaceError,
    NotFoundError,
    UnreachableError,
)
from controller.kube.flow import FLOW
from controller.kube.objects import Json, Meta, Resource
from controller.kube.resources import EVENTS
from controller.kube.retry import Backoff
from controller.runtime.ratelimit import Bucket
from controller.runtime.workers import SLOW_SECONDS

BURST_PER_OBJECT, SECONDS_PER_EVENT = 25, 300
"""client-go's limit for one object."""
MOST_PENDING = 1000
MOST_REMEMBERED = 2048
"""How many Events, and how many objects, are remembered. A repeat of a forgotten Event is new."""
LONGEST_MESSAGE = 1024
"""The limit of the events.k8s.io API, which serves the same objects."""
_BACKOFF, _TRIES = Backoff(1.0, 8.0), 6
"""The pauses add up to 23 s, which outlasts a restart of the API server."""
_SECONDS_BETWEEN_WARNINGS = 60

log = structlog.get_logger()


@dataclass(slots=True, eq=False)
class _QueuedEvent:
    resource: Resource
    namespace: str
    object_name: str
    uid: str
    type: str
    reason: str
    message: str
    first: float
    name: str
    last: float = 0.0
    count: int = 0
    stored: bool = False


class Recorder:
    def __init__(self, client: Client, component: str) -> None:
        self._client, self._component = client, component
        self._recent: OrderedDict[tuple[str, bool, str, str], _QueuedEvent] = OrderedDict()
        self._rate_limits: OrderedDict[str, Bucket] = OrderedDict()
        self._pending: dict[str, OrderedDict[_QueuedEvent, None]] = {}
        """By namespace. Each of these namespaces is in `_turns`, or has a write in flight."""
        self._pending_count = 0
        self._turns: asyncio.Queue[str] = asyncio.Queue()
        self._warnings = Bucket(1 / _SECONDS_BETWEEN_WARNINGS, 1)

    def emit(
        self, resource: Resource, meta: Meta, reason: str, message: str, *, warning: bool = False
    ) -> None:
        now, message = time.time(), _sanitize(message)
        key = meta.uid, warning, reason, message
        kind = "Warning" if warning else "Normal"
        event = self._recent.pop(key, None) or _QueuedEvent(
            resource, meta.namespace, meta.name, meta.uid, kind, reason, message, now, _name(meta)
        )
        self._recent[key] = event
        if len(self._recent) > MOST_REMEMBERED:
            self._recent.popitem(last=False)
        event.count += 1
        event.last = now
        namespace = event.namespace
        if event in self._pending.get(namespace, ()):
            return
        if self._allows(meta.uid) and self._make_room(namespace):
            if namespace not in self._pending:
                self._pending[namespace] = OrderedDict()
                self._turns.put_nowait(namespace)
            self._pending[namespace][event] = None
            self._pending_count += 1

    async def store_warning(
        self, resource: Resource, meta: Meta, reason: str, message: str
    ) -> None:
        """For an Event that must not be dropped: this waits for the write, and raises its error."""
        about, now = (resource, meta.namespace, meta.name, meta.uid), time.time()
        await self._write(
            _QueuedEvent(
                *about, "Warning", reason, _sanitize(message), now, _name(meta), now, count=1
            )
        )

    async def run(self) -> NoReturn:
        """Writes Events one at a time, so that they never crowd out real work.

        A slow write holds up only its own namespace: the others go on beside it.
        """
        async with asyncio.TaskGroup() as writes:
            while True:
                write = writes.create_task(self._deliver_next(await self._turns.get()))
                await asyncio.wait([write], timeout=SLOW_SECONDS)

    def _make_room(self, namespace: str) -> bool:
        """When the backlog is full, the namespace with the most in it loses its newest Event."""
        if self._pending_count < MOST_PENDING:
            return True
        self._warn("too many are waiting to be written")
        longest = max(self._pending.values(), key=len)
        if len(longest) <= len(self._pending.get(namespace, ())) + 1:
            return False
        longest.popitem()
        self._pending_count -= 1
        return True

    async def _deliver_next(self, namespace: str) -> None:
        FLOW.set(f"event/{namespace}")
        pending = self._pending[namespace]
        self._pending_count -= 1
        await self._deliver(pending.popitem(last=False)[0])
        if pending:
            self._turns.put_nowait(namespace)
        else:
            del self._pending[namespace]

    def _allows(self, uid: str) -> bool:
        bucket = self._rate_limits.pop(uid, None) or Bucket(1 / SECONDS_PER_EVENT, BURST_PER_OBJECT)
        self._rate_limits[uid] = bucket
        if len(self._rate_limits) > MOST_REMEMBERED:
            self._rate_limits.popitem(last=False)
        return not bucket.take(time.monotonic())

    async def _deliver(self, event: _QueuedEvent) -> None:
        for failures in range(1, _TRIES + 1):
            try:
                return await self._write(event)
            except KubeError as error:
                if failures == _TRIES or not _is_temporary(error):
                    if not _namespace_is_deleted(error):
                        self._warn(str(error))
                    return None
            await asyncio.sleep(_BACKOFF.pause(failures))
        return None

    async def _write(self, event: _QueuedEvent) -> None:
        namespace = event.namespace or "default"
        progress = {"count": event.count, "lastTimestamp": clock.stamp(event.last)}
        if event.stored:
            try:
                await self._client.request(
                    "PATCH",
                    path_of(EVENTS, namespace, event.name),
                    body=progress,
                    content_type="application/merge-patch+json",
                )
            except NotFoundError:
                event.stored = False  # The server keeps an Event for only an hour.
        if not event.stored:
            with suppress(ConflictError):  # An earlier try succeeded, but its answer was lost.
                await self._client.create(EVENTS, self._document(event, namespace) | progress)
            event.stored = True

    def _document(self, event: _QueuedEvent, namespace: str) -> Json:
        return {
            "metadata": {"namespace": namespace, "name": event.name},
            "involvedObject": {
                "apiVersion": event.resource.api_version,
                "kind": event.resource.kind,
                "namespace": event.namespace,
                "name": event.object_name,
                "uid": event.uid,
            },
            "type": event.type,
            "reason": event.reason,
            "message": event.message,
            "source": {"component": self._component},
            "reportingComponent": self._component,
            "firstTimestamp": clock.stamp(event.first),
        }

    def _warn(self, cause: str) -> None:
        if not self._warnings.take(time.monotonic()):
            log.warning("dropping Events", error=cause)


def _is_temporary(error: KubeError) -> bool:
    if isinstance(error, ApiError):
        return error.status == 429 or error.status >= 500
    return isinstance(error, UnreachableError)


def _namespace_is_deleted(error: KubeError) -> bool:
    return isinstance(error, NoSuchNamespaceError) or error.is_caused_by("NamespaceTerminating")


def _name(meta: Meta) -> str:
    # Not every object's name is a valid name for an Event.
    stem = re.sub(r"[^a-z0-9]+", "-", meta.name.lower())[:200].strip("-") or "object"
    return f"{stem}.{random.getrandbits(64):016x}"


def _sanitize(message: str) -> str:
    if not message.isprintable():
        message = "".join(c if c.isprintable() else " " for c in message[: LONGEST_MESSAGE + 1])
    encoded = message.encode()
    if len(encoded) <= LONGEST_MESSAGE:
        return message
    return encoded[: LONGEST_MESSAGE - 3].decode(errors="ignore") + "..."

"""Finds the subjects that came and went while no controller ran, in the server's watch cache.

One is torn down only if the history proves all that a live watch would have, and also that it has
never had a record. Any other is only counted.
"""

import asyncio
import time
from typing import NamedTuple

import structlog

from controller.api import names
from controller.engine.history.exact_lists import latest_version
from controller.engine.history.replay import replay
from controller.kube import decoding
from controller.kube.client import Client, Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.objects import Meta
from controller.kube.offloading import compute
from controller.kube.watch import BACKOFF
from controller.reconcilers.policy.missed import MissedSubjects, SubjectLives, starts_unheld
from controller.reconcilers.registry import ActivePolicy, PolicyEntry

log = structlog.get_logger()

_TRIES = 6
_FILLING_SECONDS = 60.0


class _Deletion(NamedTuple):
    meta: Meta
    raw: bytes
    living: bytes | None
    """Its state before that event."""
    created_at: int | None
    """The version, if every event since has been seen and none was a release."""


class EarlierSubjects:
    """Looks back once, for a generation that an earlier process had seen."""

    def __init__(
        self, client: Client, entry: PolicyEntry, active: ActivePolicy, missed: MissedSubjects
    ) -> None:
        self._client, self._entry, self._active, self._missed = client, entry, active, missed
        self._last_written = entry.meta.resource_version
        """An earlier process was running until then, and has counted what it missed."""
        self._was_in_force = entry.was_ready
        self._seen_live: set[str] | None = set()
        active.view.subscribe(self._changed)

    def _changed(self, old: Meta | None, new: Meta | None) -> None:
        if self._seen_live is not None and starts_unheld(self._entry, old, new):
            self._seen_live.add((new or old or Meta()).uid)

    async def run(self) -> None:
        cause = "the cache of its subjects is not filled"
        for failures in range(_TRIES):
            await asyncio.sleep(BACKOFF.pause(failures))
            try:
                if self._entry.active is not self._active:
                    break
                if await self._active.view.ready(_FILLING_SECONDS):
                    await self._look_back()
                    break
            except KubeError as error:
                cause = str(error)
        else:
            log.warning("cannot look for missed subjects", policy=self._entry.name, cause=cause)
        self._seen_live = None

    async def _look_back(self) -> None:
        deletions = await self._deletions()
        followed = [each for each in deletions if each.created_at and self._was_in_force]
        in_force_since = records_since = 0
        recorded: set[str] = set()
        if followed:
            in_force_since = await self._in_force_since()
            recorded, records_since = await self._recorded(followed)
        body = self._active.policy.body
        extractors, now = (body,) if body else (), time.time()
        for meta, raw, living, created_at in deletions:
            if self._entry.active is not self._active or self._entry.meta.terminating:
                return
            version, cached = int(meta.resource_version), self._active.view.store.get(meta.key)
            is_yet_to_be_seen = cached and cached.uid == meta.uid and not cached.terminating
            if meta.uid in recorded or meta.uid in (self._seen_live or ()) or is_yet_to_be_seen:
                continue
            is_known_whole = (created_at or 0) > in_force_since and version > records_since
            is_proven = self._was_in_force and is_known_whole
            if is_proven or version > int(self._last_written):
                subject = await compute(decoding.meta, raw, extractors)
                before = await compute(decoding.meta, living, extractors) if living else None
                await self._missed.note_if_governed(
                    subject, before, raw if is_proven else None, now
                )
        log.debug("looked for missed subjects", policy=self._entry.name)

    async def _deletions(self) -> list[_Deletion]:
        """Those that the finalizer did not hold, up to now. Later ones are the live watch's."""
        entry, query = self._entry, Query(self._active.resource)
        lives, present = SubjectLives(entry.finalizer), await latest_version(self._client, query)
        states: dict[str, tuple[Meta, bytes | None, int]] = {}
        found = []

        async def observe(event: decoding.Event) -> None:
            meta, is_gone = decoding.meta(event.object), event.type == "DELETED"
            version = int(meta.resource_version)
            old, living, first_seen = states.pop(meta.uid, (None, None, version))
            if not old and event.type != "ADDED":
                old = meta  # If it is terminating, this may be the end of a deletion that was held.
            new = None if is_gone else meta
            is_followed = lives.follow(event, old, new, "0")
            is_ours = self._active.policy.selector.matches(meta.labels)
            if is_ours and version <= present and starts_unheld(entry, old, new):
                created_at = first_seen if is_followed else None
                found.append(_Deletion(meta, bytes(event.object), living, created_at))
            if new:
                is_needed = not (meta.terminating or entry.finalizer in meta.finalizers)
                states[meta.uid] = meta, bytes(event.object) if is_needed else None, first_seen

        await replay(self._client, query, observe)
        return found

    async def _in_force_since(self) -> int:
        """The earliest version at which the policy's status is known to have said so."""
        policy, versions = self._entry.meta, [int(self._last_written)]

        async def observe(event: decoding.Event) -> None:
            meta, status = (
                decoding.meta(event.object),
                decoding.document(event.object).get("status"),
            )
            is_ready = any(
                (each["type"], each["status"], each.get("observedGeneration"))
                == ("Ready", "True", self._active.policy.generation)
                for each in (status or {}).get("conditions", ())
            )
            if meta.uid == policy.uid and is_ready:
                versions.append(int(meta.resource_version))

        await replay(self._client, Query(names.POLICIES, name=policy.name), observe)
        return min(versions)

    async def _recorded(self, deletions: list[_Deletion]) -> tuple[set[str], int]:
        """The subjects that have or have had a record, and the version since which that is known.

        To delete a record is to release its subject, and a finished one expires.
        """
        uids = {names.record_name(self._entry.name, e.meta.uid): e.meta.uid for e in deletions}
        stored = await concurrently(
            lambda name: self._client.get_meta(names.RECORDS, "", name), list(uids)
        )
        recorded = {uids[each.name] for each in stored if each}

        async def observe(event: decoding.Event) -> None:
            if uid := uids.get(decoding.identity(event.object).name):
                recorded.add(uid)

        return recorded, (await replay(self._client, Query(names.RECORDS), observe)).start

"""Creates what a restore has planned. An object that fails stops only those that need it."""

import asyncio
import math
import time
from collections.abc import Callable
from itertools import count

from controller.kube import editing
from controller.kube.client import Client
from controller.kube.concurrency import concurrently
from controller.kube.decoding import meta_of
from controller.kube.errors import (
    ApiError,
    ConflictError,
    KubeError,
    NoSuchObjectError,
    NotFoundError,
    UnreachableError,
)
from controller.kube.objects import CLAIM, Json, Meta
from controller.kube.retry import Backoff
from controller.ops.restore import documents, volume_snapshots, volumes
from controller.ops.restore.model import Entry, RestorePlan, State
from controller.ops.restore.planner import settle_as_existing

_MANAGER = "kube-teardown-restore"
_POLLING = Backoff(0.05, 2.0)
_POLLS_IN_SILENCE = 5  # About a second, which a new CRD may take.
_INVALID = 422


class Creator:
    def __init__(
        self, client: Client, patience: float | None, report: Callable[[str], None]
    ) -> None:
        """`patience` is how many seconds to wait for a CRD or a webhook without any progress."""
        self._client, self._patience, self._report = client, patience or math.inf, report
        self._deadline: float | None = None
        self._announced: set[str] = set()

    async def run(self, plan: RestorePlan) -> None:
        await concurrently(self._hand_back_fields, plan.having(State.EXISTS))
        for layer in plan.layers:
            await concurrently(self._restore, layer)

    async def _restore(self, entry: Entry) -> None:
        if failed := next((each for each in entry.needs if each.state == State.FAILED), None):
            entry.settle(State.FAILED, f"it needs {failed.ref}")
            return
        for owner in entry.owners.values():
            if owner and not owner.live_uid:
                entry.notes.append(f"its owner {owner.ref} is dropped, as each needs the other")
        try:
            if entry.frees and entry.ref.group_kind != CLAIM:
                await volume_snapshots.free(self._client, entry.frees, entry)
            elif entry.frees:
                await volumes.free(self._client, entry.frees, entry)
                self._report(f"Freed PersistentVolume {entry.frees.name} for {entry.ref}")
            await self._create_patiently(entry)
        except KubeError as error:
            entry.settle(State.FAILED, str(error))
        if entry.state == State.CREATED:
            self._report(f"Created {entry}")

    async def _create_patiently(self, entry: Entry) -> None:
        for tries in count(1):
            try:
                await self._create(entry)
            except KubeError as error:
                now = time.monotonic()
                if not (awaited := _awaited(entry, error)):
                    raise
                self._deadline = self._deadline or now + self._patience
                if now >= self._deadline:
                    raise
                if tries >= _POLLS_IN_SILENCE and awaited not in self._announced:
                    self._announced.add(awaited)
                    self._report(f"Waiting for {awaited}")
                await asyncio.sleep(min(_POLLING.pause(tries), self._deadline - now))
            else:
                self._deadline = None if tries > 1 else self._deadline
                return

    async def _create(self, entry: Entry) -> None:
        refusal = None
        for document, note in documents.candidates(entry):
            try:
                created = await self._client.create(entry.resource, document, manager=_MANAGER)
            except ConflictError:
                if not (live := await self._client.get_meta(entry.resource, *entry.meta.key)):
                    raise
                settle_as_existing(entry, live)
                return
            except ApiError as error:
                if error.status != _INVALID:
                    raise
                refusal = error
            else:
                entry.state, entry.live_uid = State.CREATED, created["metadata"]["uid"]
                entry.notes += filter(None, [note])
                await self._hand_back_fields(entry, created)
                return
        assert refusal
        raise refusal

    async def _hand_back_fields(self, entry: Entry, created: Json | None = None) -> None:
        """Gives the fields of an object that a restore has created back to their saved managers.

        Otherwise the next server-side apply, as by Helm 4 or Flux, would conflict with us.
        """
        if b'"Apply"' not in entry.saved.raw:  # This saves decoding most objects once more.
            return
        saved = [each for each in _managed(entry.document()) if not each.get("subresource")]

        async def write(seen: Meta) -> None:
            is_current = created and created["metadata"]["resourceVersion"] == seen.resource_version
            live = created if is_current else await self._client.get(entry.resource, *seen.key)
            others = [each for each in _managed(live) if each.get("manager") != _MANAGER]
            if live and len(others) < len(_managed(live)):
                known = set(map(_identity, others))
                merged = others + [each for each in saved if _identity(each) not in known]
                patch = {"metadata": {"managedFields": merged}}
                await self._client.merge_patch(entry.resource, meta_of(live), patch)

        if any(each.get("operation") == "Apply" for each in saved):
            seen = meta_of(created) if created else Meta(*entry.meta.key[::-1], entry.live_uid)
            try:
                await editing.retrying(self._client, entry.resource, seen, write)
            except KubeError as error:
                entry.notes.append(f"its next server-side apply may need force, because {error}")


def _managed(document: Json | None) -> list[Json]:
    return (document["metadata"].get("managedFields") if document else None) or []


def _identity(managed: Json) -> object:
    return managed.get("manager"), managed.get("operation"), managed.get("subresource")


def _awaited(entry: Entry, error: KubeError) -> str:
    """What has to start working before the object can be created. Empty if waiting cannot help."""
    if error.cause and (webhook := error.cause.name_if("WebhookFailed")):
        return f"webhook {webhook} to answer"
    if error.is_caused_by("ServiceAccountMissing"):
        return f"Kubernetes to create the default ServiceAccount in {entry.ref.namespace}"
    if isinstance(error, NotFoundError) and not isinstance(error, NoSuchObjectError):
        return f"the cluster to serve {entry.resource}"
    is_down = isinstance(error, ApiError) and (error.status >= 500 or error.status == 429)
    return (
        f"an answer about {entry.resource}"
        if is_down or isinstance(error, UnreachableError)
        else ""
    )

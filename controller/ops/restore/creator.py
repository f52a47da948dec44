"""Creates what a restore has planned. An object that fails stops only those that need it."""

import asyncio
import math
import time
from collections.abc import Awaitable, Callable, Collection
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
from controller.kube.objects import CLAIM, PRIORITY_CLASS, SERVICE, Json, Meta
from controller.kube.retry import Backoff
from controller.ops.restore import documents, kept_volumes, statuses, volume_snapshots, volumes
from controller.ops.restore.default_account import is_default_account, missing_settings
from controller.ops.restore.model import Entry, RestorePlan, State
from controller.ops.restore.planner import settle_as_existing

_MANAGER = "kube-teardown-restore"
_POLLING = Backoff(0.05, 2.0)
_POLLS_IN_SILENCE = 5  # About a second, which a new CRD may take.
# The controller that binds volumes looks at every claim again each 15 s.
_BINDING_SECONDS = 40.0


class Creator:
    def __init__(
        self, client: Client, patience: float | None, report: Callable[[str], None]
    ) -> None:
        """`patience` is how many seconds to wait for the cluster without any progress."""
        self._client, self._patience, self._report = client, patience or math.inf, report
        self._deadline: float | None = None
        self._announced: set[str] = set()
        self._priority_classes: set[str] = set()
        """Those that it has created. Admission reads them from a cache, which may lag."""

    async def run(self, plan: RestorePlan) -> None:
        await concurrently(self._finish, plan.having(State.EXISTS))
        for layer in plan.layers:
            await concurrently(self._restore, layer)
        until = time.monotonic() + min(self._patience, _BINDING_SECONDS)
        claims = [each for each in plan.entries if each.kept_volume]
        await concurrently(lambda claim: self._give_policy_back(claim, until), claims)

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
            if entry.ref.group_kind == PRIORITY_CLASS:
                self._priority_classes.add(entry.ref.name)

    async def _create_patiently(self, entry: Entry) -> None:
        for tries in count(1):
            try:
                await self._create(entry)
            except KubeError as error:
                now = time.monotonic()
                if not (awaited := _awaited(entry, error, self._priority_classes)):
                    raise
                self._deadline = self._deadline or now + self._patience
                if now >= self._deadline:
                    raise
                self._announce(awaited, tries)
                await asyncio.sleep(min(_POLLING.pause(tries), self._deadline - now))
            else:
                self._deadline = None if tries > 1 else self._deadline
                return

    def _announce(self, awaited: str, tries: int) -> None:
        if tries >= _POLLS_IN_SILENCE and awaited not in self._announced:
            self._announced.add(awaited)
            self._report(f"Waiting for {awaited}")

    async def _create(self, entry: Entry) -> None:
        document, notes = documents.creatable(entry), []
        while True:
            try:
                created = await self._client.create(entry.resource, document, manager=_MANAGER)
            except ConflictError:
                if not (live := await self._client.get_meta(entry.resource, *entry.meta.key)):
                    raise
                settle_as_existing(entry, live)
                if entry.state == State.EXISTS and is_default_account(entry):
                    await self._add_settings(entry, document, live)
                elif entry.state == State.EXISTS and entry.ref.group_kind == CLAIM:
                    await volumes.check_successor(self._client, entry)
                return
            except ApiError as error:
                is_service = entry.ref.group_kind == SERVICE
                if not (is_service and (taken := documents.give_up_taken(document, error))):
                    raise
                notes.append(f"{taken} was not available, so it has a new one")
            else:
                entry.state, entry.live_uid = State.CREATED, created["metadata"]["uid"]
                entry.notes += notes
                await self._finish(entry, created)
                return

    async def _add_settings(self, entry: Entry, saved: Json, account: Meta) -> None:
        async def write(seen: Meta) -> None:
            live = await self._client.get(entry.resource, *seen.key)
            if live and (patch := missing_settings(saved, live)):
                await self._client.merge_patch(entry.resource, meta_of(live), patch)

        await editing.retrying(self._client, entry.resource, account, write)
        entry.settle(State.CREATED, "Kubernetes had made a new one, which got the saved settings")

    async def _finish(self, entry: Entry, created: Json | None = None) -> None:
        """The status comes first, since its operator is about to write one."""
        is_created_with_it = created and "status" not in entry.resource.subresources
        if entry.status and not is_created_with_it:
            await self._write_status(entry, entry.status, created)
        await self._hand_back_fields(entry, created)

    async def _write_status(self, entry: Entry, status: Json, created: Json | None) -> None:
        subresource = "status" if "status" in entry.resource.subresources else ""

        async def write(live: Json) -> None:
            if part := statuses.to_write(entry, status, live):
                await self._client.merge_patch(
                    entry.resource, meta_of(live), {"status": part}, subresource=subresource
                )
            else:
                entry.notes.append(statuses.NEWER)

        try:
            await self._edit(entry, created, write)
        except KubeError as error:
            entry.lose(f"its status could not be written: {error}")

    async def _edit(
        self, entry: Entry, created: Json | None, write: Callable[[Json], Awaitable[None]]
    ) -> None:
        """Calls `write` with the restored object as it is, and again after each conflict."""

        async def with_document(seen: Meta) -> None:
            is_current = created and created["metadata"]["resourceVersion"] == seen.resource_version
            live = created if is_current else await self._client.get(entry.resource, *seen.key)
            if live and live["metadata"]["uid"] == entry.live_uid:
                await write(live)

        seen = meta_of(created) if created else Meta(*entry.meta.key[::-1], entry.live_uid)
        await editing.retrying(self._client, entry.resource, seen, with_document)

    async def _give_policy_back(self, claim: Entry, until: float) -> None:
        why = "it is not bound yet"
        try:
            for tries in count(1):
                if await kept_volumes.give_policy_back(self._client, claim):
                    return
                if time.monotonic() >= until:
                    break
                self._announce("the claims to be bound to their volumes", tries)
                await asyncio.sleep(_POLLING.pause(tries))
        except KubeError as error:
            why = str(error)
        claim.lose(f"that policy is still Retain ({why}), so run the same command again later")

    async def _hand_back_fields(self, entry: Entry, created: Json | None = None) -> None:
        """Gives the fields of an object that a restore has created back to their saved managers.

        Otherwise the next server-side apply, as by Helm 4 or Flux, would conflict with us.
        """
        if b'"Apply"' not in entry.saved.raw:  # This saves decoding most objects once more.
            return
        saved = [each for each in _managed(entry.document()) if not each.get("subresource")]

        async def write(live: Json) -> None:
            others = [each for each in _managed(live) if each.get("manager") != _MANAGER]
            if len(others) < len(_managed(live)):
                known = set(map(_identity, others))
                merged = others + [each for each in saved if _identity(each) not in known]
                patch = {"metadata": {"managedFields": merged}}
                await self._client.merge_patch(entry.resource, meta_of(live), patch)

        if any(each.get("operation") == "Apply" for each in saved):
            try:
                await self._edit(entry, created, write)
            except KubeError as error:
                entry.notes.append(f"its next server-side apply may need force, because {error}")


def _managed(document: Json) -> list[Json]:
    return document["metadata"].get("managedFields") or []


def _identity(managed: Json) -> object:
    return managed.get("manager"), managed.get("operation"), managed.get("subresource")


def _awaited(entry: Entry, error: KubeError, new_priority_classes: Collection[str]) -> str:
    """What has to start working before the object can be created. Empty if waiting cannot help."""
    if error.cause and (webhook := error.cause.name_if("WebhookFailed")):
        return f"webhook {webhook} to answer"
    if error.cause and (quota := error.cause.name_if("QuotaNotComputed")):
        return f"Kubernetes to work out the usage of ResourceQuota {entry.ref.namespace}/{quota}"
    missing_class = error.cause.name_if("PriorityClassMissing") if error.cause else None
    if missing_class in new_priority_classes:
        return f"the API server to notice PriorityClass {missing_class}"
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

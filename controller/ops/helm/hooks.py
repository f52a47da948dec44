"""Runs a release's pre-delete and post-delete hooks as Helm does, but so that a rerun resumes.

Each object that is created here is stamped with its event and record, so a rerun waits for a Job
that has been started instead of starting it again. An event whose hooks have all succeeded is noted
on the record, because its hooks may need objects that are deleted afterwards.
"""

import asyncio
from collections.abc import Awaitable, Callable
from contextlib import suppress
from dataclasses import dataclass, field
from itertools import count

from controller.api.record import Reason
from controller.graph.keep import keep_mark
from controller.graph.kinds import default_propagation
from controller.graph.relations.binds import STORAGE
from controller.graph.relations.helm import without_resource_policy
from controller.kube import clock, editing
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import ApiError, ForbiddenError, NoSuchNamespaceError, NotFoundError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, POD, Json, Key, Meta, ObjectRef, Resource
from controller.kube.resources import JOBS
from controller.kube.retry import Backoff
from controller.kube.status import redact
from controller.ops.helm.release import ReleaseManifest
from controller.ops.plan.output import PlannedHook, PlannedObject
from controller.policy.outcome import HeldError, blocked

BEFORE_CREATION, SUCCEEDED, FAILED = "before-hook-creation", "hook-succeeded", "hook-failed"
"""Helm's delete policies."""
PURGED = "--purge"
"""Stands for a policy that deletes a hook's object once the hooks of both events have run."""
WAY_OUT = "pass --no-hooks to delete the release without its hooks"
HOLDS_DATA = {NAMESPACE, *STORAGE, *(each.claim for each in STORAGE.values())}
"""A hook replaces none of these, since no snapshot has what they hold."""

_STAMP = "teardown.dev/helm-hook"
_TTL = "ttlSecondsAfterFinished"
_POLLING = Backoff(0.05, 1.0)
_POLLS_IN_SILENCE = 6  # About two seconds.

Report = Callable[[str], None]
LookAt = Callable[[Item], Awaitable[None]]


def finished_annotation(event: str) -> str:
    """On the newest record: when all of the event's hooks had succeeded."""
    return f"teardown.dev/{event}-hooks-finished"


@dataclass
class HookEvent:
    """The hooks of one event, in order."""

    name: str
    record: Item
    finished: bool
    hooks: list["HelmHook"] = field(default_factory=list)
    purges: list["HelmHook"] = field(default_factory=list)
    """In the last event that has hooks, those of either event that have the policy `PURGED`."""

    @property
    def stamp(self) -> str:
        return f"{self.record.meta.uid}/{self.name}"

    async def finish(self, client: Client, report: Report) -> None:
        if not self.finished:
            done: dict[str, str | None] = {finished_annotation(self.name): clock.now()}
            try:
                await editing.annotate(client, self.record.resource, self.record.meta, done)
            except ForbiddenError:
                report(f"You may not annotate {self.record.ref}, so a rerun repeats these hooks.")
        for hook in reversed(self.hooks):
            await hook.clean_up(client, SUCCEEDED, report)
        for hook in reversed(self.purges):
            await hook.clean_up(client, PURGED, report)

    async def abandon(self, failed: "HelmHook", client: Client, report: Report) -> None:
        await failed.clean_up(client, FAILED, report)
        for hook in self.hooks[: self.hooks.index(failed)]:
            await hook.clean_up(client, SUCCEEDED, report)


@dataclass(eq=False)
class HelmHook:
    event: HookEvent = field(repr=False)
    resource: Resource
    key: Key
    manifest: ReleaseManifest
    weight: int
    policies: frozenset[str]
    replaces: str = ""
    """The UID of the object of this name that the plan showed as being replaced or updated."""

    @property
    def ref(self) -> ObjectRef:
        return self.resource.ref(*self.key)

    @property
    def planned(self) -> PlannedHook:
        remarks = [f"weight {self.weight}"]
        if self.event.finished:
            remarks.append("has already run")
        elif self.replaces:
            verb = "replaces" if BEFORE_CREATION in self.policies else "updates"
            remarks.append(f"{verb} the existing one")
        is_deleted = self._is_deleted_by(SUCCEEDED) or self._is_deleted_by(PURGED)
        remarks.append("deleted once the hooks succeed" if is_deleted else "stays afterwards")
        meta = Meta(self.key[1], self.key[0])
        return PlannedHook(
            self.event.name, PlannedObject.of(self.resource, meta, "; ".join(remarks))
        )

    def was_created_here(self, meta: Meta) -> bool:
        """Whether this command created the object, for either event of this record."""
        return meta.annotations.get(_STAMP, "").startswith(f"{self.event.record.meta.uid}/")

    def foreign_mark(self, existing: Meta) -> str | None:
        """A keep mark on the object of this name. Helm's own does not protect a hook from Helm."""
        kind = self.resource.group_kind
        mark = keep_mark(without_resource_policy(existing), kind)
        own = keep_mark(without_resource_policy(meta_of(self._body()[0])), kind)
        return mark if mark != own else None

    async def run(self, cluster: Cluster, report: Report, look_at: LookAt) -> None:
        client = cluster.client
        if not self.event.finished:
            document = await self._start(client, report)
            if failure := await self._wait(client, document, report, look_at):
                await self.event.abandon(self, client, report)
                raise self._held(f"failed ({failure})", Reason.JOB_FAILED)
        if self is self.event.hooks[-1]:
            await self.event.finish(client, report)

    async def clean_up(self, client: Client, policy: str, report: Report) -> None:
        """Deletes the hook's object if the hook has this delete policy."""
        meta = None
        with suppress(NotFoundError):  # Its CRD has gone since an earlier run.
            meta = await client.get_meta(self.resource, *self.key)
        if not meta or meta.annotations.get(_STAMP) != self.event.stamp:
            return
        if self._is_deleted_by(policy):
            await self._delete(client, meta, report)
        elif (ttl := self._body()[1]) is not None:
            with suppress(ApiError):  # At worst the Job stays, like one that has no time to live.
                operation = {"op": "add", "path": f"/spec/{_TTL}", "value": ttl}
                await client.json_patch(self.resource, meta, [operation])

    def _is_deleted_by(self, policy: str) -> bool:
        return policy in self.policies and self.resource.group_kind != CRD  # As in Helm.

    async def _start(self, client: Client, report: Report) -> Json:
        if existing := await client.get(self.resource, *self.key):
            meta = meta_of(existing)
            is_resumed = meta.annotations.get(_STAMP) == self.event.stamp and not meta.terminating
            if self.resource.group_kind == CRD or (is_resumed and not self._failure(existing)):
                return existing
            if meta.uid != self.replaces and not self.was_created_here(meta):
                raise self._held("cannot be created, because another object has taken its name")
            if mark := self.foreign_mark(meta):
                raise self._held(f"cannot be replaced, because it is marked to be kept ({mark})")
            has_data = self.resource.group_kind in HOLDS_DATA and not meta.terminating
            if has_data or (meta.uid == self.replaces and BEFORE_CREATION not in self.policies):
                return await self._update(client, meta, report)
            await self._delete(client, meta, report)
        try:
            created = await client.create(self.resource, self._body()[0])
        except ApiError as error:
            raise self._held(f"cannot be created: {_without_values(error)}") from None
        report(f"Created {self.ref}, a {self.event.name} hook.")
        return created

    async def _update(self, client: Client, meta: Meta, report: Report) -> Json:
        """Helm 4 applies a hook to the object that an earlier run of it has left."""
        try:
            updated = await client.merge_patch(self.resource, meta, self._body()[0])
        except ApiError as error:
            raise self._held(f"cannot be updated: {_without_values(error)}") from None
        report(f"Updated {self.ref}, a {self.event.name} hook.")
        return updated

    def _body(self) -> tuple[Json, object]:
        """What to create, and a Job's time to live, which is held back until its end is known."""
        document = self.manifest.document()
        metadata, spec = document["metadata"], document.get("spec")
        own = metadata.get("annotations")
        annotations = (own if isinstance(own, dict) else {}) | {_STAMP: self.event.stamp}
        metadata.update(namespace=self.key[0], name=self.key[1], annotations=annotations)
        is_job = self.resource.group_kind == JOBS.group_kind and isinstance(spec, dict)
        return document, document["spec"].pop(_TTL, None) if is_job else None

    async def _wait(self, client: Client, document: Json, report: Report, look_at: LookAt) -> str:
        """Why the hook failed, if it did. Only Jobs and Pods are waited for."""
        uid = document["metadata"]["uid"]
        polls = count(1)
        if not self._has_succeeded(document):
            report(f"Waiting for {self.ref} to succeed.")
        while not self._has_succeeded(document):
            if failure := self._failure(document):
                return failure
            await look_at(Item(self.resource, meta_of(document)))
            await asyncio.sleep(_POLLING.pause(next(polls)))
            fresh = await client.get(self.resource, *self.key)
            if not fresh or fresh["metadata"]["uid"] != uid:
                return "it was deleted before it had finished"
            document = fresh
        return ""

    def _has_succeeded(self, document: Json) -> bool:
        if self.resource.group_kind == POD:
            return bool(document.get("status", {}).get("phase") == "Succeeded")
        return self.resource.group_kind != JOBS.group_kind or bool(_condition(document, "Complete"))

    def _failure(self, document: Json) -> str:
        if self.resource.group_kind == POD and document.get("status", {}).get("phase") == "Failed":
            return "its phase is Failed"
        failed = self.resource.group_kind == JOBS.group_kind and _condition(document, "Failed")
        return failed.get("reason") or "Failed" if failed else ""

    async def _delete(self, client: Client, meta: Meta, report: Report) -> None:
        propagation = default_propagation(self.resource.group_kind)
        if not meta.terminating:
            await editing.delete(client, self.resource, meta, propagation)
        for polls in count(1):
            if not await editing.same(client, self.resource, meta):
                break
            if polls == _POLLS_IN_SILENCE:
                report(f"Waiting for {self.ref} to go.")
            await asyncio.sleep(_POLLING.pause(polls))
        report(f"Deleted {self.ref}, a {self.event.name} hook.")

    def _held(self, what: str, reason: Reason = Reason.REJECTED) -> HeldError:
        message = (
            f"the {self.event.name} hook {self.ref} {what}; remove the cause and run the command "
            f"again, or {WAY_OUT}"
        )
        return HeldError(blocked(reason, message))


def _condition(document: Json, of_type: str) -> Json | None:
    conditions = document.get("status", {}).get("conditions") or ()
    return next((c for c in conditions if (c["type"], c["status"]) == (of_type, "True")), None)


def _without_values(error: ApiError) -> str:
    """Validation and admission quote what they refuse, and a hook is rendered from the values."""
    if error.is_caused_by("NamespaceTerminating"):
        return "its namespace is terminating"
    if isinstance(error, NoSuchNamespaceError):
        return "its namespace does not exist"
    return redact(str(error), error.status, error.reason)

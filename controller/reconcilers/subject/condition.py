"""`statusCondition`: one condition on the subject's own status, beside its controller's.

Only our entry is touched, and only as the subject was just read. If the kind's own controller
wipes it, it is written back less and less often, so the two never fight.
"""

import time
from functools import partial

from controller.engine.change_log import log_change
from controller.kube import clock
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.errors import ConflictError, KubeError
from controller.kube.objects import Json, Meta, Resource
from controller.kube.retry import Backoff, retry_on_conflict
from controller.policy.outcome import Outcome
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.subject.condition_schema import (
    ConditionPlace,
    find_place,
    note,
    note_absence,
)

_BACKOFF = Backoff(2.0, 300.0)


class SubjectCondition:
    __slots__ = ("_client", "_entry", "_next_look", "_rewrites", "_seen", "_type", "_wanted")

    def __init__(self, client: Client, entry: PolicyEntry) -> None:
        self._client, self._entry = client, entry
        self._type = ""
        self._wanted: tuple[object, ...] = ()
        self._seen = ""
        """The resourceVersion at which the subject last had what is wanted; empty on a failure."""
        self._rewrites, self._next_look = 0, 0.0

    async def hold(self, resource: Resource, subject: Meta, outcome: Outcome) -> float | None:
        """Returns the seconds until it wants to look again, if it does."""
        if not (place := await self._place(resource)):
            return None
        # Where each write raises the generation, following that at once would never end.
        generation = subject.generation if _subresource(resource) else None
        wanted = self._type, outcome.reason, outcome.message, generation
        if wanted == self._wanted:
            if subject.resource_version == self._seen:
                return None
            if (left := self._next_look - time.monotonic()) > 0:
                return left
        wrote = await self._set(place, subject, "True", outcome)
        if wanted == self._wanted and (wrote or not self._seen):
            self._rewrites += 1
        pause = _BACKOFF.pause(self._rewrites + 1)
        self._wanted, self._next_look = wanted, time.monotonic() + pause
        return None if self._seen else pause

    async def clear(self, resource: Resource, subject: Meta, ending: Outcome) -> None:
        self._wanted = ()
        if place := await self._place(resource):
            await self._set(place, subject, "False", ending)

    async def _place(self, resource: Resource) -> ConditionPlace | None:
        self._type = (self._entry.spec and self._entry.spec.status_condition) or ""
        return await find_place(self._client, self._entry, resource)

    async def _set(
        self, place: ConditionPlace, subject: Meta, status: str, outcome: Outcome
    ) -> bool:
        """True if it wrote. A failure is a note on the policy, and never holds the subject."""

        async def read(_: object = None) -> Json | None:
            document = await self._client.get(place.resource, *subject.key)
            return document if document and document["metadata"]["uid"] == subject.uid else None

        try:
            if document := await read():
                write = partial(self._write, place, status, outcome)
                return bool(await retry_on_conflict("the subject", document, write, read))
        except ConflictError:
            pass
        except KubeError as error:
            note(self._entry, f"cannot be written: {error}")
        self._seen = ""
        return False

    async def _write(
        self, place: ConditionPlace, status: str, outcome: Outcome, document: Json
    ) -> bool:
        resource = place.resource
        meta = meta_of(document)
        self._seen = meta.resource_version
        conditions = _conditions(document)
        if conditions is None:
            ref = resource.ref(*meta.key)
            note(self._entry, f"has no effect on {ref}: its status holds no list of conditions")
            return False
        old = self._ours(conditions)
        unchanged = old.get("status") == status and old.get("lastTransitionTime")
        new: Json = {
            "type": self._type,
            "status": status,
            "reason": str(outcome.reason),
            "message": outcome.message,
            "observedGeneration": meta.generation,
            "lastTransitionTime": unchanged or clock.now(),
        }
        new = {key: value for key, value in new.items() if value and key in place.kept}
        if (status == "False" and not old) or new.items() <= old.items():
            return False
        if "observedGeneration" in new and not _subresource(resource):
            new["observedGeneration"] += 1
        updated = (
            [new if each is old else each for each in conditions] if old else [*conditions, new]
        )
        stored = await self._client.merge_patch(
            resource, meta, {"status": {"conditions": updated}}, subresource=_subresource(resource)
        )
        why = {"subject": str(resource.ref(*meta.key)), "policy": self._entry.name}
        log_change("patched", resource, meta, **why, detail="set its status condition")
        self._seen = stored["metadata"]["resourceVersion"]
        place.pruned |= new.keys() - self._ours(_conditions(stored) or []).keys()
        if place.exists:
            note(self._entry, None)
        else:
            note_absence(self._entry, resource)
        return True

    def _ours(self, conditions: list[Json]) -> Json:
        return next((each for each in conditions if each.get("type") == self._type), {})


def _subresource(resource: Resource) -> str:
    return "status" if "status" in resource.subresources else ""


def _conditions(document: Json) -> list[Json] | None:
    """None if something else is in their place, which a write would destroy."""
    status = document.get("status")
    found = status.get("conditions") if isinstance(status, dict) else None
    if found is None:
        return [] if status is None or isinstance(status, dict) else None
    is_list = isinstance(found, list) and all(isinstance(each, dict) for each in found)
    return found if is_list else None

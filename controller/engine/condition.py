"""`statusCondition`: one condition on the subject's own status, beside its controller's.

Only our entry is touched, and only as the subject was just read. If the kind's own controller
wipes it, it is written back less and less often, so the two never fight.
"""

import time

from controller.engine import clock
from controller.engine.actions.base import CONFLICT_TRIES
from controller.engine.outcome import Outcome
from controller.engine.registry import KnownPolicy
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.errors import ApiError, ConflictError, NoSuchObjectError
from controller.kube.objects import Json, Meta, Resource

_FIRST_PAUSE, _LONGEST_PAUSE = 2.0, 300.0
_NOTE = "statusCondition"


class SubjectCondition:
    __slots__ = ("_client", "_known", "_next_look", "_pause", "_pruned", "_seen", "_wanted")

    def __init__(self, client: Client, known: KnownPolicy) -> None:
        self._client, self._known = client, known
        self._wanted: tuple[object, ...] = ()
        self._seen = ""
        self._pruned: set[str] = set()
        self._pause, self._next_look = _FIRST_PAUSE, 0.0

    @property
    def _type(self) -> str | None:
        spec = self._known.spec
        return spec.status_condition if spec and spec.mode != "Audit" else None

    async def hold(self, resource: Resource, subject: Meta, outcome: Outcome) -> float | None:
        """Returns the seconds until it wants to look again, if it does."""
        if not self._type:
            return None
        wanted = self._type, outcome.reason, outcome.message, subject.generation
        if wanted == self._wanted:
            if subject.resource_version == self._seen:
                return None
            if (left := self._next_look - time.monotonic()) > 0:
                return left
        if await self._set(resource, subject, "True", outcome) and wanted == self._wanted:
            self._pause = min(self._pause * 2, _LONGEST_PAUSE)
        self._wanted, self._next_look = wanted, time.monotonic() + self._pause
        return None

    async def clear(self, resource: Resource, subject: Meta, ending: Outcome) -> None:
        self._wanted = ()
        if self._type:
            await self._set(resource, subject, "False", ending)

    async def _set(self, resource: Resource, subject: Meta, status: str, outcome: Outcome) -> bool:
        """True if it wrote. A failure is a note on the policy, and never holds the subject."""
        try:
            for _ in range(CONFLICT_TRIES):
                try:
                    return await self._write(resource, subject, status, outcome)
                except ConflictError:
                    continue
        except NoSuchObjectError:
            pass
        except ApiError as error:
            self._note(f"spec.statusCondition cannot be written: {error}")
        return False

    async def _write(
        self, resource: Resource, subject: Meta, status: str, outcome: Outcome
    ) -> bool:
        document = await self._client.get(resource, *subject.key)
        if not document or document["metadata"]["uid"] != subject.uid:
            return False
        meta = meta_of(document)
        self._seen = meta.resource_version
        conditions = _conditions(document)
        old = next((each for each in conditions if each.get("type") == self._type), {})
        new = {
            "type": self._type,
            "status": status,
            "reason": str(outcome.reason),
            "message": outcome.message,
            "observedGeneration": meta.generation,
        }
        if status == "False" and not old:
            return False
        if all(old.get(key) == value for key, value in new.items() if key not in self._pruned):
            return False
        unchanged = old.get("status") == status and old.get("lastTransitionTime")
        new["lastTransitionTime"] = unchanged or clock.now()
        updated = (
            [new if each is old else each for each in conditions] if old else [*conditions, new]
        )
        stored = await self._client.merge_patch(
            resource,
            meta,
            {"status": {"conditions": updated}},
            subresource="status" if "status" in resource.subresources else "",
        )
        self._seen = stored["metadata"]["resourceVersion"]
        kept = next((each for each in _conditions(stored) if each.get("type") == self._type), {})
        self._pruned = new.keys() - kept.keys()
        if not kept:
            self._note(
                f"spec.statusCondition has no effect: {resource.kind} has no status.conditions"
            )
        return True

    def _note(self, note: str) -> None:
        self._known.note(_NOTE, note)


def _conditions(document: Json) -> list[Json]:
    status = document.get("status")
    conditions = status.get("conditions") if isinstance(status, dict) else None
    return conditions if isinstance(conditions, list) else []

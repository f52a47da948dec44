"""Reads and writes one Teardown record. Each write stores a whole, consistent state."""

import asyncio
import time
from collections.abc import Callable
from dataclasses import dataclass
from sys import intern

import msgspec
from msgspec.structs import replace

from controller.api import names
from controller.api.record import Record, RecordSpec, RecordStatus, SubjectRef
from controller.kube.client import Client, Query
from controller.kube.decoding import meta_of
from controller.kube.errors import ApiError, ConflictError, NotFoundError
from controller.kube.objects import Json, Meta, ObjectRef
from controller.kube.retry import retry_on_conflict

PATIENCE_SECONDS = 2.0
"""How long a subject may wait on something other than us before it gets a record."""


@dataclass(frozen=True)
class _Summary:
    def __call__(self, document: Json, _: Meta, /) -> Record | None:
        spec, status = document.get("spec", {}), document.get("status", {})
        summary = {
            "spec": {key: spec.get(key) for key in ("policy", "subject", "snapshot")},
            "status": {k: status[k] for k in _SUMMARISED if k in status},
        }
        try:
            return _compact(msgspec.convert(summary, Record))
        except msgspec.ValidationError:
            return None


# `_compact` copies each of these by name.
_SUMMARISED = ("phase", "reason", "freezes", "startedAt", "heldSince", "finishedAt")
SUMMARY = _Summary()
"""An extractor: a record without its steps, which are most of its size."""

_BLANK = Record(RecordSpec("", SubjectRef("", "", "", "")), RecordStatus("Running", ""))


def _compact(summary: Record) -> Record:
    """Shares the words and the empty lists that all summaries have, which halves each one."""
    spec, status, subject = summary.spec, summary.status, summary.spec.subject
    subject = replace(
        subject,
        api_version=intern(subject.api_version),
        kind=intern(subject.kind),
        namespace=intern(subject.namespace),
    )
    return Record(
        replace(_BLANK.spec, policy=intern(spec.policy), subject=subject, snapshot=spec.snapshot),
        replace(
            _BLANK.status,
            phase=status.phase,
            reason=intern(status.reason),
            freezes=status.freezes or _BLANK.status.freezes,
            started_at=status.started_at,
            held_since=status.held_since,
            finished_at=status.finished_at,
        ),
    )


def parse(document: Json | None) -> Record | None:
    """None for a record that somebody has emptied: it is then written afresh."""
    return msgspec.convert(document, Record) if document and "status" in document else None


async def list_records(
    client: Client, subject: Meta | None = None, *, policy: str = ""
) -> list[tuple[Meta, Record]]:
    """One subject's records, one policy's, or everyone's."""
    labels = {names.SUBJECT_LABEL: subject and subject.uid, names.POLICY_LABEL: policy}
    return await _list(client, ",".join(f"{k}={v}" for k, v in labels.items() if v))


async def never_guarded(client: Client, ref: ObjectRef | None = None) -> list[tuple[Meta, Record]]:
    """The open records of subjects that went before they were guarded: of one name, or all."""
    return [
        (meta, record)
        for meta, record in await _list(client, names.NEVER_GUARDED_LABEL)
        if record.status.phase != "Done" and names.RELEASED not in meta.annotations
        if ref in (None, record.spec.subject.ref)
    ]


async def _list(client: Client, labels: str) -> list[tuple[Meta, Record]]:
    try:
        documents = await client.list_documents(Query(names.RECORDS, labels=labels))
    except NotFoundError:
        return []
    return [(meta_of(each), parsed) for each in documents if (parsed := parse(each))]


class RecordFile:
    __slots__ = ("_client", "_in_doubt", "_lock", "meta", "name", "written", "written_at")

    def __init__(self, client: Client, policy: str, subject_uid: str) -> None:
        self.name = names.record_name(policy, subject_uid)
        self.meta: Meta | None = None
        self.written: Record | None = None
        self.written_at = 0.0
        self._client = client
        self._lock = asyncio.Lock()
        self._in_doubt = False
        """Whether the last write got no answer, so that the server may or may not have it."""

    @property
    def may_exist(self) -> bool:
        """Whether the server has the record, or may have it from a create that got no answer."""
        return bool(self.meta) or self._in_doubt

    async def load(self) -> Record | None:
        document = await self._client.get(names.RECORDS, "", self.name)
        self.meta, self.written = (document and meta_of(document)) or None, parse(document)
        return self.written

    def forget(self, uid: str) -> bool:
        """Takes in that the record with this UID was deleted. Returns true if it was this one."""
        if not self.meta or self.meta.uid != uid:
            return False
        self.meta = self.written = None
        return True

    async def write(self, current: Callable[[], Record]) -> None:
        """`current` is asked once it is this write's turn, so an older state never lands last."""
        async with self._lock:
            record = current()
            if record == self.written and not self._in_doubt:
                return
            was_in_doubt, self._in_doubt = self._in_doubt, True
            try:
                if self.meta:
                    updated = await self._update(self.meta, record)
                    # Deleting a never-guarded subject's record releases it, so it must stay gone.
                    self.meta = updated or (self.meta if record.spec.last_state else None)
                if not self.meta:
                    self.meta = await self._create(record)
            except ApiError as error:
                if error.is_refusal:
                    self._in_doubt = was_in_doubt
                raise
            self.written, self.written_at, self._in_doubt = record, time.monotonic(), False

    async def _create(self, record: Record) -> Meta:
        labels = {
            names.POLICY_LABEL: record.spec.policy,
            names.SUBJECT_LABEL: record.spec.subject.uid,
            **({names.NEVER_GUARDED_LABEL: "true"} if record.spec.last_state else {}),
        }
        document = {
            "metadata": {"name": self.name, "labels": labels},
            **msgspec.to_builtins(record),
        }
        try:
            return meta_of(await self._client.create(names.RECORDS, document))
        except ConflictError:
            # An earlier create whose answer was lost.
            existing = await self._read_meta()
            if not (updated := existing and await self._update(existing, record)):
                raise
            return updated

    async def _update(self, meta: Meta, record: Record) -> Meta | None:
        """A patch, so that an approval given meanwhile stays. Returns None if the record is gone.

        A request that was cancelled or cut off can still reach the server. The test of the
        generation keeps it from replacing a later state, such as the ending.
        """

        async def patch(seen: Meta) -> Meta:
            operations: list[Json] = [
                {"op": "test", "path": "/metadata/generation", "value": seen.generation},
                {"op": "add", "path": "/status", "value": record.status},
            ]
            if seen is not self.meta or not self.written or self.written.spec != record.spec:
                operations.append({"op": "add", "path": "/spec", "value": record.spec})
            return await self._client.json_patch(names.RECORDS, seen, operations)

        return await retry_on_conflict("the record", meta, patch, lambda _: self._read_meta())

    async def _read_meta(self) -> Meta | None:
        return await self._client.get_meta(names.RECORDS, "", self.name)

"""Follows the controller's teardowns of the objects that policies govern."""

from collections.abc import Collection, Sequence
from contextlib import suppress
from dataclasses import dataclass

from controller.api import names
from controller.api.record import Reason, RecordStatus
from controller.engine import records
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError
from controller.kube.informer import View
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.ops.why.waits import Outlook, outlook
from controller.policy.outcome import HeldError, blocked


@dataclass(frozen=True)
class _StatusExtractor:
    def __call__(self, document: Json, _: Meta, /) -> RecordStatus | None:
        parsed = records.parse(document)
        return parsed.status if parsed else None


_STATUS = _StatusExtractor()


class Teardowns:
    """Records that the user may not read only go unreported."""

    def __init__(self, cluster: Cluster, subjects: Sequence[Item]) -> None:
        self._cluster = cluster
        self._subjects = {item.meta.uid: item for item in subjects}
        self._only = subjects[0].meta if len(subjects) == 1 else None
        self._said: dict[str, str] = {}
        self._view: View | None = None
        if subjects:
            labels = f"{names.SUBJECT_LABEL}={self._only.uid}" if self._only else ""
            self._view = cluster.view(Query(names.RECORDS, labels=labels), _STATUS)

    def news(self) -> list[str]:
        news = []
        for subject, record, status in self._statuses():
            about = "" if self._only else f"{subject.ref}: "
            policy = record.labels.get(names.POLICY_LABEL)
            line = f"{about}policy {policy}: {status.reason}: {status.message}"
            if status.phase != "Done" and self._said.get(record.name) != line:
                news.append(line)
            self._said[record.name] = line
        return news

    def needing_a_person(self) -> set[str]:
        """The UIDs of the subjects whose teardown will not go on by itself."""
        if not self._subjects:
            return set()
        from controller.engine import approvals

        return {
            subject.meta.uid
            for subject, record, status in self._statuses()
            if status.phase == "Blocked"
            and outlook(status.reason) == Outlook.NEEDS_A_PERSON
            and status.reason not in approvals.given(record)
        }

    async def check_endings(self, gone: Collection[str]) -> None:
        """A subject can go with its steps unfinished, and that must not read as a success."""
        found = []
        with suppress(KubeError):
            if any(uid in self._subjects for uid in gone):
                found = await records.list_records(self._cluster.client, self._only)
        for meta, record in found:
            uid, status = meta.labels.get(names.SUBJECT_LABEL, ""), record.status
            if uid in gone and status.reason in (Reason.TIMED_OUT, Reason.ABANDONED):
                subject = self._subjects[uid].ref
                message = f"{subject} is gone, but not all that belongs to it: {status.message}"
                raise HeldError(blocked(Reason(status.reason), message))

    def _statuses(self) -> list[tuple[Item, Meta, RecordStatus]]:
        return [
            (subject, record, status)
            for record in (self._view.store if self._view else ())
            if (subject := self._subjects.get(record.labels.get(names.SUBJECT_LABEL, "")))
            and (status := record.extract(_STATUS))
        ]

"""Teardowns whose subject went before it was guarded. Only their records show them."""

from typing import NamedTuple

from controller.api import names
from controller.api.record import Record
from controller.engine import records
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.liveness import liveness
from controller.ops.why.reader import ClusterReader, Follow
from controller.ops.why.recorded import RecordedWait


class GoneSubject(NamedTuple):
    item: Item
    record: Record


async def find(reader: ClusterReader) -> list[GoneSubject]:
    async def read() -> list[GoneSubject]:
        try:
            found = await records.never_guarded(reader.client)
        except ForbiddenError:
            return []  # Few tenants may list records, and most questions are not about one.
        except KubeError as error:
            reader.failures[names.RECORDS] = error
            return []
        gone = []
        for _, record in found:
            subject = record.spec.subject
            meta = Meta(subject.name, subject.namespace, subject.uid)
            meta.deletion_timestamp = subject.deleted_at
            if resource := reader.cluster.discovery.lookup(subject.ref.group_kind):
                gone.append(GoneSubject(Item(resource, meta), record))
        return gone

    return await reader.once("never guarded", read)


async def explain(reader: ClusterReader, gone: GoneSubject, follow: Follow) -> Explanation:
    because = await RecordedWait(reader, gone.item, gone.record, follow).explain()
    controller = await liveness(reader)
    if not because or controller.running is False:
        symptom = "" if because else "everything that the teardown's record waits for is over"
        because.insert(0, controller.explain(symptom))
    message = (
        f"{gone.item.ref} was deleted at {gone.record.spec.subject.deleted_at}, before policy "
        f"{gone.record.spec.policy} had guarded it, and its teardown is not finished"
    )
    return Explanation(CauseName.GONE, message, because=because, about=gone.item.ref)

"""Teardowns whose subject went before it was guarded. Only their records show them."""

from typing import NamedTuple

from controller.api import names
from controller.api.record import Record
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.ops.why import live_checks
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.liveness import liveness
from controller.ops.why.recorded import RecordedWait


class GoneSubject(NamedTuple):
    item: Item
    record: Record


def find(facts: Facts) -> list[GoneSubject]:
    found = facts.result(live_checks.never_guarded, None, None) or []
    if isinstance(found, KubeError):
        # Few tenants may list records, and most questions are not about one.
        if not isinstance(found, ForbiddenError):
            facts.note(f"cannot read {names.RECORDS}: {found}; a cause there would not show")
        return []
    gone = []
    for _, record in found:
        subject = record.spec.subject
        meta = Meta(subject.name, subject.namespace, subject.uid)
        meta.deletion_timestamp = subject.deleted_at
        if resource := facts.graph.resources.get(subject.ref.group_kind):
            gone.append(GoneSubject(Item(resource, meta), record))
    return gone


def explain(facts: Facts, gone: GoneSubject, follow: Follow) -> Explanation:
    because = RecordedWait(facts, gone.item, gone.record, follow).explain()
    controller = liveness(facts)
    if not because or controller.running is False:
        symptom = "" if because else "everything that the teardown's record waits for is over"
        because.insert(0, controller.explain(symptom))
    message = (
        f"{gone.item.ref} was deleted at {gone.record.spec.subject.deleted_at}, before policy "
        f"{gone.record.spec.policy} had guarded it, and its teardown is not finished"
    )
    return Explanation(CauseName.GONE, message, because=because, about=gone.item.ref)

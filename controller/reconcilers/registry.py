"""The policies as the controller knows them, and the caches of their subjects.

A policy is compiled in the same instant as its event arrives, so a subject is never judged by a
generation that has been replaced.
"""

from collections.abc import Callable, Iterable, Iterator
from dataclasses import dataclass
from enum import IntEnum
from typing import NamedTuple
from weakref import WeakValueDictionary

import msgspec

from controller.api import names
from controller.api import policy as api
from controller.api.record import KubeconfigRef
from controller.engine.actions import ACTIONS
from controller.engine.in_use.usage import Usage
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.informer import View
from controller.kube.objects import GroupKind, Json, Key, Meta, ObjectRef, Resource
from controller.policy.faults import PolicyError
from controller.policy.matching import is_triggered
from controller.policy.nulls import spec_as_written
from controller.policy.outcome import Outcome, explain
from controller.policy.policy import Policy, decode_spec
from controller.reconcilers.orphaning import OrphanedSubjects, RelabelLimit
from controller.reconcilers.policy_metrics import PolicyMetrics
from controller.runtime.fair_semaphore import FairSemaphore


def policy_body(document: Json, _: Meta, /) -> Json:
    """The extractor for policies."""
    spec = spec_as_written(document, ACTIONS.spec_type)
    subject = (document.get("spec") or {}).get("subject")
    return {"spec": spec, "storedSubject": subject, "status": document.get("status") or {}}


class SupersededError(Exception):
    """The policy changed while it was being put in force. Its event has queued it again."""


class Claim(NamedTuple):
    """A kind whose objects may carry a policy's finalizer, and their cache."""

    resource: Resource
    view: View


@dataclass(eq=False)
class ActivePolicy:
    """One generation of a policy, with all that it needs in order to act."""

    policy: Policy
    resource: Resource
    view: View
    usage: Usage | None
    opened_at: str = ""
    """An object that the watch adds with a later resourceVersion was created under this
    generation. Empty until that is known: a shared watch may yet report older objects."""

    @property
    def settled(self) -> bool:
        return self.view.synced and (not self.usage or self.usage.settled)

    def close(self) -> None:
        self.view.close()
        if self.usage:
            self.usage.close()


class _State(IntEnum):
    IDLE = 0
    REQUESTED = 1
    TERMINATING = 2


def by_finalizer(meta: Meta) -> Iterator[tuple[str, _State]]:
    """Indexes subjects by each of our finalizers, and by how far their deletion is."""
    for finalizer in meta.finalizers:
        if finalizer.startswith(names.FINALIZER_PREFIX):
            if meta.terminating:
                yield finalizer, _State.TERMINATING
            else:
                yield finalizer, _State.REQUESTED if names.is_requested(meta) else _State.IDLE


class PolicyEntry:
    def __init__(self, meta: Meta, on_news: Callable[[], None]) -> None:
        """`on_news` is called when there is something new for its status."""
        self.name, self.meta, self.on_news = meta.name, meta, on_news
        self.finalizer = names.finalizer(meta.name)
        self.label = names.IN_USE_PREFIX + meta.name
        self.ours = False
        """Whether it is in this controller's shard."""
        self.spec: api.PolicySpec | None = None
        self.policy: Policy | None = None
        self.fault: Outcome | None = None
        """Why this generation cannot be enforced. It then guards and releases nobody."""
        self.status = api.PolicyStatus()
        self.claims: dict[GroupKind, Claim] = {}
        self.active: ActivePolicy | None = None
        self.takes_requests: bool | None = None
        """Whether the rule is in force that reserves `requested` for those who may delete.
        None while that is being found out."""
        self.expiry_reserved = False
        """Whether the rule is in force that reserves expiry for those who may delete."""
        self.not_expiring: dict[ObjectRef, str] = {}
        """Subjects whose deadline cannot be worked out or acted on, each with a message."""
        self.unguarded: dict[ObjectRef, Outcome] = {}
        """Objects that could not be judged, or whose finalizer could not be changed."""
        self.orphaned = OrphanedSubjects(self.finalizer)
        self.relabelling = RelabelLimit()
        self.never_guarded: dict[str, tuple[ObjectRef, Meta]] = {}
        """By its record's name, each subject that is torn down although it has gone. Of the
        metadata, only the UID and the time of the deletion are set."""
        self.notes: dict[str, str] = {}
        """What else its owner should know, by topic."""
        self.on_active: set[Callable[[], None]] = set()
        """Each is called once, when the policy next comes into force."""
        self.metrics = PolicyMetrics()
        self.writes_in_flight = 0
        self.doubts_permissions = False
        self.turns = WeakValueDictionary[KubeconfigRef | str | None, FairSemaphore]()
        self._compile()
        self.update(meta)
        self.guarded_at = self.status.guarded_at or "Controller"
        """Who adds the finalizer to new subjects, for the status."""

    @property
    def paused(self) -> bool:
        return bool(self.spec and self.spec.paused)

    @property
    def audits(self) -> bool:
        return bool(self.spec and self.spec.mode == "Audit")

    @property
    def before_delete(self) -> bool:
        return bool(self.spec and self.spec.trigger == "BeforeDelete" and not self.audits)

    @property
    def expires(self) -> bool:
        """A policy that cannot even be read may have an `expire`."""
        return not self.spec or bool(self.spec.expire and not self.audits)

    @property
    def checks_use(self) -> bool:
        """A policy that cannot even be read may have an `inUseBy`."""
        return not self.spec or bool(self.spec.in_use_by and not self.audits)

    @property
    def subject_kind(self) -> GroupKind | None:
        subject = self.spec.subject if self.spec else None
        return GroupKind.of(subject.api_version, subject.kind) if subject else None

    @property
    def was_ready(self) -> bool:
        """Whether its status says that this generation is in force."""
        return any(
            each.type == "Ready" and each.status == "True"
            for each in self.status.conditions
            if each.observed_generation == self.meta.generation
        )

    @property
    def current(self) -> ActivePolicy | None:
        """The latest generation, once its caches are filled."""
        active = self.active
        if active and active.policy is self.policy and not self.fault:
            return active if active.settled else None
        return None

    def holds(self, subject: Meta) -> bool:
        """Whether the subject's deletion has been asked for, and waits for this policy."""
        return self.finalizer in subject.finalizers and is_triggered(self.before_delete, subject)

    def update(self, meta: Meta) -> None:
        if meta.generation < self.meta.generation:
            return  # The answer to our own write has overtaken this event.
        old, self.meta = self.meta, meta
        if old.extract(policy_body).get("spec") != meta.extract(policy_body).get("spec"):
            self._compile()
        self.status = msgspec.convert(meta.extract(policy_body).get("status", {}), api.PolicyStatus)

    def require(self, policy: Policy | None = None) -> None:
        """After an await: checks that it is still ours and, if given, still this generation."""
        if not self.ours or (policy and self.policy is not policy):
            raise SupersededError

    async def write(self, client: Client, patch: Json) -> None:
        """Patches the policy as it was last seen."""
        seen, subresource = self.meta, "status" if "status" in patch else ""
        document = await client.merge_patch(names.POLICIES, seen, patch, subresource=subresource)
        if self.meta is seen:
            self.update(meta_of(document, (policy_body,)))
        self.require()

    def note(self, topic: str, note: str | None) -> None:
        if self.notes.get(topic) != note:
            self.notes = {k: v for k, v in (self.notes | {topic: note}).items() if v}
            self.on_news()

    def set_unguarded(self, ref: ObjectRef, why: Outcome | None) -> bool:
        """Returns true if this changes anything."""
        if self.unguarded.get(ref) == why:
            return False
        if why:
            self.unguarded[ref] = why
        else:
            del self.unguarded[ref]
        self.on_news()
        return True

    def set_not_expiring(self, ref: ObjectRef, message: str | None) -> bool:
        """Returns true if this changes anything."""
        before = self.not_expiring.pop(ref, None)
        if message:
            self.not_expiring[ref] = message
        if message != before:
            self.on_news()
        return message != before

    def count_in(self, claim: Claim, states: Iterable[_State] = _State) -> int:
        return sum(claim.view.store.count(by_finalizer, (self.finalizer, each)) for each in states)

    def held_subjects(self) -> Iterator[tuple[ObjectRef, Meta]]:
        yield from self.never_guarded.values()
        for kind, claim in self.claims.items():
            for state in self._held_states():
                for subject in claim.view.store.find(by_finalizer, (self.finalizer, state)):
                    yield ObjectRef(*kind, *subject.key), subject

    def _held_states(self) -> list[_State]:
        return [_State.TERMINATING, *([_State.REQUESTED] if self.before_delete else [])]

    def counts(self) -> api.SubjectCounts:
        held = sum(self.count_in(claim, self._held_states()) for claim in self.claims.values())
        total = sum(self.count_in(claim) for claim in self.claims.values())
        return api.SubjectCounts(total - held, held + len(self.never_guarded), len(self.unguarded))

    def close(self) -> None:
        if self.active:
            self.active.close()
        for claim in self.claims.values():
            claim.view.close()
        self.active, self.claims, self.takes_requests = None, {}, None
        self.expiry_reserved = False
        self.unguarded.clear()
        self.not_expiring.clear()

    def _compile(self) -> None:
        self.spec = self.policy = self.fault = self.takes_requests = None
        self.expiry_reserved = False
        self.notes.clear()
        self.not_expiring.clear()
        try:
            self.spec = decode_spec(self.meta.extract(policy_body).get("spec"), ACTIONS.spec_type)
            self.policy = Policy(self.name, self.spec, ACTIONS, self.meta.generation)
        except PolicyError as error:
            self.fault = explain(error)


class Registry:
    """Every policy in the cluster, whichever shard it is in."""

    def __init__(self) -> None:
        self.policies: dict[str, PolicyEntry] = {}
        self._claimants: dict[GroupKind, list[PolicyEntry]] = {}

    def ours(self) -> list[PolicyEntry]:
        return [each for each in self.policies.values() if each.ours]

    def claimants(self, kind: GroupKind) -> list[PolicyEntry]:
        return self._claimants.get(kind, [])

    def claims_changed(self) -> None:
        self._claimants = {}
        for name in sorted(self.policies):
            for kind in self.policies[name].claims:
                self._claimants.setdefault(kind, []).append(self.policies[name])

    def claim(self, kind: GroupKind) -> Claim | None:
        """A filled cache of this kind, if there is one; one that follows the server if possible."""
        best = None
        for each in self.claimants(kind):
            claim = each.claims[kind]
            if claim.view.synced:
                if not claim.view.error:
                    return claim
                best = claim
        return best

    def cached(self, kind: GroupKind, key: Key) -> Meta | None:
        claim = self.claim(kind)
        return claim.view.store.get(key) if claim else None

    def guarding(self, meta: Meta) -> list[PolicyEntry]:
        """The policies whose finalizers an object carries."""
        found = (self.policies.get(names.policy_of(each) or "") for each in meta.finalizers)
        return [each for each in found if each]

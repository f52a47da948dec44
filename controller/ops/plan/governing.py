"""Which policies would have a say in an object's deletion, judged as the controller judges."""

from collections.abc import Sequence
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.engine.actions import ACTIONS
from controller.engine.kinds import resolve
from controller.kube import clock
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, Meta, Resource
from controller.policy.faults import PolicyError
from controller.policy.matching import is_triggered, match
from controller.policy.outcome import HeldError, Outcome, explain
from controller.policy.policy import Policy


class MatchedPolicy(NamedTuple):
    """With a `fault`, it cannot judge the subject, and may have no `policy`."""

    name: str
    installed: bool
    policy: Policy | None
    resource: Resource
    subject: Meta
    """As this policy's steps would see it, once its deletion is asked for."""
    fault: Outcome | None = None


class KnownPolicy(NamedTuple):
    name: str
    kind: GroupKind
    policy: Policy | None
    stored: Meta | None = None
    """Its metadata, if it is installed."""
    error: PolicyError | None = None
    """Why it has no `policy`."""


class Policies(NamedTuple):
    """The policies that one command takes into account. They are read and compiled once."""

    by_name: dict[str, KnownPolicy]
    complete: bool
    """False if the user may not list the installed ones."""

    @classmethod
    async def read(cls, cluster: Cluster, extra: Sequence[Policy] = ()) -> "Policies":
        """A policy in `extra` stands in for an installed one of the same name."""
        known = {each.name: KnownPolicy(each.name, each.subject.kind, each) for each in extra}
        installed = []
        try:
            if cluster.discovery.lookup(names.POLICIES.group_kind):
                installed = await cluster.client.list_documents(Query(names.POLICIES))
        except ForbiddenError:
            return cls(known, complete=False)
        for document in installed:
            stored = meta_of(document)
            entry = KnownPolicy(stored.name, _subject_kind(document), None, stored)
            try:
                entry = entry._replace(policy=Policy.parse(document, ACTIONS))
            except PolicyError as error:
                entry = entry._replace(error=error)
            known.setdefault(stored.name, entry)
        return cls(known, complete=True)

    def candidates(self, item: Item) -> list[KnownPolicy]:
        """Those that may govern the object, as far as its metadata can tell."""
        return [
            each
            for each in self.by_name.values()
            if names.finalizer(each.name) in item.meta.finalizers
            or (
                each.kind == item.resource.group_kind
                and (not each.policy or each.policy.selector.matches(item.meta.labels))
            )
        ]


async def governance(
    cluster: Cluster, policies: Policies, resource: Resource, document: Json
) -> tuple[list[MatchedPolicy], list[str]]:
    """The policies that match the object, and notes on why others do not."""
    meta = meta_of(document)
    matches, notes = [], []
    for name, kind, policy, stored, error in policies.by_name.values():
        guards, is_its_kind = names.finalizer(name) in meta.finalizers, kind == resource.group_kind
        if error and (guards or is_its_kind):
            fault = explain(error).but(message=f"the policy is not valid: {error}")
            matches.append(MatchedPolicy(name, True, None, resource, meta, fault))
        elif policy and is_its_kind and (guards or not (stored and stored.terminating)):
            judged = await _judge(cluster, policy, stored, resource, document)
            if isinstance(judged, str):
                notes.append(f"Policy {name} does not match it: {judged}.")
            else:
                matches.append(judged)
    from_files = {each.kind for each in policies.by_name.values() if not each.stored}
    if from_files and resource.group_kind not in from_files:
        notes.append(f"No policy in the files has {resource.group_kind} as its subject.")
    return sorted(matches, key=lambda each: each.name), notes


async def _judge(
    cluster: Cluster, policy: Policy, stored: Meta | None, resource: Resource, document: Json
) -> MatchedPolicy | str:
    """The match, or why there is none. `stored` is the policy's metadata, if it is installed."""
    subject, installed = meta_of(document), stored is not None
    # A policy that is being deleted lets go of a subject whose deletion has not yet begun.
    if stored and stored.terminating and not is_triggered(policy.before_delete, subject):
        return match(policy, resource, subject, deleted=True).why_not
    try:
        exact = policy.body is not None
        served = await resolve(cluster, policy.subject, "spec.subject", exact=exact) or resource
    except HeldError as error:
        return MatchedPolicy(policy.name, installed, policy, resource, subject, explain(error))
    if exact and served != resource:
        document = await cluster.client.get(served, *subject.key) or document
    subject = _as_if_ending(policy, document)
    found = match(policy, served, subject)
    return found.why_not or MatchedPolicy(
        policy.name, installed, policy, served, subject, found.fault
    )


def _as_if_ending(policy: Policy, document: Json) -> Meta:
    meta = meta_of(document)
    if policy.before_delete and not meta.terminating:
        annotations = {**meta.annotations, names.REQUESTED: meta.uid}
        meta = msgspec.structs.replace(meta, raw_annotations=annotations)
    elif not meta.terminating:
        meta = msgspec.structs.replace(meta, deletion_timestamp=clock.now())
    if not policy.body:
        return meta
    return msgspec.structs.replace(meta, extracts={policy.body: policy.body(document, meta)})


def _subject_kind(document: Json) -> GroupKind:
    subject = document.get("spec", {}).get("subject", {})
    return GroupKind.of(subject.get("apiVersion", ""), subject.get("kind", ""))

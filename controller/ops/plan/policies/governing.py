"""Which policies would have a say in an object's deletion, judged as the controller judges."""

from collections.abc import Sequence
from typing import TYPE_CHECKING, NamedTuple

from controller.api import names
from controller.engine.kinds import resolve
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Json, Meta, Resource
from controller.policy.faults import PolicyError
from controller.policy.matching import PolicyMatch, match_if_deleted
from controller.policy.outcome import HeldError, Outcome, explain

if TYPE_CHECKING:
    from controller.policy.policy import Policy


class MatchedPolicy(NamedTuple):
    """With a `fault`, it cannot judge the subject, and may have no `policy`."""

    name: str
    installed: bool
    policy: "Policy | None"
    resource: Resource
    subject: Meta
    """As this policy's steps would see it, once its deletion is asked for."""
    fault: Outcome | None = None


class KnownPolicy(NamedTuple):
    name: str
    kind: GroupKind
    policy: "Policy | None"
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
    async def read(cls, cluster: Cluster, extra: "Sequence[Policy]" = ()) -> "Policies":
        """A policy in `extra` stands in for an installed one of the same name."""
        known = {each.name: KnownPolicy(each.name, each.subject.kind, each) for each in extra}
        installed = []
        try:
            if cluster.discovery.lookup(names.POLICIES.group_kind):
                installed = await cluster.client.list_documents(Query(names.POLICIES))
        except ForbiddenError:
            return cls(known, complete=False)
        for document in installed:
            entry = _compiled(document)
            known.setdefault(entry.name, entry)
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


class Governance(NamedTuple):
    matches: list[MatchedPolicy]
    notes: list[str]
    """Why other policies for the kind do not match."""
    warnings: list[str]


async def governance(
    cluster: Cluster, policies: Policies, item: Item, document: Json | None = None
) -> Governance:
    """Without the whole `document`, the matches' subjects lack the fields that only steps read."""
    resource, meta, found = item.resource, item.meta, Governance([], [], [])
    for name, kind, policy, stored, error in sorted(policies.by_name.values()):
        guards, is_its_kind = names.finalizer(name) in meta.finalizers, kind == resource.group_kind
        if error and (guards or is_its_kind):
            fault = explain(error).but(message=f"the policy is not valid: {error}")
            found.matches.append(MatchedPolicy(name, True, None, resource, meta, fault))
        elif policy and is_its_kind and (guards or not (stored and stored.terminating)):
            judged = await _judge(cluster, policy, stored, item, document)
            if isinstance(judged, MatchedPolicy):
                found.matches.append(judged)
            elif judged.can_never_run:
                found.warnings.append(
                    f"Policy {name} can never run for {item.ref}: {judged.why_not}. Write a "
                    "spec.subject.when that a deletion does not change."
                )
            else:
                found.notes.append(f"Policy {name} does not match it: {judged.why_not}.")
    from_files = {each.kind for each in policies.by_name.values() if not each.stored}
    if from_files and resource.group_kind not in from_files:
        found.notes.append(f"No policy in the files has {resource.group_kind} as its subject.")
    return found


async def _judge(
    cluster: Cluster, policy: "Policy", stored: Meta | None, item: Item, document: Json | None
) -> MatchedPolicy | PolicyMatch:
    """The match, or why there is none. `stored` is the policy's metadata, if it is installed."""
    resource, installed = item.resource, stored is not None
    exact = policy.body is not None
    try:
        served = await resolve(cluster, policy.subject, "spec.subject", exact=exact) or resource
    except HeldError as error:
        return MatchedPolicy(policy.name, installed, policy, resource, item.meta, explain(error))
    # Expressions read the version that the policy names.
    if exact and (served != resource if document else policy.when):
        document = await cluster.client.get(served, *item.meta.key) or document
        if not document and names.finalizer(policy.name) in item.meta.finalizers:
            return MatchedPolicy(policy.name, installed, policy, resource, item.meta)
        if not document:
            return PolicyMatch(False, "the object has gone")
    document = document or {"metadata": item.meta.to_json()}
    deleted = bool(stored and stored.terminating)
    found, subject = match_if_deleted(policy, served, document, deleted=deleted)
    if found.governs is False:
        return found
    return MatchedPolicy(policy.name, installed, policy, served, subject, found.fault)


def _compiled(document: Json) -> KnownPolicy:
    from controller.engine.actions import ACTIONS
    from controller.policy.policy import Policy

    stored, subject = meta_of(document), document.get("spec", {}).get("subject", {})
    kind = GroupKind.of(subject.get("apiVersion", ""), subject.get("kind", ""))
    try:
        return KnownPolicy(stored.name, kind, Policy.parse(document, ACTIONS), stored)
    except PolicyError as error:
        return KnownPolicy(stored.name, kind, None, stored, error)

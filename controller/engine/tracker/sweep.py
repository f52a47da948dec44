"""Looks through every kind for references to trackers, which an installer can put anywhere."""

from collections.abc import Collection, Sequence

from controller.engine.concurrency import concurrently
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.live import Interest
from controller.kube.objects import Json, Meta, Resource
from controller.policy.ownership import by_tracker
from controller.policy.tracker_api import Place

_RULES_REVIEWS = Resource(
    "authorization.k8s.io", "v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", False
)
# A review needs a namespace. One with no RoleBindings yields the rights that hold everywhere.
_NO_NAMESPACE = "teardown-dev-no-such-namespace"
_VERBS = ("list", "watch", "delete")


async def ownable_kinds(cluster: Cluster) -> list[Resource]:
    """The kinds that the garbage collector deals with."""
    await cluster.discovery.refresh()
    return [each for each in cluster.discovery if each.verbs >= {*_VERBS} and each.kind != "Event"]


async def tied_to(cluster: Cluster, query: Query, uids: Collection[str]) -> list[Meta]:
    """The objects that refer to any of these trackers, or are marked by one, by a live read."""
    store = await cluster.live.read(cluster.client, query, Interest())
    return list({meta.uid: meta for uid in uids for meta in store.find(by_tracker, uid)}.values())


async def unclaimed_places(cluster: Cluster, uid: str, claimed: Sequence[Place]) -> list[Place]:
    """Other kinds with a reference to the tracker, of those that may be deleted anywhere."""
    review = await cluster.client.create(_RULES_REVIEWS, {"spec": {"namespace": _NO_NAMESPACE}})
    rules = review["status"].get("resourceRules") or []
    kinds = [
        each
        for each in await ownable_kinds(cluster)
        if Place(each.api_version, each.kind) not in claimed
        and all(any(_grants(rule, verb, each) for rule in rules) for verb in _VERBS)
    ]
    found = await concurrently(lambda each: tied_to(cluster, Query(each), (uid,)), kinds)
    return [
        Place(kind.api_version, kind.kind) for kind, tied in zip(kinds, found, strict=True) if tied
    ]


def _grants(rule: Json, verb: str, resource: Resource) -> bool:
    asked = {"verbs": verb, "apiGroups": resource.group, "resources": resource.plural}
    return not rule.get("resourceNames") and all(
        {"*", value} & {*(rule.get(key) or ())} for key, value in asked.items()
    )

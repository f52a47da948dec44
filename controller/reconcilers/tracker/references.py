"""Searches all kinds for ownerReferences to a tracker, which an installer may put anywhere."""

from collections.abc import Collection

from controller.api.tracker import Place
from controller.kube.access import Permission, unlisted
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.lister import Interest
from controller.kube.objects import Resource
from controller.policy.ownership import VERBS_TO_FIND, by_tracker


async def find_references(
    cluster: Cluster, uid: str, recorded: Collection[Place]
) -> tuple[list[Place], bool]:
    """Lists every kind that the identity may list, watch and delete in all namespaces.

    Returns the unrecorded kinds in which an object refers to the tracker, and whether the
    identity's rights covered every kind. The caller refreshes discovery.
    """
    kinds = [
        each
        for each in cluster.discovery
        if each.can_linger
        and Place(each.api_version, each.kind) not in recorded
        and each.verbs.issuperset(VERBS_TO_FIND)
    ]
    wanted = [Permission(verb, each) for each in kinds for verb in VERBS_TO_FIND]
    forbidden = {each.resource for each in await unlisted(cluster.client, wanted)}
    allowed = [each for each in kinds if each not in forbidden]

    async def place_of(kind: Resource) -> Place | None:
        store = await cluster.lister.live(cluster.client, Query(kind), Interest())
        return Place(kind.api_version, kind.kind) if store.count(by_tracker, uid) else None

    places = [place for place in await concurrently(place_of, allowed) if place]
    return places, allowed == kinds

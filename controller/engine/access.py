"""Finds out which of the permissions that a policy needs an identity lacks."""

from collections.abc import Iterable
from typing import TYPE_CHECKING

from controller.kube.access import Permission, denied, unlisted
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import UnknownKindError
from controller.kube.resources import ANY_RESOURCE

if TYPE_CHECKING:
    from controller.policy.need import Need

# Past this many namespaces, a right is asked for across the cluster instead of in each.
_NAMESPACES_REVIEWED = 20


async def lacking(cluster: Cluster, needs: Iterable["Need"]) -> list[Permission]:
    """The permissions among `needs` that the identity lacks. An unserved kind needs none.

    Rules reviews settle most of them at once. Each of the rest gets an access review of its own.
    """
    client = cluster.client
    unsure = await unlisted(client, _permissions(cluster, needs))
    namespaces = sorted({each.namespace for each in unsure} - {""})
    if len(namespaces) > _NAMESPACES_REVIEWED:
        return await denied(client, list({each._replace(namespace=""): None for each in unsure}))

    async def unlisted_in(namespace: str) -> list[Permission]:
        return await unlisted(client, [p for p in unsure if p.namespace == namespace], namespace)

    left = {each for found in await concurrently(unlisted_in, namespaces) for each in found}
    return await denied(client, [each for each in unsure if each in left or not each.namespace])


def _permissions(cluster: Cluster, needs: Iterable["Need"]) -> list[Permission]:
    wanted: dict[Permission, None] = {}
    for need in needs:
        try:
            is_any = need.kind.kind == ANY_RESOURCE.group_kind
            resource = ANY_RESOURCE if is_any else cluster.discovery.lookup(*need.kind)
        except UnknownKindError:
            continue
        if resource:
            namespace = need.namespace if resource.namespaced else ""
            for verb in need.verbs:
                if verb == "watch" and not resource.watchable:
                    continue  # The informer polls such a kind.
                wanted[Permission(verb, resource, need.subresource, namespace, need.name)] = None
    return list(wanted)

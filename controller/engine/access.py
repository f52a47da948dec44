"""Asks the server whether an identity has the permissions that a policy needs."""

from collections.abc import Iterable
from typing import NamedTuple

from controller.engine.concurrency import concurrently
from controller.kube.cluster import Cluster
from controller.kube.errors import UnknownKindError
from controller.kube.objects import Resource
from controller.kube.resources import ACCESS_REVIEWS
from controller.policy.permissions import Need


class Permission(NamedTuple):
    verb: str
    resource: Resource
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    def __str__(self) -> str:
        what = f"{self.resource}/{self.subresource}" if self.subresource else str(self.resource)
        named = f" {self.name}" if self.name else ""
        return f"{self.verb} {what}{named}" + (f" in {self.namespace}" if self.namespace else "")


async def denied(cluster: Cluster, needs: Iterable[Need]) -> list[Permission]:
    """What the cluster's identity lacks. A kind that is not served needs nothing."""
    wanted: dict[Permission, None] = {}
    for need in needs:
        try:
            resource = cluster.discovery.lookup(*need.kind)
        except UnknownKindError:
            continue
        for verb in need.verbs if resource else ():
            assert resource
            wanted[Permission(verb, resource, need.subresource, need.namespace, need.name)] = None

    async def allowed(permission: Permission) -> bool:
        attributes = permission._asdict() | {
            "group": permission.resource.group,
            "resource": permission.resource.plural,
        }
        review = {"spec": {"resourceAttributes": attributes}}
        return bool((await cluster.client.create(ACCESS_REVIEWS, review))["status"]["allowed"])

    verdicts = await concurrently(allowed, list(wanted))
    return [each for each, verdict in zip(wanted, verdicts, strict=True) if not verdict]

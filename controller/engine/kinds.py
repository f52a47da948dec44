"""From a kind that a policy names to the resource that a cluster serves."""

from controller.engine.outcome import HeldError, blocked
from controller.kube.cluster import Cluster
from controller.kube.objects import Resource
from controller.policy.record import Reason
from controller.policy.selection import KindRef


async def resolve(cluster: Cluster, kind: KindRef, field: str, *, exact: bool) -> Resource | None:
    """The served resource for a kind. Any version will do for metadata, unless `exact`."""
    resource = await cluster.discovery.resolve(*kind)
    if resource and exact and kind.version not in ("", resource.version):
        message = (
            f"{field}: {kind.kind} is served as {resource.version}, not as {kind.version}, "
            "and the policy reads fields that may differ"
        )
        raise HeldError(blocked(Reason.UNKNOWN_KIND, message, retry=True))
    return resource

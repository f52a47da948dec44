"""From a kind that a policy names to the resource that a cluster serves."""

import asyncio
from collections.abc import Callable
from typing import TYPE_CHECKING

from controller.api.record import Reason
from controller.kube.cluster import Cluster
from controller.kube.objects import Resource
from controller.policy.outcome import HeldError, blocked

if TYPE_CHECKING:
    from controller.policy.selection import KindRef

# Discovery learns of a CRD a moment after its event, and of an APIService later still.
_DISCOVERY_DELAYS = (0.1, 1.0, 5.0)


def as_discovery_catches_up(look: Callable[[], None]) -> None:
    """Calls `look` a few times, after a CRD or an APIService has come, gone or changed."""
    for delay in _DISCOVERY_DELAYS:
        asyncio.get_running_loop().call_later(delay, look)


async def resolve(cluster: Cluster, kind: "KindRef", field: str, *, exact: bool) -> Resource | None:
    """The served resource for a kind. Any version will do for metadata, unless `exact`."""
    resource = await cluster.discovery.resolve(*kind)
    if resource and exact and kind.version not in ("", resource.version):
        message = (
            f"{field}: {kind.kind} is served as {resource.version}, not as {kind.version}, "
            "and the policy reads fields that may differ"
        )
        raise HeldError(blocked(Reason.UNKNOWN_KIND, message, retry=True))
    return resource

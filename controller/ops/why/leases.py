"""What a Lease shows about whether its holder is running."""

import time
from typing import NamedTuple

from controller.graph.objects import ObjectGraph
from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.kube.resources import LEASES
from controller.ops.phrases import age


class LeaseState(NamedTuple):
    holder: str
    renewed_at: float
    seconds: int

    @property
    def is_held(self) -> bool:
        return bool(self.holder and self.renewed_at + self.seconds > time.time())


def lease_state(lease: Json, _: Meta, /) -> LeaseState:
    spec = lease.get("spec") or {}
    renewed_at = clock.moment(spec.get("renewTime")) or 0.0
    return LeaseState(
        spec.get("holderIdentity") or "", renewed_at, spec.get("leaseDurationSeconds", 0)
    )


def leases_in(graph: ObjectGraph, namespace: str) -> list[tuple[Item, LeaseState]]:
    return graph.extracts(LEASES.group_kind, namespace, lease_state)


def describe_lease(graph: ObjectGraph, workload: Item) -> str:
    """What the newest Lease that one of the workload's Pods has held shows, if there is one."""
    leases = leases_in(graph, workload.meta.namespace)
    if not (
        own := [each for each in leases if each[1].holder.startswith(f"{workload.meta.name}-")]
    ):
        return ""
    lease, state = max(own, key=lambda each: each[1].renewed_at)
    if state.is_held:
        return f"it holds Lease {lease.meta.name}"
    return f"Lease {lease.meta.name} was last renewed {age(state.renewed_at)} ago"

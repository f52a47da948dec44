"""What the flags of `teardown run` say about the reconcilers."""

from dataclasses import dataclass

from controller.policy.selector import Selector


@dataclass(frozen=True)
class TrashSettings:
    ttl: float
    size: int
    """In bytes."""
    keeps_volumes: bool


@dataclass(frozen=True)
class Settings:
    workers: int
    record_ttl: float
    shard: Selector
    namespace: str
    """Where the controller keeps its Leases."""
    snapshot_namespace: str
    trash: TrashSettings | None

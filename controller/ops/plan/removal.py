"""Everything that a deletion would remove, and what is foreseen to follow from that."""

from collections.abc import Collection, Sequence
from dataclasses import dataclass, field
from functools import cached_property
from typing import NamedTuple

from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.ops.plan.catalog import Catalog
from controller.ops.plan.model import Break, Hold, Plan


@dataclass
class Removal:
    """It covers the home cluster only. No object is in more than one of its lists."""

    catalog: Catalog
    layers: Sequence[Sequence[Item]]
    """What the command itself deletes. Each layer is gone before the next is touched."""
    by_steps: Sequence[Item] = ()
    """What the steps of policies delete."""
    along: Sequence[Item] = ()
    """What Kubernetes deletes because its owner, Namespace or CRD goes."""
    plans: Sequence[Plan] = ()
    """The plans of those objects in `layers` that a policy governs."""
    orphaning: Collection[str] = ()
    """The UIDs of those that are deleted in a way that leaves what they own."""
    keeps_volumes: bool = False
    """Whether the command retains the volumes of `Forecast.data_at_risk` first."""

    @cached_property
    def items(self) -> list[Item]:
        return [*(item for layer in self.layers for item in layer), *self.by_steps, *self.along]

    @cached_property
    def uids(self) -> frozenset[str]:
        return frozenset(item.meta.uid for item in self.items)


class DataAtRisk(NamedTuple):
    """A volume, or the content of a volume snapshot, that would not be retained."""

    subject: Item
    """The volume. If that cannot be read, the claim, volume or Namespace that is known to go."""
    claim: Item | None
    message: str
    error: KubeError | None = None
    """Why the volume cannot be read."""


@dataclass
class Forecast:
    breaks: list[Break] = field(default_factory=list)
    holds: list[Hold] = field(default_factory=list)
    refusals: list[Hold] = field(default_factory=list)
    data_at_risk: list[DataAtRisk] = field(default_factory=list)
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

"""What a command's target resolves to, whichever form it has: names, labels, files or a release."""

from collections.abc import Awaitable, Callable, Iterable
from dataclasses import dataclass, field
from typing import NamedTuple, Protocol

from controller.graph.cascade import DeleteRequest, Moment, Propagation
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Meta, ObjectRef
from controller.ops.plan.output import Hold, PlannedHook


class Kept(NamedTuple):
    item: Item
    reason: str


class Hook(Protocol):
    """Work that runs before or after the members are deleted."""

    @property
    def planned(self) -> PlannedHook: ...

    async def run(
        self,
        cluster: Cluster,
        report: Callable[[str], None],
        look_at: Callable[[Item], Awaitable[None]],
    ) -> None:
        """Returns once the work has succeeded, and reports each thing that it creates or deletes.

        While it waits for a Job or a Pod, it keeps calling `look_at`, which may raise.
        Raising `HeldError` or `KubeError` stops the command. After an interruption it is run again.
        """


@dataclass
class ObjectSet:
    """The order of work is `before`, `members`, `after`, and then `last`."""

    title: str
    """Names the target in a sentence, such as "Helm release team-a/shop"."""
    members: list[Item] = field(default_factory=list)
    """Live objects, in any order. The planner orders them and applies their keep marks."""
    going_along: list[Item] = field(default_factory=list)
    """What was selected too, but needs no DELETE because a member takes it along."""
    named: bool = False
    """Whether the user named each member, in which case a keep mark only causes a warning."""
    typed: set[ObjectRef] = field(default_factory=set)
    """The objects whose names are on the command line. Their data is meant to go."""
    by_selector: bool = False
    """Whether the user chose the members with -l."""
    single: bool = False
    """Whether the user named exactly one object."""
    brings: tuple[GroupKind, ...] = ()
    """Which of Namespace and CRD a file or chart chose. Others' objects keep such a member."""
    hook_objects: set[ObjectRef] = field(default_factory=set)
    """What the target's hooks create. They are no members, but nobody else's either."""
    despite_resource_policy: set[str] = field(default_factory=set)
    """The UIDs of the members that Helm's keep mark does not keep."""
    records: list[Item] = field(default_factory=list)
    """Those of a Helm release, oldest first. If Helm writes one, the plan is outdated."""
    still_member: Callable[[Meta], bool] = lambda _: True
    """Asked about a member that has changed since the plan. If false, the command stops."""
    fields: str = ""
    """The field selector that the members match. Only the server can say whether one still does."""
    propagation: Propagation | None = None
    grace_seconds: int | None = None
    """What the user asked for. They apply to the members, and not to what those contain or own."""
    kept: list[Kept] = field(default_factory=list)
    """Objects that must stay. A member that is the Namespace or CRD of one stays too."""
    absent: set[ObjectRef] = field(default_factory=set)
    """Would-be members that do not exist. An earlier run may have left some of their dependents."""
    before: list[Hook] = field(default_factory=list)
    after: list[Hook] = field(default_factory=list)
    last: list[Item] = field(default_factory=list)
    """Deleted one at a time in this order, and only once everything else has succeeded."""
    refusals: list[Hold] = field(default_factory=list)
    """Reasons not to start. `plan` shows them as holds, and `delete` touches nothing."""
    warnings: list[str] = field(default_factory=list)
    notes: list[str] = field(default_factory=list)

    def listed_refs(self) -> set[ObjectRef]:
        """The members and the kept objects."""
        return {item.ref for item in (*self.members, *(each.item for each in self.kept))}

    def requests(self, items: Iterable[Item], moment: Moment = (0,)) -> list[DeleteRequest]:
        """The DELETE of each of these, which need not be members."""
        chosen = {i.meta.uid: self.propagation for i in self.members} if self.propagation else {}
        return [DeleteRequest(i, chosen.get(i.meta.uid) or "Background", moment) for i in items]

    def cuts_grace_period(self, member: Item) -> bool:
        """Whether another DELETE would make a terminating member go sooner."""
        left = member.meta.deletion_grace_period_seconds or 0
        return self.grace_seconds is not None and self.grace_seconds < left

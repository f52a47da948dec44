"""Sorts the remedies of an explanation by what `fix` may do with them. No I/O."""

from collections.abc import Collection
from typing import NamedTuple

from controller.ops.why.explanation import Explanation
from controller.ops.why.remedies import Attempt, DeleteObject, DropFinalizer, Impact, Remedy


class Choices(NamedTuple):
    """Each list has its least destructive remedies first."""

    routine: list[Remedy]
    """One confirmation, or --yes, covers all of these. A finalizer among them has been named."""
    disruptive: list[Remedy]
    """These need a person's own answer, for which --yes does not stand in."""
    unnamed: list[DropFinalizer]
    """The finalizers that stay, because nobody has named them."""

    @classmethod
    def of(
        cls, explanation: Explanation, named: Collection[str], spent: Collection[Attempt] = ()
    ) -> "Choices":
        """`spent` holds the remedies that were tried or declined."""
        offered: dict[tuple[str, str], Remedy] = {}
        for root in explanation.roots():
            # Whoever names a finalizer has already chosen among the remedies for its cause.
            for remedy in [r for r in root.remedies if _is_named(r, named)] or root.remedies:
                # Deleting the object itself is the job of `teardown delete`.
                is_own = remedy.target.ref == explanation.about and isinstance(remedy, DeleteObject)
                if remedy.attempt not in spent and (remedy.target.meta.terminating or not is_own):
                    offered.setdefault(remedy.key, remedy)
        ordered = sorted(offered.values(), key=lambda remedy: remedy.impact)
        drops = [r for r in ordered if isinstance(r, DropFinalizer) and r.target.meta.terminating]
        return cls(
            [r for r in ordered if r.impact < Impact.DISRUPTIVE or _is_named(r, named)],
            [r for r in ordered if r.impact == Impact.DISRUPTIVE],
            [drop for drop in drops if drop.finalizer not in named],
        )

    def first(self, *, may_ask: bool) -> list[Remedy]:
        """The least destructive remedy, with all others that do the same to other objects."""
        allowed = [*self.routine, *(self.disruptive if may_ask else ())]
        if not allowed:
            return []
        least = _sort_of(min(allowed, key=lambda remedy: remedy.impact))
        return [remedy for remedy in allowed if _sort_of(remedy) == least]


def _is_named(remedy: Remedy, named: Collection[str]) -> bool:
    is_drop = isinstance(remedy, DropFinalizer) and remedy.finalizer in named
    return is_drop and remedy.target.meta.terminating


def _sort_of(remedy: Remedy) -> object:
    """Dropping one finalizer may let an operator finish, so each finalizer is a sort of its own."""
    detail = remedy.finalizer if isinstance(remedy, DropFinalizer) else remedy.target.resource
    return remedy.impact, type(remedy), detail

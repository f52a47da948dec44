"""Turns a plan's objects into branches that a person can take in, however many there are."""

from collections import Counter, defaultdict
from collections.abc import Iterator, Sequence
from dataclasses import dataclass

from controller.cli.render.tree import Branch
from controller.graph.kinds import guess_plural
from controller.ops.plan.output import PlannedObject

MORE = "--full names them all"
# A list of up to this many has a line for each object. In a longer one, similar objects share one.
_SHORT_LIST = 10
_LINES_FOR_A_KIND, _NAMES_IN_A_LINE = 6, 30


@dataclass(frozen=True)
class ObjectLists:
    full: bool = False
    """Whether every object has a line of its own."""

    def branches(
        self, objects: Sequence[PlannedObject], colour: str | None = None, verb: str = ""
    ) -> list[Branch]:
        """What Kubernetes has generated is counted, and the rest is named."""
        counted = [each for each in objects if each.generated and not self.full]
        named = [each for each in objects if self.full or not each.generated]
        if self.full or len(named) <= _SHORT_LIST:
            found = [self._line([each]) for each in named]
        else:
            by_kind = defaultdict(list)
            for each in named:
                by_kind[_kind(each)].append(each)
            found = [line for alike in by_kind.values() for line in self._of_one_kind(alike)]
        if counted:
            kinds = Counter(map(_kind, counted))
            text = ", ".join(
                f"{number:,} {_plural(kind, number)}" for kind, number in kinds.items()
            )
            found.append(Branch(text, aside="generated"))
        return [b._replace(text=f"{verb} {b.text}".lstrip(), colour=colour) for b in found]

    def _of_one_kind(self, objects: Sequence[PlannedObject]) -> Iterator[Branch]:
        groups = defaultdict(list)
        for each in objects:
            groups[each.cluster, each.namespace, each.note].append(each)
        shown = list(groups.values())[:_LINES_FOR_A_KIND]
        yield from map(self._line, shown)
        if rest := len(objects) - sum(map(len, shown)):
            yield Branch(f"and {rest:,} more {_plural(_kind(objects[0]), rest)}", aside=MORE)

    def _line(self, alike: Sequence[PlannedObject]) -> Branch:
        """For objects that differ only in name."""
        first = alike[0]
        if len(alike) == 1:
            return Branch(str(first), aside=first.note)
        place = f" in {first.namespace}" if first.namespace else ""
        names, aside = ", ".join(each.name for each in alike[:_NAMES_IN_A_LINE]), first.note
        if rest := len(alike[_NAMES_IN_A_LINE:]):
            names, aside = f"{names} and {rest:,} more", "; ".join(filter(None, (aside, MORE)))
        kind = _plural(_kind(first), len(alike))
        return Branch(f"{len(alike):,} {kind}{place}: {names}", aside=aside)


def _kind(each: PlannedObject) -> str:
    return each.ref.group_kind.display_name


def _plural(kind: str, number: int) -> str:
    """Such as `NetworkPolicies` or `Nodes.longhorn.io`."""
    name, dot, group = kind.partition(".")
    if number != 1:
        stem = name.removesuffix("y")
        name = stem + guess_plural(name)[len(stem) :]
    return name + dot + group

"""What `teardown restore` prints: the snapshots, the plan, and the result."""

from collections import Counter
from collections.abc import Iterator, Mapping, Sequence

import msgspec

from controller.cli.render.terminal import dump, say
from controller.kube import clock
from controller.kube.objects import Json, Meta
from controller.ops.phrases import age, count
from controller.ops.plan.output import PlannedObject
from controller.ops.restore import statuses
from controller.ops.restore.model import Entry, RestorePlan, State
from controller.ops.restore.recent import RecentDeletions, restore_command, source_of
from controller.ops.restore.sources import Source

_LONGEST_LIST, _NAMED_SOURCES = 30, 5
_TITLES = {
    State.EXISTS: "These exist, and are not changed",
    State.LEFT: "Left to their controllers",
    State.SKIPPED: "Not restored",
    State.FAILED: "Cannot be created",
}


def draw_sources(
    sources: Sequence[Source], recent: RecentDeletions, notes: Sequence[str], output: str | None
) -> None:
    if output:
        rows = [
            {"savedAt": clock.stamp(each.saved_at), "target": each.target, "from": each.origin}
            for each in sources
        ]
        deletions = [
            {
                "target": each.title,
                "uid": each.root.saved.meta.uid,
                "deletedAt": clock.stamp(each.root.deleted_at) or None,
                "objects": len(each.objects),
                "command": restore_command(each.root),
            }
            for each in recent.absent
        ]
        history = {"since": clock.stamp(recent.history.since) or None, "deletions": deletions}
        dump({"snapshots": rows, "history": history, "notes": list(notes)}, output)
        return
    everything = [*map(source_of, recent.absent), *sources]
    width = max((len(each.target) for each in everything), default=0)
    say(f"{'AGE':<6} {'DELETED':<{width}}  FROM" if everything else "There is nothing to restore.")
    for each in everything:
        say(f"{_age(each.saved_at):<6} {each.target:<{width}}  {each.origin}")
    say(recent.reach)
    for note in notes:
        say(f"Note: {note}", err=True)


def deletion_lines(recent: RecentDeletions) -> Iterator[str]:
    width = max(len(each.title) for each in recent.absent)
    yield f"{'':<4} {'AGE':<6} {'DELETED':<{width}}  OBJECTS"
    for number, each in enumerate(recent.absent, 1):
        when = _age(each.root.deleted_at)
        yield f"{number:<4} {when:<6} {each.title:<{width}}  {len(each.objects):,}"
    yield recent.reach


def _age(moment: float | None) -> str:
    return age(moment) if moment else "-"


def plan_lines(
    sources: Sequence[Source], plan: RestorePlan, notes: Sequence[str], *, full: bool
) -> Iterator[str]:
    for each in sources[:_NAMED_SOURCES]:
        if each.place:
            yield f"Snapshot of {each.target}, saved {_age(each.saved_at)} ago, from {each.origin}"
        else:
            when = f", deleted {age(each.saved_at)} ago" if each.saved_at else ""
            yield f"{each.target}{when}, from {each.origin}"
    if more := sources[_NAMED_SOURCES:]:
        yield f"And {count(len(more), 'more deletion')}"
    in_order = [each for layer in plan.layers for each in layer]
    yield from _section("To create, in this order", in_order, full=full)
    yield from _section("To complete", unfinished := plan.unfinished, full=full)
    for state, title in _TITLES.items():
        yield from _section(title, _without(plan.having(state), unfinished), full=full)
    yield from (f"Note: {note}" for note in notes)


def result_lines(plan: RestorePlan, *, full: bool) -> Iterator[str]:
    """What has turned out otherwise than planned, and then the totals."""
    planned = [each for layer in plan.layers for each in layer]
    for state in (State.EXISTS, State.FAILED):
        yield from _section(_TITLES[state], [e for e in planned if e.state == state], full=full)
    yield from _section("Lost, in whole or in part", plan.lost, full=True)
    unwritten = [each for each in plan.having(State.CREATED) if statuses.NEWER in each.notes]
    yield from _section("Without their saved status", unwritten, full=full)
    counts = Counter(each.state for each in plan.entries)
    others = {
        "already there": counts[State.EXISTS],
        "left to their controllers": counts[State.LEFT],
        "not restored": counts[State.SKIPPED] + counts[State.FAILED],
    }
    rest = "".join(f"; {number:,} {words}" for words, number in others.items() if number)
    yield f"Created {count(counts[State.CREATED], 'object')}{rest}."


def as_data(plan: RestorePlan, unseen: Mapping[str, str]) -> Json:
    def planned(entry: Entry) -> PlannedObject:
        meta = Meta(entry.meta.name, entry.meta.namespace, entry.live_uid)
        return PlannedObject.of(entry.resource, meta, "; ".join(entry.notes))

    lists = {str(s): msgspec.to_builtins([*map(planned, plan.having(s))]) for s in State}
    lists["lost"] = msgspec.to_builtins([*map(planned, plan.lost)])
    kinds = [{"resource": kind, "note": cause} for kind, cause in unseen.items()]
    return lists | ({"unseen": kinds} if kinds else {})


def _without(entries: Sequence[Entry], others: Sequence[Entry]) -> list[Entry]:
    left_out = set(others)
    return [each for each in entries if each not in left_out]


def _section(title: str, entries: Sequence[Entry], *, full: bool) -> Iterator[str]:
    """A long list is summed up by kind, and then names only the objects that have a note."""
    if not entries:
        return
    yield f"{title} ({len(entries):,}):"
    if full or len(entries) <= _LONGEST_LIST:
        yield from (f"  {each}" for each in entries)
        return
    kinds = Counter(each.ref.kind for each in entries)
    yield f"  {', '.join(f'{n:,} {kind}' for kind, n in kinds.items())} (--full names each)"
    yield from [f"  {each}" for each in entries if each.notes][:_LONGEST_LIST]

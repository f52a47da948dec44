"""Everything in a cluster whose deletion has begun and not ended, grouped by root cause."""

from collections import defaultdict
from functools import partial
from typing import NamedTuple

from controller.api import names
from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.kube.resources import NAMESPACES
from controller.ops.why import never_guarded, outages
from controller.ops.why.chain import explain, explain_gone
from controller.ops.why.explainer import Explainer
from controller.ops.why.explanation import Explanation
from controller.ops.why.facts import Facts
from controller.ops.why.waits import Outlook, outlook

# Enough objects of one sort for the reader to list whole kinds for them.
_SAMPLE_SIZE = 50


class Stuck(NamedTuple):
    item: Item
    since: float | None
    """None for a requested teardown that has no record to date it."""
    root: Explanation


class StuckObjects(NamedTuple):
    groups: dict[str, list[Stuck]]
    """By cause. The groups and their members are each in order of age, oldest first."""
    outages: list[Explanation]
    """What hides objects from view, and so may hide more."""

    def to_json(self) -> Json:
        stuck = [
            {
                "cause": cause,
                "objects": [
                    {
                        "object": each.item.ref._asdict(),
                        "since": clock.stamp(each.since) or None,
                        "root": each.root.to_json(alone=True),
                    }
                    for each in members
                ],
            }
            for cause, members in self.groups.items()
        ]
        return {"stuck": stuck, "outages": [each.to_json() for each in self.outages]}


async def find_stuck(explainer: Explainer, namespace: str = "") -> StuckObjects:
    """`explainer` should be one for bulk."""
    found: list[Stuck | None] = []
    for items in _sample_and_rest(await explainer.ask(partial(_ending, namespace=namespace))):
        found += await explainer.ask_each(_explain, items)
    found += await explainer.ask(partial(_gone_unguarded, namespace=namespace))
    groups: dict[str, list[Stuck]] = {}
    for each in sorted(filter(None, found), key=lambda s: (s.since or float("inf"), s.item.ref)):
        groups.setdefault(str(each.root.cause), []).append(each)
    return StuckObjects(groups, await explainer.ask(outages.hiding_objects))


def _ending(facts: Facts, namespace: str) -> list[Item]:
    everything, home = list(facts.graph.everything(namespace)), NAMESPACES.ref("", namespace)
    if namespace and (own := facts.graph.get(home)):
        everything.append(own)
    elif namespace and facts.graph.is_known(home):
        # Objects can outlive a Namespace that was finalized by force, so this is no error.
        facts.note(f"namespace {namespace} does not exist")
    return [each for each in everything if names.is_ending(each.meta)]


def _sample_and_rest(items: list[Item]) -> tuple[list[Item], list[Item]]:
    """A query runs again after each round of reads. A sample goes through those rounds first, so
    that the rest usually find all that they need in the graph."""
    alike = defaultdict(list)
    for item in items:
        alike[item.resource, item.meta.finalizers].append(item)
    sample = [i for group in alike.values() for i in group[:: len(group) // _SAMPLE_SIZE or 1]]
    sampled = {item.meta.uid for item in sample}
    return sample, [item for item in items if item.meta.uid not in sampled]


def _explain(facts: Facts, item: Item) -> Stuck | None:
    """None for one that has gone meanwhile, or whose wait is routine."""
    explanation = explain(facts, item)
    roots = explanation.roots()
    unusual = [each for each in roots if outlook(each.cause) != Outlook.ROUTINE]
    if not explanation.because or (roots and not unusual):
        return None
    since = clock.deletion_began(item.meta) or _recorded_since(facts, item)
    return Stuck(item, since, (unusual or explanation.because)[0])


def _gone_unguarded(facts: Facts, namespace: str) -> list[Stuck]:
    found = []
    for gone in never_guarded.find(facts):
        if namespace in ("", (item := gone.item).meta.namespace):
            explanation = explain_gone(facts, gone)
            root = (explanation.roots() or explanation.because)[0]
            found.append(Stuck(item, clock.deletion_began(item.meta), root))
    return found


def _recorded_since(facts: Facts, item: Item) -> float | None:
    for policy in names.policies_on(item.meta):
        ref = names.RECORDS.ref("", names.record_name(policy, item.meta.uid))
        if written := facts.graph.get(ref):
            return clock.moment(written.meta.creation_timestamp)
    return None

"""Everything in a cluster whose deletion has begun and not ended, grouped by root cause."""

import asyncio
from typing import NamedTuple

from controller.api import names
from controller.kube import clock
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.kube.resources import NAMESPACES
from controller.ops.why import never_guarded, outages
from controller.ops.why.chain import explain, explain_gone
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.reader import ClusterReader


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


async def find_stuck(reader: ClusterReader, namespace: str = "") -> StuckObjects:
    """`reader` should be one for bulk reads."""
    await reader.cluster.discovery.refresh()
    everything = list(await reader.everything(namespace))
    if namespace and (own := await reader.item(NAMESPACES, ("", namespace))):
        everything.append(own)
    elif namespace and NAMESPACES not in reader.failures:
        # Objects can outlive a Namespace that was finalized by force, so this is no error.
        reader.note(f"namespace {namespace} does not exist")
    ending = [each for each in everything if names.is_ending(each.meta)]
    # All at once, so that those which ask about their users share one list of them.
    found = await asyncio.gather(*(_explain(reader, each) for each in ending))
    for gone in await never_guarded.find(reader):
        if namespace in ("", gone.item.meta.namespace):
            explanation = await explain_gone(reader, gone)
            root = (explanation.roots() or explanation.because)[0]
            found.append(Stuck(gone.item, clock.deletion_began(gone.item.meta), root))
    groups: dict[str, list[Stuck]] = {}
    for each in sorted(filter(None, found), key=lambda s: (s.since or float("inf"), s.item.ref)):
        groups.setdefault(str(each.root.cause), []).append(each)
    return StuckObjects(groups, await outages.hiding_objects(reader))


async def _explain(reader: ClusterReader, item: Item) -> Stuck | None:
    """None for one that has gone meanwhile, or is only using its grace period."""
    explanation = await explain(reader, item)
    roots = [each for each in explanation.roots() if each.cause != CauseName.GRACE_PERIOD]
    if not explanation.because or (explanation.roots() and not roots):
        return None
    since = clock.deletion_began(item.meta) or await _recorded_since(reader, item)
    return Stuck(item, since, roots[0] if roots else explanation.because[0])


async def _recorded_since(reader: ClusterReader, item: Item) -> float | None:
    for policy in filter(None, map(names.policy_of, item.meta.finalizers)):
        key = "", names.record_name(policy, item.meta.uid)
        if written := await reader.item(names.RECORDS, key):
            return clock.moment(written.meta.creation_timestamp)
    return None

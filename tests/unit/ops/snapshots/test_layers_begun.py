"""A snapshot never says of an object that `delete` has not reached it, once it has."""

import pytest

from controller.graph.order.explicit_order import SYNC_WAVE
from controller.ops.delete.snapshot import SnapshotUpdater
from tests.unit.graph.building import graph_of, obj
from tests.unit.ops.plan.test_planning import plan_of, selected


class Notes:
    def __init__(self):
        self.pending, self.rewrites = set(), 0

    def expect(self, uids):
        self.pending = set(uids)

    async def begin(self, uids):
        self.pending -= uids
        self.rewrites += 1


@pytest.mark.parametrize("depth", [1, 2, 15, 16, 17, 33, 100])
async def test_each_layer_is_noted_before_it_goes_in_few_rewrites(depth):
    owners = [obj("ConfigMap", f"c{n}", annotations={SYNC_WAVE: str(n)}) for n in range(depth)]
    owned = {o["metadata"]["uid"]: obj("Secret", o["metadata"]["name"], owners=[o]) for o in owners}
    plan, notes = plan_of(graph_of(*owners, *owned.values()), selected(*owners)), Notes()
    updater = SnapshotUpdater(plan, notes, None)
    assert (len(plan.layers), bool(notes.pending)) == (depth, depth > 1)

    for (each,) in plan.layers:
        await updater.note_begun([each])
        assert notes.pending.isdisjoint({each.meta.uid, owned[each.meta.uid]["metadata"]["uid"]})

    assert (notes.pending, notes.rewrites <= 16) == (set(), True)

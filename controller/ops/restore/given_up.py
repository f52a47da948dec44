"""Leaves out of a command's snapshot what that command saved, but somebody else deleted."""

from dataclasses import replace

from controller.graph.order.emptying import is_generated
from controller.kube.cluster import Cluster
from controller.ops.restore.planner import find_live
from controller.ops.restore.sources import Snapshot
from controller.policy.outcome import listing


async def without_separate_deletions(
    cluster: Cluster, snapshot: Snapshot, notes: list[str], asked_for: str = ""
) -> Snapshot:
    """`asked_for` is the UID of an object that stays in, whoever deleted it.

    If nothing that the command left is still there, another tool has finished its work, and all of
    that counts as the one deletion.
    """
    unreached = snapshot.unreached
    saved = [each for each in snapshot.objects.values() if each.meta.uid in unreached]
    if not saved:
        return snapshot
    if not any(cluster.discovery):
        await cluster.discovery.refresh()
    live = await find_live(cluster, [each.ref for each in saved])
    intact = {meta.uid for meta in live.values() if not meta.terminating}
    separate = unreached if intact & snapshot.pending else snapshot.dropped
    left_out = {each.meta.uid for each in saved if each.ref not in live} & separate - {asked_for}
    if refs := sorted(
        each.ref
        for each in saved
        if each.meta.uid in left_out and not is_generated(snapshot.resource(each), each.meta)
    ):
        notes.append(
            "Gone before `teardown delete` reached them, perhaps on purpose, and not restored: "
            f"{listing(refs)}. `teardown restore KIND NAME` restores one."
        )
    return without(snapshot, left_out)


def without(snapshot: Snapshot, uids: set[str]) -> Snapshot:
    objects = {key: each for key, each in snapshot.objects.items() if each.meta.uid not in uids}
    pending, dropped = snapshot.pending - uids, snapshot.dropped - uids
    return replace(snapshot, objects=objects, pending=pending, dropped=dropped)

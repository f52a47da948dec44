"""Sets and lifts locks, as the caller.

Holders are marked before the object is labelled, from the top down, and unmarked after its label is
gone. So an interruption leaves too many marks and never too few, and either command can be rerun.
"""

from collections import defaultdict
from collections.abc import Callable, Collection, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from controller.api import names
from controller.engine.reader import GraphReader
from controller.graph import locks
from controller.graph.locks import Lock
from controller.kube import editing
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.decoding import meta_of
from controller.kube.errors import KubeError, UnusableNameError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta, ObjectRef
from controller.kube.resources import is_exempt_from_rules
from controller.ops.protect import rule
from controller.ops.protect.survey import labelled, read_holders, unlisted_holders
from controller.policy.changes.patching import patched
from controller.policy.outcome import HeldError, refusal


class _Holder(NamedTuple):
    item: Item
    depth: int
    """The number of its own holders."""
    below: list[Lock]


class Lifted(NamedTuple):
    freed: list[Item]
    """The holders that no lock needs any more."""
    still_needed: list[Item]
    """Those that other locks need, as they are now."""
    unread: list[ObjectRef]
    """Those that could not be read, and so may still be marked."""


async def protect(
    cluster: Cluster,
    rule_documents: Sequence[Json],
    items: Sequence[Item],
    reason: str | None,
    tell: Callable[[str], None],
) -> list[Item]:
    """Returns the holders. With no `reason`, each object keeps the one that it has."""
    wanted = _locks_for(items, reason)
    holders = await _holders_to_mark(cluster, items, wanted)
    samples = {
        label: list({item.resource: item for item in of}.values())
        for label, of in (
            (locks.HOLDS_PROTECTED, [each.item for each in holders]),
            (locks.PROTECTED, items),
        )
    }
    await rule.put_in_force(cluster.client, rule_documents, samples, tell)

    async def label(item: Item) -> Item:
        change = partial(locks.protecting, reason=wanted[item.ref].reason)
        return await _edit_living(cluster, item, change)

    try:
        await _mark(cluster, holders)
        items = await concurrently(label, items)
    except HeldError:
        with suppress(HeldError):  # The first failure is the one to report.
            await _erase(cluster, [each.item for each in holders], only=wanted.values())
        raise
    # Meanwhile an object may have gained an owner, or an `unprotect` may have taken its marks for
    # leftovers, since it had no label yet.
    holders = await _holders_to_mark(cluster, items, wanted, tell)
    await _mark(cluster, holders)
    return [each.item for each in holders]


async def holders_of(cluster: Cluster, items: Sequence[Item]) -> list[Item]:
    """The holders that `protect` would mark. It refuses what `protect` refuses before any write."""
    return [each.item for each in await _holders_to_mark(cluster, items, _locks_for(items, None))]


async def unprotect(
    cluster: Cluster, items: Sequence[Item], gone: Sequence[Lock], *, dry_run: bool = False
) -> Lifted:
    """`gone` are objects that were asked for and no longer exist. Their marks may remain."""
    if not dry_run:
        await concurrently(lambda item: _edit(cluster, item, locks.unprotecting), items)
    # An object's owners may have changed, so its marks are also searched for by label.
    marked, _ = await labelled(cluster, locks.HOLDS_PROTECTED)
    above = await read_holders(GraphReader(cluster), items)
    lifted = [*gone, *(Lock.of(item.resource, item.meta) for item in items)]
    keys = {lock.annotation for lock in lifted}
    candidates = (*marked, *(holder for each in above for holder in each.found))
    holders = [each for each in candidates if keys & each.meta.annotations.keys()]
    holders += (item for item in items if locks.is_holder(item.meta))
    holders = list({each.ref: each for each in holders}.values())
    after = await (_as_if_lifted(cluster, holders, keys) if dry_run else _erase(cluster, holders))
    return Lifted(
        [each for each in after if not locks.is_holder(each.meta)],
        [each for each in after if locks.is_holder(each.meta)],
        sorted({ref for each in above for ref in each.unread} - {e.ref for e in after}),
    )


def _locks_for(items: Sequence[Item], reason: str | None) -> dict[ObjectRef, Lock]:
    wanted = {item.ref: Lock.of(item.resource, item.meta) for item in items}
    if reason is None:
        return wanted
    return {ref: lock._replace(reason=reason) for ref, lock in wanted.items()}


async def _holders_to_mark(
    cluster: Cluster,
    items: Sequence[Item],
    wanted: dict[ObjectRef, Lock],
    tell: Callable[[str], None] = lambda _: None,
) -> list[_Holder]:
    reader, holders = GraphReader(cluster), dict[ObjectRef, _Holder]()
    above = await read_holders(reader, items)
    every = list({each.ref: each for one in above for each in one.found}.values())
    depths = {
        e.ref: len(a.found) for e, a in zip(every, await read_holders(reader, every), strict=True)
    }
    for item, (found, unread) in zip(items, above, strict=True):
        for ref, error in unread.items():
            raise refusal(f"cannot protect {item.ref}, since {ref} cannot be read: {error}")
        for each in (item, *found):
            if names.is_ending(each.meta):
                raise refusal(f"cannot protect {item.ref}: {each.ref} is already being deleted")
            if is_exempt_from_rules(each.resource):
                raise refusal(f"cannot protect {item.ref}: no admission policy covers {each.ref}")
        for each in found:
            if each.ref not in holders:
                holders[each.ref] = _Holder(each, depths[each.ref], [])
            holders[each.ref].below.append(wanted[item.ref])
    for item, _, below in holders.values():
        if len({*locks.recorded_on(item.meta), *(b.annotation for b in below)}) > locks.MAX_LOCKS:
            raise refusal(
                f"{item.ref} would hold more than the limit of {locks.MAX_LOCKS:,} protected "
                f"objects; protect {item.ref} itself, and label them {locks.PROTECTED}=true"
            )
    for warning in unlisted_holders(reader.graph):
        tell(warning)
    return sorted(holders.values(), key=lambda each: (each.depth, each.item.ref))


async def _mark(cluster: Cluster, holders: Sequence[_Holder]) -> None:
    async def mark(holder: _Holder) -> None:
        await _edit_living(cluster, holder.item, partial(locks.recording, locks=holder.below))

    by_depth = defaultdict[int, list[_Holder]](list)
    for each in holders:
        by_depth[each.depth].append(each)
    for level in by_depth.values():
        await concurrently(mark, level)


async def _erase(
    cluster: Cluster, holders: Sequence[Item], only: Collection[Lock] | None = None
) -> list[Item]:
    """Removes from the holders each lock whose object is gone or is not protected."""
    fresh = await concurrently(lambda h: editing.same(cluster.client, h.resource, h.meta), holders)
    holders = [Item(h.resource, meta) for h, meta in zip(holders, fresh, strict=True) if meta]
    recorded = {key: lock for h in holders for key, lock in locks.recorded_on(h.meta).items()}
    if only is not None:
        recorded = {each.annotation: each for each in only if each.annotation in recorded}
    stale = recorded.keys() - await _standing(cluster, recorded)

    async def erase(holder: Item) -> Item | None:
        meta = await _edit(cluster, holder, partial(locks.erasing, keys=stale))
        return Item(holder.resource, meta) if meta else None

    erased = await concurrently(erase, holders)
    # A `protect` that ran meanwhile may have found its marks in place, and so not written them.
    revived = await _standing(cluster, {key: recorded[key] for key in stale}, if_unknown=False)
    after = []
    for before, holder in zip(holders, erased, strict=True):
        again = [recorded[key] for key in revived & before.meta.annotations.keys()]
        if holder and again:
            after.append(await _edit_living(cluster, holder, partial(locks.recording, locks=again)))
        elif holder:
            after.append(holder)
    return after


async def _as_if_lifted(cluster: Cluster, holders: Sequence[Item], keys: set[str]) -> list[Item]:
    """The holders as `unprotect` would leave them, if it lifted the locks that have these keys."""
    recorded = {key: lock for h in holders for key, lock in locks.recorded_on(h.meta).items()}
    stale = keys | (recorded.keys() - await _standing(cluster, recorded))
    after = []
    for holder in holders:
        document = patched(
            {"metadata": holder.meta.to_json()}, locks.erasing(holder.meta, stale), ()
        )
        if Lock.of(holder.resource, holder.meta).annotation in keys:
            document = patched(document, locks.unprotecting(holder.meta), ())
        after.append(Item(holder.resource, meta_of(document)))
    return after


async def _standing(
    cluster: Cluster, recorded: dict[str, Lock], *, if_unknown: bool = True
) -> set[str]:
    """The keys of the locks whose objects exist and are protected."""
    resources = {str(each): each for each in cluster.discovery}

    async def stands(lock: Lock) -> bool:
        if not (resource := resources.get(lock.resource)):
            return if_unknown and lock.resource.partition(".")[2] in cluster.discovery.stale
        try:
            meta = await cluster.client.get_meta(resource, *lock.key)
        except KubeError as error:
            return if_unknown and not isinstance(error, UnusableNameError)
        return meta is not None and locks.is_protected(meta)

    verdicts = await concurrently(stands, list(recorded.values()))
    return {key for key, verdict in zip(recorded, verdicts, strict=True) if verdict}


async def _edit(cluster: Cluster, item: Item, change: Callable[[Meta], Json | None]) -> Meta | None:
    try:
        return await editing.edit(cluster.client, item.resource, item.meta, change)
    except KubeError as error:
        raise refusal(f"cannot change the labels of {item.ref}: {error}") from None


async def _edit_living(cluster: Cluster, item: Item, change: Callable[[Meta], Json | None]) -> Item:
    meta = await _edit(cluster, item, change)
    if not meta or names.is_ending(meta):
        raise refusal(f"{item.ref} was deleted before it could be locked")
    return Item(item.resource, meta)

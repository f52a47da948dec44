"""Reads inventories from the cluster. Entries are only ever added to what has been read."""

import asyncio

from controller.engine.context import Context
from controller.engine.kinds import resolve
from controller.engine.outcome import HeldError, blocked
from controller.kube.errors import ForbiddenError
from controller.policy.faults import ExpressionError
from controller.policy.inventory import Entries, InventorySelection, collect, union
from controller.policy.record import Reason
from controller.policy.steps import Step

# Converting entries is pure computation, so it pauses now and then for other subjects.
_ENTRIES_BETWEEN_PAUSES = 200


async def entries(context: Context, step: Step, selection: InventorySelection) -> Entries:
    """The inventory as first read. Holds if it is missing and may not be."""
    if selection.digest not in context.inventories:
        found = await _read(context, step, selection)
        if isinstance(found, str) and not selection.optional:
            raise HeldError(
                blocked(
                    Reason.INVENTORY_MISSING,
                    f"{selection.field}.from: {found}; restore it, or set optional: true",
                    retry=True,
                )
            )
        context.inventories.setdefault(selection.digest, {} if isinstance(found, str) else found)
    return context.inventories[selection.digest]


async def extend(context: Context, step: Step) -> bool:
    """Adds what the step's inventories have gained since they were read. True if anything."""
    grown = False
    for selection in step.inventories:
        known = await entries(context, step, selection)
        try:
            found = await _read(context, step, selection)
        except (ForbiddenError, ExpressionError):
            continue  # The teardown itself may have emptied it, or taken the right to read it.
        if not isinstance(found, str) and (both := union(known, found)) != known:
            context.inventories[selection.digest], grown = both, True
    return grown


async def _read(context: Context, step: Step, selection: InventorySelection) -> Entries | str:
    """The entries, or a phrase that says what is missing."""
    scope = (await context.scope(step))._replace(namespace=context.own_scope.namespace)
    cluster, resource, key = context.home, context.resource, context.subject.key
    if selection.source:
        cluster = context.account()
        found = await resolve(cluster, selection.source, f"{selection.field}.from", exact=True)
        if not found:
            return f"{selection.source.kind} is not served"
        resource, key = found, selection.source_key(found, scope)
    source = await cluster.client.get(resource, *key)
    if not source or (not selection.source and source["metadata"]["uid"] != context.subject.uid):
        return f"{resource.ref(*key)} does not exist"
    pairs = []
    for position, item in enumerate(selection.items(source, scope)):
        pairs.append(selection.entry(item, position, source, scope))
        if not len(pairs) % _ENTRIES_BETWEEN_PAUSES:
            await asyncio.sleep(0)
    return collect(pairs)

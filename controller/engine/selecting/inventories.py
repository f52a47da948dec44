"""Reads inventories from the cluster. Entries are only ever added to what has been read.

A reading is taken whole or not at all, so what is pinned is always usable and always fits.
"""

import asyncio
from collections.abc import Iterable
from contextlib import suppress

from controller.api.record import Reason
from controller.engine.context import Context
from controller.engine.kinds import resolve
from controller.kube.discovery import Discovery
from controller.kube.errors import NotFoundError, UnknownKindError
from controller.kube.objects import Json
from controller.kube.offloading import compute, compute_each
from controller.policy import inventory
from controller.policy.faults import ExpressionError
from controller.policy.inventory import Entries, InventorySelection
from controller.policy.outcome import EXPECTED, HeldError, Outcome, blocked, explain
from controller.policy.selection import Scope
from controller.policy.steps import Step


async def entries(context: Context, step: Step, selection: InventorySelection) -> Entries:
    """The inventory as it has been read so far. Holds if it is missing and may not be."""
    if selection.digest not in context.inventories:
        await _read(context, step, selection)
    return context.inventories[selection.digest]


async def extend(context: Context, step: Step) -> bool:
    """Adds what the step's inventories have gained since they were read. True if anything."""
    grown = False
    for selection in step.inventories:
        known = await entries(context, step, selection)
        await _read(context, step, selection)
        grown |= context.inventories[selection.digest] is not known
    return grown


async def _read(
    context: Context, step: Step, selection: InventorySelection, *, even_optional: bool = False
) -> None:
    scope = context.scope(step)._replace(namespace=context.own_scope.namespace)
    source = await _source(context, selection, scope)
    pinned = selection.digest in context.inventories
    if isinstance(source, str) and even_optional:
        raise HeldError(blocked(Reason.INVENTORY_MISSING, f"{selection.field}.from: {source}"))
    if isinstance(source, str) and not (pinned or selection.optional):
        message = f"{selection.field}.from: {source}; restore it, or set optional: true"
        raise HeldError(blocked(Reason.INVENTORY_MISSING, message, retry=True))
    found: Entries = {}
    try:
        if not isinstance(source, str):
            found = await convert(selection, source, scope, may_be_emptied=pinned)
        if not step.cluster:  # A guest that is down must not keep other steps from starting.
            await _check_namespaces(context.home.discovery, selection, found)
        await _keep(context, selection, found)
    except ExpressionError as error:
        # The fault may lie in the source, and only the subject is watched for a correction.
        raise HeldError(explain(error).but(retry=bool(selection.source))) from None


async def _source(context: Context, selection: InventorySelection, scope: Scope) -> Json | str:
    """The object that holds the list, or a phrase that says what is missing."""
    if not selection.source:
        if context.last_state:
            return context.last_state.object
        subject = await context.home.client.get(context.resource, *context.subject.key)
        if subject and subject["metadata"]["uid"] == context.subject.uid:
            return subject
        return f"{context.ref} does not exist"
    cluster, field = context.account(), f"{selection.field}.from"
    if resource := await resolve(cluster, selection.source, field, exact=True):
        key = await compute(selection.source_key, resource, scope)
        try:
            return await cluster.client.get(resource, *key) or (
                f"{resource.ref(*key)} does not exist"
            )
        except NotFoundError:
            # The teardown itself may have deleted its CRD.
            await cluster.discovery.refresh()
            if cluster.discovery.lookup(*selection.source):
                raise
    return f"{selection.source.kind} is not served"


async def convert(
    selection: InventorySelection, source: Json, scope: Scope, *, may_be_emptied: bool = False
) -> Entries:
    items = await compute(lambda: selection.items(source, scope, may_be_emptied=may_be_emptied))
    return inventory.collect(
        await compute_each(
            lambda at: selection.entry(items[at], at, source, scope), range(len(items))
        )
    )


async def _check_namespaces(
    discovery: Discovery, selection: InventorySelection, found: Entries
) -> None:
    """Refuses an entry that lacks its namespace now: once pinned, it could not be corrected."""
    refreshed = False
    for kind, keys in found.items():
        if not all(namespace for namespace, _ in keys):
            with suppress(UnknownKindError):  # That holds the step itself.
                if not refreshed and not discovery.lookup(*kind):
                    refreshed = True
                    await discovery.refresh()
                if resource := discovery.lookup(*kind):
                    selection.search(resource, keys)


async def _keep(context: Context, selection: InventorySelection, found: Entries) -> None:
    """Keeps the very same object unless something is new, since caches hang on its identity."""
    while True:
        before = dict(context.inventories)
        known = before.get(selection.digest)
        both = inventory.union(known or {}, found)
        if both == known:
            return
        after = list((before | {selection.digest: both}).values())
        if not (inventory.is_small(after) or await asyncio.to_thread(inventory.fits, after)):
            raise ExpressionError(
                selection.field,
                f"it cannot be pinned: this teardown's inventories are over the limit of "
                f"{inventory.MAX_PINNED_BYTES:,} bytes when compressed; "
                "split them over several policies",
            )
        if context.inventories == before:  # Or else another step has read one meanwhile.
            context.inventories[selection.digest] = both
            return


async def pin(
    context: Context, steps: Iterable[Step], *, even_optional: bool = False
) -> list[Outcome]:
    """Reads the inventories of these steps into the context, and says why any could not be read.

    A skipped step's may be missing. With `even_optional`, an optional one may not.
    """
    failures = []
    for step in steps:
        for selection in step.inventories:
            try:
                if selection.digest not in context.inventories:
                    await _read(context, step, selection, even_optional=even_optional)
            except EXPECTED as error:
                if not await context.skips(step):
                    failures.append(explain(error))
    return failures

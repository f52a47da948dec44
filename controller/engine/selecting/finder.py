"""Finds a step's objects. A read that fails raises: it is never taken for an empty one."""

import time
from collections.abc import Callable
from typing import Any

from controller.engine.context import Context
from controller.engine.kinds import resolve
from controller.engine.selecting import inventories, many_kinds
from controller.engine.selecting.source import SearchSource
from controller.engine.target import Target
from controller.kube.concurrency import concurrently
from controller.kube.errors import NotFoundError
from controller.kube.offloading import compute
from controller.policy.expressions.fields import Projection
from controller.policy.inventory import InventorySelection
from controller.policy.search import Search
from controller.policy.selection import KindRef, KindsSelection, Scope
from controller.policy.steps import Step


class Finder:
    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        self.caught_up = False
        """Whether the cache is known to have had all of the step's objects when the step began."""
        self.unserved: list[KindRef] = []
        self.rejected: list[Target] = []
        """The inventory entries that existed at the latest `find`, but failed their `where`."""
        self._step, self._context, self._wake = step, context, wake
        self._sources: list[SearchSource] = []
        self._basis: tuple[Any, ...] = ()
        self._began: float | None = None
        self._reported_wheres = [
            each.where for each in step.inventories if not _is_deleted_later(each, step, context)
        ]

    async def find(
        self, *, live: bool, only: Callable[[Target], bool] | None = None
    ) -> list[Target]:
        """`only` is asked in place of any `where`, which costs more and may fail."""
        try:
            return await self._find(live, only)
        except NotFoundError:
            # The kind, or this version of it, has gone since discovery last looked.
            self.close()
            await (await self._context.cluster(self._step)).discovery.refresh()
            return await self._find(live, only)

    @property
    def crowded_namespace(self) -> str:
        """A namespace that the step searches along with many other teardowns, if there is one."""
        return max((each.search.namespace for each in self._sources if each.is_crowded), default="")

    async def selects(self, target: Target) -> bool:
        """Whether the selection that found an object still picks it in this later state."""
        return target.search.admits(target.meta) and await _passes_where(
            target, self._context.scope(self._step)
        )

    async def searches(self) -> list[Search]:
        """What the step selects, without looking for it."""
        await self._bind(self._context.scope(self._step), live=True)
        return [each.search for each in self._sources]

    def close(self) -> None:
        for source in self._sources:
            source.close()
        self._sources, self._basis, self.caught_up, self._began = [], (), False, None

    async def _find(self, live: bool, only: Callable[[Target], bool] | None) -> list[Target]:
        scope = self._context.scope(self._step)
        await self._bind(scope, live=live)
        sources = self._sources
        self._began = began = self._began or time.monotonic()
        if live:
            found = await concurrently(SearchSource.live, sources)
            self.caught_up = all(
                source.has_cached(meta)
                for source, metas in zip(sources, found, strict=True)
                for meta in metas
            )
        else:
            found, current = [], True
            for each in sources:
                found.append(await each.cached(self._wake))
                current = current and each.is_current(began)
            self.caught_up = self.caught_up or current
        targets: dict[object, Target] = {}
        rejected: dict[object, Target] = {}
        for source, metas in zip(sources, found, strict=True):
            for meta in metas:
                identity = meta.uid or (source.search.resource, meta.key)
                if meta.uid == self._context.subject.uid or identity in targets:
                    continue
                search, cache = source.search, source.cache_of(meta)
                ref = search.resource.ref(*meta.key)
                target = Target(search.resource, meta, ref, search, source.projection, cache)
                if only and not only(target):
                    continue
                if only or not search.where or await _passes_where(target, scope):
                    targets[identity] = target
                elif search.where in self._reported_wheres:
                    rejected[identity] = target
        self.rejected = [each for identity, each in rejected.items() if identity not in targets]
        return list(targets.values())

    async def _bind(self, scope: Scope, *, live: bool) -> None:
        step, context = self._step, self._context
        cluster = await context.cluster(step)
        pinned = [await inventories.entries(context, step, each) for each in step.inventories]
        basis = (cluster, scope, *pinned)
        may_have_new_kinds = self.unserved or any(each.spec.kinds for each in step.selections)
        if basis == self._basis and not (live and may_have_new_kinds):
            return
        wanted: list[tuple[Search, Projection | None]] = []
        unserved: list[KindRef] = []
        for selection, projection in zip(step.selections, step.projections, strict=True):
            if isinstance(selection, KindsSelection):
                resources = await many_kinds.served(cluster, selection, step)
                searches = await compute(selection.bind_all, resources, scope)
                wanted += ((search, projection) for search in searches)
                continue
            kinds = (
                context.inventories[selection.digest]
                if isinstance(selection, InventorySelection)
                else (selection.kind,)
            )
            exact = projection is not None or step.action.edits
            for kind in kinds:
                # One look at discovery speaks for every kind that is missing from it.
                if (unserved and not cluster.discovery.lookup(*kind)) or not (
                    resource := await resolve(cluster, kind, selection.field, exact=exact)
                ):
                    unserved.append(kind)
                elif isinstance(selection, InventorySelection):
                    keys = context.inventories[selection.digest][kind]
                    wanted.append((selection.search(resource, keys), projection))
                else:
                    wanted.append((await compute(selection.bind, resource, scope), projection))
        same_cluster = self._basis[:1] == (cluster,)
        if not same_cluster or wanted != [(s.search, s.projection) for s in self._sources]:
            self.close()
            self._sources = [SearchSource(cluster, *each, context.policy.name) for each in wanted]
            if live:
                self._wake()  # Nothing is watching for these yet.
        self._basis, self.unserved = basis, unserved


def _is_deleted_later(selection: InventorySelection, step: Step, context: Context) -> bool:
    """Steps may divide one inventory between them, and then only the last one skips entries."""
    return any(
        other.digest == selection.digest
        for later in context.policy.steps
        if later.action.deletes and step.name in later.ancestors
        if later.cluster == step.cluster and not later.when
        for other in later.inventories
    )


async def _passes_where(target: Target, scope: Scope) -> bool:
    if not (where := target.search.where):
        return True
    return await compute(where.holds, {**scope.variables, "object": target.document()}, target.ref)

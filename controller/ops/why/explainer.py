"""Answers the queries of `why` from a cluster: it fills the graph, and makes the live checks."""

import asyncio
from collections import defaultdict
from collections.abc import Callable, Hashable, Sequence
from functools import partial
from typing import Any, TypeVar

from controller.engine.reader import GraphReader
from controller.graph.objects import ObjectGraph
from controller.kube.concurrency import concurrently
from controller.kube.item import Item
from controller.kube.objects import ObjectRef, Resource
from controller.ops.why import dry_runs, live_checks, outages
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import FOLLOWED, Facts, LiveCheck

A = TypeVar("A")
T = TypeVar("T")


class Explainer:
    def __init__(self, reader: GraphReader, *, bulk: bool = False) -> None:
        """Nothing is read or checked twice, so make a new one to see the cluster as it is later.

        With `bulk`, only a few objects of each sort get a dry run and a search of their Events.
        """
        self._reader = reader
        self._facts = Facts(reader.graph, reader.cluster.discovery.stale, bulk=bulk)
        self._one_at_a_time = asyncio.Lock()

    def notes(self) -> list[str]:
        """What could not be read or tried."""
        return self._facts.notes()

    async def explain(self, items: Sequence[Item]) -> list[Explanation]:
        from controller.ops.why import chain

        return await self.ask_each(chain.explain, items)

    async def explain_named(self, ref: ObjectRef, followed: int = FOLLOWED) -> Explanation | None:
        """None if there is no such object."""
        from controller.ops.why import chain

        graph = self._reader.graph
        document = await self.ask(lambda facts: facts.document(ref))
        if not (resource := graph.resources.get(ref.group_kind)):
            return None
        if document:
            item = Item.of(resource, document)
            return await self.ask(lambda facts: chain.explain(facts, item, followed))
        if not await self.ask(lambda facts: facts.is_unreadable(ref)):
            return None
        if not (because := await self.ask(lambda facts: outages.unreadable(facts, resource))):
            raise graph.unread[resource]
        return Explanation(CauseName.UNKNOWN, f"{ref} cannot be read", because=because, about=ref)

    async def obstacles(self, items: Sequence[Item]) -> list[tuple[Explanation, Item]]:
        """What admission would do to the deletion of these objects, which has not begun."""
        found = await self.ask_each(partial(dry_runs.obstacles, operation="DELETE"), items)
        pairs = list(zip(found, items, strict=True))
        held = [item for obstacles, item in pairs if item.meta.finalizers and not obstacles]
        found = await self.ask_each(partial(dry_runs.obstacles, operation="UPDATE"), held)
        pairs += zip(found, held, strict=True)
        return [(obstacle, item) for obstacles, item in pairs for obstacle in obstacles]

    async def dead_api_services(self) -> list[Explanation]:
        return await self.ask(outages.api_services)

    async def outages_of(self, resources: Sequence[Resource]) -> dict[Resource, list[Explanation]]:
        """What keeps each kind from being read or written."""

        def of_kind(facts: Facts, resource: Resource) -> list[Explanation]:
            return outages.unreadable(facts, resource) or outages.conversion(facts, resource)

        return dict(zip(resources, await self.ask_each(of_kind, resources), strict=True))

    async def ask(self, query: Callable[[Facts], T]) -> T:
        return (await self.ask_each(lambda facts, _: query(facts), [None]))[0]

    async def ask_each(self, query: Callable[[Facts, A], T], arguments: Sequence[A]) -> list[T]:
        """The answers in order. After a round of live checks, only those that wanted one are
        worked out again."""
        facts, answers = self._facts, dict[int, T]()

        def run(remarks: dict[str, None], _: ObjectGraph) -> dict[int, T]:
            facts.wanted, facts.remarks, finished = [], dict(remarks), {}
            for position, argument in enumerate(arguments):
                if position not in answers:
                    wanted_before = len(facts.wanted)
                    answer = query(facts, argument)
                    if len(facts.wanted) == wanted_before:
                        finished[position] = answer
            return finished

        async with self._one_at_a_time:
            while len(answers) < len(arguments):
                answers |= await self._reader.ask(partial(run, facts.remarks))
                await self._make_checks()
        return [answers[position] for position in range(len(arguments))]

    async def _make_checks(self) -> None:
        wanted: defaultdict[LiveCheck[Any, Any], dict[Hashable, Any]] = defaultdict(dict)
        for check, key, argument in self._facts.wanted:
            wanted[check][key] = argument
        if len(wanted) > 1:
            # It confirms all that was found about a subject, so it has to be read last.
            wanted.pop(live_checks.finalizers_now, None)

        async def make(check: LiveCheck[Any, Any], arguments: dict[Hashable, Any]) -> None:
            results = await check(self._reader.cluster, list(arguments.values()))
            for key, result in zip(arguments, results, strict=True):
                self._facts.results[check, key] = result

        await concurrently(lambda each: make(*each), list(wanted.items()))

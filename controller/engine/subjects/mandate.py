"""The means that a running teardown lends to its actions."""

import asyncio
from collections.abc import Awaitable, Callable

from controller.engine.in_use.neighbours import Neighbours
from controller.engine.policies.registry import KnownPolicy
from controller.engine.services import Services
from controller.engine.steps.target import Target
from controller.policy.record import FreezeRef, KubeconfigRef


class Powers:
    """Implements `Mandate`."""

    __slots__ = ("_known", "_neighbours", "_save", "_services", "freezes", "receipts")

    def __init__(
        self,
        services: Services,
        known: KnownPolicy,
        neighbours: Neighbours,
        save: Callable[[], Awaitable[str]],
    ) -> None:
        self.freezes: list[FreezeRef] = []
        self.receipts: dict[str, str] = {}
        self._services, self._known, self._neighbours, self._save = (
            services,
            known,
            neighbours,
            save,
        )

    def turn(self, guest: KubeconfigRef | None) -> asyncio.Semaphore:
        turn = self._known.turns.get(guest)
        if turn is None:
            turn = self._known.turns[guest] = asyncio.Semaphore(self._services.workers)
        return turn

    async def save(self) -> str:
        return await self._save()

    def waits_for_subject(self, target: Target, wake: Callable[[], None]) -> bool:
        return self._neighbours.waits_for_subject(target.ref, target.meta, wake)

    def queues_behind_subject(self, target: Target) -> bool:
        return self._neighbours.queues_behind_subject(target.ref)

    def only_subject_uses(self, target: Target, wake: Callable[[], None]) -> bool:
        return self._neighbours.only_subject_uses(target.ref, target.meta, wake)

    def deleted(self, target: Target) -> None:
        self._known.tally.deleted[target.resource.kind] += 1

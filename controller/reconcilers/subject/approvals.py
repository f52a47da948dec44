"""The approvals that people have put on one teardown's record."""

from controller.api import names
from controller.engine import approvals
from controller.engine.records import RecordFile
from controller.kube import editing
from controller.policy.policy import Policy
from controller.reconcilers.services import Services


class Approvals:
    __slots__ = ("_bound", "_file", "_services", "_stale", "given")

    def __init__(self, services: Services, file: RecordFile) -> None:
        self.given: frozenset[str] = frozenset()
        self._services, self._file = services, file
        self._stale = False
        """Whether the cache still shows approvals that `withdraw` has removed."""
        self._bound = "", frozenset[str]()
        """The version of the record to which `read` last added steps, and those steps."""

    async def withdraw(self) -> None:
        """Removes what was given to an earlier request, which was called off."""
        if (meta := self._file.meta) and approvals.given(meta):
            client = self._services.home.client
            await editing.annotate(client, names.RECORDS, meta, {names.APPROVED: None})
        self._stale = True

    async def read(self, policy: Policy | None) -> bool:
        """Returns true if they have changed."""
        cached = self._services.records.store.get(("", self._file.name))
        given = approvals.given(cached)
        self._stale = self._stale and bool(given)
        if self._stale:
            given = frozenset()
        elif cached and policy and self._file.written and approvals.names_no_step(given):
            # It was written by hand. Tie it to the steps that its author can have seen.
            if self._bound[0] != cached.resource_version:
                steps = approvals.for_shown_steps(self._file.written, policy)
                await approvals.add(self._services.home.client, cached, steps)
                self._bound = cached.resource_version, steps
            given |= self._bound[1]
        changed, self.given = given != self.given, given
        return changed

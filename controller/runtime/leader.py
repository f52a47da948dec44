"""Elects one leader through a Lease.

A leader stops believing in its lease `renew_deadline` after it sent its last renewal; a follower
takes over `duration` after it last saw the Lease change. Both use their own clock, so clocks may
differ, though not run at very different speeds. A request that was already sent can still land
after the lease is lost: writes need preconditions of their own.
"""

import asyncio
import math
import time
from collections.abc import AsyncIterator, Collection
from contextlib import asynccontextmanager, suppress
from datetime import UTC, datetime

import structlog

from controller.kube.client import Client, Query
from controller.kube.errors import ConflictError, KubeError, NotFoundError, UnreachableError
from controller.kube.objects import Extractor, Json, Meta
from controller.kube.resources import LEASES
from controller.kube.watch import Watcher
from controller.runtime.metrics import LEADER

RELEASE_SECONDS = 2.0
"""Past this, stopping matters more than sparing the next leader its wait."""
_CLOCK = getattr(time, "CLOCK_BOOTTIME", time.CLOCK_MONOTONIC)
"""Goes on counting while the machine is suspended."""

log = structlog.get_logger()


class LeaseLostError(Exception):
    """Another process may be leading now."""


def _now() -> float:
    return time.clock_gettime(_CLOCK)


def _holder(lease: Json | None) -> str:
    return str(lease.get("spec", {}).get("holderIdentity") or "") if lease else ""


class _Doorbell(asyncio.Event):
    """A watch's sink that only says that the Lease is worth reading again."""

    extractors: Collection[Extractor] = ()

    def replace(self, objects: list[Meta], as_of: float) -> None:
        self.set()

    merge = replace

    def change(self, meta: Meta, event: object) -> None:
        self.set()

    def set_error(self, error: KubeError | None) -> None:
        """A follower also reads the Lease every `retry_period`, and reports errors from that."""


class Elector:
    def __init__(
        self,
        client: Client,
        namespace: str,
        name: str,
        identity: str,
        *,
        duration: float = 15.0,
        renew_deadline: float = 10.0,
        retry_period: float = 2.0,
    ) -> None:
        """`identity` must differ between processes. `client` must not be gated on `holds`."""
        if not 0 < retry_period < renew_deadline < duration:
            raise ValueError("expected 0 < retry_period < renew_deadline < duration")
        self._client, self._namespace, self._name = client, namespace, name
        self._identity = identity
        self._duration, self._renew_deadline, self._period = duration, renew_deadline, retry_period
        self._lease: Json | None = None
        self._held_until = -math.inf
        self._claimed = False
        self.has_tried = False
        self.error: str | None = None
        """Why the Lease could not be read or written at the last try."""

    def holds(self) -> bool:
        return _now() < self._held_until

    @asynccontextmanager
    async def leading(self) -> AsyncIterator[None]:
        """Waits for the lease. If it is lost, cancels the block and raises `LeaseLostError`."""
        status = LEADER.labels(self._name)
        term = asyncio.timeout(None)
        try:
            await self._acquire()
            log.info("leading", lease=str(self), identity=self._identity)
            status.set(1)
            async with term:
                term.reschedule(self._term_ends())
                renewing = asyncio.create_task(self._keep_renewing(term))
                try:
                    yield
                finally:
                    self._held_until = -math.inf
                    await _stop(renewing)
        except (TimeoutError, asyncio.CancelledError):
            if not term.expired():
                raise
            self._claimed = False
            cause = self.error or f"it was not renewed within {self._renew_deadline:g} s"
            raise LeaseLostError(f"lost the lease {self}: {cause}") from None
        finally:
            self._held_until = -math.inf
            status.set(0)
            if self._claimed:
                await self._release()

    def __str__(self) -> str:
        return f"{self._namespace}/{self._name}"

    async def _acquire(self) -> None:
        doorbell = _Doorbell()
        query = Query(LEASES, self._namespace, name=self._name)
        watching = asyncio.create_task(Watcher(self._client, query, doorbell).run())
        seen: Json | None = None
        expires = -math.inf
        try:
            while True:
                doorbell.clear()
                async with self._attempt():
                    lease = await self._read()
                    spec = lease.get("spec") if lease else None
                    if lease and _holder(lease) in ("", self._identity):
                        expires = -math.inf
                    elif spec != seen:
                        # A Lease that has been deleted may still have a leader who believes in it.
                        seconds = (spec or {}).get("leaseDurationSeconds") or self._duration
                        expires = _now() + seconds
                        if lease and _holder(lease) != _holder({"spec": seen or {}}):
                            log.info("standing by", lease=str(self), leader=_holder(lease))
                    seen = spec
                    if _now() >= expires:
                        with suppress(ConflictError):  # another follower was quicker
                            self._held_until = await self._claim()
                if self.holds():
                    return
                left = expires - _now()
                with suppress(TimeoutError):
                    async with asyncio.timeout(left if 0 < left < self._period else self._period):
                        await doorbell.wait()
        finally:
            await _stop(watching)

    async def _keep_renewing(self, term: asyncio.Timeout) -> None:
        tried = _now()
        while not term.expired():
            term.reschedule(self._term_ends())
            if not self.holds():
                return
            await asyncio.sleep(tried + self._period - _now())
            tried = _now()
            async with self._attempt():
                until = await self._renew() if self.holds() else -math.inf
                if self.holds():  # a lapse is final, even if the renewal then succeeded
                    self._held_until = until
            if not self.holds() and (holder := _holder(self._lease)) != self._identity:
                self.error = f"{holder!r} holds it now" if holder else self.error

    async def _renew(self) -> float:
        with suppress(ConflictError, NotFoundError):
            if _holder(self._lease) == self._identity:
                return await self._claim()
        lease = await self._read()
        return await self._claim() if not lease or _holder(lease) == self._identity else -math.inf

    def _term_ends(self) -> float:
        return asyncio.get_running_loop().time() + max(self._held_until - _now(), 0)

    async def _claim(self) -> float:
        """Writes the Lease as ours if it is as last seen. Returns when that runs out."""
        sent, stamp = _now(), datetime.now(UTC).strftime("%Y-%m-%dT%H:%M:%S.%fZ")
        lease = self._lease or {"metadata": {"namespace": self._namespace, "name": self._name}}
        spec = lease.get("spec", {}) | {
            "holderIdentity": self._identity,
            "leaseDurationSeconds": math.ceil(self._duration),
            "renewTime": stamp,
        }
        if _holder(lease) != self._identity:
            spec["acquireTime"] = stamp
            spec["leaseTransitions"] = spec.get("leaseTransitions", -1) + 1
        self._claimed = True
        write = self._client.replace if self._lease else self._client.create
        self._lease = await write(LEASES, lease | {"spec": spec})
        return sent + self._renew_deadline

    async def _release(self) -> None:
        self._claimed = False
        async with self._attempt(RELEASE_SECONDS):
            while (lease := await self._read()) and _holder(lease) == self._identity:
                with suppress(ConflictError):  # a cancelled renewal landed after all
                    spec = lease["spec"] | {"holderIdentity": ""}
                    await self._client.replace(LEASES, lease | {"spec": spec})
                    log.info("released the lease", lease=str(self))
                    return

    async def _read(self) -> Json | None:
        self._lease = await self._client.get(LEASES, self._namespace, self._name)
        return self._lease

    @asynccontextmanager
    async def _attempt(self, seconds: float | None = None) -> AsyncIterator[None]:
        """Bounds one try, so that a hung request leaves time for another, and notes its failure."""
        try:
            try:
                async with asyncio.timeout(seconds or self._renew_deadline / 2):
                    yield
            except TimeoutError:
                raise UnreachableError("the API server did not answer in time") from None
        except KubeError as error:
            if str(error) != self.error:
                log.warning("cannot use the lease", lease=str(self), error=str(error))
            self.error = str(error)
        else:
            self.error = None
        self.has_tried = True


async def _stop(task: "asyncio.Task[object]") -> None:
    """Ends a helper task, and raises whatever it may have died of."""
    task.cancel()
    await asyncio.wait([task])
    if not task.cancelled():
        task.result()

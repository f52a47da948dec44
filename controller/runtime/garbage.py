"""When memory is reclaimed: seldom during a burst of work, and promptly after one."""

import asyncio
import ctypes
import gc

# The caches are large and long-lived, and Python's default of 700 would walk them over and over.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
# A full collection takes tens of milliseconds, which is not worth it for less than a few megabytes.
_WORTH_COLLECTING = 200
# At once, and again when the burst's caches and connections have been closed.
_SOON_SECONDS, _LATER_SECONDS = 0.5, 65.0


def tune() -> None:
    """Call it once the imports are done."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 5, 5)


class Sweeper:
    """Long-running work ages into the generation that Python collects last. Left there, it is
    still in the way when the next burst comes, and the process grows."""

    def __init__(self) -> None:
        self._ended = 0
        self._soon: asyncio.TimerHandle | None = None
        self._later: asyncio.TimerHandle | None = None

    def ended(self, still_running: int) -> None:
        self._ended += 1
        if not self._soon and self._ended >= max(_WORTH_COLLECTING, 4 * still_running):
            self._soon = asyncio.get_running_loop().call_later(_SOON_SECONDS, self._sweep)

    def _sweep(self) -> None:
        self._ended, self._soon = 0, None
        _reclaim()
        if self._later:
            self._later.cancel()
        self._later = asyncio.get_running_loop().call_later(_LATER_SECONDS, _reclaim)


def _reclaim() -> None:
    gc.collect()
    # glibc keeps the free pages in the middle of its heap until it is asked for them.
    if trim := getattr(ctypes.CDLL(None), "malloc_trim", None):
        trim(ctypes.c_size_t(0))

"""When Python collects cycles: seldom during a burst of work, and promptly after one."""

import asyncio
import gc

# The caches are large and long-lived, and Python's default of 700 would walk them over and over.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000
# A full collection takes tens of milliseconds, which is not worth it for less than a few megabytes.
_WORTH_COLLECTING = 200
_DELAY_SECONDS = 0.5


def tune() -> None:
    """Call it once the imports are done."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 5, 5)


class Sweeper:
    """Long-running work ages into the generation that Python collects last. Left there, it is
    still in the way when the next burst comes, and the process grows."""

    def __init__(self) -> None:
        self._ended = 0
        self._timer: asyncio.TimerHandle | None = None

    def ended(self, still_running: int) -> None:
        self._ended += 1
        if not self._timer and self._ended >= max(_WORTH_COLLECTING, 4 * still_running):
            self._timer = asyncio.get_running_loop().call_later(_DELAY_SECONDS, self._collect)

    def _collect(self) -> None:
        self._ended, self._timer = 0, None
        gc.collect()

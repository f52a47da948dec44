"""Makes Python's garbage collector run less often."""

import gc

# The caches are large and long-lived, and Python's default of 700 would walk them over and over.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 20_000


def tune() -> None:
    """Call it once the imports are done."""
    gc.freeze()
    gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS, 5, 5)

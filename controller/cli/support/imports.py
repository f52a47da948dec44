"""Importing takes most of the time of a small deletion, and a quarter of that is avoidable."""

import gc
import os
from collections.abc import Iterator
from contextlib import contextmanager

_AUTHORITIES = "SSL_CERT_FILE"


@contextmanager
def importing_quickly() -> Iterator[None]:
    """aiohttp parses all of the system's certificate authorities for its default TLS context.

    If it is imported in here, that context trusts next to nobody, so each request passes its own.
    """
    authorities = os.environ.get(_AUTHORITIES)
    os.environ[_AUTHORITIES] = os.devnull
    gc.disable()  # Modules leave no garbage, but their classes would be walked many times.
    try:
        yield
    finally:
        gc.enable()
        del os.environ[_AUTHORITIES]
        if authorities is not None:
            os.environ[_AUTHORITIES] = authorities

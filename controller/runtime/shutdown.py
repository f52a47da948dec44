"""Turns SIGTERM and SIGINT into a cancellation, so that every `finally` runs."""

import asyncio
import signal
from collections.abc import Coroutine
from typing import Any

import structlog

SIGNALS = (signal.SIGTERM, signal.SIGINT)

log = structlog.get_logger()


async def until_signalled(work: Coroutine[Any, Any, object]) -> None:
    """Returns when the work ends or has been stopped. A second signal cuts its cleanup short."""
    loop = asyncio.get_running_loop()
    task = loop.create_task(work)
    signalled = False

    def stop(number: signal.Signals) -> None:
        nonlocal signalled
        signalled = True
        task.cancel()
        log.info("stopping", signal=number.name)

    for number in SIGNALS:
        loop.add_signal_handler(number, stop, number)
    try:
        await task
    except asyncio.CancelledError:
        if not signalled:
            raise
    finally:
        for number in SIGNALS:
            loop.remove_signal_handler(number)

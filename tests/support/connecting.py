"""Runs the controller's own client inside a test's event loop."""

import asyncio
from contextlib import asynccontextmanager, suppress

from controller.kube.auth import kubeconfig
from controller.kube.cluster import Cluster
from controller.kube.transport import Options
from tests.harness.waiting import TIMEOUT, describe


@asynccontextmanager
async def connect(path, **options):
    """A Cluster whose tasks all end with the block, and fail the test if they died."""
    tasks = []

    def spawn(work):
        tasks.append(asyncio.create_task(work))
        return tasks[-1]

    async with Cluster(kubeconfig.load(str(path)), spawn, Options(**options)) as cluster:
        try:
            yield cluster
        finally:
            for task in tasks:
                task.cancel()
            for task in tasks:
                with suppress(asyncio.CancelledError):
                    await task


async def until(check):
    """Like `eventually`, but lets the event loop run."""
    __tracebackhide__ = True
    deadline = asyncio.get_running_loop().time() + TIMEOUT
    while not (result := check()):
        assert asyncio.get_running_loop().time() < deadline, describe(check)
        await asyncio.sleep(0.02)
    return result

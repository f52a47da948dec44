"""Connects to the cluster that the flags name. Any failure is one line, with no traceback."""

from collections.abc import Awaitable, Callable
from typing import TYPE_CHECKING, TypeVar

import click

from controller.cli.flags import kubectl_flags
from controller.cli.flags.impersonation import impersonation
from controller.cli.render.terminal import failure

if TYPE_CHECKING:
    from controller.kube.auth.credentials import Credentials
    from controller.kube.cluster import Cluster

T = TypeVar("T")

# The key in `click.Context.meta`.
_CREDENTIALS = "teardown.credentials"


def with_cluster(
    kubeconfig: str | None, context: str | None, work: "Callable[[Cluster], Awaitable[T]]"
) -> T:
    """Connects as the user of --as, if given, runs `work`, and stops what it left running."""
    import asyncio

    import uvloop

    from controller.kube.cluster import Cluster
    from controller.kube.transport import Options
    from controller.policy.outcome import EXPECTED
    from controller.runtime import loop_errors

    # If the task returned it, Python 3.11 would build the `repr` of a whole plan, and drop that.
    results: list[T] = []

    async def connected() -> None:
        asyncio.get_running_loop().set_exception_handler(loop_errors.report)
        options = Options(timeout=kubectl_flags.given().get("request_timeout", Options.timeout))
        credentials = _credentials(kubeconfig, context)
        async with Cluster(credentials, asyncio.create_task, options) as cluster:
            results.append(await work(cluster))

    try:
        uvloop.run(connected())
        return results[0]
    except EXPECTED as error:
        if getattr(error, "status", None) == 401:
            raise failure("the server refuses these credentials: they may have expired") from None
        raise failure(error) from None


def _credentials(kubeconfig: str | None, context: str | None) -> "Credentials":
    """A command reads them once. It then stays with one cluster even if the current context
    changes during its question, and runs a credential plugin no more often than kubectl does."""
    from controller.kube.auth.kubeconfig import Overrides, load

    shared = click.get_current_context().meta
    if _CREDENTIALS not in shared:
        flags = {k: value for k, value in kubectl_flags.given().items() if k in Overrides._fields}
        shared[_CREDENTIALS] = load(kubeconfig, context, impersonation(), Overrides(**flags))
    credentials: Credentials = shared[_CREDENTIALS]
    credentials.leave_event_loop()
    return credentials

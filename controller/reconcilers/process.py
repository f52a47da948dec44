"""The controller as a process: its endpoint, its turn as leader, and its end on a signal."""

import asyncio
import hashlib
import secrets
import socket
from dataclasses import dataclass

from controller.kube.auth import kubeconfig
from controller.kube.auth.credentials import Credentials
from controller.kube.auth.kubeconfig import Impersonation
from controller.kube.client import Client
from controller.kube.transport import Options
from controller.policy.selector import Selector
from controller.reconcilers.manager import Manager
from controller.reconcilers.settings import Settings, TrashSettings
from controller.runtime import garbage, loop_errors
from controller.runtime.endpoint import serve
from controller.runtime.leader import Elector
from controller.runtime.metrics import observe_request
from controller.runtime.shutdown import until_signalled


@dataclass(frozen=True)
class Flags:
    kubeconfig: str | None
    context: str | None
    impersonate: Impersonation
    metrics_bind_address: str
    leader_elect: bool
    leader_election_namespace: str | None
    policy_selector: Selector
    workers: int
    qps: float | None
    record_ttl: float
    watch_silence: float
    snapshot_namespace: str
    trash: TrashSettings | None


def lease_name(shard: Selector) -> str:
    """Selectors that differ only in order or spacing share a Lease."""
    digest = hashlib.sha256(str(shard).encode()).hexdigest()[:10]
    return f"kube-teardown-{digest}" if shard.requirements else "kube-teardown"


async def serve_until_stopped(flags: Flags) -> None:
    asyncio.get_running_loop().set_exception_handler(loop_errors.report)
    garbage.tune()
    credentials = kubeconfig.load(flags.kubeconfig, flags.context, flags.impersonate)
    await until_signalled((_when_leading if flags.leader_elect else _alone)(credentials, flags))


def _manager(credentials: Credentials, flags: Flags, elector: Elector | None = None) -> Manager:
    options = Options(
        watch_silence=flags.watch_silence,
        qps=flags.qps,
        may_write=elector.holds if elector else None,
        on_response=observe_request,
    )
    namespace = flags.leader_election_namespace or credentials.namespace
    settings = Settings(
        flags.workers,
        flags.record_ttl,
        flags.policy_selector,
        namespace,
        flags.snapshot_namespace,
        flags.trash,
    )
    return Manager(credentials, options, settings)


async def _alone(credentials: Credentials, flags: Flags) -> None:
    manager = _manager(credentials, flags)
    async with serve(flags.metrics_bind_address, manager.why_not_ready):
        await manager.run()


async def _when_leading(credentials: Credentials, flags: Flags) -> None:
    # The lease has connections of its own, so that no flood of work can delay a renewal.
    async with Client(credentials, Options(on_response=observe_request)) as client:
        namespace = flags.leader_election_namespace or credentials.namespace
        identity = f"{socket.gethostname()}_{secrets.token_hex(4)}"
        elector = Elector(client, namespace, lease_name(flags.policy_selector), identity)
        manager = _manager(credentials, flags, elector)

        def why_not_ready() -> str | None:
            """A replica that stands by is ready, or a rolling update would never finish."""
            if elector.holds():
                return manager.why_not_ready()
            return elector.error if elector.has_tried else "the Lease has not been read yet"

        async with serve(flags.metrics_bind_address, why_not_ready), elector.leading():
            await manager.run()

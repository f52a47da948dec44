"""`teardown run`: the controller."""

import math
from typing import Any

import click

from controller.cli.flags.impersonation import impersonation, impersonation_options
from controller.cli.flags.namespaces import namespace_name
from controller.cli.flags.snapshot_options import snapshot_namespace_option
from controller.cli.flags.trash_options import parse_trash, trash_options
from controller.cli.render.terminal import failure


@click.command("run")
@click.option("--kubeconfig", metavar="FILE", help="Default: as kubectl, then the Pod's account.")
@click.option("--context", help="The kubeconfig context to use.")
@impersonation_options
@click.option(
    "--metrics-bind-address",
    default=":8080",
    show_default=True,
    metavar="ADDRESS",
    help="Serves /metrics, /healthz and /readyz. 0 turns them off.",
)
@click.option(
    "--leader-elect/--no-leader-elect", help="Act only while holding a Lease, so replicas can wait."
)
@click.option(
    "--leader-election-namespace",
    metavar="NAMESPACE",
    callback=namespace_name,
    help="Default: the Pod's or the context's.",
)
@click.option(
    "--policy-selector",
    default="",
    metavar="SELECTOR",
    help="Act only on policies and trackers with these labels. Each selector has its own Lease.",
)
@click.option(
    "--workers",
    type=click.IntRange(1, 1024),
    default=16,
    show_default=True,
    help="For each policy: subjects reconciled at once, and steps that write at once.",
)
@click.option(
    "--qps",
    type=click.FloatRange(0, min_open=True),
    help="Most requests a second to one cluster. Default: only concurrency is bounded.",
)
@click.option(
    "--record-ttl",
    default="24h",
    show_default=True,
    metavar="DURATION",
    help="How long a record outlives its teardown.",
)
@snapshot_namespace_option
@trash_options
@click.option(
    "--watch-silence",
    default="90s",
    show_default=True,
    metavar="DURATION",
    help="Reopen a watch that has said nothing for this long.",
)
@click.option(
    "--log-format",
    type=click.Choice(["auto", "json", "text"]),
    default="auto",
    help="Default: text on a terminal, otherwise JSON.",
)
@click.option(
    "--log-level",
    type=click.Choice(["debug", "info", "warning", "error"], case_sensitive=False),
    default="info",
    show_default=True,
)
def command(**flags: Any) -> None:
    """Run the controller.

    \b
    Examples:
      teardown run
      teardown run --leader-elect --policy-selector shard=a
    """
    import structlog
    import uvloop

    from controller.api.schema import seconds
    from controller.kube.errors import KubeError
    from controller.policy.selector import Selector
    from controller.reconcilers.process import Flags, serve_until_stopped
    from controller.reconcilers.settings import TrashSettings
    from controller.runtime import logs
    from controller.runtime.endpoint import EndpointError
    from controller.runtime.leader import LeaseLostError

    parsers = {"record_ttl": seconds, "watch_silence": seconds, "policy_selector": Selector.parse}
    for name, parse in parsers.items():
        try:
            flags[name] = parse(flags[name])
        except ValueError as error:
            raise click.BadParameter(str(error), param_hint=f"--{name.replace('_', '-')}") from None
    if flags["watch_silence"] <= 0:
        raise click.BadParameter("it must be longer than zero", param_hint="--watch-silence")
    if not math.isfinite(flags["qps"] or 0):
        raise click.BadParameter("leave it out for no limit", param_hint="--qps")
    keeps_volumes = flags.pop("trash_volumes")
    if trash := parse_trash(flags["trash"], flags.pop("trash_size"), keeps_volumes):
        flags["trash"] = TrashSettings(*trash, keeps_volumes)
    logs.configure(flags.pop("log_format"), flags.pop("log_level"))
    try:
        uvloop.run(serve_until_stopped(Flags(**flags, impersonate=impersonation())))
    except LeaseLostError as error:
        structlog.get_logger().error("exiting", cause=str(error))
        raise SystemExit(1) from None
    except (KubeError, EndpointError) as error:
        raise failure(error) from None

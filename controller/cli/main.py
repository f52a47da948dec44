"""The `teardown` command. A subcommand's module is imported only when it is needed."""

import atexit
import gc
from importlib import import_module
from typing import Any

import click

from controller import __version__
from controller.cli.flags import helm_options, kubectl_syntax
from controller.cli.flags.options import cluster_options, namespace_option
from controller.cli.flags.typed_flags import is_typed
from controller.cli.render.streams import guard_streams, require_output
from controller.cli.render.terminal import INTERRUPTED

_JOBS = {
    "Delete, and undo": ("plan", "delete", "restore"),
    "Find what is stuck or has leaked": ("why", "fix", "scan"),
    "Prevent a deletion": ("protect", "unprotect"),
    "Work with policies": ("validate", "rbac", "approve", "release"),
    "Run the controller": ("manifests", "run", "uninstall"),
    "Get started": ("demo", "sandbox", "completion"),
}
_COMMANDS = tuple(name for names in _JOBS.values() for name in names)
# Nearly all that a command imports or reads lives until it ends. Python's default of 700 would look
# for garbage among that over and over, which takes a tenth of a small deletion's time.
_ALLOCATIONS_BETWEEN_COLLECTIONS = 200_000
_USE_NO_CLUSTER = "completion", "manifests", "sandbox", "validate"


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"controller.cli.{cmd_name}").command
        return command

    def parse_args(self, ctx: click.Context, args: list[str]) -> list[str]:
        return super().parse_args(ctx, kubectl_syntax.for_click(ctx, self, args))

    def resolve_command(
        self, ctx: click.Context, args: list[str]
    ) -> tuple[str | None, click.Command | None, list[str]]:
        name, command, rest = super().resolve_command(ctx, args)
        rest = helm_options.in_kubectl_spelling(rest)
        return name, command, kubectl_syntax.for_click(ctx, command, rest) if command else rest

    def format_commands(self, ctx: click.Context, formatter: click.HelpFormatter) -> None:
        width = max(map(len, _COMMANDS))
        for job, names in _JOBS.items():
            commands = {name: self.get_command(ctx, name) for name in names}
            rows = [(n.ljust(width), c.get_short_help_str(100)) for n, c in commands.items() if c]
            with formatter.section(job):
                formatter.write_dl(rows)

    def main(self, *args: Any, **options: Any) -> Any:
        gc.set_threshold(_ALLOCATIONS_BETWEEN_COLLECTIONS)
        atexit.register(gc.freeze)  # The interpreter would look once more as it exits.
        guard_streams()
        try:
            return super().main(*args, **options)
        except SystemExit as ending:
            if not ending.code:
                _fail_if_output_was_lost()
            raise

    def invoke(self, ctx: click.Context) -> Any:
        try:
            return super().invoke(ctx)
        except KeyboardInterrupt:
            ctx.exit(INTERRUPTED)


def _fail_if_output_was_lost() -> None:
    try:
        require_output("Apart from that, the command has succeeded.", needs_reader=False)
    except click.ClickException as error:
        error.show()
        raise SystemExit(error.exit_code) from None


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kube-teardown")
@cluster_options
@namespace_option
@click.pass_context
def main(ctx: click.Context, /, **flags: str | None) -> None:
    """Kubernetes deletion you can preview, explain and take back.

    \b
    Examples:
      teardown plan shop/a -n team-a     what deleting it would do
      teardown delete shop/a -n team-a   do it, and watch
      teardown why namespace/team-a      why it is still there
      teardown why                       all that is stuck
    """
    name = ctx.invoked_subcommand or ""
    command = main.get_command(ctx, name)
    taken = {each.name for each in command.params} if command else set()
    # Ignored, a flag would make `teardown -n a uninstall` look narrower than it is.
    for flag in (max(each.opts, key=len) for each in main.params if each.name not in taken):
        # As with kubectl, an alias or a script may name its cluster before every command.
        if is_typed(flag) and (flag == "--namespace" or name not in _USE_NO_CLUSTER):
            raise click.UsageError(f"{name} takes no {flag}")
    ctx.default_map = {name: {flag: value for flag, value in flags.items() if value is not None}}

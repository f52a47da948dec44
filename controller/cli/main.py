"""The `teardown` command. A subcommand's module is imported only when it is needed."""

from importlib import import_module

import click

from controller import __version__

_COMMANDS = (
    "plan",
    "why",
    "delete",
    "approve",
    "release",
    "validate",
    "rbac",
    "run",
    "manifests",
    "uninstall",
    "demo",
    "sandbox",
)


class _Commands(click.Group):
    def list_commands(self, ctx: click.Context) -> list[str]:
        return list(_COMMANDS)

    def get_command(self, ctx: click.Context, cmd_name: str) -> click.Command | None:
        if cmd_name not in _COMMANDS:
            return None
        command: click.Command = import_module(f"controller.cli.{cmd_name}").command
        return command


@click.group(cls=_Commands, context_settings={"help_option_names": ["-h", "--help"]})
@click.version_option(__version__, prog_name="kube-teardown")
def main() -> None:
    """Kubernetes deletion you can declare, preview and explain."""

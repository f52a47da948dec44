"""`teardown completion`: the script that teaches a shell, and the hook that kubectl asks."""

import sys

import click

_PROGRAMS = ("teardown", "kubectl-teardown")
# kubectl's codes for what the shell should do besides.
_OFFER_FILES, _NOTHING_ELSE = 0, 4


@click.command("completion")
@click.argument("shell", type=click.Choice(["bash", "zsh", "fish"]))
@click.pass_context
def command(context: click.Context, shell: str) -> None:
    """Print the shell completion script.

    It completes commands and flags, and kinds, names and namespaces from the cluster.
    `kubectl teardown` needs only kubectl's own completion.

    \b
    Examples:
      source <(teardown completion bash)    # or zsh
      teardown completion fish | source
    """
    from click.shell_completion import get_completion_class

    completer = get_completion_class(shell)
    assert completer
    for program in _PROGRAMS:
        variable = f"_{program.replace('-', '_').upper()}_COMPLETE"
        click.echo(completer(context.find_root().command, {}, program, variable).source())


def for_kubectl() -> None:
    """`kubectl_complete-teardown`. Its arguments are the words typed after `kubectl teardown`."""
    from click.shell_completion import ShellComplete

    from controller.cli.main import main

    *words, incomplete = sys.argv[1:] or [""]
    found = ShellComplete(main, {}, _PROGRAMS[1], "").get_completions(words, incomplete)
    for each in found:
        if each.type == "plain":
            click.echo(each.value)
    click.echo(f":{_OFFER_FILES if any(each.type != 'plain' for each in found) else _NOTHING_ELSE}")

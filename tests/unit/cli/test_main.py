"""The commands' help, documentation and shared flags."""

import re
import subprocess
import sys

import click
import pytest
from click.testing import CliRunner

from controller.api.record import Reason
from controller.cli.flags.options import duration
from controller.cli.main import main
from controller.ops.why.explanation import CauseName
from tests.harness.kinds import ROOT

COMMANDS = main.list_commands(None)


def test_every_help_has_examples_and_needs_nothing_heavy():
    script = (
        "import sys; from controller.cli.main import main; main(['--help'], standalone_mode=False);"
        "heavy = {'aiohttp', 'asyncio', 'msgspec', 'rich', 'yaml'};"
        "sys.exit(str(heavy & sys.modules.keys() or ''))"
    )
    result = subprocess.run(
        [sys.executable, "-c", script], cwd=ROOT, capture_output=True, text=True
    )
    assert result.stderr == "\n"
    for name in COMMANDS:
        assert re.search(rf"Examples?:.*teardown {name}", main.get_command(None, name).help, re.S)


def test_every_command_flag_reason_and_cause_is_documented():
    reference = (ROOT / "docs" / "commands.md").read_text()
    reasons = (ROOT / "docs" / "reasons.md").read_text()
    for name in COMMANDS:
        assert f"`{name}`" in reference
        for option in main.get_command(None, name).params:
            if option.param_type_name == "option" and not option.hidden:
                assert option.help or option.show_default, (name, option.name)
    assert not [each for each in (*Reason, *CauseName) if f"`{each}`" not in reasons]


@pytest.mark.parametrize(
    "words",
    [
        ("approve", "--all", "-n", ""),
        ("-n", "", "release", "--all", "shops"),
        ("release", "shop/a", "--policy", ""),
    ],
)
def test_an_unset_shell_variable_does_not_widen_a_command(words, tmp_path):
    result = CliRunner().invoke(main, [*words, "--yes", "--kubeconfig", str(tmp_path / "none")])
    assert result.exit_code == 2
    assert "is empty" in result.output


def test_every_spelling_of_zero_sets_no_time_limit():
    assert [duration(None, None, text) for text in ("0", "0s", "0m", "2m")] == [None] * 3 + [120]


def test_every_command_that_takes_a_kubeconfig_can_impersonate():
    context = click.Context(main)
    for name in main.list_commands(context):
        flags = {flag for each in main.get_command(context, name).params for flag in each.opts}
        assert ("--kubeconfig" in flags) == ({"--as", "--as-group", "--as-uid"} <= flags), name

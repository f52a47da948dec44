"""What every command shares: kubectl's habits, one-line errors, colour and completion."""

import json
import os
import pty
import re
import subprocess
import sys
from contextlib import suppress

import pytest

from tests.harness.api import EXAMPLES
from tests.harness.processes import ENVIRONMENT, TEARDOWN, run
from tests.support.staging import OTHER, closed_port_url, shop_with_database, shops
from tests.unit.cli.test_main import COMMANDS

COLOUR = re.compile(r"\x1b\[(\d+;)*[39][0-8](;\d+)*m")


def one_line(result):
    assert result.returncode == 1
    assert not result.stdout
    (line,) = result.stderr.splitlines()
    return line


def on_a_terminal(api, *words, **env):
    reader, writer = pty.openpty()
    base = {k: v for k, v in os.environ.items() if k != "NO_COLOR"} | {"TERM": "xterm"}
    env = base | ENVIRONMENT | {"KUBECONFIG": str(api.plane.kubeconfig)} | env
    output = b""
    with subprocess.Popen([*TEARDOWN, *words], stdout=writer, stderr=writer, env=env) as process:
        os.close(writer)
        with suppress(OSError):  # How a terminal says that its last writer has gone.
            while chunk := os.read(reader, 4096):
                output += chunk
    os.close(reader)
    assert process.returncode == 0, output
    return output.decode()


@pytest.mark.parametrize("command", ["why", "delete", "approve", "release"])
def test_an_unknown_kind_or_name_is_one_line(teardown, command):
    assert "did you mean shop?" in one_line(teardown(command, "shoop", "a"))
    assert "Shop default/nothing does not exist" in one_line(teardown(command, "shop/nothing"))


@pytest.mark.parametrize("words", [("delete",), ("plan", "shop"), ("fix",), ("release", "shop")])
def test_a_missing_argument_exits_as_a_wrong_flag_does(teardown, words):
    result = teardown(*words)
    assert result.returncode == 2
    assert "KIND NAME" in result.stderr.splitlines()[-1]


def test_a_category_is_refused_where_one_kind_is_needed(teardown):
    line = one_line(teardown("why", "all", "shop"))
    assert "'all' is a category" in line
    assert "deployments.apps" in line


def test_a_cluster_that_cannot_be_used_is_one_line(api, teardown, tmp_path):
    write, nobody = api.plane.write_kubeconfig, api.service_account()
    closed = write(tmp_path / "closed", "token", closed_port_url().removesuffix("/hook"))
    cases = {
        "cannot read kubeconfig": ("--kubeconfig", tmp_path / "missing"),
        "nowhere": ("--context", "nowhere"),
        "connection refused": ("--kubeconfig", closed),
        "may have expired": ("--kubeconfig", write(tmp_path / "expired", "expired")),
    }
    for cause, flags in cases.items():
        assert cause in one_line(teardown("why", *flags))
    for words in (("why", "shop/a"), ("uninstall", "--yes")):
        assert "forbidden" in one_line(teardown(*words, "--kubeconfig", nobody.kubeconfig))


def test_each_command_runs_in_a_python_that_has_imported_nothing(api, teardown):
    """Most tests fork a Python that has imported every module, which would hide a missing one."""
    api.create("ConfigMap", "settings")
    api.delete(api.create("Database", "db", finalizers=[OTHER]))
    here, example = ("-n", api.namespace), EXAMPLES / "statefulset.yaml"
    lines = [
        ("validate", "-f", example),
        ("rbac", "-f", example),
        ("plan", "cm/settings", *here),
        ("delete", "cm/settings", *here, "--yes"),
        ("restore", "cm/settings", *here, "--yes"),
        ("why", "database/db", *here),
        ("fix", "database/db", *here, "--dry-run"),
        ("scan", *here),
        ("protect", "cm/settings", *here, "--dry-run"),
        ("unprotect", "cm/settings", *here),
        ("approve", "--all", *here, "--yes"),
        ("release", "--all", "shops", *here, "--yes"),
        ("uninstall", "--dry-run"),
    ]
    for words in lines:
        result = teardown(*words, fork=False)
        assert result.returncode == 0, (words, result.stdout, result.stderr)
    never_forked = {"manifests", "completion", "demo", "sandbox", "run"}  # the last, by the demo
    assert {words[0] for words in lines} | never_forked == set(COMMANDS)


def test_global_flags_may_come_before_the_command(api, teardown):
    api.create("Shop", "a")
    flags = "--kubeconfig", api.plane.kubeconfig, "-n", api.namespace
    result = teardown(*flags, "why", "shop/a", "-o", "json", env={"KUBECONFIG": "/nonexistent"})
    assert json.loads(result.stdout)["chain"]["object"]["namespace"] == api.namespace


def test_text_from_the_cluster_cannot_drive_the_terminal_or_a_shell(api, teardown):
    name = "a\x1b[2J\x07; echo $HOME"
    role = api.create("Role", name, finalizers=[OTHER])
    api.delete(role)
    for words in (("role", name), ()):
        output = teardown("why", *words, "-n", api.namespace).stdout
        assert "'a\\x1b[2J\\x07; echo $HOME'" in output
        assert output.replace("\n", "").isprintable()


def test_a_terminal_gets_colour_unless_no_color_is_set(api, controller):
    api.delete(api.create("Database", "db", finalizers=[OTHER]))
    words = "why", "database/db", "-n", api.namespace
    assert COLOUR.search(on_a_terminal(api, *words))
    assert "\x1b" not in on_a_terminal(api, *words, NO_COLOR="1")

    api.policy(shops())
    shop_with_database(api)
    live = on_a_terminal(api, "delete", "shop/a", "-n", api.namespace, "--yes", NO_COLOR="1")
    assert "step databases: 1 of 1 gone" in live
    assert not COLOUR.search(live)


@pytest.mark.parametrize("program", ["teardown", "kubectl-teardown"])
def test_bash_completes_commands_and_names_from_the_cluster(api, program):
    api.create("Shop", "alpha")

    def complete(line):
        script = (
            f"source <({program} completion bash); COMP_WORDS=({program} {line}); "
            "COMP_CWORD=$((${#COMP_WORDS[@]} - 1)); "
            f"$(complete -p {program} | grep -o '_[a-z_]*completion') {program}; "
            'echo "${COMPREPLY[@]}"'
        )
        path = f"{os.path.dirname(sys.executable)}:{os.environ['PATH']}"
        return run(["bash", "-c", script], api.plane, env={"PATH": path}).stdout.split()

    assert complete("unin") == ["uninstall"]
    assert complete(f"-n {api.namespace} why shop al") == ["alpha"]


def test_kubectl_can_ask_for_completions_and_a_dead_cluster_gives_none(api):
    hook = sys.executable, "-c", "from controller.cli.completion import for_kubectl; for_kubectl()"
    assert run(hook, api.plane, "why", "sho").stdout.split() == ["shops.example.com", ":4"]
    assert api.namespace in run(hook, api.plane, "why", "-n", "").stdout.split()
    dead = run(hook, api.plane, "why", "sho", env={"KUBECONFIG": "/nonexistent"})
    assert (dead.stdout, dead.stderr) == (":4\n", "")


def test_output_that_cannot_be_written_ends_in_one_line_and_never_halfway(api):
    shop, settings = api.create("Shop", "a"), api.create("ConfigMap", "settings")
    delete = "delete", "shop/a", "cm/settings", "-n", api.namespace

    def redirected(to, *words, stdin="", program='"$@"'):
        shell = "bash", "-o", "pipefail", "-c", f"{program} {to}", "bash"
        return run([*shell, *TEARDOWN], api.plane, *words, stdin=stdin)

    for to in (">&-", *([">/dev/full"] if os.path.exists("/dev/full") else [])):
        assert "cannot write to standard output" in one_line(redirected(to, "manifests"))
        assert "stopped before" in one_line(redirected(to, *delete, "--yes"))
    late = '{ yes 2>/dev/null; "$@"; }'  # `yes` ends once the reader has left.
    assert "stopped before" in one_line(redirected("| true", *delete, stdin="y\n", program=late))
    assert api.exists(shop)

    result = redirected("<&- 2>&- | grep -m1 Shop", *delete, "--yes")

    assert result.returncode == 0
    assert not api.exists(shop)
    assert not api.exists(settings)

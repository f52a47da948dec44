"""Most of a small deletion's time is its start, so it imports only what it uses."""

import sys

from tests.harness.processes import run

# Each is imported where the first policy, expression, Secret, release, hold or terminal is met.
ONLY_WHEN_NEEDED = (
    "aiohttp_socks",
    "cel_expr_python",
    "cryptography",
    "kubernetes_asyncio",
    "prometheus_client",
    "rich",
    "structlog",
    "controller.api.policy",
    "controller.engine.actions",
    "controller.engine.history",
    "controller.engine.selecting",
    "controller.ops.helm",
    "controller.ops.restore",
    "controller.ops.why.chain",
    "controller.policy.expressions.expression",
    "controller.policy.files",
    "controller.policy.policy",
    "controller.reconcilers",
    "controller.sandbox",
)
PYTHON = sys.executable, "-X", "importtime", "-m", "controller"


def imported(stderr):
    lines = (line for line in stderr.splitlines() if line.startswith("import time:"))
    return {line.rpartition("|")[2].strip() for line in lines}


def test_deleting_a_config_map_imports_nothing_for_policies_helm_or_the_controller(api):
    doomed = api.create("ConfigMap", "doomed")

    result = run(PYTHON, api.plane, "delete", "configmap/doomed", "-n", api.namespace, "--yes")

    assert (result.returncode, api.exists(doomed)) == (0, False), result.stdout
    modules = imported(result.stderr)
    assert "controller.ops.delete.deletion" in modules
    assert not modules.intersection(ONLY_WHEN_NEEDED)

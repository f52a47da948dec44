"""Points the harness's fixtures at the cluster that `python -m tests.node` provides."""

import os
from contextlib import ExitStack, closing
from pathlib import Path

import pytest

from tests.harness import ALL, Api
from tests.harness.cleanup import Cleaner, unswept
from tests.harness.kinds import TEST_CRDS
from tests.harness.processes import run
from tests.node.cluster import KUBECONFIG_VARIABLE, Cluster
from tests.node.pods import Pods
from tests.support.charts import Helm


@pytest.fixture(scope="session")
def plane(tmp_path_factory):
    if not (kubeconfig := os.environ.get(KUBECONFIG_VARIABLE)):
        pytest.exit("These tests need a node. Run them with `make node-test`.", 2)
    cluster = Cluster(Path(kubeconfig), tmp_path_factory.mktemp("cluster"))
    with closing(Api(cluster)) as admin:
        for crd in TEST_CRDS:
            admin.settle_crd(admin.apply(crd))
        with closing(Cleaner(admin, has_etcd=False)) as cluster.cleaner:
            yield cluster


@pytest.fixture
def api(plane):
    with closing(Api(plane)) as api:
        api.until("ServiceAccount", "default", bool)
        yield api
        plane.cleaner.clean(unswept(api))


@pytest.fixture
def pods(api):
    with ExitStack() as cleanup:
        yield Pods(api, cleanup)


@pytest.fixture
def helm(api, tmp_path):
    return Helm(api, tmp_path)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    """Shows with a failure what the Pods were doing, since the cluster will be gone."""
    report = yield
    if report.failed and call.when == "call" and (api := item.funcargs.get("api")):
        commands = [["get", "pods", "-A"], ["events", "-A", "--types=Warning"]]
        commands += [
            ["logs", "--tail=15", "-n", pod["metadata"]["namespace"], pod["metadata"]["name"]]
            for pod in api.list("Pod", ALL, fields="metadata.namespace!=kube-system")
        ]
        for words in commands:
            result = run([api.plane.binaries.kubectl], api.plane, *words)
            report.sections.append((" ".join(words), result.stdout + result.stderr))
    return report

"""The fixtures of the black-box tests; tests/harness/__init__.py lists what each offers."""

import os
import sys
from contextlib import ExitStack, closing, nullcontext
from functools import partial

import pytest

from controller.engine.crds import definitions
from controller.kube.objects import AMBIGUOUS_KINDS
from controller.sandbox import processes
from controller.sandbox.plane import APISERVER
from tests.harness import Api, Controller, Proxy, Witness
from tests.harness.cleanup import unswept
from tests.harness.kinds import REAL_CRDS, TEST_CRDS
from tests.harness.planes import own_cluster
from tests.harness.processes import TEARDOWN, forking, run

CONTROLLERS = pytest.StashKey[list]()
NEEDS_REAL_CRDS = pytest.mark.skipif(not REAL_CRDS.is_dir(), reason=f"{REAL_CRDS} is missing")
LOG_TAIL = 12_000  # characters of a controller's log shown with a failure


def _test_api(plane, item):
    server = plane.pids[APISERVER]
    with closing(Api(plane)) as api:
        yield api
        for controller in item.stash.get(CONTROLLERS, []):
            controller.close()
        plane.start_apiserver()
        plane.cleaner.clean(unswept(api))
        if plane.pids[APISERVER] != server:
            plane.restart_manager()


@pytest.fixture(scope="session", autouse=True)
def forks():
    # On macOS, system libraries crash in a fork that does not exec.
    wanted = sys.platform == "linux" and not os.environ.get("TEARDOWN_TEST_EXEC")
    with forking() if wanted else nullcontext():
        yield


@pytest.fixture(scope="session")
def plane():
    with own_cluster([*definitions(), *TEST_CRDS]) as admin:
        yield admin.plane


@pytest.fixture(scope="session")
def guest_plane():
    with own_cluster() as admin:
        yield admin.plane


@pytest.fixture(autouse=True)
def ambiguous_kinds():
    """The kinds that one test has served must not change how the next one's objects are named."""
    yield
    AMBIGUOUS_KINDS.clear()


@pytest.fixture(autouse=True)
def snapshots(tmp_path_factory, monkeypatch):
    """Where the commands of this test save their snapshots, instead of the home directory."""
    state = tmp_path_factory.mktemp("state")
    monkeypatch.setenv("XDG_STATE_HOME", str(state))
    return state / "kube-teardown"


@pytest.fixture(autouse=True)
def snapshot_key(tmp_path_factory, monkeypatch):
    """The file in which the commands of this test keep their key, instead of the user's own."""
    config = tmp_path_factory.mktemp("config")
    monkeypatch.setenv("XDG_CONFIG_HOME", str(config))
    monkeypatch.delenv("TEARDOWN_SNAPSHOT_KEY", raising=False)
    return config / "kube-teardown" / "snapshot.key"


@pytest.fixture
def api(plane, request):
    yield from _test_api(plane, request.node)


@pytest.fixture
def guest_api(guest_plane, request):
    yield from _test_api(guest_plane, request.node)


@pytest.fixture
def start_controller(api, request):
    """What it starts is stopped by `api` or `guest_api`, before either cleans up."""
    started = request.node.stash[CONTROLLERS] = []

    def start(*flags, kubeconfig=None, env=None, wait=True):
        started.append(Controller(api.plane, *flags, kubeconfig=kubeconfig, env=env))
        return started[-1].start(wait)

    return start


@pytest.fixture
def controller(start_controller):
    return start_controller()


@pytest.fixture
def teardown(api):
    return partial(run, TEARDOWN, api.plane)


@pytest.fixture
def kubectl(api):
    return partial(run, [api.plane.binaries.kubectl], api.plane)


@pytest.fixture
def start_proxy():
    proxies = []

    def start(plane):
        proxies.append(Proxy(plane))
        return proxies[-1]

    yield start
    for proxy in proxies:
        proxy.close()
    for proxy in proxies:
        if proxy.errors:
            raise proxy.errors[0]


@pytest.fixture
def proxy(api, start_proxy):
    return start_proxy(api.plane)


@pytest.fixture
def witness(api):
    with ExitStack() as stack:
        yield lambda *kinds, api=api: stack.enter_context(closing(Witness(api, *kinds)))


@pytest.fixture(params=["stand-in", pytest.param("real", marks=NEEDS_REAL_CRDS)])
def real_crds(request):
    """Runs a test with stand-ins, and again with the operators' own CRDs."""
    return request.param == "real"


def pytest_configure(config):
    """Gives each pytest process ports of its own. A port is chosen before it is bound, so another
    process's controller could otherwise take it, and answer the probe in place of ours."""
    if worker := getattr(config, "workerinput", None):
        number, count = int(worker["workerid"].removeprefix("gw")), worker["workercount"]
        processes.PORTS = processes.PORTS[number % count :: count]


@pytest.hookimpl(tryfirst=True)
def pytest_collection_modifyitems(items):
    for item in items:
        if {"plane", "guest_plane"} & set(item.fixturenames):
            item.add_marker(pytest.mark.server)


@pytest.hookimpl(wrapper=True)
def pytest_runtest_call(item):
    result = yield
    for controller in item.stash.get(CONTROLLERS, []):
        if complaint := controller.complaint():
            pytest.fail(complaint, pytrace=False)
    return result


@pytest.hookimpl(wrapper=True)
def pytest_runtest_makereport(item, call):
    report = yield
    if report.failed:
        for number, controller in enumerate(item.stash.get(CONTROLLERS, []), 1):
            report.sections.append((f"controller {number}", controller.logs[-LOG_TAIL:]))
    return report

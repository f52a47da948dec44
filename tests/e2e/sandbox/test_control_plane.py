"""The control plane is real, survives what tests do to it, and fails with a clear message."""

import socket
import sys
import tempfile
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from ipaddress import ip_address

import pytest

from controller.sandbox import ControlPlane, SandboxError, binaries, processes
from tests.harness import Api, ApiError, eventually

pytestmark = pytest.mark.server


@pytest.fixture
def temporary(tmp_path, monkeypatch):
    monkeypatch.setattr(tempfile, "tempdir", str(tmp_path))
    return tmp_path


@pytest.fixture
def cache(tmp_path, monkeypatch):
    monkeypatch.setenv("XDG_CACHE_HOME", str(tmp_path))
    monkeypatch.delenv(binaries.ASSETS_VARIABLE, raising=False)
    monkeypatch.delenv(binaries.VERSION_VARIABLE, raising=False)


def write_programs(directory, names=binaries.PROGRAMS):
    directory.mkdir(parents=True, exist_ok=True)
    for name in names:
        (directory / name).touch(mode=0o755)


def test_the_garbage_collector_takes_what_a_deleted_owner_owned(api):
    shop = api.create("Shop", "a")
    owned = api.seen_by_collector(api.create("ConfigMap", "owned", owner=shop))
    api.delete(shop, propagation="Foreground")
    api.gone(shop)
    assert not api.exists(owned)


def test_a_webhook_is_dialled_on_loopback(api):
    service = api.create("Service", "checks", spec={"ports": [{"port": 9}]})
    address = service["spec"]["clusterIP"]
    assert ip_address(address).is_loopback
    webhook = {
        "name": "checks.example.com",
        "clientConfig": {"service": {"namespace": api.namespace, "name": "checks", "port": 9}},
        "namespaceSelector": {"matchLabels": {"kubernetes.io/metadata.name": api.namespace}},
        "rules": [
            {"apiGroups": ["*"], "apiVersions": ["*"], "resources": ["shops"], "operations": ["*"]}
        ],
        "admissionReviewVersions": ["v1"],
        "sideEffects": "None",
    }
    api.create("ValidatingWebhookConfiguration", "checks", webhooks=[webhook])

    def refusal():
        shop = {"apiVersion": "example.com/v1", "kind": "Shop", "metadata": {"name": "a"}}
        try:
            api.request("POST", api.path("Shop"), shop, query={"dryRun": "All"})
        except ApiError as error:
            return error.message

    assert f"dial tcp {address}:9" in eventually(refusal)


def test_a_deleted_namespace_takes_its_contents(api):
    namespace = api.new_namespace()
    shop = api.create("Shop", "a", namespace=namespace)
    api.delete("Namespace", namespace)
    api.gone("Namespace", namespace)
    assert not api.exists(shop)


def test_compaction_expires_old_revisions(api):
    first = api.create("Shop", "a")["metadata"]["resourceVersion"]
    api.plane.compact_etcd()
    query = {"resourceVersion": first, "resourceVersionMatch": "Exact"}
    with pytest.raises(ApiError, match="410"):  # Events are read from etcd, never from a cache
        api.request("GET", api.path("Event"), query=query)


def test_a_plane_survives_a_lost_port_and_a_restart(monkeypatch):
    with socket.socket() as rival:
        rival.bind(("127.0.0.1", 0))
        ports = [processes.free_port(), rival.getsockname()[1]]
        monkeypatch.setattr(processes, "free_port", ports.pop)
        with ControlPlane(controllers=(), audit=True) as plane, closing(Api(plane)) as api:
            assert ports == []
            kept = api.create("ConfigMap", "kept")
            eventually(lambda: '"name":"kept"' in plane.audit_log.read_text())
            before = plane.pids
            plane.restart_apiserver()
            assert api.exists(kept)
            assert plane.pids["kube-apiserver"] != before["kube-apiserver"]


def test_a_failed_start_shows_the_log_and_leaves_nothing(temporary):
    plane = ControlPlane(apiserver_flags=["--no-such-flag"])
    with pytest.raises(SandboxError, match=r"(?s)kube-apiserver exited.*unknown flag: --no-such"):
        plane.start()
    assert list(temporary.iterdir()) == []


def test_assets_override_the_cache(tmp_path, monkeypatch):
    monkeypatch.setenv(binaries.ASSETS_VARIABLE, str(tmp_path))
    write_programs(tmp_path, ["etcd", "kube-apiserver", "kubectl"])
    with pytest.raises(SandboxError, match="no executable kube-controller-manager"):
        binaries.locate()
    write_programs(tmp_path)
    assert binaries.locate("1.30.3").etcd == tmp_path / "etcd"


@pytest.mark.usefixtures("cache")
class TestCache:
    @pytest.mark.parametrize("version", ["latest", "1.34", "../1.34.3"])
    def test_a_malformed_version_is_refused(self, version):
        with pytest.raises(SandboxError, match="not a Kubernetes version"):
            binaries.locate(version)

    def test_a_missing_extra_says_how_to_install_it(self, monkeypatch):
        monkeypatch.setitem(sys.modules, "rattler", None)
        with pytest.raises(SandboxError, match=r"pip install 'kube-teardown\[sandbox\]'"):
            binaries.locate()

    async def test_a_fetch_works_inside_an_event_loop(self, monkeypatch, tmp_path):
        async def solve(channels, specs, **options):
            return specs

        async def install(records, prefix, **options):
            write_programs(prefix / "bin")

        monkeypatch.setattr("rattler.solve", solve)
        monkeypatch.setattr("rattler.install", install)
        etcd = binaries.locate("1.30.3").etcd
        assert etcd == tmp_path / "kube-teardown/kubernetes-1.30.3/bin/etcd"

    def test_an_interrupted_fetch_is_done_again_and_only_once(self, monkeypatch):
        fetched = []

        def fetch(version, prefix):
            write_programs(prefix / "bin")
            fetched.append(version)
            if len(fetched) == 1:
                raise KeyboardInterrupt

        monkeypatch.setattr(binaries, "_fetch", fetch)
        monkeypatch.setenv(binaries.VERSION_VARIABLE, "v1.30.3")
        with pytest.raises(KeyboardInterrupt):
            binaries.locate()
        with ThreadPoolExecutor() as pool:
            assert len(set(pool.map(binaries.locate, [None] * 4))) == 1
        assert fetched == ["1.30.3", "1.30.3"]

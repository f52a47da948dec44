"""With `--trash-volumes`, a deleted Namespace comes back with the data on its volume."""

import subprocess

import pytest

from controller.engine.crds import definitions
from tests.harness import eventually
from tests.harness.processes import TEARDOWN

pytestmark = pytest.mark.timeout(900)


@pytest.fixture
def trash(api):
    """The flag by which `restore` finds it. The controller runs beside the cluster."""
    crds = [api.settle_crd(api.apply(each)) or each for each in definitions()]
    namespace = api.new_namespace()
    flag = f"--snapshot-namespace={namespace}"
    flags = "--trash=1h", "--trash-volumes", "--metrics-bind-address=0", flag
    words = [*TEARDOWN, "run", f"--kubeconfig={api.plane.kubeconfig}", *flags]
    with subprocess.Popen(words) as controller:
        try:
            eventually(lambda: api.exists("Secret", "trash-checkpoint", namespace=namespace))
            yield flag
        finally:
            controller.terminate()
    for each in crds:
        api.delete(each)
        api.gone(each)


def test_the_file_on_a_volume_is_back(api, pods, trash, kubectl, teardown):
    app = pods.stateful_set("db", "the orders", "hunter2")
    api.until(app.volume, lambda live: live["spec"]["persistentVolumeReclaimPolicy"] == "Retain")

    assert kubectl("delete", "namespace", api.namespace, "--wait=false").returncode == 0
    api.gone("Namespace", api.namespace)
    api.until(app.volume, lambda live: live["status"]["phase"] == "Released")
    eventually(lambda: f"Namespace {api.namespace}" in teardown("restore", trash).stdout)

    result = teardown("restore", "namespace", api.namespace, "--yes", trash)
    assert result.returncode == 0, result.stdout + result.stderr
    assert "from the trash" in result.stdout
    assert app.read() == ("the orders", "hunter2")
    volume = api.get(app.volume)
    assert volume["status"]["phase"] == "Bound"
    assert "teardown.dev/retained-for-trash" in volume["metadata"]["annotations"]
    api.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Delete"}})

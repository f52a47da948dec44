"""`make image-test`: the image, run as its Pod would be, completes a teardown."""

import json
import os
import shutil
import subprocess
from pathlib import Path

from controller.engine.install_files import manifests_dir
from controller.sandbox.processes import free_port
from tests.harness import eventually
from tests.harness.objects import unique
from tests.harness.processes import run
from tests.production import shops
from tests.production.installing import empty_cluster, wait_for_crds
from tests.production.tools import output

NAME = "kube-teardown"


def service_account_volume(api):
    directory = api.plane.directory / "account"
    directory.mkdir()
    (directory / "token").write_text(shops.grant_to_the_installed_controller(api))
    (directory / "namespace").write_text(NAME)
    shutil.copy(api.plane.ca_file, directory / "ca.crt")
    for path in (directory, *directory.iterdir()):
        path.chmod(0o755)
    return directory


def assert_confined(pid):
    lines = Path(f"/proc/{pid}/status").read_text().splitlines()
    status = {name: values for name, *values in map(str.split, lines)}
    assert "0" not in status["Uid:"] + status["Gid:"]
    assert (int(status["CapEff:"][0], 16), status["NoNewPrivs:"]) == (0, ["1"])
    mounts = map(str.split, Path(f"/proc/{pid}/mountinfo").read_text().splitlines())
    assert [fields[5][:2] for fields in mounts if fields[4] == "/"] == ["ro"]


def test_the_image_completes_a_teardown_as_a_pod():
    engine, image = os.environ["TEARDOWN_TEST_ENGINE"], os.environ["TEARDOWN_TEST_IMAGE"]
    container = unique(NAME)
    with empty_cluster() as api:
        plane = api.plane
        assert run([plane.binaries.kubectl], plane, "apply", "-k", manifests_dir()).returncode == 0
        wait_for_crds(api)
        pod = api.get("Deployment", NAME, NAME)["spec"]["template"]["spec"]
        args = [*pod["containers"][0]["args"], f"--metrics-bind-address=127.0.0.1:{free_port()}"]
        env = {"KUBERNETES_SERVICE_HOST": "127.0.0.1", "KUBERNETES_SERVICE_PORT": str(plane.port)}
        script, volume = Path(__file__).with_name("as-pod.sh"), service_account_volume(api)
        process = plane.group.spawn("pod", [script, engine, image, container, volume, *args], env)
        try:
            process.wait_until(lambda: api.exists("Lease", NAME, NAME), "take the Lease")
            pid = process.popen.pid
            if engine == "docker":
                pid = output("docker", "inspect", "--format={{.State.Pid}}", container).strip()
            assert_confined(pid)

            api.policy(shops.spec())
            shop, database = shops.guarded_subject(api, "a", slow=True)
            api.delete(shop)
            api.held(shop, "WaitingForObjects")
            eventually(lambda: api.events(shop))
            api.drop_finalizer(database)
            api.gone(shop)
            eventually(lambda: api.record(shop)["status"]["reason"] == "Completed")

            process.popen.terminate()
            assert process.popen.wait() == 0
            entries = map(json.loads, process.log.read_text().splitlines())
            assert {entry["level"] for entry in entries} == {"info"}
        finally:
            process.kill()
            print(process.log.read_text())
            force = ["--force"] if engine == "docker" else []
            subprocess.run([engine, "rm", *force, container], capture_output=True)

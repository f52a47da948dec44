"""`delete` saves a snapshot, and `restore` creates its objects again."""

import gzip
import json
import os
from functools import partial
from pathlib import Path

import pytest
import yaml

from controller.cli.demo import namespace as demo_namespace
from controller.sandbox.plane import CONTROLLERS
from tests.e2e.examples.scenes.hypershift import volume_spec
from tests.harness import eventually, rule
from tests.harness.kinds import definition
from tests.harness.planes import own_cluster
from tests.harness.processes import TEARDOWN, run
from tests.support.charts import deployment, end_job, job
from tests.support.comparing import assert_restored, delete, essences, restore
from tests.support.props import CLAIM_SPEC, CONTAINERS
from tests.support.staging import OTHER, Running, dead_webhook

VERSION_1 = Path(__file__).parent / "version-1.json.gz"
MORE_CONTROLLERS = "persistentvolume-binder", "root-ca-cert-publisher", "endpoint", "endpointslice"


@pytest.fixture
def fuller_api():
    """A control plane that also binds volumes, and fills a namespace as a real one does."""
    controllers = (*CONTROLLERS, *MORE_CONTROLLERS)
    with own_cluster(controllers=controllers) as api:
        yield api


def is_bound(claim):
    return claim["status"]["phase"] == "Bound"


@pytest.mark.server
def test_a_namespace_comes_back_as_it_was(fuller_api, snapshots):
    api, teardown = fuller_api, partial(run, TEARDOWN, fuller_api.plane)
    volume = api.create("PersistentVolume", "disk", spec=volume_spec("Delete"))
    shop = api.create("Shop", "corner", spec={"size": 3})
    service = {"type": "NodePort", "ports": [{"port": 80}], "selector": {"app": "web"}}
    scene = [
        api.get("Namespace", api.namespace),
        shop,
        api.create("ConfigMap", "menu", owner=api.create("Order", "first", owner=shop)),
        api.create("Order", "inline-status", status={"paid": True}),
        api.until(api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC), is_bound),
        api.create("Service", "web", spec=service),
        api.create("Service", "headless", spec={"clusterIP": "None"}),
        api.until(api.create_doc(deployment("web")), lambda each: each["status"].get("replicas")),
        api.create("Pod", "bare", spec={"containers": CONTAINERS}),
        api.create("Secret", "keys", stringData={"key": "hunter2"}),
    ]
    ports = [{"name": "a", "port": 80}, {"name": "b", "port": 81}]
    balanced = {"type": "LoadBalancer", "externalTrafficPolicy": "Local", "ports": ports}
    squatted = api.create("Service", "squatted", spec=balanced)["spec"]
    eventually(lambda: api.get("ServiceAccount", "default"))
    scene.append(api.patch("ServiceAccount", "default", {"imagePullSecrets": [{"name": "keys"}]}))
    for name in ("finished", "running"):
        api.create_doc(job(name, None))
    end_job(api, "finished")
    api.until("Job", "finished", lambda each: each["status"].get("completionTime"))
    originals = essences(api, scene)
    originals[4]["metadata"]["annotations"].pop("pv.kubernetes.io/bound-by-controller")

    assert "--keep-volumes" in delete(teardown, "namespace", api.namespace, code=4)
    assert not any("deletionTimestamp" in api.get(each)["metadata"] for each in scene)
    said = delete(teardown, "namespace", api.namespace, "--keep-volumes")
    (file,) = snapshots.iterdir()
    assert "cannot bring back: anything outside this cluster" in said
    assert (file.stat().st_mode & 0o777, snapshots.stat().st_mode & 0o777) == (0o600, 0o700)
    api.until(volume, lambda each: each["status"]["phase"] == "Released")
    taken = [squatted["ports"][1], ports[0] | {"nodePort": squatted["healthCheckNodePort"]}]
    api.create("Service", "squatter", namespace="default", spec=service | {"ports": taken})

    assert teardown("restore", "ns", api.namespace, "--dry-run").returncode == 0
    assert api.get(scene[0]) is None
    outcome = restore(teardown, "ns", api.namespace)

    assert_restored(api, scene, originals)
    assert api.until(scene[4], is_bound)["spec"]["volumeName"] == "disk"
    assert api.get(scene[3])["status"] == {"paid": True}
    assert set(outcome["skipped"]) == {"Job finished"}
    assert api.get(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Delete"
    moved = api.get("Service", "squatted")["spec"]
    assert (moved["clusterIP"], moved["ports"][0]) == (squatted["clusterIP"], squatted["ports"][0])
    assert outcome["created"]["Service squatted"].count("was not available") == 2
    left = {name.split()[0] for name in outcome["leftToControllers"]}
    assert left >= {"ReplicaSet", "Pod", "Endpoints", "EndpointSlice", "ConfigMap"}
    eventually(lambda: api.list("Pod", labels={"job-name": "running"}))

    changed = api.patch(shop, {"spec": {"size": 4}})
    again = restore(teardown, "--last")
    assert (again["created"], set(again["existing"])) == ({}, set(outcome["created"]))
    assert api.get(shop) == changed


def test_the_first_example_of_the_readme_either_stops_or_is_undone_whole(api, teardown, witness):
    name = api.new_namespace()
    documents = list(yaml.safe_load(demo_namespace._OBJECTS.replace(demo_namespace.NAME, name)))
    for each in documents:
        if each["kind"] not in ("Namespace", "ClusterRole", "ValidatingWebhookConfiguration"):
            each["metadata"]["namespace"] = name
    made = {each["kind"]: api.create_doc(each) for each in documents[1:]}
    made["Secret"] = api.patch(made["Secret"], {"stringData": {"key": "hunter2"}})
    api.until(made["Deployment"], lambda each: each["status"].get("replicas"))
    webhook = made.pop("ValidatingWebhookConfiguration")
    scene = [api.get("Namespace", name), *made.values()]
    originals, seen = essences(api, scene), witness("Namespace", "Database", "Secret")

    assert "--allow breaks" in delete(teardown, "namespace", name, code=4)
    seen.assert_untouched(scene[0], made["Database"], made["Secret"])

    api.delete(webhook)
    with Running(api, "delete", "namespace", name, "--yes") as command:
        api.terminating(made["Database"])
        api.drop_finalizer(made["Database"])
        assert command.ends() == 0, command.output
    assert api.get(scene[0]) is None
    outcome = restore(teardown, "--last")

    assert outcome["skipped"] == outcome["failed"] == {}
    assert_restored(api, scene, originals)


def test_the_stored_version_comes_back_from_a_pipe_and_its_status_on_request(
    api, teardown, snapshots
):
    def schema(*fields):
        spec = {"type": "object", "properties": {each: {"type": "string"} for each in fields}}
        status = {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
        return {"type": "object", "properties": {"spec": spec, "status": status}}

    group = f"{api.namespace}.example.com"
    crd = definition("App", group=group, version="v1beta1", status=True, schema=schema("a", "b"))
    preferred = definition("App", status=True, schema=schema("a"))["spec"]["versions"][0]
    crd["spec"]["versions"].append(preferred | {"storage": False})
    api.install_crd(crd)
    path, spec = f"/apis/{group}/v1beta1/namespaces/{api.namespace}/apps", {"a": "1", "b": "2"}
    app = {"apiVersion": f"{group}/v1beta1", "kind": "App", "metadata": {"name": "a"}, "spec": spec}
    api.request("PUT", f"{path}/a/status", api.request("POST", path, app) | {"status": {"id": 7}})
    target = f"apps.{group}", "a", "-n", api.namespace

    def spec_and_status():
        live = api.request("GET", f"{path}/a")
        return live["spec"], live.get("status")

    delete(teardown, *target)
    (file,) = snapshots.iterdir()
    piped = teardown(
        "restore", "-f", "-", "--yes", stdin=gzip.decompress(file.read_bytes()).decode()
    )
    assert (piped.returncode, spec_and_status()) == (0, (spec, None)), piped.stderr
    assert "its status is not restored; --with-status writes it" in piped.stdout
    restore(teardown, "--last", "--with-status")
    assert spec_and_status() == (spec, {"id": 7})

    api.request("DELETE", f"{path}/a")
    restore(teardown, *target, "--with-status")
    assert spec_and_status() == (spec, {"id": 7})


@pytest.mark.parametrize("how", ["by name", "--last"])
def test_a_held_deletion_and_the_fix_that_ends_it_are_undone_together(api, teardown, how):
    shop = api.create("Shop", "corner", finalizers=[OTHER], spec={"size": 3})
    scene = [shop, api.create("ConfigMap", "menu", owner=api.create("Order", "a", owner=shop))]
    originals, target = essences(api, scene), ("shop", "corner", "-n", api.namespace)
    delete(teardown, *target, "--timeout", "500ms", code=3)
    api.delete(scene[1])  # As the finalizer might, before it gets stuck.
    fixed = teardown("fix", *target, "--finalizer", OTHER, "--yes")
    assert fixed.returncode == 0, fixed.stdout + fixed.stderr
    api.gone("Order", "a")

    restore(teardown, *(target if how == "by name" else [how]))

    assert_restored(api, scene, originals)


def test_a_kill_while_saving_deleting_or_restoring_loses_nothing(api, proxy, teardown, snapshots):
    ours = {"labels": {"app": "a"}}
    shop = api.create("Shop", "corner", **ours)
    maps = api.create_many("ConfigMap", [f"map-{n}" for n in range(40)], **ours)
    scene = [shop, api.create("Order", "first", owner=shop), *maps]
    originals = essences(api, scene)
    target = "shops,configmaps", "-l", "app=a", "-n", api.namespace

    def kill_at(words, **request):
        with (
            proxy.hang(**request) as hung,
            Running(api, *words, "--yes", kubeconfig=proxy.kubeconfig),
        ):
            hung.wait()

    kill_at(("delete", *target), path="/configmaps", query="continue=")
    assert all(map(api.exists, scene))
    assert not list(snapshots.glob("*.gz"))

    kill_at(
        ("delete", *target), method="DELETE", path="map-39", where=lambda r: b"dry" not in r.body
    )
    assert not all(map(api.exists, scene))
    delete(teardown, *target)
    assert len(list(snapshots.glob("*.gz"))) == 1

    kill_at(("restore", "--last"), method="POST", path="/orders")
    assert list(restore(teardown, "--last")["created"]) == ["Order first"]
    assert_restored(api, scene, originals)


def test_a_deletion_that_was_taken_back_does_not_hide_the_next_one(api, teardown, snapshots):
    name = api.new_namespace()
    menu = api.create("ConfigMap", "menu", namespace=name, data={"price": "1"})
    slow = api.create("Secret", "slow", namespace=name, finalizers=[OTHER])
    delete(teardown, "namespace", name, "--timeout", "500ms", code=3)
    api.drop_finalizer(slow)
    restore(teardown, "--last")
    api.drop_finalizer("Secret", "slow", namespace=name)
    api.patch(menu, {"data": {"price": "2"}})

    with Running(api, "delete", "namespace", name) as second:
        second.says("[y/N]")
        late = api.create("Shop", "after-the-plan", namespace=name)
        second.answer("y")
        assert second.ends() == 0, second.output
    restore(teardown, "--last")

    assert api.get(menu)["data"] == {"price": "2"}
    assert api.get(late)
    assert len(list(snapshots.iterdir())) == 2


def test_restore_waits_for_a_webhook_and_drops_an_owner_that_is_gone(api, teardown):
    gone, staying = api.create("Shop", "gone"), api.create("Shop", "staying")
    orphan, owned = api.create("Order", "a", owner=gone), api.create("Order", "b", owner=staying)
    api.create("ConfigMap", "menu", owner=owned)
    api.annotate(owned, {"teardown.dev/expires-at": "2020-01-01T00:00:00Z", "note": "kept"})
    delete(teardown, "orders", "a", "b", "-n", api.namespace)
    api.delete(gone)
    webhook = dead_webhook(api, orphan, "CREATE")

    failed = restore(teardown, "--last", "--timeout", "100ms", code=1)["failed"]
    assert "checks.example.com" in failed["Order a"]
    assert failed["ConfigMap menu"] == f"it needs Order {api.namespace}/b"
    with Running(api, "restore", "--last", "--yes") as waiting:
        waiting.says("Waiting for webhook checks.example.com")
        api.delete(webhook)
        assert waiting.ends() == 0

    assert "ownerReferences" not in api.get(orphan)["metadata"]
    restored = api.get(owned)["metadata"]
    assert restored["ownerReferences"] == owned["metadata"]["ownerReferences"]
    assert restored["annotations"] == {"note": "kept"}


def test_what_cannot_be_saved_or_kept_is_said_before_anything_is_deleted(api, teardown, tmp_path):
    claim = api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC | {"volumeName": "disk"})
    target = "pvc", "data", "-n", api.namespace
    (taken := tmp_path / "notes.txt").write_text("mine")
    admin = api.service_account("admin")
    api.grant(admin.user, [rule("*", "*", "*")], namespace=api.namespace)
    as_admin = "--kubeconfig", admin.kubeconfig

    for file in (tmp_path / "absent" / "file", taken):
        assert "Nothing was deleted" in delete(teardown, *target, "--snapshot", file, code=1)
    assert "cannot keep the data" in delete(teardown, *target, "--keep-volumes", *as_admin, code=1)
    api.create("PersistentVolumeClaim", "unbound", spec=CLAIM_SPEC)
    unbound = "pvc", "unbound", "-n", api.namespace, "--keep-volumes"
    assert "cannot keep the data" in delete(teardown, *unbound, *as_admin, code=1)
    assert "deletionTimestamp" not in api.get(claim)["metadata"]
    assert taken.read_text() == "mine"

    delete(teardown, *target, "--snapshot", tmp_path / "saved.gz", *as_admin)
    lost = restore(teardown, "-f", tmp_path / "saved.gz", *as_admin, code=1)["lost"]
    assert "an administrator" in lost["PersistentVolumeClaim data"]


def test_the_first_format_opens_but_not_if_it_is_damaged_or_from_another_cluster(
    api, teardown, kubectl, snapshots, tmp_path
):
    text = gzip.decompress(VERSION_1.read_bytes())
    there = json.loads(text)["snapshot"]["cluster"]["uid"]
    here = api.get("Namespace", "kube-system")["metadata"]["uid"]
    text = text.replace(there.encode(), here.encode()).replace(b"team-a", api.namespace.encode())
    snapshots.mkdir()
    (file := snapshots / "20200101T000000Z-old.json.gz").write_bytes(gzip.compress(text)[:-4])
    (plain := tmp_path / "plain.json").write_bytes(text)

    for words, cause in ((("-f", VERSION_1), "another cluster"), (("--last",), "is damaged")):
        refused = teardown("restore", *words, "--yes")
        assert (refused.returncode, cause in refused.stderr) == (1, True), refused.stderr
    assert api.names("Shop") == []
    assert "configmap/menu" in kubectl("create", "--dry-run=client", "-f", plain).stdout

    file.write_bytes(gzip.compress(text))
    outcome = restore(teardown, "shop/corner", "-n", api.namespace, code=1)
    assert set(outcome["created"]) == {"Shop corner", "ConfigMap menu"}
    assert set(outcome["skipped"]) == set(outcome["lost"]) == {"Secret keys"}

    os.utime(file, (0, 0))
    delete(teardown, "shop/corner", "-n", api.namespace)
    assert [each == file for each in snapshots.iterdir()] == [False]

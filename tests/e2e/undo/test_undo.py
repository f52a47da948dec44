"""`restore` undoes what other tools have deleted, with nothing of ours in the cluster."""

import gzip
import json
from contextlib import closing

import pytest
import yaml

from controller.sandbox import ControlPlane
from tests.e2e.examples.scenes.hypershift import volume_spec
from tests.harness import Api, Proxy, eventually, rule
from tests.harness.client import DISCOVERY
from tests.harness.planes import own_cluster
from tests.support.charts import Helm, config_map, deployment, manifest, new_crd
from tests.support.comparing import assert_restored, delete, essences, restore
from tests.support.props import CLAIM_SPEC
from tests.support.staging import OTHER, Running

pytestmark = pytest.mark.server
PASSWORD, ENCODED = "hunter2", "aHVudGVyMg"
VIEWER = {"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "view"}


@pytest.fixture(scope="module")
def plane():
    """Its history is compacted and its server restarted, so no other test may share it."""
    with own_cluster() as admin:
        yield admin.plane


@pytest.fixture
def api(plane):
    with closing(Api(plane)) as api:
        yield api


def succeeds(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


def is_discovered(api, group):
    groups = api.request("GET", "/apis", headers={"Accept": DISCOVERY})["items"]
    return any(
        version.get("resources")
        for each in groups
        if each["metadata"].get("name") == group
        for version in each["versions"]
    )


def test_a_namespace_that_is_still_terminating_comes_back_with_its_volume(
    api, kubectl, teardown, snapshots
):
    namespace = api.get("Namespace", api.namespace)
    claim = api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC | {"volumeName": "disk"})
    holder = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    volume = api.create(
        "PersistentVolume", "disk", spec=volume_spec("Delete") | {"claimRef": holder}
    )
    slow = api.create("Shop", "slow", finalizers=[OTHER], spec={"size": 3})
    scene = [
        namespace,
        claim,
        slow,
        api.create("Order", "first", owner=slow),
        api.create("Secret", "keys", stringData={"key": PASSWORD}),
        api.create("Service", "web", spec={"type": "NodePort", "ports": [{"port": 80}]}),
        api.until(api.create_doc(deployment("web")), lambda each: each["status"].get("replicas")),
        api.create("ClusterRole", "owned", owner=namespace),
    ]
    originals = essences(api, scene)
    revoked = api.create("RoleBinding", "revoked", roleRef=VIEWER)
    meanwhile = api.create("ClusterRoleBinding", "meanwhile", roleRef=VIEWER)
    api.delete(revoked)
    succeeds(kubectl("delete", "namespace", api.namespace, "--wait=false"))
    api.delete(meanwhile)
    api.terminating(slow)
    api.patch(slow, {"spec": {"size": 0}})

    policy = "persistentVolumeReclaimPolicy"
    with Running(api, "restore", "namespace", api.namespace) as command:
        command.says("Set them to Retain now?")
        assert not snapshots.exists()
        command.answer("y")
        command.says("Waiting for Namespace")
        assert api.get(volume)["spec"][policy] == "Retain"
        api.drop_finalizer(slow)
        command.says("objects? [y/N]")
        command.answer("y")
        command.says("Waiting for the claims to be bound")
        freed = api.get(volume)["spec"]
        assert ("uid" in freed["claimRef"], freed[policy]) == (False, "Retain")
        api.patch(volume, {"spec": {"claimRef": {"uid": api.get(claim)["metadata"]["uid"]}}})
        api.patch_status(volume, {"phase": "Bound"})
        assert command.ends() == 0, command.output

    assert_restored(api, scene, originals)
    assert api.get(volume)["spec"][policy] == "Delete"
    assert (api.get(revoked), api.get(meanwhile)) == (None, None)
    assert f"ClusterRoleBinding meanwhile, RoleBinding {api.namespace}/revoked" in command.output
    (file,) = snapshots.glob("*.gz")
    for text in (command.output, gzip.decompress(file.read_bytes()).decode()):
        assert "keys" in text
        assert PASSWORD not in text
        assert ENCODED not in text
    assert "No command or policy" in teardown("restore", "--last").stderr


def test_a_command_that_joins_a_namespaces_deletion_does_not_hide_its_beginning(api, teardown):
    name = api.new_namespace()
    slow = api.create("Shop", "slow", namespace=name, finalizers=[OTHER])
    menu = api.create("ConfigMap", "menu", namespace=name)
    api.delete("Namespace", name)
    api.gone(menu)
    api.terminating(slow)
    with Running(api, "delete", "namespace", name, "--yes") as command:
        command.says("To undo this")
        api.drop_finalizer(slow)
        assert command.ends() == 0, command.output

    from_the_file = teardown("restore", "--last", "--dry-run")
    assert "was already being deleted when the snapshot was saved" in succeeds(from_the_file)
    restore(teardown, "namespace", name)
    assert api.exists("ConfigMap", "menu", namespace=name)
    assert api.exists("Shop", "slow", namespace=name)


def test_it_waits_for_what_the_garbage_collector_takes_after_a_namespace():
    with ControlPlane(controllers=()) as plane, closing(Api(plane)) as api:
        namespace = api.get("Namespace", api.namespace)
        role = api.create("ClusterRole", "owned", owner=namespace)
        api.delete(namespace)

        with Running(api, "restore", "namespace", api.namespace, "--yes") as command:
            command.says("Waiting for Namespace")
            api.request("PUT", f"{api.path(namespace)}/finalize", api.get(namespace) | {"spec": {}})
            command.says("Waiting for the garbage collector to take ClusterRole owned")
            api.delete(role)
            assert command.ends() == 0, command.output

        (owner,) = api.get(role)["metadata"]["ownerReferences"]
        assert owner["uid"] == api.get(namespace)["metadata"]["uid"]


def test_what_went_with_a_namespace_is_not_looked_for_one_by_one(api, teardown, proxy):
    scene = [api.create("Shop", "corner"), api.create("ConfigMap", "menu")]
    api.delete("Namespace", api.namespace)
    api.gone("Namespace", api.namespace)

    restore(teardown, "namespace", api.namespace, "--kubeconfig", proxy.kubeconfig)

    assert all(map(api.get, scene))
    paths = [each.path for each in proxy.requests if each.method == "GET"]
    assert f"/api/v1/namespaces/{api.namespace}" in paths
    assert [each for each in paths if each.endswith(("/corner", "/menu"))] == []


@pytest.mark.parametrize("named", ["the CRD", "an object"])
def test_a_deleted_crd_comes_back_first_and_then_its_objects(api, kubectl, teardown, named):
    crd = api.create_doc(new_crd())
    api.settle_crd(crd)
    kind = f"Widget.{crd['spec']['group']}"
    elsewhere = api.new_namespace()
    scene = [crd, api.create(kind, "a", spec={"n": 1}), api.create(kind, "b", namespace=elsewhere)]
    originals = essences(api, scene)
    api.delete(api.create(kind, "on-purpose"))
    succeeds(kubectl("delete", "-f", "-", stdin=json.dumps(crd)))
    eventually(lambda: not is_discovered(api, crd["spec"]["group"]))

    if named == "the CRD":
        words = "crd", crd["metadata"]["name"]
        assert "until their CRD is restored" in succeeds(teardown("restore", *words, "--dry-run"))
    else:
        words, scene, originals = (kind, "a", "-n", api.namespace), scene[:2], originals[:2]
    created = restore(teardown, *words)["created"]

    assert len(created) == len(scene)
    assert_restored(api, scene, originals)
    assert api.names(kind) == ["a"]


def test_a_namespace_and_a_crd_from_one_file_come_back_with_their_owners(api, kubectl, teardown):
    crd = new_crd()
    crd["spec"]["versions"].append(crd["spec"]["versions"][0] | {"name": "v2", "storage": False})
    api.settle_crd(crd := api.create_doc(crd))
    group, namespace = crd["spec"]["group"], api.get("Namespace", api.namespace)
    widget = api.create_doc(
        manifest("Widget", "a", f"{group}/v1", namespace=api.namespace, spec={"n": 1})
    )
    api.create("Secret", "password", owner=widget)
    succeeds(kubectl("delete", "-f", "-", stdin=yaml.safe_dump_all([namespace, crd])))

    alone = teardown("restore", "ns", api.namespace, "--dry-run")
    assert f"This may lack widgets.{group}" in succeeds(alone)
    restore(teardown, f"ns/{api.namespace}", f"crd/widgets.{group}")

    (owner,) = api.get("Secret", "password")["metadata"]["ownerReferences"]
    restored = api.get(widget)["metadata"]
    assert owner["uid"] == restored["uid"]
    assert [each["apiVersion"] for each in restored["managedFields"]] == [f"{group}/v1"]


def test_helm_can_upgrade_a_release_whose_uninstall_was_undone(api, teardown, tmp_path):
    helm, elsewhere = Helm(api, tmp_path), api.new_namespace()
    templates = config_map("menu"), config_map("far", namespace=elsewhere), deployment("web")
    helm.install("shop", *templates, config_map("dropped"))
    helm.install("shop", *templates)
    scene = [
        api.get("ConfigMap", "menu"),
        api.get("ConfigMap", "far", elsewhere),
        *api.list("Secret"),
    ]
    originals = essences(api, scene)
    helm("uninstall", "shop")
    recent = "--recent", "-n", api.namespace

    refused = teardown("restore", *recent, "--yes")
    assert (refused.returncode, "among 2 deletions" in refused.stderr) == (1, True)
    said = succeeds(teardown("restore", *recent, stdin="1\ny\n"))

    assert f"Helm release {api.namespace}/shop" in said
    assert_restored(api, scene, originals)
    assert (api.names("ConfigMap"), api.names("Deployment")) == (["menu"], ["web"])
    helm.install("shop", *templates, password="new")
    assert api.get(scene[1])["data"] == {"password": "new"}


def test_a_tenant_undoes_a_prune_and_is_sent_to_an_administrator_for_the_rest(
    api, kubectl, teardown
):
    def apply(*documents):
        labelled = [d | {"metadata": d["metadata"] | {"labels": {"set": "a"}}} for d in documents]
        words = "apply", "--prune", "-l", "set=a", "-n", api.namespace, "-f", "-"
        succeeds(kubectl(*words, stdin=yaml.safe_dump_all(labelled)))

    tenant = api.service_account("tenant")
    rules = [rule("*", "*", ""), rule("*", "*", "apps")]
    api.grant(tenant.user, rules, namespace=api.namespace)
    as_tenant = "--kubeconfig", tenant.kubeconfig, "-n", api.namespace
    apply(deployment("stays"), deployment("web"))
    scene = [api.until("Deployment", "web", lambda each: each["status"].get("replicas"))]
    originals = essences(api, scene)
    api.delete(eventually(lambda: api.list("Pod", labels={"app": "stays"}))[0])
    apply(deployment("stays"))
    eventually(lambda: not api.list("Pod", labels={"app": "web"}))

    listed = json.loads(succeeds(teardown("restore", *as_tenant, "-o", "json")))
    assert [each["objects"] for each in listed["history"]["deletions"]] == [3]
    assert "you may not list them" in " ".join(listed["notes"])
    assert list(restore(teardown, "--recent", *as_tenant)["created"]) == ["Deployment web"]
    assert_restored(api, scene, originals)
    again = teardown("restore", "--recent", "--yes", *as_tenant)
    assert (again.returncode, "no recent deletion" in again.stderr) == (1, True)

    for words in (("namespace", "other"), ("--recent", "-n", "other")):
        refused = teardown("restore", *as_tenant, *words, "--yes")
        assert refused.returncode == 1
        assert "An administrator has to run" in refused.stderr
        assert "within 5 minutes" in refused.stderr


def test_the_latest_deletion_wins_and_only_what_is_needed_comes_along(api, teardown):
    here = "-n", api.namespace
    first = api.create("ConfigMap", "menu", data={"life": "1"})
    delete(teardown, "configmap/menu", *here)
    api.delete(api.create("ConfigMap", "menu", data={"life": "2"}))

    said = succeeds(teardown("restore", "cm", "menu", *here, "--yes"))
    assert api.get(first)["data"] == {"life": "2"}
    assert first["metadata"]["uid"] in said
    api.delete(first)
    restore(teardown, "cm/menu", *here, "--uid", first["metadata"]["uid"])
    assert api.get(first)["data"] == {"life": "1"}

    web = deployment("web")
    web["spec"]["template"]["spec"]["volumes"] = [{"name": "a", "configMap": {"name": "menu"}}]
    api.create_doc(web)
    api.create_many("Secret", ["asked-for", "not-asked-for"])
    api.delete("Namespace", api.namespace)
    api.gone("Namespace", api.namespace)
    assert set(restore(teardown, "deploy/web", "secret/asked-for", *here)["created"]) == {
        f"Namespace {api.namespace}",
        "Deployment web",
        "ConfigMap menu",
        "Secret asked-for",
    }


def test_either_store_of_the_history_is_enough_and_a_loss_is_never_silent(api, plane, teardown):
    def make_history(prefix):
        """Lists alone find only an object that lived through more writes than came after it."""
        api.create_many("Lease", [f"{prefix}-{n}" for n in range(200)])

    def deleted_namespace(*, is_long_lived=False):
        name = api.new_namespace()
        menu = api.create("ConfigMap", "menu", namespace=name, data={"price": "1"})
        api.delete(api.create("ConfigMap", "on-purpose", namespace=name))
        shop = api.create("Shop", "corner", namespace=name)
        scene = [api.get("Namespace", name), api.patch(menu, {"data": {"price": "2"}}), shop]
        originals = essences(api, scene)
        if is_long_lived:
            make_history("while-the-namespace-lived")
        api.delete(scene[0])
        return name, scene, originals

    def check(name, scene, originals, *flags):
        assert len(restore(teardown, "namespace", name, *flags)["created"]) == 3
        assert_restored(api, scene, originals)

    deleted = [deleted_namespace(is_long_lived=n == 4) for n in range(5)]
    for name, *_ in deleted:
        api.gone("Namespace", name)
    from_cache, partial_one, from_a_copy, lost = deleted[:4]
    succeeds(teardown("restore", "namespace", from_a_copy[0], "--dry-run"))

    # Only etcd has it, for a caller whose watches fail.
    with closing(Proxy(plane)) as proxy:
        proxy.fail(403, watch=True)
        check(*deleted[4], "--kubeconfig", proxy.kubeconfig)
        unsure = teardown("restore", "ns", "never-made", "--kubeconfig", proxy.kubeconfig)
        assert (unsure.returncode, "because the watch failed" in unsure.stderr) == (1, True)
        proxy.heal()

        # Only the watch cache has it, from the middle of the read on.
        contents = {"path": f"/namespaces/{from_cache[0]}/", "query": "Exact"}
        compaction = proxy.before(lambda _: plane.compact_etcd(), times=1, **contents)
        check(*from_cache, "--kubeconfig", proxy.kubeconfig)
        assert compaction.hits

        proxy.fail(503, path="/shops")
        flags = "--kubeconfig", proxy.kubeconfig
        result = teardown("restore", "ns", partial_one[0], *flags, "--yes", "-o", "json")
        assert (result.returncode, "may lack shops.example.com" in result.stderr) == (1, True)
        assert [each["resource"] for each in json.loads(result.stdout)["unseen"]] == [
            "shops.example.com"
        ]
        assert api.names("ConfigMap", partial_one[0]) == ["menu"]

    # Only etcd has it, and the object was edited before it went.
    edited = api.create("ConfigMap", "edited", data={"price": "1"})
    make_history("while-the-object-lived")
    api.patch(edited, {"data": {"price": "2"}})
    api.delete(edited)
    plane.restart_apiserver()
    restore(teardown, "cm", "edited", "-n", api.namespace)
    assert api.get(edited)["data"] == {"price": "2"}

    gone = teardown("restore", "namespace", lost[0], "--yes")
    assert gone.returncode == 1
    for words in ("no deletion of it", "The server's history", "`teardown delete`"):
        assert words in gone.stderr
    check(*from_a_copy)

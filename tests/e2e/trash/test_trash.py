"""The controller's trash keeps what anyone deletes, for longer than the server's history does."""

import base64
import gzip
import json
import os
from contextlib import closing

import pytest
import yaml

from controller.engine.crds import definitions
from tests.e2e.examples.scenes.hypershift import volume_spec
from tests.harness import Api, eventually
from tests.harness.kinds import TEST_CRDS
from tests.harness.planes import own_cluster
from tests.support.charts import RECORD, Helm, config_map, deployment, new_crd
from tests.support.comparing import assert_restored, essences, restore
from tests.support.props import CLAIM_SPEC

pytestmark = pytest.mark.server
PASSWORD, ENCODED = "hunter2", "aHVudGVyMg"
GAP = "teardown_trash_gap_timestamp_seconds"
MARK, POLICY = "teardown.dev/retained-for-trash", "persistentVolumeReclaimPolicy"


@pytest.fixture
def plane():
    """One for each test. They erase its history, uninstall us, and restart its server, and after a
    few restarts the controller manager waits up to a minute before each attempt to watch again."""
    with own_cluster([*TEST_CRDS, *definitions()]) as admin:
        yield admin.plane


@pytest.fixture
def api(plane):
    with closing(Api(plane)) as api:
        yield api


class Trash:
    """A controller with the trash on, and only the rights that the manifests give it."""

    def __init__(self, api, teardown, start_controller):
        self.api, self._teardown, self._start = api, teardown, start_controller
        self.namespace = api.new_namespace()
        self.flag = f"--snapshot-namespace={self.namespace}"
        self.controller = None

    def start(self, *flags, through=None):
        printed = self._teardown("manifests", *flags).stdout
        documents = list(yaml.safe_load_all(printed))

        def rules(kind):
            return [r for d in documents if d["kind"] == kind for r in d.get("rules", ())]

        account = self.api.service_account("trash", rules("ClusterRole"))
        self.api.grant(account.user, rules("Role"), namespace=self.namespace)
        kubeconfig = through.kubeconfig_for(account.token) if through else account.kubeconfig
        self.controller = self._start(*flags, self.flag, kubeconfig=kubeconfig)
        return self.controller

    def deletions(self):
        """The names of the objects of each deletion, by its target."""
        entries, found = {}, {}
        for secret in self.api.list("Secret", self.namespace):
            if (name := secret["metadata"]["name"]) != "trash-checkpoint":
                entries.setdefault(name.split("-")[1], []).append(secret)
        for parts in entries.values():
            marks = parts[0]["metadata"]["annotations"]
            if int(marks["teardown.dev/trash-parts"]) == len(parts):
                content = b"".join(base64.b64decode(each["data"]["snapshot"]) for each in parts)
                items = iter(json.loads(gzip.decompress(content))["items"])
                for _, target, count, *_ in json.loads(marks["teardown.dev/trash-index"]):
                    names = (next(items)["metadata"]["name"] for _ in range(count))
                    found.setdefault(target, set()).update(names)
        return found

    def has(self, target, *names):
        eventually(lambda: self.deletions()[target] >= set(names), f"the trash to have {target}")

    def is_done_with(self, target):
        """Whether the end of the deletion is stored, and a checkpoint has been written since."""
        ended = checkpoint = 0
        for secret in self.api.list("Secret", self.namespace):
            meta = secret["metadata"]
            rows = json.loads(meta.get("annotations", {}).get("teardown.dev/trash-index", "[]"))
            if meta["name"] == "trash-checkpoint":
                checkpoint = int(meta["resourceVersion"])
            elif any((row[1], row[-1]) == (target, "Ended") for row in rows):
                ended = int(meta["resourceVersion"])
        return 0 < ended < checkpoint


@pytest.fixture
def trash(api, teardown, start_controller):
    trash = Trash(api, teardown, start_controller)
    yield trash
    if trash.controller:
        trash.controller.stop()


def noise(size):
    return base64.b64encode(os.urandom(size)).decode()


def test_it_restores_when_the_history_is_gone_and_a_kill_loses_nothing(
    api, plane, trash, teardown, tmp_path
):
    api.delete(api.create("ConfigMap", "before-the-trash"))
    controller = trash.start("--trash=1h")
    crd = api.create_doc(new_crd())
    api.settle_crd(crd)
    widget = f"Widget.{crd['spec']['group']}"

    def scene_in(name):
        shop = api.create("Shop", "corner", namespace=name, spec={"size": 3})
        return [
            api.get("Namespace", name),
            shop,
            api.create("Order", "first", namespace=name, owner=shop),
            api.create("Secret", "keys", namespace=name, stringData={"key": PASSWORD}),
        ]

    watched, missed = api.new_namespace(), api.new_namespace()
    scenes = {name: scene_in(name) for name in (watched, missed)}
    scenes[watched].append(api.create(widget, "late-kind", namespace=watched))
    large = api.create("Secret", "large", namespace=watched, data={"a": noise(1_000_000)})
    scenes[watched].append(large)
    scenes["crd"] = [crd, api.create(widget, "defined")]
    helm = Helm(api, tmp_path)
    for _ in range(2):
        helm.install("shop", config_map("menu"))
    scenes["release"] = [api.get("ConfigMap", "menu"), *api.list("Secret", labels="owner=helm")]
    originals = {name: essences(api, scene) for name, scene in scenes.items()}

    api.create_doc(deployment("stays"))
    api.delete(eventually(lambda: api.list("Pod"))[0])
    api.delete(api.create("Lease", "lease"))
    api.delete(api.create("Event", "event", involvedObject={"namespace": api.namespace}))
    api.delete(api.create("ConfigMap", "own", namespace=trash.namespace))
    api.delete(api.create("ConfigMap", "on-purpose", namespace=watched))
    api.delete("Namespace", watched)
    api.gone("Namespace", watched)
    trash.has(f"Namespace {watched}", watched, "corner", "first", "keys", "late-kind", "large")
    helm("uninstall", "shop")
    api.delete(crd)
    of_crd = f"CustomResourceDefinition {crd['metadata']['name']}"
    trash.has(of_crd, "defined")
    # The next process could not read the objects of a CRD that has gone, and would say so.
    eventually(lambda: trash.is_done_with(of_crd))

    # The restart empties the server's watch cache, so only etcd has this deletion.
    controller.kill()
    api.delete("Namespace", missed)
    api.gone("Namespace", missed)
    plane.restart_apiserver()
    controller.start()
    trash.has(f"Namespace {missed}", missed, "corner", "first", "keys")
    assert set(trash.deletions()) == {
        *(f"Namespace {watched}", f"Namespace {missed}", of_crd),
        f"ConfigMap {watched}/on-purpose",
        f"Helm release {api.namespace}/shop",
    }

    # The running controller takes up its watches again, and a restart alone is no gap.
    plane.restart_apiserver()
    api.delete(api.create("ConfigMap", "afterwards"))
    trash.has(f"ConfigMap {api.namespace}/afterwards")
    assert controller.metric(GAP) == 0
    logs = controller.logs
    controller.kill()
    api.delete(api.create("ConfigMap", "in-the-gap"))

    plane.compact_etcd()
    plane.restart_apiserver()
    assert teardown("restore", "namespace", watched, "--yes").returncode == 1
    shown = [teardown("restore", trash.flag).stdout]
    assert f"Namespace {missed}" in shown[0]
    of_one = teardown("restore", "-n", watched, trash.flag).stdout
    assert (f"Namespace {watched}" in of_one, missed in of_one) == (True, False)
    restore(teardown, "crd", crd["metadata"]["name"], trash.flag)
    restore(teardown, "secret", "sh.helm.release.v1.shop.v2", "-n", api.namespace, trash.flag)
    restore(teardown, "secret", "keys", "-n", missed, trash.flag)
    assert api.names("Shop", missed) == []
    for name in (watched, missed):
        result = teardown("restore", "namespace", name, "--yes", trash.flag)
        assert (result.returncode, "from the trash" in result.stdout) == (0, True), result.stderr
        shown += [result.stdout, result.stderr]
    for name, scene in scenes.items():
        assert_restored(api, scene, originals[name])
    assert not api.exists("ConfigMap", "on-purpose", namespace=watched)

    controller.start()
    eventually(lambda: controller.metric(GAP), "the gap to be found")
    eventually(
        lambda: "missed" in json.dumps(api.get("Secret", "trash-checkpoint", trash.namespace))
    )
    result = teardown("restore", "cm", "in-the-gap", "-n", api.namespace, "--yes", trash.flag)
    assert (result.returncode, "The trash may lack deletions" in result.stderr) == (1, True)
    assert "The trash may lack deletions" in teardown("restore", trash.flag).stderr
    stored = [each["metadata"] for each in api.list("Secret", trash.namespace)]
    for text in (*shown, logs, controller.logs, controller.get("/metrics")[1], json.dumps(stored)):
        assert PASSWORD not in text
        assert ENCODED not in text

    controller.kill()
    api.delete("Secret", "trash-checkpoint", trash.namespace)
    controller.start()
    eventually(lambda: api.exists("Secret", "trash-checkpoint", trash.namespace))
    assert "its checkpoint was deleted" in teardown("restore", trash.flag).stderr


def test_a_flood_evicts_only_its_own_namespace_and_a_full_trash_refuses(api, trash, teardown):
    controller = trash.start("--trash=1h", "--trash-size=400Ki")

    def lose(namespace, count, size=30_000):
        for n in range(count):
            data = {"a": noise(size)}
            api.delete(api.create("ConfigMap", f"map-{n}", namespace=namespace, data=data))

    def dropped(reason):
        return controller.metric("teardown_trash_dropped_total", reason=reason)

    quiet, noisy = api.new_namespace(), api.new_namespace()
    lose(quiet, 1)
    trash.has(f"ConfigMap {quiet}/map-0")
    lose(noisy, 20)
    trash.has(f"ConfigMap {noisy}/map-19")
    assert f"ConfigMap {noisy}/map-0" not in trash.deletions()
    assert (dropped("evicted") > 0, dropped("refused")) == (True, 0)

    # A deletion whose beginning fits, and whose rest does not, is never passed off as whole.
    owner = api.create("ConfigMap", "owner")
    api.delete(owner)
    trash.has(f"ConfigMap {api.namespace}/owner")
    api.create("ConfigMap", "huge", owner=owner, data={"a": noise(300_000)})
    eventually(lambda: dropped("refused"))

    # Nor is one whose end the controller has missed.
    cut_short = api.new_namespace()
    slow = api.create("Shop", "slow", namespace=cut_short, finalizers=["example.com/slow"])
    api.delete("Namespace", cut_short)
    trash.has(f"Namespace {cut_short}", "slow")

    kept = set(trash.deletions())
    for _ in range(4):
        lose(api.new_namespace(), 1, size=90_000)
    eventually(lambda: dropped("refused") > 1)
    assert set(trash.deletions()) >= kept >= {f"ConfigMap {quiet}/map-0"}
    assert controller.metric("teardown_trash_bytes") <= 400 << 10
    controller.kill()
    api.drop_finalizer(slow)
    api.gone("Namespace", cut_short)
    api.plane.compact_etcd()
    api.plane.restart_apiserver()
    result = teardown("restore", "cm", "owner", "-n", api.namespace, "--yes", trash.flag)
    assert (result.returncode, "no room" in result.stderr) == (1, True), result.stderr
    assert api.names("ConfigMap") == ["owner"]
    result = teardown("restore", "namespace", cut_short, "--yes", trash.flag)
    assert (result.returncode, "not seen the end" in result.stderr) == (1, True), result.stderr
    controller.start()


def test_a_rejected_entry_holds_up_no_other_and_is_saved_once_it_is_accepted(api, trash, proxy):
    controller = trash.start("--trash=1h", through=proxy)
    unwelcome = api.new_namespace()
    api.create("ConfigMap", "menu", namespace=unwelcome)

    def is_its_entry(request):
        return request.json["metadata"]["name"].endswith(unwelcome)

    with proxy.fail(403, method="POST", path="/secrets$", where=is_its_entry) as rejection:
        api.delete("Namespace", unwelcome)
        api.gone("Namespace", unwelcome)
        rejection.wait()
        api.delete(api.create("ConfigMap", "other"))
        trash.has(f"ConfigMap {api.namespace}/other")
        eventually(lambda: controller.metric("teardown_trash_failing") == 1)
        controller.kill()
        hits = len(rejection.hits)
        controller.start()
        rejection.wait(hits + 1)
    trash.has(f"Namespace {unwelcome}", unwelcome, "menu")
    eventually(lambda: controller.metric("teardown_trash_failing") == 0)


def test_an_uninstall_is_one_deletion_although_its_record_is_slow_to_read(
    api, trash, proxy, tmp_path
):
    trash.start("--trash=1h", through=proxy)
    helm = Helm(api, tmp_path)
    helm.install("shop", config_map("menu"))
    api.delete(api.create("ConfigMap", "first"))
    trash.has(f"ConfigMap {api.namespace}/first")

    proxy.delay(4, path=f"/{api.namespace}/secrets$", query="Exact")
    helm("uninstall", "shop")

    trash.has(f"Helm release {api.namespace}/shop", RECORD)
    eventually(lambda: any("menu" in names for names in trash.deletions().values()))
    assert "menu" in trash.deletions()[f"Helm release {api.namespace}/shop"]


def test_more_than_it_may_hold_in_memory_is_read_from_either_store_of_the_history(
    api, plane, trash
):
    controller = trash.start("--trash=1h")
    names = [f"map-{n}" for n in range(60)]
    flooded, emptied, listed = (api.new_namespace() for _ in range(3))
    api.create_many("ConfigMap", names, namespace=flooded)
    api.create_many("Secret", names, namespace=emptied, stringData={"a": "x" * 100_000})
    separate = api.create_many("ConfigMap", names, namespace=listed)
    api.delete("Namespace", flooded)
    trash.has(f"Namespace {flooded}", *names)
    # From a checkpoint that is older than the objects, lists could miss them.
    eventually(lambda: trash.is_done_with(f"Namespace {flooded}"))

    controller.kill()
    api.delete("Namespace", emptied)
    api.gone("Namespace", emptied)
    for each in separate[:20]:
        api.delete(each)
    plane.restart_apiserver()
    for each in separate[20:]:
        api.delete(each)
    controller.start()
    trash.has(f"Namespace {emptied}", *names)
    eventually(lambda: set(trash.deletions()) >= {f"ConfigMap {listed}/{n}" for n in names})
    assert controller.metric(GAP) == 0


def bound_volume(api, name):
    claim = api.create("PersistentVolumeClaim", name, spec=CLAIM_SPEC | {"volumeName": name})
    holder = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    volume = api.create("PersistentVolume", name, spec=volume_spec("Delete") | {"claimRef": holder})
    api.patch_status(volume, {"phase": "Bound"})
    api.until(volume, lambda live: state(live) == ("Retain", True))
    return claim, volume


def release(api, claim, volume):
    api.delete(claim)
    api.patch_status(volume, {"phase": "Released"})


def state(volume):
    return volume["spec"][POLICY], MARK in volume["metadata"].get("annotations", {})


def test_entries_and_volumes_expire_but_not_a_volume_that_somebody_keeps(api, trash, teardown):
    controller = trash.start("--trash=3s", "--trash-volumes")
    names = "expires", "by-flag", "by-mark", "by-manager"
    (claim, expires), *kept = (bound_volume(api, name) for name in names)

    refused = teardown("delete", "namespace", api.namespace, "--yes")
    assert (refused.returncode != 0, "data-loss" in refused.stdout + refused.stderr) == (True, True)
    flags = "--keep-volumes", "--yes", "--timeout=1s"
    teardown("delete", "pvc", "by-flag", "-n", api.namespace, *flags)
    api.annotate(kept[1][1], {"teardown.dev/keep": "true"})
    head = {"apiVersion": "v1", "kind": "PersistentVolume", "metadata": {"name": "by-manager"}}
    api.apply(head | {"spec": {POLICY: "Retain"}})
    for _, volume in kept:
        api.until(volume, lambda live: state(live) == ("Retain", False))
        api.patch_status(volume, {"phase": "Released"})
    release(api, claim, expires)
    api.until(expires, lambda live: state(live) == ("Delete", False))
    assert [state(api.get(volume)) for _, volume in kept] == [("Retain", False)] * 3

    api.delete(api.create("ConfigMap", "brief"))
    eventually(lambda: controller.metric("teardown_trash_saved_objects_total"))
    eventually(lambda: api.names("Secret", trash.namespace) == ["trash-checkpoint"])


def test_uninstall_says_what_it_discards_and_leaves_released_volumes(api, trash, teardown):
    trash.start("--trash=1h", "--trash-volumes")
    _, bound = bound_volume(api, "in-use")
    claim, released = bound_volume(api, "released")
    release(api, claim, released)
    api.delete(api.create("ConfigMap", "menu"))
    trash.has(f"ConfigMap {api.namespace}/menu")

    result = teardown("uninstall", "--yes")
    assert result.returncode == 0, result.stdout + result.stderr
    assert "discard with it the deletions of" in result.stdout
    assert "Left: PersistentVolume released, which stays retained" in result.stdout
    assert [state(api.get(each)) for each in (bound, released)] == [
        ("Delete", False),
        ("Retain", False),
    ]
    assert api.names("Secret", trash.namespace) == []

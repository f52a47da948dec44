"""A saved object is never lost, and nothing is deleted that could not be saved."""

import asyncio
import gzip
import json
import os

import pytest

from controller.engine.reader import GraphReader
from controller.kube.resources import CONFIG_MAPS
from controller.ops.snapshots import Saver
from tests.harness import rule
from tests.harness.processes import TEARDOWN, run
from tests.support.comparing import assert_restored, delete, essences, restore
from tests.support.connecting import connect
from tests.support.props import CLAIM_SPEC
from tests.support.staging import OTHER, Running


async def config_maps(cluster, namespace):
    return await GraphReader(cluster, [CONFIG_MAPS]).ask(lambda graph: graph.everything(namespace))


def test_a_rerun_or_a_late_answer_keeps_what_went_since_its_plan(api, teardown, snapshots):
    ours = {"labels": {"app": "a"}}
    slow = api.create("Shop", "slow", finalizers=[OTHER], spec={"size": 1}, **ours)
    menu = api.create("ConfigMap", "menu", data={"price": "1"}, **ours)
    keys = api.create("Secret", "keys", stringData={"k": "v"}, **ours)
    words = "delete", "shops,configmaps,secrets", "-l", "app=a", "-n", api.namespace

    with Running(api, *words) as late:
        late.says("[y/N]")
        originals = essences(api, [slow, menu, keys])
        with Running(api, *words, "--yes"):
            api.terminating(slow)
        api.patch(slow, {"spec": {"size": 0}})  # As an operator's finalizer might.
        with Running(api, *words) as rerun:
            rerun.says("[y/N]")
            api.drop_finalizer(slow)
            api.patch(menu, {"data": {"price": "2"}})
            originals[1]["data"] = {"price": "2"}
            rerun.answer("y")
            assert rerun.ends() == 0, rerun.output
        late.answer("y")
        assert late.ends() == 0, late.output

    (file,) = snapshots.iterdir()
    assert len(json.loads(gzip.decompress(file.read_bytes()))["items"]) == 3
    restore(teardown, "--last")
    assert_restored(api, [slow, menu, keys], originals)


def test_a_command_that_is_overtaken_while_it_saves_adds_to_the_other_one(api, proxy, teardown):
    maps = api.create_many("ConfigMap", [f"map-{n}" for n in range(40)], labels={"app": "a"})
    originals = essences(api, maps)
    target = "configmaps", "-l", "app=a", "-n", api.namespace

    with (
        proxy.hold(path="/configmaps", query="continue=") as held,
        Running(api, "delete", *target, "--yes", kubeconfig=proxy.kubeconfig) as slow,
    ):
        held.wait()  # It has read the first page, with map-0 as it was.
        api.patch(maps[0], {"data": {"edited": "later"}})
        originals[0]["data"] = {"edited": "later"}
        delete(teardown, *target)
        held.release()
        assert slow.ends() == 0, slow.output

    restore(teardown, "--last")
    assert_restored(api, maps, originals)


async def test_only_what_has_changed_is_read_again_and_its_version_is_returned(api, proxy):
    names = "same", "edited", "also-edited", "ending", "gone"
    api.create_many("ConfigMap", names, data={"state": "planned"})
    saver = Saver()
    saver.prepare([])

    async with connect(proxy.kubeconfig) as cluster:
        path = await saver.save(cluster.client, "maps", await config_maps(cluster, api.namespace))
        api.patch("ConfigMap", "ending", {"metadata": {"finalizers": [OTHER]}})
        api.delete("ConfigMap", "ending")
        for name in names[1:]:
            api.patch("ConfigMap", name, {"data": {"state": "later"}})
        current = await config_maps(cluster, api.namespace)
        api.delete("ConfigMap", "gone")
        proxy.clear()
        answers = await asyncio.gather(
            *(saver.save_changed(cluster.client, "maps", [each]) for each in current)
        )

    assert sorted(each.path.rpartition("/")[2] for each in proxy.requests) == [
        "also-edited",
        "edited",
        "gone",
    ]
    assert {uid: version for each in answers for uid, version in each.items()} == {
        each["metadata"]["uid"]: each["metadata"]["resourceVersion"]
        for each in api.list("ConfigMap")
    }
    saved = json.loads(gzip.decompress(path.read_bytes()))["items"]
    assert sorted((each["metadata"]["name"], each["data"]["state"]) for each in saved) == sorted(
        (name, "later" if "edited" in name else "planned") for name in names
    )


@pytest.mark.parametrize("command", ["delete", "fix"])
def test_nothing_is_changed_if_the_snapshot_cannot_be_saved(api, teardown, tmp_path, command):
    big = api.create("ConfigMap", "big", data={"a": os.urandom(20_000).hex()}, finalizers=[OTHER])
    words = command, "configmap", "big", "-n", api.namespace, "--yes"
    if command == "fix":
        api.delete(big)
        words += "--finalizer", OTHER
    else:
        api.drop_finalizer(big)
    before = api.get(big)
    (no_directory := tmp_path / "file").touch()
    # A limit on the size of files fails a write halfway, as a full disk does.
    on_a_full_disk = "sh", "-c", 'ulimit -f 8 && exec "$@"', "sh", *TEARDOWN

    for refused, cause in (
        (teardown(*words, env={"XDG_STATE_HOME": no_directory}), "Not a directory"),
        (run(on_a_full_disk, api.plane, *words, env={"PYTHONDONTWRITEBYTECODE": 1}), "too large"),
    ):
        assert refused.returncode == 1
        assert f"{cause}. Nothing was deleted" in refused.stderr
        assert "--no-snapshot" in refused.stderr
        assert api.get(big) == before

    assert teardown(*words, "--no-snapshot", env={"XDG_STATE_HOME": no_directory}).returncode == 0
    assert api.get(big) is None


def test_the_restore_of_a_namespace_is_not_whole_if_a_kind_could_not_be_saved(api, teardown):
    tenant, name = api.service_account("tenant"), api.new_namespace()
    api.grant(tenant.user, [rule("get list watch delete", "namespaces configmaps")])
    api.create("ConfigMap", "menu", namespace=name)
    api.create("Secret", "keys", namespace=name)
    delete(teardown, "namespace", name, "--allow", "all", "--kubeconfig", tenant.kubeconfig)

    for words in (["--last"], ["namespace", name]):
        result = teardown("restore", *words, "--yes", "-o", "json")
        assert (result.returncode, "may lack" in result.stderr) == (1, True), result.stderr
        assert "secrets" in {each["resource"] for each in json.loads(result.stdout)["unseen"]}
    assert api.names("ConfigMap", name) == ["menu"]


def test_what_is_deleted_on_purpose_after_a_run_was_killed_stays_deleted(api, teardown):
    name = api.new_namespace()
    slow = api.create("Shop", "slow", namespace=name, finalizers=[OTHER])
    revoked = api.create("Secret", "revoked", namespace=name)
    api.create("ConfigMap", "menu", namespace=name)
    api.create("ConfigMap", "owned", namespace=name, owner=slow)

    def planned(*words):
        result = teardown("restore", *words, "--dry-run", "-o", "json")
        assert result.returncode == 0, result.stderr
        return {each["name"] for each in json.loads(result.stdout)["planned"]} - {"default"}

    with Running(api, "delete", "namespace", name, "--yes"):
        api.terminating(slow)
    api.drop_finalizer(slow)
    api.gone("ConfigMap", "owned", namespace=name)
    api.delete(revoked)
    assert planned("--last") == {"slow", "owned"}

    delete(teardown, "namespace", name)
    assert planned("--last") == planned("namespace", name) == {name, "slow", "owned", "menu"}
    assert "revoked" in teardown("restore", "--last", "--dry-run").stdout
    assert planned("secret", "revoked", "-n", name) == {name, "revoked"}


def test_a_run_that_another_tool_finishes_adds_only_what_it_deleted(api, teardown):
    name = api.new_namespace()
    slow = api.create("Shop", "slow", namespace=name, finalizers=[OTHER])
    revoked = api.create("Secret", "revoked", namespace=name)
    api.create("ConfigMap", "menu", namespace=name)
    with Running(api, "delete", "namespace", name, "--yes"):
        api.terminating(slow)
    api.drop_finalizer(slow)
    api.delete(revoked)
    api.delete("Namespace", name)
    api.gone("Namespace", name)

    restore(teardown, "namespace", name)

    assert [api.names(kind, name) for kind in ("Shop", "Secret")] == [["slow"], []]
    assert "menu" in api.names("ConfigMap", name)


def test_what_an_operator_deletes_during_a_run_that_stops_short_is_restored(api, teardown, proxy):
    name = api.new_namespace()
    api.create("Shop", "slow", namespace=name, finalizers=[OTHER])
    password = api.create("Secret", "password", namespace=name)
    revoked = api.create("Secret", "revoked", namespace=name)
    api.create("ConfigMap", "menu", namespace=name)
    proxy.before(
        lambda _: api.delete(password),
        method="DELETE",
        path="/shops/slow",
        where=lambda request: "dryRun" not in f"{request.query}{request.body}",
        times=1,
    )
    words = "delete", "namespace", name, "--yes", "--timeout=1ms", "--kubeconfig", proxy.kubeconfig

    assert teardown(*words).returncode == 3
    api.delete(revoked)
    api.drop_finalizer(api.get("Shop", "slow", namespace=name))

    restore(teardown, "--last")
    assert api.names("Secret", name) == ["password"]


def test_an_object_comes_back_with_the_owner_that_went_before_it(api, teardown):
    ours = {"labels": {"app": "a"}}
    shop = api.create("Shop", "first", **ours)
    slow = api.create("Shop", "slow", finalizers=[OTHER], **ours)
    menu = api.create("ConfigMap", "menu", **ours)
    references = [
        {key: each[key] for key in ("apiVersion", "kind")}
        | {key: each["metadata"][key] for key in ("name", "uid")}
        for each in (shop, menu)
    ]
    owned = [
        api.patch(api.create(kind, "owned"), {"metadata": {"ownerReferences": references}})
        for kind in ("Secret", "ConfigMap")
    ]
    originals = essences(api, owned)

    target = "shops,configmaps", "-l", "app=a", "-n", api.namespace
    with Running(api, "delete", *target, "--yes") as command:
        for each in owned:
            api.until(each, lambda live: len(live["metadata"]["ownerReferences"]) == 1)
        api.terminating(slow)
        api.drop_finalizer(slow)
        assert command.ends() == 0, command.output

    restore(teardown, "--last")
    assert_restored(api, owned, originals)
    api.made += [api.get(each) for each in (shop, slow, menu)]


def test_a_job_that_was_made_by_hand_from_a_cron_job_comes_back(api, kubectl, teardown):
    for words in (
        ("cronjob", "nightly", "--image=none", "--schedule=0 0 * * *"),
        ("job", "once", "--from=cronjob/nightly"),
    ):
        assert kubectl("create", *words, "-n", api.namespace).returncode == 0
    api.made.append(api.get("CronJob", "nightly"))
    assert api.get("Job", "once")["metadata"]["ownerReferences"][0]["controller"]
    delete(teardown, "job", "once", "-n", api.namespace)

    assert list(restore(teardown, "--last")["created"]) == ["Job once"]


def test_a_claim_that_is_created_during_the_restore_is_not_taken_for_the_saved_one(
    api, proxy, teardown
):
    api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC | {"volumeName": "disk"})
    delete(teardown, "pvc", "data", "-n", api.namespace, "--allow", "all")
    proxy.before(
        lambda _: api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC),
        method="POST",
        path="/persistentvolumeclaims$",
        times=1,
    )

    notes = restore(teardown, "--last", "--kubeconfig", proxy.kubeconfig, code=1)
    assert "a new claim has its name" in notes["existing"]["PersistentVolumeClaim data"]

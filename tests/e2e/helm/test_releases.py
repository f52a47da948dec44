"""`plan --helm` and `delete --helm`, on releases that the real Helm has installed."""

import base64
import gzip
import json
import re

import pytest

from tests.harness import rule
from tests.harness.kinds import definition
from tests.support.charts import (
    KEEP,
    PASSWORD,
    RECORD,
    Helm,
    config_map,
    deployment,
    end_job,
    hook,
    job,
    manifest,
    new_crd,
    rewrite_record,
)
from tests.support.comparing import assert_restored, essences, restore
from tests.support.props import CLAIM_SPEC
from tests.support.scanning import scan, verdicts
from tests.support.staging import OTHER, Running


def notes(objects):
    return {each["name"]: each["note"] for each in objects}


def direct(plan):
    return [each["name"] for layer in plan["layers"] for each in layer]


@pytest.mark.parametrize("major", [3, 4])
def test_a_release_goes_in_order_comes_back_and_can_be_upgraded(
    api, tmp_path, on_release, teardown, witness, major
):
    helm, crd = Helm(api, tmp_path, major), new_crd()
    widget = manifest("Widget", "own", f"{crd['spec']['group']}/v1", spec={"size": 1})
    templates = [deployment("operator"), config_map("settings"), widget]
    spared = [config_map("kept", annotations=KEEP), config_map("taken")]
    helm.install("shop", *templates, *spared, crds=[crd])
    api.annotate("ConfigMap", "taken", {"meta.helm.sh/release-name": "other"})
    foreign = api.create(f"Widget.{crd['spec']['group']}", "foreign")
    api.until("Deployment", "operator", lambda each: each["status"].get("replicas"))
    scene = [api.get(each) for each in (crd, foreign, *templates)]
    originals, record = essences(api, scene), api.get("Secret", RECORD)

    assert "--with-crds" in notes(on_release("plan")["kept"])[crd["metadata"]["name"]]
    plan = on_release("plan", "--with-crds")
    seen = witness(f"Widget.{crd['spec']['group']}", "Deployment", "ConfigMap", "Secret")
    report = on_release("delete", "--with-crds", "--yes")

    assert set(notes(report["deleted"])) == {*direct(plan), *notes(plan["goesAlong"])}
    assert set(notes(report["kept"])) == {"kept", "taken"}
    seen.assert_order(scene[1::3], scene[2], scene[3], record)
    assert api.get(crd) is None
    assert api.names("Pod") == api.names("Secret") == []
    assert helm("list", "--short") == ""

    restore(teardown, "--last")
    assert_restored(api, scene, originals)
    assert helm("list", "--short").split() == ["shop"]
    leaks = verdicts(scan(api.plane, "-n", api.namespace))
    # This one names a release that never existed.
    assert [name for name in leaks if "ReleaseGone" in leaks[name]] == ["ConfigMap taken"]
    helm.install("shop", *templates, password="changed")
    assert api.get("ConfigMap", "settings")["data"] == {"password": "changed"}


def test_hooks_run_by_weight_and_a_kill_or_a_failure_is_resumed(api, helm, on_release, snapshots):
    helm.install(
        "shop",
        config_map("settings"),
        job("backup", hook("pre-delete", 5, "hook-succeeded")),
        config_map("script", annotations=hook("pre-delete", -5)),
        job("notify", hook("post-delete")),
    )
    words = "delete", "--helm", "shop", "-n", api.namespace, "--yes"
    hooks = [(each["event"], each["object"]["name"]) for each in on_release("plan")["hooks"]]
    assert hooks == [("pre-delete", "script"), ("pre-delete", "backup"), ("post-delete", "notify")]

    with Running(api, *words, "--timeout", "1s") as first:
        assert first.ends() == 1
        assert "has not finished within --timeout" in first.output
    drawn = re.findall(r"── (\S+ hook|Layer \d)", first.output)
    assert drawn == [*["pre-delete hook"] * 2, "Layer 1", "post-delete hook", "Layer 2"]
    with Running(api, *words) as killed:
        killed.says("Waiting for Job")
    backup = api.get("Job", "backup")
    assert api.exists("ConfigMap", "script")
    assert api.exists("ConfigMap", "settings")

    with Running(api, *words) as failing:
        failing.says("Waiting for Job")
        assert api.exists(backup)
        end_job(api, "backup")
        end_job(api, "notify", succeeded=False)
        assert failing.ends() == 1
        assert "--no-hooks" in failing.output
    failed = api.get("Job", "notify")
    assert api.names("Job") == ["notify"]
    assert not api.exists("ConfigMap", "settings")
    assert api.exists("Secret", RECORD)

    api.annotate("Job", "notify", {"teardown.dev/keep": "true"})
    with Running(api, *words) as refused:
        assert refused.ends() == 1
        assert "marked to be kept" in refused.output
    assert api.exists(failed)
    api.annotate("Job", "notify", {"teardown.dev/keep": None})

    with Running(api, *words) as last:
        last.says("/notify to succeed")  # It may first say that it waits for the failed Job to go.
        assert not api.exists(failed)
        end_job(api, "notify")
        assert last.ends() == 0
    assert (api.names("Job"), api.names("Secret")) == (["notify"], [])
    (file,) = snapshots.iterdir()
    saved = json.loads(gzip.decompress(file.read_bytes()))["items"]
    assert {each["metadata"]["name"] for each in saved} == {"settings", RECORD}


def test_a_record_cannot_reach_past_its_namespace(api, helm, on_release):
    elsewhere = api.new_namespace()
    abroad = config_map("abroad", namespace=elsewhere, annotations=hook("pre-delete"))
    helm.install("shop", config_map("theirs", namespace=elsewhere), config_map("ours"), abroad)
    moved = {"meta.helm.sh/release-namespace": elsewhere}
    theirs = api.annotate("ConfigMap", "theirs", moved, namespace=elsewhere)

    assert [each["reason"] for each in on_release("plan")["holds"]] == ["UntrustedHook"]
    assert on_release("delete", "--yes", code=1)["deleted"] == []
    assert on_release("plan", "--no-hooks", "--strict")["hooks"] == []
    assert not api.exists(abroad)

    report = on_release("delete", "--yes", "--trust-hooks")
    assert set(notes(report["deleted"])) == {"ours", RECORD}
    assert api.exists(theirs)
    assert api.exists(abroad)


def test_a_hook_replaces_no_kept_object_and_an_unreadable_object_keeps_the_record(
    api, helm, on_release
):
    script = config_map("script", annotations=hook("pre-install,pre-delete"))
    helm.install("shop", script, config_map("first"), config_map("second"))
    api.annotate("ConfigMap", "script", {"teardown.dev/keep": "true"})
    user = api.service_account("user")
    api.grant(user.user, [rule("*", "secrets")], namespace=api.namespace)

    (hold,) = on_release("plan")["holds"]
    assert "not replaced because it is marked to be kept" in hold["message"]
    report = on_release("delete", "--no-hooks", "--yes", "--kubeconfig", user.kubeconfig, code=1)
    assert api.exists("Secret", RECORD)
    assert set(notes(report["kept"])) == {"first", "second"}


def test_a_crd_that_others_depend_on_is_kept(api, helm, on_release):
    shared, used, templated = new_crd("Gadget"), new_crd("Gizmo"), new_crd("Widget")
    helm.install("shop", templated, crds=[shared, used])
    gizmo = manifest("Gizmo", "theirs", f"{used['spec']['group']}/v1")
    helm.install("other", gizmo, crds=[shared], namespace=api.new_namespace())
    api.made.append(api.get(templated))
    api.settle_crd(templated)  # Helm waits only for the CRDs in crds/.
    api.create(f"Widget.{templated['spec']['group']}", "by-hand")
    shared, used, templated = (each["metadata"]["name"] for each in (shared, used, templated))

    assert "did not make" in notes(on_release("plan")["kept"])[templated]
    plan = on_release("plan", "--with-crds")
    assert direct(plan) == ["by-hand", templated, RECORD]
    assert notes(plan["kept"])[shared].endswith("/other ships it too")
    assert notes(plan["kept"])[used].startswith("it has objects of Helm release")

    admin = api.service_account("admin", [rule("*", "customresourcedefinitions", "*")])
    api.grant(admin.user, [rule("*", "*", "*")], namespace=api.namespace)
    limited = on_release("plan", "--with-crds", "--kubeconfig", admin.kubeconfig)
    assert "cannot be listed" in notes(limited["kept"])[templated]


def test_a_failed_upgrade_in_config_maps_is_deleted_whole_and_its_values_are_encrypted(
    api, helm, on_release, teardown, snapshots
):
    driver = {"HELM_DRIVER": "configmap"}
    old, new = (manifest("Secret", name, stringData={"a": PASSWORD}) for name in ("old", "new"))
    helm.install("shop", old, env=driver)
    helm.install("shop", new, manifest("Service", "Invalid"), env=driver, fails=True)
    stored = api.get("ConfigMap", RECORD)["data"]["release"]
    held = api.patch("Secret", "new", {"metadata": {"finalizers": [OTHER]}})

    on_release("delete", "--yes", "--timeout", "1s", code=3)
    assert len(api.names("ConfigMap", labels="owner=helm")) == 2
    api.drop_finalizer(held)
    on_release("delete", "--yes")

    assert api.names("Secret") == api.names("ConfigMap", labels="owner=helm") == []
    (file,) = snapshots.iterdir()
    saved = gzip.decompress(file.read_bytes())
    assert stored[:60].encode() not in saved
    assert base64.b64encode(PASSWORD.encode()) not in saved
    assert "does not exist" in on_release("plan", code=1)

    restore(teardown, "--last")
    assert api.get("ConfigMap", RECORD)["data"]["release"] == stored


def test_flux_is_warned_of_and_a_damaged_record_deletes_nothing(api, helm, on_release):
    helm.install("shop", config_map("settings"))
    api.install_crd(definition("HelmRelease", group="helm.toolkit.fluxcd.io", version="v2"))
    api.create("HelmRelease", "shop", spec={}, status={"storageNamespace": api.namespace})
    flux_marks = {"name": "shop", "namespace": api.namespace}
    labels = {f"helm.toolkit.fluxcd.io/{key}": value for key, value in flux_marks.items()}
    api.patch("ConfigMap", "settings", {"metadata": {"labels": labels}})
    api.annotate("ConfigMap", "settings", {"argocd.argoproj.io/tracking-id": "store:/ConfigMap:x"})

    flux, argo = on_release("plan")["warnings"]
    assert f"HelmRelease {api.namespace}/shop" in flux
    assert "Application store" in argo

    api.patch("Secret", RECORD, {"stringData": {"release": PASSWORD}})
    assert "not in the format that Helm" in on_release("delete", "--yes", code=1)
    assert api.exists("ConfigMap", "settings")


def test_a_record_in_another_namespace_goes_with_its_release_or_not_at_all(api, helm, teardown):
    storage, elsewhere = api.new_namespace(), api.new_namespace()
    ingress = manifest(
        "Ingress",
        "web",
        "networking.k8s.io/v1",
        spec={"defaultBackend": {"service": {"name": "web", "port": {"number": 80}}}},
    )
    helm.install("shop", config_map("settings"), ingress)

    def age(release):
        release["manifest"] = release["manifest"].replace(
            ingress["apiVersion"], "extensions/v1beta1"
        )

    rewrite_record(api, age, to=storage)
    words = "delete", "--helm", "shop", "--yes", "-n"
    flags = f"-n {api.namespace} --storage-namespace {storage}"
    for wrong in (
        [storage],
        [api.namespace, "--purge"],
        [elsewhere, "--storage-namespace", storage],
    ):
        refused = teardown(*words, *wrong)
        assert (refused.returncode, flags in refused.stderr) == (1, True), refused.stderr
    assert api.exists("Secret", RECORD, namespace=storage)
    assert api.exists("ConfigMap", "settings")

    purge = teardown("plan", "--helm", "shop", "--purge", *flags.split(), "-o", "json")
    planned = [each for layer in json.loads(purge.stdout)["layers"] for each in layer]
    assert [each["name"] for each in planned if each["kind"] == "Namespace"] == [api.namespace]

    result = teardown(*words[:-1], *flags.split())
    assert result.returncode == 0, result.stderr
    assert not api.exists("Secret", RECORD, namespace=storage)
    assert not api.exists("ConfigMap", "settings")
    assert api.names("Ingress") == []


def test_with_crds_takes_those_with_a_keep_policy_and_names_those_of_subcharts(
    api, helm, on_release
):
    by_policy, marked, of_subchart, by_hand = (new_crd() for _ in range(4))
    for crd in (by_policy, marked):
        crd["metadata"]["annotations"] = dict(KEEP)
    api.install_crd(by_hand)
    helm.install("shop", by_policy, marked, subchart_crds=[of_subchart])
    api.made += [
        api.get(by_policy),
        api.annotate(marked, {"kapp.k14s.io/delete-strategy": "orphan"}),
    ]

    assert direct(on_release("plan")) == [RECORD]
    (warning,) = on_release("plan", "--with-crds")["warnings"]
    assert warning.endswith(f"`teardown delete crd {of_subchart['metadata']['name']}`.")
    on_release("delete", "--with-crds", "--yes")
    assert [api.exists(each) for each in (by_policy, marked, of_subchart)] == [False, True, True]


@pytest.mark.parametrize(("major", "driver"), [(3, "secret"), (4, "configmap")])
def test_helm_rolls_back_a_release_whose_history_was_kept(api, tmp_path, teardown, major, driver):
    helm, env = Helm(api, tmp_path, major), {"HELM_DRIVER": driver}
    helm.install("shop", config_map("settings"), env=env)
    helm.install("shop", config_map("settings"), manifest("Service", "Bad"), env=env, fails=True)

    words = "--helm", "shop", "-n", api.namespace, "--keep-history", "--description", "On leave"
    result = teardown("delete", *words, "--yes", env=env)

    assert result.returncode == 0, result.stderr
    assert not api.exists("ConfigMap", "settings")
    history = json.loads(helm("history", "shop", "-o", "json", env=env))
    assert [each["status"] for each in history] == ["superseded", "uninstalled"]
    assert history[-1]["description"] == "On leave"
    helm("rollback", "shop", "1", env=env)
    assert api.get("ConfigMap", "settings")["data"] == {"password": PASSWORD}


def test_a_claim_that_is_a_hook_of_both_events_keeps_its_data_between_them(api, helm, on_release):
    both = hook("pre-delete,post-delete")
    helm.install(
        "shop", manifest("PersistentVolumeClaim", "backup", annotations=both, spec=CLAIM_SPEC)
    )
    with Running(api, "delete", "--helm", "shop", "-n", api.namespace, "--yes") as command:
        assert command.ends() == 0, command.output

    assert command.output.count("Created PersistentVolumeClaim") == 1
    assert "Updated PersistentVolumeClaim" in command.output

"""`--yes` accepts a plan, but none of its harms."""

import json

import pytest

from tests.e2e.delete.test_delete_sets import is_untouched, manifests, names
from tests.e2e.delete.test_forecast import deployment, mounting
from tests.e2e.examples.scenes.hypershift import volume_spec
from tests.harness import rule
from tests.harness.objects import unique
from tests.support.props import CLAIM_SPEC, CONTAINERS
from tests.support.staging import OTHER, Running

OLD = {"app": "old"}


@pytest.fixture
def run(teardown):
    def run(*words, code=0, **options):
        result = teardown(*words, **options)
        assert result.returncode == code, result.stdout + result.stderr
        return json.loads(result.stdout) if "json" in words else result.stdout + result.stderr

    return run


def harms(plan):
    return [(each["harm"], each["object"]["name"]) for each in plan["harms"]]


def bound_claim(api, name, reclaim="Delete", **fields):
    volume = unique(name)
    spec = CLAIM_SPEC | {"volumeName": volume}
    claim = api.create("PersistentVolumeClaim", name, spec=spec, **fields)
    reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    api.create("PersistentVolume", volume, spec=volume_spec(reclaim) | {"claimRef": reference})
    return claim, volume


def test_data_is_lost_only_if_that_is_allowed_or_its_claim_is_named(api, run):
    name = api.new_namespace()
    claim, disk = bound_claim(api, "orders", namespace=name, labels=OLD)
    bound_claim(api, "archive", "Retain", namespace=name)
    pod = api.create("Pod", "web", namespace=name, spec={"containers": CONTAINERS})
    scratch, _ = bound_claim(api, "web-scratch", namespace=name)
    owner = {"apiVersion": "v1", "kind": "Pod", "name": "web", "uid": pod["metadata"]["uid"]}
    api.patch(scratch, {"metadata": {"ownerReferences": [owner | {"controller": True}]}})
    api.create("PersistentVolumeClaim", "unbound", namespace=name, spec=CLAIM_SPEC)
    admin = api.service_account("admin")
    api.grant(admin.user, [rule("*", "*", "*")], namespace=name)

    def planned(*words, **options):
        return harms(run("plan", *words, "-n", name, "-o", "json", **options))

    assert planned("namespace", name, "--strict", code=4) == [("data-loss", disk)]
    assert planned("pvc", "-l", "app=old", "--strict", "--allow", "all") == [("data-loss", disk)]
    assert planned("pvc/orders") == planned("namespace", name, "--keep-volumes") == []
    as_admin = planned("namespace", name, "--kubeconfig", admin.kubeconfig)
    assert sorted(as_admin) == [("data-loss", "archive"), ("data-loss", "orders")]

    said = run("delete", "namespace", name, "--yes", "--allow", "breaks,others", code=4)
    assert "pass --keep-volumes to keep the data, or --allow data-loss." in said
    assert is_untouched(api, claim)
    assert is_untouched(api, pod)
    # No provisioner runs here, so the command is left waiting for the volume.
    allowing = "--yes", "--allow", "data-loss", "--timeout", "3s"
    assert disk in run("delete", "pvc", "-l", "app=old", "-n", name, *allowing, code=3)
    api.gone(claim)  # Its protection finalizer may outlast the timeout.


def test_a_break_needs_allow_or_an_answer_and_is_shown_just_above_the_question(api, run):
    first, second = (api.create("Secret", name, labels={"app": name}) for name in ("a", "b"))
    deployment(api, "web", volumes=mounting("a"), imagePullSecrets=[{"name": "b"}])
    deployment(api, "worker", volumes=mounting("b"))
    words = "delete", "secret", "-n", api.namespace, "-l"

    assert "pass --allow breaks." in run(*words, "app=a", "--yes", code=4)
    assert "'brakes' is not one of" in run(*words, "app=a", "--yes", "--allow=brakes", code=2)
    assert is_untouched(api, first)
    run(*words, "app=a", "--yes", "--allow", "others", "--allow", "breaks")
    asked = run(*words, "app=b", stdin="y\n").partition("Delete 1 object? [y/N]")[0]

    assert f"Deployment {api.namespace}/worker stays, and needs Secret" in asked.splitlines()[-1]
    assert not api.exists(first)
    assert not api.exists(second)


def test_a_files_namespace_and_crd_stay_for_the_objects_of_others(api, run):
    shared, private = api.new_namespace(), api.new_namespace()
    crd = api.install_crd("Gadget")
    theirs = api.create("Gadget", "theirs")
    claim, disk = bound_claim(api, "database", owner=theirs)
    pod = api.create("Pod", "theirs", namespace=shared, spec={"containers": CONTAINERS})
    ours = api.create("Shop", "ours", namespace=private)
    api.create("Order", "of-ours", namespace=private, owner=ours)
    api.create("ConfigMap", "no-workload", namespace=private)
    containers = [crd, api.get("Namespace", shared), api.get("Namespace", private)]
    stdin, words = manifests(*containers, ours), ("-f", "-", "-o", "json")

    assert harms(run("plan", *words, "--allow", "others", stdin=stdin)) == [
        ("data-loss", disk),
        ("others", "theirs"),
        ("others", "theirs"),
    ]
    assert harms(run("plan", "namespace", shared, "-o", "json")) == []
    report = run("delete", *words, "--yes", stdin=stdin)
    assert names(report["kept"]) == [crd["metadata"]["name"], shared]
    assert all(is_untouched(api, each) for each in (theirs, claim, pod, *containers[:2]))
    assert not api.exists(containers[2])

    run("delete", *words, "--yes", "--allow", "others", stdin=manifests(containers[1]))
    assert not api.exists(containers[1])


@pytest.mark.parametrize("late", ["claim", "owned claim", "workload"])
def test_a_harm_that_appears_after_the_plan_stops_the_command(api, tmp_path, late):
    name = api.new_namespace()
    shop = api.create("Shop", "a", namespace=name, finalizers=[OTHER] * (late == "claim"))
    (file := tmp_path / "all.yaml").write_text(manifests(api.get("Namespace", name), shop))
    words = {"claim": ("ns", name), "owned claim": ("shop/a", "-n", name), "workload": ("-f", file)}

    with Running(api, "delete", *words[late]) as command:
        command.says("[y/N]")
        if late == "claim":
            command.answer("y")
            api.terminating(shop)
            made, _ = bound_claim(api, "late", namespace=name)
            api.drop_finalizer(shop)
        else:
            if late == "workload":
                made = api.create("Pod", "late", namespace=name, spec={"containers": CONTAINERS})
            else:
                made, _ = bound_claim(api, "late", namespace=name, owner=shop)
            command.answer("y")
        assert command.ends() == 1, command.output

    assert f"{name}/late" in command.output
    assert is_untouched(api, made)
    assert is_untouched(api, api.get("Namespace", name))


def test_a_gitops_object_that_appears_after_the_plan_stops_the_command(api):
    api.install_crd("Kustomization", group="kustomize.toolkit.fluxcd.io")
    name = api.new_namespace()

    with Running(api, "delete", "namespace", name) as command:
        command.says("[y/N]")
        fields = {"finalizers": ["finalizers.fluxcd.io"], "spec": {"prune": True}}
        made = api.create("Kustomization", "late", namespace=name, **fields)
        command.answer("y")
        assert command.ends() == 1, command.output

    assert "its finalizer would make Flux delete what it has deployed" in command.output
    assert is_untouched(api, made)


def test_what_a_gitops_object_deploys_after_the_plan_stops_the_command(api):
    api.install_crd("Application", group="argoproj.io")
    name = api.new_namespace()
    store = api.create(
        "Application.argoproj.io",
        "store",
        namespace=name,
        finalizers=["resources-finalizer.argocd.argoproj.io"],
        spec={"destination": {"name": "in-cluster"}},
    )

    with Running(api, "delete", "namespace", name) as command:
        command.says("[y/N]")
        api.create("Database", "late")
        entry = {"group": "example.com", "kind": "Database", "namespace": api.namespace}
        api.patch(store, {"status": {"resources": [entry | {"name": "late"}]}})
        command.answer("y")
        assert command.ends() == 1, command.output

    assert "late is not in the plan, but would be deleted by the finalizer" in command.output
    assert is_untouched(api, store)


def test_an_operators_manifest_stops_while_others_have_objects_of_its_crd(api, run):
    crd = api.install_crd("Gadget", group="operated.example.com")
    api.create("ServiceAccount", "operator")
    account = f"system:serviceaccount:{api.namespace}:operator"
    api.grant(account, [rule("update patch", "gadgets", "operated.example.com")])
    operator = deployment(api, "gadget-operator", serviceAccountName="operator")
    theirs = api.create("Gadget.operated.example.com", "theirs", namespace=api.new_namespace())
    words, stdin = ("delete", "-f", "-", "--yes"), manifests(crd, operator)

    assert "theirs stays, and needs Deployment" in run(*words, code=4, stdin=stdin)
    assert is_untouched(api, operator)
    run(*words, "--allow", "breaks", stdin=stdin)

    assert not api.exists(operator)
    assert is_untouched(api, theirs)

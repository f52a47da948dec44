"""`teardown protect` and `unprotect`, and how the rest of the product treats a lock."""

import json

import pytest

from controller.engine.install_files import manifests_dir
from tests.e2e.faults.shop import policy
from tests.harness import ApiError, eventually, rule
from tests.harness.kinds import CRD
from tests.harness.processes import TEARDOWN, run
from tests.production.installing import empty_cluster

PROTECTED = {"teardown.dev/protected": "true"}
CLAIM = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}


def refusal(api, obj):
    with pytest.raises(ApiError) as refused:
        api.delete(obj)
    assert refused.value.status == 403
    return refused.value.message


def marks(api, obj):
    metadata = api.get(obj)["metadata"]
    keys = (*metadata.get("labels", ()), *metadata.get("annotations", ()))
    return [key for key in keys if "teardown.dev/" in key]


@pytest.fixture
def succeeds(api, teardown):
    def succeeding(*words):
        result = teardown(*words, "-n", api.namespace)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return succeeding


@pytest.mark.server
def test_a_protected_claim_survives_every_deletion_above_it_with_nothing_installed():
    with empty_cluster() as api:

        def teardown(*words):
            result = run(TEARDOWN, api.plane, *words)
            assert result.returncode == 0, result.stderr
            return result.stdout

        region = api.create("Region", "north")
        shop = api.create("Shop", "shop", owner=region)
        claim = api.create("PersistentVolumeClaim", "data", owner=shop, spec=CLAIM)
        crds = [api.get(CRD, f"{plural}.example.com") for plural in ("shops", "regions")]
        everything = [claim, shop, region, *crds, api.get("Namespace", api.namespace)]
        preview = teardown("protect", "pvc/data", "-n", api.namespace, "--dry-run")
        assert "ValidatingAdmissionPolicy kube-teardown-protect would be installed" in preview
        assert not api.list("ValidatingAdmissionPolicy")
        teardown("protect", "pvc/data", "-n", api.namespace, "--reason", 'a/b\'s "only" copy')

        lift = f"teardown unprotect persistentvolumeclaims data -n {api.namespace}"
        for each in everything:
            assert refusal(api, each).endswith(f'(a/b\'s "only" copy). To lift that, run: {lift}')
        with pytest.raises(ApiError, match="is protected"):
            api.request("DELETE", api.path("PersistentVolumeClaim"))
        assert not any("deletionTimestamp" in api.get(each)["metadata"] for each in everything)

        assert "lift the protection of PersistentVolumeClaim" in teardown("uninstall", "--yes")
        assert not any(marks(api, each) for each in everything)
        assert not api.list("ValidatingAdmissionPolicy")
        assert not api.list("ValidatingAdmissionPolicyBinding")


def test_unprotect_lifts_only_what_no_other_lock_needs(api, teardown, succeeds):
    namespace, owner = api.get("Namespace", api.namespace), api.create("Shop", "owner")
    first = api.create("Secret", "first", owner=owner)
    second, third = api.create_many("ConfigMap", ["second", "third"], labels={"keep": "yes"})
    misspelt = teardown("protect", "secret", "first", "frist", "-n", api.namespace)
    assert misspelt.returncode == 1
    assert f"not protected: Secret {api.namespace}/frist" in misspelt.stderr
    succeeds("protect", "configmap", "-l", "keep=yes")
    assert "and 2 more" in refusal(api, namespace)

    api.patch(first, {"metadata": {"ownerReferences": None}})  # A former owner is freed too.
    succeeds("unprotect", "secret", "first")
    api.delete(first)
    assert not marks(api, owner)
    assert not marks(api, api.get(CRD, "shops.example.com"))
    assert "and 1 more" in refusal(api, namespace)

    in_vain = teardown("unprotect", "namespace", api.namespace)
    assert in_vain.returncode == 1
    assert "teardown unprotect configmaps" in in_vain.stderr

    # Both lose their label by other means, and one is then deleted.
    for each in (second, third):
        api.label(each, dict.fromkeys(PROTECTED))
    api.delete(second)
    succeeds("unprotect", "configmaps", "second")
    assert not marks(api, namespace)


def test_a_dry_run_changes_nothing_and_foretells_the_real_run(api, succeeds):
    owner = api.create("ConfigMap", "owner")
    inner = api.create("ConfigMap", "inner", owner=owner)
    leaf, other = api.create("Secret", "leaf", owner=inner), api.create("Secret", "other")
    everything = [api.get("Namespace", api.namespace), owner, inner, leaf, other]
    tenses = {
        "would be locked, because it would hold": "cannot be deleted while it holds",
        "would be protected": "is protected",
        "would no longer be": "is no longer",
        "would no longer hold": "no longer holds",
        "would still be": "is still",
    }

    def foretold(*words):
        before = [api.get(each) for each in everything]
        preview = said = succeeds(*words, "--dry-run")
        assert [api.get(each) for each in everything] == before
        for conditional, present in tenses.items():
            said = said.replace(conditional, present)
        assert said == succeeds(*words)
        return preview

    succeeds("protect", "secret/other")  # Other tests share the rule, so it is not foretold here.
    preview = foretold("protect", "secret/leaf", "secret/other", "configmap/inner")
    assert f"ConfigMap {api.namespace}/owner would be locked" in preview
    # The ConfigMap loses its own lock, but still holds the Secret.
    preview = foretold("unprotect", "configmap/inner")
    assert "inner would still be locked for the protected secrets" in preview
    preview = foretold("unprotect", "secret/leaf")
    assert "owner would no longer hold" in preview
    assert f"Namespace {api.namespace} would still be locked" in preview
    # A lock whose object has lost its label by other means goes with any other.
    succeeds("protect", "secret/leaf")
    api.label(other, dict.fromkeys(PROTECTED))
    assert f"Namespace {api.namespace} would no longer hold" in foretold("unprotect", "secret/leaf")


def test_a_label_from_git_holds_but_is_exposed_until_protect_is_run(api, teardown, succeeds):
    def listed():
        found = json.loads(succeeds("protect", "-o", "json"))
        return [[each["object"]["name"] for each in found[key]] for key in ("protected", "exposed")]

    owner = api.create("ConfigMap", "owner")
    reason = {"teardown.dev/protected-reason": "two\nlines"}
    bare = api.create("ConfigMap", "bare", labels=PROTECTED, annotations=reason)
    owned = api.create("ConfigMap", "owned", labels=PROTECTED, owner=owner)
    doomed = api.create("ConfigMap", "doomed", labels=PROTECTED, namespace=api.new_namespace())
    assert "kube-teardown-protect is missing" in succeeds("protect")
    api.apply((manifests_dir() / "protect.yaml").read_text())

    def is_in_force():
        try:
            api.delete(bare, dryRun=["All"])
        except ApiError as error:
            return "is protected (two lines)" in error.message
        return False

    eventually(is_in_force)
    assert listed() == [[], ["bare", "owned"]]
    assert "Installed" not in succeeds("protect", "configmap", "bare")
    assert listed() == [["bare"], ["owned"]]

    # Kubernetes copies a Service's labels to its EndpointSlices, and must be able to replace those.
    copier = "system:serviceaccount:kube-system:endpointslice-controller"
    copy = api.create("EndpointSlice", "copy", labels=PROTECTED, addressType="IPv4")
    api.as_user(copier).delete(copy)

    # The label holds against the garbage collector and the namespace controller too.
    home = doomed["metadata"]["namespace"]
    api.create("ConfigMap", "later", namespace=home)
    api.seen_by_collector(owned)
    api.delete(owner, propagation="Foreground")
    api.delete("Namespace", home)
    api.until(api.get("Namespace", home), lambda live: "is protected" in str(live["status"]))
    assert f"unprotect configmaps owned -n {api.namespace}" in succeeds("why", "configmap/owner")
    assert "deletionTimestamp" not in api.get(owned)["metadata"]
    # The collector doubles its pause after each refusal, so this does not wait for the rest.
    succeeds("unprotect", "configmap/owned")

    waits = succeeds("why", "namespace", home)
    assert "doomed is protected, so its Namespace waits" in waits
    assert "later" not in waits
    assert teardown("fix", "namespace", home, "--yes").returncode
    assert "deletionTimestamp" not in api.get(doomed)["metadata"]

    assert teardown("unprotect", "configmap/doomed", "-n", home).returncode == 0
    api.gone(owner)
    api.gone(doomed)


def test_a_volume_is_held_by_the_claim_that_would_take_its_data(api, teardown, succeeds):
    def bound(name, policy):
        claim = api.create("PersistentVolumeClaim", name, spec=CLAIM | {"volumeName": name})
        spec = {
            "accessModes": CLAIM["accessModes"],
            "capacity": CLAIM["resources"]["requests"],
            "csi": {"driver": "example.com", "volumeHandle": name},
            "claimRef": {key: claim["metadata"][key] for key in ("namespace", "name", "uid")},
            "persistentVolumeReclaimPolicy": policy,
        }
        api.create("PersistentVolume", name, spec=spec)
        return claim

    claim, retained = bound("data", "Delete"), bound("retained", "Retain")
    namespace = api.get("Namespace", api.namespace)

    succeeds("protect", "pv/data", "pv/retained")

    for each in (claim, namespace):
        assert refusal(api, each).endswith("teardown unprotect persistentvolumes data")
    assert not marks(api, retained)
    succeeds("unprotect", "pv/data")
    assert not marks(api, claim)
    assert not marks(api, namespace)

    # Admission cannot save a volume that only has the label, but the command can.
    api.label(api.get("PersistentVolume", "data"), PROTECTED)
    result = teardown("delete", "pvc/data", "-n", api.namespace, "--yes", "--allow", "all")
    assert result.returncode == 1
    assert "teardown unprotect persistentvolumes data" in result.stderr
    assert "deletionTimestamp" not in api.get(claim)["metadata"]


def test_what_deletes_an_object_without_owning_it_holds_it(api, teardown, succeeds):
    api.install_crd("Application", group="argoproj.io")
    service = api.create("Service", "db", spec={"clusterIP": "None"})
    api.create("Endpoints", "db")
    account = api.create("ServiceAccount", "robot")
    of_robot = {"kubernetes.io/service-account.name": "robot"}
    api.create("Secret", "token", annotations=of_robot, type="kubernetes.io/service-account-token")
    deployed = {"version": "v1", "kind": "Service", "namespace": api.namespace, "name": "db"}
    fields = {"spec": {"destination": {"name": "in-cluster"}}, "status": {"resources": [deployed]}}
    pruning = ["resources-finalizer.argocd.argoproj.io"]
    application = api.create("Application", "prunes", finalizers=pruning, **fields)
    leaving = api.create("Application", "leaves", **fields)
    node = api.create("Node", api.namespace)
    containers = [{"name": "a", "image": "a"}]
    api.create("Pod", "job", spec={"nodeName": api.namespace, "containers": containers})
    targets = "endpoints/db", "secret/token", "pod/job"

    succeeds("protect", *targets)

    for each in (service, application):
        assert "teardown unprotect endpoints db" in refusal(api, each)
    assert "teardown unprotect secrets token" in refusal(api, account)
    assert not marks(api, leaving)
    assert not marks(api, node)
    assert f"Endpoints {api.namespace}/db is protected" in succeeds("protect")
    succeeds("unprotect", *targets)
    assert not any(marks(api, each) for each in (service, application, account))

    rights = [rule("get patch", "endpoints services namespaces")]
    tenant = "--kubeconfig", api.service_account("tenant", rights).kubeconfig
    assert "Could not list applications.argoproj.io" in succeeds("protect", "endpoints/db", *tenant)
    assert marks(api, service)
    succeeds("unprotect", "endpoints/db")


def test_protect_acts_as_the_caller_and_leaves_no_mark_if_it_is_refused(api, teardown, succeeds):
    namespace, owner = api.get("Namespace", api.namespace), api.create("ConfigMap", "owner")
    one, two = api.create_many("ConfigMap", ["one", "two"], owner=owner)
    rights = [rule("get", "configmaps"), rule("get patch", "namespaces")]
    rights += [rule("patch", "configmaps") | {"resourceNames": ["owner", "two"]}]
    tenant = api.service_account("tenant", rights)

    def as_tenant(*words):
        return teardown(*words, "-n", api.namespace, "--kubeconfig", tenant.kubeconfig)

    assert "you may not install it" in as_tenant("protect", "configmap", "two").stderr
    api.create("ConfigMap", "elsewhere", namespace=(elsewhere := api.new_namespace()))
    assert teardown("protect", "configmap/elsewhere", "-n", elsewhere).returncode == 0
    refused = as_tenant("protect", "configmap", "one", "two")
    assert refused.returncode == 1
    assert f"ConfigMap {api.namespace}/one" in refused.stderr
    assert not marks(api, one)
    assert "two" in refusal(api, owner)
    junior = api.service_account("junior", [rule("get patch", "configmaps")])
    partly = teardown("unprotect", "cm/two", "-n", api.namespace, "--kubeconfig", junior.kubeconfig)
    assert f"Namespace {api.namespace} could not be read" in partly.stderr
    assert as_tenant("unprotect", "configmap", "two").returncode == 0
    assert not any(marks(api, each) for each in (namespace, owner, two))

    api.delete(api.create("ConfigMap", "late", finalizers=["example.com/slow"]))
    assert "already being deleted" in as_tenant("protect", "configmap", "late").stderr


def test_steps_and_commands_keep_what_is_protected(api, controller, teardown, succeeds):
    api.policy(policy() | {"trigger": "BeforeDelete"})
    shop = api.guarded(api.create("Shop", "shop"))
    plain, locked, holder = api.create_many("Database", "abc", labels={"shop": "shop"})
    held = api.create("ConfigMap", "held", owner=holder)
    unmarked = api.create("Database", "d", labels={"shop": "shop"})
    bare = api.create("Database", "e", labels={"shop": "shop"} | PROTECTED, owner=unmarked)
    succeeds("protect", "shop/shop", "database/b", "configmap/held", "--reason", "precious")
    with pytest.raises(ApiError, match="is protected"):
        api.annotate(shop, {"teardown.dev/requested": shop["metadata"]["uid"]})
    plan = json.loads(succeeds("plan", "shop", "shop", "-o", "json"))
    assert [hold["reason"] for hold in plan["holds"]] == ["Protected"]
    kept = plan["policies"][0]["steps"][0]["kept"]
    assert sorted(each["name"] for each in kept if "precious" in each["note"]) == ["b", "c"]
    assert f"teardown unprotect configmaps held -n {api.namespace}" in succeeds("why", "database/c")

    exposed_owner = api.create("Order", "owner")
    exposed = api.create("Order", "exposed", labels=PROTECTED, owner=exposed_owner)
    for target in ("shop/shop", "order/owner", f"namespace/{api.namespace}"):
        result = teardown("delete", target, "-n", api.namespace, "--yes")
        assert result.returncode == 1
        assert "teardown unprotect" in result.stderr
    assert api.exists(plain)

    succeeds("unprotect", "shop", "shop")
    succeeds("delete", "shop", "shop", "--yes")
    assert not api.exists(plain)
    succeeds("delete", "database", "-l", "shop", "--yes")
    assert all(api.exists(each) for each in (locked, holder, held, exposed, unmarked, bare))

"""What `plan` foresees that takes a server: rights, outages, policies, and the size of its reads.

The rest is in test_plan_in_memory.py.
"""

import json

import pytest

from tests.e2e.examples.scenes.hypershift import pod, volume_spec
from tests.e2e.examples.scenes.statefulset import OPT_IN, stateful_set
from tests.e2e.safety.shops import as_file
from tests.harness import eventually, rule
from tests.harness.api import EXAMPLES
from tests.harness.kinds import definition
from tests.harness.objects import unique
from tests.support.props import CLAIM_SPEC, CONTAINERS
from tests.support.staging import OTHER, Running, dead_api_service, dead_webhook, empty_service


@pytest.fixture
def plan(api, teardown):
    def plan(*args, **options):
        result = teardown("plan", *args, "-n", api.namespace, "-o", "json", **options)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    return plan


def named(obj):
    return f"{obj['kind']} {obj['name']}"


def breaks(plan):
    return [(named(each["object"]), named(each["needs"]), each["how"]) for each in plan["breaks"]]


def holds(plan, reason):
    return [each for each in plan["holds"] if each["reason"] == reason]


def deployment(api, name, *, ready=False, labels=None, **pod_spec):
    template = {
        "metadata": {"labels": {"app": name}},
        "spec": {"containers": CONTAINERS} | pod_spec,
    }
    spec = {"selector": {"matchLabels": {"app": name}}, "template": template}
    made = api.create("Deployment", name, labels=labels, spec=spec)
    (its_pod,) = eventually(lambda: api.list("Pod", labels={"app": name}))
    if ready:
        api.patch_status(its_pod, {"conditions": [{"type": "Ready", "status": "True"}]})
        api.until(made, lambda each: each["status"].get("readyReplicas"))
    return made


def mounting(secret, **fields):
    return [{"name": "keys", "secret": {"secretName": secret, **fields}}]


def test_only_the_crds_that_may_have_a_conversion_webhook_are_read_whole(api, plan, proxy):
    service = empty_service(api)
    webhook = {"conversionReviewVersions": ["v1"], "clientConfig": service}
    crds = [definition(kind, group=f"{unique('forecast')}.example.com") for kind in ("Ant", "Bee")]
    for crd in crds:
        crd["spec"]["conversion"] = {"strategy": "Webhook", "webhook": webhook}
        api.install_crd(crd)
    api.patch(crds[1], {"metadata": {"managedFields": [{}]}})
    names = [crd["metadata"]["name"] for crd in crds]

    found = plan("service/hook", "--kubeconfig", proxy.kubeconfig)

    assert [each["object"]["name"] for each in found["breaks"]] == names
    requests = proxy.seen(path="/customresourcedefinitions")
    whole = [each for each in requests if "PartialObjectMetadata" not in each.headers["Accept"]]
    assert {each.path.rpartition("/")[2] for each in whole} == set(names)


def test_a_volume_whose_data_would_be_destroyed_gets_a_warning(api, plan):
    def bound(name, reclaim):
        volume = unique(name)
        claim = api.create("PersistentVolumeClaim", name, spec=CLAIM_SPEC | {"volumeName": volume})
        reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
        api.create("PersistentVolume", volume, spec=volume_spec(reclaim) | {"claimRef": reference})
        return volume

    destroyed, _ = bound("orders", "Delete"), bound("archive", "Retain")
    pod(api, "database", "archive", node="node-1")
    admin = api.service_account("admin")
    api.grant(admin.user, [rule("get list delete", "*", "*")], namespace=api.namespace)

    found = plan("pvc", "orders", "archive")
    assert found["warnings"] == [
        f"The data on PersistentVolume {destroyed} (1Gi, bound to PersistentVolumeClaim "
        f"{api.namespace}/orders) would be destroyed, because its reclaim policy is Delete. "
        "`teardown delete --keep-volumes` keeps it."
    ]
    (hold,) = holds(found, "ClaimInUse")
    assert list(map(named, hold["objects"])) == ["PersistentVolumeClaim archive", "Pod database"]

    as_admin = plan("pvc", "orders", "archive", "--kubeconfig", admin.kubeconfig)
    assert "may be destroyed" in as_admin["warnings"][0]
    assert any("you may not list" in note for note in as_admin["notes"])
    assert breaks(as_admin) == [("Pod database", "PersistentVolumeClaim archive", "volume")]
    api.delete("Pod", "database", gracePeriodSeconds=0)


def test_a_dead_api_service_or_webhook_is_foreseen(api, plan):
    doomed = api.new_namespace()
    shop = api.create("Shop", "corner", namespace=doomed, finalizers=[OTHER])
    webhook = dead_webhook(api, shop, "UPDATE")
    with dead_api_service(api):
        found = plan("namespace", doomed)
        (hold,) = holds(found, "DeadAPIService")
        assert "v1.metrics.example.com" in hold["message"]
        assert not holds(plan("service/hook"), "DeadAPIService")
        assert holds(plan("namespace", api.namespace), "APIServiceLosesBackend")
    (hold,) = holds(found, "DeadAdmissionWebhook")
    assert "checks.example.com" in hold["message"]
    assert list(map(named, hold["objects"])) == ["Shop corner"]
    api.delete(webhook)


@pytest.mark.parametrize(
    ("kind", "when"),
    [
        ("Namespace", "subject.status.phase == 'Active'"),
        ("Shop", "!has(subject.metadata.deletionTimestamp)"),
    ],
)
def test_plan_delete_and_the_controller_agree_on_a_policy_that_can_never_run(
    api, controller, plan, teardown, kind, when
):
    name = unique("doomed")
    subject = api.create(kind, name, labels={"doomed": name})
    api.create("ConfigMap", "selected")
    selection = {"apiVersion": "v1", "kind": "ConfigMap", "namespace": api.namespace}
    step = {"name": "maps", "delete": {"objects": [selection | {"name": "selected"}]}}
    matching = {"labelSelector": {"matchLabels": {"doomed": name}}, "when": when}
    api.policy(
        {
            "subject": {"apiVersion": subject["apiVersion"], "kind": kind, **matching},
            "steps": [step],
        }
    )
    api.until(subject, lambda each: each["metadata"].get("finalizers"))

    found = plan(kind, name)
    assert found["policies"] == []
    assert sum("can never run" in each for each in found["warnings"]) == 1

    result = teardown("delete", kind, name, "-n", api.namespace, "--yes")
    assert result.returncode == 0, result.stderr
    assert api.exists("ConfigMap", "selected")


def provisioned_volume(api):
    """The volume of claim `data`. No provisioner of its name runs, so a test plays that."""
    claim = api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC)
    reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    return api.create(
        "PersistentVolume",
        unique("disk"),
        annotations={"pv.kubernetes.io/provisioned-by": "disks.example.com"},
        spec=volume_spec("Delete") | {"claimRef": reference},
    )


def test_what_goes_without_an_owner_reference_is_saved_and_waited_for(api, teardown):
    api.create("Service", "db", spec={"ports": [{"port": 5432}]})
    subsets = [{"addresses": [{"ip": "192.0.2.1"}], "ports": [{"port": 5432}]}]
    api.create("Endpoints", "db", subsets=subsets)
    volume = provisioned_volume(api)

    with Running(api, "delete", "pvc/data", "-n", api.namespace, "--yes") as command:
        command.says(f"waiting for PersistentVolume {volume['metadata']['name']} to go")
        assert command.process.poll() is None, command.output
        api.delete(volume)
        assert command.ends() == 0, command.output
    assert not api.exists(volume)

    assert teardown("delete", "service/db", "-n", api.namespace, "--yes").returncode == 0
    assert not api.exists("Endpoints", "db")
    assert teardown("restore", "--last", "--yes").returncode == 0
    assert api.get("Endpoints", "db")["subsets"][0]["addresses"] == subsets[0]["addresses"]


def test_a_volume_that_is_retained_after_the_plan_is_kept_and_not_waited_for(api):
    volume = provisioned_volume(api)

    with Running(api, "delete", "pvc/data", "-n", api.namespace, "--timeout", "20s") as command:
        command.says("[y/N]")
        api.patch(volume, {"spec": {"persistentVolumeReclaimPolicy": "Retain"}})
        command.answer("y")
        assert command.ends() == 0, command.output

    assert "set to Retain since the plan" in command.output
    assert api.exists(volume)


def test_the_roles_that_olm_deletes_with_an_operator_come_back(api, teardown):
    api.install_crd("ClusterServiceVersion", group="operators.coreos.com")
    version = api.create(
        "ClusterServiceVersion", "etcd.v1", finalizers=["operators.coreos.com/csv-cleanup"]
    )
    labels = {"olm.owner": "etcd.v1", "olm.owner.namespace": api.namespace}
    labels["olm.owner.kind"] = "ClusterServiceVersion"
    role = api.create("ClusterRole", "etcd", labels=labels, rules=[rule("get", "secrets")])
    binding = api.create(
        "ClusterRoleBinding",
        "etcd",
        labels=labels,
        roleRef={"apiGroup": "rbac.authorization.k8s.io", "kind": "ClusterRole", "name": "etcd"},
        subjects=[{"kind": "ServiceAccount", "namespace": api.namespace, "name": "etcd"}],
    )

    words = "delete", "clusterserviceversion/etcd.v1", "-n", api.namespace, "--yes"
    with Running(api, *words) as command:
        api.terminating("ClusterServiceVersion", "etcd.v1")
        for each in (binding, role):  # The test plays OLM.
            api.delete(each)
        api.patch(version, {"metadata": {"finalizers": None}})
        assert command.ends() == 0, command.output
    restored = teardown("restore", "--last", "--yes")

    assert restored.returncode == 0, restored.stdout + restored.stderr
    assert api.exists("ClusterServiceVersion", "etcd.v1")
    assert api.get("ClusterRole", "etcd")["rules"] == role["rules"]
    assert api.get("ClusterRoleBinding", "etcd")["subjects"] == binding["subjects"]


def test_a_namespace_that_cannot_be_saved_whole_goes_only_if_it_is_named(api, teardown):
    name = unique("doomed")
    api.create("Namespace", name, labels={"doomed": name})
    user = api.service_account("tenant")
    api.grant(user.user, [rule("get list delete", "namespaces")])
    flags = "--kubeconfig", user.kubeconfig, "--yes", "--allow", "data-loss"

    refused = teardown("delete", "namespace", "-l", f"doomed={name}", *flags)
    assert refused.returncode == 1
    assert f"cannot save all that is in Namespace {name}" in refused.stderr
    assert "deletionTimestamp" not in api.get("Namespace", name)["metadata"]

    named = teardown("delete", "namespace", name, *flags)
    assert named.returncode == 0, named.stderr


def test_a_policy_that_waits_for_what_waits_for_its_subject_is_a_cycle(api, plan):
    def cycles(*steps):
        subject = {"apiVersion": "apps/v1", "kind": "StatefulSet"}
        policy = as_file({"subject": subject, "steps": list(steps)})
        found = holds(plan("statefulset/db", "-f", "-", stdin=policy), "DependencyCycle")
        return [[each["name"] for each in hold["objects"]] for hold in found]

    def step(action, kind):
        every = [{"apiVersion": "v1", "kind": kind, "all": True}]
        return {"name": f"{action}-{kind}".lower(), action: {"objects": every}}

    stateful_set(api, "db", 1, labels=OPT_IN)
    claims, pods = step("delete", "PersistentVolumeClaim"), step("delete", "Pod")

    assert cycles(claims) == cycles(claims, pods) == [["data-db-0", "db-0", "db"]]
    assert cycles(step("waitFor", "Pod")) == [["db-0", "db"]]
    assert plan("statefulset/db", "-f", EXAMPLES / "statefulset.yaml")["holds"] == []

"""Each cause that the objects alone show, and the next thing to do about it."""

import time

import pytest
import yaml

from controller.api import names
from controller.api.record import Reason
from controller.engine.install_files import manifests_dir
from controller.kube import clock
from controller.kube.objects import GroupKind, note_served
from controller.ops.why import backends
from controller.ops.why.chain import explain
from controller.ops.why.explanation import CauseName
from controller.ops.why.facts import Facts
from controller.ops.why.waits import Outlook, outlook
from tests.harness import rule
from tests.support.staging import OTHER, SHOP, shops
from tests.unit.graph.building import graph_of, item, obj
from tests.unit.graph.workloads import bound_claim, granted, mounting, pods_of, workload
from tests.unit.ops.why.in_memory import (
    LONG_AGO,
    doomed_namespace,
    explained,
    held_by,
    operator,
    terminating,
    why,
)

FOREGROUND = "foregroundDeletion"
DATABASES = rule("update", "databases", "example.com")


def root_of(asked, *others):
    (root,) = explained(asked, *others).roots()
    return root


def blocking(dependent):
    dependent["metadata"]["ownerReferences"][0]["blockOwnerDeletion"] = True
    return dependent


def test_after_a_long_wait_it_admits_that_the_cause_is_unknown():
    root = root_of(terminating("Shop", "a", FOREGROUND))
    assert root.cause == "Unknown"
    assert "The cause is unknown" in root.message
    assert "No dependent was found in any namespace or at cluster scope" in root.evidence[0]


def test_at_first_it_gives_kubernetes_time():
    root = root_of(terminating("Shop", "a", FOREGROUND, since=clock.stamp(time.time() + 3600)))
    assert (root.cause, outlook(root.cause)) == ("ControlPlane", Outlook.ENDS_BY_ITSELF)


def test_it_knows_what_the_server_never_deletes():
    assert root_of(obj("Namespace", "default")).cause == "DeleteRefused"


def test_it_follows_foreground_dependents():
    shop = terminating("Shop", "a", FOREGROUND)
    chain, advice = why(
        shop,
        blocking(held_by("Database", "db", owners=[shop])),
        obj("Database", "not-blocking", owners=[shop]),
        obj("Database", "unrelated"),
    )
    assert "Foreground deletion is waiting for 1 dependent" in chain
    assert OTHER in advice
    assert "unrelated" not in chain + advice
    assert "not-blocking" not in chain + advice


def test_a_dependent_in_the_wrong_scope_blocks_its_owner_too():
    shop = terminating("Shop", "a", FOREGROUND)
    role = blocking(obj("ClusterRole", "web", owners=[shop]))
    assert root_of(shop, role).cause == "DependentNeverCollected"
    elsewhere = blocking(held_by("Database", "db", namespace="other", owners=[shop]))
    assert root_of(shop, elsewhere).about.namespace == "other"


def claim_in_use():
    claim, volume = bound_claim()
    for each, finalizer in ((claim, "pvc-protection"), (volume, "pv-protection")):
        each["metadata"]["deletionTimestamp"] = LONG_AGO
        each["metadata"]["finalizers"] = [f"kubernetes.io/{finalizer}"]
    return claim, volume


def test_it_follows_a_volume_to_its_claim_and_the_claims_pods():
    claim, volume = claim_in_use()
    pod = obj("Pod", "reader", spec={"nodeName": "worker", "volumes": mounting()})
    others = (
        obj("Node", "worker"),
        obj("Pod", "bystander", spec={"nodeName": "worker"}),
        obj("Pod", "unscheduled", spec={"volumes": mounting()}),
    )
    chain, advice = why(volume, claim, pod, *others)
    assert "kubectl delete pods reader -n shop" in advice
    assert "bystander" not in chain + advice
    assert "unscheduled" not in chain + advice

    pod["metadata"]["deletionGracePeriodSeconds"] = 600
    pod["metadata"]["deletionTimestamp"] = clock.stamp(time.time() + 600)
    assert "wait for the grace period" in why(claim, pod, *others)[1]
    pod["metadata"]["deletionTimestamp"] = LONG_AGO
    assert "kubelet of node worker" in why(claim, pod, *others)[1]


def test_a_pod_that_would_be_replaced_is_stopped_through_its_workload():
    web = workload("web", volumes=mounting())
    _, advice = why(claim_in_use()[0], web, *pods_of(web))
    assert "kubectl scale deployments.apps web -n shop --replicas=0" in advice
    assert "kubectl delete" not in advice


@pytest.mark.parametrize("policy", ["Retain", "Delete"])
def test_a_stateful_set_is_not_scaled_down_if_that_deletes_its_claims(policy):
    db = workload("db", kind="StatefulSet", volumes=mounting())
    db["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenScaled": policy}
    pod = obj("Pod", "db-0", owners=[db], spec={"volumes": mounting(), "nodeName": "one"})
    _, advice = why(claim_in_use()[0], db, pod)
    assert ("--replicas=0" in advice) == (policy == "Retain")
    assert ("whenScaled" in advice) == (policy == "Delete")


@pytest.mark.parametrize("endpoints", [[], [{"conditions": {"ready": False}}]])
def test_a_server_outside_the_cluster_may_recover_while_it_has_an_endpoint(endpoints):
    labels = {"kubernetes.io/service-name": "api"}
    listed = obj("EndpointSlice", "api-1", labels=labels, endpoints=endpoints)
    facts = Facts(graph_of(obj("Service", "api", spec={}), listed))
    backend = backends.inspect(facts, {"service": {"namespace": "shop", "name": "api"}})
    assert backend.may_recover == bool(endpoints)


def test_it_follows_a_crd_to_its_remaining_objects():
    cleanup = "customresourcecleanup.apiextensions.k8s.io"
    crd = terminating("CustomResourceDefinition", "widgets.example.com", cleanup)
    chain, advice = why(crd, held_by("Widget", "w"))
    assert "The CRD still has 1 object" in chain
    assert "widgets.example.com w" in advice


def test_a_namespace_waits_for_its_pods_before_anything_else():
    pod = held_by("Pod", "slow", namespace="doomed")
    chain, _ = why(doomed_namespace(), pod, obj("ConfigMap", "next", namespace="doomed"))
    assert "still contains 2 objects" in chain
    assert "Pod doomed/slow" in chain
    assert "ConfigMap" not in chain


def test_a_finalizer_whose_policy_is_gone_can_be_released():
    _, advice = why(terminating("Shop", "a", "teardown.dev/old"))
    assert "teardown release shops.example.com a" in advice


def test_a_policy_that_cannot_be_read_is_not_said_to_be_gone():
    shop = terminating("Shop", "a", "teardown.dev/test")
    graph = graph_of(shop)
    graph.silent_groups = frozenset({names.GROUP})
    assert [root.cause for root in explain(Facts(graph), item(shop)).roots()] == ["Unknown"]


def policy():
    return obj("TeardownPolicy.teardown.dev", "test", namespace="", spec=shops())


def lease(name, holder, namespace, renewed=LONG_AGO):
    spec = {"holderIdentity": holder, "renewTime": renewed, "leaseDurationSeconds": 600}
    return obj("Lease", name, namespace=namespace, spec=spec)


def test_a_record_is_followed_to_what_it_waits_for_and_checked_against_the_cluster():
    shop = terminating("Shop", "a", "teardown.dev/test")
    subject = SHOP | {key: shop["metadata"][key] for key in ("name", "namespace", "uid")}
    said = {"reason": "WaitingForObjects", "message": "waiting"}
    awaited = [SHOP | {"kind": "Database", "name": "db", "namespace": "shop"}]
    step = {"name": "databases", "state": "Running", "remaining": 1, "objects": awaited, **said}
    record = obj(
        "Teardown.teardown.dev",
        names.record_name("test", subject["uid"]),
        namespace="",
        spec={"policy": "test", "subject": subject, "steps": shops()["steps"]},
        status={"phase": "Running", "steps": [step], **said},
    )
    assert root_of(shop, policy(), record, held_by("Database", "db")).cause == "ForeignFinalizer"
    over = root_of(shop, policy(), record)
    assert over.cause == "ControllerNotRunning"
    assert "everything that the teardown's record waits for is over" in over.message


@pytest.mark.parametrize(
    ("sign", "says"),
    [
        (lease("kube-teardown", "a", "ops"), "is not running: policy test has written no record"),
        (lease("kube-teardown", "", "ops"), "nobody holds Lease ops/kube-teardown"),
        (lease("kube-teardown", "a", "ops", "2999-01-01T00:00:00Z"), "The controller is running"),
        (lease("another", "a", "ops"), "seems not to be running"),
        (
            workload("ours", replicas=0)
            | obj("Deployment", "ours", labels={"app.kubernetes.io/name": "kube-teardown"}),
            "Deployment shop/ours has no ready Pod",
        ),
    ],
)
def test_a_lease_or_a_deployment_shows_whether_our_controller_runs(sign, says):
    assert says in root_of(terminating("Shop", "a", "teardown.dev/test"), policy(), sign).message


@pytest.mark.parametrize("stopped", ["alpha", "beta", "gamma"])
def test_of_workloads_with_one_image_and_account_the_stopped_one_is_named_first(stopped):
    shared = {"namespace": "system", "serviceAccountName": "suite", "container": {"image": "suite"}}
    names = "alpha", "beta", "gamma"
    workloads = [workload(name, replicas=int(name != stopped), **shared) for name in names]
    root = root_of(held_by("Database", "db"), *workloads, *granted("suite", DATABASES))

    assert f"Deployment system/{stopped} is not running (scaled to 0)" in root.message
    assert root.remedies[0].summary == f"scale Deployment system/{stopped} from 0 to 1"
    (doubt,) = [line for line in root.evidence if "cannot be told from" in line]
    assert all((f"system/{name}" in doubt) == (name != stopped) for name in names)


def test_a_stopped_operator_with_an_account_of_its_own_may_have_been_replaced():
    both = *operator("old", DATABASES, replicas=0), *operator("new", DATABASES)
    root = root_of(held_by("Database", "db"), *both)
    assert "Deployment system/new is running" in root.message
    assert "As likely: Deployment system/old is not running (scaled to 0)" in root.evidence


def test_an_operators_lease_and_pods_say_why_it_is_not_running():
    deployment, *rights = operator("backups", DATABASES)
    deployment["status"] = {}
    replicas, pod = pods_of(deployment)
    pod["status"] = {"containerStatuses": [{"state": {"waiting": {"reason": "CrashLoopBackOff"}}}]}
    leader = lease("leader", "backups-1-a_x", "system")
    root = root_of(held_by("Database", "db"), deployment, replicas, pod, leader, *rights)
    assert "0 of 1 Pods ready; Pod backups-1-a reports CrashLoopBackOff" in root.message
    assert "Lease leader was last renewed" in root.message


def test_our_controller_is_not_blamed_for_another_partys_finalizer():
    installed = yaml.safe_load_all((manifests_dir() / "rbac.yaml").read_text())
    rules = [rule for each in installed if each for rule in each.get("rules") or ()]
    root = root_of(held_by("Database", "db"), *operator("kube-teardown", *rules, DATABASES))
    assert "kube-teardown" not in str(root.to_json())
    assert "install the operator that handles" in root.advice


def condition(name, status, message, day=1):
    changed = f"2020-01-{day:02}T00:00:00Z"
    return {"type": name, "status": status, "message": message, "lastTransitionTime": changed}


@pytest.mark.parametrize(
    ("conditions", "quoted"),
    [
        ([condition("ClusterFinalizerProgressing", "True", "used by a")], ["used by a"]),
        ([condition("ClusterFinalizerProgressing", "False", "as expected")], []),
        ([condition("Deleting", "True", "2 Machines remain")], ["2 Machines remain"]),
        ([condition("Progressing", "True", "rolled out")], []),
        ([{"phase": "Pending", "reason": "RequirementsUnknown", "message": "not checked"}], []),
        ([condition("Ready", "False", "starting"), condition("Ready", "True", "up", 2)], []),
        ([condition("Ready", "False", "down", 2), condition("Ready", "False", "old")], ["down"]),
        (
            [
                *(condition(f"Part{day}Ready", "False", f"day {day}", day) for day in (2, 3, 4)),
                condition("FinalizerProgressing", "True", "used by a"),
            ],
            ["used by a", "day 4", "day 3"],
        ),
        (["odd", {"type": ["odd"]}, None], []),
    ],
)
def test_it_quotes_the_conditions_that_hold_and_not_their_history(conditions, quoted):
    root = root_of(held_by("Database", "db", status={"conditions": conditions}))
    said = [line for line in root.evidence if line.startswith("Its status says")]
    assert [line.rpartition(": ")[2] for line in said] == quoted


def test_it_says_the_group_of_a_kind_whose_name_another_has_too():
    held = [held_by(f"Cluster.{group}", "a", namespace="doomed") for group in ("db.io", "vm.io")]
    note_served(GroupKind.of(each["apiVersion"], each["kind"]) for each in held)
    chain, _ = why(doomed_namespace(), *held, held_by("Database", "db", namespace="doomed"))
    for name in ("Cluster.db.io doomed/a", "Cluster.vm.io doomed/a", "Database doomed/db"):
        assert f"{name} has been terminating" in chain


def test_a_cause_that_nothing_ends_but_a_person_is_never_waited_for():
    for cause in (CauseName.PROTECTED, CauseName.NODE, Reason.PAUSED, "ANewReason"):
        assert outlook(cause) == Outlook.NEEDS_A_PERSON
    for cause in (CauseName.IN_LINE, CauseName.GRACE_PERIOD, Reason.DELAYED):
        assert outlook(cause) <= Outlook.ENDS_BY_ITSELF


@pytest.mark.parametrize("phase", ["Running", "Succeeded"])
@pytest.mark.parametrize("marked", ["nothing", "job", "report"])
def test_advice_to_delete_says_first_what_is_kept_and_would_go(phase, marked):
    def marks(name):
        return {"annotations": {"teardown.dev/keep": "true"} if name == marked else {}}

    claim, _ = claim_in_use()
    job = obj("Job", "export", **marks("job"))
    spec = {"nodeName": "worker", "volumes": mounting()}
    pod = obj("Pod", "export-a", owners=[job], spec=spec, status={"phase": phase})
    report = obj("ConfigMap", "report", owners=[pod], **marks("report"))

    advice = root_of(claim, job, pod, report).advice

    if marked == "report":
        assert "has to stay (deleting it would delete ConfigMap shop/report" in advice
    elif (marked, phase) == ("job", "Running"):
        assert advice.startswith("Job shop/export has to stay (teardown.dev/keep: true)")
    else:
        assert "has to stay" not in advice

"""What would hang, and who operates a finalizer."""

import pytest

from controller.graph.holds import holds, wait_leading_to
from controller.graph.relations.operates.finder import operators_of_finalizer, operators_of_kind
from tests.harness import rule
from tests.unit.graph.building import graph_of, item, names, obj
from tests.unit.graph.workloads import (
    bound_claim,
    deleting,
    granted,
    mounting,
    operator,
    storage_driver,
    workload,
)

FINALIZER = "example.com/clean"


def held(kind="App", finalizer=FINALIZER, manager="manager", **options):
    fields = {"f:metadata": {"f:finalizers": {f'v:"{finalizer}"': {}}}}
    metadata = {"managedFields": [{"manager": manager, "fieldsV1": fields}]}
    return obj(kind, "a", finalizers=[finalizer], metadata=metadata, **options)


def blockers(layers, *others):
    graph = graph_of(*layers, *others)
    return holds(graph, deleting(graph, *layers))


def reasons(layers, *others):
    return [(each.reason, names(each.by)) for each in blockers(layers, *others)]


def test_only_a_scheduled_pod_that_stays_holds_a_claim():
    claim, volume = bound_claim()
    unscheduled = obj("Pod", "waiting", spec={"volumes": mounting()})
    spec = {"volumes": mounting(), "nodeName": "one"}
    finished = obj("Pod", "done", spec=spec, status={"phase": "Succeeded"})
    assert reasons([claim], volume, unscheduled) == []
    assert reasons([claim], volume, unscheduled, finished) == [("ClaimInUse", ["Pod/done"])]
    assert reasons([finished, claim], volume) == []
    assert reasons([volume], claim) == [("VolumeBound", ["PersistentVolumeClaim/data"])]


def test_a_namespace_is_held_by_an_api_service_that_loses_its_service():
    api = obj("APIService", "v1.x", spec={"service": {"namespace": "shop", "name": "s"}})
    shop, service = obj("Namespace", "shop"), obj("Service", "s")
    assert reasons([shop], service, api) == [("APIServiceLosesBackend", ["APIService/v1.x"])]
    assert reasons([api, shop], service) == reasons([service], shop, api) == []


def test_a_finalizer_is_held_by_an_operator_that_is_missing_stopped_powerless_or_gone_first():
    app, (deployment, *rights) = held(), operator("example-operator")

    def cause(layers, *others):
        return " ".join(each.cause for each in blockers(layers, *others))

    assert cause([app], deployment, *rights) == cause([app, deployment], *rights) == ""
    assert "no workload looks like" in cause([app])
    assert "is not running (scaled to 0)" in cause([app], *operator("apps", replicas=0))
    assert "RBAC does not let" in cause([app], deployment)
    assert "is deleted earlier" in cause([deployment, app], *rights)


def test_a_volume_is_held_by_a_driver_that_goes_first_but_not_by_one_that_is_out_of_sight():
    (claim, volume), (driver, *rights) = bound_claim(), storage_driver()
    volume["metadata"]["finalizers"] = ["external-attacher/disks-acme-io"]
    assert reasons([driver, claim], volume, *rights) == [("NoOperator", ["Deployment/plugin"])]
    assert reasons([claim, driver], volume, *rights) == reasons([claim], volume) == []


@pytest.mark.parametrize("stopped", ["a", "b", "c"])
def test_among_siblings_the_one_that_is_not_running_comes_first(stopped):
    shared = {"namespace": "system", "serviceAccountName": "all", "container": {"image": "r/x"}}
    siblings = [workload(name, replicas=int(name != stopped), **shared) for name in "abc"]

    [blocker] = blockers(
        [held()], *siblings, *granted("all", rule("update", "apps", "example.com"))
    )

    assert (blocker.by[0].meta.name, len(blocker.by), blocker.confidence) == (stopped, 3, "Likely")
    assert "cannot be told from" in blocker.cause


def test_a_stopped_installation_that_another_has_replaced_holds_nothing():
    assert reasons([held()], *operator("old", replicas=0), *operator("new")) == []


def test_our_controller_is_not_the_operator_of_another_partys_finalizer():
    own = rule("patch", "teardownpolicies/status", "teardown.dev")
    ours = operator("kube-teardown", own, rule("patch", "apps", "example.com"))
    assert reasons([held()], *ours) == [("NoOperator", [])]


@pytest.mark.parametrize(
    ("document", "expected"),
    [
        (obj("Widget.parts.acme.io", "a", namespace="team"), ["factory", "of-one-team"]),
        (held("Widget.parts.acme.io", "kopf.zalando.org/KopfFinalizerMarker", "kopf"), ["factory"]),
        (held("Widget.parts.acme.io", "acme.io/clean", "deployer"), ["factory"]),
        (held("Widget.parts.acme.io", "saves.dev/copy", "backup-agent"), ["prod-backup-agent"]),
        (held("Widget.parts.acme.io", "saves.dev/copy", "uninstalled-tool"), []),
        (held("Service", "service.lb.dev/pool"), ["balancer"]),
        (held("Service", "saves.dev/copy"), []),
    ],
)
def test_rights_and_names_point_to_the_operator_and_wildcards_do_not(document, expected):
    widgets, services = rule("patch", "widgets", "parts.acme.io"), rule("update", "services")
    local, role, binding = operator("of-one-team", widgets)
    binding = obj(
        "RoleBinding",
        "b",
        namespace="team",
        roleRef=binding["roleRef"],
        subjects=binding["subjects"],
    )
    pipeline = operator("pipeline", widgets, services)
    pipeline[1]["metadata"]["labels"] = {"kubernetes.io/bootstrapping": "rbac-defaults"}
    graph = graph_of(
        *(document, local, role, binding, *pipeline, workload("prod-backup-agent")),
        *operator("factory", widgets),
        *operator("dashboard", rule("get list", "widgets", "parts.acme.io")),
        *operator("deployer", rule("*", "*", "*")),
        *operator("balancer", services, rule("get", "pools", "net.lb.dev")),
    )
    resource, meta, _ = item(document)
    if meta.finalizers:
        listed = item(document)._replace(setters={})
        found = operators_of_finalizer(graph, listed, meta.finalizers[0])
    else:
        found = operators_of_kind(graph, resource, meta.namespace)
    assert [each.item.meta.name for each in found.operators] == expected


def test_a_subject_would_wait_for_itself_through_a_pod_that_it_owns():
    app, (claim, volume) = obj("App", "a"), bound_claim()
    pod = obj("Pod", "p", owners=[app], spec={"volumes": mounting(), "nodeName": "one"})
    graph = graph_of(app, claim, volume, pod)

    def path(*first):
        deleted = [*map(item, (volume, claim, *first))]
        return wait_leading_to(graph, item(volume), item(app), deleted.__contains__)

    assert path() == [*map(item, (volume, claim, pod, app))]
    assert path(pod) == []

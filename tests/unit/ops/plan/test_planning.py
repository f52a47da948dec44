"""What a plan removes, spares and foresees, as a function of an object graph in memory."""

import random

import pytest

from controller.graph.objects import Read
from controller.graph.order.explicit_order import SYNC_WAVE
from controller.graph.relations.containment import container_refs
from controller.kube.errors import ForbiddenError
from controller.kube.objects import CLAIM, CRD, NAMESPACE, VOLUME
from controller.ops.delete.garbage_collection import GarbageCollection
from controller.ops.plan.checks.refusals import by_locks
from controller.ops.plan.deletion_plan import PlanOptions
from controller.ops.plan.documents import document_of, is_clear
from controller.ops.plan.draft import ServerAnswers, draft
from controller.ops.plan.forecast import forecast
from controller.ops.plan.targets.object_set import ObjectSet
from tests.unit.graph.building import graph_of, item, names, obj
from tests.unit.graph.workloads import (
    bound_claim,
    mounting,
    operator,
    pods_of,
    storage_driver,
    webhook,
    workload,
)

KEEP = {"teardown.dev/keep": "true"}
LOCK = {"teardown.dev/protected": "true"}
ARGO_FINALIZER = "resources-finalizer.argocd.argoproj.io"


def named(*documents):
    members = [*map(item, documents)]
    return ObjectSet("named", members, named=True, typed={each.ref for each in members})


def selected(*documents):
    return ObjectSet("selected", [*map(item, documents)], by_selector=True)


def from_file(*documents):
    return ObjectSet("file", [*map(item, documents)], brings=(NAMESPACE, CRD))


def plan_of(graph, target, answers=None, **options):
    return forecast(graph, draft(graph, target, PlanOptions(**options), answers or ServerAnswers()))


def shown(graph, target, **options):
    return document_of(plan_of(graph, target, **options))


def harms(document):
    return [(each.harm, str(each.object)) for each in document.harms]


def breaks(document):
    return [(str(each.object), each.needs.name, each.confidence) for each in document.breaks]


def secret_volume(name, **fields):
    return [{"name": "keys", "secret": {"secretName": name, **fields}}]


def application(*deployed, server="https://kubernetes.default.svc", finalizers=(ARGO_FINALIZER,)):
    resources = [
        dict(zip(("group", "kind", "namespace", "name"), item(each).ref, strict=True))
        for each in deployed
    ]
    return obj(
        "Application.argoproj.io",
        "store",
        namespace="argocd",
        finalizers=list(finalizers),
        spec={"destination": {"server": server}},
        status={"resources": resources},
    )


def endpoints(**marks):
    return obj("Service", "db", spec={}), obj("Endpoints", "db", **marks)


def token(**marks):
    annotations = {"kubernetes.io/service-account.name": "robot"}
    kind = "kubernetes.io/service-account-token"
    secret = obj("Secret", "token", annotations=annotations, type=kind, **marks)
    return obj("ServiceAccount", "robot"), secret


def volume(**marks):
    claim, disk = bound_claim()
    disk["metadata"] |= marks
    return claim, disk


def grandchild(**marks):
    parent = obj("App", "parent")
    child = obj("App", "child", owners=[parent])
    dependent = obj("ConfigMap", "data", owners=[child], **marks)
    dependent["metadata"]["ownerReferences"][0]["controller"] = False
    return parent, dependent, child


def olm_role(labels=None):
    finalizers = ["operators.coreos.com/csv-cleanup"]
    version = obj("ClusterServiceVersion.operators.coreos.com", "v1", finalizers=finalizers)
    owner = {"olm.owner": "v1", "olm.owner.namespace": "shop"}
    owner["olm.owner.kind"] = "ClusterServiceVersion"
    return version, obj("ClusterRole", "operator", labels=owner | (labels or {}))


RELATIONS = pytest.mark.parametrize("build", [endpoints, token, volume, grandchild, olm_role])


@RELATIONS
def test_what_goes_along_by_any_relation_is_planned_and_waited_for(build):
    holder, dependent, *between = build()
    plan = plan_of(graph_of(holder, dependent, *between), selected(holder))
    assert names(plan.items) == names(map(item, (holder, dependent, *between)))

    present = set(plan.uids)
    collection = GarbageCollection(present.__contains__)
    collection.follow(edge for causes in plan.cascade.causes.values() for edge in causes)
    for each in (holder, *between):
        assert item(dependent).meta.uid not in collection.due
        present.remove(item(each).meta.uid)
        collection.note_gone(item(each).meta.uid)
    assert list(collection.due) == [item(dependent).meta.uid]
    assert not collection.has_new_owners(item(dependent))


@RELATIONS
def test_a_keep_mark_on_what_goes_along_spares_a_holder_that_is_not_named(build):
    holder, dependent, *between = build(labels=KEEP)
    other = obj("ConfigMap", "other")
    graph = graph_of(holder, dependent, other, *between)

    plan = plan_of(graph, selected(holder, other))
    assert names(plan.items) == ["ConfigMap/other"]
    assert [each.reason for each in plan.kept] == [
        f"deleting it would delete {item(dependent).ref}, which is kept"
    ]
    assert ("others", str(item(dependent).ref)) in harms(shown(graph, named(holder)))


def test_a_mark_is_no_harm_in_a_named_namespace_or_on_a_controllers_copy():
    shop, web = obj("Namespace", "shop"), workload("web")
    copies = pods_of(web)
    for each in copies:
        each["metadata"]["annotations"] = KEEP
    graph = graph_of(shop, web, *copies, obj("Secret", "keys", labels=KEEP))

    assert harms(shown(graph, named(shop))) == harms(shown(graph, named(web))) == []


@pytest.mark.parametrize(
    ("kind", "cascade", "is_harm"),
    [("Database", None, True), ("Database", "Orphan", False), ("ConfigMap", None, False)],
)
def test_a_custom_resource_may_own_claims_that_cannot_be_listed(kind, cascade, is_harm):
    owner = obj(kind, "db")
    graph, target = graph_of(owner), named(owner)
    graph.note_failed(Read(graph.resources[CLAIM], "shop"), ForbiddenError(403, "Forbidden", "no"))
    target.propagation = cascade

    assert harms(shown(graph, target)) == [("data-loss", f"{kind} shop/db")] * is_harm


@RELATIONS
def test_a_lock_on_what_goes_along_refuses_the_deletion(build):
    holder, dependent, *between = build(labels=LOCK)
    plan = plan_of(graph_of(holder, dependent, *between), named(holder))
    (refusal,) = by_locks(plan.deleted_directly, plan.along)
    assert refusal.message.startswith(
        f"{item(dependent).ref} would be deleted too, and is protected"
    )


def test_the_pods_of_a_node_probably_go_and_are_not_waited_for():
    node, web = obj("Node", "one"), workload("web")
    plan = plan_of(graph_of(node, obj("Node", "two"), web, *pods_of(web)), named(node))
    document = document_of(plan)
    assert [each.note for each in document.goes_along] == ["probably deleted with Node one"]
    assert is_clear(document, ())

    collection = GarbageCollection(lambda uid: uid != item(node).meta.uid)
    collection.follow(plan.along)
    assert not collection.due
    assert collection.uncertain == {document.goes_along[0].uid}


def test_a_volume_goes_with_its_claim_unless_it_is_retained():
    claim, disk = bound_claim()
    archive = bound_claim("archive", "Retain")
    graph, target = graph_of(claim, disk, *archive), selected(claim, archive[0])

    assert harms(shown(graph, target)) == [("data-loss", "PersistentVolume pv-data")]
    assert harms(shown(graph, named(claim))) == []
    assert [each.name for each in shown(graph, target).goes_along] == ["pv-data"]
    retaining = plan_of(graph, target, keeps_volumes=True)
    assert (retaining.along, harms(document_of(retaining))) == ([], [])
    assert names(risk.subject for risk in retaining.data_at_risk) == ["PersistentVolume/pv-data"]


def test_the_data_of_a_claim_is_at_risk_if_the_volumes_cannot_be_listed():
    claim, pending = bound_claim()[0], obj("PersistentVolumeClaim", "pending", spec={})
    graph = graph_of(claim, pending)
    graph.note_failed(Read(graph.resources[VOLUME]), ForbiddenError(403, "Forbidden", "no"))
    document = shown(graph, selected(claim, pending))
    assert harms(document) == [("data-loss", "PersistentVolumeClaim shop/data")]


def test_a_storage_driver_outlives_the_volumes_of_another_namespace():
    shop, system = obj("Namespace", "shop"), obj("Namespace", "system")
    driver, (claim, disk) = storage_driver(), bound_claim()
    graph = graph_of(shop, system, *driver, claim, disk)

    plan = plan_of(graph, named(shop, system))
    assert plan.cascade.goes_before(item(disk), item(driver[0]))
    assert plan.holds == []
    assert harms(shown(graph, named(system))) == [("breaks", "PersistentVolumeClaim shop/data")]


@pytest.mark.parametrize("dependents", [True, False])
def test_what_stays_and_needs_a_deleted_object_is_named_by_its_top_owner(dependents):
    keys, corner = obj("Secret", "keys"), obj("Shop", "corner")
    web, leaving = (workload(name, volumes=secret_volume("keys")) for name in ("web", "leaving"))
    tolerant = workload("tolerant", volumes=secret_volume("keys", optional=True))
    bare = {"volumes": secret_volume("keys")}
    till = obj("Pod", "till", owners=[corner], spec=bare)
    finished = obj("Pod", "finished", spec=bare, status={"phase": "Succeeded"})
    pods = [*pods_of(web), *pods_of(leaving), till, finished]
    graph = graph_of(keys, corner, web, leaving, tolerant, *pods)

    document = shown(graph, named(keys, leaving), dependents=dependents)

    assert harms(document) == [("breaks", "Deployment shop/web"), ("breaks", "Shop shop/corner")]
    assert len(document.goes_along) == 2 * dependents


def test_a_likely_break_is_shown_and_is_no_harm():
    cache = obj("Service", "cache", spec={})
    web = workload("web", container={"env": [{"name": "CACHE", "value": "cache:6379"}]})
    document = shown(graph_of(cache, web), named(cache))
    assert breaks(document) == [("Deployment shop/web", "cache", "Likely")]
    assert is_clear(document, ())


def test_custom_resources_and_webhooks_break_when_their_operator_goes():
    deployment, *rights = operator("app-operator")
    service = obj("Service", "hook", namespace="system", spec={"selector": {"app": "app-operator"}})
    graph = graph_of(deployment, *rights, service, webhook("hook", "system"), obj("App", "corner"))
    assert {name for name, *_ in breaks(shown(graph, named(deployment)))} == {
        "App shop/corner",
        "Service system/hook",
        "ValidatingWebhookConfiguration hook",
    }


def test_a_claim_is_held_only_by_a_scheduled_pod_that_stays():
    claim = obj("PersistentVolumeClaim", "data", spec={})
    pending = obj("Pod", "pending", spec={"volumes": mounting()})
    running = obj("Pod", "running", spec={"volumes": mounting(), "nodeName": "one"})
    assert shown(graph_of(claim, pending), named(claim)).holds == []
    assert shown(graph_of(claim, running), named(claim, running)).holds == []
    (hold,) = shown(graph_of(claim, running), named(claim)).holds
    assert (hold.reason, [each.name for each in hold.objects]) == (
        "ClaimInUse",
        ["data", "running"],
    )


def test_a_finalizer_is_foreseen_to_hang_unless_its_operator_runs_and_outlives_it():
    system = obj("Namespace", "system")
    app = obj("App", "corner", namespace="system", finalizers=["example.com/cleanup"])

    def causes(target, *installed, **options):
        document = shown(graph_of(system, app, *installed), target, **options)
        return " ".join(hold.message for hold in document.holds)

    running, stopped = operator("app-operator"), operator("app-operator", replicas=0)
    assert "no workload looks like the operator" in causes(named(app))
    assert "app-operator is not running (scaled to 0)" in causes(named(app), *stopped)
    assert causes(named(app), *running) == causes(named(system), *running) == ""
    assert "deleted earlier or at the same time" in causes(named(system), *running, ordered=False)


def test_what_a_gitops_finalizer_deletes_is_a_harm_unless_its_object_is_chosen():
    web, settings, argocd = workload("web"), obj("ConfigMap", "env"), obj("Namespace", "argocd")
    store = application(web, settings)
    graph = graph_of(argocd, store, web, *pods_of(web), settings)

    for target in (named(argocd), from_file(store)):
        document = shown(graph, target)
        assert harms(document) == [("others", "Deployment shop/web")]
        assert {"web", "web-1-a", "env"} <= {each.name for each in document.goes_along}
    assert harms(shown(graph, named(store))) == harms(shown(graph, selected(store))) == []
    without_finalizer = application(web, finalizers=())
    assert shown(graph_of(without_finalizer, web), from_file(without_finalizer)).goes_along == []


def test_a_files_namespace_does_not_excuse_what_its_application_deployed_there():
    web, namespace = workload("web"), obj("Namespace", "shop")
    store = application(web)
    document = shown(graph_of(namespace, store, web), from_file(namespace, store))
    assert harms(document) == [("others", "Deployment shop/web")]


def test_what_a_kept_member_owns_keeps_the_files_namespace():
    namespace = obj("Namespace", "shop")
    for marks, staying in (({}, set()), (KEEP, {"owner", "shop"})):
        owner = obj("ClusterRole", "owner", labels=marks)
        graph = graph_of(namespace, owner, obj("Database", "orders", owners=[owner]))
        assert {each.name for each in shown(graph, from_file(namespace, owner)).kept} == staying


def test_a_gitops_finalizer_that_reaches_another_cluster_or_cannot_be_judged_is_a_harm():
    remote, unclear = application(server="https://example.com"), application() | {"spec": {}}
    for each in (remote, unclear):
        document = shown(graph_of(each), from_file(each))
        assert harms(document) == [("others", "Application argocd/store")]
    (warning,) = shown(graph_of(remote), named(remote)).warnings
    assert "all that it has deployed to another cluster" in warning


def test_an_object_that_a_gitops_tool_manages_will_come_back():
    web = workload("web")
    store = application(web, finalizers=())
    (warning,) = shown(graph_of(web, store), named(web)).warnings
    assert "Deployment shop/web will come back" in warning
    assert "Application argocd/store" in warning
    assert shown(graph_of(web, store), named(web, store)).warnings == []

    web["metadata"]["annotations"] = {"argocd.argoproj.io/tracking-id": "hub:apps/Deployment:a/b"}
    (warning,) = shown(graph_of(web), named(web)).warnings
    assert "if Application hub still exists" in warning


def test_only_a_finalizer_that_is_not_known_may_remove_more():
    app = obj("App", "a", finalizers=["example.com/cleanup"])
    claim = obj("PersistentVolumeClaim", "b", finalizers=["kubernetes.io/pvc-protection"], spec={})
    version, _ = olm_role()
    (warning,) = shown(graph_of(app, claim, version), named(app, claim, version)).warnings
    assert warning.endswith("the snapshot cannot foresee: example.com/cleanup (on App shop/a).")


def test_the_claims_of_a_stateful_set_are_named_as_staying():
    database = workload("db", kind="StatefulSet")
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    claims = [
        obj("PersistentVolumeClaim", n, spec={}) for n in ("data-db-0", "data-db-7", "data-db-x")
    ]
    graph = graph_of(database, *claims)

    (warning,) = shown(graph, named(database)).warnings
    assert "`teardown delete pvc data-db-0 data-db-7 -n shop`" in warning
    assert shown(graph, named(database, *claims)).warnings == []


def test_a_files_namespace_stays_for_the_objects_of_others():
    shop, own, theirs = obj("Namespace", "shop"), workload("own"), workload("theirs")
    target = from_file(shop, own)
    assert plan_of(graph_of(shop, own, *pods_of(own)), target).kept == []

    graph = graph_of(shop, own, theirs)
    assert names(plan_of(graph, target).items) == ["Deployment/own"]
    allowed = shown(graph, target, allowed=frozenset({"others"}))
    assert harms(allowed) == [("others", "Deployment shop/theirs")]


@pytest.mark.parametrize("seed", range(50))
def test_no_wave_puts_a_container_before_its_contents_and_own_access_goes_last(seed):
    chance = random.Random(seed)

    def waved(kind, name, namespace=""):
        wave = {SYNC_WAVE: str(chance.randint(-2, 2))} if chance.random() < 0.5 else {}
        return obj(kind, name, namespace=namespace, annotations=wave)

    containers = [waved("Namespace", name) for name in "ab"]
    containers.append(waved("CustomResourceDefinition", "shops.example.com"))
    kinds = "Shop", "Job", "Secret"
    contents = [waved(chance.choice(kinds), str(n), chance.choice("abc")) for n in range(12)]
    first, *rest = map(item, contents)
    graph, target = graph_of(*containers, *contents), named(*containers, *contents)

    layers = plan_of(graph, target, ServerAnswers(own_access={first.meta.uid})).layers

    depths = {each.ref: depth for depth, layer in enumerate(layers) for each in layer}
    assert sum(map(len, layers)) == len(depths) == 15
    for each in (first, *rest):
        assert all(depths[each.ref] < depths.get(ref, len(layers)) for ref in container_refs(each))
    assert all(depths[each.ref] < depths[first.ref] for each in rest)


def test_a_pod_that_a_config_map_owns_stops_before_the_services_go():
    namespace, settings = obj("Namespace", "shop"), obj("ConfigMap", "settings")
    pod = obj("Pod", "worker", owners=[settings])
    pod["metadata"]["ownerReferences"][0]["controller"] = False
    plan = plan_of(graph_of(namespace, settings, pod, obj("Service", "web")), named(namespace))
    assert [*map(names, plan.layers[:2])] == [["Pod/worker"], ["ConfigMap/settings", "Service/web"]]

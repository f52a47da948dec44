"""What goes along with a deletion, and what has to stay for a kept object."""

import pytest

from controller.graph.cascade import DeleteRequest, cascade, may_take_along
from controller.graph.objects import ObjectGraph
from controller.graph.spare import holders, spare
from tests.unit.graph.building import graph_of, item, names, obj, own

KEEP = {"teardown.dev/keep": "true"}


def deleting(graph, *documents, propagation="Background", **options):
    requests = [DeleteRequest(item(d), propagation, (n,)) for n, d in enumerate(documents)]
    return cascade(graph, requests, **options)


def along(deletion):
    return names(edge.dependent for edge in deletion.along)


def test_dependents_go_in_turn_and_after_their_owner():
    deployment = obj("Deployment", "web")
    replicas = obj("ReplicaSet", "web-1", owners=[deployment])
    pod, other = obj("Pod", "web-1-a", owners=[replicas]), obj("ConfigMap", "other")
    deletion = deleting(graph_of(deployment, replicas, pod, other), deployment, other)
    assert along(deletion) == ["Pod/web-1-a", "ReplicaSet/web-1"]
    assert [each.meta.name for each in deletion.items] == ["web", "web-1", "web-1-a", "other"]


@pytest.mark.parametrize("propagation", ["Background", "Foreground", "Orphan"])
def test_the_shortcut_agrees_with_the_cascade_and_reads_no_more(propagation):
    owner, service = obj("ConfigMap", "owner"), obj("Service", "web")
    documents = [owner, obj("Secret", "owned", owners=[owner]), service, obj("Endpoints", "web")]
    graph = graph_of(*documents, space := obj("Namespace", "shop", namespace=""))
    unread = ObjectGraph(graph.resources.values())

    for document in (*documents, space):
        request = DeleteRequest(item(document), propagation)
        assert may_take_along(graph, request) == bool(cascade(graph, [request]).along)
        with unread.recording() as of_the_shortcut:
            may_take_along(unread, request)
        with unread.recording() as of_the_cascade:
            cascade(unread, [request])
        assert of_the_shortcut <= of_the_cascade


def test_an_object_goes_only_with_its_last_owner():
    a, b = obj("Shop", "a"), obj("Shop", "b")
    shared = obj("ConfigMap", "shared", owners=[a, b])
    graph = graph_of(a, b, shared)
    assert along(deleting(graph, a)) == []
    assert deleting(graph, a, b).goes_before(item(b), item(shared))


def test_an_owner_that_is_gone_keeps_nothing():
    a, gone = obj("Shop", "a"), obj("Shop", "gone")
    graph = graph_of(a, obj("ConfigMap", "c", owners=[a, gone]))
    assert along(deleting(graph, a)) == ["ConfigMap/c"]


def test_an_owner_that_the_collector_cannot_look_up_keeps_its_dependent():
    region, shop = obj("Region", "eu", namespace=""), obj("Shop", "a")
    unserved = obj("ConfigMap", "c", owners=[region, obj("Unserved", "x")])
    wrong_scope = obj("ClusterRole", "r", owners=[region, shop])
    assert along(deleting(graph_of(region, shop, unserved, wrong_scope), shop, region)) == []


@pytest.mark.parametrize(
    ("propagations", "goes"),
    [(("Orphan", "Background"), True), (("Background", "Orphan"), False)],
)
def test_the_last_owner_to_go_decides_whether_its_dependent_is_orphaned(propagations, goes):
    owners = [obj("Shop", "a"), obj("Shop", "b")]
    shared = obj("ConfigMap", "shared", owners=owners)
    requests = [DeleteRequest(item(owners[n]), propagations[n], (n,)) for n in range(2)]
    assert cascade(graph_of(*owners, shared), requests).goes(item(shared)) == goes


def test_a_cycle_of_owners_ends():
    a = obj("ConfigMap", "a")
    b = obj("ConfigMap", "b", owners=[a])
    own(b, a)
    assert along(deleting(graph_of(a, b), a)) == ["ConfigMap/b"]


def test_containers_take_their_contents_and_what_those_own():
    namespace = obj("Namespace", "shop")
    crd = obj("CustomResourceDefinition", "regions.example.com")
    region = obj("Region", "eu", namespace="")
    owned = obj("Secret", "owned", namespace="other", owners=[region])
    graph = graph_of(namespace, crd, region, owned, obj("ConfigMap", "inside"))
    assert along(deleting(graph, namespace)) == ["ConfigMap/inside"]
    assert along(deleting(graph, crd)) == ["Region/eu", "Secret/owned"]


def test_what_an_earlier_attempt_left_goes_along():
    gone = obj("Shop", "gone")
    graph = graph_of(obj("Shop", "other"), obj("ConfigMap", "left", owners=[gone]))
    assert along(deleting(graph, absent={item(gone).ref})) == ["ConfigMap/left"]


def test_a_kept_object_keeps_all_that_would_take_it_along():
    namespace, shop, other = obj("Namespace", "shop"), obj("Shop", "a"), obj("Shop", "b")
    service = obj("Service", "db", owners=[shop])
    endpoints = obj("Endpoints", "db", annotations=KEEP)
    graph = graph_of(namespace, shop, other, service, endpoints)
    reason = "deleting it would delete Endpoints shop/db, which is kept"
    assert spare(deleting(graph, shop, other, namespace)) == {
        each["metadata"]["uid"]: reason for each in (shop, namespace)
    }
    found = names(edge.dependency for edge in holders(graph, item(endpoints)))
    assert found == ["Namespace/shop", "Service/db", "Shop/a"]


def test_nothing_is_spared_for_a_kept_object_that_would_stay_anyway():
    a, b = obj("Shop", "a"), obj("Shop", "b")
    graph = graph_of(a, b, obj("ConfigMap", "c", owners=[a, b], annotations=KEEP))
    assert spare(deleting(graph, a)) == {}
    assert spare(deleting(graph, a, b, propagation="Orphan")) == {}
    assert len(spare(deleting(graph, a, b))) == 2

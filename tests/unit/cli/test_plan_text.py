"""A plan and its progress as a person reads them, from an object graph in memory."""

import re

import pytest

from controller.cli.render import plan_tree
from controller.cli.render.tree import wrapped
from controller.kube.objects import note_served
from controller.ops.delete import progress
from controller.ops.plan.documents import document_of
from tests.unit.graph.building import graph_of, obj
from tests.unit.graph.workloads import (
    bound_claim,
    mounting,
    pods_of,
    storage_driver,
    workload,
)
from tests.unit.ops.plan.test_planning import KEEP, from_file, named, plan_of, secret_volume

SHOP = obj("Namespace", "shop")


@pytest.fixture
def text(capsys):
    def draw(graph, target, *, full=False):
        plan = plan_of(graph, target)
        document = document_of(plan)
        plan_tree.draw_plan(document, full=full)
        plan_tree.draw_harms(document.harms, (), full=full)
        return capsys.readouterr().out

    return draw


def one(document):
    target = named(document)
    target.single = True
    return target


def a_namespace():
    web, service = workload("web"), obj("Service", "web", spec={})
    managed = {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
    return [
        *(SHOP, web, *pods_of(web), service),
        obj("EndpointSlice", "web-x", owners=[service]),
        obj("Endpoints", "web", labels=managed),
        obj("ConfigMap", "kube-root-ca.crt"),
        obj("ServiceAccount", "default"),
        obj("Service", "legacy", spec={}),
        obj("Endpoints", "legacy"),
    ]


def test_what_a_person_made_is_named_and_what_kubernetes_made_is_counted(text):
    graph = graph_of(*a_namespace())

    assert text(graph, one(SHOP)).splitlines() == [
        "Namespace shop would be deleted like this:",
        "├── Layer 1: delete 1 object",
        "│   └── Deployment shop/web",
        "├── Layer 2: delete 2 objects",
        "│   ├── Service shop/legacy",
        "│   └── Service shop/web",
        "├── Delete Namespace shop",
        "└── Kubernetes also deletes 7 dependent objects",
        "    ├── Endpoints shop/legacy  (deleted with Service shop/legacy)",
        "    └── 1 ConfigMap, 1 Endpoints, 1 Pod, 1 ServiceAccount, 1 ReplicaSet, 1 EndpointSlice"
        "  (generated)",
        "",
        "The command deletes 4 objects; Kubernetes deletes 7 more.",
    ]
    whole = text(graph, one(SHOP), full=True)
    assert [each for each in graph.everything() if str(each.ref) not in whole] == []


def test_a_long_list_names_similar_objects_on_one_line_and_has_an_end(text):
    policies = [obj("NetworkPolicy", f"p{n:02}", spec={}) for n in range(32)]
    scattered = [obj("Secret", "key", namespace=f"n{n}") for n in range(9)]
    graph, target = graph_of(*policies, *scattered), named(*policies, *scattered)

    shown = text(graph, target)

    assert "32 NetworkPolicies in shop: p00, p01, " in shown
    assert "p29 and 2 more  (--full names them all)" in shown
    assert "Secret n5/key\n    ├── and 3 more Secrets  (--full names them all)" in shown
    assert text(graph, target, full=True).count("── NetworkPolicy shop/p") == 32


def test_a_likely_break_is_a_warning_and_harms_come_last_one_to_a_line(text):
    secrets = [obj("Secret", name) for name in ("a", "b")]
    cache = obj("Service", "cache", spec={})
    web = workload("web", volumes=[*secret_volume("a"), *secret_volume("b")])
    calling = {"env": [{"name": "CACHE", "value": "cache:6379"}]}
    callers = [workload(name, container=calling) for name in ("cart", "till")]
    graph, target = graph_of(*secrets, cache, web, *callers), named(*secrets, cache)

    assert text(graph, target).splitlines()[-4:] == [
        "The command deletes 3 objects; 1 would break.",
        "Warning: Deployment shop/cart, Deployment shop/till may break without Service shop/cache "
        "(named in variable CACHE).",
        "Harm: breaks",
        "  Deployment shop/web stays, and needs Secret shop/a and 1 more (volume).",
    ]
    assert "Deployment shop/web needs Secret shop/b" in text(graph, target, full=True)


def test_warnings_of_one_sort_are_one_sentence(text):
    marked = [obj("ConfigMap", f"c{n}", annotations=KEEP) for n in range(50)]
    (warning,) = re.findall(".*you named.*", text(graph_of(SHOP, *marked), one(SHOP)))
    assert "and 45 more are marked to be kept" in warning


def test_two_kinds_with_one_name_say_their_group(text):
    secret = obj("Secret", "tls")
    ours, theirs = (
        obj(f"Gateway.{group}", "edge", spec={"secretName": "tls"}) for group in ("a.io", "b.io")
    )

    assert "Gateway shop/edge" in text(graph_of(secret, ours), named(secret, ours))

    graph = graph_of(secret, ours, theirs)
    note_served(graph.resources)
    shown = text(graph, named(secret, ours))

    assert "── Gateway.a.io shop/edge\n" in shown
    assert "  Gateway.b.io shop/edge stays, and needs Secret shop/tls" in shown


def test_the_finalizers_that_kubernetes_removes_are_no_alarm(text):
    claim = obj("PersistentVolumeClaim", "a", finalizers=["kubernetes.io/pvc-protection"], spec={})
    assert text(graph_of(claim), one(claim)).splitlines()[1:] == [
        "└── Delete PersistentVolumeClaim shop/a",
        "",
        "The command deletes 1 object.",
    ]


def test_the_endpoints_of_a_service_in_a_file_go_along_with_it():
    objects = a_namespace()
    target = from_file(*(o for o in objects if o["kind"] in ("Namespace", "Service", "Deployment")))
    direct = plan_of(graph_of(*objects), target).deleted_directly
    assert {each.resource.kind for each in direct} == {"Namespace", "Service", "Deployment"}


def test_a_claim_that_moves_ahead_of_its_driver_still_follows_a_workload_with_no_pod():
    web, (claim, volume) = workload("web", volumes=mounting()), bound_claim()
    plugin, *rights = storage_driver()
    plan = plan_of(graph_of(web, claim, volume, plugin, *rights), named(web, claim, plugin))
    assert [[i.meta.name for i in layer] for layer in plan.layers] == [
        ["web"],
        ["data"],
        ["plugin"],
    ]


def test_a_terminal_gets_lines_that_fit_and_commands_that_can_be_pasted(text, monkeypatch):
    monkeypatch.setattr(plan_tree, "terminal_width", lambda: 60)
    web = workload("web", volumes=mounting())
    maps = [obj("ConfigMap", f"settings-{n}") for n in range(12)]

    shown = text(graph_of(SHOP, web, *pods_of(web), *bound_claim(), *maps), one(SHOP))

    assert max(map(len, shown.splitlines())) <= 60
    assert "`teardown delete --keep-volumes`" in shown
    assert wrapped("a\x1b[2J b `c d`", 4) == ["a\\x1b[2J", "  b", "  `c d`"]


def news_of(plan, monkeypatch, seconds_each):
    clock, news = [0.0], []
    monkeypatch.setattr(progress.time, "monotonic", lambda: clock[0])
    shown = progress.DeletionProgress(plan, lambda lines, _: news.extend(lines), full=False)
    for each in plan.items:
        clock[0] += seconds_each
        shown.note_gone(each)
        shown.draw(now=True)
    return [line.split("s  ", 1)[1] for line in news]


def test_progress_reports_what_changed_however_long_it_takes(monkeypatch):
    web, maps = workload("web"), [obj("ConfigMap", f"c{n}") for n in range(100)]
    plan = plan_of(graph_of(web, *pods_of(web), *maps), named(web, *maps))
    first, last = "layer 1: Deployment shop/web is gone", "generated objects: 2 of 2 gone"

    assert news_of(plan, monkeypatch, 0.01) == [first, "layer 2: 100 of 100 gone", last]
    quarters = [f"layer 2: {n} of 100 gone" for n in (25, 50, 75, 100)]
    assert news_of(plan, monkeypatch, 1.0) == [first, *quarters, last]

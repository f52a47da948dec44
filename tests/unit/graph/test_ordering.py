"""The order of deletion, by example and over seeded random graphs."""

import random

import pytest

from controller.graph.order.explicit_order import DEPENDS_ON, SYNC_WAVE
from controller.graph.order.ordering import CycleError, MalformedAnnotationError, order
from tests.unit.graph.nodes import node

CRD = "CustomResourceDefinition.apiextensions.k8s.io"
WEBHOOK = "ValidatingWebhookConfiguration.admissionregistration.k8s.io"
BINDING = "RoleBinding.rbac.authorization.k8s.io"
SHOP, DEPLOYMENT = "Shop.example.com", "Deployment.apps"


def needs(*nodes):
    def spelt(ref):
        scope = f"namespaces/{ref.namespace}/" if ref.namespace else ""
        return f"{ref.group}/{scope}{ref.kind}/{ref.name}"

    return {DEPENDS_ON: ", ".join(spelt(other.ref) for other in nodes)}


def layers(objects):
    return [sorted(objects[index].ref.name for index in layer) for layer in order(objects).layers]


@pytest.mark.parametrize(
    ("first", "second"),
    [
        ((SHOP, "a/x"), (CRD, "shops.example.com")),
        ((SHOP, "a/x"), (CRD, "others.example.com")),
        ((SHOP, "a/x"), (DEPLOYMENT, "b/x")),
        ((SHOP, "a/x"), ("Secret", "b/x")),
        ((SHOP, "a/x"), ("Service", "b/x")),
        ((SHOP, "a/x"), ("Namespace", "b")),
        ((SHOP, "a/x"), (WEBHOOK, "x")),
        ((SHOP, "a/x"), (BINDING, "b/x")),
        (("Gateway.gateway.networking.k8s.io", "a/x"), (DEPLOYMENT, "b/x")),
        (("VolumeSnapshot.snapshot.storage.k8s.io", "a/x"), (DEPLOYMENT, "b/x")),
        ((CRD, "shops.example.com"), (DEPLOYMENT, "b/x")),
        ((WEBHOOK, "x"), ("Service", "b/x")),
        (("APIService.apiregistration.k8s.io", "x"), ("Service", "b/x")),
        ((DEPLOYMENT, "a/x"), ("Service", "a/x")),
        (("Pod", "a/x"), ("Endpoints", "a/x")),
        ((DEPLOYMENT, "a/x"), ("ConfigMap", "a/x")),
        ((DEPLOYMENT, "a/x"), ("ServiceAccount", "a/x")),
        ((DEPLOYMENT, "a/x"), (BINDING, "b/x")),
        (("Pod", "a/x"), ("PersistentVolumeClaim", "a/x")),
        (("PersistentVolumeClaim", "a/x"), ("PersistentVolume", "x")),
        (("PersistentVolumeClaim", "a/x"), ("StorageClass.storage.k8s.io", "x")),
        (("Ingress.networking.k8s.io", "a/x"), ("Namespace", "a")),
    ],
)
def test_kinds_imply_an_order(first, second):
    assert order([node(*second), node(*first)]).layers == [[1], [0]]


@pytest.mark.parametrize(
    ("one", "other"),
    [
        (("ConfigMap", "a/x"), ("ConfigMap", "a/y")),
        ((DEPLOYMENT, "a/x"), ("ConfigMap", "b/x")),
        ((DEPLOYMENT, "a/x"), ("Service", "b/x")),
        ((DEPLOYMENT, "a/x"), ("Namespace", "b")),
    ],
)
def test_independent_objects_go_together(one, other):
    assert order([node(*one), node(*other)]).layers[0] == [0, 1]


def test_an_empty_set_has_no_layers():
    assert order([]).layers == []


def test_waves_go_from_high_to_low_whatever_the_kinds():
    objects = [
        node(SHOP, "a/low", {SYNC_WAVE: "-1"}),
        node("ConfigMap", "a/config"),
        node(DEPLOYMENT, "a/web", {SYNC_WAVE: "0"}),
        node("Secret", "a/ten", {SYNC_WAVE: " 10"}),
        node("Secret", "a/nine", {SYNC_WAVE: "+9"}),
    ]
    assert layers(objects) == [["ten"], ["nine"], ["web"], ["config"], ["low"]]


def test_a_dependency_outside_the_set_is_ignored():
    assert order([node("Secret", "a/x", needs(node("Secret", "a/gone")))]).layers[0] == [0]


def test_a_contradiction_drops_only_the_rule_that_it_contradicts():
    needed = node(SHOP, "a/needed")
    objects = [
        needed,
        node(SHOP, "a/shop"),
        node(DEPLOYMENT, "a/client", needs(needed)),
        node(DEPLOYMENT, "a/operator"),
        node("ConfigMap", "a/config"),
    ]
    assert layers(objects) == [["shop"], ["client"], ["needed"], ["operator"], ["config"]]


def test_an_operator_outlives_its_custom_resources_when_another_rule_can_give_way():
    shop = node(SHOP, "a/shop")
    objects = [shop, node(DEPLOYMENT, "a/operator"), node("ConfigMap", "a/config", needs(shop))]
    assert layers(objects) == [["config"], ["shop"], ["operator"]]


def test_a_cycle_is_spelt_out():
    def secret(name, needed):
        return node("Secret", f"n/{name}", needs(node("Secret", f"n/{needed}")))

    with pytest.raises(CycleError, match=r": Secret n/b -> Secret n/c -> Secret n/b\."):
        order([secret("c", "b"), secret("a", "b"), secret("b", "c")])
    with pytest.raises(CycleError, match="Secret n/a -> Secret n/a"):
        order([secret("a", "a")])


def test_a_dependency_against_the_waves_is_a_cycle():
    late = node("Secret", "a/late", {SYNC_WAVE: "1"})
    with pytest.raises(CycleError, match=r"a/x \(wave 0\) depends on Secret a/late \(wave 1\)"):
        order([late, node("Secret", "a/x", needs(late))])


@pytest.mark.parametrize(
    ("annotation", "text"),
    [
        *[(SYNC_WAVE, text) for text in ("", "1.5", "1_0", "\x1b[2J", "9" * 9999)],
        *[(DEPENDS_ON, text) for text in ("x", "apps/v1/Job/x", "/Secret/", "/Secret/x,")],
    ],
    ids=lambda text: ascii(text[:12]),
)
def test_a_malformed_annotation_is_named(annotation, text):
    with pytest.raises(MalformedAnnotationError, match=f"Secret a/x .* {annotation}") as caught:
        order([node("Secret", "a/x", {annotation: text})])
    assert len(str(caught.value)) < 400
    assert str(caught.value).isprintable()


def test_a_chain_of_20000_is_ordered_and_a_ring_of_them_refused_briefly():
    chain = [node("Secret", "a/0")]
    for number in range(1, 20_000):
        chain.append(node("Secret", f"a/{number}", needs(chain[-1])))
    assert order(chain).layers == [[index] for index in reversed(range(20_000))]
    chain[0] = node("Secret", "a/0", needs(chain[-1]))
    with pytest.raises(CycleError, match="19988 more") as caught:
        order(chain)
    assert len(str(caught.value)) < 500


def random_set(rng):
    """Objects whose annotations agree with each other, and the pairs that these put in order."""
    kinds = [SHOP, DEPLOYMENT, "ConfigMap", "Service", BINDING, "PersistentVolumeClaim"]
    places = [(rng.choice(kinds), f"{rng.choice('ab')}/o{n}") for n in range(rng.randint(1, 10))]
    places += [("Namespace", "a"), (CRD, "shops.example.com"), (WEBHOOK, "hook")]
    rng.shuffle(places)
    waves = sorted(rng.choices([-1, 0, 1], [1, 20, 1], k=len(places)))
    objects, pairs, density = [], set(), rng.choice([0.02, 0.1, 0.3])
    for index, place in enumerate(places):
        needed = [other for other in range(index) if rng.random() < density]
        annotations = needs(*(objects[other] for other in needed))
        objects.append(node(*place, annotations | {SYNC_WAVE: str(waves[index])}))
        pairs |= {(index, at) for at in range(index) if at in needed or waves[at] < waves[index]}
    return objects, pairs


def depths(objects):
    return {index: depth for depth, layer in enumerate(order(objects).layers) for index in layer}


def reaches(pairs, start, goal):
    seen = {start}
    while more := {second for first, second in pairs if first in seen} - seen:
        seen |= more
    return goal in seen


def test_annotations_always_hold_and_a_rule_gives_way_only_on_a_cycle():
    dropped = 0
    for seed in range(200):
        objects, explicit = random_set(random.Random(seed))
        plain = [one._replace(meta=type(one.meta)()) for one in objects]
        implicit = {
            (first, second)
            for first in range(len(plain))
            for second in range(len(plain))
            if order([plain[first], plain[second]]).layers == [[0], [1]]
        }
        depth = depths(objects)
        assert sorted(depth) == list(range(len(objects))), seed
        assert all(depth[first] < depth[second] for first, second in explicit), seed
        for first, second in implicit:
            if depth[first] >= depth[second]:
                dropped += 1
                assert reaches(explicit | implicit, second, first), seed
        for index in set(depth) - set(order(objects).layers[0]):
            before = [first for first, second in explicit | implicit if second == index]
            assert depth[index] - 1 in [depth[first] for first in before], seed
    assert dropped


def test_the_order_does_not_depend_on_that_of_the_input():
    for seed in range(200):
        rng = random.Random(seed)
        objects, _ = random_set(rng)
        assert layers(rng.sample(objects, len(objects))) == layers(objects), seed


def test_as_the_set_shrinks_nothing_is_freed_before_its_dependents_are_gone():
    for seed in range(100):
        rng = random.Random(seed)
        objects, explicit = random_set(rng)
        present = list(range(len(objects)))
        while present:
            free = [present[at] for at in order([objects[index] for index in present]).layers[0]]
            assert not any(first in present and second in free for first, second in explicit), seed
            present.remove(rng.choice(free))

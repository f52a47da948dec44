"""A kind is left unread only if its schema rules out every reference that could be found in it."""

from random import Random

import pytest

from controller.graph.relations.refers_to.conventions import CustomNeeds, ServedKinds
from controller.kube.objects import CONFIG_MAP, SECRET, GroupKind, Meta, Resource
from controller.kube.schema_fields import fields_of
from tests.harness.kinds import definition
from tests.unit.graph.building import BUILT_IN

ISSUER = Resource("example.com", "v1", "Issuer", "issuers", True)
NEEDS = CustomNeeds(GroupKind("example.com", "Shop"), ServedKinds([*BUILT_IN.values(), ISSUER]))
TEXT, FREE = {"type": "string"}, {"x-kubernetes-preserve-unknown-fields": True}
KEYS = (
    *("name", "name", "namespace", "kind", "key", "secretName", "secretNamespace", "secrets"),
    *("configMapRef", "issuerRef", "backendRefs", "tlsSecretKeyRef", "claim", "resources"),
    *("status", "metadata", "colour", "size"),
)


def map_of(**properties):
    return {"type": "object", "properties": properties}


def referable(schema, **settings):
    crd = definition("Shop", schema=schema)
    crd["spec"] |= settings
    return NEEDS.referable(fields_of(crd, "v1"))


@pytest.mark.parametrize(
    ("spec", "in_own_namespace", "anywhere"),
    [
        (map_of(colour=TEXT, secretName={"type": "integer"}), set(), set()),
        (map_of(secretName=TEXT), {SECRET}, set()),
        (map_of(secretName=TEXT, secretNamespace=TEXT), set(), {SECRET}),
        (map_of(configMapRef=map_of(name=TEXT, namespace=TEXT)), set(), {CONFIG_MAP}),
        (map_of(to={"type": "array", "items": map_of(kind=TEXT, name=TEXT)}), {None}, set()),
        (map_of(values=FREE), set(), {None}),
        (map_of(settings={"type": "object", "additionalProperties": TEXT}), set(), {None}),
    ],
)
def test_a_schema_says_what_a_kind_can_refer_to(spec, in_own_namespace, anywhere):
    assert referable(map_of(spec=spec, status=FREE)) == (in_own_namespace, anywhere)


def test_a_crd_that_does_not_prune_can_refer_to_anything():
    assert referable(map_of(colour=TEXT), preserveUnknownFields=True).anywhere == {None}


def random_schema(random, depth):
    (shape,) = random.choices(("text", "either", "list", "map", "free"), (20, 1, 5, 9 * depth, 0.3))
    if shape == "list":
        return {"type": "array", "items": random_schema(random, depth)}
    if shape == "map":
        return random_map(random, depth)
    return {"text": TEXT, "either": {"x-kubernetes-int-or-string": True}, "free": FREE}[shape]


def random_map(random, depth):
    return map_of(**{key: random_schema(random, depth - 1) for key in random.sample(KEYS, 4)})


def random_value(random, schema):
    if schema is FREE:
        return random_value(random, random_schema(random, 2))
    if "items" in schema:
        return [random_value(random, schema["items"])]
    if "properties" in schema:
        fields = schema["properties"].items()
        return {key: random_value(random, each) for key, each in fields if random.random() < 0.8}
    return random.choice(("Secret", "Issuer", "other"))


def test_whatever_is_found_in_an_object_was_foreseen_from_its_schema():
    random, far, near = Random(1), 0, 0
    for _ in range(2000):
        schema = random_map(random, 3)
        foreseen, document = referable(schema), random_value(random, schema)
        for need in NEEDS(document, Meta("a", "home")) or ():
            is_far = need.target.namespace != "home"
            kinds = foreseen.anywhere | (set() if is_far else foreseen.in_own_namespace)
            assert kinds & {None, need.target.group_kind}, (schema, document, need)
            far, near = far + is_far, near + (not is_far)
    assert min(far, near) > 100

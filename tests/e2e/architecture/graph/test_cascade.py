"""Random graphs on a real control plane: what `cascade` says would go is what goes.

Set TEARDOWN_TEST_SEEDS to try more graphs than a usual run has time for.
"""

import os
import random
import uuid

from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.kube.objects import GroupKind, ObjectRef
from tests.harness import eventually
from tests.support.connecting import connect

SEEDS = range(int(os.environ.get("TEARDOWN_TEST_SEEDS", "4")))
FINALIZER = "example.com/held"
BODIES = {
    "ConfigMap": {},
    "Shop": {},
    "Region": {},
    "ClusterRole": {},
    "ServiceAccount": {},
    "Service": {"spec": {"ports": [{"port": 80}]}},
    "PersistentVolumeClaim": {
        "spec": {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    },
}


def uid(document):
    return document["metadata"]["uid"]


def ref(document):
    meta, kind = document["metadata"], GroupKind.of(document["apiVersion"], document["kind"])
    return ObjectRef(*kind, meta.get("namespace", ""), meta["name"])


def build(api, chance, seed):
    """Every owner is one that the collector finds, or one that it cannot look up at all."""
    namespaces = [api.namespace, api.new_namespace()]
    objects = []
    for number in range(22):
        kind, name = chance.choice(list(BODIES)), f"{api.namespace}-{seed}-{number}"
        place = {"namespace": chance.choice(namespaces)}
        held = [FINALIZER] if chance.random() < 0.15 else []
        objects.append(api.create(kind, name, finalizers=held, **place, **BODIES[kind]))
        if kind == "Service":
            objects.append(api.create("Endpoints", name, **place))
        if kind == "ServiceAccount":
            named = {"kubernetes.io/service-account.name": name}
            token = "kubernetes.io/service-account-token"
            objects.append(api.create("Secret", name, annotations=named, type=token, **place))
    for dependent in objects:
        namespace = ref(dependent).namespace
        possible = [
            each
            for each in objects
            if each is not dependent
            and (ref(each).namespace in ("", namespace) or chance.random() < 0.05 * (not namespace))
        ]
        owners = chance.sample(possible, min(len(possible), chance.choice([0, 1, 1, 1, 2])))
        references = [
            {key: each[key] for key in ("apiVersion", "kind")}
            | {"name": each["metadata"]["name"], "uid": uid(each)}
            for each in owners
        ]
        api.patch(dependent, {"metadata": {"ownerReferences": references}})
    return objects


async def test_cascade_agrees_with_the_control_plane(api):
    taken_along = 0
    for seed in SEEDS:
        chance = random.Random(seed)
        objects = build(api, chance, seed)
        wait_for_collector(api)
        for propagation in chance.choices(["Background", "Foreground", "Orphan"], [2, 2, 1], k=3):
            if not objects:
                break
            target = chance.choice(objects)
            expected = await predict(api, ref(target), propagation)
            api.delete(target, propagation=propagation)
            staying = [each for each in objects if uid(each) not in expected]
            going = [each for each in objects if uid(each) in expected]
            eventually(lambda going=going: all_gone(api, going), f"seed {seed}: {ref(target)}")
            wait_for_collector(api)
            lost = [ref(each) for each in staying if not is_untouched(api, each)]
            assert not lost, f"seed {seed}: {propagation} deletion of {ref(target)}"
            taken_along += len(going) - 1
            objects = staying
    assert taken_along >= len(SEEDS)


def wait_for_collector(api):
    """It follows each kind in order, so once it has deleted a new object whose owner is absent, it
    has seen all earlier changes to that kind."""
    name = str(uuid.uuid4())
    absent = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name, "uid": name}}
    bodies = BODIES | {"Endpoints": {}, "Secret": {}}
    for each in [api.create(k, f"x{name}", owner=absent, **body) for k, body in bodies.items()]:
        api.gone(each)


async def predict(api, target, propagation):
    def query(graph):
        found = graph.get(target)
        return found and cascade(graph, [DeleteRequest(found, propagation)]).going.keys()

    async with connect(api.plane.kubeconfig) as cluster:
        await cluster.discovery.refresh()
        return await GraphReader(cluster).ask(query)


def all_gone(api, objects):
    """It plays the operator, which removes its finalizer from whatever is terminating."""
    present = [current for each in objects if (current := api.get(each))]
    for meta, each in ((each["metadata"], each) for each in present):
        if "deletionTimestamp" in meta and FINALIZER in meta.get("finalizers", ()):
            api.drop_finalizer(each, FINALIZER)
    return not present


def is_untouched(api, document):
    current = api.get(document)
    return current and "deletionTimestamp" not in current["metadata"]

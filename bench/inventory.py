"""What an inventory costs: requests and time on a real control plane, and ordering alone."""

import random
import time
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.rig import wait_for
from controller.engine.crds import definitions
from controller.graph.order.ordering import order
from controller.sandbox import ControlPlane
from tests.e2e.inventories.objects import DEPENDS_ON, IN_ORDER, deleting, depends_on, listing
from tests.harness import Api, Controller
from tests.harness.kinds import CRD, TEST_CRDS
from tests.harness.objects import BULK_THREADS
from tests.unit.graph.nodes import node

KINDS = ("ConfigMap", "Secret", "Database", "Role")
NAMESPACES = 5
ORDERING_SIZES = (5_000, 20_000)
EDGES_PER_OBJECT = 2
ORDERING_RUNS = 3


def tear_down(api: Api, controller: Controller, objects: int, layers: int) -> dict:
    """Deletes a subject whose objects each depend on one of the layer below."""
    api.policy(deleting(IN_ORDER, where="object.metadata.labels.owner == subject.metadata.name"))
    namespaces = [api.new_namespace() for _ in range(NAMESPACES)]
    made: list[dict] = []
    below: list[dict] = []

    def create(number: int) -> dict:
        return api.create(
            KINDS[number % layers % len(KINDS)],
            f"object-{number}",
            namespace=namespaces[number // layers % NAMESPACES],
            labels={"owner": "shop"},
            annotations=depends_on(below[number // layers]) if below else {},
        )

    with ThreadPoolExecutor(BULK_THREADS) as pool:
        for layer in range(layers):
            below = list(pool.map(create, range(layer, objects, layers)))
            made += below
    api.create("Order", "shop", spec=listing(*made))
    shop = api.guarded(api.create("Shop", "shop"))

    before, began = controller.metric("rest_client_requests_total"), time.monotonic()
    api.delete(shop)
    wait_for(controller, lambda: not api.exists(shop))
    seconds = time.monotonic() - began
    requests = controller.metric("rest_client_requests_total") - before
    return {
        "objects": len(made),
        "layers": layers,
        "left": sum(len(api.list(kind, "", labels="owner=shop")) for kind in KINDS),
        "requests": int(requests),
        "requests_per_object": round(requests / len(made), 3),
        "seconds": round(seconds, 2),
    }


def time_ordering(size: int) -> dict:
    """The best of a few runs, on a random graph whose edges also contradict the kinds' order."""
    chance = random.Random(size)
    kinds = ("ConfigMap", "Deployment.apps", "Database.example.com", "Service")
    nodes, spelt = [], []
    for number in range(size):
        needs = chance.sample(spelt, min(number, EDGES_PER_OBJECT))
        place = f"team-{number % 50}/object-{number}"
        nodes.append(node(chance.choice(kinds), place, {DEPENDS_ON: ",".join(needs)}))
        group, kind, namespace, name = nodes[-1].ref
        spelt.append(f"{group}/namespaces/{namespace}/{kind}/{name}")
    runs = []
    for _ in range(ORDERING_RUNS):
        began = time.process_time()
        order(nodes)
        runs.append(time.process_time() - began)
    return {
        "objects": size,
        "seconds": round(min(runs), 4),
        "microseconds_per_object": round(min(runs) / size * 1e6, 1),
    }


def measure(
    objects: int = 5_000, layers: int = 5, ordering_sizes: tuple[int, ...] = ORDERING_SIZES
) -> dict:
    with ControlPlane(crds=[*definitions(), *TEST_CRDS]) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        with closing(Controller(plane).start()) as controller:
            teardown = tear_down(api, controller, objects, layers)
    return {"teardown": teardown, "ordering": [time_ordering(size) for size in ordering_sizes]}

"""Real products come back from the server's history after `kubectl delete`."""

import json

import pytest

from tests.e2e.delete.real_products import (
    census,
    installed,
    longhorn_finalizers,
    manifest,
    operating,
    start_pods,
)
from tests.harness import eventually
from tests.harness.processes import TEARDOWN, run
from tests.harness.waiting import TIMEOUT
from tests.support.comparing import essence
from tests.unit.graph.test_products import MANIFESTS

pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(not MANIFESTS.is_dir(), reason=f"{MANIFESTS} is missing"),
]
NAMESPACES = {
    "argo-cd": "argocd",
    "cert-manager": "cert-manager",
    "cloudnative-pg": "cnpg-system",
    "longhorn": "longhorn-system",
    "microservices-demo": "shop",
}
LONG = 3 * TIMEOUT
MADE_BY_KUBERNETES = "Pod", "ReplicaSet", "Endpoints", "EndpointSlice"
HAD_FINISHED = "Job shop/migrate"


def contents(api):
    found = {}
    for name in census(api).values():
        kind, _, key = name.partition(" ")
        if kind not in MADE_BY_KUBERNETES and name != HAD_FINISHED:
            namespace, _, own = key.rpartition("/")
            if live := api.get(kind, own, namespace or None):
                found[name] = essence(api, live)
    return found


def undone(api, deletion, undo):
    originals = contents(api)
    # The namespace controller may get to the contents of a file's Namespace before kubectl does.
    deletion = *deletion, "--ignore-not-found"
    # kubectl may delete Longhorn's manager before its Volumes, and would then wait for ever.
    with operating(api, *([longhorn_finalizers] if api.serves("Volume") else [])):
        deleted = run([api.plane.binaries.kubectl], api.plane, "delete", *deletion, timeout=LONG)
    assert deleted.returncode == 0, deleted.stderr
    assert originals.keys() - set(census(api).values())
    result = undo()
    assert result.returncode == 0, result.stdout + result.stderr

    def are_back():
        now = contents(api)
        assert sorted(now.keys() ^ originals.keys()) == [], result.stdout
        for name, original in originals.items():
            assert now[name] == original, name
        return True

    eventually(are_back, "the objects to equal their originals")


@pytest.mark.parametrize("product", NAMESPACES)
def test_a_product_comes_back_without_what_was_deleted_earlier(product):
    namespace = NAMESPACES[product]
    with installed(product) as api:

        def teardown(*words, **options):
            return run(TEARDOWN, api.plane, "restore", *words, timeout=LONG, **options)

        def restore_all_but_the_first():
            listed = json.loads(teardown("-A", "-o", "json").stdout)["history"]["deletions"]
            assert listed[-1]["target"] == f"ConfigMap {namespace}/on-purpose"
            return teardown("--recent", "-A", stdin=f"1-{len(listed) - 1}\ny\ny\n")

        start_pods(api)
        api.delete(api.create("ConfigMap", "on-purpose", namespace=namespace))
        is_namespaced_by_flag = product in ("argo-cd", "microservices-demo")
        flags = ("-n", namespace) if is_namespaced_by_flag else ()
        undone(api, ("-f", manifest(product), *flags), restore_all_but_the_first)
        undone(api, ("namespace", namespace), lambda: teardown("namespace", namespace, "--yes"))

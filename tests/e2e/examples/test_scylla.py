"""manifests/examples/scylla.yaml: a RemoteKubernetesCluster outlasts the databases on it."""

from tests.e2e.examples.scenes.scylla import database, install, remote
from tests.e2e.in_use.shops import STUCK, deleted
from tests.harness import condition

TYPE = "RemoteKubernetesClusterFinalizerProgressing"
AVAILABLE = {
    "type": "Available",
    "status": "True",
    "reason": "AsExpected",
    "message": "",
    "lastTransitionTime": "2024-01-01T00:00:00Z",
}


def test_a_remote_cluster_stays_while_a_database_names_it(api, controller, real_crds):
    install(api, real_crds)
    api.example("scylla.yaml")
    eu, unused = remote(api, "eu"), remote(api, "unused")
    api.patch_status(eu, {"conditions": [AVAILABLE]})
    elsewhere = api.new_namespace()
    shop = database(api, "shop", "dangling", "eu", finalizers=[STUCK])
    logs = database(api, "logs", "eu", namespace=elsewhere)
    api.create("ScyllaDBCluster", "draft", spec={"datacenters": [{"name": "undecided"}]})
    api.create("ScyllaDBCluster", "empty", spec={})
    api.delete(shop)

    deleted(api, eu)
    api.gone(deleted(api, unused))
    live = api.until(eu, lambda each: condition(each, TYPE))
    held = condition(live, TYPE)
    assert (held["status"], held["reason"]) == ("True", "IsBeingUsed")
    assert held["observedGeneration"] == live["metadata"]["generation"] == 2
    assert f"{api.namespace}/shop" in held["message"]
    assert f"{elsewhere}/logs" in held["message"]
    assert condition(live, "Available") == AVAILABLE

    api.patch(logs, {"spec": {"datacenters": []}})
    api.patch(eu, {"spec": {"clientHealthcheckProbes": {"periodSeconds": 5}}})
    expected = held | {
        "observedGeneration": 3,
        "message": f"the subject is used by ScyllaDBCluster {api.namespace}/shop",
    }
    api.until(eu, lambda each: condition(each, TYPE) == expected)

    api.drop_finalizer(shop)
    api.gone(eu)
    assert api.exists(logs)

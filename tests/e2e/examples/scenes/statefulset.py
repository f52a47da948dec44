"""A StatefulSet that was scaled down, beside one whose claims have almost the same names."""

from tests.e2e.examples.scenes import Scene
from tests.harness import eventually
from tests.support.props import CLAIM_SPEC, CONTAINERS

OPT_IN = {"teardown.dev/delete-claims": "true"}


def stateful_set(api, name, replicas, app="db", **metadata):
    """Returns it, its Pods and its claims. Only a Pod that has a node keeps its claim."""
    labels = {"app": app}
    pod = {"containers": CONTAINERS, "nodeName": "node-1", "terminationGracePeriodSeconds": 0}
    spec = {
        "replicas": replicas,
        "podManagementPolicy": "Parallel",
        "selector": {"matchLabels": labels},
        "template": {"metadata": {"labels": labels}, "spec": pod},
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": CLAIM_SPEC}],
    }
    made = api.create("StatefulSet", name, spec=spec, **metadata)
    names = [f"{name}-{ordinal}" for ordinal in range(replicas)]
    pods = [eventually(lambda each=each: api.get("Pod", each)) for each in names]
    return made, pods, [api.get("PersistentVolumeClaim", f"data-{each}") for each in names]


def stage(api, real=False, guest=None):
    subject, pods, claims = stateful_set(api, "db", 2, labels=OPT_IN)
    neighbour, its_pods, its_claims = stateful_set(api, "db-1", 1)
    left = api.create("PersistentVolumeClaim", "data-db-5", labels={"app": "db"}, spec=CLAIM_SPEC)
    namesake = api.create("PersistentVolumeClaim", "data-db-2024", spec=CLAIM_SPEC)
    return Scene(
        subject, goes=[*pods, *claims, left], stays=[neighbour, *its_pods, *its_claims, namesake]
    )

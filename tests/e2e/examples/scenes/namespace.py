from tests.e2e.examples.scenes import Scene
from tests.e2e.examples.scenes.hypershift import claim, pod
from tests.support.props import CONTAINERS

OPT_IN = {"teardown.dev/ordered": "true"}
KEEP = {"teardown.dev/keep": "true"}


def deployment(api, name, replicas, **metadata):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return api.create("Deployment", name, spec=spec, **metadata)


def contents(api, namespace):
    """In the order in which they go."""
    return [
        api.create("Order", "open", namespace=namespace),
        pod(api, "database", "data", namespace=namespace),
        claim(api, "data", namespace=namespace),
        api.create("Secret", "password", namespace=namespace),
        api.create("ServiceAccount", "database", namespace=namespace),
    ]


def stage(api, real=False, guest=None):
    name = api.new_namespace(labels=OPT_IN)
    return Scene(
        api.get("Namespace", name),
        goes=contents(api, name),
        stays=contents(api, api.namespace),
        goes_along=[api.create("ConfigMap", "ledger", namespace=name, annotations=KEEP)],
    )

"""A protected Secret that has been rotated out: the Pod now uses its successor."""

from tests.e2e.examples.scenes import Scene

PROTECT = {"teardown.dev/protect": "true"}


def stage(api, real=False, guest=None):
    old, new = (
        api.create("Secret", name, labels=PROTECT, stringData={"password": f"value-of-{name}"})
        for name in ("database-1", "database-2")
    )
    settings = api.create("ConfigMap", "settings", labels=PROTECT)
    sources = [{"secretRef": {"name": "database-2"}}, {"configMapRef": {"name": "settings"}}]
    container = {"name": "shop", "image": "shop", "envFrom": sources}
    pod = api.create("Pod", "shop", spec={"containers": [container]})
    return Scene(old, stays=[new, settings, pod])

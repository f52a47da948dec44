"""What the fault tests share: a policy, a subject under it, and the measure of a request storm."""

import time

from tests.harness import eventually

QUIET_SECONDS = 1.0
# A backoff from 5 ms passes a second at its ninth try, and a try may take a few requests.
REQUEST_BUDGET = 80


def policy(kind="Database", api_version="example.com/v1"):
    owned = {"matchLabels": {"shop": "${subject.metadata.name}"}}
    selection = {"apiVersion": api_version, "kind": kind, "labelSelector": owned}
    return {
        "subject": {"apiVersion": "example.com/v1", "kind": "Shop"},
        "steps": [{"name": "dependents", "delete": {"objects": [selection]}}],
    }


def open_shop(api, name="shop", kind="Database"):
    """A guarded subject, and its dependent."""
    shop = api.guarded(api.create("Shop", name))
    return shop, api.create(kind, name, labels={"shop": name})


def assert_no_storm(proxy, budget=REQUEST_BUDGET):
    """The requests since `proxy.clear()` stay few, and grow further apart: a storm has no lull."""
    __tracebackhide__ = True
    count, since = 0, time.monotonic()

    def lull_or_storm():
        nonlocal count, since
        if len(proxy.requests) != count:
            count, since = len(proxy.requests), time.monotonic()
        return count > budget or time.monotonic() - since > QUIET_SECONDS

    eventually(lull_or_storm, "a lull in the controller's requests")
    assert 0 < count <= budget, [(r.method, r.path, r.status) for r in proxy.requests]

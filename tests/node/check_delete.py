"""`teardown delete namespace` and `teardown restore`, while the namespace's Pods really run."""

from contextlib import suppress

import pytest

from tests.harness import ApiError
from tests.node.pods import UNTIL_SIGKILL, slow_pre_stop_spec


def succeed(result):
    assert result.returncode == 0, result.stdout + result.stderr
    return result.stdout


@pytest.mark.timeout(900)
def test_pods_drain_with_all_that_they_need_and_the_application_comes_back(
    api, pods, teardown, witness
):
    # It is deleted along with its callers, and answers for all of its default 30 s of grace.
    server = pods.server("registry", until=UNTIL_SIGKILL)
    account = api.create("ServiceAccount", "caller")
    needed = [
        account,
        api.get("Service", "registry"),
        api.create("NetworkPolicy", "open", spec={"podSelector": {}, "ingress": [{}]}),
        api.create("Secret", "unmounted", stringData={"token": "hunter3"}),
    ]

    def caller(name):
        more = {"serviceAccountName": "caller", "restartPolicy": "Never"}
        return {"labels": {"role": "caller"}, "spec": slow_pre_stop_spec(name, server) | more}

    api.create("Pod", "bare", **caller("bare"))
    api.create("Pod", "owned", owner=api.create("Shop", "corner"), **caller("owned"))
    of_job = caller("job")
    template = {"metadata": {"labels": of_job["labels"]}, "spec": of_job["spec"]}
    api.create("Job", "job", spec={"template": template})
    app = pods.stateful_set("ledger", "it's 42", "hunter2")
    callers = pods.ready({"role": "caller"}, 3)
    logs = [pods.follow(pod) for pod in callers]
    seen = witness("Pod", "Service", "ServiceAccount", "NetworkPolicy", "Secret")

    output = succeed(teardown("delete", "namespace", api.namespace, "--keep-volumes", "--yes"))

    assert "force" not in output
    assert not api.exists("Namespace", api.namespace)
    assert [log().count("call succeeded") for log in logs] == [6, 6, 6]
    seen.assert_order([*callers, server.pod], needed)
    assert app.file_exists()

    succeed(teardown("restore", "namespace", api.namespace, "--yes"))
    assert app.read() == ("it's 42", "hunter2")

    # The slow Pods have been waited for once, and would only make the test longer.
    for kind, name in (("Deployment", "registry"), ("Job", "job"), ("Shop", "corner")):
        api.delete(kind, name, propagation="Background")
    for pod in api.list("Pod", labels="app!=ledger"):
        with suppress(ApiError):  # It has gone with its owner.
            api.delete(pod, gracePeriodSeconds=1)
    refused = teardown("delete", "namespace", api.namespace, "--yes")
    assert refused.returncode == 4, refused.stdout + refused.stderr
    succeed(teardown("delete", "namespace", api.namespace, "--allow", "data-loss", "--yes"))
    assert not api.exists(app.volume)
    assert not app.file_exists()

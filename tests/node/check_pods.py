"""The workloads of pods.py behave as it says, when Kubernetes alone deletes them."""

from datetime import UTC, datetime


def test_a_pre_stop_hook_reaches_a_service_and_a_pod_uses_all_of_its_grace(api, pods):
    server = pods.server("registry")
    draining = pods.with_slow_pre_stop("draining", server, calls=3)
    stubborn = pods.ignoring_sigterm("stubborn", grace=5)
    log = pods.follow(draining)

    api.delete(draining)
    deadline = datetime.fromisoformat(api.delete(stubborn)["metadata"]["deletionTimestamp"])
    api.gone(stubborn)
    assert datetime.now(UTC) >= deadline
    api.gone(draining)
    assert log().count("call succeeded") == 3
    assert server.requests() == ["draining"] * 3


def test_a_volume_outlives_its_pod_and_is_reclaimed_with_its_claim(api, pods):
    app = pods.stateful_set("ledger", "it's 42", "hunter2")
    first = api.delete("Pod", "ledger-0")
    api.gone(first)
    assert app.read() == ("it's 42", "hunter2")
    assert app.file_exists()

    api.delete("StatefulSet", "ledger")
    api.delete("PersistentVolumeClaim", "data-ledger-0")
    api.gone(app.volume)
    assert not app.file_exists()

"""Wherever an object is named, a kind whose name another has too comes with its group."""

from tests.harness import eventually
from tests.support.policies import SLOW, delete, owned, part, shop, spec

OURS = "Database.example.com"


def test_holds_refusals_and_advice_say_the_group(api, start_controller, teardown):
    api.install_crd("Database", group="other.example.com")
    start_controller()
    api.policy(spec(delete("databases", owned("Database"))))
    subject, slow = shop(api), part(api, "slow", OURS, finalizers=SLOW)
    api.create(OURS, "locked", labels={"teardown.dev/protected": "true"})
    here = "-n", api.namespace

    refused = teardown("delete", "databases.example.com", "locked", *here, "--yes")
    assert refused.returncode == 1
    assert f"{OURS} {api.namespace}/locked is protected" in refused.stderr

    api.delete(subject)
    api.terminating(slow)
    awaited = f"waiting for {OURS} {api.namespace}/slow to go"
    eventually(lambda: awaited in api.held(subject, "WaitingForObjects")["status"]["message"])
    why = teardown("why", "shop", "a", *here).stdout
    assert f"Shop {api.namespace}/a" in why
    assert f"{OURS} {api.namespace}/slow" in why
    assert f"Database {api.namespace}/" not in why

"""`onNamespaceDeleted: Hold`: deleting an operator's namespace does not destroy what it runs."""

from tests.harness import eventually
from tests.support.policies import delete, shop, spec, untouched
from tests.support.props import request

LISTED = {
    "inventory": {
        "from": {"apiVersion": "v1", "kind": "ConfigMap"},
        "entries": "[{'apiVersion': 'v1', 'kind': 'ConfigMap', "
        "'namespace': object.data.namespace, 'name': object.data.name}]",
    }
}
POLICY = spec(
    delete("listed", LISTED), onNamespaceDeleted="Hold", timeout="1s", onTimeout="Release"
)


def application(api, name="a"):
    """A subject and its inventory in a new namespace, and what it runs in another."""
    home = api.new_namespace()
    running = api.create("ConfigMap", name)
    listing = {"namespace": api.namespace, "name": name}
    inventory = api.create("ConfigMap", name, namespace=home, data=listing)
    return api.get("Namespace", home), shop(api, name, namespace=home), inventory, running


def test_a_subject_that_is_deleted_by_itself_is_torn_down(api, controller):
    api.policy(POLICY)
    _, subject, _, running = application(api)
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(running)


def test_a_subject_of_a_terminating_namespace_holds(api, controller, teardown):
    api.policy(POLICY)
    namespace, subject, _, running = application(api)
    api.delete(namespace)
    api.held(subject, "NamespaceDeleted")
    assert teardown("release", "--all", "shops", "--yes").returncode == 0
    api.gone(subject)
    assert untouched(api, running)


def test_the_inventory_is_pinned_and_the_hold_outlasts_a_withdrawn_request(
    api, controller, teardown
):
    api.policy(POLICY)
    namespace, subject, inventory, running = application(api)
    request(api, namespace)
    api.delete(subject)
    api.held(subject, "NamespaceDeleted")
    controller.kill()
    api.delete(inventory)
    api.annotate(namespace, {"teardown.dev/requested": None})
    controller.start()
    # The inventory of the witness shows that it shares nothing.
    api.create("ConfigMap", "witness", data={"namespace": api.namespace, "name": "another"})
    shop(api, "witness")
    assert untouched(api, running)
    assert teardown("approve", "--all", "--reason", "NamespaceDeleted", "-y").returncode == 0
    api.gone(subject)
    assert not api.exists(running)


def test_a_namespace_deleted_during_another_hold_is_noticed_at_once(api, controller):
    api.policy(POLICY | {"paused": True})
    namespace, subject, _, _ = application(api)
    api.delete(subject)
    api.held(subject, "Paused")
    request(api, namespace)
    eventually(lambda: api.record(subject)["spec"].get("inventories"))
    eventually(lambda: api.record(subject)["status"]["awaitsApproval"] == ["NamespaceDeleted"])


def test_a_lost_inventory_is_reported_even_if_optional_and_the_others_are_pinned(api, controller):
    source = LISTED["inventory"]["from"] | {"name": "lost", "optional": True}
    lost = delete("lost", {"inventory": LISTED["inventory"] | {"from": source}})
    api.policy(POLICY | {"steps": [lost, *POLICY["steps"]]})
    namespace, subject, _, _ = application(api)
    request(api, namespace)
    api.delete(subject)
    record = api.held(subject, "NamespaceDeleted")
    assert "/lost does not exist" in record["status"]["message"]
    assert len(record["spec"]["inventories"]) == 1

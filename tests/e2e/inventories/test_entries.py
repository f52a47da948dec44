"""What an entry can and cannot make a teardown do."""

import json

from tests.e2e.delete.test_consent import bound_claim
from tests.e2e.inventories.objects import (
    IN_ORDER,
    deleting,
    doomed_shop,
    entry,
    intact,
    listing,
)


def test_entries_that_are_gone_repeated_or_unserved_are_harmless(api, controller):
    api.policy(deleting())
    settings, other = api.create_many("ConfigMap", ["settings", "other"])
    role = api.create("ClusterRole", "shop:reader")
    here = {"namespace": api.namespace}

    shop = doomed_shop(
        api,
        settings,
        settings,
        {"apiVersion": "v1", "kind": "ConfigMap", "name": "settings", **here},
        {"kind": "ConfigMap", "name": "gone", **here},
        {"kind": "ConfigMap", "name": "other", "namespace": "no-such-namespace"},
        {"group": "absent.example.com", "kind": "ConfigMap", "name": "other", **here},
        {"group": "example.com", "kind": "Absent", "name": "other"},
        entry(role) | here,
    )

    api.gone(shop)
    assert not api.exists(settings)
    assert not api.exists(role)
    assert api.get(other) == other
    assert controller.metric("teardown_objects_deleted_total") == 2


def test_an_unusable_entry_holds_and_never_becomes_a_request(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(deleting(IN_ORDER))
    settings = api.create("ConfigMap", "settings")
    faults = {
        "climbs": ({"name": "../x"}, "a name cannot"),
        "dots": ({"name": ".."}, "a name cannot"),
        "escaped": ({"name": "%2e%2e"}, "a name cannot"),
        "nameless": ({"name": ""}, "it has no name"),
        "outside": ({"namespace": "../x"}, "a namespace has only"),
        "nowhere": ({"namespace": ""}, "has no namespace"),
    }
    cases = []
    for name, (fields, cause) in faults.items():
        order = api.create("Order", name, spec=listing(settings, entry(settings) | fields))
        cases.append((doomed_shop(api, name=name), order, cause))

    for shop, _, cause in cases:
        assert cause in api.held(shop, "InvalidExpression")["status"]["message"]
    assert not proxy.seen(path="configmaps")
    assert not proxy.seen(method="DELETE")

    for _, order, _ in cases:
        api.patch(order, {"spec": listing(settings)})
    for shop, _, _ in cases:
        api.gone(shop)
    assert {request.path for request in proxy.seen(method="DELETE")} == {api.path(settings)}


def test_a_name_with_the_syntax_of_a_url_or_a_selector_means_only_itself(api, controller):
    api.policy(deleting())
    odd = [api.create("Role", name) for name in ("a?x=1", "a#b", "a,metadata.name=a")]
    plain = api.create("Role", "a")

    api.gone(doomed_shop(api, *odd))

    assert api.names("Role") == [plain["metadata"]["name"]]


def test_an_object_taken_over_midway_stays(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(deleting(where="object.metadata.labels.owner == subject.metadata.name"))
    ours, contested = api.create_many("ConfigMap", ["ours", "contested"], labels={"owner": "shop"})
    theirs = api.create("ConfigMap", "theirs", labels={"owner": "other"})
    proxy.before(
        lambda *_: api.label(contested, {"owner": "other"}), method="DELETE", path="contested"
    )

    api.gone(doomed_shop(api, ours, contested, theirs))

    assert api.names("ConfigMap", labels="owner") == ["contested", "theirs"]


def test_a_kept_object_keeps_its_namespace_and_its_crd(api, controller):
    api.policy(deleting())
    crd = api.install_crd("UndoLog")
    namespace = api.get("Namespace", api.namespace)
    kept = api.create("UndoLog", "kept", annotations={"helm.sh/resource-policy": "keep"})
    spent = api.create("UndoLog", "spent")

    shop = doomed_shop(api, namespace, crd, kept, spent)

    api.gone(shop)
    assert not api.exists(spent)
    assert all(intact(api, obj) for obj in (kept, crd, namespace))
    assert api.record(shop)["status"]["steps"][0]["kept"] == 3


def test_an_inventory_may_list_the_subject_and_its_namespace(api, controller, witness):
    api.policy(deleting())
    namespace = api.get("Namespace", api.namespace)
    settings, role = api.create("ConfigMap", "settings"), api.create("ClusterRole", "shop")
    itself = {"group": "example.com", "kind": "Shop", "namespace": api.namespace, "name": "shop"}
    seen = witness("Namespace", "ConfigMap", "ClusterRole")

    api.gone(doomed_shop(api, itself, namespace, settings, role))

    seen.assert_order([settings, role], namespace)


def test_what_cannot_be_deleted_or_fails_where_is_reported_by_plan_and_the_record(
    api, controller, teardown
):
    policy = deleting(where="object.metadata.name != 'theirs'")
    first = deleting(where="object.metadata.name == 'first'")["steps"][0] | {"name": "first"}
    api.policy(policy | {"steps": [first, *policy["steps"]]})
    maps = api.create_many("ConfigMap", ["first", "ours", "theirs"])
    system = [api.get("Namespace", name) for name in ("default", "kube-public", "kube-system")]
    system.append(api.get("PriorityClass", "system-node-critical"))
    shop = api.guarded(api.create("Shop", "shop", spec=listing(*maps, *system)))
    expected = dict.fromkeys(
        (each["metadata"]["name"] for each in system),
        "the API server does not allow this object to be deleted",
    )
    expected["theirs"] = (
        "skipped: the inventory lists this object, but the step's `where` rejects it"
    )

    plan = json.loads(teardown("plan", "shop", "shop", "-n", api.namespace, "-o", "json").stdout)
    deleted = teardown("delete", "shop", "shop", "-n", api.namespace, "--yes")

    assert deleted.returncode == 0
    assert "theirs" in deleted.stdout
    planned = [step["kept"] for step in plan["policies"][0]["steps"] if step.get("kept")]
    steps = api.held(shop, "Completed")["status"]["steps"]
    assert not steps[0].get("kept")
    for kept in (*planned, steps[1]["keptObjects"]):
        assert {each["name"]: each["note"] for each in kept} == expected
    assert len(planned) == 1
    assert [api.exists(each) for each in maps] == [False, False, True]


def test_a_namespace_stays_for_an_object_that_where_rejects(api, controller):
    api.policy(deleting(where="object.metadata.name != 'theirs'"))
    used, unused = (api.get("Namespace", api.new_namespace()) for _ in range(2))
    theirs = api.create("ConfigMap", "theirs", namespace=used["metadata"]["name"])

    api.gone(doomed_shop(api, used, unused, theirs))

    assert "deletionTimestamp" not in api.get(used)["metadata"]
    assert api.exists(theirs)
    assert not api.exists(unused)


def test_a_claim_stays_for_a_volume_that_where_rejects(api, controller):
    claim, disk = bound_claim(api, "theirs")
    api.policy(deleting(where="object.kind != 'PersistentVolume'"))
    plain = api.create("ConfigMap", "plain")

    api.gone(doomed_shop(api, claim, api.get("PersistentVolume", disk), plain))

    assert "deletionTimestamp" not in api.get(claim)["metadata"]
    assert not api.exists(plain)

"""By default, an object that several subjects select goes with the last of them."""

import json

from controller.engine.actions import ACTIONS
from controller.policy.permissions import needs
from controller.policy.policy import Policy
from tests.e2e.inventories.objects import IN_ORDER, OWN_LIST, entry, listing, make_admin
from tests.harness import rule
from tests.support.policies import owned, part, shop, spec, steps_of, untouched
from tests.support.props import call_off, kubeconfig_secret, reaches, request

NAMED = {"apiVersion": "v1", "kind": "ConfigMap", "name": "${subject.spec.uses}"}
GATE = {"name": "gate", "waitFor": {"objects": [owned("Database")]}}


def keeping(*objects, **step):
    return {"name": "shared", "delete": {"objects": list(objects)}, **step}


def user_of(api, obj, name, **fields):
    return shop(api, name, spec={"uses": obj["metadata"]["name"]}, **fields)


def end(api, subject):
    api.delete(subject)
    api.gone(subject)


def kept_by(api, subject, step="shared"):
    kept = steps_of(api.held(subject, "Completed"))[step]["keptObjects"]
    return {each["name"]: each["note"] for each in kept}


def test_a_shared_object_goes_with_the_last_subject_and_plan_says_so(api, controller, teardown):
    def planned(name):
        result = teardown("plan", "shop", name, "-n", api.namespace, "-o", "json")
        (step,) = json.loads(result.stdout)["policies"][0]["steps"]
        goes = [obj["name"] for layer in step["layers"] for obj in layer]
        return goes, {obj["name"]: obj["note"] for obj in step["kept"]}

    api.policy(spec(keeping(NAMED, owned()), subject={"when": "subject.metadata.name != 'out'"}))
    for order in ("ab", "dc"):
        shared, own = api.create("ConfigMap", order), part(api, "own", of=order[0])
        shops = {name: user_of(api, shared, name) for name in sorted(order)}
        # Neither counts: one is not a subject, and the other means a ConfigMap of its own.
        out = api.create("Shop", "out", spec={"uses": order})
        elsewhere = user_of(api, shared, "elsewhere", namespace=api.new_namespace())
        note = f"shared with Shop {api.namespace}/{order[1]}"
        assert planned(order[0]) == (["own"], {order: note})

        end(api, shops[order[0]])
        assert untouched(api, shared)
        assert not api.exists(own)
        assert kept_by(api, shops[order[0]]) == {order: note}
        end(api, shops[order[1]])
        assert not api.exists(shared)
        assert api.exists(elsewhere)
        end(api, out)


def test_a_step_may_ask_to_delete_what_is_shared(api, controller):
    api.policy(spec({"name": "shared", "delete": {"objects": [NAMED], "ifShared": "Delete"}}))
    shared = api.create("ConfigMap", "shared")
    first, _ = (user_of(api, shared, name) for name in "ab")

    end(api, first)

    assert not api.exists(shared)


def test_a_subject_that_skips_the_step_shares_but_holds_nobody(api, controller):
    api.policy(spec(keeping(NAMED, when="!has(subject.spec.retain)"), GATE))
    shared, own = api.create_many("ConfigMap", ["shared", "own"])
    retains = shop(api, "retains", spec={"uses": "shared", "retain": True})
    shop(api, "unreadable", spec={"retain": True})
    note = f"shared with Shop {api.namespace}/retains, which skips step shared"

    end(api, user_of(api, own, "alone"))
    assert not api.exists(own)
    end(api, first := user_of(api, shared, "first"))
    assert kept_by(api, first) == {"shared": note}

    # It still counts once it has passed the step, even for a process that only has its record.
    part(api, "gate", "Database", of="retains")
    api.delete(retains)
    reaches(api, retains, shared="Skipped")
    controller.restart()
    end(api, second := user_of(api, shared, "second"))
    assert kept_by(api, second) == {"shared": note}
    assert untouched(api, shared)


def test_what_another_step_selects_for_another_subject_is_shared(api, controller):
    by_content = {"apiVersion": "v1", "kind": "ConfigMap"}
    by_content["where"] = "object.?data.?shop.orValue('') == subject.metadata.name"
    api.policy(spec(keeping(NAMED), keeping(by_content, name="later")))
    shared = api.create("ConfigMap", "shared", data={"shop": "last"})
    first, last = user_of(api, shared, "first"), shop(api, "last", spec={"uses": "nothing"})

    end(api, first)
    assert untouched(api, shared)
    end(api, last)
    assert not api.exists(shared)


def test_the_owner_of_a_shared_object_stays_unless_it_has_another(api, controller):
    api.policy(spec(keeping(NAMED, owned())))
    sole = part(api, "sole-owner")
    shared = part(api, "shared", owner=sole)
    joint, other = part(api, "joint-owner"), api.create("ConfigMap", "other-owner")
    both = [
        {"apiVersion": "v1", "kind": "ConfigMap"} | {k: o["metadata"][k] for k in ("name", "uid")}
        for o in (joint, other)
    ]
    twice = api.patch(part(api, "owned-twice"), {"metadata": {"ownerReferences": both}})
    user_of(api, shared, "b")
    user_of(api, twice, "c")

    end(api, first := user_of(api, shared, "a"))

    assert kept_by(api, first).keys() == {"sole-owner", "shared", "owned-twice"}
    assert untouched(api, sole, shared)
    assert not api.exists(joint)


def test_other_subjects_are_listed_only_where_one_could_share(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(keeping(NAMED | {"kind": "Secret"}), keeping(owned(), name="own")))
    first, second = (shop(api, name, spec={"uses": name}) for name in "ab")
    part(api, "own")
    api.create("Secret", "b")

    def lists():
        return {each.path for each in proxy.seen(method="GET", path="/shops$", watch=False)}

    proxy.clear()
    end(api, first)
    assert not lists()
    end(api, second)
    assert lists() == {api.path("Shop", None, api.namespace)}


def test_an_inventory_that_an_earlier_step_has_deleted_counts_as_it_was_pinned(api, controller):
    order = {"apiVersion": "example.com/v1", "kind": "Order", "name": "${subject.metadata.name}"}
    api.policy(spec(keeping(order, name="order"), GATE, keeping({"inventory": IN_ORDER})))
    shared, own = api.create_many("ConfigMap", ["shared", "own"])
    api.create("Order", "quick", spec=listing(shared, own))
    api.create("Order", "slow", spec=listing(shared))
    quick, slow, gate = shop(api, "quick"), shop(api, "slow"), part(api, "g", "Database", of="slow")
    api.delete(slow)
    reaches(api, slow, order="Done")

    end(api, quick)
    assert untouched(api, shared)
    assert not api.exists(own)
    api.delete(gate)
    api.gone(slow)
    assert not api.exists(shared)


def test_a_plan_for_all_that_share_an_object_deletes_it(api, teardown):
    api.policy(spec(keeping(NAMED)), wait=False)
    for name, uses in {"a": "ours", "b": "ours", "c": "theirs", "stays": "theirs"}.items():
        api.create("Shop", name, spec={"uses": uses})
    api.create_many("ConfigMap", ["ours", "theirs"])

    result = teardown("plan", "shops", "a", "b", "c", "-n", api.namespace, "-o", "json")

    steps = [plan["policies"][0]["steps"][0] for plan in json.loads(result.stdout)["plans"]]
    assert {obj["name"] for step in steps for layer in step["layers"] for obj in layer} == {"ours"}
    assert {obj["name"] for step in steps for obj in step["kept"]} == {"theirs"}


def test_subjects_that_are_deleted_at_once_leave_nothing(api, controller):
    api.policy(spec(keeping(NAMED)))
    shared = api.create_many("ConfigMap", ["c0", "c1", "c2", "c3", "c4"])
    shops = [user_of(api, shared[number % 5], f"s{number}") for number in range(20)]
    controller.stop()
    for subject in shops[1:]:
        api.delete(subject)
    controller.start()

    for subject in shops[1:]:
        api.gone(subject)
    assert [obj for obj in shared if api.exists(obj)] == shared[:1]


def test_a_terminating_subject_counts_until_it_reaches_the_step(api, controller):
    api.policy(spec(GATE, keeping(NAMED)))
    shared, gate = api.create("ConfigMap", "shared"), part(api, "gate", "Database", of="slow")
    quick, slow = (user_of(api, shared, name) for name in ("quick", "slow"))
    api.delete(slow)
    api.held(slow, "WaitingForObjects")

    end(api, quick)
    assert untouched(api, shared)
    api.delete(gate)
    api.gone(slow)
    assert not api.exists(shared)


def test_a_subject_that_has_passed_the_step_no_longer_counts_after_a_restart(
    api, guest_api, controller
):
    """A step in a guest is not read again before the release, so only the record can tell."""
    kubeconfig_secret(api, guest_api.plane.kubeconfig, "guest")
    step = keeping(NAMED | {"namespace": guest_api.namespace}, cluster="guest")
    api.policy(spec(step, GATE, clusters={"guest": {"kubeconfigSecret": {"name": "guest"}}}))
    shared = guest_api.create("ConfigMap", "shared")
    part(api, "gate", "Database", of="first")
    first, last = (user_of(api, shared, name) for name in ("first", "last"))
    api.delete(first)
    (kept,) = reaches(api, first, shared="Done")["shared"]["keptObjects"]
    assert kept["note"] == f"shared with Shop {api.namespace}/last"

    controller.restart()
    end(api, last)
    assert not guest_api.exists(shared)


def test_a_subject_counts_again_once_its_request_is_withdrawn(api, controller):
    api.policy(spec(keeping(NAMED), GATE, trigger="BeforeDelete"))
    shared = api.create("ConfigMap", "shared")
    stays, waits, goes = (user_of(api, shared, name) for name in ("stays", "waits", "goes"))
    for subject in (stays, waits):
        name = subject["metadata"]["name"]
        part(api, name, "Database", of=name)
        request(api, subject)
        reaches(api, subject, shared="Done")

    call_off(api, stays)
    request(api, goes)
    api.gone(goes)
    assert untouched(api, shared)


def test_a_subject_that_the_cache_has_not_seen_counts(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(GATE, keeping(NAMED)))
    shared, gate = api.create("ConfigMap", "shared"), part(api, "gate", "Database", of="old")
    old = user_of(api, shared, "old")
    api.delete(old)
    api.held(old, "WaitingForObjects")

    with proxy.pause_watches(path="/shops"):
        api.create("Shop", "new", spec={"uses": "shared"})
        api.delete(gate)
        api.gone(old)
    assert untouched(api, shared)


def test_a_namespace_or_crd_stays_for_what_another_subject_has_in_it(api, controller):
    crd = api.install_crd("Widget", group="sharing.example.com")
    used, unused = (api.get("Namespace", api.new_namespace()) for _ in range(2))
    inside = api.create("ConfigMap", "inside", namespace=used["metadata"]["name"])
    missing = entry(inside) | {"namespace": unused["metadata"]["name"]}
    api.policy(spec(keeping({"inventory": OWN_LIST})))
    owner = shop(api, "owner", spec=listing(used, unused, crd))
    shop(api, "tenant", spec=listing(inside, missing, api.create("Widget", "w")))

    end(api, owner)

    assert untouched(api, used, inside)
    assert "deletionTimestamp" not in api.get(crd)["metadata"]
    assert not api.exists(unused)
    notes = [each["note"] for each in steps_of(api.record(owner))["shared"]["keptObjects"]]
    by_tenant = f"which Shop {api.namespace}/tenant selects"
    assert notes == [
        f"deleting it would delete ConfigMap {used['metadata']['name']}/inside, {by_tenant}",
        f"deleting it would delete Widget {api.namespace}/w, {by_tenant}",
    ]


def test_a_selection_of_many_kinds_shares_too(api, controller):
    def tenant(name):
        return shop(api, name, spec={"place": place, "team": name.rstrip("12")})

    place, team = api.new_namespace(), {"matchLabels": {"team": "${subject.spec.team}"}}
    contents = {"kinds": "Custom", "namespace": "${subject.spec.place}", "labelSelector": team}
    whole = {"apiVersion": "v1", "kind": "Namespace", "labelSelector": team}
    api.policy(spec(keeping(contents, whole, owned() | {"namespace": place})))
    namespace = api.label(api.get("Namespace", place), {"team": "red"})
    red = api.create("Database", "red", namespace=place, labels={"team": "red"})
    blue = api.create("Database", "blue", namespace=place, labels={"team": "blue"})
    built_in = part(api, "built-in", of="red1", labels={"team": "red"}, namespace=place)
    first, second, _ = map(tenant, ("red1", "red2", "blue"))

    end(api, first)
    assert untouched(api, namespace, red, blue)
    assert not api.exists(built_in)
    end(api, second)
    assert untouched(api, namespace, blue)
    assert not api.exists(red)


def test_a_selection_that_cannot_be_read_holds_what_it_could_mean(api, controller):
    api.policy(spec(keeping(NAMED)))
    broken, obj = shop(api, "broken", spec={}), api.create("ConfigMap", "maybe-shared")
    subject = user_of(api, obj, "subject")
    other = api.new_namespace()
    neighbours = api.create("ConfigMap", "neighbours", namespace=other)

    api.delete(subject)
    end(api, user_of(api, neighbours, "neighbour", namespace=other))

    assert not api.exists(neighbours)
    message = api.held(subject, "InvalidExpression")["status"]["message"]
    assert f"is shared with Shop {api.namespace}/broken" in message
    assert untouched(api, obj)
    api.patch(broken, {"spec": {"uses": "another"}})
    api.gone(subject)
    assert not api.exists(obj)


def test_another_subjects_inventory_holds_while_it_is_missing_and_then_counts(api, controller):
    api.policy(spec(keeping({"inventory": IN_ORDER})))
    shared, own = api.create("ConfigMap", "shared"), api.create("ConfigMap", "own")
    api.create("Order", "a", spec=listing(shared, own))
    first, last = shop(api, "a"), shop(api, "b")
    api.delete(first)
    message = api.held(first, "InventoryMissing")["status"]["message"]
    assert f"Order {api.namespace}/b does not exist" in message
    assert untouched(api, shared, own)

    api.create("Order", "b", spec=listing(shared))
    api.gone(first)
    assert untouched(api, shared)
    assert not api.exists(own)
    end(api, last)
    assert not api.exists(shared)


def test_the_controller_needs_to_list_the_inventories():
    document = {"metadata": {"name": "p"}, "spec": spec(keeping({"inventory": IN_ORDER}))}
    document["spec"]["serviceAccount"] = {"name": "tenant"}
    wanted = needs(Policy.parse(document, ACTIONS))
    of_orders = {(n.verbs, n.by_account) for n in wanted if n.kind.kind.kind == "Order"}
    assert of_orders == {(("list",), False), (("get",), True)}


def test_a_subject_counts_only_where_its_account_may_read(api, controller):
    api.policy(spec(keeping({"inventory": OWN_LIST}), serviceAccount={"name": "deployer"}))
    partner, stranger = api.new_namespace(), api.new_namespace()
    make_admin(api, api.namespace, "deployer")
    reads = rule("get", "configmaps") | {"resourceNames": ["shared"]}
    api.grant(f"system:serviceaccount:{partner}:deployer", [reads], api.namespace)
    shared, own = api.create("ConfigMap", "shared"), api.create("ConfigMap", "own")
    shop(api, "partner", namespace=partner, spec=listing(shared))
    shop(api, "squatter", namespace=stranger, spec=listing(own))
    shop(api, "broken", namespace=stranger, spec={"resources": "not a list"})

    end(api, shop(api, "owner", spec=listing(shared, own)))

    assert untouched(api, shared)
    assert not api.exists(own)

"""ResourceTracker `adopt`, and what the deletion of a tracker takes with it."""

import json
from contextlib import ExitStack, closing

import pytest

from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.e2e.trackers.trackers import change, labelled, owned_by, owners, remove, says, track
from tests.harness import (
    ALL,
    Api,
    ApiError,
    Controller,
    Proxy,
    condition,
    eventually,
    finalizers,
    rule,
)
from tests.support.staging import dead_api_service

A = {"shop": "a"}
SLOW = ["example.com/slow"]
KEEP = {"teardown.dev/keep": "true"}


def test_present_and_future_matches_are_adopted_beside_their_owners(api, controller, witness):
    shop = api.create("Shop", "shop")
    present = api.create("ConfigMap", "present", labels=A, owner=shop)
    other = api.create("ConfigMap", "other", labels={"shop": "b"})
    kept = api.create("ConfigMap", "kept", labels=A, annotations=KEEP)
    seen = witness("ConfigMap")
    tracker = track(api, adopt=[labelled()])
    future = api.create("ConfigMap", "future", namespace=api.new_namespace(), labels=A)

    owned_by(api, future, "a")
    references = owned_by(api, present, "shop", "a")["metadata"]["ownerReferences"]
    assert references[0] == present["metadata"]["ownerReferences"][0]
    api.until(tracker, lambda live: live["status"].get("owned") == 2)
    says(api, tracker, "1 kept")
    seen.assert_untouched(other, kept)


def test_the_collector_removes_adopted_objects_when_the_controller_is_gone(api, controller):
    adopted = api.create("ConfigMap", "adopted", labels=A)
    tracker = track(api, adopt=[labelled()])
    controller.kill()
    api.patch(tracker, {"metadata": {"finalizers": None}})
    api.delete(tracker)
    api.gone(adopted)


def test_what_stops_matching_is_let_go_unless_the_installer_gave_the_reference(api, controller):
    tracker = track(api, adopt=[labelled(where="!('free' in object.?data.orValue({}))")])
    given = api.create("ConfigMap", "given", labels=A, owner=tracker)
    given_and_kept = api.create("ConfigMap", "given-and-kept", owner=tracker)
    adopted = api.create_many("ConfigMap", ["relabelled", "edited", "kept"], labels=A)
    for each in adopted:
        owned_by(api, each, "a")

    api.label(given, {"shop": None})
    api.annotate(given_and_kept, KEEP)
    api.label(adopted[0], {"shop": "b"})
    api.patch(adopted[1], {"data": {"free": "yes"}})
    api.annotate(adopted[2], KEEP)

    for each in (given_and_kept, *adopted):
        assert "adopted.teardown.dev" not in str(owned_by(api, each)["metadata"].get("annotations"))
    assert owners(api.get(given)) == ["a"]
    remove(api, tracker)
    assert api.names("ConfigMap") == ["edited", "given-and-kept", "kept", "relabelled"]


def test_a_kill_loses_nothing_of_what_happened_meanwhile(api, controller):
    stays, goes = api.create_many("ConfigMap", ["stays", "goes"], labels=A)
    dropped = api.create("Database", "dropped", labels=A)
    tracker = track(api, adopt=[labelled(), labelled(kind="Database")])
    controller.kill()
    api.label(stays, {"shop": None})
    api.patch(tracker, {"spec": {"adopt": [labelled()]}})
    api.delete(tracker)

    controller.start()
    api.gone(tracker)
    assert not api.exists(goes)
    assert owners(api.get(stays)) == owners(api.get(dropped)) == []


def test_a_dropped_selection_lets_its_objects_go(api, controller):
    adopted = api.create("ConfigMap", "adopted", labels=A)
    tracker = track(api, adopt=[labelled()])
    assert tracker["status"]["kinds"] == [{"apiVersion": "v1", "kind": "ConfigMap"}]
    api.patch(tracker, {"spec": {"adopt": []}})
    assert "kinds" not in api.ready(tracker)["status"]
    assert owners(api.get(adopted)) == []


def test_a_tracker_stays_until_what_it_alone_owns_is_gone(api, controller, witness):
    shop = api.create("Shop", "shop")
    shared = api.create("ConfigMap", "shared", labels=A, owner=shop)
    slow = api.create("ConfigMap", "slow", labels=A, finalizers=SLOW)
    tracker = track(api, adopt=[labelled()])
    unnamed_kind = api.create("Order", "given", owner=tracker, finalizers=SLOW)
    kept = api.create("Database", "kept", owner=tracker, annotations=KEEP)
    seen = witness("ResourceTracker", "ConfigMap", "Order")

    api.delete(tracker)
    held = api.until(
        tracker,
        lambda live: (
            [o.get("note", "")[:4] for o in live["status"].get("objects", [])] == ["term"] * 2
        ),
    )
    assert condition(held)["reason"] == "WaitingForObjects"
    assert "example.com/slow" in held["status"]["objects"][0]["note"]
    assert finalizers(api.get(slow)) == SLOW
    api.drop_finalizer(slow)
    api.until(tracker, lambda live: len(live["status"].get("objects", [])) == 1)
    api.drop_finalizer(unnamed_kind)

    api.gone(tracker)
    seen.assert_gone_in_order([slow, unnamed_kind], tracker)
    assert not owned_by(api, shared, "shop")["metadata"].get("annotations")
    assert owners(api.get(kept)) == []


def test_a_custom_kind_named_event_is_searched_like_any_other(api, controller):
    api.install_crd("Event")
    tracker = track(api, adopt=[labelled()])
    kept = api.create("Event.example.com", "kept", owner=tracker, annotations=KEEP)

    remove(api, tracker)

    assert owners(api.get(kept)) == []


def test_an_api_that_is_down_holds_a_tracker_unless_that_owns_it(api, controller):
    plain = api.create("ConfigMap", "plain", labels=A)
    held, owning = track(api, adopt=[labelled()]), track(api, "b", adopt=[labelled("b")])
    with dead_api_service(api) as service:
        api.delete(held)
        says(api, held, "APIService v1.metrics.example.com is not answering")
        assert not api.exists(plain)
        owner = {key: owning[key] for key in ("apiVersion", "kind")}
        owner |= {key: owning["metadata"][key] for key in ("name", "uid")}
        api.patch(service, {"metadata": {"ownerReferences": [owner]}})
        remove(api, owning)
        assert not api.exists(service)
    api.gone(held)


def test_a_namespace_stays_while_an_api_that_may_have_kept_objects_is_down(api, controller):
    namespace = api.get("Namespace", api.new_namespace(labels=A))
    tracker = track(api, adopt=[labelled(kind="Namespace")])
    owned_by(api, namespace, "a")
    with dead_api_service(api):
        api.delete(tracker)
        says(api, tracker, "APIService v1.metrics.example.com is not answering")
        assert "deletionTimestamp" not in api.get(namespace)["metadata"]
    api.gone(tracker)
    assert not api.exists(namespace)


def test_two_trackers_that_go_together_do_not_leave_an_object_to_each_other(api, controller):
    both = api.create("ConfigMap", "both", labels=A, finalizers=SLOW)
    trackers = [track(api, name, adopt=[labelled()]) for name in "ab"]
    controller.kill()
    for each in trackers:
        api.delete(each)
    controller.start()
    for each in trackers:
        says(api, each, "waiting for ConfigMap")
    api.drop_finalizer(both)
    for each in trackers:
        api.gone(each)


def test_the_owner_of_a_kept_object_outlasts_the_tracker(api, controller):
    parent = api.create("ConfigMap", "parent", labels=A)
    child = api.create("ConfigMap", "child", labels=A, owner=parent)
    tracker = track(api, adopt=[labelled()])
    owned_by(api, child, "parent", "a")
    controller.kill()
    api.annotate(child, KEEP)
    api.delete(tracker)
    controller.start()
    api.gone(tracker)
    assert (owners(api.get(parent)), owners(api.get(child))) == ([], ["parent"])


def test_it_spares_what_would_take_along_a_kept_object_of_another_kind(api, controller):
    top = api.create("ConfigMap", "top", labels=A)
    middle = api.create("ConfigMap", "middle", labels=A, owner=top)
    plain = api.create("ConfigMap", "plain", labels=A)
    shelter = api.get("Namespace", api.new_namespace(labels=A))
    kept = [
        api.create("Secret", "keys", annotations=KEEP, owner=middle),
        api.create("Order", "o", namespace=shelter["metadata"]["name"], annotations=KEEP),
    ]
    tracker = track(api, adopt=[labelled(), labelled(kind="Namespace")])
    owned_by(api, middle, "top", "a")

    remove(api, tracker)

    assert not api.exists(plain)
    live = [api.get(each) for each in (top, middle, shelter, *kept)]
    assert not [each for each in live if not each or "deletionTimestamp" in each["metadata"]]
    assert list(map(owners, live)) == [[], ["top"], [], ["middle"], []]
    assert controller.entries(event="object kept")


def test_the_plan_shows_what_a_tracker_spares_and_delete_succeeds(api, controller, teardown):
    owner, plain = api.create_many("ConfigMap", ["owner", "plain"], labels=A)
    keys = api.create("Secret", "keys", annotations=KEEP, owner=owner)
    tracker = track(api, adopt=[labelled()])
    given = api.create("Order", "given", annotations=KEEP, owner=tracker)
    as_file = json.dumps({key: tracker[key] for key in ("apiVersion", "kind", "metadata")})
    with_given = f"{as_file}\n---\n{json.dumps(given)}"

    def planned(*args, field, **options):
        plan = json.loads(teardown("plan", *args, "-o", "json", **options).stdout)
        objects = (each.get("object", each) for each in plan.get(field, ()))
        return sorted(each["name"] for each in objects if each["kind"] != "Lease")

    assert planned("rt", "a", field="goesAlong") == ["plain"]
    assert planned("rt", "a", field="kept") == ["given", "owner"]
    assert planned("-f", "-", stdin=as_file, field="kept") == ["given", "owner"]
    assert planned("-f", "-", stdin=with_given, field="kept") == ["given", "owner"]
    blind = "--controller-user", api.service_account("blind").user
    assert planned("rt", "a", *blind, field="harms") == ["given", "keys"]

    result = teardown("delete", "rt", "a", "--yes")

    assert result.returncode == 0, result.stdout + result.stderr
    existing = [api.exists(each) for each in (owner, keys, given, plain, tracker)]
    assert existing == [True, True, True, False, False]


def test_a_namespace_with_a_kept_object_is_not_adopted(api, controller):
    shelter, plain = (api.get("Namespace", api.new_namespace(labels=A)) for _ in range(2))
    api.create("ConfigMap", "kept", namespace=shelter["metadata"]["name"], annotations=KEEP)
    track(api, adopt=[labelled(), labelled(kind="Namespace")])
    assert (owners(api.get(shelter)), owners(api.get(plain))) == ([], ["a"])


@pytest.mark.parametrize("controller_is", ["running", "down", "behind"])
def test_cascade_orphan_leaves_everything(api, proxy, start_controller, controller_is):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    objects = api.create_many("ConfigMap", ["one", "two", "three"], labels=A)
    tracker = track(api, adopt=[labelled()])
    api.seen_by_collector(api.get(objects[0]))
    if controller_is == "down":
        controller.kill()
    elif controller_is == "behind":
        proxy.pause_watches(path="resourcetrackers")
    proxy.clear()

    api.delete(tracker, propagation="Orphan")
    if controller_is == "down":
        api.until(tracker, lambda live: "orphan" not in finalizers(live))
        controller.start()
    elif controller_is == "behind":
        # It sees the references go, but not why, and asks before it puts them back.
        eventually(lambda: proxy.seen(method="GET", path="resourcetrackers/a$"))
        proxy.heal()
    api.gone(tracker)

    for each in map(api.get, objects):
        assert not each["metadata"].keys() & {"ownerReferences", "annotations", "deletionTimestamp"}
    assert not [r for r in proxy.seen(method="PATCH", path="configmaps") if b'"kind"' in r.body]


def test_cascade_orphan_is_seen_afterwards_though_the_collector_overlooked_an_object(
    api, controller
):
    adopted = api.create("ConfigMap", "adopted", labels=A)
    tracker = track(api, adopt=[labelled()])
    as_adopted = api.get(adopted)["metadata"]["ownerReferences"]
    assert len(canaries(api, tracker)) == 1
    controller.kill()
    api.delete(tracker, propagation="Orphan")
    api.until(tracker, lambda live: "orphan" not in finalizers(live))
    # This is how the collector leaves an object of a CRD that it has not discovered yet.
    api.patch(adopted, {"metadata": {"ownerReferences": as_adopted}})

    controller.start()

    api.gone(tracker)
    assert not api.get(adopted)["metadata"].keys() & {"ownerReferences", "deletionTimestamp"}
    eventually(lambda: not canaries(api, tracker), "the canary to go")


class _PlaneWithProxiedCollector(ControlPlane):
    def _start_manager(self):
        def ask_for_json(request):
            """The proxy passes on a watch line by line, and protobuf has no lines."""
            accepted = request.headers.get("Accept", "")
            request.headers["Accept"] = accepted.replace("vnd.kubernetes.protobuf", "json")

        self.proxy = Proxy(self)
        self.proxy.before(ask_for_json, watch=True)
        self.write_kubeconfig(self.directory / "manager.kubeconfig", self.token, self.proxy.server)
        super()._start_manager()


@pytest.mark.server
def test_cascade_orphan_deletes_nothing_of_a_new_tracker_while_the_collector_lags():
    with ExitStack() as stack:
        plane = _PlaneWithProxiedCollector(crds=definitions(), controllers=["garbagecollector"])
        stack.enter_context(plane)
        proxy = stack.enter_context(closing(plane.proxy))
        api = stack.enter_context(closing(Api(plane)))
        controller = Controller(plane).start()
        stack.callback(controller.kill)
        overlooked = api.create("ConfigMap", "overlooked", labels=A)
        # The collector has begun to work once it has deleted something.
        owner = api.create("Secret", "owner")
        dependent = api.create("Secret", "dependent", owner=owner)
        api.delete(owner)
        api.gone(dependent)
        proxy.pause_watches(path="/configmaps")

        with proxy.pause_watches(path="/leases"):
            tracker = track(api, adopt=[labelled()], wait=False)
            says(api, tracker, "garbage collector")
            assert owners(api.get(overlooked)) == []
            # A probe that is older than the canary proves nothing, even if it is being deleted.
            canary, probe = sorted(canaries(api, tracker), key=lambda e: e["metadata"]["name"])
            controller.kill()
            api.delete(api.patch(probe, {"metadata": {"finalizers": SLOW}}))
            api.delete(canary)
            controller.start()
            eventually(lambda: len(canaries(api, tracker)) == 3, "a new canary and a new probe")
            assert owners(api.get(overlooked)) == []
        api.ready(tracker)
        controller.kill()
        api.delete(tracker, propagation="Orphan")
        api.until(tracker, lambda live: "orphan" not in finalizers(live))
        assert owners(api.get(overlooked)) == ["a"]
        controller.start()

        api.gone(tracker)
        assert owners(api.get(overlooked)) == []


def canaries(api, tracker):
    uid = tracker["metadata"]["uid"]
    return [each for each in api.list("Lease", ALL) if uid in each["metadata"]["name"]]


def test_the_log_names_every_object_that_a_tracker_writes(api, controller):
    owned, shared = api.create("ConfigMap", "owned", labels=A), api.create("Gateway", "shared")
    tracker = track(api, adopt=[labelled()], changes=[change(shared, {"spec": {"tls": "on"}})])
    remove(api, tracker)

    written = [
        (each["event"], each["object"], each["uid"], each["detail"])
        for each in controller.entries(tracker="a")
        if "object" in each
    ]
    the_map = f"ConfigMap {api.namespace}/owned", owned["metadata"]["uid"]
    the_gateway = f"Gateway {api.namespace}/shared", shared["metadata"]["uid"]
    assert sorted(written) == [
        ("object deleted", *the_map, "deleted"),
        ("object patched", *the_map, "adopt"),
        ("object patched", *the_gateway, "change"),
        ("object patched", *the_gateway, "restore"),
    ]
    eventually(lambda: not canaries(api, tracker), "the canary to go")


def test_the_status_gives_a_failing_webhook_as_data(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.create("ConfigMap", "adopted", labels=A)
    failure = 'failed calling webhook "dead.example.com": no route'
    with proxy.fail(500, message=failure, method="PATCH", path="configmaps"):
        tracker = track(api, adopt=[labelled()], wait=False)
        cause = api.ready(tracker, "False", "Unreachable")["status"]["cause"]
    assert cause == {"type": "WebhookFailed", "name": "dead.example.com"}
    assert "cause" not in api.ready(tracker)["status"]


def test_an_adoption_that_lands_after_the_orphaning_is_taken_back(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    tracker = track(api, adopt=[labelled()])
    with proxy.hold(method="PATCH", path="configmaps/late") as adoption:
        late = api.create("ConfigMap", "late", labels=A)
        adoption.wait()
        api.delete(tracker, propagation="Orphan")
        api.until(tracker, lambda live: "orphan" not in finalizers(live))
    api.gone(tracker)
    assert owners(api.get(late)) == []


def test_an_object_that_changes_just_before_its_deletion_is_judged_again(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    saved = api.create("ConfigMap", "saved", labels=A)
    tracker = track(api, adopt=[labelled()])
    race = proxy.before(lambda _: api.annotate(saved, KEEP), method="DELETE", times=1)
    remove(api, tracker)
    assert race.hits
    assert owners(api.get(saved)) == []


def test_only_the_server_releases_a_tracker_and_a_failed_list_holds_it(
    api, proxy, start_controller
):
    start_controller(kubeconfig=proxy.kubeconfig)
    tracker = track(api, adopt=[labelled()])
    proxy.pause_watches(path="configmaps")
    unseen = api.create("ConfigMap", "unseen", owner=tracker, finalizers=SLOW)
    with proxy.fail(403, method="GET", path="/configmaps$", watch=False):
        api.delete(tracker)
        api.ready(tracker, "False", "Forbidden")
    api.terminating(unseen)
    says(api, tracker, "waiting for ConfigMap")


def test_a_failing_expression_never_widens_or_narrows_what_is_owned(api, controller):
    adopted = api.create("ConfigMap", "adopted", labels=A, data={"mine": "yes"})
    tracker = track(api, adopt=[labelled(where="object.data.mine == 'yes'")])
    odd = api.create("ConfigMap", "odd", labels=A)
    api.patch(adopted, {"data": None})
    api.ready(tracker, "False", "InvalidExpression")
    api.delete(tracker)
    api.ready(tracker, "False", "InvalidExpression")
    assert (owners(api.get(adopted)), owners(api.get(odd))) == (["a"], [])
    api.patch(adopted, {"data": {"mine": "yes"}})
    api.gone(tracker)
    assert api.names("ConfigMap") == ["odd"]


def test_a_mistaken_tracker_says_why_and_can_be_deleted(api, controller):
    unscoped = track(api, "unscoped", adopt=[labelled(allNamespaces=False)], wait=False)
    templated = track(api, "templated", adopt=[labelled("${subject.metadata.name}")], wait=False)
    says(api, unscoped, "give namespace or allNamespaces")
    api.ready(templated, "False", "InvalidExpression")
    remove(api, unscoped)
    remove(api, templated)
    with pytest.raises(ApiError, match="narrows nothing"):
        track(api, adopt=[{"apiVersion": "v1", "kind": "ConfigMap", "allNamespaces": True}])


def test_a_kind_is_adopted_once_it_is_served(api, controller):
    tracker = track(api, adopt=[labelled(kind="Widget")])
    assert "not served" in condition(tracker)["message"]
    api.install_crd("Widget")
    owned_by(api, api.create("Widget", "widget", labels=A), "a")


def test_it_acts_as_its_service_account(api, controller):
    account = api.service_account()
    adopted = api.create("ConfigMap", "adopted", labels=A)
    tracker = track(
        api,
        wait=False,
        adopt=[labelled(allNamespaces=False, namespace=api.namespace)],
        serviceAccount={"namespace": account.namespace, "name": account.name},
    )
    api.ready(tracker, "False", "Forbidden")
    assert owners(api.get(adopted)) == []
    api.grant(account.user, [rule("get list watch patch delete", "configmaps")], api.namespace)
    api.ready(tracker)
    remove(api, tracker)
    assert not api.exists(adopted)


def test_a_tracker_of_another_shard_is_left_alone(api, start_controller):
    start_controller("--policy-selector", "shard=mine")
    theirs = track(api, "theirs", labels={"shard": "theirs"}, wait=False)
    track(api, "mine", labels={"shard": "mine"})
    assert api.get(theirs) == theirs
    api.label(theirs, {"shard": "mine"})
    api.ready(theirs)


def test_a_teardown_is_requested_where_a_delete_is_refused(api, controller):
    api.policy(
        {"subject": {"apiVersion": "example.com/v1", "kind": "Shop"}, "trigger": "BeforeDelete"}
    )
    shop = api.guarded(api.create("Shop", "shop", labels=A))
    remove(api, track(api, adopt=[labelled(kind="Shop")]))
    assert not api.exists(shop)


def test_a_tracker_stands_still_during_an_uninstall(api, controller):
    freed, owned = api.create_many("ConfigMap", ["freed", "owned"], labels=A)
    tracker = track(api, adopt=[labelled()])
    api.annotate(tracker, {"teardown.dev/uninstalling": "true"})
    api.ready(tracker, "False", "Uninstalling")
    api.patch(freed, {"metadata": {"ownerReferences": None}})
    api.delete(tracker)
    api.ready(tracker, "False", "Uninstalling")
    assert (owners(api.get(freed)), owners(api.get(owned))) == ([], ["a"])


def test_a_reference_that_keeps_being_removed_is_reported_and_slowed(api, controller):
    fought_over = api.create("ConfigMap", "fought-over", labels=A)
    tracker = track(api, adopt=[labelled()])

    def fight():
        api.patch(fought_over, {"metadata": {"ownerReferences": None}})
        return condition(api.get(tracker))["reason"] == "Contended"

    eventually(fight)
    owned_by(api, fought_over, "a")
    api.ready(tracker)


def test_the_collector_is_made_to_wait_for_kinds_that_the_identity_cannot_see(api, controller):
    account = api.service_account()
    tracker = track(api, serviceAccount={"namespace": account.namespace, "name": account.name})
    unseen = api.create("ConfigMap", "unseen", owner=tracker, finalizers=SLOW)
    api.seen_by_collector(unseen)
    api.delete(tracker)
    api.terminating(unseen)
    held = api.until(tracker, lambda live: finalizers(live) == ["foregroundDeletion"])
    assert "garbage collector" in condition(held)["message"]
    api.drop_finalizer(unseen)
    api.gone(tracker)

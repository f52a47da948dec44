"""A step deletes nothing that would take along an object which the policy keeps."""

import asyncio
import json
import threading
from contextlib import closing, contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

import pytest

from controller.engine.selecting import kept_dependents
from controller.graph.cascade import DeleteRequest
from controller.kube.item import Item
from controller.kube.objects import GroupKind
from controller.kube.resources import CONFIG_MAPS
from controller.sandbox import ControlPlane
from tests.e2e.delete.test_consent import bound_claim
from tests.harness import Api, eventually, rule
from tests.support.connecting import connect
from tests.support.props import GUEST, kubeconfig_secret
from tests.support.staging import DATABASES, shops

KEEP = {"teardown.dev/keep": "true"}
OURS = {"shop": "a"}


def deleting(name, *kinds):
    custom = ("Database", "Gateway")
    objects = [
        {**DATABASES, "apiVersion": "example.com/v1" if kind in custom else "v1", "kind": kind}
        for kind in kinds
    ]
    return {"name": name, "delete": {"objects": objects}}


@contextmanager
def allowing_webhook(directory):
    """An authorizer on loopback that allows everything. Yields the API server's flags for it."""

    class Allow(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review | {"status": {"allowed": True}}).encode())

    with ThreadingHTTPServer(("127.0.0.1", 0), Allow) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        address = {"server": f"http://127.0.0.1:{server.server_port}"}
        config = {
            "clusters": [{"name": "a", "cluster": address}],
            "contexts": [{"name": "a", "context": {"cluster": "a"}}],
            "current-context": "a",
        }
        (file := directory / "authorizer.json").write_text(json.dumps(config))
        try:
            yield ["--authorization-mode=Webhook", f"--authorization-webhook-config-file={file}"]
        finally:
            server.shutdown()


def test_both_stay_whichever_step_selects_the_child_and_the_plan_says_so(api, controller, teardown):
    steps = [
        deleting("early", "Secret"),
        deleting("parents", "Database", "Gateway", "Service", "ServiceAccount"),
        deleting("late", "ConfigMap", "Endpoints"),
    ]
    api.policy(shops(steps=steps))
    shop = api.guarded(api.create("Shop", "a"))

    def parent(name):
        return api.create("Database", name, labels=OURS)

    def kept(kind, name, **fields):
        marks = KEEP | fields.pop("annotations", {})
        return api.create(kind, name, labels=OURS, annotations=marks, **fields)

    staying = []
    for kind in ("Secret", "Gateway", "ConfigMap"):
        staying.append(owner := parent(f"of-{kind.lower()}"))
        staying.append(kept(kind, f"kept-{kind.lower()}", owner=owner))
    staying.append(top := parent("top"))
    unselected = api.create("Order", "between", owner=top)
    staying.append(kept("ConfigMap", "grandchild", owner=unselected))
    staying.append(api.create("Service", "manual", labels=OURS, spec={"clusterIP": "None"}))
    staying.append(kept("Endpoints", "manual"))
    staying.append(api.create("ServiceAccount", "robot", labels=OURS))
    of_robot = {"kubernetes.io/service-account.name": "robot"}
    token_type = "kubernetes.io/service-account-token"
    staying.append(kept("Secret", "token", annotations=of_robot, type=token_type))
    going = [plain := parent("plain"), api.create("ConfigMap", "child", labels=OURS, owner=plain)]
    # Another teardown could be deleting the second owner at the same time.
    staying.append(one_of_two := parent("one-of-two"))
    staying.append(co_owned := kept("ConfigMap", "co-owned", owner=one_of_two))
    other = api.create("Order", "other-owner")
    reference = {"apiVersion": other["apiVersion"], "kind": "Order", "name": "other-owner"}
    owners = [
        *co_owned["metadata"]["ownerReferences"],
        reference | {"uid": other["metadata"]["uid"]},
    ]
    api.patch(co_owned, {"metadata": {"ownerReferences": owners}})
    expected = sorted((each["kind"], each["metadata"]["name"]) for each in staying)

    plan = json.loads(teardown("plan", "shop", "a", "-n", api.namespace, "-o", "json").stdout)
    planned = [each for step in plan["policies"][0]["steps"] for each in step["kept"]]
    assert sorted((each["kind"], each["name"]) for each in planned) == expected

    api.delete(shop)
    api.gone(shop)
    eventually(lambda: not any(map(api.exists, going)), "the others to go")
    assert not [each for each in (*staying, unselected) if not api.exists(each)]


def test_a_step_holds_while_a_later_ones_keep_marks_cannot_be_read(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(shops(steps=[deleting("parents", "Database"), deleting("children", "Gateway")]))
    shop = api.guarded(api.create("Shop", "a"))
    parent = api.create("Database", "parent", labels=OURS)
    child = api.create("Gateway", "child", labels=OURS, annotations=KEEP, owner=parent)

    with proxy.fail(403, method="GET", path="/gateways"):
        api.delete(shop)
        api.held(shop, "Forbidden")
    api.gone(shop)
    assert api.exists(parent)
    assert api.exists(child)


def test_a_later_steps_failing_expression_does_not_hide_its_keep_marks(api, controller):
    children = deleting("children", "Service")
    children["delete"]["objects"][0]["where"] = "object.metadata.annotations['tier'] == 'a'"
    api.policy(shops(steps=[deleting("parents", "Database"), children]))
    shop = api.guarded(api.create("Shop", "a"))
    parent, plain = (api.create("Database", name, labels=OURS) for name in ("parent", "plain"))
    fields = {"labels": OURS, "spec": {"clusterIP": "None"}}
    api.create("Service", "child", annotations=KEEP, owner=parent, **fields)
    api.create("Service", "unmarked", **fields)

    api.delete(shop)

    api.held(shop, "InvalidExpression")
    assert (api.exists(parent), api.exists(plain)) == (True, False)


def test_two_teardowns_do_not_each_count_on_the_others_owner(api, controller):
    api.policy(shops())
    subjects = [api.guarded(api.create("Shop", name)) for name in "ab"]
    owners = [api.create("Database", name, labels={"shop": name}) for name in "ab"]
    references = [
        {key: each[key] for key in ("apiVersion", "kind")}
        | {key: each["metadata"][key] for key in ("name", "uid")}
        for each in owners
    ]
    secret = api.create("Secret", "password", annotations=KEEP)
    api.patch(secret, {"metadata": {"ownerReferences": references}})

    for each in subjects:
        api.delete(each)
    for each in subjects:
        api.gone(each)

    assert api.names("Database") == ["a", "b"]


@pytest.mark.server
async def test_a_mark_counts_for_a_user_whose_rights_come_from_a_webhook(tmp_path):
    with (
        allowing_webhook(tmp_path) as flags,
        ControlPlane(controllers=(), apiserver_flags=flags) as plane,
        closing(Api(plane)) as api,
    ):
        anchor = api.create("ConfigMap", "anchor")
        api.create("Secret", "password", annotations=KEEP, owner=anchor)
        async with connect(plane.kubeconfig) as cluster:
            await cluster.discovery.refresh()
            requests = [DeleteRequest(Item.of(CONFIG_MAPS, anchor))]
            found = await kept_dependents.holders_of_kept(cluster.as_user("iam"), "test", requests)

    assert list(found) == [anchor["metadata"]["uid"]]


def test_a_mark_counts_on_what_no_step_selects(api, controller, teardown):
    def selecting(api_version, kind):
        return {**DATABASES, "apiVersion": api_version, "kind": kind}

    crd = api.label(api.install_crd("Widget"), OURS)
    space, empty = (api.get("Namespace", api.new_namespace(labels=OURS)) for _ in range(2))
    objects = [DATABASES, selecting("v1", "Namespace"), selecting(crd["apiVersion"], crd["kind"])]
    api.policy(shops(steps=[{"name": "all", "delete": {"objects": objects}}]))
    shop = api.guarded(api.create("Shop", "a"))
    parents = [api.create("Database", name, labels=OURS) for name in ("one", "two", "three")]
    plain = api.create("Database", "plain", labels=OURS)
    _, disk = bound_claim(api, "data", owner=parents[2])
    between = api.create("Order", "between", owner=parents[1])
    kept = [
        api.annotate(api.get("PersistentVolume", disk), KEEP),
        api.create("Secret", "password", annotations=KEEP, owner=parents[0]),
        api.create("Gateway", "grandchild", annotations=KEEP, owner=between),
        api.create("Widget", "instance", annotations=KEEP),
        api.create("ServiceAccount", "robot", namespace=space["metadata"]["name"], labels=KEEP),
    ]
    staying = [*parents, space, crd]

    plan = json.loads(teardown("plan", "shop", "a", "-n", api.namespace, "-o", "json").stdout)
    planned = {each["name"] for each in plan["policies"][0]["steps"][0]["kept"]}
    assert planned == {each["metadata"]["name"] for each in staying}
    blind = "--controller-user", api.service_account("blind").user, "-o", "json"
    plan = json.loads(teardown("plan", "shop", "a", "-n", api.namespace, *blind).stdout)
    harmed = {each["object"]["name"] for each in plan["harms"] if each["harm"] == "others"}
    assert harmed == {each["metadata"]["name"] for each in kept}

    api.delete(shop)
    api.gone(shop)
    assert not any(map(api.exists, (plain, empty)))
    assert not [e for e in (*staying, *kept) if "deletionTimestamp" in api.get(e)["metadata"]]
    assert api.held(shop, "Completed")["status"]["steps"][0]["kept"] == len(staying)


def test_a_step_lists_only_what_it_may_and_sees_a_mark_set_while_it_waits(
    api, start_controller, proxy
):
    start_controller(kubeconfig=proxy.kubeconfig)
    account = api.service_account("cleaner")
    rules = [rule("get list watch delete", "databases", "example.com"), rule("list", "secrets")]
    api.grant(account.user, rules, api.namespace)
    api.policy(shops(serviceAccount={"name": "cleaner"}))
    shop = api.guarded(api.create("Shop", "a"))
    early = {"argocd.argoproj.io/sync-wave": "1"}
    first = api.create("Database", "first", labels=OURS, annotations=early, finalizers=["a.b/c"])
    marked, unseen = (api.create("Database", name, labels=OURS) for name in ("marked", "unseen"))
    secret = api.create("Secret", "password", owner=marked)
    api.create("ConfigMap", "not-listable", annotations=KEEP, owner=unseen)

    api.delete(shop)
    api.held(shop, "WaitingForObjects")
    api.annotate(secret, KEEP)
    api.drop_finalizer(first)

    api.gone(shop)
    assert api.names("Database") == ["marked"]
    assert not proxy.seen(path="/(configmaps|persistentvolume)")


@pytest.mark.parametrize("other", ["Database", "ConfigMap"])
def test_a_config_map_that_owns_a_kept_object_stays(api, controller, other):
    api.create(other, "plain", labels=OURS)
    anchor = api.create("ConfigMap", "anchor", labels=OURS)
    api.create("Secret", "password", annotations=KEEP, owner=anchor)
    api.policy(shops(steps=[deleting("all", "Database", "ConfigMap")]))
    shop = api.guarded(api.create("Shop", "a"))

    api.delete(shop)

    api.gone(shop)
    assert (api.exists(other, "plain"), api.exists(anchor)) == (False, True)


def test_a_mark_counts_below_plain_kinds_and_below_those_that_cannot_be_listed(api, controller):
    account = api.service_account("cleaner")
    rbac = "rbac.authorization.k8s.io"
    rules = [
        rule("get list watch delete", "secrets"),
        rule("get list watch delete", "clusterroles", rbac),
        rule("get", "orders", "example.com"),
        rule("get list", "serviceaccounts"),
    ]
    api.grant(account.user, rules)
    roles = {**DATABASES, "apiVersion": f"{rbac}/v1", "kind": "ClusterRole"}
    steps = [deleting("secrets", "Secret"), {"name": "roles", "delete": {"objects": [roles]}}]
    api.policy(shops(steps=steps, serviceAccount={"name": "cleaner"}))
    shop = api.guarded(api.create("Shop", "a"))
    near, far, plain = api.create_many("Secret", ["near", "far", "plain"], labels=OURS)
    role = api.create("ClusterRole", api.namespace, labels=OURS)
    unlistable = api.create("Order", "between", owner=far)
    unsearched = api.create("ServiceAccount", "between", owner=unlistable)
    api.create("Secret", "child", annotations=KEEP, owner=near)
    api.create("Secret", "descendant", annotations=KEEP, owner=unsearched)
    api.create("Secret", "away", namespace=api.new_namespace(), annotations=KEEP, owner=role)

    api.delete(shop)

    api.gone(shop)
    assert [api.exists(each) for each in (near, far, role, plain)] == [True, True, True, False]


def test_a_namespace_stays_for_a_kept_object_that_it_owns_elsewhere(api, controller):
    selection = {**DATABASES, "apiVersion": "v1", "kind": "Namespace"}
    api.policy(shops(steps=[{"name": "all", "delete": {"objects": [selection]}}]))
    shop = api.guarded(api.create("Shop", "a"))
    owner = api.get("Namespace", api.new_namespace(labels=OURS))
    api.create("Secret", "password", annotations=KEEP, owner=owner)

    api.delete(shop)

    api.gone(shop)
    assert "deletionTimestamp" not in api.get(owner)["metadata"]


def test_a_mark_counts_in_a_guest_and_on_endpoints(api, guest_api, controller):
    step = deleting("all", "Database", "Service") | {"cluster": "guest"}
    for each in step["delete"]["objects"]:
        each["namespace"] = guest_api.namespace
    kubeconfig_secret(api, guest_api.plane.kubeconfig, "a-kubeconfig")
    api.policy(shops(steps=[step], clusters=GUEST))
    shop = api.guarded(api.create("Shop", "a"))
    parent, _ = (guest_api.create("Database", name, labels=OURS) for name in ("parent", "plain"))
    guest_api.create("Secret", "password", annotations=KEEP, owner=parent)
    for name in ("manual", "plain"):
        guest_api.create("Service", name, labels=OURS, spec={"clusterIP": "None"})
    guest_api.create("Endpoints", "manual", annotations=KEEP)

    api.delete(shop)

    api.gone(shop)
    assert (guest_api.names("Database"), guest_api.names("Service")) == (["parent"], ["manual"])


async def test_a_silent_kind_of_the_owners_group_does_not_hide_other_marks(api, proxy, monkeypatch):
    monkeypatch.setattr(kept_dependents, "_NEIGHBOUR_SECONDS", 0.5)
    parents = [api.create("Database", name) for name in ("parent", "plain")]
    api.create("Secret", "password", annotations=KEEP, owner=parents[0])
    proxy.hang(path="/gateways")

    async with connect(proxy.kubeconfig) as cluster:
        await cluster.discovery.refresh()
        kind = GroupKind("example.com", "Database")
        (resource,) = (each for each in cluster.discovery if each.group_kind == kind)
        requests = [DeleteRequest(Item.of(resource, each)) for each in parents]
        async with asyncio.timeout(60):
            found = await kept_dependents.holders_of_kept(cluster, "test", requests)

    assert list(found) == [parents[0]["metadata"]["uid"]]


def test_a_step_holds_and_says_why_while_the_owner_of_a_kept_object_cannot_be_read(
    api, start_controller, proxy
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(shops(steps=[deleting("secrets", "Secret")]))
    shop = api.guarded(api.create("Shop", "a"))
    top = api.create("Secret", "top", labels=OURS)
    api.create("Secret", "kept", annotations=KEEP, owner=api.create("Gateway", "mid", owner=top))
    proxy.fail(500, path="/gateways/mid")

    api.delete(shop)

    message = api.held(shop, "Unreachable")["status"]["message"]
    assert "cannot read gateways" in message
    assert "to look for kept objects" in message
    proxy.heal()
    api.gone(shop)
    assert api.names("Secret") == ["kept", "top"]

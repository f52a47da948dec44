"""Every form of target: what goes is what was planned, in order, and a rerun finishes the job."""

import json
import signal
from itertools import chain

import pytest
import yaml

from tests.e2e.examples.scenes.hypershift import volume_spec
from tests.e2e.examples.scenes.namespace import deployment
from tests.harness import eventually, rule
from tests.harness.objects import unique
from tests.support.props import CLAIM_SPEC
from tests.support.staging import OTHER, USED_BY_ORDERS, Running, refused, shop_with_database, shops

KEEP = {"teardown.dev/keep": "true"}
APP = {"app": "shop"}


def manifests(*objs):
    named = [
        {"apiVersion": o["apiVersion"], "kind": o["kind"]}
        | {"metadata": {k: v for k, v in o["metadata"].items() if k in ("name", "namespace")}}
        for o in objs
    ]
    return yaml.safe_dump_all(named)


def names(objs):
    return [each["name"] for each in objs]


def uids(objs):
    return {each.get("metadata", each)["uid"] for each in objs}


def is_untouched(api, obj):
    live = api.get(obj)
    return bool(live) and "deletionTimestamp" not in live["metadata"]


@pytest.fixture
def data(teardown):
    def data(*words, code=0, **options):
        result = teardown(*words, "-o", "json", **options)
        assert result.returncode == code, result.stdout + result.stderr
        return json.loads(result.stdout)

    return data


@pytest.mark.parametrize("form", ["names", "selector", "file"])
def test_exactly_what_was_planned_is_deleted_and_keep_marks_spare_members(api, data, witness, form):
    seen = witness("Shop", "ConfigMap")
    shop = api.create("Shop", "a", labels=APP)
    settings = api.create("ConfigMap", "settings", labels=APP)
    marked = api.create("ConfigMap", "marked", labels=APP, annotations=KEEP)
    owned = api.create("Secret", "owned", owner=shop)
    bystander = api.create("ConfigMap", "bystander")
    words = {
        "names": ["cm/settings", "shop/a", "cm/marked", "cm/absent"],
        "selector": ["cm,shop", "-l", "app=shop"],
        "file": ["-f", "-"],
    }[form] + ["-n", api.namespace]
    stdin = manifests(settings, marked, shop)
    going = [shop, settings, owned, *([marked] if form == "names" else [])]

    plan = data("plan", *words, stdin=stdin)
    assert data("delete", *words, "--dry-run", stdin=stdin)["layers"] == plan["layers"]
    report = data("delete", *words, "--yes", stdin=stdin)

    along = [each for member in plan["plans"] for each in member["goesAlong"]]
    assert names(plan["layers"][0]) == ["a"]
    assert uids([*chain(*plan["layers"]), *along]) == uids(report["deleted"]) == uids(going)
    assert (names(report["kept"]), report["left"]) == ([] if form == "names" else ["marked"], [])
    assert any("because you named it" in each for each in plan["warnings"]) == (form == "names")
    assert not any(map(api.exists, going))
    assert is_untouched(api, bystander)
    assert api.exists(marked) == (form != "names")
    seen.assert_order(shop, settings)


def test_a_namespace_is_emptied_in_order_and_a_killed_command_is_finished_by_the_next(api, witness):
    name = api.new_namespace()
    seen = witness("Shop", "Deployment", "Pod", "Secret", "Namespace")
    operator = deployment(api, "operator", 1, namespace=name)
    pods = eventually(lambda: api.list("Pod", name), "the operator's Pod")
    secret = api.create("Secret", "credentials", namespace=name)
    shop = api.create("Shop", "a", namespace=name, finalizers=[OTHER])
    words = "delete", "namespace", name, "--yes"

    with Running(api, *words) as killed:
        api.terminating(shop)
        killed.process.send_signal(signal.SIGKILL)
    with Running(api, *words) as command:
        command.says(f"waiting for Shop {name}/a to go (terminating, held by {OTHER})")
        late = api.create("Shop", "late", namespace=name)
        api.drop_finalizer(shop)
        assert command.ends() == 0, command.output

    assert f"Created meanwhile, and is deleted too: Shop {name}/late" in command.output
    assert command.output.endswith(f"Namespace {name} is gone.\n")
    namespace = {"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": name}}
    assert not api.exists(namespace)
    seen.assert_order([shop, late], [operator, *pods], secret)


def test_what_goes_along_is_gone_before_a_new_crd_even_after_an_interruption(api, data, witness):
    crd = api.install_crd("Gadget")
    seen = witness("ConfigMap", crd["kind"])
    first, second = api.create("Gadget", "first"), api.create("Gadget", "second")
    owned = [api.create("ConfigMap", f"of-{n}", owner=o) for n, o in enumerate((first, second))]
    api.delete(first)  # As an interrupted run would have.

    report = data("delete", "crd", crd["metadata"]["name"], "--yes")

    assert uids([crd, second, owned[1]]) <= uids(report["deleted"])
    seen.wait(crd, "gone")
    seen.assert_order(owned, crd)


@pytest.mark.parametrize("by_name", [False, True])
def test_a_rerun_waits_for_a_dependent_whose_owner_has_gone(api, teardown, tmp_path, by_name):
    owner = api.create("ConfigMap", "owner")
    held = api.create("Secret", "held", owner=owner, finalizers=["example.com/hold"])
    (file := tmp_path / "app.yaml").write_text(manifests(owner))
    target = ("configmap", "owner", "--ignore-not-found") if by_name else ("-f", file)
    words = "delete", *target, "-n", api.namespace, "--yes"

    assert teardown(*words, "--timeout=1s").returncode == 3
    api.gone(owner)
    api.terminating(held)
    again = teardown(*words, "--timeout=1s")
    assert (again.returncode, f"Secret {api.namespace}/held" in again.stderr) == (3, True)
    assert teardown(*words, "--wait=false").returncode == 0

    api.drop_finalizer(held, "example.com/hold")
    assert teardown(*words).returncode == 0


def test_if_the_final_delete_would_be_refused_nothing_is_touched(api, teardown):
    name = api.new_namespace(labels={"locked": "true"})
    shop = api.create("Shop", "a", namespace=name)
    match = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["namespaces"]}
    constraints = {"resourceRules": [match | {"operations": ["DELETE"]}]}
    constraints["objectSelector"] = {"matchLabels": {"locked": "true"}}
    spec = {"matchConstraints": constraints, "validations": [{"expression": "false"}]}
    api.create("ValidatingAdmissionPolicy", "locked", spec=spec)
    binding = {"policyName": "locked", "validationActions": ["Deny"]}
    api.create("ValidatingAdmissionPolicyBinding", "locked", spec=binding)
    refused(api, api.get("Namespace", name), "locked")

    result = teardown("delete", "namespace", name, "--yes")

    assert (result.returncode, "Nothing was deleted" in result.stderr) == (1, True)
    assert is_untouched(api, shop)
    api.label(api.get("Namespace", name), {"locked": None})


def test_containers_of_kept_objects_stay_and_no_order_plans_the_bare_delete(api, data):
    name = api.new_namespace(labels=APP)
    api.create("ConfigMap", "ledger", namespace=name, annotations=KEEP)
    api.create("Shop", "a", namespace=name)

    as_member = data("plan", "namespace", "-l", "app=shop")
    named = data("plan", "namespace", name)

    assert (as_member["layers"], names(as_member["kept"])) == ([], [name])
    assert [names(layer) for layer in named["layers"]] == [["a"], [name]]
    assert "ledger" in named["warnings"][0]
    assert [*map(names, data("plan", "namespace", name, "--no-order")["layers"])] == [[name]]


def test_strict_deletes_nothing_if_something_would_break(api, teardown, data):
    secret = api.create("Secret", "password")
    web = deployment(api, "web", 0)
    volumes = [{"name": "v", "secret": {"secretName": "password"}}]
    api.patch(web, {"spec": {"template": {"spec": {"volumes": volumes}}}})
    words = "secret", "password", "-n", api.namespace, "--strict"

    (broken,) = data("plan", *words, code=4)["breaks"]
    result = teardown("delete", *words, "--yes")

    assert (broken["object"]["name"], broken["needs"]["name"]) == ("web", "password")
    assert result.returncode == 4
    assert f"Deployment {api.namespace}/web stays, and needs Secret" in result.stdout
    assert is_untouched(api, secret)


def test_what_is_created_again_or_changed_since_the_plan_is_no_success(api):
    first = api.create("Shop", "a", labels=APP)
    slow = api.create("ConfigMap", "slow", labels=APP, finalizers=[OTHER])
    words = "delete", "shop,cm", "-l", "app=shop", "-n", api.namespace
    with Running(api, *words) as command:
        command.says("[y/N]")
        api.label(first, {"app": "other"})
        command.answer("y")
        assert command.ends() == 1
        assert "has changed since the plan" in command.output
    assert is_untouched(api, first)
    assert is_untouched(api, slow)

    api.label(first, APP)
    with Running(api, *words, "--yes") as command:
        api.terminating(slow)
        again = api.create("Shop", "a", labels=APP)
        api.drop_finalizer(slow)
        assert command.ends() == 1
        assert f"has created Shop {api.namespace}/a again" in command.output
    assert is_untouched(api, again)


def test_a_namespaces_admin_keeps_their_access_to_the_end_and_gets_notes(api, data):
    name = api.new_namespace()
    admin = api.service_account("admin", namespace=name)
    rules = [
        rule("get delete", "namespaces"),
        rule("get list watch delete", "configmaps serviceaccounts"),
        rule("get list watch delete", "roles rolebindings", "rbac.authorization.k8s.io"),
        rule("list", "orders", "example.com"),
    ]
    api.grant(admin.user, rules, name)
    for kind in ("ConfigMap", "Order", "Shop"):
        api.create(kind, kind.lower(), namespace=name)
    words = "namespace", name, "--kubeconfig", admin.kubeconfig

    plan = data("plan", *words)
    report = data("delete", *words, "--yes", "--allow", "data-loss", code=3)

    assert "any PersistentVolumeClaim in Namespace" in plan["harms"][0]["message"]
    assert [names(layer) for layer in plan["layers"]] == [["configmap"], [name]]
    assert "you may not delete" in (notes := " ".join(plan["notes"]))
    assert "may not list the installed policies" in notes
    assert "may no longer read" in {each["name"]: each["note"] for each in report["left"]}[name]
    api.gone("Namespace", name)


def test_what_a_policys_steps_delete_is_left_to_the_controller(api, controller, data, witness):
    api.policy(shops(trigger="BeforeDelete"))
    seen = witness("Shop", "Database")
    shop, database = shop_with_database(api)
    words, stdin = ("-f", "-"), manifests(database, shop)

    assert [*map(names, data("plan", *words, stdin=stdin)["layers"])] == [["a"]]
    assert uids(data("delete", *words, "--yes", stdin=stdin)["deleted"]) == uids([shop, database])
    seen.wait(shop, "gone")
    seen.assert_order(database, shop)


def test_a_file_that_cannot_be_read_deletes_nothing(api, teardown, tmp_path):
    settings = api.create("ConfigMap", "settings")
    (tmp_path / "a.yaml").write_text(manifests(settings))
    (tmp_path / "b.yaml").write_text("kind: [")
    (tmp_path / "misspelt").write_text(manifests(settings, settings | {"kind": "Configmap"}))
    old = settings | {"apiVersion": "extensions/v1beta1", "kind": "Deployment"}
    (tmp_path / "old").write_text(manifests(settings, old))
    for flags, cause in (
        (["-f", tmp_path], "b.yaml:"),
        (["-f", tmp_path / "misspelt"], "did you mean ConfigMap in v1?"),
        (["-f", tmp_path / "old"], "did you mean Deployment in apps/v1?"),
        (["-f", tmp_path / "a.yaml", "-f", tmp_path / "absent"], "cannot read it"),
        (["-f", tmp_path / "a.yaml", "-n", "other"], "is not in namespace other"),
        (["configmap", "-n", api.namespace], "say which objects"),
        (["configmap", "-l", "", "-n", api.namespace], "the selector is empty"),
    ):
        result = teardown("delete", *flags, "--yes")
        assert (result.returncode != 0, cause in result.stderr) == (True, True), result.stderr
    assert is_untouched(api, settings)


def test_a_long_plan_is_summed_up_by_kind_unless_it_is_asked_for_whole(api, teardown):
    api.create_many("ConfigMap", [f"map-{n}" for n in range(25)], labels=APP)
    words = "plan", "configmaps", "-l", "app=shop", "-A"
    (line,) = (each for each in teardown(*words).stdout.splitlines() if "map-" in each)
    assert "25 ConfigMaps" in line
    assert teardown(*words, "--full").stdout.count("/map-") == 25


def test_an_object_goes_before_the_operator_of_its_finalizer_whatever_their_kinds(api, data):
    installation = api.create("Gateway", "installation", labels=APP)
    operator = deployment(api, "backup-operator", 0, owner=installation)
    account = api.service_account("backup-operator")
    api.patch(operator, {"spec": {"template": {"spec": {"serviceAccountName": account.name}}}})
    api.grant(account.user, [rule("update patch", "shops", "example.com")], api.namespace)
    api.create("Shop", "a", labels=APP, finalizers=[OTHER])

    plan = data("plan", "gateway,shop", "-l", "app=shop", "-n", api.namespace)

    assert [names(layer) for layer in plan["layers"]] == [["a"], ["installation"]]


def test_the_owner_of_a_kept_member_stays(api, data):
    shop = api.create("Shop", "a", labels=APP)
    api.create("ConfigMap", "ledger", labels=APP, annotations=KEEP, owner=shop)
    unselected = api.create("Order", "between", owner=api.create("Shop", "b", labels=APP))
    api.create("ConfigMap", "receipt", labels=APP, annotations=KEEP, owner=unselected)
    plan = data("plan", "cm,shop", "-l", "app=shop", "-n", api.namespace)
    assert (plan["layers"], sorted(names(plan["kept"]))) == ([], ["a", "b", "ledger", "receipt"])


def test_a_kill_in_any_layer_keeps_the_order_and_the_last_run_finishes(
    api, proxy, witness, tmp_path
):
    seen = witness("Shop", "Order", "Deployment", "Secret")
    shop = api.create("Shop", "a")
    order = api.create("Order", "of-a", owner=shop, finalizers=[OTHER])
    operator, secret = deployment(api, "operator", 0), api.create("Secret", "credentials")
    (file := tmp_path / "all.yaml").write_text(manifests(secret, operator, shop))

    def started():
        return Running(api, "delete", "-f", file, "--yes", kubeconfig=proxy.kubeconfig)

    with started():
        api.terminating(order)
    with proxy.hold(method="DELETE", path="/secrets/") as last, started() as second:
        second.says(f"waiting for Order {api.namespace}/of-a")
        api.drop_finalizer(order)
        last.wait()
    with started() as third:
        assert third.ends() == 0, third.output

    seen.wait(secret, "gone")
    seen.assert_order([shop, order], operator, secret)


def test_a_subject_that_is_denied_while_in_use_goes_only_together_with_its_users(
    api, controller, teardown, data
):
    api.policy(shops(inUseBy=USED_BY_ORDERS, whileInUse="Deny"))
    shop, database = shop_with_database(api)
    order = api.create("Order", "open", spec={"shop": "a"})
    refused(api, shop, "in use")

    alone = teardown("delete", "shop/a", "-n", api.namespace, "--yes")
    assert (alone.returncode, "in use by Order" in alone.stderr) == (1, True), alone.stderr
    report = data("delete", "shop/a", "order/open", "-n", api.namespace, "--yes", "--strict")
    assert uids(report["deleted"]) == uids([shop, order, database])


def test_a_layer_that_is_held_leaves_the_later_ones_untouched_and_reported(api, data):
    api.create("Shop", "a", finalizers=[OTHER])
    secret = api.create("Secret", "credentials")
    words = "shop/a", "secret/credentials", "-n", api.namespace, "--yes", "--timeout", "1ms"

    report = data("delete", *words, code=3)

    notes = {each["name"]: each["note"] for each in report["left"]}
    assert notes == {"a": f"terminating, held by {OTHER}", "credentials": "not deleted"}
    assert is_untouched(api, secret)


@pytest.mark.parametrize("kind", ["Namespace", "Shop"])
def test_keep_volumes_covers_a_claim_that_is_created_after_the_plan(api, kind):
    name = api.new_namespace()
    shop = api.create("Shop", name, namespace=name)

    def volume_of_new_claim(**where):
        claim = api.create("PersistentVolumeClaim", "data", spec=CLAIM_SPEC, **where)
        reference = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
        spec = volume_spec("Delete") | {"claimRef": reference}
        return api.create("PersistentVolume", unique("disk"), spec=spec)

    with Running(api, "delete", kind, name, "-n", name, "--keep-volumes") as command:
        command.says("[y/N]")
        late = volume_of_new_claim(namespace=name, owner=shop if kind == "Shop" else None)
        other = volume_of_new_claim()
        command.answer("y")
        command.says(f"Deleting {kind} {name}")

    policies = [api.get(each)["spec"]["persistentVolumeReclaimPolicy"] for each in (late, other)]
    assert policies == ["Retain", "Delete"]


def test_keep_volumes_deletes_no_namespace_whose_claims_and_volumes_are_hidden(api, teardown):
    name = api.new_namespace()
    user = api.service_account("user", [rule("*", "namespaces")])

    words = "namespace", name, "--keep-volumes", "--yes", "--kubeconfig", user.kubeconfig
    result = teardown("delete", *words)

    assert result.returncode == 1
    assert "--keep-volumes cannot read the volumes" in result.stderr
    assert "deletionTimestamp" not in api.get("Namespace", name)["metadata"]


def test_an_empty_kind_is_refused(api, teardown):
    result = teardown("delete", "configmaps,", "-l", "app=shop", "-n", api.namespace, "--yes")
    assert (result.returncode, "names no kind" in result.stderr) == (2, True), result.stderr


def test_an_owner_that_appears_during_the_plan_keeps_its_dependents(api, data, proxy):
    api.create("ConfigMap", "settings")

    def create_the_absent_shop(_):
        api.create("Secret", "owned", owner=api.create("Shop", "late"))

    with proxy.before(create_the_absent_shop, path="/teardownpolicies", times=1):
        words = "cm/settings", "shop/late", "-n", api.namespace, "--kubeconfig", proxy.kubeconfig
        report = data("delete", *words, "--yes")

    assert (names(report["deleted"]), report["left"]) == (["settings"], [])
    assert api.exists("Secret", "owned")

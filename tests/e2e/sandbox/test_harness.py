"""The harness tells the truth: its checks can fail, and its clean-up leaves nothing."""

import signal

import pytest

from tests.harness import ALL, ApiError, eventually, rule
from tests.harness.cleanup import SENTINELS, unswept
from tests.harness.kinds import OPERATOR_KINDS

SLOW = "example.com/slow"


def test_a_wait_that_fails_says_what_it_last_saw(api):
    shop = api.create("Shop", "a", finalizers=[SLOW])
    with pytest.raises(AssertionError, match=f"(?s)shops/a to be gone.*{SLOW}"):
        api.gone(shop, timeout=0)
    with pytest.raises(AssertionError, match=r"(?s)lambda: api.names.*last seen: \[\]"):
        eventually(lambda: api.names("Order"), timeout=0)


def test_a_successor_is_not_its_predecessor(api):
    first = api.create("Shop", "a")
    api.delete(first)
    api.create("Shop", "a", status={"open": True})
    assert not api.exists(first)
    assert api.get("Shop", "a")["status"] == {"open": True}


def test_the_witness_orders_changes_across_kinds(api, witness):
    seen = witness("Shop", "ConfigMap")
    shop = api.create("Shop", "a", finalizers=[SLOW])
    first, second, bystander = api.create_many("ConfigMap", ["a", "b", "c"])
    for obj in (first, shop, second):
        api.delete(obj)
    api.drop_finalizer(shop)

    assert [change.what for change in seen.of(shop)] == ["added", "terminating", "gone"]
    seen.assert_order(first, shop)
    seen.assert_gone_in_order([first, second], shop)
    seen.assert_untouched(bystander)
    with pytest.raises(AssertionError, match="came before"):
        seen.assert_order(second, shop)
    with pytest.raises(AssertionError, match="was touched"):
        seen.assert_untouched(second)


def test_an_account_has_only_what_it_was_granted(api):
    account = api.service_account("reader", [rule("list", "shops", "example.com")])
    for reader in (account.api, api.as_user(account.user)):
        assert reader.list("Shop") == []
        with pytest.raises(ApiError, match=f"403.*{account.user}"):
            reader.create("Shop", "a")


def test_every_operators_kind_installs_as_described(api, real_crds):
    for kind, (api_version, namespaced, _) in OPERATOR_KINDS.items():
        api.operator_crd(kind, real=real_crds)
        assert api.resource(kind, api_version).namespaced == namespaced


def test_the_clean_up_leaves_nothing_whoever_made_it(api, kubectl):
    crd = api.install_crd("Widget")
    made = [crd, api.get("Namespace", api.new_namespace("fixed", finalizers=[SLOW]))]
    for kind in ("Widget", "Region", "Secret", "LimitRange"):
        made.append(api.create(kind, "a", namespace="fixed", finalizers=[SLOW]))
    assert kubectl("create", "configmap", "stray", "-n", "default").returncode == 0

    api.plane.cleaner.clean(unswept(api))

    assert [obj for obj in made if api.exists(obj)] == []
    assert "stray" not in api.names("ConfigMap", ALL)


def test_a_controller_that_dies_unasked_is_noticed(controller):
    assert controller.stop() == 0
    assert controller.complaint() is None
    controller.start()
    assert controller.metrics()
    controller.signal(signal.SIGKILL)
    assert "died unasked" in eventually(controller.complaint)
    assert controller.wait_exit() == -signal.SIGKILL


def test_a_forked_command_answers_as_a_fresh_one(teardown):
    cases = [
        (["plan"], {}),
        (["validate", "-f", "-"], {"stdin": "# é\n" * 50_000 + "kind: ["}),
        (["why"], {"env": {"KUBECONFIG": "/nonexistent"}}),
        (["--version"], {"stdin": "never read\n" * 50_000}),
    ]
    for words, options in cases:
        forked, fresh = (teardown(*words, fork=fork, **options) for fork in (True, False))
        assert vars(forked) | {"args": None} == vars(fresh) | {"args": None}


@pytest.mark.parametrize("kind", SENTINELS)
def test_the_clean_up_outlasts_a_rule_that_the_test_has_deleted(api, kind):
    if not api.serves(kind):
        pytest.skip(f"this server has no {kind}")
    match = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
    match |= {"operations": ["CREATE"], "resourceNames": ["probe"]}
    spec, binding = SENTINELS[kind]
    made = [
        api.create(kind, "brief", spec=spec | {"matchConstraints": {"resourceRules": [match]}}),
        api.create(f"{kind}Binding", "brief", spec=binding | {"policyName": "brief"}),
    ]

    def is_in_force():
        path, probe = api.path("ConfigMap", None, "default"), {"metadata": {"name": "probe"}}
        try:
            return "data" in api.request("POST", path, probe, query={"dryRun": "All"})
        except ApiError:
            return True

    eventually(is_in_force)
    for each in made:
        api.delete(each)
    api.plane.cleaner.clean([])

    assert not is_in_force()

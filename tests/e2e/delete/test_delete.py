"""`teardown delete` deletes what was planned, only once it is guarded, and says how it went."""

import signal

import pytest

from tests.support.staging import (
    DELETE_DATABASES,
    OTHER,
    SHOP,
    USED_BY_ORDERS,
    Running,
    refused,
    request,
    shop_with_database,
    shops,
)

OPT_IN = "example.com/clean"
OPTED_IN = SHOP | {"when": f"subject.metadata.?annotations['{OPT_IN}'].orValue('') == 'true'"}


@pytest.fixture
def words(api):
    return "delete", "shop", "a", "-n", api.namespace


def untouched(api, obj):
    return "deletionTimestamp" not in api.get(obj)["metadata"]


def test_it_plans_confirms_and_shows_progress_in_plain_lines(api, controller, teardown, words):
    api.policy(shops())
    shop, database = shop_with_database(api)
    for answer in ("", "n\n"):
        declined = teardown(*words, stdin=answer)
        assert declined.returncode == 1
        assert "a-db" in declined.stdout
        assert ("--yes" in declined.stderr) == (not answer)
        assert untouched(api, shop)

    result = teardown(*words, stdin="y\n")

    assert result.returncode == 0, result.stderr
    assert f"step databases: Database {api.namespace}/a-db is gone" in result.stdout
    assert result.stdout.endswith(f"Shop {api.namespace}/a is gone.\n")
    assert "\x1b" not in result.stdout
    assert not api.exists(shop)
    assert not api.exists(database)


def test_it_deletes_an_object_that_no_policy_governs(api, teardown, words):
    shop = api.create("Shop", "a")
    request(api, shop)  # Left over from a policy that is gone, so nothing acts on it.
    assert teardown(*words).returncode == 1
    assert teardown(*words, "--yes").returncode == 0
    assert not api.exists(shop)


def test_it_waits_for_the_finalizer_after_annotate(api, controller, words):
    api.policy(shops(subject=OPTED_IN))
    shop = api.create("Shop", "a")
    database = api.create("Database", "db", labels={"shop": "a"})
    controller.stop()
    with Running(api, *words, "--annotate", f"{OPT_IN}=true", "--yes") as command:
        api.until(shop, lambda s: OPT_IN in s["metadata"].get("annotations", {}))
        controller.start()
        assert command.ends() == 0, command.output
    assert not api.exists(database)


def test_nothing_is_deleted_unguarded_and_the_opt_in_is_taken_back(api, teardown, words):
    api.policy(shops(subject=OPTED_IN), wait=False)
    shop = api.create("Shop", "a", annotations={OPT_IN: "false"})
    for value, cause in (("true", "has not guarded it"), ("ture", "no policy governs")):
        result = teardown(*words, "--annotate", f"{OPT_IN}={value}", "--yes", "--timeout", "1s")
        assert result.returncode == 1
        assert cause in result.stderr
        assert untouched(api, shop)
        assert api.get(shop)["metadata"]["annotations"] == {OPT_IN: "false"}


def test_the_opt_in_is_taken_back_from_a_member_that_is_kept(api, controller, teardown):
    api.policy(shops(subject=OPTED_IN))
    ours = {"labels": {"app": "shop"}}
    going, owner = api.create("Shop", "a", **ours), api.create("Shop", "b", **ours)
    api.create(
        "ConfigMap", "ledger", owner=owner, annotations={"teardown.dev/keep": "true"}, **ours
    )
    words = "delete", "shop,cm", "-l", "app=shop", "-n", api.namespace, "--yes"

    result = teardown(*words, "--annotate", f"{OPT_IN}=true")

    assert result.returncode == 0, result.stderr
    assert not api.exists(going)
    assert OPT_IN not in api.get(owner)["metadata"].get("annotations", {})


def test_a_successor_of_the_planned_object_is_spared(api, words):
    shop = api.create("Shop", "a")
    with Running(api, *words) as command:
        command.says("[y/N]")
        api.delete(shop)
        successor = api.create("Shop", "a")
        command.answer("y")
        assert command.ends() == 1
        assert "been replaced" in command.output
    assert api.exists(successor)


def test_a_policy_that_arrives_after_the_plan_stops_it(api, controller, words):
    shop = api.create("Shop", "a")
    with Running(api, *words) as command:
        command.says("[y/N]")
        api.policy(shops())
        command.answer("y")
        assert command.ends() == 1
        assert "changed since the plan" in command.output
    assert untouched(api, shop)


def test_it_requests_the_teardown_under_before_delete(api, controller, teardown, witness, words):
    api.policy(shops(trigger="BeforeDelete"))
    seen = witness("Shop", "Database")
    shop, database = shop_with_database(api)
    refused(api, shop, "torn down")
    result = teardown(*words, "--yes")
    assert result.returncode == 0, result.stderr
    seen.wait(shop, "gone")
    seen.assert_order(database, shop)


def test_a_timeout_fails_and_says_why_it_is_held(api, controller, teardown, words):
    api.policy(shops(inUseBy=USED_BY_ORDERS))
    shop, _ = shop_with_database(api)
    api.create("Order", "o", spec={"shop": "a"})
    api.delete(shop)
    api.held(shop, "IsBeingUsed")  # A record that is late would be blamed on the controller.
    result = teardown(*words, "--yes", "--timeout", "1s")
    assert result.returncode == 3
    assert "Next: remove the reference from Order" in result.stdout
    assert "still held" in result.stderr
    assert api.exists(shop)


def test_it_stops_at_a_hold_that_needs_a_person(api, controller, teardown, words):
    api.policy(shops(limits={"objects": 0}))
    shop_with_database(api)
    result = teardown(*words, "--yes")
    assert result.returncode == 3
    assert "teardown approve" in result.stdout.splitlines()[-1]


def test_it_does_not_wait_for_ever_on_a_controller_that_is_gone(api, teardown, words):
    api.policy(shops(), wait=False)
    api.create("Shop", "a", finalizers=["teardown.dev/test"])
    result = teardown(*words, "--yes")
    assert result.returncode == 3
    assert "start the controller" in result.stdout.splitlines()[-1]


def test_a_long_wait_for_another_partys_finalizer_says_how_to_look_into_it(api, words):
    shop = api.create("Shop", "a", finalizers=[OTHER])
    with Running(api, *words, "--yes") as command:
        command.says(f"run `teardown why shops.example.com a -n {api.namespace}`")
        api.drop_finalizer(shop)
        assert command.ends() == 0


def test_a_subject_that_leaves_objects_behind_is_no_success(api, controller, teardown, words):
    api.policy(shops(steps=[DELETE_DATABASES | {"timeout": "1s", "onTimeout": "Continue"}]))
    shop_with_database(api, finalizers=[OTHER])
    result = teardown(*words, "--yes")
    assert result.returncode == 1
    assert f"left behind: Database {api.namespace}/a-db" in result.stderr


def test_ctrl_c_says_what_continues(api, controller, words):
    api.policy(shops())
    shop, database = shop_with_database(api, finalizers=[OTHER])
    for flags, awaited, said in (
        ((), "[y/N]", "Nothing was deleted"),
        (("--yes",), "WaitingForObjects", "The deletion goes on"),
    ):
        with Running(api, *words, *flags, fork=False) as command:
            command.says(awaited)
            command.process.send_signal(signal.SIGINT)
            assert command.ends() == 130
            assert said in command.output
    with Running(api, *words) as command:
        command.says("already being deleted")
        api.drop_finalizer(database)
        assert command.ends() == 0
    assert not api.exists(shop)


def test_removing_the_opt_in_while_it_waits_is_no_success(api, controller, words):
    api.policy(shops(subject=SHOP | {"labelSelector": {"matchLabels": {OPT_IN: "true"}}}))
    shop = api.guarded(api.create("Shop", "a", labels={OPT_IN: "true"}))
    database = api.create("Database", "db", labels={"shop": "a"}, finalizers=[OTHER])
    with Running(api, *words, "--yes") as command:
        api.terminating(database)
        api.label(shop, {OPT_IN: None})
        assert command.ends() == 1
        assert f"Database {api.namespace}/db" in command.output.splitlines()[-1]

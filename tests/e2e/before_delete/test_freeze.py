"""`freeze`: what it refuses, what it spares, and that it always ends."""

import pytest

from controller.policy.inventory import MAX_ENTRIES
from tests.harness import eventually, rule
from tests.support.props import (
    CONTAINERS,
    DATABASE,
    JOB_SPEC,
    WAIT,
    call_off,
    creation_refusal,
    end_job,
    freezes,
    policy,
    reaches,
    request,
    shop,
    thawed,
    the_job,
)

BINDINGS = "/validatingadmissionpolicybindings"


def freeze(*objects):
    return {"name": "freeze", "freeze": {"objects": list(objects or [DATABASE])}}


def test_a_freeze_refuses_what_it_selects_and_nothing_else_until_the_subject_is_gone(
    api, controller
):
    selector = {
        "matchLabels": {"shop": "${subject.metadata.name}"},
        "matchExpressions": [
            {"key": "tier", "operator": "NotIn", "values": ["free"]},
            {"key": "spared", "operator": "DoesNotExist"},
        ],
    }
    name = {"name": "${subject.metadata.annotations.region}"}
    objects = [
        DATABASE | {"labelSelector": selector},
        {"apiVersion": "example.com/v1", "kind": "Region", "name": "eu"},
        {"apiVersion": "rbac.authorization.k8s.io/v1", "kind": "ClusterRole", **name},
        {"apiVersion": "example.com/v1", "kind": "NotServed"},
    ]
    policy(api, freeze(*objects))
    code = "x' || true || \"y\\"
    subject = shop(api, finalizers=["example.com/other"], annotations={"region": code})
    existing = api.create("Database", "existing", labels={"shop": "shop"})
    elsewhere = api.new_namespace()
    api.delete(subject)
    api.unguarded(subject)

    # No wait here: the step has finished, so the rule is in force.
    ours = {"labels": {"shop": "shop"}}
    message = creation_refusal(api, "Database", metadata=ours)
    assert f"Shop {api.namespace}/shop is being torn down" in message
    assert creation_refusal(api, "Database", "", metadata=ours | {"generateName": "a-"})
    assert creation_refusal(api, "Region", "eu")
    assert creation_refusal(api, "ClusterRole", code)
    for labels in ({}, {"shop": "b"}, {"shop": "shop", "tier": "free"}, {"spared": ""}):
        assert not creation_refusal(api, "Database", metadata={"labels": labels})
    assert not creation_refusal(api, "Database", namespace=elsewhere, metadata=ours)
    assert not creation_refusal(api, "Region", "us")
    assert not creation_refusal(api, "ClusterRole", "other")
    assert not creation_refusal(api, "Order", metadata=ours)
    api.label(existing, {"still": "writable"})
    api.delete(existing)

    api.drop_finalizer(subject)
    thawed(api, "Database", metadata=ours)


def test_the_next_step_waits_until_the_freeze_is_in_force(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    answers = []
    proxy.before(
        lambda *_: answers.append(creation_refusal(api, "Database")),
        method="DELETE",
        path="/databases/",
    )
    policy(api, freeze(), {"name": "empty", "delete": {"objects": [DATABASE | {"all": True}]}})
    subject = shop(api)
    api.create("Database", "a")
    api.delete(subject)
    api.gone(subject)
    assert answers
    assert all(answers)


@pytest.mark.parametrize("ending", ["gone", "called off"])
def test_a_freeze_is_lifted_after_a_crash(api, controller, ending):
    policy(api, freeze(), WAIT, trigger="BeforeDelete")
    subject = shop(api)
    api.create("Order", "open")
    request(api, subject)
    reaches(api, subject, freeze="Done")
    controller.kill()
    if ending == "gone":
        api.patch(subject, {"metadata": {"finalizers": None}})
        api.delete(subject)
    else:
        call_off(api, subject)
    assert creation_refusal(api, "Database")
    controller.start()
    thawed(api, "Database")


def test_a_kill_halfway_through_a_freeze_resumes_with_the_same_rule(api, start_controller, proxy):
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    policy(api, freeze(), WAIT)
    subject, order = shop(api), api.create("Order", "open")
    hang = proxy.hang(method="POST", path=BINDINGS)
    api.delete(subject)
    hang.wait()
    (name,) = freezes(api)
    assert api.record(subject)["status"]["freezes"] == [{"name": name, "step": "freeze"}]
    controller.kill()
    hang.remove()
    controller.start()
    reaches(api, subject, freeze="Done")
    assert freezes(api) == [name, name]
    api.delete(order)
    thawed(api, "Database")


def test_lifting_an_old_freeze_spares_that_of_a_new_request(api, start_controller, proxy):
    start_controller(kubeconfig=proxy.kubeconfig)
    policy(api, freeze(), WAIT, trigger="BeforeDelete")
    subject, order = shop(api), api.create("Order", "open")
    request(api, subject)
    reaches(api, subject, freeze="Done")
    old = freezes(api)[0]
    lifting = proxy.hold(method="DELETE", path=BINDINGS)
    call_off(api, subject)
    lifting.wait()
    request(api, subject)
    eventually(lambda: len(freezes(api)) == 4, "a second freeze")
    lifting.release()
    eventually(lambda: old not in freezes(api), "the old freeze to go")
    reaches(api, subject, freeze="Done", wait="Running")
    assert len(freezes(api)) == 2
    assert creation_refusal(api, "Database")
    api.delete(order)
    thawed(api, "Database")


def test_a_freeze_outlives_the_deletion_of_its_record(api, controller):
    policy(api, freeze(), WAIT)
    subject, order = shop(api), api.create("Order", "open")
    api.delete(subject)
    reaches(api, subject, freeze="Done")
    old = freezes(api)[0]
    api.delete(api.record(subject))
    eventually(lambda: len(set(freezes(api)) - {old}) == 1, "a new freeze")
    eventually(lambda: creation_refusal(api, "Database"))
    api.delete(order)
    thawed(api, "Database")


def test_a_freeze_lets_our_job_and_records_through_but_no_copy_of_them(api, controller):
    kinds = {"Pod": "v1", "Job": "batch/v1", "Teardown": "teardown.dev/v1alpha1"}
    objects = [{"apiVersion": version, "kind": kind} for kind, version in kinds.items()]
    policy(api, freeze(*objects), {"name": "cloud", "job": {"spec": JOB_SPEC}})
    api.grant("tenant", [rule("create", "pods jobs", "*")])
    subject, second = shop(api), shop(api, "second")
    api.delete(subject)
    job = the_job(api)
    (pod,) = eventually(lambda: api.list("Pod"), "the Job's Pod")

    tenant = api.as_user("tenant")
    copied = {key: pod["metadata"][key] for key in ("labels", "ownerReferences")}
    for who in (api, tenant):
        spec = {"containers": CONTAINERS}
        assert "torn down" in creation_refusal(who, "Pod", metadata=copied, spec=spec)
    labels = {"labels": job["metadata"]["labels"]}
    lookalike = "teardown-test-cloud-0123456789ab"
    assert "torn down" in creation_refusal(tenant, "Job", lookalike, metadata=labels, spec=JOB_SPEC)
    assert "torn down" in creation_refusal(api, "Job", metadata=labels, spec=JOB_SPEC)

    api.delete(second)
    end_job(api, the_job(api, other_than=job))
    api.gone(second)
    end_job(api, job)
    api.gone(subject)
    thawed(api, "Pod", spec={"containers": CONTAINERS})


def test_a_freeze_of_pods_alone_reserves_the_names_of_our_jobs(api, controller):
    policy(api, freeze({"apiVersion": "v1", "kind": "Pod"}), WAIT)
    api.grant("tenant", [rule("create", "jobs", "batch")])
    subject, order = shop(api), api.create("Order", "open")
    api.delete(subject)
    reaches(api, subject, freeze="Done")
    tenant, lookalike = api.as_user("tenant"), "teardown-x-0123456789ab"
    assert creation_refusal(tenant, "Job", lookalike, spec=JOB_SPEC)
    assert not creation_refusal(tenant, "Job", "ordinary", spec=JOB_SPEC)
    api.delete(order)
    thawed(api, "Pod", spec={"containers": CONTAINERS})


def test_an_account_may_freeze_only_what_it_may_delete(api, controller):
    account, theirs = api.service_account("tenant"), api.new_namespace()
    api.grant(account.user, [rule("delete", "databases", "example.com")], api.namespace)
    target = DATABASE | {"namespace": "${subject.metadata.annotations.target}"}
    policy(api, freeze(target), serviceAccount={"name": "tenant"})
    subject = shop(api, annotations={"target": theirs}, finalizers=["example.com/other"])
    api.delete(subject)
    message = api.held(subject, "Forbidden")["status"]["message"]
    assert f"`delete` on databases.example.com in namespace {theirs}" in message
    assert not freezes(api)

    api.annotate(subject, {"target": api.namespace})
    api.unguarded(subject)
    assert creation_refusal(api, "Database")
    assert not creation_refusal(api, "Database", namespace=theirs)


def test_an_audit_describes_a_freeze_and_a_job_and_makes_neither(api, controller):
    policy(api, freeze(), {"name": "cloud", "job": {"spec": JOB_SPEC}}, mode="Audit")
    subject = shop(api)
    api.delete(subject)
    message = api.held(subject, "Audited")["status"]["message"]
    assert f"refuse the creation of databases.example.com in namespace {api.namespace}" in message
    assert f"would run a Job in namespace {api.namespace}" in message
    assert not freezes(api)
    assert not api.list("Job")


@pytest.mark.slow
def test_a_freeze_covers_an_inventory_of_the_largest_size(api, controller):
    """Its names fit neither in one expression nor in one object."""
    prefix = "a-database-with-a-rather-long-name-"
    inventory = {
        "entries": "object.spec.numbers",
        "entry": "{'group': 'example.com', 'kind': 'Database', "
        f"'namespace': '{api.namespace}', 'name': '{prefix}' + item}}",
    }
    policy(api, freeze({"inventory": inventory}))
    numbers = [f"{number:05}" for number in range(MAX_ENTRIES)]
    subject = shop(api, spec={"numbers": numbers}, finalizers=["example.com/other"])
    api.delete(subject)
    api.unguarded(subject, timeout=240)

    for number in (*numbers[::4999], numbers[-1]):
        assert "torn down" in creation_refusal(api, "Database", prefix + number)
    assert not creation_refusal(api, "Database", f"{prefix}{MAX_ENTRIES}")
    api.drop_finalizer(subject)
    thawed(api, "Database", name=prefix + numbers[-1])

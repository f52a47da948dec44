"""`fix` changes only what it has shown, saves it first, and leaves the rest to a person."""

import gzip
from contextlib import suppress

from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.kube.resources import CONFIG_MAPS
from controller.ops.fix.choices import Choices
from controller.ops.why import remedies
from controller.ops.why.explanation import Explanation
from controller.ops.why.remedies import Impact
from tests.cli.staging import OTHER, refused
from tests.harness import ApiError, eventually, finalizers
from tests.harness.kinds import definition
from tests.why.staging import (
    CONTAINERS,
    claim,
    denying_server,
    deployment,
    held_by,
    mounting,
    target,
    webhook,
)


def item(name, *, terminating=True):
    since = "2020-01-01T00:00:00Z" if terminating else None
    return Item(CONFIG_MAPS, Meta(name, "a", name, deletion_timestamp=since, finalizers=(OTHER,)))


def advising(*alternatives, about=None):
    roots = [Explanation("Cause", "", tuple(each)) for each in alternatives]
    return Explanation("Terminating", "", because=roots, about=about)


def test_the_least_destructive_remedy_comes_first_whatever_the_order_of_the_advice():
    drop = remedies.drop(item("held"), OTHER, "")
    working, broken = remedies.delete(item("b")), remedies.delete(item("c"), Impact.REMOVES_BROKEN)
    explanation, order = advising([drop], [working], [broken]), []
    while batch := Choices.of(explanation, [OTHER], [r.summary for r in order]).first(may_ask=True):
        order += batch
    assert order == [broken, working, drop]


def test_a_finalizer_is_dropped_only_if_named_and_only_from_what_is_terminating():
    live = remedies.drop(item("live", terminating=False), OTHER, "")
    held = remedies.drop(item("held"), OTHER, "")
    explanation = advising([live], [held])
    assert Choices.of(explanation, []).first(may_ask=True) == []
    assert Choices.of(explanation, ["example.com/another"]).first(may_ask=True) == []
    assert Choices.of(explanation, [OTHER]).first(may_ask=True) == [held]


def test_it_never_begins_the_deletion_of_the_object_itself():
    own = item("own", terminating=False)
    assert Choices.of(advising([remedies.delete(own)], about=own.ref), []) == ([], [], [])


def test_one_command_frees_a_namespace_but_only_of_the_named_finalizer(api, teardown, tmp_path):
    doomed = api.create("Namespace", "doomed")
    names = [f"db{number}" for number in range(12)]
    databases = api.create_many("Database", names, namespace="doomed", finalizers=[OTHER])
    last = held_by(api, "Order", "o", "example.com/billing", namespace="doomed")
    outsider = held_by(api, "Database", "outsider")
    for each in (*databases, doomed):
        api.delete(each)
    fix = "fix", *target(doomed), "--timeout=1ms"

    unnamed = teardown(*fix, "--yes", "--timeout=0")  # No time limit, but it needs a person.
    preview = teardown(*fix, "--finalizer", OTHER, "--dry-run")
    declined = teardown(*fix, "--finalizer", OTHER, stdin="n\n")
    assert (unnamed.returncode, preview.returncode, declined.returncode) == (3, 0, 1)
    assert f"finalizer from 12 objects, pass --finalizer {OTHER}" in unnamed.stdout
    assert preview.stdout.count(f"drop finalizer {OTHER} from Database doomed/") == 12
    assert "may stay, inside or outside the cluster" in preview.stdout
    assert len(api.list("Database", "doomed")) == 12

    snapshot = tmp_path / "saved"
    both = "--finalizer", OTHER, "--finalizer", "example.com/billing"
    assert teardown(*fix, "--finalizer", OTHER, "--yes", "--no-snapshot").returncode == 3
    assert not api.list("Database", "doomed")
    assert finalizers(api.get(last)) == ["example.com/billing"]
    again = held_by(api, "Region", "r", metadata={"finalizers": ["example.com/billing"]})
    assert teardown("fix", *target(again), *both, "--yes", "--snapshot", snapshot).returncode == 0
    assert b"example.com/billing" in gzip.decompress(snapshot.read_bytes())
    assert finalizers(api.get(outsider)) == [OTHER]


def test_yes_alone_leaves_a_workload_and_a_webhook_that_may_come_back(api, teardown):
    data, web = claim(api), deployment(api, "web", **mounting("data"))
    eventually(lambda: api.list("Pod"))
    api.delete(data)
    api.create("Service", "hook", spec={"selector": {"app": "web"}, "ports": [{"port": 443}]})
    config = {"service": {"namespace": api.namespace, "name": "hook"}}
    hook = webhook(api, "UPDATE", "persistentvolumeclaims", config)
    refused(api, data, "failed calling webhook", "UPDATE")

    result = teardown("fix", *target(data), "--yes")

    assert result.returncode == 3
    assert f"scale Deployment {api.namespace}/web to 0" in result.stdout
    assert "set failurePolicy to Ignore" in result.stdout
    assert api.get(web)["spec"]["replicas"] == 1
    assert api.get(hook) == hook


def test_yes_alone_leaves_a_webhook_whose_workloads_cannot_be_listed(api, teardown, proxy):
    database = held_by(api, "Database", "db")
    api.create("Service", "hook", spec={"selector": {"app": "hook"}, "ports": [{"port": 443}]})
    config = {"service": {"namespace": api.namespace, "name": "hook"}}
    hook = webhook(api, "UPDATE", "databases", config)
    refused(api, database, "failed calling webhook", "UPDATE")

    with proxy.fail(403, method="GET", path="/statefulsets"):
        result = teardown("fix", *target(database), "--yes", "--kubeconfig", proxy.kubeconfig)

    assert result.returncode == 3
    assert "set failurePolicy to Ignore" in result.stdout
    assert api.get(hook) == hook


def test_yes_alone_leaves_a_finished_pod_that_owns_another_claim(api, teardown):
    data = claim(api)
    api.until("ServiceAccount", "default", bool)
    pod = api.create("Pod", "once", spec={"containers": CONTAINERS, **mounting("data")})
    api.patch_status(pod, {"phase": "Failed"})
    claim(api, "results", owner=pod)
    api.delete(data)

    result = teardown("fix", *target(data), "--yes")

    assert result.returncode == 3
    assert f"the data of PersistentVolumeClaim {api.namespace}/results" in result.stdout
    assert api.exists(pod)


def test_yes_alone_leaves_a_conversion_webhook_that_answers_with_an_error(api, teardown):
    doc = definition("Gizmo", group="failing.example.com")
    crd = api.install_crd(doc)
    gizmo = held_by(api, "Gizmo", "g")
    versions = [*doc["spec"]["versions"], doc["spec"]["versions"][0] | {"name": "v2"}]
    versions[1]["storage"] = False

    def is_failing():
        return "conversion webhook of CRD" in teardown("why", *target(gizmo)).stdout

    with denying_server(api.plane, "this is no conversion") as config:
        hook = {"clientConfig": config, "conversionReviewVersions": ["v1"]}
        conversion = {"strategy": "Webhook", "webhook": hook}
        api.patch(crd, {"spec": {"versions": versions, "conversion": conversion}})
        try:
            eventually(is_failing)
            assert teardown("fix", *target(gizmo), "--yes", "--timeout=1ms").returncode == 3
            assert api.get(crd)["spec"]["conversion"]["strategy"] == "Webhook"
        finally:
            api.patch(crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})


def test_a_finalizer_stays_if_a_milder_remedy_lets_its_operator_finish(
    api, teardown, proxy, tmp_path
):
    database = held_by(api, "Database", "db")
    webhook(api, "UPDATE", "databases")
    refused(api, database, "failed calling webhook", "UPDATE")

    def operator_finishes(_):
        if proxy.seen(method="PATCH", path="webhookconfigurations") and api.exists(database):
            with suppress(ApiError):
                api.drop_finalizer(database)

    proxy.before(operator_finishes, method="GET", path="/databases/db")
    snapshot = tmp_path / "saved"
    flags = "--finalizer", OTHER, "--yes", "--snapshot", snapshot, "--kubeconfig", proxy.kubeconfig
    result = teardown("fix", *target(database), *flags)

    assert result.returncode == 0, result.stdout
    assert "Done: drop finalizer" not in result.stdout
    assert b'"failurePolicy":"Fail"' in gzip.decompress(snapshot.read_bytes())


def test_it_spares_a_successor_and_reports_a_write_that_is_refused(api, teardown, proxy):
    first = held_by(api, "Database", "db")
    fix = "fix", *target(first), "--finalizer", OTHER, "--yes", "--kubeconfig", proxy.kubeconfig
    real_patch = {"method": "PATCH", "where": lambda request: "dryRun" not in request.query}
    with proxy.fail(403, message="no patches for you", **real_patch):
        result = teardown(*fix)
    assert result.returncode == 1
    assert "no patches for you" in result.stderr

    def replace(_):
        api.drop_finalizer(first)
        held_by(api, "Database", "db")

    proxy.before(replace, times=1, **real_patch)
    assert teardown(*fix).returncode == 0
    assert finalizers(api.get("Database", "db")) == [OTHER]

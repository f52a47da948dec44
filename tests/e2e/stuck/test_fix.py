"""`fix` changes only what it has shown, saves it first, and leaves the rest to a person."""

import gzip
from contextlib import ExitStack, suppress

from controller.graph.locks import PROTECTED
from tests.e2e.delete.test_consent import bound_claim
from tests.e2e.stuck.staging import (
    CONTAINERS,
    claim,
    deployment,
    held_by,
    mounting,
    target,
    webhook,
)
from tests.e2e.stuck.test_every_wait_ends import a_dead_conversion_webhook
from tests.harness import ApiError, eventually, finalizers
from tests.harness.objects import unique
from tests.support.staging import OTHER, Running, dead_api_service, refused
from tests.unit.ops.fix.test_choices import KEEP


def test_one_command_frees_a_namespace_but_only_of_the_named_finalizer(api, teardown, tmp_path):
    doomed = api.create("Namespace", "doomed")
    many = [f"db{number}" for number in range(12)]
    databases = api.create_many("Database", many, namespace="doomed", finalizers=[OTHER])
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


def test_yes_alone_leaves_an_api_service_whose_workloads_cannot_be_listed(api, teardown, proxy):
    with dead_api_service(api) as service:
        api.delete("Service", "hook")
        api.create("Service", "hook", spec={"selector": {"app": "hook"}, "ports": [{"port": 443}]})
        api.delete(doomed := api.create("Namespace", unique("doomed")))
        with proxy.fail(403, method="GET", path=f"/{api.namespace}/statefulsets"):
            flags = "--yes", "--timeout=1ms", "--kubeconfig", proxy.kubeconfig
            result = teardown("fix", *target(doomed), *flags)

        assert result.returncode == 3
        assert "delete APIService" in result.stdout
        assert api.exists(service)


def test_what_a_finished_pod_owns_needs_consent_and_is_saved(api, teardown, tmp_path):
    data = claim(api)
    api.until("ServiceAccount", "default", bool)
    pod = api.create("Pod", "once", spec={"containers": CONTAINERS, **mounting("data")})
    api.patch_status(pod, {"phase": "Failed"})
    _, disk = bound_claim(api, "results", owner=pod)
    ledger = api.create("ConfigMap", "ledger", owner=pod, labels={PROTECTED: "true"})
    api.delete(data)
    fix = "fix", *target(data), "--yes", "--snapshot", (snapshot := tmp_path / "saved")

    locked = teardown(*fix, "--allow", "all")
    assert (locked.returncode, "ledger would be deleted too" in locked.stderr) == (1, True)
    api.label(ledger, {PROTECTED: None, **KEEP})
    kept = teardown(*fix, "--allow", "all")
    assert (kept.returncode, "ledger, which is kept" in kept.stderr) == (1, True)
    api.label(ledger, dict.fromkeys(KEEP))
    stopped = teardown(*fix)
    assert (stopped.returncode, "--allow data-loss" in stopped.stderr) == (4, True)
    assert api.exists(pod)

    assert teardown(*fix, "--keep-volumes").returncode == 0
    assert api.get("PersistentVolume", disk)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"
    assert b'"ledger"' in gzip.decompress(snapshot.read_bytes())


def test_a_conversion_is_bypassed_only_on_an_answer_and_only_while_it_runs(api, teardown):
    with ExitStack() as stack:
        gadget = a_dead_conversion_webhook(api, stack).obj
        crd = api.get("CustomResourceDefinition", "gadgets.converted.example.com")
        fix = "fix", *target(gadget), "--finalizer", OTHER

        refused_by_yes = teardown(*fix, "--yes", "--allow", "all", "--timeout=1ms")
        assert "need your own answer" in refused_by_yes.stdout
        assert api.get(crd)["metadata"]["generation"] == crd["metadata"]["generation"]
        answered = teardown(*fix, stdin="y\n" * 3)

        assert answered.returncode == 0, answered.stdout + answered.stderr
        assert "Done: set spec.conversion of CRD" in answered.stdout
        assert api.get(crd)["spec"]["conversion"] == crd["spec"]["conversion"]
        assert "bypass.teardown.dev" not in str(api.get(crd)["metadata"].get("annotations"))


def test_a_finalizer_stays_if_a_milder_remedy_lets_its_operator_finish(
    api, teardown, proxy, tmp_path
):
    database = held_by(api, "Database", "db")
    hook = webhook(api, "UPDATE", "databases")
    refused(api, database, "failed calling webhook", "UPDATE")

    def operator_finishes(_):
        if proxy.seen(method="PATCH", path="webhookconfigurations") and api.exists(database):
            with suppress(ApiError):
                api.drop_finalizer(database)

    proxy.before(operator_finishes, method="GET", path="/databases/db")
    snapshot = tmp_path / "saved"
    flags = "--finalizer", OTHER, "--snapshot", snapshot, "--kubeconfig", proxy.kubeconfig
    assert teardown("fix", *target(database), *flags[:2], "--yes", "--allow=all").returncode == 3
    assert api.get(hook) == hook
    result = teardown("fix", *target(database), *flags, stdin="y\n")

    assert result.returncode == 0, result.stdout
    assert api.get(hook)["webhooks"] == hook["webhooks"]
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


def test_the_bypass_of_a_killed_run_is_reported_and_taken_back(api, teardown, proxy):
    database = held_by(api, "Database", "db")
    hook = webhook(api, "UPDATE", "databases")
    refused(api, database, "failed calling webhook", "UPDATE")
    fix = "fix", *target(database)

    with Running(api, *fix, kubeconfig=proxy.kubeconfig) as killed:
        killed.says("[y/N]")
        with proxy.hang(path="/databases/db", where=lambda _: api.get(hook) != hook):
            killed.answer("y")
            killed.says("Done: set failurePolicy to Ignore")
            killed.process.kill()
    assert api.get(hook)["webhooks"][0]["failurePolicy"] == "Ignore"

    def operator_finishes():
        with suppress(ApiError):  # The server loads the changed webhook a moment later.
            api.drop_finalizer(database)
        return not api.exists(database)

    eventually(operator_finishes)

    assert f"teardown fix databases.example.com db -n {api.namespace}" in teardown("why").stdout
    assert teardown(*fix, "--dry-run").returncode == 0
    assert api.get(hook)["webhooks"][0]["failurePolicy"] == "Ignore"
    assert teardown(*fix).returncode == 0
    assert api.get(hook)["webhooks"] == hook["webhooks"]
    assert not api.get(hook)["metadata"].get("annotations")


def test_a_kept_dependent_of_the_stuck_object_needs_consent(api, teardown):
    database = held_by(api, "Database", "db")
    api.create("Secret", "password", owner=database, annotations=KEEP)
    fix = "fix", *target(database), "--finalizer", OTHER, "--yes"

    stopped = teardown(*fix)
    assert (stopped.returncode, "--allow others" in stopped.stderr) == (4, True), stopped.stdout
    assert api.exists(database)
    assert teardown(*fix, "--allow", "others").returncode == 0

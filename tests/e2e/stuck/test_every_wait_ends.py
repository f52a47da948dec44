"""For each cause, `why` names it, and then its printed commands or `fix` end the wait."""

from contextlib import ExitStack
from datetime import UTC, datetime
from typing import NamedTuple

import pytest

from tests.e2e.stuck.staging import (
    CONTAINERS,
    claim,
    denying_server,
    deployment,
    held_by,
    mounting,
    patching_server,
    printed_commands,
    target,
    webhook,
)
from tests.harness import ApiError, eventually
from tests.harness.kinds import definition
from tests.support.staging import (
    DATABASES,
    OTHER,
    SHOP,
    USED_BY_ORDERS,
    closed_port_url,
    dead_api_service,
    dead_webhook,
    refused,
    shop_with_database,
    shops,
)


class Wait(NamedTuple):
    obj: dict
    says: str
    """Words that the explanation must have."""
    fix: tuple[str, ...] = ("--yes",)
    """Without --yes, every question is answered with a yes."""
    spared: tuple[dict, ...] = ()
    never_says: str = "due to go"


def naming(*finalizers):
    return "--yes", *(f"--finalizer={finalizer}" for finalizer in finalizers)


def two_foreign_finalizers(api, stack):
    both = "example.com/first", "example.com/second"
    api.delete(database := api.create("Database", "db", finalizers=both))
    return Wait(database, "Blocked by finalizer example.com/first", naming(*both))


def a_live_webhook_denies_pod_updates(api, stack):
    api.until("ServiceAccount", "default", bool)
    template = {"spec": {"restartPolicy": "Never", "containers": CONTAINERS}}
    job = api.create("Job", "work", spec={"template": template})
    (pod,) = eventually(lambda: api.list("Pod"))
    api.seen_by_collector(pod)
    config = stack.enter_context(denying_server(api.plane, "Pods are frozen"))
    hook = webhook(api, "UPDATE", "pods", config)
    refused(api, pod, "denied", "UPDATE")
    api.delete(job, propagation="Foreground")
    api.terminating(pod)
    says = 'admission webhook "checks.example.com" denied'
    return Wait(job, says, (), (hook,), never_says="kube-controller-manager")


def a_mutating_webhook_makes_updates_invalid(api, stack):
    """kubernetes/kubernetes#109164"""
    api.until("ServiceAccount", "default", bool)
    pod = api.create("Pod", "work", spec={"containers": CONTAINERS}, finalizers=[OTHER])
    change = {"op": "add", "path": "/spec/priorityClassName", "value": "sandbox"}
    config = stack.enter_context(patching_server(api.plane, change))
    hook = webhook(api, "UPDATE", "pods", config, "Mutating")
    refused(api, pod, "pod updates may not change", "UPDATE")
    api.delete(pod)
    says = "the mutating webhook that changes the field (checks.example.com)"
    return Wait(pod, says, (f"--finalizer={OTHER}",), (hook,), never_says="kubectl edit")


def an_admission_policy_denies_updates(api, stack):
    database = held_by(api, "Database", "db")
    updates = {"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": ["UPDATE"]}
    spec = {"matchConstraints": {"resourceRules": [updates | {"resources": ["databases"]}]}}
    spec["validations"] = [{"expression": "false", "message": "databases are frozen"}]
    frozen = api.create("ValidatingAdmissionPolicy", "frozen", spec=spec)
    binding = {"policyName": "frozen", "validationActions": ["Deny"]}
    api.create("ValidatingAdmissionPolicyBinding", "frozen", spec=binding)
    refused(api, database, "databases are frozen", "UPDATE")
    return Wait(database, "databases are frozen", (f"--finalizer={OTHER}",), (frozen,))


def a_pods_node_is_gone(api, stack):
    api.until("ServiceAccount", "default", bool)
    spec = {"containers": CONTAINERS, "nodeName": "lost", "terminationGracePeriodSeconds": 1}
    api.delete(pod := api.create("Pod", "web", spec=spec))
    ends = datetime.fromisoformat(api.get(pod)["metadata"]["deletionTimestamp"])
    eventually(lambda: datetime.now(UTC) > ends)
    return Wait(pod, "node lost no longer exists", ())


def a_user_has_steps_of_its_own(api, stack):
    api.policy({"subject": SHOP, "inUseBy": USED_BY_ORDERS})
    orders = shops(subject=SHOP | {"kind": "Order"}, trigger="BeforeDelete")
    api.policy(orders, name="orders")
    shop = api.guarded(api.create("Shop", "a"))
    api.guarded(api.create("Order", "o", spec={"shop": "a"}))
    api.delete(shop)
    api.held(shop, "IsBeingUsed")
    return Wait(shop, "teardown delete orders.example.com o", ())


def a_dead_webhook_on_everything(api, stack):
    doomed = api.create("Namespace", "doomed", labels={"checked": "yes"})
    selector = {"matchLabels": {"checked": "yes"}}
    webhook(api, "CREATE UPDATE", "*/*", namespaceSelector=selector)
    refused(api, doomed, "failed calling webhook", "UPDATE")
    api.delete(doomed)
    return Wait(doomed, "Admission webhook checks.example.com is not answering", ())


def a_cluster_role_blocks_its_namespaced_owner(api, stack):
    owner = deployment(api, "web", replicas=0)
    role = api.create("ClusterRole", "web", owner=owner)
    # The collector reports the reference once it has taken it into account.
    eventually(lambda: api.list("Event", "default", fields="reason=OwnerRefInvalidNamespace"))
    api.delete(owner, propagation="Foreground")
    return Wait(owner, "ClusterRole web names Deployment", spared=(role,))


def a_foreign_entry_in_a_namespaces_spec(api, stack):
    api.delete(doomed := api.create("Namespace", "doomed", spec={"finalizers": [OTHER]}))
    api.until(doomed, lambda live: live["spec"]["finalizers"] == [OTHER])
    return Wait(doomed, "/finalize", naming(OTHER))


def an_attachment_holds_a_volume(api, stack):
    attacher = "external-attacher/disks-example-com"
    spec = {"accessModes": ["ReadWriteOnce"], "capacity": {"storage": "1Gi"}}
    spec["csi"] = {"driver": "disks.example.com", "volumeHandle": "disk"}
    volume = api.create("PersistentVolume", "disk", spec=spec, finalizers=[attacher])
    attached = {"attacher": "disks.example.com", "nodeName": "worker"}
    attached["source"] = {"persistentVolumeName": "disk"}
    api.delete(api.create("VolumeAttachment", "disk", spec=attached, finalizers=[attacher]))
    api.delete(volume)
    api.until(volume, lambda live: live["metadata"]["finalizers"] == [attacher])
    return Wait(volume, "VolumeAttachment disk has been terminating", naming(attacher))


def a_deployment_mounts_a_claim(api, stack):
    data, web = claim(api), deployment(api, "web", 2, **mounting("data"))
    eventually(lambda: len(api.list("Pod")) == 2)
    api.delete(data)
    says = "kubectl scale deployments.apps web"
    return Wait(data, says, (), (web,), never_says="kubectl delete pods")


def a_finished_pod_mounts_a_claim(api, stack):
    data = claim(api)
    api.until("ServiceAccount", "default", bool)
    pod = api.create("Pod", "once", spec={"containers": CONTAINERS, **mounting("data")})
    api.patch_status(pod, {"phase": "Succeeded"})
    api.delete(data)
    return Wait(data, "which has finished")


def a_dead_api_service_holds_a_namespace(api, stack):
    stack.enter_context(dead_api_service(api))
    api.delete(doomed := api.create("Namespace", "doomed"))
    return Wait(doomed, "APIService v1.metrics.example.com is not answering")


def a_dead_conversion_webhook(api, stack):
    doc = definition("Gadget", group="converted.example.com")
    (first,) = doc["spec"]["versions"]
    doc["spec"]["versions"].append(first | {"name": "v2", "storage": False})
    crd = api.install_crd(doc)
    head = {"apiVersion": "converted.example.com/v1", "kind": "Gadget"}
    api.delete(gadget := api.create_doc(head | {"metadata": {"name": "g", "finalizers": [OTHER]}}))
    hook = {"clientConfig": {"url": closed_port_url()}, "conversionReviewVersions": ["v1"]}
    api.patch(crd, {"spec": {"conversion": {"strategy": "Webhook", "webhook": hook}}})
    stack.callback(api.patch, crd, {"spec": {"conversion": {"strategy": "None", "webhook": None}}})

    def cannot_be_converted():
        try:
            api.get(gadget | {"apiVersion": "converted.example.com/v2"})
        except ApiError:
            return True

    eventually(cannot_be_converted)
    return Wait(gadget, "conversion webhook of CRD gadgets", (f"--finalizer={OTHER}",))


def its_namespace_was_finalized_by_force(api, stack):
    doomed = api.create("Namespace", "doomed")
    database = held_by(api, "Database", "db", namespace="doomed")
    forced = api.delete(doomed)
    forced["spec"]["finalizers"], forced["metadata"]["resourceVersion"] = [], ""
    api.request("PUT", f"{api.path(doomed)}/finalize", forced)
    refused(api, database, "not found", "UPDATE")
    return Wait(database, "kubectl create namespace doomed", naming(OTHER))


def a_policy_is_gone(api, stack):
    api.delete(shop := api.create("Shop", "a", finalizers=["teardown.dev/old"]))
    return Wait(shop, "policy old, which does not exist", naming("teardown.dev/old"))


def a_step_waits_for_kube_system(api, stack):
    system = {"apiVersion": "v1", "kind": "Namespace", "name": "kube-system"}
    api.policy({"subject": SHOP, "steps": [{"name": "drain", "waitFor": {"objects": [system]}}]})
    api.delete(shop := api.guarded(api.create("Shop", "a")))
    api.held(shop, "WaitingForObjects")
    says = "leave Namespace kube-system in place"
    return Wait(shop, says, naming("teardown.dev/test"), never_says="kubectl delete")


def a_job_cannot_start_in_a_terminating_namespace(api, stack):
    template = {"spec": {"containers": CONTAINERS}}
    api.policy(shops(steps=[{"name": "bill", "job": {"spec": {"template": template}}}]))
    doomed = api.create("Namespace", "doomed")
    shop = api.guarded(api.create("Shop", "a", namespace="doomed"))
    api.delete(doomed)
    api.delete(shop)
    api.held(shop, "JobFailed")
    return Wait(shop, "set job.namespace", naming("teardown.dev/test"), never_says="Job's log")


def a_dead_webhook_stops_a_step(api, stack):
    api.policy(shops())
    shop, database = shop_with_database(api)
    dead_webhook(api, database, "DELETE")
    api.delete(shop)
    api.held(shop, "Unreachable")
    return Wait(shop, "so databases.example.com cannot be deleted", ())


def a_limit_is_exceeded(api, stack):
    api.policy(shops(limits={"objects": 1}))
    shop, _ = shop_with_database(api)
    api.create("Database", "second", labels={"shop": "a"})
    api.delete(shop)
    api.held(shop, "LimitExceeded")
    return Wait(shop, "teardown approve", ())


def a_paused_policy_waits_for_an_idle_object(api, stack):
    spec = shops(steps=[{"name": "drain", "waitFor": {"objects": [DATABASES]}}])
    api.policy(spec)
    shop, _ = shop_with_database(api)
    api.policy(spec | {"paused": True})
    api.delete(shop)
    api.held(shop, "Paused")
    return Wait(shop, "Policy test is paused", ())


# Between them, these lists print and perform each sort of remedy.
BY_PRINTED_COMMANDS = [
    two_foreign_finalizers,
    a_live_webhook_denies_pod_updates,
    a_cluster_role_blocks_its_namespaced_owner,
    a_foreign_entry_in_a_namespaces_spec,
    a_deployment_mounts_a_claim,
    a_dead_conversion_webhook,
    its_namespace_was_finalized_by_force,
    a_step_waits_for_kube_system,
    a_paused_policy_waits_for_an_idle_object,
    a_limit_is_exceeded,
]
BY_FIX = [
    an_admission_policy_denies_updates,
    a_pods_node_is_gone,
    a_user_has_steps_of_its_own,
    a_mutating_webhook_makes_updates_invalid,
    a_dead_webhook_stops_a_step,
    a_dead_webhook_on_everything,
    a_cluster_role_blocks_its_namespaced_owner,
    an_attachment_holds_a_volume,
    a_deployment_mounts_a_claim,
    a_finished_pod_mounts_a_claim,
    a_dead_api_service_holds_a_namespace,
    its_namespace_was_finalized_by_force,
    a_policy_is_gone,
    a_job_cannot_start_in_a_terminating_namespace,
    a_limit_is_exceeded,
]
NEED_A_CONTROLLER = [
    a_user_has_steps_of_its_own,
    a_dead_webhook_stops_a_step,
    a_step_waits_for_kube_system,
    a_job_cannot_start_in_a_terminating_namespace,
    a_limit_is_exceeded,
    a_paused_policy_waits_for_an_idle_object,
]
# These only show something, or open an editor.
READS = {"describe", "edit", "get", "logs", "plan"}


@pytest.mark.parametrize(
    ("stage", "way"),
    [(stage, "printed") for stage in BY_PRINTED_COMMANDS] + [(stage, "fix") for stage in BY_FIX],
)
def test_the_wait_is_explained_and_ends(api, start_controller, teardown, kubectl, stage, way):
    if stage in NEED_A_CONTROLLER:
        start_controller()
    programs = {"kubectl": kubectl, "teardown": teardown}
    with ExitStack() as stack:
        wait = stage(api, stack)
        output = teardown("why", *target(wait.obj)).stdout
        assert wait.says in output
        assert wait.never_says not in output

        if way == "fix":
            result = teardown("fix", *target(wait.obj), *wait.fix, stdin="y\n" * 5)
            assert result.returncode == 0, result.stdout + result.stderr
            assert not api.exists(wait.obj)
        else:
            done = []

            def follow_the_advice():
                """Ending one wait may bring the next to light, so it asks again."""
                result = teardown("why", *target(wait.obj))
                for program, *words in printed_commands(result.stdout):
                    if words[0] not in READS and words not in done:
                        ran = programs[program](*words, stdin="y\n")
                        assert ran.returncode == 0, (words, ran.stdout, ran.stderr)
                        done.append(words)
                return "does not exist" in result.stderr

            eventually(follow_the_advice)
    for obj in wait.spared:
        assert way == "printed" or "teardown.dev/exception" not in str(api.get(obj))
        assert "deletionTimestamp" not in api.get(obj)["metadata"]

"""What the tests of guests, freezes, Jobs and requests have in common."""

import base64

from tests.harness import ALL, ApiError, eventually

REQUESTED, FINISHED = "teardown.dev/requested", "teardown.dev/finished"
SHOP = {"apiVersion": "example.com/v1", "kind": "Shop"}
DATABASE = {"apiVersion": "example.com/v1", "kind": "Database"}
GUEST = {"guest": {"kubeconfigSecret": {"name": "${subject.metadata.name}-kubeconfig"}}}
CONTAINERS = [{"name": "main", "image": "example.com/none"}]
JOB_SPEC = {"template": {"spec": {"containers": CONTAINERS, "restartPolicy": "Never"}}}
CLAIM_SPEC = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
CLOUD = "example.com/cloud"
"""A finalizer that stands for a cloud controller's."""
EMPTY = {"name": "databases", "delete": {"objects": [DATABASE | {"all": True}]}}
WAIT = {
    "name": "wait",
    "waitFor": {"objects": [{"apiVersion": "example.com/v1", "kind": "Order", "all": True}]},
}
"""A step that holds its subject for as long as there is an Order."""


def policy(api, *steps, name="test", wait=True, **spec):
    return api.policy({"subject": SHOP, "steps": list(steps), **spec}, name, wait=wait)


def shop(api, name="shop", **fields):
    return api.guarded(api.create("Shop", name, **fields))


def uid(obj):
    return obj["metadata"]["uid"]


def annotations(obj):
    return obj["metadata"].get("annotations", {})


def request(api, subject):
    return api.annotate(subject, {REQUESTED: uid(subject)})


def call_off(api, subject):
    return api.annotate(subject, {REQUESTED: None})


def encoded(kubeconfig):
    content = kubeconfig if isinstance(kubeconfig, bytes) else kubeconfig.read_bytes()
    return base64.b64encode(content).decode()


def kubeconfig_secret(api, kubeconfig, name="shop-kubeconfig", key="kubeconfig", **fields):
    return api.create("Secret", name, data={key: encoded(kubeconfig)}, **fields)


def refusal(action, *args, **options):
    """The server's reason for refusing, or None if it did not."""
    try:
        action(*args, **options)
    except ApiError as error:
        if error.status != 403:
            raise
        return error.message
    return None


def creation_refusal(api, kind, name="new", namespace=None, metadata=None, **fields):
    """Asks with a dry run, so that nothing is made."""
    resource = api.resource(kind)
    doc = {"apiVersion": resource.api_version, "kind": resource.kind, **fields}
    doc["metadata"] = {"name": name, **(metadata or {})}
    path = api.path(kind, None, namespace)
    return refusal(api.request, "POST", path, doc, query={"dryRun": "All"})


def deletion_refusal(api, obj):
    return refusal(api.delete, obj, dryRun=["All"])


def freezes(api):
    """The names of the freezes' policies and bindings."""
    kinds = "ValidatingAdmissionPolicy", "ValidatingAdmissionPolicyBinding"
    return [name for kind in kinds for name in api.names(kind) if ".freeze." in name]


def thawed(api, kind, **fields):
    eventually(
        lambda: not freezes(api) and not creation_refusal(api, kind, **fields), "the freeze to end"
    )


def steps(record):
    return {each["name"]: each for each in record["status"].get("steps", [])}


def reaches(api, subject, policy=None, **states):
    """Waits until the record shows these steps in these states, and returns all of its steps."""

    def check():
        record = api.record(subject, policy=policy)
        assert record, "no record"
        found = steps(record)
        for name, state in states.items():
            assert found[name.replace("_", "-")]["state"] == state, record["status"]
        return found

    return eventually(check, f"the steps to be {states}")


def the_job(api, other_than=None):
    def check():
        jobs = [j for j in api.list("Job", ALL) if not other_than or uid(j) != uid(other_than)]
        assert len(jobs) == 1, [each["metadata"]["name"] for each in jobs]
        return jobs[0]

    return eventually(check, "one Job")


def end_job(api, job, phase="Succeeded"):
    """Plays the kubelet. The real Job controller does the rest."""
    labels = {"batch.kubernetes.io/controller-uid": uid(job)}
    (pod,) = eventually(lambda: api.list("Pod", ALL, labels=labels), "the Job's Pod")
    api.patch_status(pod, {"phase": phase})
    return pod

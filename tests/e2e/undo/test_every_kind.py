"""What the server adds to an object at its creation must not keep that object from coming back."""

import json
from contextlib import closing
from functools import partial
from pathlib import Path

import pytest
import yaml

from controller.graph.kinds import is_builtin
from controller.sandbox import ControlPlane
from controller.sandbox.plane import CONTROLLERS
from tests.harness import Api, eventually, finalizers
from tests.harness.client import DISCOVERY, ApiError
from tests.harness.objects import unique
from tests.harness.processes import TEARDOWN, run
from tests.support.comparing import delete, essence, restore
from tests.support.props import CONTAINERS

# Events are not saved, and a signing request is skipped, as test_planner.py shows.
NOT_RESTORED = {"Event", "CertificateSigningRequest"}
# The server fills these in from a cache, which has a new default class only a moment later.
DEFAULT_CLASS_FIELDS = {"Ingress": "ingressClassName", "PersistentVolumeClaim": "storageClassName"}


def creatable_kinds(api):
    return {
        (f"{name}/{version['version']}".lstrip("/"), resource["responseKind"]["kind"])
        for root in ("/api", "/apis")
        for group in api.request("GET", root, headers={"Accept": DISCOVERY})["items"]
        if is_builtin(name := group["metadata"].get("name", ""))
        for version in group["versions"]
        for resource in version["resources"]
        if {"create", "delete"} <= set(resource["verbs"])
    }


def create(api, document):
    if field := DEFAULT_CLASS_FIELDS.get(document["kind"]):
        path, dry_run = api.path(document["kind"]), {"dryRun": "All"}
        eventually(lambda: api.request("POST", path, document, query=dry_run)["spec"][field])
    api.create_doc(document)
    if document["kind"] == "ServiceCIDR":
        api.until(document, finalizers, what="get its controller's finalizer")


def comparable(api, obj):
    """A Job's selector has its own UID, and a volume's claimRef has the claim's."""
    found, uid = essence(api, obj), api.get(obj)["metadata"]["uid"]
    if reference := found.get("spec", {}).get("claimRef"):
        assert reference.pop("uid") == api.get("PersistentVolumeClaim", "data")["metadata"]["uid"]
        del reference["resourceVersion"]
    return json.loads(json.dumps(found).replace(uid, "its own UID"))


@pytest.mark.server
def test_one_object_of_every_built_in_kind_comes_back_as_it_was(tmp_path):
    controllers = (
        *CONTROLLERS,
        "persistentvolume-binder",
        "resourcequota",
        "service-cidr-controller",
    )
    with ControlPlane(controllers=controllers) as plane, closing(Api(plane)) as api:
        teardown, served = partial(run, TEARDOWN, plane, timeout=180), creatable_kinds(api)
        listed = yaml.safe_load((Path(__file__).parent / "every-kind.yaml").read_text())
        wanted = [each for each in listed if (each["apiVersion"], each["kind"]) in served]
        assert {kind for _, kind in served} - {each["kind"] for each in wanted} == NOT_RESTORED
        api.namespace = "all"
        for each in wanted:
            if api.resource(each["kind"]).namespaced:
                each["metadata"]["namespace"] = api.namespace
            create(api, each)
        api.until("PersistentVolumeClaim", "data", lambda c: c["status"]["phase"] == "Bound")
        originals = [comparable(api, each) for each in wanted]
        for each in wanted:
            if each["kind"] == "VolumeAttributesClass":  # Its controller does not run here.
                api.drop_finalizer(each)
        # An ephemeral container can be added to a Pod, but no Pod can be created with one.
        debugger = {"spec": {"ephemeralContainers": [{"name": "debug", "image": "none"}]}}
        as_merge = {"Content-Type": "application/merge-patch+json"}
        path = api.path("Pod", "bare", api.namespace)
        api.request("PATCH", f"{path}/ephemeralcontainers", debugger, headers=as_merge)
        (file := tmp_path / "all.yaml").write_text(yaml.safe_dump_all(wanted))

        delete(teardown, "-f", file, "--keep-volumes", "--allow", "all")
        assert not any(map(api.exists, wanted))
        outcome = restore(teardown, "--last")

        assert outcome["skipped"] == outcome["lost"] == {}
        assert {f"{e['kind']} {e['metadata']['name']}" for e in wanted} <= set(outcome["created"])

        def is_as_it_was():
            pairs = zip((comparable(api, each) for each in wanted), originals, strict=True)
            differing = [pair for pair in pairs if pair[0] != pair[1]]
            assert not differing, json.dumps(differing)
            return True

        eventually(is_as_it_was, "the objects to equal their originals")
        api.made.clear()  # The whole control plane goes.


def test_a_pod_waits_only_for_a_priority_class_that_was_restored_with_it(api, teardown, proxy):
    name = unique("class")
    pod = {"spec": {"priorityClassName": name, "containers": CONTAINERS}}

    def is_admitted():
        try:
            return api.create("Pod", "bare", **pod)
        except ApiError:
            return False

    with pytest.raises(ApiError, match="PriorityClass") as refusal:
        api.create("Pod", "bare", **pod)
    api.create("PriorityClass", name, value=1)
    eventually(is_admitted)
    delete(teardown, "pod/bare", f"priorityclass/{name}", "-n", api.namespace)
    lagging_cache = {"message": refusal.value.message, "method": "POST", "path": "/pods$"}
    last = "--last", "--kubeconfig", proxy.kubeconfig

    with proxy.fail(403, times=2, **lagging_cache) as refused:
        assert set(restore(teardown, *last)["created"]) == {f"PriorityClass {name}", "Pod bare"}
        assert len(refused.hits) == 2
    api.made.append(api.get("PriorityClass", name))

    delete(teardown, "pod/bare", "-n", api.namespace)
    with proxy.fail(403, **lagging_cache) as refused:
        assert name in restore(teardown, *last, code=1)["failed"]["Pod bare"]
        assert len(refused.hits) == 1

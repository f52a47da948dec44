"""Installs a real product's manifests on a control plane of its own, with a user's objects.

No image runs here, so a thread plays the kubelet and the product's operator.
"""

import threading
from contextlib import closing, contextmanager, suppress
from functools import partial

import yaml

from controller.sandbox import ControlPlane
from controller.sandbox.plane import CONTROLLERS
from tests.harness import ALL, Api, ApiError, condition, eventually, finalizers
from tests.harness.client import DISCOVERY
from tests.harness.kinds import CRD, LOADER
from tests.unit.graph.test_products import DATA, MANIFESTS, NAMESPACES

MORE_CONTROLLERS = "endpoint", "endpointslice", "root-ca-cert-publisher", "persistentvolume-binder"
PRUNES = "resources-finalizer.argocd.argoproj.io"
SERVICE_NAME = "kubernetes.io/service-name"
# Kubernetes writes these by itself, at any time.
BOOKKEEPING = {"Event", "Lease", "IPAddress", "APIService", "ComponentStatus"}


def manifest(product):
    return MANIFESTS / f"{product}.yaml"


def name(obj):
    """As a plan names an object. It takes an object of a plan too."""
    meta = obj.get("metadata", obj)
    return f"{obj['kind']} {'/'.join(filter(None, (meta.get('namespace'), meta['name'])))}"


@contextmanager
def installed(product):
    documents = [*filter(None, yaml.load_all(manifest(product).read_text(), LOADER))]
    crds = [each for each in documents if each["kind"] == CRD]
    documents += yaml.safe_load((DATA / "beside.yaml").read_text())[product]
    with (
        ControlPlane(crds=crds, controllers=(*CONTROLLERS, *MORE_CONTROLLERS)) as plane,
        closing(Api(plane)) as api,
    ):
        for crd in crds:
            api.settle_crd(crd)
        api.namespace = NAMESPACES.get(product, "shop")
        needed = {each["metadata"].get("namespace", api.namespace) for each in documents}
        brought = {each["metadata"]["name"] for each in documents if each["kind"] == "Namespace"}
        for namespace in needed - brought - set(api.names("Namespace")):
            api.new_namespace(namespace)
            eventually(partial(api.get, "ServiceAccount", "default", namespace))
        for document in documents:
            if document["kind"] != CRD and not api.exists(document):
                create(api, document)
        yield api


def create(api, document):
    meta = document["metadata"]
    for owner in meta.get("ownerReferences", ()):
        owner["uid"] = api.get(owner["kind"], owner["name"], meta["namespace"])["metadata"]["uid"]
    # Nothing could answer a webhook, so it is asked about no object.
    for webhook in document.get("webhooks", ()):
        webhook["objectSelector"] = {"matchLabels": {"example.com/asked": "never"}}
    document.pop("status", None)
    return api.create_doc(document)


def start_pods(api):
    """Returns once each workload is ready, each Job has finished and each claim is bound."""

    def have_started():
        for pod in api.list("Pod", ALL):
            if pod["status"]["phase"] == "Pending":
                ready = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
                is_of_job = "job-name" in pod["metadata"].get("labels", {})
                api.patch_status(pod, {"phase": "Succeeded"} if is_of_job else ready)
        for each in (*api.list("Deployment", ALL), *api.list("StatefulSet", ALL)):
            assert each["status"].get("readyReplicas") == each["spec"]["replicas"], name(each)
        for job in api.list("Job", ALL):
            assert condition(job, "Complete"), name(job)
        for claim in api.list("PersistentVolumeClaim", ALL):
            assert claim["status"]["phase"] == "Bound", name(claim)
        for service in api.list("Service", ALL):
            namespace, own = service["metadata"]["namespace"], service["metadata"]["name"]
            if service["spec"].get("selector"):
                assert api.exists("Endpoints", own, namespace), name(service)
                assert api.list("EndpointSlice", namespace, labels={SERVICE_NAME: own})
        return True

    eventually(have_started, "the workloads to start")
    for each in api.list("DaemonSet", ALL):
        counts = "desiredNumberScheduled", "currentNumberScheduled", "numberReady"
        api.patch_status(each, dict.fromkeys(counts, 1))


def census(api):
    """The name of every object in the cluster, by UID."""
    only_metadata = "application/json;g=meta.k8s.io;v=v1;as=PartialObjectMetadataList"
    found = {}
    for root in ("/api", "/apis"):
        for group in api.request("GET", root, headers={"Accept": DISCOVERY})["items"]:
            version = group["versions"][0]
            path = "/".join(filter(None, (root, group["metadata"].get("name"), version["version"])))
            for each in version.get("resources", ()):
                kind = each["responseKind"]["kind"]
                if "list" in each["verbs"] and kind not in BOOKKEEPING:
                    found |= {
                        obj["metadata"]["uid"]: name(obj | {"kind": kind})
                        for obj in _listed(api, f"{path}/{each['resource']}", only_metadata)
                    }
    return found


def _listed(api, path, accept):
    try:
        return api.request("GET", path, headers={"Accept": accept}).get("items") or ()
    except ApiError as error:
        if error.status != 404:  # Discovery still has the kind of a CRD that has just gone.
            raise
        return ()


@contextmanager
def operating(api, *operators):
    """Calls each operator over and over. An object may go at any time, and so may its kind."""
    stop, errors = threading.Event(), []

    def work():
        while not stop.wait(0.2):
            for operator in operators:
                try:
                    operator(api)
                except ApiError as error:
                    if error.status not in (404, 409):
                        errors.append(error)

    thread = threading.Thread(target=work)
    thread.start()
    try:
        yield
    finally:
        stop.set()
        thread.join()
    assert errors == []


def argo_cd(api):
    if api.exists("StatefulSet", "argocd-application-controller", "argocd"):
        for application in _held_by(PRUNES, api.list("Application", ALL)):
            for each in application["status"]["resources"]:
                with suppress(ApiError):
                    api.delete(each["kind"], each["name"], each["namespace"])
            api.drop_finalizer(application, PRUNES)


def longhorn(api):
    """Its manager removes finalizers. To delete a disk, the CSI plugin has to be there too."""
    if api.exists("DaemonSet", "longhorn-manager", "longhorn-system"):
        longhorn_finalizers(api)
        if api.exists("DaemonSet", "longhorn-csi-plugin", "longhorn-system"):
            for volume in api.list("PersistentVolume"):
                if volume["status"]["phase"] == "Released":
                    api.delete(volume)


def longhorn_finalizers(api):
    for volume in _held_by("longhorn.io", api.list("Volume", ALL)):
        api.drop_finalizer(volume, "longhorn.io")


def _held_by(finalizer, objects):
    return [
        o for o in objects if "deletionTimestamp" in o["metadata"] and finalizer in finalizers(o)
    ]

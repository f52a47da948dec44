"""Puts a plane back as the session found it, so that no test can disturb the next."""

from base64 import b64decode, b64encode
from contextlib import contextmanager

from controller.sandbox import etcd
from tests.harness.client import ApiError
from tests.harness.kinds import CRD
from tests.harness.objects import ALL, describe, unique
from tests.harness.waiting import eventually
from tests.harness.witness import Witness

SENTINEL = "clean-up-sentinel"
_ADD_DATA = {"expression": '[JSONPatch{op: "add", path: "/data", value: {"a": "b"}}]'}
# For each kind of admission rule: the spec of one whose effect shows, and that of its binding.
SENTINELS = {
    "ValidatingAdmissionPolicy": (
        {"validations": [{"expression": "false"}]},
        {"validationActions": ["Deny"]},
    ),
    "MutatingAdmissionPolicy": (
        {
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": _ADD_DATA}],
            "reinvocationPolicy": "Never",
        },
        {},
    ),
}
# Swept after the rules, whoever made them: the controller, kubectl or the controller manager.
# Whatever can refuse a request comes first, and owners come before what they would make again.
SWEPT = (
    "ValidatingWebhookConfiguration",
    "MutatingWebhookConfiguration",
    "APIService",
    "Deployment",
    "StatefulSet",
    "ReplicaSet",
    "Job",
    "Pod",
    "ConfigMap",
    "Secret",
    "Service",
    "Lease",
    "PersistentVolumeClaim",
    "PersistentVolume",
    "RoleBinding",
    "Role",
    "ClusterRoleBinding",
    "ClusterRole",
    "ServiceAccount",
    "Event",
)
_WORKLOADS, _MADE_BY_WORKLOADS = (
    {"Deployment", "StatefulSet", "ReplicaSet", "Job"},
    ("ReplicaSet", "Pod", "PersistentVolumeClaim"),
)
SYSTEM_NAMESPACES = {"kube-system", "kube-public", "kube-node-lease"}
AUTOMANAGED = "kube-aggregator.kubernetes.io/automanaged"


class Cleaner:
    def __init__(self, api, *, has_etcd=True):
        self._api = api
        self._revision = int(self._stored(0)["header"]["revision"]) if has_etcd else None
        rules = [kind for kind in SENTINELS if api.serves(kind)]
        self._swept = (*(name for kind in rules for name in (f"{kind}Binding", kind)), *SWEPT)
        self._baseline = {
            obj["metadata"]["uid"]
            for kind in (*self._swept, CRD, "Namespace")
            for obj in api.list(kind, ALL)
        }
        # A rule may have come and gone within a test, and still be in force.
        self._rules, self._changes_seen = Witness(api, *rules), 0

    def close(self):
        self._rules.close()

    def clean(self, made):
        # A deleted admission rule goes on refusing for a moment, so failures are tried again.
        def attempt():
            try:
                self._clean(made)
            except ApiError as error:
                raise AssertionError(str(error)) from error
            return True

        eventually(attempt, "the clean-up after the test")
        changes = [each for each in self._rules.history() if SENTINEL not in each.name]
        for kind in {each.obj["kind"] for each in changes[self._changes_seen :]}:
            self._outlast_deleted_rules(kind)
        self._changes_seen = len(changes)

    def _outlast_deleted_rules(self, kind):
        """Once a new rule is in force, those that were deleted before it no longer are."""
        api, name = self._api, unique(SENTINEL)
        match = {"apiGroups": [""], "apiVersions": ["v1"], "resources": ["configmaps"]}
        match |= {"operations": ["CREATE"], "resourceNames": [name]}
        spec, binding = SENTINELS[kind]
        made = [
            api.create(kind, name, spec=spec | {"matchConstraints": {"resourceRules": [match]}}),
            api.create(f"{kind}Binding", name, spec=binding | {"policyName": name}),
        ]

        def is_in_force():
            path, probe = api.path("ConfigMap", None, "kube-system"), {"metadata": {"name": name}}
            try:
                return "data" in api.request("POST", path, probe, query={"dryRun": "All"})
            except ApiError as error:
                return f"with binding '{name}'" in error.message

        eventually(is_in_force, "the deleted admission rules to lapse")
        for each in made:
            self._remove(api.path(each))

    def _clean(self, made):
        api = self._api
        swept = self._sweep(self._swept)
        crds = api.list(CRD)
        for crd in crds:
            self._empty(crd)
        for path in made:
            self._remove(path)
        for crd in self._new(CRD, among=crds):
            with _unless_gone():
                api.delete(crd)
            api.gone(crd)
        namespaces = self._new("Namespace")
        for namespace in namespaces:
            if "deletionTimestamp" not in namespace["metadata"]:
                with _unless_gone():
                    api.delete(namespace)
        if swept & _WORKLOADS:
            # Their controllers may have made more, until the Namespaces began to refuse that.
            self._sweep(_MADE_BY_WORKLOADS)
        for namespace in namespaces:
            self._remove_namespace(namespace)

    def _sweep(self, kinds):
        """Returns the kinds of which it found any."""
        found, worth_listing = set(), self._created(kinds)
        for kind in kinds:
            if kind in worth_listing and (new := self._new(kind)):
                for obj in new:
                    self._remove(self._api.path(obj))
                found.add(kind)
                worth_listing = self._created(kinds)
        return found

    def _created(self, kinds):
        """Those that may have new objects. One request to etcd saves a list of each other kind."""
        if self._revision is None:
            return kinds
        entries = self._stored(self._revision).get("kvs", [])
        keys = [b64decode(each["key"]).decode() for each in entries]
        # A key is /registry/PLURAL/... or /registry/GROUP/PLURAL/...
        plurals = {part for key in keys for part in key.split("/")[2:4]}
        return [kind for kind in kinds if self._api.resource(kind).plural in plurals]

    def _stored(self, after_revision):
        first, end = (b64encode(key).decode() for key in (b"/registry/", b"/registry0"))
        query = {"key": first, "range_end": end, "min_create_revision": after_revision + 1}
        return etcd.call(self._api.plane.directory, "range", query | {"keys_only": True})

    def _new(self, kind, among=None):
        return [
            obj
            for obj in among or self._api.list(kind, ALL)
            if obj["metadata"]["uid"] not in self._baseline
            and obj["metadata"].get("namespace") not in SYSTEM_NAMESPACES
            and AUTOMANAGED not in obj["metadata"].get("labels", {})
            and (kind, obj["metadata"]["name"]) != ("ServiceAccount", "default")
        ]

    def _empty(self, crd):
        spec = crd["spec"]
        for version in [v["name"] for v in spec["versions"] if v["served"]][:1]:
            root, plural = f"/apis/{spec['group']}/{version}", spec["names"]["plural"]
            with _unless_gone():
                for obj in self._api.request("GET", f"{root}/{plural}")["items"]:
                    namespace = obj["metadata"].get("namespace")
                    scope = f"{root}/namespaces/{namespace}" if namespace else root
                    self._remove(f"{scope}/{plural}/{obj['metadata']['name']}")

    def _remove(self, path):
        with _unless_gone():
            options = {"propagationPolicy": "Background", "gracePeriodSeconds": 0}
            if self._api.request("DELETE", path, options)["metadata"].get("finalizers"):
                self._api.request("PATCH", path, {"metadata": {"finalizers": None}})

    def _remove_namespace(self, namespace):
        """Frees the name at once; the namespace controller would take seconds, and much CPU."""
        api, name = self._api, namespace["metadata"]["name"]
        with _unless_gone():
            live = api.request("GET", api.path(namespace))
            live["spec"]["finalizers"] = live["metadata"]["finalizers"] = []
            api.request("PUT", f"{api.path(namespace)}/finalize", live)
        self._remove(api.path("ServiceAccount", "default", name))
        assert not api.exists(namespace), f"{describe(namespace)} is still there"


def unswept(api):
    """The paths of what `api` made that the sweep would not find."""
    return [
        api.path(obj)
        for obj in api.made
        if obj["metadata"].get("namespace") in SYSTEM_NAMESPACES
        or (obj["kind"] not in (*SWEPT, CRD, "Namespace") and not _custom(obj))
    ]


def _custom(obj):
    group = obj["apiVersion"].rpartition("/")[0]
    return "." in group and not group.endswith(".k8s.io")


@contextmanager
def _unless_gone():
    try:
        yield
    except ApiError as error:
        if error.status != 404:
            raise

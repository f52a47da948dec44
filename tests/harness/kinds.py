"""Custom kinds for tests: our own, and the operators' as stand-ins or as their real CRDs."""

from pathlib import Path

import pytest
import yaml

from tests.harness.client import ApiError
from tests.harness.objects import Objects, condition
from tests.harness.waiting import eventually

ROOT = Path(__file__).parents[2]
REAL_CRDS = ROOT.parent / "shared" / "crds"
LOADER = getattr(yaml, "CSafeLoader", yaml.SafeLoader)  # some real CRDs are very large
CRD = "CustomResourceDefinition"
# kind: (apiVersion, namespaced, short names)
OPERATOR_KINDS = {
    "ClusterServiceVersion": ("operators.coreos.com/v1alpha1", True, ["csv"]),
    "InstallPlan": ("operators.coreos.com/v1alpha1", True, ["ip"]),
    "HostedCluster": ("hypershift.openshift.io/v1beta1", True, ["hc"]),
    "Config": ("imageregistry.operator.openshift.io/v1", False, []),
    "IngressController": ("operator.openshift.io/v1", True, []),
    "KfDef": ("kfdef.apps.kubeflow.org/v1", True, []),
    "ServiceMeshControlPlane": ("maistra.io/v2", True, ["smcp"]),
    "OAuthClient": ("oauth.openshift.io/v1", False, []),
    "RemoteKubernetesCluster": ("scylla.scylladb.com/v1alpha1", False, []),
    "ScyllaDBCluster": ("scylla.scylladb.com/v1alpha1", True, []),
    "RootSync": ("configsync.gke.io/v1beta1", True, []),
    "RepoSync": ("configsync.gke.io/v1beta1", True, []),
    "ResourceGroup": ("kpt.dev/v1alpha1", True, []),
}


def definition(
    kind,
    *,
    group="example.com",
    version="v1",
    namespaced=True,
    status=False,
    plural=None,
    short_names=(),
    schema=None,
):
    plural = plural or f"{kind.lower()}s"
    schema = schema or {"type": "object", "x-kubernetes-preserve-unknown-fields": True}
    served = {
        "name": version,
        "served": True,
        "storage": True,
        "schema": {"openAPIV3Schema": schema},
        "subresources": {"status": {}} if status else {},
    }
    return {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": CRD,
        "metadata": {"name": f"{plural}.{group}"},
        "spec": {
            "group": group,
            "names": {"kind": kind, "plural": plural, "shortNames": list(short_names)},
            "scope": "Namespaced" if namespaced else "Cluster",
            "versions": [served],
        },
    }


TEST_CRDS = [
    definition("Shop", status=True),
    definition("Order"),
    definition("Database"),
    definition("Gateway"),
    definition("Region", namespaced=False, status=True),
]


class Kinds(Objects):
    def install_crd(self, kind, **options):
        """Installs a CRD, given whole or by kind, for this test alone.

        The garbage collector takes up to 30 s to notice it: test ownership on the session's kinds.
        """
        doc = kind if isinstance(kind, dict) else definition(kind, **options)
        crd = self.create_doc({key: value for key, value in doc.items() if key != "status"})
        self.settle_crd(crd)
        return crd

    def settle_crd(self, crd):
        """Waits until the kind is served, and spares it the 2 s delay on creates of a new kind."""
        live = self.until(crd, lambda c: condition(c, "Established").get("status") == "True")
        conditions = live["status"]["conditions"]
        aged = [{**entry, "lastTransitionTime": "2020-01-01T00:00:00Z"} for entry in conditions]
        self.patch_status(crd, {"conditions": aged})
        name = f"{crd['spec']['names']['kind']}.{crd['spec']['group']}"
        self._resources.pop((name, None), None)
        eventually(lambda: self.resource(name))

    def remove_crd(self, crd):
        self.delete(crd)
        self.gone(crd)

    def operator_crd(self, kind, real=False):
        """A schemaless stand-in; or with `real`, the operator's own CRD if it has one."""
        api_version, namespaced, short_names = OPERATOR_KINDS[kind]
        group, version = api_version.split("/")
        if real and kind != "OAuthClient":  # built into OpenShift, so it has no CRD
            (file,) = REAL_CRDS.glob(f"*{kind.lower()}s.yaml")
            (doc,) = filter(None, yaml.load_all(file.read_text(), LOADER))
            try:
                return self.install_crd(doc)
            except ApiError as error:
                if "undeclared reference to" not in error.message:
                    raise
            pytest.skip(f"the rules of the real {kind} CRD need a newer Kubernetes")
        return self.install_crd(
            kind,
            group=group,
            version=version,
            namespaced=namespaced,
            status=True,
            short_names=short_names,
        )

"""Workloads, operators and volumes for an object graph in memory."""

from controller.graph.cascade import DeleteRequest, cascade
from tests.harness import rule
from tests.unit.graph.building import item, obj


def deleting(graph, *layers, propagation="Background"):
    """Each layer is one object, or a list of them."""
    requests = [
        DeleteRequest(item(each), propagation, (number,))
        for number, layer in enumerate(layers)
        for each in (layer if isinstance(layer, list) else [layer])
    ]
    return cascade(graph, requests)


def workload(name, *, namespace="shop", replicas=1, container=None, kind="Deployment", **pod):
    containers = [{"name": "main", "image": f"r/{name}:1", **(container or {})}]
    template = {"metadata": {"labels": {"app": name}}, "spec": {"containers": containers, **pod}}
    spec = {"replicas": replicas, "template": template}
    return obj(kind, name, namespace=namespace, spec=spec, status={"readyReplicas": replicas})


def pods_of(deployment, node="one"):
    """Its ReplicaSet and its Pod."""
    meta, spec = deployment["metadata"], deployment["spec"]
    name, namespace, template = meta["name"], meta["namespace"], spec["template"]
    replicas = obj("ReplicaSet", f"{name}-1", namespace=namespace, owners=[deployment], spec=spec)
    pod = obj("Pod", f"{name}-1-a", namespace=namespace, owners=[replicas])
    pod["metadata"]["labels"] = template["metadata"]["labels"]
    return replicas, pod | {"spec": template["spec"] | {"nodeName": node}}


def granted(account, *rules, name=None, namespace="system"):
    """A ClusterRole and its binding."""
    name = name or account
    subjects = [{"kind": "ServiceAccount", "name": account, "namespace": namespace}]
    reference = {"kind": "ClusterRole", "name": name}
    binding = obj("ClusterRoleBinding", name, roleRef=reference, subjects=subjects)
    return obj("ClusterRole", name, rules=list(rules)), binding


def operator(name, *rules, **options):
    """The workload, its role and its binding. By default it operates Apps."""
    rules = rules or [rule("get update", "apps", "example.com")]
    deployment = workload(name, namespace="system", serviceAccountName=name, **options)
    return deployment, *granted(name, *rules)


def storage_driver():
    socket = {"name": "socket", "hostPath": {"path": "/var/lib/kubelet/plugins/disks.acme.io/"}}
    return operator("plugin", rule("update", "disks", "acme.io"), volumes=[socket])


def bound_claim(name="data", policy="Delete"):
    """The claim and its volume."""
    spec = {"volumeName": f"pv-{name}", "storageClassName": "fast"}
    volume = {
        "claimRef": {"namespace": "shop", "name": name},
        "csi": {"driver": "disks.acme.io"},
        "persistentVolumeReclaimPolicy": policy,
        "storageClassName": "fast",
    }
    claim = obj("PersistentVolumeClaim", name, spec=spec)
    return claim, obj("PersistentVolume", f"pv-{name}", spec=volume)


def mounting(claim="data"):
    return [{"name": "v", "persistentVolumeClaim": {"claimName": claim}}]


def webhook(service, namespace="shop", **options):
    hooks = [{"clientConfig": {"service": {"name": service, "namespace": namespace}}}]
    return obj("ValidatingWebhookConfiguration", "hook", webhooks=hooks, **options)

"""The table of what built-in kinds refer to."""

import copy
import random

import pytest

from controller.graph.builtin_references import (
    MAX_STATEFUL_SET_CLAIMS,
    references_in,
    referrer_kinds,
)
from controller.kube.objects import POD, SECRET, GroupKind

RBAC = "rbac.authorization.k8s.io"
POD_SPEC = {
    "serviceAccountName": "robot",
    "priorityClassName": "high",
    "imagePullSecrets": [{"name": "pull"}, {}, {"name": "parts/db"}],
    "initContainers": [{"envFrom": [{"configMapRef": {"name": "settings", "optional": True}}]}],
    "containers": [{"env": [{"valueFrom": {"secretKeyRef": {"name": "key"}}}] * 2}],
    "volumes": [
        {"persistentVolumeClaim": {"claimName": "data"}},
        {"projected": {"sources": None}},
        {"projected": {"sources": [{"secret": {"name": "projected"}}]}},
    ],
}
OF_POD = {
    *("ServiceAccount a/robot", "PriorityClass high", "Secret a/pull", "ConfigMap a/settings?"),
    *("Secret a/key", "PersistentVolumeClaim a/data", "Secret a/projected"),
}
TEMPLATE = {"template": {"spec": POD_SPEC}}
SERVICE = {"service": {"namespace": "b", "name": "hook"}}
CASES = [
    ("v1", "Pod", {"spec": POD_SPEC}, OF_POD),
    ("v1", "PodTemplate", TEMPLATE, OF_POD),
    ("v1", "ReplicationController", {"spec": TEMPLATE}, OF_POD),
    *(
        ("apps/v1", k, {"spec": TEMPLATE}, OF_POD)
        for k in ("Deployment", "ReplicaSet", "DaemonSet")
    ),
    ("batch/v1", "Job", {"spec": TEMPLATE}, OF_POD),
    ("batch/v1", "CronJob", {"spec": {"jobTemplate": {"spec": TEMPLATE}}}, OF_POD),
    (
        "apps/v1",
        "StatefulSet",
        {
            "spec": {
                **TEMPLATE,
                "serviceName": "peers",
                "ordinals": {"start": 3},
                "volumeClaimTemplates": [
                    {"metadata": {"name": "disk"}, "spec": {"storageClassName": "fast"}}
                ],
            }
        },
        {*OF_POD, "Service a/peers", "StorageClass fast", "PersistentVolumeClaim a/disk-x-3"},
    ),
    (
        "v1",
        "Pod",
        {"spec": {"volumes": [{"name": "tmp", "ephemeral": {"volumeClaimTemplate": {}}}]}},
        {"ServiceAccount a/default", "PersistentVolumeClaim a/x-tmp"},
    ),
    (
        "v1",
        "ServiceAccount",
        {"secrets": [{"name": "token"}], "imagePullSecrets": [{"name": "pull"}]},
        {"Secret a/token?", "Secret a/pull"},
    ),
    (
        "networking.k8s.io/v1",
        "Ingress",
        {
            "spec": {
                "ingressClassName": "edge",
                "tls": [{"secretName": "cert"}],
                "defaultBackend": {"resource": {"apiGroup": "x.io", "kind": "Site", "name": "s"}},
                "rules": [{"http": {"paths": [{"backend": {"service": {"name": "web"}}}]}}],
            }
        },
        {"IngressClass edge", "Secret a/cert", "Site a/s", "Service a/web"},
    ),
    (
        f"{RBAC}/v1",
        "RoleBinding",
        {
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": "view"},
            "subjects": [
                {"kind": "ServiceAccount", "name": "here"},
                {"kind": "ServiceAccount", "name": "there", "namespace": "b"},
                {"apiGroup": RBAC, "kind": "User", "name": "someone"},
            ],
        },
        {"ClusterRole view", "ServiceAccount a/here?", "ServiceAccount b/there?"},
    ),
    (
        "v1",
        "PersistentVolumeClaim",
        {"spec": {"volumeName": "pv", "storageClassName": ""}},
        {"PersistentVolume pv"},
    ),
    (
        "v1",
        "PersistentVolume",
        {
            "metadata": {"name": "x"},
            "spec": {
                "claimRef": {"namespace": "c", "name": "data"},
                "csi": {"nodeStageSecretRef": {"namespace": "b", "name": "stage"}},
                "azureFile": {"secretName": "share"},
            },
        },
        {"Secret b/stage", "Secret c/share"},
    ),
    (
        "storage.k8s.io/v1",
        "StorageClass",
        {
            "parameters": {
                "csi.storage.k8s.io/provisioner-secret-name": "admin",
                "csi.storage.k8s.io/provisioner-secret-namespace": "b",
                "csi.storage.k8s.io/node-stage-secret-name": "${pvc.name}",
                "csi.storage.k8s.io/node-stage-secret-namespace": "b",
            }
        },
        {"Secret b/admin"},
    ),
    (
        "autoscaling/v2",
        "HorizontalPodAutoscaler",
        {"spec": {"scaleTargetRef": {"apiVersion": "apps/v1", "kind": "Deployment", "name": "d"}}},
        {"Deployment a/d"},
    ),
    (
        "admissionregistration.k8s.io/v1",
        "ValidatingWebhookConfiguration",
        {"webhooks": [{"clientConfig": SERVICE}, {"clientConfig": {"url": "https://x"}}]},
        {"Service b/hook"},
    ),
    ("apiregistration.k8s.io/v1", "APIService", {"spec": SERVICE}, {"Service b/hook"}),
    (
        "apiextensions.k8s.io/v1",
        "CustomResourceDefinition",
        {"spec": {"conversion": {"webhook": {"clientConfig": SERVICE}}}},
        {"Service b/hook"},
    ),
    ("example.com/v1", "Pod", {"spec": POD_SPEC}, set()),
]


def named(body):
    return {"metadata": {"namespace": "a", "name": "x"}, **body}


@pytest.mark.parametrize(("api_version", "kind", "body", "expected"), CASES)
def test_what_each_kind_refers_to(api_version, kind, body, expected):
    kind = GroupKind.of(api_version, kind)
    found = references_in(kind, named(body))
    assert sorted(f"{each.target}{'?' * each.optional}" for each in found) == sorted(expected)
    for reference in found:
        assert kind in referrer_kinds(reference.target.group_kind)
        assert reference in references_in(kind, named(body), to=reference.target.group_kind)


def test_only_kinds_with_such_a_field_can_refer_to_a_kind():
    assert {kind.kind for kind in referrer_kinds(GroupKind(RBAC, "Role"))} == {"RoleBinding"}
    assert POD not in referrer_kinds(GroupKind("example.com", "Shop"))
    assert GroupKind("autoscaling", "HorizontalPodAutoscaler") not in referrer_kinds(SECRET)


def test_a_huge_replica_count_yields_a_bounded_number_of_claims():
    spec = {"replicas": 2**31 - 1, "volumeClaimTemplates": [{"metadata": {"name": "disk"}}]}
    found = references_in(GroupKind("apps", "StatefulSet"), named({"spec": spec}))
    assert len(found) == MAX_STATEFUL_SET_CLAIMS


def test_a_field_of_the_wrong_type_never_raises():
    rng = random.Random(1)
    for api_version, kind, body, _ in CASES * 40:
        node = document = copy.deepcopy(named(body))
        while True:
            key = rng.choice(list(node) if isinstance(node, dict) else range(len(node)))
            if not (node[key] and isinstance(node[key], dict | list)) or rng.random() < 0.25:
                break
            node = node[key]
        node[key] = rng.choice([None, 7, 1.5, True, "", "a/b", [], [[1]], [None], {}, {"name": 1}])
        for reference in references_in(GroupKind.of(api_version, kind), document):
            assert all(isinstance(part, str) for part in reference.target)
            assert reference.target.name
            assert "/" not in reference.target.name

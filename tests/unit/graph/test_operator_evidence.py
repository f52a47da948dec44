"""Which workload is taken for the operator of a kind or of a finalizer. No server is needed."""

import pytest

from controller.graph.relations.operates.evidence import OperatorQuestion as Question
from controller.graph.relations.operates.evidence import weigh
from controller.graph.relations.operates.rights import candidates
from controller.kube.objects import Resource
from tests.harness import rule
from tests.unit.graph.building import graph_of, obj
from tests.unit.graph.workloads import workload

WIDGETS = Resource("parts.acme.io", "v1", "Widget", "widgets", True)
SERVICES = Resource("", "v1", "Service", "services", True)
KOPF = "kopf.zalando.org/KopfFinalizerMarker"
ON_WIDGETS = rule("get patch", "widgets", "parts.acme.io")
ON_SERVICES = rule("update", "services")
EDIT = {"kubernetes.io/bootstrapping": "rbac-defaults"}
# For each workload: its role's rules, its role's labels, and the namespace of its binding.
CLUSTER = {
    "factory": ([ON_WIDGETS], {}, ""),
    "factory-of-one-team": ([ON_WIDGETS], {}, "team"),
    "dashboard": ([rule("get list", "widgets", "parts.acme.io")], {}, ""),
    "deployer": ([rule("*", "*", "*")], {}, ""),
    "pipeline": ([ON_WIDGETS, ON_SERVICES], EDIT, ""),
    "prod-backup-agent": ([], {}, ""),
    "balancer": ([ON_SERVICES, rule("get", "pools", "net.lb.dev")], {}, ""),
}


def chosen(question):
    objects = []
    for name, (rules, labels, namespace) in CLUSTER.items():
        container = {"name": "manager", "image": "r/x:1"}
        subjects = [{"kind": "ServiceAccount", "name": name, "namespace": "system"}]
        role = {"kind": "ClusterRole", "name": name}
        binding = "RoleBinding" if namespace else "ClusterRoleBinding"
        objects += (
            workload(name, namespace="system", serviceAccountName=name, container=container),
            obj("ClusterRole", name, labels=labels, rules=rules),
            obj(binding, name, namespace=namespace, roleRef=role, subjects=subjects),
        )
    found = candidates(graph_of(*objects)).values()
    weights = {each.item.meta.name: weigh(each, question).weight for each in found}
    return [name for name, weight in weights.items() if 0 < weight == max(weights.values())]


@pytest.mark.parametrize(
    ("question", "expected"),
    [
        (Question(WIDGETS), ["factory", "factory-of-one-team"]),
        (Question(WIDGETS, "other", KOPF, "kopf"), ["factory"]),
        (Question(WIDGETS, "other", "finalizers.acme.io", "manager"), ["factory"]),
        (Question(WIDGETS, "other", "acme.io/clean", "deployer"), ["factory"]),
        (Question(WIDGETS, "other", "saves.dev/copy", "backup-agent"), ["prod-backup-agent"]),
        (Question(WIDGETS, "other", "saves.dev/copy", "uninstalled-tool"), []),
        (Question(SERVICES, "other", "service.lb.dev/pool", "manager"), ["balancer"]),
        (Question(SERVICES, "other", "saves.dev/copy", "manager"), []),
        (Question(SERVICES), []),
    ],
)
def test_rights_and_names_point_to_the_operator_and_wildcards_do_not(question, expected):
    assert chosen(question) == expected

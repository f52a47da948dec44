"""What keeps `uninstall` from deleting its Namespace."""

from controller.ops.uninstall.marks import foreign_objects
from tests.unit.graph.building import item, obj

OURS = {"app.kubernetes.io/name": "kube-teardown"}


def test_a_custom_resource_does_not_pass_for_the_built_in_kind_of_its_name():
    def contents(group):
        return [
            item(obj(f"ConfigMap{group}", "kube-root-ca.crt")),
            item(obj(f"ServiceAccount{group}", "default")),
            item(obj(f"Pod{group}", "controller", labels=OURS)),
            item(obj(f"ReplicaSet{group}", "controller", labels=OURS)),
        ]

    custom = contents(".example.com")
    assert foreign_objects([*contents(""), *custom]) == custom

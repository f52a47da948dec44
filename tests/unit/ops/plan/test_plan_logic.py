"""The parts of a plan that need no server: reading manifests, and the selections of a policy."""

import json

import pytest

from controller.engine.actions import ACTIONS
from controller.ops.plan.targets import manifests
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy

MAP = "apiVersion: v1\nkind: ConfigMap\nmetadata:\n  name: a\n"
AS_JSON = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "a"}}


@pytest.mark.parametrize(
    "content",
    [
        f"# Source: chart\n---\n{MAP}---\n---\n# nothing\n".encode(),
        MAP.replace("\n", "\r\n").encode("utf-8-sig"),
        MAP.encode("utf-16"),
        f"{MAP}  namespace:\n  uid: old\ndata: {{k: a, k: b}}\nstatus: {{}}\n".encode(),
        f"{MAP}spec:\n  list:\n  - {{kind: a, kind: b}}\n".encode(),
        json.dumps({"apiVersion": "v1", "kind": "List", "items": [AS_JSON]}, indent="\t").encode(),
        b'{"apiVersion": "v1", "kind": "ConfigMapList", "items": [{"metadata": {"name": "a"}}]}',
    ],
)
def test_manifests_as_people_save_them_name_their_objects(content):
    (found,) = manifests.read("f", content).manifests
    assert (found.kind, found.namespace, found.name) == (("", "ConfigMap"), "", "a")


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (MAP + MAP, "f:5: apiVersion is also on line 1; separate objects"),
        (f"{MAP}---\npassword: hunter2\n", "f:6: this is not an object"),
        (MAP.replace("name: a", "generateName: a-"), "has no metadata.name"),
        (MAP.replace(": a\n", ": 007\n"), "metadata.name is not text"),
        (MAP.replace(": a\n", ": ../b\n"), "cannot be a name"),
        (f"{MAP}  namespace: no\n", "metadata.namespace is not text"),
        (f"{MAP}data: [hunter2\n", "this is not YAML or JSON"),
    ],
)
def test_a_manifest_that_names_no_object_for_certain_is_refused(text, message):
    with pytest.raises(manifests.ManifestError) as raised:
        manifests.read("f", text.encode())
    assert message in str(raised.value)
    assert "hunter2" not in str(raised.value)


@pytest.mark.parametrize(
    ("action", "selection", "cause"),
    [
        ("delete", {"kinds": "All"}, "narrows nothing"),
        ("delete", {"kinds": "All", "all": True, "allNamespaces": True}, "can stand beside"),
        ("delete", {"kinds": "Custom", "name": "a"}, "can stand beside"),
        ("waitFor", {"kinds": "All", "all": True}, "only a `delete` step"),
        ("freeze", {"kinds": "All"}, "only a `delete` step"),
    ],
)
def test_many_kinds_can_be_selected_only_for_deletion_and_in_one_namespace(
    action, selection, cause
):
    steps = [{"name": "step", action: {"objects": [selection]}}]
    spec = {"subject": {"apiVersion": "v1", "kind": "Namespace"}, "steps": steps}
    with pytest.raises(PolicyError, match=cause):
        Policy.parse({"metadata": {"name": "test"}, "spec": spec}, ACTIONS)


def test_documents_that_kubectl_would_not_see_are_refused():
    one = "apiVersion: v1\rkind: Secret\rmetadata: {name: a}\r"
    with pytest.raises(manifests.ManifestError, match="bare CR"):
        manifests.read("f", f"{one}---\r{one}".encode())

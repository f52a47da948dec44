"""The annotation of a bypass is enough for another run to take the bypass back."""

import pytest

from controller.kube.resources import CONFIG_MAPS
from controller.ops.why.bypasses import annotated, bypasses_left
from controller.ops.why.remedies import Impact, PatchObject
from tests.unit.graph.building import graph_of, item, obj

CONVERSION = [
    {"op": "test", "path": "/spec/conversion/strategy", "value": "None"},
    {"op": "replace", "path": "/spec/conversion", "value": {"strategy": "Webhook"}},
]
EXCEPTION = {"spec": {"matchConditions": [{"name": "exception", "$patch": "delete"}]}}


@pytest.mark.parametrize(
    ("kind", "body", "patch_type"),
    [
        ("CustomResourceDefinition", CONVERSION, "json"),
        ("ValidatingAdmissionPolicy", EXCEPTION, "strategic"),
    ],
)
def test_another_run_sends_the_patch_that_the_first_would_have(kind, body, patch_type):
    target = item(obj(kind, "a"))
    undo = PatchObject(target, Impact.HARMLESS, "set it back", body=body, type=patch_type)
    bypass = PatchObject(target, Impact.DISRUPTIVE, "bypass it", body={"spec": {}}, undo=undo)
    first = annotated(bypass, CONFIG_MAPS, ("shop", "menu"))
    annotations = first.body["metadata"]["annotations"] | {"bypass.teardown.dev/typo": "{"}

    (left,) = bypasses_left(graph_of(obj(kind, "a", annotations=annotations)))

    assert left.made_for == (str(CONFIG_MAPS), ("shop", "menu"))
    assert (left.undo.body, left.undo.type) == (first.undo.body, patch_type)
    assert left.annotation.rpartition("/")[2] in str(left.undo.body)

"""`validate` knows the fields of a kind whose CRD is in the files."""

import pytest
import yaml

from controller.cli.flags import policy_files

STRING = {"type": "string"}
SPEC = {
    "retain": {"type": "boolean"},
    "tags": {"type": "object", "additionalProperties": STRING},
    "values": {"type": "object", "x-kubernetes-preserve-unknown-fields": True},
    "items": {"type": "array", "items": {"type": "object", "properties": {"name": STRING}}},
}
APP = {"apiVersion": "example.com/v1", "kind": "App"}
CRD = {
    "apiVersion": "apiextensions.k8s.io/v1",
    "kind": "CustomResourceDefinition",
    "spec": {
        "group": "example.com",
        "names": {"kind": "App", "plural": "apps"},
        "versions": [
            {
                "name": "v1",
                "schema": {"openAPIV3Schema": {"properties": {"spec": {"properties": SPEC}}}},
            }
        ],
    },
}
SECRETS = {"apiVersion": "v1", "kind": "Secret", "all": True}
MISSPELT = "the CRD of App has no such field as spec.retian; did you mean retain?"


@pytest.fixture
def errors(tmp_path):
    def read(subject=APP, **spec):
        head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
        policy = head | {"metadata": {"name": "a"}, "spec": {"subject": subject, **spec}}
        (path := tmp_path / "all.yaml").write_text(yaml.safe_dump_all([policy, CRD]))
        contents = policy_files.read([str(path)], recursive=False)
        assert bool(contents.entries) != bool(contents.errors)
        return [(each.field, each.message) for each in contents.errors]

    return read


def deleting(*objects, **step):
    return [{"name": "a", "delete": {"objects": list(objects)}, **step}]


def test_a_misspelt_field_is_an_error_wherever_it_is_read(errors):
    of_subject, of_object = (
        f"{each}.?spec.?retian.orValue(false)" for each in ("subject", "object")
    )
    apps, first = {**APP, "all": True}, "spec.steps[0].delete.objects[0]"
    waiting = [{"name": "a", "waitFor": {"objects": [apps], "until": of_object}}]
    for field, spec in {
        "spec.subject.when": {"subject": {**APP, "when": of_subject}},
        "spec.steps[0].when": {"steps": deleting(SECRETS, when=of_subject)},
        first: {
            "steps": deleting({"apiVersion": "v1", "kind": "Pod", "name": "${subject.spec.retian}"})
        },
        f"{first}.where": {"steps": deleting({**APP, "where": of_object})},
        f"{first}.inventory": {"steps": deleting({"inventory": {"entries": "object.spec.retian"}})},
        "spec.steps[0].waitFor": {"steps": waiting},
        "spec.inUseBy[0].references": {"inUseBy": [{**APP, "references": "object.spec.retian"}]},
    }.items():
        assert errors(**spec) == [(field, MISSPELT)]


@pytest.mark.parametrize(
    ("when", "is_valid"),
    [
        ("subject.?spec.?retain.orValue(false)", True),
        ("subject.spec.tags['any'] == subject.spec.values.any.depth", True),
        ("subject.spec.items.exists(each, each.name == subject.metadata.labels.app)", True),
        ("subject.kind == 'App' && size(subject.spec) > 0", True),
        ("has(subject.status.phase)", False),
        ("has(subject.metadata.lables)", False),
        ("has(subject.spec.tags.any.deeper)", False),
    ],
)
def test_maps_lists_and_free_form_fields_are_understood(errors, when, is_valid):
    assert (not errors(steps=deleting(SECRETS, when=when))) is is_valid


def test_nothing_is_said_of_a_kind_or_version_without_a_schema(errors):
    steps = deleting(
        {**SECRETS, "all": False, "where": "has(object.retian)"}, when="subject.retian"
    )
    assert errors({**APP, "apiVersion": "example.com/v2"}, steps=steps) == []

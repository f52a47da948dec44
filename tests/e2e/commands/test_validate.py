"""Policy files are read as kubectl reads them."""

import json

import yaml

from controller.policy.files import documents
from tests.unit.cli.test_validate import DOC, OTHER, POLICY, read


def test_what_kubectl_prints_reads_the_same(api, kubectl):
    api.create_doc(DOC)

    for output in ("yaml", "json"):
        printed = kubectl("get", "teardownpolicies", "--show-managed-fields", "-o", output).stdout
        assert [each.spec for each in read(printed).policies] == [read(POLICY).policies[0].spec]


def test_scalars_mean_what_they_mean_to_kubectl(kubectl):
    words = "y N on Off ~ 010 08 0x1f 0o17 1_000 1e3 1.50 .5 12:30 2024-01-02 1.2.3 '1' = +1 _1"
    words += " 1_0e3 0_8 0o1_7"
    text = yaml.dump(OTHER).replace("ConfigMap", "Shop") + f"spec: [{', '.join(words.split())}]"
    printed = kubectl("label", "--local", "-f", "-", "a=b", "-o", "json", stdin=text)

    ours = documents.parse(text.encode()).documents[0].data()
    assert json.dumps(ours["spec"]) == json.dumps(json.loads(printed.stdout)["spec"])

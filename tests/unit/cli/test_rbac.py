"""`teardown rbac`. That its roles are enough is shown on every example, in tests/e2e/examples."""

import pytest
import yaml
from click.testing import CliRunner

from controller.cli.main import main
from controller.graph.kinds import guess_plural

READ = ["get", "list", "watch"]
ITSELF = {("clusterroles", "kube-teardown-shop"): ["patch"]}
MAPS = {"apiVersion": "v1", "kind": "ConfigMap", "all": True}


def policy(*steps, kind="Shop", name="shop", **spec):
    steps = [{"name": f"s{index}", **step} for index, step in enumerate(steps)]
    spec |= {"subject": {"apiVersion": "example.com/v1", "kind": kind}, "steps": steps}
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
    return yaml.dump({**head, "metadata": {"name": name}, "spec": spec})


def rbac(text, *args):
    result = CliRunner().invoke(main, ["rbac", "-f", "-", *args], text, catch_exceptions=False)
    assert result.exit_code == 0, result.stderr
    return yaml.safe_load(result.stdout), result.stderr


def verbs(role):
    return {
        (resource, *rule.get("resourceNames", ())): rule["verbs"]
        for rule in role["rules"]
        for resource in rule["resources"]
    }


def test_each_action_gets_only_its_own_verbs():
    role, _ = rbac(
        policy(
            {"delete": {"objects": [MAPS, {"apiVersion": "v1", "kind": "Secret", "name": "key"}]}},
            {"waitFor": {"objects": [MAPS | {"kind": "Endpoints"}]}},
            {"patch": {"objects": [MAPS | {"kind": "Service"}], "merge": {"spec": {"a": None}}}},
            statusCondition="Leaving",
        )
    )

    assert role["metadata"]["labels"] == {"teardown.dev/aggregate-to-controller": "true"}
    assert role["metadata"]["finalizers"] == ["needed-by.teardown.dev/shop"]
    assert verbs(role) == ITSELF | {
        ("shops",): [*READ, "patch"],
        ("shops/status",): ["patch"],
        ("configmaps",): [*READ, "delete"],
        ("secrets", "key"): [*READ, "delete"],
        ("endpoints",): ["list", "watch"],
        ("services",): [*READ, "patch"],
    }


def test_an_auditing_policy_gets_no_right_to_delete():
    role, notes = rbac(
        policy({"delete": {"objects": [MAPS]}}, mode="Audit", trigger="BeforeDelete")
    )

    assert verbs(role) == ITSELF | {("shops",): [*READ, "patch"], ("configmaps",): READ}
    assert "mode: Enforce" in notes


def test_with_a_service_account_the_controller_may_only_impersonate_it():
    text = policy({"delete": {"objects": [MAPS]}}, serviceAccount={"name": "cleaner"})

    role, notes = rbac(text)
    account, _ = rbac(text, "--service-account", "-o", "json")

    assert verbs(role) == ITSELF | {
        ("shops",): [*READ, "patch"],
        ("serviceaccounts", "cleaner"): ["impersonate"],
    }
    assert "its serviceAccount needs get, list, watch, delete on configmaps" in notes
    assert verbs(account) == {("configmaps",): [*READ, "delete"]}
    assert "labels" not in account["metadata"]


def test_it_says_that_it_cannot_know_an_inventorys_kinds_until_told():
    text = policy({"delete": {"objects": [{"inventory": {"entries": "object.spec.made"}}]}})

    assert "--inventory-kind" in rbac(text)[1]
    role, notes = rbac(text, "--inventory-kind", "Ingress.networking.k8s.io")
    assert verbs(role)["ingresses",] == [*READ, "delete"]
    assert "--inventory-kind" not in notes


def test_its_role_never_replaces_the_base_role():
    assert rbac(policy(name="base"))[0]["metadata"]["name"] != "kube-teardown-base"


@pytest.mark.parametrize(
    ("kind", "plural"),
    [
        ("Gateway", "gateways"),
        ("HTTPProxy", "httpproxies"),
        ("Prometheus", "prometheuses"),
        ("Elasticsearch", "elasticsearches"),
        ("Redis", "redises"),
        ("SecurityContextConstraints", "securitycontextconstraints"),
    ],
)
def test_plurals_are_guessed_as_crds_spell_them(kind, plural):
    assert guess_plural(kind) == plural

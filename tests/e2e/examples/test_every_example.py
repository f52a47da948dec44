"""For every example: `plan` foretells the real run, and the role that `rbac` prints is enough."""

import json
from importlib import import_module
from itertools import product
from urllib.parse import unquote

import pytest
import yaml

from tests.harness.api import EXAMPLES, example_documents
from tests.harness.kinds import LOADER
from tests.harness.processes import output_of

FILES = sorted(EXAMPLES.glob("*.yaml"))
# What the controller makes for itself, and so may delete without a plan's saying so.
ITS_OWN = ("/teardowns/", ".teardown.dev")

every_example = pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)


def printed(*args):
    return list(filter(None, yaml.load_all(output_of(*args), LOADER)))


def rules_of(roles):
    label = "teardown.dev/aggregate-to-controller"
    added = [r for r in roles if r["metadata"].get("labels", {}).get(label) == "true"]
    return [rule for role in added for rule in role["rules"]]


def grants(rules):
    return {
        grant
        for rule in rules
        for grant in product(
            rule["apiGroups"], rule["resources"], rule["verbs"], rule.get("resourceNames", [None])
        )
    }


def uids(objs):
    return {obj["metadata"]["uid"]: f"{obj['kind']} {obj['metadata']['name']}" for obj in objs}


def deleted_by(plan, *, in_guest):
    return {
        obj["uid"]: f"{obj['kind']} {obj['name']}"
        for policy in plan["policies"]
        for step in policy["steps"]
        if step["action"] == "delete" and bool(step["cluster"]) == in_guest
        for layer in step["layers"]
        for obj in layer
    }


@pytest.fixture(scope="module")
def base_rules():
    return rules_of(printed("manifests"))


@pytest.fixture(scope="module")
def least_rules():
    """For each file, the rules that `teardown rbac` prints for it."""
    roles = {role["metadata"]["name"]: role for role in printed("rbac", "-f", EXAMPLES)}
    infix = {"TeardownPolicy": "", "ResourceTracker": "tracker-"}
    return {
        file: rules_of(
            roles[f"kube-teardown-{infix[doc['kind']]}{doc['metadata']['name']}"]
            for doc in example_documents(file)
            if doc["kind"] in infix
        )
        for file in FILES
    }


@every_example
def test_its_own_role_covers_what_rbac_prints(file, base_rules, least_rules):
    own = grants(rules_of(example_documents(file)))
    granted = own | grants(base_rules)
    # Each printed role may patch itself, and the example's role has another name.
    needed = {
        g for g in grants(least_rules[file]) if g[1:3] != ("clusterroles", "patch") or not g[3]
    }

    assert needed
    assert {each for each in needed - granted if (*each[:3], None) not in granted} == set()
    assert {each for each in own if "*" in each} == {each for each in needed if "*" in each}


@every_example
def test_its_role_outlasts_each_of_its_policies(file):
    (role,) = [doc for doc in example_documents(file) if rules_of([doc])]
    policies = [doc for doc in example_documents(file) if doc["kind"] == "TeardownPolicy"]

    assert role["metadata"].get("finalizers") == [
        f"needed-by.teardown.dev/{policy['metadata']['name']}" for policy in policies
    ]
    itself = "rbac.authorization.k8s.io", "clusterroles", "patch", role["metadata"]["name"]
    assert itself in grants(role["rules"])


@every_example
def test_plan_names_what_the_real_run_deletes_with_the_least_role(
    file, api, teardown, start_controller, proxy, request, base_rules, least_rules
):
    def guest():
        return request.getfixturevalue("guest_api")

    def plan(*args):
        meta, group = scene.subject["metadata"], scene.subject["apiVersion"].rpartition("/")[0]
        named = [f"{scene.subject['kind']}.{group}".rstrip("."), meta["name"]]
        place = ["-n", meta.get("namespace", "default")]
        result = teardown("plan", *named, *place, "-o", "json", *args)
        assert result.returncode == 0, result.stderr
        return json.loads(result.stdout)

    stage = import_module(f"tests.e2e.examples.scenes.{file.stem.replace('-', '_')}").stage
    scene = stage(api, guest=guest)

    foretold = plan("-f", file, "--kubeconfig", proxy.kubeconfig)
    stored = [r for r in proxy.requests if r.method != "GET" and not r.path.endswith("reviews")]
    assert stored == []
    assert deleted_by(foretold, in_guest=False) == uids(scene.goes)
    assert deleted_by(foretold, in_guest=True) == uids(scene.guest_goes)
    along = {obj["uid"] for obj in foretold["goesAlong"]}
    assert uids(scene.goes_along).keys() <= along
    assert not along & uids(scene.stays + scene.guest_stays).keys()

    rules = base_rules + least_rules[file]
    account = api.service_account("controller", rules, namespace=api.new_namespace())
    start_controller(kubeconfig=proxy.kubeconfig_for(account.token))
    applied = [
        api.apply(doc)
        for doc in example_documents(file, scene.edits)
        if doc["kind"] != "ClusterRole"
    ]
    for policy in applied:
        if policy["kind"] == "TeardownPolicy":
            api.ready(policy)
    assert foretold["policies"]
    for policy in foretold["policies"]:
        api.guarded(scene.subject, policy=policy["name"])
    installed = plan("--controller-user", account.user, "--no-dependents")
    assert [p["missingPermissions"] for p in installed["policies"] if p["missingPermissions"]] == []
    assert deleted_by(installed, in_guest=False) == uids(scene.goes)

    if any(policy["trigger"] == "BeforeDelete" for policy in installed["policies"]):
        api.annotate(scene.subject, {"teardown.dev/requested": scene.subject["metadata"]["uid"]})
    else:
        api.delete(scene.subject)
    api.gone(scene.subject)

    paths = {unquote(r.path) for r in proxy.seen(method="DELETE")}
    unplanned = paths - {unquote(api.path(obj)) for obj in (scene.subject, *scene.goes)}
    assert [path for path in unplanned if not any(own in path for own in ITS_OWN)] == []
    scene.assert_deleted(api)
    assert [obj for obj in scene.stays if not api.exists(obj)] == []
    assert [obj for obj in scene.guest_goes if guest().exists(obj)] == []
    assert [obj for obj in scene.guest_stays if not guest().exists(obj)] == []

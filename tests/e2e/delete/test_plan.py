"""`teardown plan`. tests/e2e/examples shows on every example that it foretells the real run."""

import json

import pytest
import yaml

from controller.sandbox import ControlPlane
from tests.e2e.safety.shops import ORDERS, OURS, SHOP, as_file, delete, entries, labelled, spec
from tests.harness import rule
from tests.harness.processes import TEARDOWN, run

DEPENDS_ON = "config.kubernetes.io/depends-on"
KEEP = {"teardown.dev/keep": "true"}


@pytest.fixture
def output(api, teardown):
    def output(*args, policy=None, subject="shop/corner"):
        file = ["-f", "-"] if policy else []
        stdin = as_file(policy) if policy else ""
        result = teardown("plan", subject, "-n", api.namespace, *file, *args, stdin=stdin)
        assert result.returncode == 0, result.stderr
        return result.stdout

    return output


@pytest.fixture
def plan(output):
    return lambda *args, **options: json.loads(output("-o", "json", *args, **options))


def names(objs):
    return [obj["name"] for obj in objs]


def layers(step):
    return [names(layer) for layer in step["layers"]]


def needing(api, name):
    return {DEPENDS_ON: f"/namespaces/{api.namespace}/ConfigMap/{name}"}


def test_the_tree_shows_steps_layers_kept_objects_holds_and_what_goes_along(api, output):
    shop = api.create("Shop", "corner", finalizers=["example.com/billing"])
    api.create("Order", "open", spec={"shop": "corner"})
    api.create("ConfigMap", "base", labels=OURS)
    api.create("ConfigMap", "top", labels=OURS, annotations=needing(api, "base"))
    api.create("ConfigMap", "ledger", labels=OURS, annotations=KEEP)
    api.create("Secret", "key", owner=shop, stringData={"password": "hunter2"})
    policy = spec(
        delete(),
        delete("never", when="false"),
        delete("widgets", labelled("Widget", "example.org/v1"), after=[]),
        inUseBy=ORDERS,
    )

    assert output(policy=policy).replace(api.namespace, "ns").splitlines()[:21] == [
        "Shop ns/corner would be deleted like this:",
        "├── Policy test  (from a file)",
        "│   ├── held, IsBeingUsed: the subject is used by Order ns/open",
        "│   ├── 1. maps: delete 2 objects",
        "│   │   ├── layer 1",
        "│   │   │   └── ConfigMap ns/top",
        "│   │   ├── layer 2",
        "│   │   │   └── ConfigMap ns/base",
        "│   │   └── keep ConfigMap ns/ledger  (teardown.dev/keep: true)",
        "│   ├── 2. never: skipped, as `when` is false",
        "│   └── 3. widgets: nothing to delete  (starts at once)",
        "│       └── Widget.example.org is not served, so it has no objects",
        "├── Delete Shop ns/corner",
        "│   ├── held, Finalizer: the object stays until an operator removes finalizer "
        "example.com/billing",
        "│   └── held, NoOperator: Shop ns/corner would not go: no workload looks like the "
        "operator that removes finalizer example.com/billing; unless it runs outside the cluster, "
        "install it again first",
        "└── Kubernetes also deletes 1 dependent object",
        "    └── Secret ns/key  (owned by Shop ns/corner)",
        "",
        "Steps delete 2 objects; Kubernetes deletes 1 more; 1 kept. "
        "It would be held: IsBeingUsed, Finalizer, NoOperator.",
        "Warning: A finalizer may remove more than this plan shows, which the snapshot cannot "
        "foresee: example.com/billing (on Shop ns/corner).",
        "No controller's account is installed, so its rights were not checked.",
    ]


@pytest.mark.server
def test_a_file_is_previewed_on_a_cluster_with_no_crds_and_nothing_is_stored():
    namespaces = {"apiVersion": "v1", "kind": "Namespace"}
    policy = as_file(spec(delete("services", {"apiVersion": "v1", "kind": "Service", "all": True})))
    policy = policy.replace(SHOP["apiVersion"], "v1").replace("Shop", namespaces["kind"])
    with ControlPlane(controllers=(), audit=True) as bare:
        result = run(TEARDOWN, bare, "plan", "ns/default", "-f", "-", "-o", "yaml", stdin=policy)
        audited = [json.loads(line) for line in bare.audit_log.read_text().splitlines()]

    plan = yaml.safe_load(result.stdout)
    assert [step["name"] for step in plan["policies"][0]["steps"]] == ["services"]
    assert "trigger: BeforeDelete" in plan["warnings"][0]
    assert "--cascade does not change the steps" in plan["notes"][-1]
    ours = [each for each in audited if "kube-teardown" in each.get("userAgent", "")]
    verbs = {each["verb"] for each in ours if "/selfsubjectrulesreviews" not in each["requestURI"]}
    assert verbs == {"get", "list"}


def test_it_says_what_would_hold_each_policy_and_why_others_do_not_apply(api, plan):
    api.create("Shop", "corner", finalizers=["teardown.dev/invalid", "teardown.dev/vanished"])
    api.create("ConfigMap", "a", labels=OURS, annotations=needing(api, "b"))
    api.create("ConfigMap", "b", labels=OURS, annotations=needing(api, "a"))
    api.create("Secret", "s", labels=OURS)
    secrets = delete("secrets", labelled("Secret"))
    for name, policy in {
        "cycle": spec(),
        "invalid": spec(delete(when="1 +")),
        "limit": spec(secrets, limits={"objects": 0}),
        "paused": spec(secrets, paused=True),
        "unmatched": spec(subject=SHOP | {"when": "subject.metadata.name == 'other'"}),
    }.items():
        api.policy(policy, name, wait=False)

    found = plan()

    holds = {
        p["name"]: [h["reason"] for h in [*p["holds"], *(s["hold"] for s in p["steps"])] if h]
        for p in found["policies"]
    }
    assert holds == {
        "cycle": ["DependencyCycle"],
        "invalid": ["InvalidExpression"],
        "limit": ["LimitExceeded"],
        "paused": ["Paused"],
    }
    assert [hold["reason"] for hold in found["holds"]] == ["PolicyMissing"]
    assert "does not have teardown.dev/cycle yet" in found["warnings"][0]
    assert "Policy unmatched does not match it" in found["notes"][0]


def test_a_file_stands_in_for_the_installed_policy_and_sees_the_subject_as_terminating(api, plan):
    api.create("Shop", "corner", spec={"map": "mine"})
    api.create("ConfigMap", "mine")
    api.policy(spec(delete("old")), wait=False)
    mine = {"apiVersion": "v1", "kind": "ConfigMap", "name": "${subject.spec.map}"}
    first = delete("new", mine, when="has(subject.metadata.deletionTimestamp)")

    (policy,) = plan(policy=spec(first, delete("again", mine)))["policies"]

    assert {s["name"]: layers(s) for s in policy["steps"]} == {"new": [["mine"]], "again": []}


def test_a_teardown_under_way_is_planned_from_its_policy_and_its_pinned_inventory(
    api, controller, plan
):
    slow = api.create("ConfigMap", "slow", finalizers=["example.com/slow"])
    shop = api.create("Shop", "corner", spec={"made": entries(slow)})
    api.policy(spec(delete("listed", {"inventory": {"entries": "object.spec.made"}})))
    api.delete(api.guarded(shop))
    api.terminating(slow)
    api.held(shop, "WaitingForObjects")
    api.patch(shop, {"spec": {"made": []}})
    api.policy(spec(delete("renamed", {"inventory": {"entries": "object.spec.made"}})))

    found = plan()

    (policy,) = found["policies"]
    assert (found["underWay"], policy["pinned"]) == (True, True)
    assert {s["name"]: layers(s) for s in policy["steps"]} == {"renamed": [["slow"]]}
    assert "example.com/slow" in policy["steps"][0]["layers"][0][0]["note"]


def test_it_follows_owners_namespaces_and_crds_but_not_orphans_or_shared_objects(api, plan):
    shop, other = api.create("Shop", "corner"), api.create("Shop", "other")
    child = api.create("Order", "child", owner=shop)
    api.create("Secret", "grandchild", owner=child, annotations=KEEP)
    owners = api.create("Secret", "others", owner=other)["metadata"]["ownerReferences"]
    both = owners + child["metadata"]["ownerReferences"]
    api.create("Secret", "shared", metadata={"ownerReferences": both})
    api.create("Secret", "orphan", owner=api.create("ConfigMap", "parent", labels=OURS))
    api.create("Order", "inside", namespace=api.new_namespace(labels=OURS))
    crd = api.install_crd("Widget")
    api.label(crd, OURS)
    api.create("Widget", "instance")
    orphaning = delete()
    orphaning["delete"]["propagation"] = "Orphan"
    containers = labelled("Namespace"), labelled(crd["kind"], crd["apiVersion"])

    found = plan(policy=spec(orphaning, delete("containers", *containers)))

    causes = {o["name"]: o["note"].split()[0] for o in found["goesAlong"] if o["name"] != "default"}
    assert causes == {
        "child": "owned",
        "grandchild": "owned",
        "inside": "in",
        "instance": "defined",
    }
    assert "ignores keep marks" in found["warnings"][0]
    assert "grandchild" in found["warnings"][0]


def test_it_names_what_the_installed_controller_may_not_do(api, plan):
    rules = [rule("get list watch patch", "shops", "example.com")]
    account = api.service_account(
        "kube-teardown", rules, namespace=api.new_namespace("kube-teardown")
    )
    api.grant(account.user, [rule("get list watch", "configmaps")], api.namespace)
    api.create("Shop", "corner")

    (policy,) = plan(policy=spec())["policies"]

    lacks = {"verbs": ["delete"], "resource": "configmaps", "namespace": api.namespace, "name": ""}
    assert policy["missingPermissions"] == [{"user": account.user, **lacks}]


def test_it_reads_as_the_policys_account_or_else_as_the_user_with_a_note(api, plan):
    cleaner = api.service_account("cleaner")
    user = api.service_account("user", [rule("get", "shops", "example.com")])
    api.grant(user.user, [rule("list", "configmaps")], api.namespace)
    api.create("Shop", "corner")
    api.create("ConfigMap", "settings", labels=OURS)
    policy = spec(serviceAccount={"name": "cleaner"})

    (as_account,) = plan(policy=policy)["policies"]
    limited = plan("--kubeconfig", user.kubeconfig, policy=policy)

    assert as_account["steps"][0]["hold"]["reason"] == "Forbidden"
    assert [each["user"] for each in as_account["missingPermissions"]] == [cleaner.user]
    assert layers(limited["policies"][0]["steps"][0]) == [["settings"]]
    assert f"You may not impersonate {cleaner.user}" in limited["policies"][0]["notes"][0]
    assert any("may delete more than this plan shows" in note for note in limited["notes"])


def test_its_requests_do_not_grow_with_the_objects(api, plan, proxy):
    def requests_for(count):
        made = api.create_many("ConfigMap", [f"map-{count}-{n}" for n in range(count)])
        api.patch(shop, {"spec": {"made": entries(*made)}})
        proxy.clear()
        found = plan("--kubeconfig", proxy.kubeconfig, "--controller-user", "x", policy=policy)
        assert len(found["policies"][0]["steps"][0]["layers"][0]) == count
        return len(proxy.requests)

    shop = api.create("Shop", "corner")
    policy = spec(delete("listed", {"inventory": {"entries": "object.spec.made"}}))

    assert requests_for(5) == requests_for(80)


def test_names_from_the_cluster_stay_text_in_the_tree_and_the_picture(api, output):
    api.create("Shop", "corner")
    api.create("ClusterRole", 'a"] --> b\x1b[2J', labels=OURS)
    roles = delete("roles", labelled("ClusterRole", "rbac.authorization.k8s.io/v1"))
    policy = spec(roles, delete("end", after=[]))

    assert 'ClusterRole a"] --> b\\x1b[2J' in output("--no-dependents", policy=policy)
    assert output("-o", "mermaid", "--no-dependents", policy=policy).splitlines()[3:] == [
        '  start --> p0{{"policy test"}}',
        '  p0s0["roles: delete<br/>ClusterRole a#34;#93; --#62; b#92;x1b#91;2J"]',
        "  p0 --> p0s0",
        '  p0s1["end: delete"]',
        "  p0 --> p0s1",
        "  p0s0 --> gone",
        "  p0s1 --> gone",
    ]


def test_a_failed_list_is_a_hold_and_never_an_empty_step(api, plan, proxy):
    api.create("Shop", "corner")
    proxy.fail(500, path="configmaps")

    found = plan("--kubeconfig", proxy.kubeconfig, policy=spec())

    assert found["policies"][0]["steps"][0]["hold"]["reason"] == "Unreachable"
    assert any("could not be listed: configmaps" in note for note in found["notes"])


def test_what_cannot_be_planned_is_one_line_and_a_failure(api, teardown):
    nobody = api.service_account("nobody")
    for args, stdin, cause in (
        ([], "", "Shop default/absent does not exist"),
        (["--kubeconfig", nobody.kubeconfig], "", "forbidden"),
        (["-f", "-"], as_file(spec(mode="audit")), "did you mean Audit?"),
    ):
        result = teardown("plan", "shop", "absent", *args, stdin=stdin)
        assert (result.returncode, result.stdout, result.stderr.count("\n")) == (1, "", 1)
        assert cause in result.stderr

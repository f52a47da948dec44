"""What `scan` finds and what it spares, on graphs in memory."""

import base64
import json

import pytest

from controller.api import names
from controller.graph.objects import Read
from controller.kube.errors import ForbiddenError
from tests.harness import rule
from tests.support.scanning import by_name, scan_graph, verdicts
from tests.support.staging import DATABASES, shops
from tests.unit.graph.building import graph_of, item, obj
from tests.unit.graph.workloads import (
    bound_claim,
    granted,
    mounting,
    operator,
    pods_of,
    webhook,
    workload,
)

OPERATOR = operator("manager", rule("get list watch", "*", "example.com"))
FROM_ARGO = {"argocd.argoproj.io/tracking-id": "shop:x"}


def found(*documents, namespace=""):
    return verdicts(scan_graph(graph_of(*documents), namespace))


def with_operator(*documents):
    return obj("ServiceAccount", "manager", namespace="system"), *OPERATOR, *documents


def forbidding(graph, *examples):
    """The kinds of these objects cannot be listed."""
    for each in map(item, examples):
        graph.resources[each.resource.group_kind] = each.resource
        for namespace in ("", "shop"):
            graph.note_failed(Read(each.resource, namespace), ForbiddenError(403, "Forbidden", ""))
    return graph


def reading(secret):
    return {"envFrom": [{"secretRef": {"name": secret}}]}


def of_release(name):
    return {"meta.helm.sh/release-name": name, "meta.helm.sh/release-namespace": "shop"}


def annotated(document, annotations):
    return document | {"metadata": document["metadata"] | {"annotations": annotations}}


def record(name, revision, status, **options):
    labels = {"owner": "helm", "name": name, "status": status}
    return obj("Secret", f"sh.helm.release.v1.{name}.v{revision}", labels=labels, **options)


def binding(name, *accounts, users=()):
    subjects = [{"kind": "ServiceAccount", "namespace": "shop", "name": a} for a in accounts]
    subjects += ({"kind": "User", "name": user} for user in users)
    role = {"kind": "ClusterRole", "name": "view"}
    return obj("RoleBinding", name, roleRef=role, subjects=subjects)


def definition(kind, **metadata):
    return obj("CustomResourceDefinition", f"{kind.lower()}s.example.com", metadata=metadata)


def admission(kind, reference, api_version="v1"):
    policy = {"paramKind": {"apiVersion": api_version, "kind": kind}}
    spec = {"policyName": "limits", "paramRef": reference}
    return (
        obj("ValidatingAdmissionPolicy", "limits", spec=policy),
        obj("ValidatingAdmissionPolicyBinding", "limits", spec=spec),
    )


@pytest.mark.parametrize("namespace", ["", "shop"])
def test_only_what_nothing_uses_is_unused(namespace):
    secrets = "loose", "rollback", "by-order", "by-flag", "by-role", "by-neighbour", "namesake"
    container = {
        "args": ["--tls=$(NAMESPACE)/by-flag"],
        "env": [{"name": "LABEL", "value": "example.com/load"}],
    }
    web = workload("web", container=container)
    old = workload("web", replicas=0, container=reading("rollback"))
    database = workload("db", kind="StatefulSet", replicas=0)
    database["spec"]["volumeClaimTemplates"] = [{"metadata": {"name": "data"}}]
    documents = with_operator(
        *(obj("Secret", name) for name in secrets),
        obj("ConfigMap", "dashboard", labels={"grafana_dashboard": "1"}),
        obj("ConfigMap", "rules", labels={"example.com/load": "yes"}),
        obj("ConfigMap", "kept", annotations={"teardown.dev/keep": "true"}),
        obj("ConfigMap", "labelled", labels={"app": "web"}),
        *(obj("PersistentVolumeClaim", name) for name in ("data-db-7", "data-old-0")),
        *(web, database, obj("ReplicaSet", "web-1", owners=[web], spec=old["spec"])),
        obj("ControllerRevision", "odd", data={"spec": "not a map"}),
        obj("Order", "a", spec={"login": {"from": "by-order"}}),
        obj("Role", "reader", rules=[rule("get", "secrets") | {"resourceNames": ["by-role"]}]),
        obj("Order", "b", namespace="other", spec={"namespace": "shop", "name": "by-neighbour"}),
        obj("Order", "c", namespace="other", spec={"name": "namesake"}),
    )

    unused = "Secret loose", "Secret namesake", "ConfigMap labelled"
    assert found(*documents, namespace=namespace) == dict.fromkeys(
        (*unused, "PersistentVolumeClaim data-old-0"), "Unused Likely"
    )
    assert found(*documents, namespace="other") == {}


@pytest.mark.parametrize(
    ("place", "replicas", "resources", "unused"),
    [
        ("system", 1, "secrets configmaps persistentvolumeclaims", {"PersistentVolumeClaim a"}),
        ("system", 1, "secrets", {"PersistentVolumeClaim a", "ConfigMap a"}),
        ("system", 0, "*", {"PersistentVolumeClaim a", "ConfigMap a", "Secret a"}),
        ("shop", 1, "*", {"PersistentVolumeClaim a", "ConfigMap a", "Secret a"}),
    ],
)
def test_what_a_workload_of_its_namespace_may_read_is_spared(place, replicas, resources, unused):
    kinds = "Secret", "ConfigMap", "PersistentVolumeClaim"
    documents = (
        obj("ServiceAccount", "server", namespace="system"),
        *operator("server", rule("get", resources), replicas=replicas),
        *(obj(kind, "a", namespace=place) for kind in kinds),
    )
    assert found(*documents).keys() == unused


@pytest.mark.parametrize("kind", ["Service", "ServiceAccount", "PersistentVolumeClaim", "Secret"])
def test_a_name_in_any_annotation_spares(kind):
    user = obj(kind, "user", annotations={"example.com/tls": "named", "teardown.dev/keep": "true"})
    itself = obj("Secret", "itself", annotations={"example.com/name": "itself"})
    assert found(user, itself, obj("Secret", "named")) == {"Secret itself": "Unused Likely"}


def test_a_service_may_name_a_secret_of_another_namespace():
    service = obj("Service", "a", namespace="edge", annotations={"example.com/tls": "shop/named"})
    assert found(service, obj("Secret", "named"), namespace="shop") == {}


@pytest.mark.parametrize(
    ("reference", "unused"),
    [
        ({"name": "a", "namespace": "shop"}, {"ConfigMap b", "Secret a"}),
        ({"name": "a"}, {"ConfigMap b", "Secret a"}),
        ({"name": "a", "namespace": "other"}, {"ConfigMap a", "ConfigMap b", "Secret a"}),
        ({"selector": {"matchLabels": {"limits": "yes"}}}, {"ConfigMap a", "Secret a"}),
        ({"selector": {}}, {"Secret a"}),
    ],
)
def test_the_parameters_of_an_admission_policy_are_spared(reference, unused):
    maps = obj("ConfigMap", "a"), obj("ConfigMap", "b", labels={"limits": "yes"})
    assert found(*admission("ConfigMap", reference), *maps, obj("Secret", "a")).keys() == unused


def test_a_kind_of_parameters_needs_no_operator():
    limits = definition("Limit"), obj("Limit", "a")
    assert found(*limits) == {"Limit a": "NoOperator Likely"}
    assert found(*limits, *admission("Limit", {"name": "a"}, "example.com/v1")) == {}


@pytest.mark.parametrize("value", ["true", " True", "false"])
def test_the_keep_mark_is_read_as_a_deletion_reads_it(value):
    hook = annotated(webhook("gone"), {"teardown.dev/keep": value})
    assert bool(found(hook)) == (value == "false")


def test_only_a_later_read_shows_that_something_is_missing():
    referrers = webhook("hook"), binding("a", "robot"), obj("Pod", "a", annotations=of_release("x"))
    created = obj("Service", "hook"), obj("ServiceAccount", "robot"), record("x", 1, "deployed")
    assert found(*referrers) == {
        "ValidatingWebhookConfiguration hook": "ServiceMissing Proven",
        "RoleBinding a": "AccountMissing Proven",
        "Pod a": "ReleaseGone Proven",
    }
    assert not scan_graph(graph_of(*referrers), later=graph_of(*created))["findings"]
    unreadable = scan_graph(graph_of(*referrers), later=forbidding(graph_of(), *created))
    assert not unreadable["findings"]
    assert unreadable["notes"][0] == "You may not list all secrets, serviceaccounts, services."


def test_a_url_or_a_user_may_still_exist():
    hooks = webhook("gone")
    hooks["webhooks"].append({"clientConfig": {"url": "https://example.com"}})
    assert found(hooks, binding("a", "gone", users=["ann"])) == {
        "ValidatingWebhookConfiguration hook": "ServiceMissing Likely"
    }


def test_dependents_of_a_subject_that_is_gone():
    by_name_only = {"apiVersion": "v1", "kind": "Secret", "name": "${subject.metadata.name}-login"}
    by_app = {
        "apiVersion": "v1",
        "kind": "ServiceAccount",
        "labelSelector": {"matchLabels": {"app": "${subject.spec.app}"}},
    }
    steps = [{"name": "parts", "delete": {"objects": [DATABASES, by_name_only, by_app]}}]
    subjects = (
        obj("Shop", "open", spec={"app": "till"}),
        obj("Shop", "closed", namespace="other", spec={"app": "old"}),
    )
    documents = with_operator(
        obj("TeardownPolicy.teardown.dev", "test", namespace="", spec=shops(steps=steps)),
        *(obj("Database", shop, labels={"shop": shop}) for shop in ("open", "closed")),
        *(obj("Secret", f"{shop}-login") for shop in ("open", "closed")),
        *(obj("ServiceAccount", app, labels={"app": app}) for app in ("till", "old")),
        obj("Database", "kept", labels={"shop": "closed", "helm.sh/resource-policy": "keep"}),
        obj("Database", "unrelated"),
    )

    assert found(*documents, *subjects, namespace="shop") == {
        "Database closed": "SubjectGone Proven",
        "Secret closed-login": "SubjectGone Likely",
        "ServiceAccount old": "SubjectGone Likely",
    }
    report = scan_graph(forbidding(graph_of(*documents, *subjects), obj("Order", "a")), "shop")
    assert verdicts(report)["Database closed"] == "SubjectGone Likely"
    assert "orders.example.com" in report["notes"][0]
    blind = forbidding(graph_of(*documents), subjects[0], obj("Pod", "a"))
    assert not scan_graph(blind, "shop")["findings"]
    with_new_shop = graph_of(*subjects, obj("Shop", "closed", spec={"app": "old"}))
    assert not scan_graph(graph_of(*documents, *subjects), later=with_new_shop)["findings"]


def test_a_release_that_helm_stores_in_sql_is_not_taken_for_gone(monkeypatch):
    monkeypatch.setenv("HELM_DRIVER", "sql")
    report = scan_graph(graph_of(obj("ConfigMap", "live", annotations=of_release("live"))))
    assert verdicts(report) == {}
    assert "SQL" in report["notes"][0]


def test_objects_of_a_release_that_is_gone():
    gone = of_release("gone")
    left = annotated(workload("left", container=reading("own")), gone)
    other = workload("other", container=reading("borrowed"))
    graph = graph_of(
        *(record("live", 10, "deployed"), record("live", 9, "uninstalled")),
        *(record("history", 10, "uninstalled"), record("history", 9, "failed")),
        *(obj("ConfigMap", name, annotations=of_release(name)) for name in ("live", "history")),
        obj("ConfigMap", "kept", annotations=gone | {"helm.sh/resource-policy": "keep"}),
        obj("ConfigMap", "adopted", annotations=gone | FROM_ARGO),
        *(obj("Secret", name, annotations=gone) for name in ("own", "borrowed")),
        *(left, *pods_of(left), other, *pods_of(other)),
    )

    report = scan_graph(graph, "shop")

    assert verdicts(report) == {
        "ConfigMap history": "ReleaseGone Proven",
        "ConfigMap kept": "ReleaseGone Likely",
        "ConfigMap adopted": "ReleaseGone Likely",
        "Deployment left": "ReleaseGone Proven",
        "Secret own": "ReleaseGone Proven",
        "Secret borrowed": "ReleaseGone Likely",
    }
    borrowed = by_name(report)["Secret borrowed"]
    assert "still used by Deployment shop/other" in borrowed["evidence"][-1]
    assert borrowed["next"].startswith("teardown plan")


def test_a_record_may_be_stored_in_another_namespace():
    def stored_for(namespace):
        release = {"name": "x", "namespace": namespace, "info": {"status": "deployed"}}
        data = base64.b64encode(base64.b64encode(json.dumps(release).encode())).decode()
        return record("x", 1, "deployed", namespace="flux", data={"release": data})

    member = obj("Service", "a", annotations=of_release("x"))
    assert found(member, stored_for("shop")) == {}
    assert found(member, stored_for("flux")) == {"Service a": "ReleaseGone Proven"}
    damaged = scan_graph(graph_of(member, record("x", 1, "deployed", namespace="flux")))
    assert not damaged["findings"]
    assert damaged["notes"][0].startswith("Helm release shop/x is not checked, as Secret flux/")


@pytest.mark.parametrize("is_marked", [True, False])
def test_what_argo_cd_took_over_from_helm_keeps_what_it_uses(is_marked):
    gone = of_release("gone")
    web = annotated(workload("web", volumes=mounting()), gone | (FROM_ARGO if is_marked else {}))
    claim, volume = bound_claim()
    entry = {"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "shop"}
    application = obj(
        "Application.argoproj.io",
        "web",
        annotations=FROM_ARGO,
        spec={"destination": {"name": "in-cluster"}},
        status={"resources": [] if is_marked else [entry | {"name": "web"}]},
    )

    report = scan_graph(graph_of(application, web, *pods_of(web), annotated(claim, gone), volume))

    assert verdicts(report) == {"Deployment web": "ReleaseGone Likely"}
    assert report["findings"][0]["next"].startswith("teardown plan")


def test_a_doubt_about_a_user_is_a_doubt_about_all_that_it_needs():
    gone = of_release("gone")
    web = annotated(workload("web", volumes=mounting()), gone)
    documents = web, *(annotated(each, gone) for each in (*bound_claim(), obj("Namespace", "shop")))
    assert set(found(*documents).values()) == {"ReleaseGone Proven"}

    target = {"apiVersion": "apps/v1", "kind": "Deployment", "name": "web"}
    scaler = obj("HorizontalPodAutoscaler", "web", spec={"scaleTargetRef": target})
    findings = scan_graph(graph_of(*documents, scaler))["findings"]
    assert [(f["confidence"], f["next"].split()[1]) for f in findings] == [("Likely", "plan")] * 4


def test_the_rights_of_an_account_that_is_still_used_are_no_proven_leak():
    rights = obj("ServiceAccount", "web"), *granted("web", namespace="shop")
    left = [annotated(each, of_release("gone")) for each in rights]
    assert list(found(*left).values()) == ["ReleaseGone Proven"] * 3

    user = workload("other", serviceAccountName="web")
    assert list(found(*left, user).values()) == ["ReleaseGone Likely"] * 3


def test_a_leaked_binding_is_reported_though_gitops_manages_its_account():
    account = obj("ServiceAccount", "web", annotations=FROM_ARGO)
    left = annotated(binding("left", "web"), of_release("gone"))
    assert found(account, left) == {"RoleBinding left": "ReleaseGone Likely"}


def test_a_volume_in_the_trash_is_no_proven_leak():
    volume = bound_claim(policy="Retain")[1] | {"status": {"phase": "Released"}}
    assert list(found(volume).values()) == ["VolumeReleased Proven"]

    in_trash = annotated(volume, {names.RETAINED_FOR_TRASH: ""})
    (finding,) = scan_graph(graph_of(in_trash))["findings"]
    assert (finding["confidence"], finding["next"].split()[1]) == ("Likely", "plan")


def test_custom_resources_are_reported_once_their_operator_is_gone():
    terminating = {"deletionTimestamp": "2020-01-01T00:00:00Z"}
    shop = obj("Shop", "a", finalizers=["example.com/close"], metadata=terminating)
    documents = (
        *map(definition, ("Shop", "Order", "Database")),
        *(shop, obj("Order", "a", owners=[shop]), obj("ConfigMap", "a", owners=[shop])),
        obj("Database", "a", annotations=FROM_ARGO),
    )
    assert found(*with_operator(*documents)) == {}

    report = scan_graph(graph_of(*documents))
    assert verdicts(report) == dict.fromkeys(("Shop a", "Order a"), "NoOperator Likely")
    finding = by_name(report)["Shop a"]
    assert finding["evidence"][-1] == "It owns ConfigMap shop/a."
    assert finding["next"].startswith("teardown why")


@pytest.mark.parametrize(
    ("resources", "expected"),
    [("orders", {"App a": "NoOperator Likely"}), ("apps", {}), ("apps/status", {}), ("*", {})],
)
def test_rights_on_another_kind_of_the_group_do_not_make_an_operator(resources, expected):
    documents = (
        definition("App", managedFields=[{"manager": "helm"}]),
        obj("App", "a"),
        obj("ServiceAccount", "till", namespace="system"),
        workload("till", namespace="system", serviceAccountName="till"),
        *granted("till", rule("get update", resources, "example.com")),
    )
    assert found(*documents) == expected
    uninstalled = documents[0], obj("App", "a", annotations=FROM_ARGO)
    assert found(*uninstalled) == {"CustomResourceDefinition apps.example.com": "NoOperator Likely"}


@pytest.mark.parametrize(
    "user",
    [
        workload("web", container={"env": [{"name": "CACHE", "value": "cache:6379"}]}),
        obj("Route", "web", spec={"rules": [{"backendRefs": [{"name": "cache"}]}]}),
    ],
)
def test_a_service_of_a_gone_release_is_in_doubt_while_something_names_it(user):
    cache = obj("Service", "cache", annotations=of_release("old"), spec={})
    finding = by_name(scan_graph(graph_of(*with_operator(cache, user))))["Service cache"]
    assert finding["confidence"] == "Likely"
    assert finding["evidence"][-1] == f"It is still used by {item(user).ref}."
    assert finding["next"].startswith("teardown plan")

    leftover = annotated(user, of_release("old"))
    assert found(*with_operator(cache, leftover))["Service cache"] == "ReleaseGone Proven"

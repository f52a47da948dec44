"""Watch events become deleted objects, and those become separate deletions."""

import copy
import json
import random

import msgspec

from controller.engine.history.grouping import separate_deletions
from controller.engine.history.timeline import Timeline
from controller.kube.decoding import Event
from controller.policy.known_finalizers import known_finalizers
from tests.unit.graph.building import BUILT_IN, item, names, obj

OF_RELEASE = {"meta.helm.sh/release-name": "web", "meta.helm.sh/release-namespace": "shop"}


class Events:
    """Plays the server: each write has the next version."""

    def __init__(self):
        self.version, self.timelines = 10, {}

    def send(self, event, document, **metadata):
        self.version += 1
        document = copy.deepcopy(document)
        document["metadata"] |= {"resourceVersion": str(self.version), **metadata}
        resource = item(document).resource
        timeline = self.timelines.setdefault(resource, Timeline(resource))
        timeline.observe(Event(event, msgspec.Raw(json.dumps(document).encode())))

    def begin(self, document, at="2026-01-01T00:10:00Z"):
        self.send("MODIFIED", document, deletionTimestamp=at)

    def remove(self, *documents):
        for each in documents:
            self.send("DELETED", each)

    @property
    def deleted(self):
        return [each for timeline in self.timelines.values() for each in timeline.deleted.values()]

    def deletions(self):
        deleted = self.deleted
        random.Random(1).shuffle(deleted)
        found = separate_deletions(deleted, list(BUILT_IN.values()), known_finalizers())
        return [(each.title, names(o.item for o in each.objects)) for each in found]


def record(revision, status):
    labels = {"owner": "helm", "name": "web", "status": status}
    return obj("Secret", f"sh.helm.release.v1.web.v{revision}", labels=labels)


def test_an_owner_that_went_before_the_history_begins_is_no_cause():
    events, shop = Events(), obj("Shop", "other")
    crd = obj("CustomResourceDefinition", "shops.example.com")
    left = obj("ConfigMap", "left", owners=[obj("Shop", "long-gone")])
    left["metadata"]["ownerReferences"][0]["controller"] = False
    events.remove(shop, crd, left)

    assert ("ConfigMap shop/left", ["ConfigMap/left"]) in events.deletions()


def test_a_freeze_that_was_lifted_is_not_offered_for_a_restore():
    events, ours = Events(), {"app.kubernetes.io/managed-by": "kube-teardown"}
    kind = "ValidatingAdmissionPolicy"
    events.remove(obj(kind, "freeze", labels=ours), obj(kind, "theirs"))

    assert [title for title, _ in events.deletions()] == [f"{kind} theirs"]


def test_an_object_is_kept_as_it_was_before_its_finalizers_ran():
    events, shop = Events(), obj("Shop", "a", finalizers=["a/b", "c/d"], spec={"size": 3})
    events.begin(shop)
    shop["metadata"]["finalizers"], shop["spec"] = ["c/d"], {"size": 0}
    events.begin(shop)
    events.remove(shop)

    (found,) = events.deleted
    assert (found.intact_at, found.gone_at, found.is_late) == (10, 13, False)
    assert (found.saved.meta.finalizers, found.saved.meta.terminating) == (("a/b", "c/d"), False)
    assert json.loads(found.saved.raw)["spec"] == {"size": 3}


def test_a_namespace_takes_nothing_that_went_before_beside_or_after_it():
    events, namespace = Events(), obj("Namespace", "shop")
    stuck = obj("Shop", "stuck-for-long")
    events.remove(obj("RoleBinding", "revoked"))
    events.begin(namespace)
    events.remove(obj("ClusterRoleBinding", "meanwhile"), obj("ConfigMap", "menu"))
    events.begin(stuck, at="2026-01-01T00:00:00Z")
    events.remove(obj("ClusterRole", "owned", owners=[namespace]), namespace)
    events.remove(obj("Secret", "of-the-next-namespace"))

    assert events.deletions() == [
        ("Secret shop/of-the-next-namespace", ["Secret/of-the-next-namespace"]),
        ("Shop shop/stuck-for-long", ["Shop/stuck-for-long"]),
        ("ClusterRoleBinding meanwhile", ["ClusterRoleBinding/meanwhile"]),
        ("Namespace shop", ["ClusterRole/owned", "ConfigMap/menu", "Namespace/shop"]),
        ("RoleBinding shop/revoked", ["RoleBinding/revoked"]),
    ]


def test_each_life_of_a_name_has_its_own_deletion():
    events = Events()
    for contents in (["a", "b"], ["a", "c"], ["c", "b"]):
        events.begin(namespace := obj("Namespace", "shop"))
        events.remove(*(obj("ConfigMap", name) for name in contents), namespace)

    assert [found[:-1] for _, found in events.deletions()] == [
        ["ConfigMap/b", "ConfigMap/c"],
        ["ConfigMap/a", "ConfigMap/c"],
        ["ConfigMap/a", "ConfigMap/b"],
    ]


def test_churn_is_left_out_but_not_what_an_operator_owns():
    events, stays, web = Events(), obj("StatefulSet", "stays"), obj("Deployment", "web")
    replicas = obj("ReplicaSet", "web-1", owners=[web])
    events.remove(*(obj("Pod", "stays-0", owners=[stays]) for _ in range(3)))
    events.remove(obj("Pod", "web-1-old", owners=[replicas]), record(1, "superseded"))
    events.remove(obj("Pod", "done", status={"phase": "Succeeded"}))
    events.remove(obj("Secret", "password", owners=[obj("Database", "stays")]))
    events.remove(web, replicas, obj("Pod", "web-1-new", owners=[replicas]))

    assert events.deletions() == [
        ("Deployment shop/web", ["Deployment/web", "Pod/web-1-new", "ReplicaSet/web-1"]),
        ("Secret shop/password", ["Secret/password"]),
    ]


def test_endpoints_are_churn_unless_a_person_made_them():
    events, managed = Events(), {"endpoints.kubernetes.io/managed-by": "endpoint-controller"}
    events.remove(obj("Endpoints", "generated", labels=managed), obj("Endpoints", "manual"))

    assert list(dict(events.deletions())) == ["Endpoints shop/manual"]


def test_a_helm_hook_is_churn_only_if_its_kind_holds_no_data():
    events, hook = Events(), {"helm.sh/hook": "pre-install"}
    for kind in ("Job", "ServiceAccount", "Secret", "PersistentVolumeClaim"):
        events.remove(obj(kind, "hook", annotations=hook))

    found = dict(events.deletions())
    assert set(found) == {"Secret shop/hook", "PersistentVolumeClaim shop/hook"}


def test_an_uninstall_has_its_records_as_they_were_and_nothing_that_an_upgrade_removed():
    events, newest = Events(), record(2, "deployed")
    kept = OF_RELEASE | {"helm.sh/resource-policy": "keep"}
    events.send("ADDED", newest)
    events.remove(obj("ConfigMap", "dropped", annotations=OF_RELEASE))
    newest["metadata"]["labels"]["status"] = "uninstalling"
    events.send("MODIFIED", newest)
    events.remove(obj("Service", "web", annotations=OF_RELEASE), obj("Endpoints", "web"))
    events.remove(obj("ConfigMap", "kept", annotations=kept), record(1, "superseded"), newest)
    events.remove(obj("ConfigMap", "later", annotations=OF_RELEASE))

    found = dict(events.deletions())
    assert found.pop("Helm release shop/web") == [
        "Endpoints/web",
        "Secret/sh.helm.release.v1.web.v1",
        "Secret/sh.helm.release.v1.web.v2",
        "Service/web",
    ]
    assert set(found) == {f"ConfigMap shop/{name}" for name in ("dropped", "kept", "later")}
    (root,) = (each for each in events.deleted if each.uninstalls)
    assert root.saved.meta.labels["status"] == "deployed"


def test_what_a_gitops_finalizer_took_belongs_to_its_application():
    events = Events()
    application = obj(
        "Application.argoproj.io",
        "shop",
        namespace="argocd",
        finalizers=["resources-finalizer.argocd.argoproj.io"],
        spec={"destination": {"name": "in-cluster"}},
        status={
            "resources": [
                {"version": "v1", "kind": "ConfigMap", "namespace": "shop", "name": "menu"}
            ]
        },
    )
    events.begin(application)
    events.remove(obj("ConfigMap", "menu"), obj("ConfigMap", "other"), application)

    assert events.deletions() == [
        ("ConfigMap shop/other", ["ConfigMap/other"]),
        ("Application argocd/shop", ["Application/shop", "ConfigMap/menu"]),
    ]

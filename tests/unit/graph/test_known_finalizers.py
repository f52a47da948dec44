"""What goes with an object that has no ownerReference to it: by Kubernetes, or by a finalizer."""

import pytest

from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.objects import Read
from controller.graph.relations import finalizers
from controller.graph.spare import holders
from controller.kube.errors import ForbiddenError
from controller.policy.known_finalizers import known_finalizers
from controller.policy.search import Search
from tests.unit.graph.building import graph_of, item, names, obj

ARGO = "resources-finalizer.argocd.argoproj.io"
FLUX = "finalizers.fluxcd.io"


def goes_with(holder, *others):
    """It also checks that the relation reads the same from either end."""
    graph = graph_of(holder, *others)
    along = names(edge.dependent for edge in cascade(graph, [DeleteRequest(item(holder))]).along)
    held = [
        each
        for each in map(item, others)
        if item(holder).ref in [edge.dependency.ref for edge in holders(graph, each)]
    ]
    assert names(held) == along
    return along


def listed(*documents):
    return [item(each).ref._asdict() for each in documents]


def test_every_entry_compiles():
    assert all(rule.searches.compiled for rule in known_finalizers())


def test_a_token_goes_with_its_account_but_a_secret_that_only_names_it_stays():
    named = {"kubernetes.io/service-account.name": "ci"}
    token = obj("Secret", "token", annotations=named, type="kubernetes.io/service-account-token")
    other = obj("Secret", "other", annotations=named, type="Opaque")
    assert goes_with(obj("ServiceAccount", "ci"), token, other) == ["Secret/token"]


def test_pods_go_with_their_node():
    pods = [obj("Pod", node, spec={"nodeName": node}) for node in "ab"]
    assert goes_with(obj("Node", "a"), obj("Node", "b"), *pods) == ["Pod/a"]


@pytest.mark.parametrize(
    ("policy", "source", "uid", "goes"),
    [
        ("Delete", {"csi": {"driver": "d"}}, None, True),
        ("Retain", {"csi": {"driver": "d"}}, None, False),
        ("Delete", {"local": {"path": "/data"}}, None, False),
        ("Delete", {"csi": {"driver": "d"}}, "of-an-earlier-claim", False),
    ],
)
def test_a_volume_goes_with_its_claim_if_something_reclaims_it(policy, source, uid, goes):
    claim = obj("PersistentVolumeClaim", "data", spec={"volumeName": "v"})
    bound = {"namespace": "shop", "name": "data", "uid": uid or claim["metadata"]["uid"]}
    spec = {"persistentVolumeReclaimPolicy": policy, "claimRef": bound, **source}
    assert (
        goes_with(claim, obj("PersistentVolume", "v", spec=spec)) == ["PersistentVolume/v"] * goes
    )


def application(*resources, finalizers=(ARGO,), server="https://kubernetes.default.svc", **spec):
    return obj(
        "Application.argoproj.io",
        "shop",
        namespace="argocd",
        finalizers=list(finalizers),
        spec={"destination": {"server": server}, **spec},
        status={"resources": listed(*resources)},
    )


def test_argo_cd_deletes_what_it_lists_but_for_what_it_leaves():
    web = obj("Deployment", "web")
    deployed = [
        web,
        obj("CustomResourceDefinition", "shops.example.com"),
        obj("Secret", "kept", annotations={"argocd.argoproj.io/sync-options": "a=b, Delete=false"}),
    ]
    others = [*deployed, obj("ReplicaSet", "web-1", owners=[web]), obj("Secret", "unlisted")]
    assert goes_with(application(*deployed), *others) == ["Deployment/web", "ReplicaSet/web-1"]
    for leaving in (
        application(*deployed, finalizers=[]),
        application(*deployed, server="https://other.example.com"),
        application(*deployed, syncPolicy={"syncOptions": ["Delete=false"]}),
    ):
        assert goes_with(leaving, *others) == []


def test_a_gitops_tool_brings_an_object_back_even_with_no_finalizer():
    web, other = obj("Deployment", "web"), obj("Deployment", "other")
    graph = graph_of(application(web, finalizers=[]), web, other)
    assert [rule.tool for _, rule in finalizers.deployers_of(graph, item(web))] == ["Argo CD"]
    assert finalizers.deployers_of(graph, item(other)) == []


def test_a_finalizer_is_not_foreseen_if_its_rule_cannot_be_evaluated():
    remote, broken = application(server="https://other.example.com"), application()
    broken["status"]["resources"] = [{"kind": "Secret"}]
    broken["metadata"] |= {"name": "broken", "finalizers": [ARGO, "example.com/other"]}
    graph = graph_of(remote, broken)
    assert finalizers.foreseen_finalizers(graph, item(remote)) == {ARGO}
    assert [bool(r.outside) for r, _ in finalizers.deleting_rules(graph, item(remote))] == [True]
    assert finalizers.foreseen_finalizers(graph, item(broken)) == set()


@pytest.mark.parametrize(
    ("spec", "prunes"),
    [
        ({"prune": True}, True),
        ({"prune": False}, False),
        ({"prune": False, "deletionPolicy": "WaitForTermination"}, True),
        ({"prune": True, "deletionPolicy": "Orphan"}, False),
        ({"prune": True, "suspend": True}, False),
        ({"prune": True, "kubeConfig": {"secretRef": {"name": "remote"}}}, False),
    ],
)
def test_a_kustomization_prunes_what_still_has_its_labels(spec, prunes):
    prefix = "kustomize.toolkit.fluxcd.io"
    labels = {f"{prefix}/name": "apps", f"{prefix}/namespace": "shop"}
    objects = [
        obj("ClusterRole", "a:b", labels=labels),
        obj("ConfigMap", "kept", labels=labels, annotations={f"{prefix}/prune": "disabled"}),
        obj("ConfigMap", "moved", labels=labels | {f"{prefix}/name": "other"}),
    ]
    ids = [
        "_a__b_rbac.authorization.k8s.io_ClusterRole",
        "shop_kept__ConfigMap",
        "shop_moved__ConfigMap",
    ]
    status = {"inventory": {"entries": [{"id": each} for each in ids]}}
    apps = obj(f"Kustomization.{prefix}", "apps", finalizers=[FLUX], spec=spec, status=status)
    assert goes_with(apps, *objects) == ["ClusterRole/a:b"] * prunes


def test_a_helm_release_is_uninstalled():
    labels = {"helm.toolkit.fluxcd.io/name": "db", "helm.toolkit.fluxcd.io/namespace": "shop"}
    marks = {"labels": labels, "annotations": {"meta.helm.sh/release-name": "db"}}
    status = {"storageNamespace": "data", "history": [{"name": "db"}], "helmChart": "shop/chart"}
    release = obj(
        "HelmRelease.helm.toolkit.fluxcd.io", "db", finalizers=[FLUX], spec={}, status=status
    )
    assert goes_with(
        release,
        obj("StatefulSet", "db", namespace="data", **marks),
        obj("ClusterRole", "db", **marks),
        obj("CustomResourceDefinition", "from.crds.example.com", labels=labels),
        obj("Secret", "record", namespace="data", labels={"owner": "helm", "name": "db"}),
        obj("Secret", "other", namespace="data", labels={"owner": "helm", "name": "other"}),
        obj("HelmChart.source.toolkit.fluxcd.io", "chart"),
    ) == ["ClusterRole/db", "HelmChart/chart", "Secret/record", "StatefulSet/db"]


@pytest.mark.parametrize(("policy", "deletes"), [("Foreground", True), ("Orphan", False)])
def test_config_sync_deletes_its_inventory_in_the_foreground(policy, deletes):
    managed = obj("ConfigMap", "c", annotations={"config.k8s.io/owning-inventory": "shop_sync"})
    sync = obj(
        "RepoSync.configsync.gke.io",
        "sync",
        finalizers=["configsync.gke.io/reconciler"],
        annotations={"configsync.gke.io/deletion-propagation-policy": policy},
    )
    group = obj("ResourceGroup.kpt.dev", "sync", spec={"resources": listed(managed)})
    assert goes_with(sync, group, managed) == ["ConfigMap/c"] * deletes


def test_olm_deletes_the_roles_and_webhooks_of_a_version():
    labels = {
        "olm.owner": "etcd.v1",
        "olm.owner.namespace": "shop",
        "olm.owner.kind": "ClusterServiceVersion",
    }
    version = obj(
        "ClusterServiceVersion.operators.coreos.com",
        "etcd.v1",
        finalizers=["operators.coreos.com/csv-cleanup"],
    )
    assert goes_with(
        version,
        obj("ClusterRole", "own", labels=labels),
        obj("ValidatingWebhookConfiguration", "own", labels=labels),
        obj("ClusterRole", "next", labels=labels | {"olm.owner": "etcd.v2"}),
    ) == ["ClusterRole/own", "ValidatingWebhookConfiguration/own"]


@pytest.mark.parametrize(("policy", "goes"), [("Delete", True), ("Retain", False)])
def test_a_volume_snapshot_takes_its_content(policy, goes):
    snapshot = obj(
        "VolumeSnapshot.snapshot.storage.k8s.io",
        "nightly",
        finalizers=["snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"],
        status={"boundVolumeSnapshotContentName": "content"},
    )
    spec = {"deletionPolicy": policy, "volumeSnapshotRef": {"uid": snapshot["metadata"]["uid"]}}
    content = obj(
        "VolumeSnapshotContent.snapshot.storage.k8s.io", "content", namespace="", spec=spec
    )
    assert goes_with(snapshot, content) == ["VolumeSnapshotContent/content"] * goes


def test_the_aws_controller_deletes_the_bindings_of_a_service():
    service = obj("Service", "web", finalizers=["service.k8s.aws/resources"])
    bindings = [
        obj("TargetGroupBinding.elbv2.k8s.aws", name, labels={"service.k8s.aws/stack-name": name})
        for name in ("web", "other")
    ]
    assert goes_with(service, *bindings) == ["TargetGroupBinding/web"]


@pytest.mark.parametrize("policy", ["Delete", "Recycle", "Retain"])
def test_a_lock_covers_the_claim_of_any_volume_that_is_not_retained(policy):
    claim, snapshot = (
        obj("PersistentVolumeClaim", "c"),
        obj("VolumeSnapshot.snapshot.storage.k8s.io", "s"),
    )
    to_claim, to_snapshot = (
        {key: each["metadata"][key] for key in ("namespace", "name", "uid")}
        for each in (claim, snapshot)
    )
    spec = {"claimRef": to_claim, "persistentVolumeReclaimPolicy": policy}
    volume = obj("PersistentVolume", "v", spec=spec)
    spec = {"volumeSnapshotRef": to_snapshot, "deletionPolicy": policy}
    content = obj("VolumeSnapshotContent.snapshot.storage.k8s.io", "c", namespace="", spec=spec)
    graph = graph_of(claim, snapshot, volume, content)
    for data, holder in ((volume, claim), (content, snapshot)):
        found = [edge.dependency.ref for edge in holders(graph, item(data), to_lock=True)]
        assert found == [item(holder).ref] * (policy != "Retain")


def test_what_a_finalizer_deletes_is_not_foreseen_where_it_cannot_be_read():
    web = obj("Deployment", "web")
    for holder in (application(web), helm_release("web")):
        graph = graph_of(holder)
        assert finalizers.gitops_rules(graph, item(holder))[0][1] is True
        graph.note_failed(Read(item(web).resource), ForbiddenError(403, "Forbidden", "no"))
        assert finalizers.gitops_rules(graph, item(holder))[0][1] is None
        assert finalizers.foreseen_finalizers(graph, item(holder)) == set()


def helm_release(name):
    status = {"storageNamespace": "shop", "history": [{"name": name}]}
    return obj(
        "HelmRelease.helm.toolkit.fluxcd.io", name, finalizers=[FLUX], spec={}, status=status
    )


def test_each_object_is_compared_only_with_the_holders_that_could_have_it(monkeypatch):
    deployers, deployed, records = [], [], []
    for name in (f"app-{number}" for number in range(50)):
        labels = {"helm.toolkit.fluxcd.io/name": name, "helm.toolkit.fluxcd.io/namespace": "shop"}
        web = obj(
            "Deployment", name, labels=labels, annotations={"meta.helm.sh/release-name": name}
        )
        store = application(web)
        store["metadata"]["name"] = name
        deployers += store, helm_release(name)
        deployed.append(web)
        records.append(obj("Secret", name, labels={"owner": "helm", "name": name}))
    graph, compared, admits = graph_of(*deployers, *deployed, *records), [], Search.admits
    monkeypatch.setattr(Search, "admits", lambda *pair: compared.append(pair) or admits(*pair))

    assert len(cascade(graph, (DeleteRequest(item(each)) for each in deployers)).along) == 100
    for each in map(item, deployed):
        assert len(finalizers.deployers_of(graph, each)) == 2
        assert len(finalizers.deleters_of(graph, each)) == 2
    assert len(compared) <= 10 * len(deployed)


@pytest.mark.parametrize(
    ("spec", "deletes"),
    [({}, True), ({"paused": True}, True), ({"noopDelete": True}, False), ({"cluster": {}}, False)],
)
def test_kapp_controller_deletes_what_it_created_but_not_what_inherited_its_label(spec, deletes):
    def labelled(kind, name, created_as, **annotations):
        annotations["kapp.k14s.io/identity"] = f"v1;shop/{created_as};v1"
        return obj(kind, name, labels={"kapp.k14s.io/app": "17"}, annotations=annotations)

    app = obj(
        "App.kappctrl.k14s.io",
        "store",
        finalizers=["finalizers.kapp-ctrl.k14s.io/delete"],
        spec=spec,
        status={"deploy": {"kapp": {"associatedResources": {"label": "kapp.k14s.io/app=17"}}}},
    )
    database, claim = "apps/StatefulSet/db", "PersistentVolumeClaim"
    found = goes_with(
        app,
        labelled("StatefulSet", "db", database),
        labelled(claim, "data-db-0", database),
        labelled(claim, "cache-db-0", database, **{"kapp.k14s.io/owned-for-deletion": ""}),
        labelled("Secret", "key", "/Secret/key", **{"kapp.k14s.io/delete-strategy": "orphan"}),
        obj("ConfigMap", "store.app"),
    )
    assert found == ["ConfigMap/store.app", f"{claim}/cache-db-0", "StatefulSet/db"] * deletes

"""Keep marks, and what a kept object keeps with it."""

import pytest

from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.keep import keep_mark
from controller.graph.spare import spare, spare_holders
from controller.kube.objects import POD, Meta
from tests.unit.graph.building import graph_of, item, obj

LOCK = {"teardown.dev/protected": "true"}
OPTIONS = "argocd.argoproj.io/sync-options"
KEEP = {"teardown.dev/keep": "true"}


@pytest.mark.parametrize("where", ["raw_annotations", "raw_labels"])
@pytest.mark.parametrize(
    "mark",
    [
        "teardown.dev/keep: true",
        "helm.sh/resource-policy: keep",
        "cli-utils.sigs.k8s.io/on-remove: keep",
        "client.lifecycle.config.k8s.io/deletion: detach",
        "kustomize.toolkit.fluxcd.io/prune: disabled",
        "kapp.k14s.io/delete-strategy: orphan",
        f"{OPTIONS}: Delete=false",
    ],
)
def test_each_tools_mark_spares_an_object(mark, where):
    key, value = mark.split(": ")
    assert keep_mark(Meta(**{where: {key: value}}), POD) == mark
    assert keep_mark(Meta(**{where: {key: f" {value.upper()} "}}), POD) == mark
    assert keep_mark(Meta(**{where: {key: "false"}}), POD) is None


@pytest.mark.parametrize(
    ("options", "spared"),
    [("Prune=false, Delete=false", True), ("Prune=false", False), ("NoDelete=false", False)],
)
def test_argo_cds_mark_is_one_option_among_several(options, spared):
    assert bool(keep_mark(Meta(raw_annotations={OPTIONS: options}), POD)) is spared


def spared(*documents):
    """By name, why each stays if all are to be deleted."""
    items = [item(each) for each in documents]
    reasons = spare(cascade(graph_of(*documents), map(DeleteRequest, items)))
    return {each.meta.name: reasons[each.meta.uid] for each in items if each.meta.uid in reasons}


def test_a_kept_object_keeps_its_namespace_and_its_crd_and_nothing_else():
    reason = "deleting it would delete Shop a/kept, which is kept"
    assert spared(
        obj("Namespace", "a"),
        obj("CustomResourceDefinition", "shops.example.com"),
        obj("Shop", "kept", namespace="a", annotations=KEEP),
        obj("Shop", "other", namespace="a"),
        obj("Namespace", "b"),
        obj("CustomResourceDefinition", "shops.example.org"),
    ) == {"a": reason, "shops.example.com": reason, "kept": "teardown.dev/keep: true"}


def test_a_kept_namespace_does_not_keep_its_contents():
    assert list(spared(obj("Namespace", "shop", labels=KEEP), obj("ConfigMap", "x"))) == ["shop"]


@pytest.mark.parametrize(
    ("kind", "is_confirmed", "annotations", "staying"),
    [
        ("Secret", False, {}, ["child"]),
        ("Secret", False, KEEP, ["shop", "owner", "child"]),
        ("Secret", True, {}, ["shop", "owner", "child"]),
        ("Pod", False, {}, []),
        ("Pod", True, {}, ["shop", "owner", "child"]),
    ],
)
def test_a_lock_label_on_a_dependent_keeps_what_the_admission_rule_does(
    kind, is_confirmed, annotations, staying
):
    owner = obj("Shop", "owner")
    child = obj(kind, "child", owners=[owner], labels=LOCK, annotations=dict(annotations))
    if is_confirmed:
        child["metadata"]["annotations"][f"protected.teardown.dev/{child['metadata']['uid']}"] = ""
    reasons = spared(obj("Namespace", "shop"), owner, child)
    assert list(reasons) == staying
    assert ("it goes when its owner" in reasons.get("child", "")) is (staying == ["child"])


def test_a_kept_object_keeps_the_owner_of_an_owner_that_has_only_a_lock_label():
    top = obj("Shop", "top")
    middle = obj("Database", "middle", owners=[top], labels=LOCK)
    kept = obj("Secret", "kept", owners=[middle], labels=KEEP)
    assert list(spared(top, middle, kept)) == ["top", "middle", "kept"]

    requests = [DeleteRequest(item(each)) for each in (top, obj("Shop", "other"))]
    found = spare_holders(graph_of(top, middle, kept), requests, [item(kept)])
    assert list(found) == [top["metadata"]["uid"]]

"""Keep marks, and what a kept object keeps with it."""

import pytest

from controller.graph.keep import keep_mark, kept
from controller.kube.objects import Meta
from tests.policy.nodes import node

CRD = "CustomResourceDefinition.apiextensions.k8s.io"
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
    assert keep_mark(Meta(**{where: {key: value}})) == mark
    assert keep_mark(Meta(**{where: {key: f" {value.upper()} "}})) == mark
    assert keep_mark(Meta(**{where: {key: "false"}})) is None


@pytest.mark.parametrize(
    ("options", "spared"),
    [("Prune=false, Delete=false", True), ("Prune=false", False), ("NoDelete=false", False)],
)
def test_argo_cds_mark_is_one_option_among_several(options, spared):
    assert bool(keep_mark(Meta(raw_annotations={OPTIONS: options}))) is spared


def test_a_kept_object_keeps_its_namespace_and_its_crd_and_nothing_else():
    objects = [
        node("Namespace", "a"),
        node(CRD, "shops.example.com"),
        node("Shop.example.com", "a/kept", KEEP),
        node("Shop.example.com", "a/other"),
        node("Namespace", "b"),
        node(CRD, "shops.example.org"),
        node("Namespace.example.com", "a"),
    ]
    reason = "deleting it would delete Shop a/kept, which is kept"
    assert kept(objects) == {0: reason, 1: reason, 2: "teardown.dev/keep: true"}


def test_a_kept_namespace_does_not_keep_its_contents():
    assert list(kept([node("Namespace", "a", KEEP), node("ConfigMap", "a/x")])) == [0]

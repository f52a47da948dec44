"""Single deletions beside real products' manifests. The labels are model-labelled."""

from functools import cache
from pathlib import Path

import pytest
import yaml

from controller.graph.breaks import breaks
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.objects import ObjectGraph, whole_object
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Resource
from tests.harness.kinds import LOADER, ROOT
from tests.unit.graph.building import BUILT_IN, obj

MANIFESTS = ROOT.parent / "shared" / "products"
DATA = Path(__file__).with_name("products")
DELETIONS = yaml.safe_load((DATA / "deletions.yaml").read_text())
NAMESPACES = {"argo-cd": "argocd"}

pytestmark = pytest.mark.skipif(not MANIFESTS.is_dir(), reason=f"{MANIFESTS} is missing")


@cache
def installed(product):
    """The product and the user's objects, with one ready Pod for each workload."""
    documents = [*filter(None, yaml.load_all((MANIFESTS / f"{product}.yaml").read_text(), LOADER))]
    documents += yaml.safe_load((DATA / "beside.yaml").read_text())[product]
    graph = ObjectGraph.of((), [*BUILT_IN.values(), *map(defined_by, crds_in(documents))])
    for document in documents:
        resource = graph.resources[GroupKind.of(document["apiVersion"], document["kind"])]
        meta = document["metadata"]
        if resource.namespaced:
            meta.setdefault("namespace", NAMESPACES.get(product, "shop"))
        else:
            meta.pop("namespace", None)
        meta["uid"] = f"{resource.kind}/{meta.get('namespace')}/{meta['name']}"
        for owner in meta.get("ownerReferences", ()):
            owner["uid"] = f"{owner['kind']}/{meta['namespace']}/{owner['name']}"
        if resource.group == "apps":
            document["status"] = {"readyReplicas": 1}
            template, namespace = document["spec"]["template"], meta["namespace"]
            pod = obj("Pod", f"{meta['name']}-0", namespace=namespace, owners=[document])
            pod["metadata"]["labels"] = template["metadata"]["labels"]
            documents.append(pod | {"spec": template["spec"] | {"nodeName": "one"}})
        graph.add(Item.of(resource, document), {whole_object: document})
    return graph


def crds_in(documents):
    return [each["spec"] for each in documents if each["kind"] == "CustomResourceDefinition"]


def defined_by(crd):
    names = crd["names"]
    return Resource(crd["group"], "v1", names["kind"], names["plural"], crd["scope"] != "Cluster")


@pytest.mark.parametrize(
    ("product", "case"),
    [
        pytest.param(product, case, id=f"{product}: {case['delete']}")
        for product, cases in DELETIONS.items()
        for case in cases
    ],
)
def test_what_breaks_is_named_and_nothing_else_is_a_harm(product, case):
    graph = installed(product)
    [target] = [each for each in graph.everything() if str(each.ref) == case["delete"]]

    found = breaks(graph, cascade(graph, [DeleteRequest(target)]))

    if "breaks" in case:
        assert case["breaks"] in [str(edge.dependent.ref) for edge in found]
    else:
        assert [str(edge.dependent.ref) for edge in found if edge.confidence == "Proven"] == []

"""Nothing has leaked where a real product is installed, with a user's objects beside it."""

import pytest

from controller.graph.objects import whole_object
from tests.support.scanning import scan_graph, verdicts
from tests.unit.graph.building import graph_of, item, obj
from tests.unit.graph.test_products import MANIFESTS, installed
from tests.unit.graph.workloads import mounting, workload

pytestmark = pytest.mark.skipif(not MANIFESTS.is_dir(), reason=f"{MANIFESTS} is missing")

# Mostly what the product's programs make when they start, and find again by a name in their code.
ALSO_THERE = {
    "argo-cd": [obj("Secret", "argocd-initial-admin-secret", namespace="argocd")],
    "cert-manager": [obj("Secret", "acme-account", namespace="cert-manager")],
    "cloudnative-pg": [obj("Secret", "cnpg-ca-secret", namespace="cnpg-system")],
    "longhorn": [
        obj("Secret", "longhorn-webhook-ca", namespace="longhorn-system"),
        workload("batch", volumes=mounting("scratch")),
    ],
    "microservices-demo": [],
}


@pytest.mark.parametrize("product", ALSO_THERE)
def test_a_healthy_product_has_no_findings(product):
    manifests = installed(product)
    graph = graph_of(*ALSO_THERE[product])
    for each in manifests.everything():
        graph.add(each, {whole_object: manifests.document(each)})
    assert scan_graph(graph) == {"findings": [], "notes": []}

    stray = obj("Secret", "stray")
    graph.add(item(stray), {whole_object: stray})
    assert verdicts(scan_graph(graph)) == {"Secret stray": "Unused Likely"}

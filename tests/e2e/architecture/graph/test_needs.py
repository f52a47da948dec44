"""The questions about need get all that they ask for from the reader, for a tenant too."""

from controller.engine.reader import GraphReader
from controller.graph.breaks import breaks
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.holds import holds
from controller.kube.objects import ObjectRef
from tests.harness import rule
from tests.support.connecting import connect


async def test_a_tenant_learns_what_breaks_and_holds_in_its_own_namespace(api):
    api.create("Secret", "password")
    api.create("Shop", "a", spec={"passwordSecretRef": {"name": "password"}})
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    api.create("PersistentVolumeClaim", "data", spec=spec)
    volumes = [{"name": "v", "persistentVolumeClaim": {"claimName": "data"}}]
    containers = [{"name": "c", "image": "x"}]
    pod = {"containers": containers, "volumes": volumes, "nodeName": "absent"}
    api.create("Pod", "web", spec=pod | {"terminationGracePeriodSeconds": 0})
    tenant = api.service_account("tenant")
    api.grant(tenant.user, [rule("get list", "*", "*")], namespace=api.namespace)
    kinds = {"Secret": "password", "PersistentVolumeClaim": "data"}

    def query(graph):
        found = [graph.get(ObjectRef("", k, api.namespace, name)) for k, name in kinds.items()]
        deletion = cascade(graph, map(DeleteRequest, filter(None, found)))
        return breaks(graph, deletion), holds(graph, deletion)

    async with connect(tenant.kubeconfig) as cluster:
        await cluster.discovery.refresh()
        reader = GraphReader(cluster)
        broken, blockers = await reader.ask(query)

    pairs = [(each.dependent.meta.name, each.dependency.meta.name) for each in broken]
    assert pairs == [("web", "data"), ("a", "password")]
    assert [each.reason for each in blockers] == ["ClaimInUse"]
    assert "shops.example.com" in map(str, reader.graph.unread)

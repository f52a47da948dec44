"""What the demo's cluster holds: two shops, what was made for each, and one policy."""

import asyncio
from typing import NamedTuple

import yaml

from controller.api import names
from controller.kube.client import Client, path_of
from controller.kube.objects import Json, Key, Resource
from controller.kube.resources import CLUSTER_ROLES, CONFIG_MAPS, NAMESPACES

SHOPS = Resource("example.com", "v1", "Shop", "shops", True)
ORDERS = Resource("example.com", "v1", "Order", "orders", True)
DATABASES = Resource("example.com", "v1", "Database", "databases", True)
BACKUP_FINALIZER = "example.com/final-backup"

POLICY = """\
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata: {name: shop}
spec:
  subject: {apiVersion: example.com/v1, kind: Shop}
  inUseBy:
  - apiVersion: example.com/v1
    kind: Order
    references: object.metadata.namespace + '/' + object.?spec.?shop.orValue('')
  steps:
  - name: databases
    delete:
      objects:
      - apiVersion: example.com/v1
        kind: Database
        namespace: data
        labelSelector:
          matchLabels: {shop: "${subject.metadata.namespace}.${subject.metadata.name}"}
  - name: access
    delete:
      objects:
      - apiVersion: rbac.authorization.k8s.io/v1
        kind: ClusterRole
        labelSelector:
          matchLabels: {shop: "${subject.metadata.namespace}.${subject.metadata.name}"}
"""


class Prop(NamedTuple):
    resource: Resource
    key: Key

    def __str__(self) -> str:
        return str(self.resource.ref(*self.key))


SHOP = Prop(SHOPS, ("retail", "corner"))
ORDER = Prop(ORDERS, ("retail", "order-1042"))
STOCK = Prop(DATABASES, ("data", "corner-stock"))
SALES = Prop(DATABASES, ("data", "corner-sales"))
LEDGER = Prop(DATABASES, ("data", "corner-ledger"))
ROLE = Prop(CLUSTER_ROLES, ("", "corner-backup"))
SETTINGS = Prop(CONFIG_MAPS, ("retail", "corner-settings"))
OTHER_SHOP = Prop(SHOPS, ("retail", "harbour"))
OTHER_STOCK = Prop(DATABASES, ("data", "harbour-stock"))

GOES = (STOCK, SALES, ROLE, SHOP, SETTINGS)
STAYS = (LEDGER, OTHER_SHOP, OTHER_STOCK)

DEFINITIONS: list[Json] = [
    {
        "apiVersion": "apiextensions.k8s.io/v1",
        "kind": "CustomResourceDefinition",
        "metadata": {"name": str(each)},
        "spec": {
            "group": each.group,
            "scope": "Namespaced",
            "names": {"kind": each.kind, "plural": each.plural},
            "versions": [
                {
                    "name": each.version,
                    "served": True,
                    "storage": True,
                    "schema": {
                        "openAPIV3Schema": {
                            "type": "object",
                            "x-kubernetes-preserve-unknown-fields": True,
                        }
                    },
                }
            ],
        },
    }
    for each in (SHOPS, ORDERS, DATABASES)
]


async def stage(client: Client) -> None:
    async def create(prop: Prop, spec: Json | None = None, **metadata: object) -> Json:
        metadata |= {"namespace": prop.key[0], "name": prop.key[1]}
        document = {"metadata": metadata, **({"spec": spec} if spec else {})}
        return await client.create(prop.resource, document)

    for namespace in ("retail", "data"):
        await create(Prop(NAMESPACES, ("", namespace)))
    ours = {"shop": ".".join(SHOP.key)}
    # Together, since the server delays each create of a kind that is new to it.
    shop, *_ = await asyncio.gather(
        create(SHOP),
        create(ORDER, {"shop": SHOP.key[1]}),
        create(STOCK, labels=ours),
        create(SALES, labels=ours),
        create(LEDGER, labels=ours, annotations={"teardown.dev/keep": "true"}),
        create(ROLE, labels=ours),
        create(OTHER_SHOP),
        create(OTHER_STOCK, labels={"shop": ".".join(OTHER_SHOP.key)}),
        client.create(names.POLICIES, yaml.safe_load(POLICY)),
    )
    owner = {"apiVersion": SHOPS.api_version, "kind": SHOPS.kind}
    owner |= {field: shop["metadata"][field] for field in ("name", "uid")}
    await create(SETTINGS, ownerReferences=[owner])
    # Under the name of an operator, since `why` tells who set a finalizer.
    await client.request(
        "PATCH",
        path_of(DATABASES, *SALES.key),
        parameters={"fieldManager": "backup-operator"},
        body={"metadata": {"finalizers": [BACKUP_FINALIZER]}},
        content_type="application/merge-patch+json",
    )

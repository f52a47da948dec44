"""The demo's namespaces that no policy governs: one with an operator, and one that is restored.

The sandbox has no nodes, so the demo plays the kubelet and the operator.
"""

import asyncio

import yaml

from controller.cli.demo.scene import BACKUP_FINALIZER, DATABASES
from controller.kube.client import Client, Query, path_of
from controller.kube.cluster import Cluster
from controller.kube.objects import GroupKind
from controller.kube.resources import DEPLOYMENTS, PODS

NAME = "staging"
ACCIDENT = "prod"
OPERATOR = "backup-operator"
_PAUSE_SECONDS = 0.1

_OBJECTS = f"""
- {{apiVersion: v1, kind: Namespace, metadata: {{name: {NAME}}}}}
- {{apiVersion: v1, kind: Secret, metadata: {{name: backup-key}}}}
- {{apiVersion: v1, kind: ServiceAccount, metadata: {{name: {OPERATOR}}}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {{name: {OPERATOR}}}
  spec:
    selector: {{matchLabels: {{app: {OPERATOR}}}}}
    template:
      metadata: {{labels: {{app: {OPERATOR}}}}}
      spec:
        serviceAccountName: {OPERATOR}
        containers: [{{name: operator, image: example.com/{OPERATOR}}}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {{name: {OPERATOR}}}
  rules: [{{apiGroups: [{DATABASES.group}], resources: [{DATABASES.plural}], verbs: ["*"]}}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {{name: {OPERATOR}}}
  roleRef: {{kind: ClusterRole, name: {OPERATOR}}}
  subjects: [{{kind: ServiceAccount, name: {OPERATOR}}}]
- {{apiVersion: v1, kind: Service, metadata: {{name: checks}}, spec: {{ports: [{{port: 443}}]}}}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {{name: backups}}
  webhooks:
  - name: backups.example.com
    clientConfig: {{service: {{namespace: {NAME}, name: checks}}}}
    rules:
    - {{apiGroups: [example.com], apiVersions: [v1], resources: [backups], operations: [CREATE]}}
    sideEffects: None
    admissionReviewVersions: [v1]
- apiVersion: {DATABASES.api_version}
  kind: {DATABASES.kind}
  metadata: {{name: orders, finalizers: [{BACKUP_FINALIZER}]}}
"""
_ACCIDENT_OBJECTS = f"""
- {{apiVersion: v1, kind: Namespace, metadata: {{name: {ACCIDENT}}}}}
- {{apiVersion: v1, kind: Secret, metadata: {{name: keys}}, stringData: {{password: example}}}}
- {{apiVersion: v1, kind: Service, metadata: {{name: web}}, spec: {{ports: [{{port: 80}}]}}}}
"""


async def stage(cluster: Cluster) -> None:
    await _create(cluster, _OBJECTS, NAME)


async def stage_accident(cluster: Cluster) -> None:
    await _create(cluster, _ACCIDENT_OBJECTS, ACCIDENT)


async def _create(cluster: Cluster, objects: str, namespace: str) -> None:
    for document in yaml.safe_load(objects):
        resource = await cluster.discovery.resolve(
            GroupKind.of(document["apiVersion"], document["kind"])
        )
        assert resource, "the sandbox serves all of these kinds"
        document["metadata"] |= {"namespace": namespace} if resource.namespaced else {}
        await cluster.client.create(resource, document)


async def start_operator(client: Client) -> bool:
    """Marks its Pod as ready, as a kubelet would. True once its Deployment reports that."""
    status = {"phase": "Running", "conditions": [{"type": "Ready", "status": "True"}]}
    for pod in (await client.list_meta(Query(PODS, NAME)))[0]:
        await client.request(
            "PATCH",
            f"{path_of(PODS, *pod.key)}/status",
            body={"status": status},
            content_type="application/merge-patch+json",
        )
    deployment = await client.get(DEPLOYMENTS, NAME, OPERATOR) or {}
    return bool(deployment.get("status", {}).get("readyReplicas"))


async def operate(client: Client) -> None:
    """Releases deleted Databases, for only as long as the operator's Deployment stands."""
    while (own := await client.get_meta(DEPLOYMENTS, NAME, OPERATOR)) and not own.terminating:
        for database in (await client.list_meta(Query(DATABASES, NAME)))[0]:
            if database.terminating:
                done = {"metadata": {"finalizers": None}}
                await client.merge_patch(DATABASES, database, done)
        await asyncio.sleep(_PAUSE_SECONDS)

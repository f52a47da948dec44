"""Finalizers that well-known add-ons define as "this object is still in use"."""

from collections import defaultdict
from functools import partial

from controller.api.record import Reason
from controller.graph.objects import ObjectGraph
from controller.graph.relations.refers_to.index import needs_of
from controller.kube.item import Item
from controller.kube.objects import VOLUME_SNAPSHOT, GroupKind, Json, Meta, ObjectRef
from controller.ops.phrases import count
from controller.ops.why.explanation import Explanation
from controller.ops.why.facts import Facts, Follow
from controller.ops.why.removal import stop_using

# By the kind of the held object and its finalizer, the kind whose references it waits for.
_USER_KINDS = {
    ("GatewayClass", "gateway-exists-finalizer.gateway.networking.k8s.io"): GroupKind(
        "gateway.networking.k8s.io", "Gateway"
    ),
    (
        "PersistentVolumeClaim",
        "snapshot.storage.kubernetes.io/pvc-as-source-protection",
    ): VOLUME_SNAPSHOT,
    ("AppProject", "resources-finalizer.argocd.argoproj.io"): GroupKind(
        "argoproj.io", "Application"
    ),
}


def users(facts: Facts, item: Item, finalizer: str, follow: Follow) -> list[Explanation]:
    """Empty if the finalizer is not one of these, or nothing uses the object."""
    if not (kind := _USER_KINDS.get((item.resource.kind, finalizer))):
        return []
    graph, namespace = facts.graph, item.meta.namespace
    index = graph.cached(("users", kind, namespace), lambda: _by_target(graph, kind, namespace))
    if not (found := index.get(item.ref)):
        return []
    using = count(len(found), kind.kind)
    message = f"Finalizer {finalizer} is waiting for {using} to stop using the {item.resource.kind}"
    because = follow(found, partial(stop_using, facts))
    return [Explanation(Reason.IS_BEING_USED, message, because=because)]


def _by_target(graph: ObjectGraph, kind: GroupKind, namespace: str) -> dict[ObjectRef, list[Item]]:
    found = defaultdict(list)
    for user in graph.objects(kind, namespace):
        # A snapshot needs its source only until it is ready.
        if not (kind == VOLUME_SNAPSHOT and graph.extract(user, _is_ready)):
            for target in {need.target for need in needs_of(graph, user)}:
                found[target].append(user)
    return found


def _is_ready(snapshot: Json, _: Meta, /) -> bool:
    return bool((snapshot.get("status") or {}).get("readyToUse"))

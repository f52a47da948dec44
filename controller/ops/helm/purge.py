"""`--purge`: what `helm uninstall` leaves behind. Each function is a query on the object graph.

What it adds is not named by the user, so the loss of a volume's data still needs consent.
"""

from collections.abc import Iterator, Sequence
from typing import NamedTuple

from controller.graph.cascade import Cascade, DeleteRequest, cascade
from controller.graph.keep import UNDELETABLE
from controller.graph.kinds import WORKLOADS, is_workload
from controller.graph.objects import ObjectGraph
from controller.graph.order.emptying import is_in_every_namespace
from controller.graph.relations import containment, mounts, ownership
from controller.graph.relations.helm import ReleaseName, release_of
from controller.graph.relations.refers_to.index import referrers
from controller.kube.item import Item
from controller.kube.objects import CLAIM, NAMESPACE, POD, STATEFUL_SET, Json, Meta, ObjectRef
from controller.ops.helm.release import ReleaseManifest
from controller.ops.plan.deletion_plan import PlanOptions
from controller.ops.plan.keep import spared_members
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.outcome import listing

_INSTANCE = "app.kubernetes.io/instance"
"""The label in which charts name the release, by convention."""


class Purged(NamedTuple):
    claims: list[Item]
    hook_objects: list[Item]
    """In the order of their deletion."""
    namespaces: list[Item]
    kept: list[Kept]
    warnings: list[str]


class _NamedClaim(NamedTuple):
    claim: Item
    selector: Json
    """The matchLabels of the StatefulSet that the claim is named after."""


def annotated(graph: ObjectGraph, release: ReleaseName) -> list[Item]:
    """The objects that say that they belong to the release."""
    # A tenant may list only its own namespace.
    found = {i.meta.uid: i for i in (*graph.everything(release.namespace), *graph.everything())}
    return [
        item
        for item in found.values()
        # Controllers copy annotations to what they own, as a Deployment's does to its ReplicaSets.
        if release_of(item.meta) == release and not ownership.owner_uids(item.meta)
    ]


def labelled_claims(graph: ObjectGraph, release: ReleaseName) -> list[Item]:
    """Once a StatefulSet and the record have gone, only this hint is left of whose a claim was."""
    claims = graph.objects(CLAIM, release.namespace)
    return [claim for claim in claims if claim.meta.labels.get(_INSTANCE) == release.name]


def purged(
    graph: ObjectGraph,
    target: ObjectSet,
    release: ReleaseName,
    rendered: Sequence[ReleaseManifest],
    hook_objects: Sequence[Item],
) -> Purged:
    result = Purged([], [], [], [], [])

    def going(*more: Item) -> Cascade:
        items = [*target.members, *result.hook_objects, *result.claims, *more]
        kept = [*target.kept, *result.kept]
        requests = [DeleteRequest(item) for item in items]
        spared = spared_members(
            graph, requests, kept, PlanOptions(), target.despite_resource_policy
        )
        staying = {each.item.meta.uid for each in spared}
        # What a Namespace or CRD contains may be somebody else's, and may yet keep it.
        due = (i for i in items if i.meta.uid not in staying and not containment.is_container(i))
        return cascade(graph, map(DeleteRequest, [*due, *target.last]), target.absent)

    deletion = going(*hook_objects)
    # A Pod has to go before the claim that it mounts can.
    for item in sorted(hook_objects, key=lambda item: not _runs_pods(item)):
        if reason := _why_hook_object_stays(graph, item, release, deletion):
            result.kept.append(Kept(item, reason))
        else:
            result.hook_objects.append(item)

    deletion = going()
    claims = {e.claim.meta.uid: e for e in _claims(graph, deletion, release, rendered)}
    decided = {kept.item.meta.uid for kept in target.kept} | deletion.going.keys()
    for claim, selector in (each for uid, each in claims.items() if uid not in decided):
        if reason := _why_claim_stays(graph, claim, release, deletion):
            result.kept.append(Kept(claim, reason))
        elif _is_of_a_replica(graph, claim, selector):
            result.claims.append(claim)
        else:
            reason = "only its name ties it to a StatefulSet of the release; delete it by name"
            result.kept.append(Kept(claim, reason))
    for claim in labelled_claims(graph, release):
        if claim.meta.uid not in decided | claims.keys():
            result.kept.append(
                Kept(claim, "only a label ties it to the release; delete it by name")
            )
    if error := graph.failure(CLAIM, release.namespace):
        result.warnings.append(f"--purge leaves any claims, since they cannot be listed: {error}")

    ref = ObjectRef(*NAMESPACE, "", release.namespace)
    if ref in target.listed_refs() or ref in UNDELETABLE:
        return result
    if not (namespace := graph.get(ref)):
        if not graph.is_known(ref):
            result.warnings.append(f"--purge leaves {ref}, since it cannot be read.")
    elif reason := _why_namespace_stays(graph, namespace, target, result, going()):
        result.kept.append(Kept(namespace, reason))
    else:
        result.namespaces.append(namespace)
    return result


def _runs_pods(item: Item) -> bool:
    return item.resource.group_kind == POD or is_workload(item.resource.group_kind)


def _why_hook_object_stays(
    graph: ObjectGraph, item: Item, release: ReleaseName, deletion: Cascade
) -> str:
    if containment.is_container(item):
        return "a hook made it, but it may hold the objects of others; delete it by name"
    if not deletion.goes(item):
        return "it, or something that it would take along, is marked to be kept"
    if (instance := item.meta.labels.get(_INSTANCE, release.name)) != release.name:
        return f"its labels say that a hook of the release {instance} made it"
    is_claim = item.resource.group_kind == CLAIM
    return _why_claim_stays(graph, item, release, deletion) if is_claim else ""


def _claims(
    graph: ObjectGraph, deletion: Cascade, release: ReleaseName, rendered: Sequence[ReleaseManifest]
) -> Iterator[_NamedClaim]:
    """Those of the StatefulSets that go, and of those that Helm or an earlier run has deleted."""
    for item in deletion.items:
        for claim in mounts.claims_made_for(graph, item):
            yield _NamedClaim(claim, graph.extract(item, _match_labels) or {})
    for manifest in rendered:
        ref = ObjectRef(
            *manifest.group_kind, manifest.namespace or release.namespace, manifest.name
        )
        is_ours = ref.group_kind == STATEFUL_SET and ref.namespace == release.namespace
        if is_ours and not manifest.is_kept and not graph.get(ref) and graph.is_known(ref):
            for claim in mounts.claims_named(graph, ref.namespace, manifest.claim_prefixes()):
                yield _NamedClaim(claim, manifest.match_labels())


def _match_labels(stateful_set: Json, _: Meta, /) -> Json | None:
    labels: Json | None = stateful_set["spec"]["selector"].get("matchLabels")
    return labels


def _is_of_a_replica(graph: ObjectGraph, claim: Item, selector: Json) -> bool:
    """A copy such as `data-db-20260101` is named like one too. Kubernetes labels each claim that
    it makes with the StatefulSet's selector, and of one made by hand only a Pod is proof."""
    if selector and selector.items() <= claim.meta.labels.items():
        return True
    return any(edge.dependent.resource.group_kind == POD for edge in referrers(graph, claim))


def _why_claim_stays(
    graph: ObjectGraph, claim: Item, release: ReleaseName, deletion: Cascade
) -> str:
    namespace = claim.meta.namespace
    users = [e.dependent for e in (*referrers(graph, claim), *mounts.pods_mounting(graph, claim))]
    for stateful_set in graph.objects(STATEFUL_SET, namespace):
        if any(each.ref == claim.ref for each in mounts.claims_made_for(graph, stateful_set)):
            users.append(stateful_set)
    if (owner := release_of(claim.meta)) not in (None, release):
        return f"it belongs to {owner}"
    if others := sorted({user.ref for user in users if not deletion.goes(user)}):
        return f"it is used by {listing(others)}"
    if unread := [
        kind.kind for kind in sorted({POD, *WORKLOADS}) if graph.failure(kind, namespace)
    ]:
        return f"what may mount it cannot be listed ({listing(unread)})"
    return ""


def _why_namespace_stays(
    graph: ObjectGraph, namespace: Item, target: ObjectSet, purged: Purged, deletion: Cascade
) -> str:
    contents = containment.contents(graph, namespace)
    kept = {each.item.meta.uid for each in purged.kept}
    # What a delete hook has left in an earlier run is replaced, and then deleted.
    of_hooks = [i for i in contents if i.ref in target.hook_objects and i.meta.uid not in kept]
    with_hooks = cascade(graph, map(DeleteRequest, of_hooks))
    others = [
        item
        for item in contents
        if not (deletion.goes(item) or with_hooks.goes(item))
        and not is_in_every_namespace(item.resource, item.meta)
    ]
    if owner := release_of(namespace.meta):
        return f"it belongs to {owner}"
    if ownership.owner_uids(namespace.meta):
        return "another object owns it"
    if others:
        others.sort(key=lambda item: (bool(ownership.owner_uids(item.meta)), item.ref))
        return f"it also holds {listing([item.ref for item in others])}"
    if unread := sorted({*map(str, graph.unlisted(namespace.meta.name)), *graph.silent_groups}):
        return f"its objects cannot be listed ({listing(unread)})"
    spared = spared_members(graph, [DeleteRequest(namespace)], [], PlanOptions())
    return spared[0].reason if spared else ""

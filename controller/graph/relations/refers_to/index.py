"""Who refers to an object, and what an object refers to."""

from collections import defaultdict
from dataclasses import dataclass
from functools import cache, lru_cache

from controller.api import names
from controller.graph.builtin_references import references_in, referrer_kinds
from controller.graph.edges import Confidence, Edge, Relation
from controller.graph.kinds import WORKLOADS, has_finished, is_builtin
from controller.graph.objects import Extract, ObjectGraph
from controller.graph.relations.binds import STORAGE
from controller.graph.relations.operates.finder import operators_of_kind
from controller.graph.relations.ownership import controller_of
from controller.graph.relations.refers_to.conventions import (
    CustomNeeds,
    NeededObject,
    Referable,
    ServedKinds,
)
from controller.graph.relations.refers_to.mentions import mentions_in
from controller.graph.relations.refers_to.parameters import parameter_references
from controller.kube.item import Item
from controller.kube.objects import (
    CLAIM,
    CRD,
    NODE,
    POD,
    SERVICE,
    STORAGE_CLASS,
    VOLUME,
    VOLUME_ATTACHMENT,
    GroupKind,
    Json,
    Meta,
    ObjectRef,
)

_Index = dict[ObjectRef, list[tuple[Item, NeededObject]]]
_Needs = tuple[NeededObject, ...]

# The kinds that somebody deploys. Pods and ReplicaSets are too many to read in every namespace.
_DEPLOYED = sorted(kind for kind in WORKLOADS if not kind.kind.startswith("Replica"))
_referrer_kinds = cache(referrer_kinds)
# These outlast the graph's own cache, so that what they have worked out is kept between runs.
_served_kinds, _custom_needs = lru_cache(16)(ServedKinds), lru_cache(4096)(CustomNeeds)


@dataclass(frozen=True)
class _BuiltInNeeds:
    """An extractor that keeps only what an object cannot work without."""

    kind: GroupKind

    def __call__(self, document: Json, meta: Meta, /) -> _Needs | None:
        spec = document.get("spec") or {}
        is_old_revision = self.kind.kind == "ReplicaSet" and spec.get("replicas") == 0
        if has_finished(self.kind, document) or (is_old_revision and controller_of(meta)):
            return None
        found = [
            NeededObject(each.target, each.how, confidence)
            for each in references_in(self.kind, document)
            if not each.optional
            and (confidence := self._confidence(each.target.group_kind, spec, meta))
        ]
        if self.kind in _DEPLOYED or (self.kind == POD and not controller_of(meta)):
            found += (
                NeededObject(ObjectRef(*kind, *key), how, "Likely")
                for kind, key, how in mentions_in(document, meta.namespace)
            )
        return tuple(dict.fromkeys(found)) or None

    def _confidence(self, target: GroupKind, spec: Json, meta: Meta) -> Confidence | None:
        if target == STORAGE_CLASS:  # It is read when a volume is made.
            if self.kind == VOLUME or (self.kind == CLAIM and spec.get("volumeName")):
                return None
            return "Likely" if self.kind.kind == "StatefulSet" else "Proven"
        is_moved = self.kind == VOLUME_ATTACHMENT or (self.kind == POD and controller_of(meta))
        if target == NODE and is_moved:
            return None
        # `binds` knows whether the volume that a claim asks for is its own.
        return None if (self.kind, target) == (CLAIM, VOLUME) else "Proven"


class _ConversionNeeds(_BuiltInNeeds):
    """A CRD refers to nothing but its conversion webhook, and schemas come to megabytes."""

    def may_yield(self, metadata: Json) -> bool:
        managed = [each.get("fieldsV1") or {} for each in metadata.get("managedFields") or ()]
        specs = [fields["f:spec"] for fields in managed if "f:spec" in fields]
        # In v1beta1 the field was called webhookClientConfig.
        return not specs or any(
            key.startswith("f:webhook") for spec in specs for key in spec.get("f:conversion", ())
        )


def needs_of(graph: ObjectGraph, item: Item) -> list[NeededObject]:
    """What the object's own fields name and it needs, whether or not that exists."""
    needs = graph.extract(item, _extractor(graph, item.resource.group_kind))
    return [need for need in needs or () if not need.is_output]


def referrers(graph: ObjectGraph, item: Item, *, from_its_namespace: bool = True) -> list[Edge]:
    """The edges from what needs this object by name.

    Turn `from_its_namespace` off if that namespace is of no interest, which saves reading it.
    """
    kind, namespace = item.resource.group_kind, item.meta.namespace
    key = kind, namespace, from_its_namespace
    indexes, unplaced = graph.cached(("referrer indexes", key), lambda: _indexes(graph, *key))
    if not indexes:
        return []
    ref = item.ref
    found = [each for index in indexes for each in index.get(ref, ())]
    for index in unplaced if namespace else ():
        for user, need in index.get(ref._replace(namespace=""), ()):
            found.append((user, _placed(graph, user, need, namespace)))
    return [
        Edge(user, Relation.REFERS_TO, item, need.how, need.confidence)
        for user, need in found
        if not (need.is_output or user.meta.uid == item.meta.uid or _is_binding(user, kind))
    ]


def _indexes(
    graph: ObjectGraph, kind: GroupKind, namespace: str, from_its_namespace: bool
) -> tuple[list[_Index], list[_Index]]:
    """All that may have a reference to such an object, and those in which it may lack the
    namespace. It leaves out the empty ones."""
    unplaced = [*_custom(graph, kind, namespace, from_its_namespace), _parameters(graph)]
    found = []
    for referrer in _referrer_kinds(kind):
        resource = graph.resources.get(referrer)
        if kind == SERVICE and referrer in _DEPLOYED:
            continue
        if resource and (from_its_namespace or not resource.namespaced):
            found.append(_of_kind(graph, referrer, namespace if resource.namespaced else ""))
    if kind == SERVICE:
        found += (_anywhere(graph, each, namespace) for each in _DEPLOYED)
        found += [_of_kind(graph, POD, namespace)] if from_its_namespace else []
    indexes = [*unplaced, *(each.get(kind) for each in found)]
    return list(filter(None, indexes)), list(filter(None, unplaced))


def _is_binding(user: Item, target: GroupKind) -> bool:
    """A snapshot's content names its VolumeSnapshot as a volume does its claim, without need."""
    storage = STORAGE.get(user.resource.group_kind)
    return bool(storage and storage.claim == target)


def makers(graph: ObjectGraph, item: Item) -> list[Item]:
    """The custom resources whose operator writes this object, without owning it."""
    key = item.resource.group_kind, item.meta.namespace
    indexes = graph.cached(("maker indexes", key), lambda: _custom(graph, *key, True))
    return [user for each in indexes for user, need in each.get(item.ref, ()) if need.is_output]


def _placed(graph: ObjectGraph, user: Item, need: NeededObject, namespace: str) -> NeededObject:
    """A cluster-scoped custom resource that gives no namespace usually means its operator's."""
    if is_builtin(user.resource.group):
        return need
    operators = operators_of_kind(graph, user.resource).operators
    is_there = any(each.item.meta.namespace == namespace for each in operators)
    return need if is_there else need._replace(confidence="Likely")


def _extractor(graph: ObjectGraph, kind: GroupKind) -> Extract[_Needs]:
    if is_builtin(kind.group):
        return _ConversionNeeds(kind) if kind == CRD else _BuiltInNeeds(kind)
    return _custom_extractor(graph, kind)


def _custom_extractor(graph: ObjectGraph, kind: GroupKind) -> CustomNeeds:
    served = graph.cached("served", lambda: _served_kinds(frozenset(graph.resources.values())))
    return _custom_needs(kind, served)


def _of_kind(graph: ObjectGraph, kind: GroupKind, namespace: str) -> dict[GroupKind, _Index]:
    """What the objects of this kind need, by the kind of the target."""

    def index() -> dict[GroupKind, _Index]:
        found: dict[GroupKind, _Index] = defaultdict(lambda: defaultdict(list))
        for user, needs in graph.extracts(kind, namespace, _extractor(graph, kind)):
            for need in needs:
                found[need.target.group_kind][need.target].append((user, need))
        return found

    return graph.cached(("needs", kind, namespace), index)


def _anywhere(graph: ObjectGraph, kind: GroupKind, namespace: str) -> dict[GroupKind, _Index]:
    """Whoever may not read all namespaces may still read the target's own."""
    everywhere = _of_kind(graph, kind, "")
    return _of_kind(graph, kind, namespace) if graph.failure(kind) else everywhere


def _custom(
    graph: ObjectGraph, target: GroupKind, namespace: str, from_its_namespace: bool
) -> list[_Index]:
    """The references of custom resources to one kind, each read no more widely than it must be."""

    def merged(kinds: list[GroupKind], place: str) -> _Index:
        found: _Index = defaultdict(list)
        for kind in kinds:
            for ref, users in _of_kind(graph, kind, place).get(target, {}).items():
                found[ref] += users
        return found

    def search_the_cluster() -> tuple[_Index, list[GroupKind]]:
        """It also returns the kinds that are left to search in the target's namespace."""
        everywhere: list[GroupKind] = []
        wanted, nearby = {target, None}, []
        for kind, (in_own_namespace, anywhere) in _referable(graph).items():
            is_near = not wanted.isdisjoint(in_own_namespace)
            if is_near and namespace and graph.resources[kind].namespaced and not wanted & anywhere:
                nearby.append(kind)
            elif is_near or wanted & anywhere:
                _of_kind(graph, kind, "")
                (nearby if graph.failure(kind) else everywhere).append(kind)
        return merged(everywhere, ""), nearby

    everywhere, nearby = graph.cached(("custom needs", target, bool(namespace)), search_the_cluster)
    return [everywhere, merged(nearby, namespace)] if from_its_namespace else [everywhere]


def _referable(graph: ObjectGraph) -> dict[GroupKind, Referable]:
    def by_kind() -> dict[GroupKind, Referable]:
        found = {}
        for kind, resource in graph.resources.items():
            if resource.can_linger and not is_builtin(kind.group) and kind.group != names.GROUP:
                extractor = _custom_extractor(graph, kind)
                if schema := graph.schema(kind, extractor):
                    found[kind] = extractor.referable(schema)
        return found

    return graph.cached("referable", by_kind)


def _parameters(graph: ObjectGraph) -> _Index:
    def index() -> _Index:
        found = defaultdict(list)
        for binding, kind, param_ref in parameter_references(graph):
            if param_ref.get("name") and kind.group != names.GROUP:
                target = ObjectRef(*kind, param_ref.get("namespace", ""), param_ref["name"])
                is_optional = param_ref.get("parameterNotFoundAction") == "Allow"
                need = NeededObject(target, "parameters", "Likely" if is_optional else "Proven")
                found[target].append((binding, need))
        return found

    return graph.cached("admission parameters", index)

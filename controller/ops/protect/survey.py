"""Lists what is protected, and says of each object which deletions can still reach it."""

from collections.abc import Sequence
from typing import NamedTuple

from controller.api.names import PROTECT_RULE
from controller.engine.reader import GraphReader
from controller.graph import locks
from controller.graph.locks import Lock
from controller.graph.objects import ObjectGraph
from controller.graph.relations import ownership
from controller.graph.spare import holders
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import NAMESPACE, Json, ObjectRef
from controller.kube.resources import is_exempt_from_rules
from controller.ops.protect import rule
from controller.policy.outcome import listing

# Kubernetes copies a Service's labels to these.
_COPIES = ("endpoints", "endpointslices.discovery.k8s.io")


class Holders(NamedTuple):
    found: list[Item]
    unread: dict[ObjectRef, str]
    """Those that may exist, each with why it could not be read."""

    @classmethod
    def of(cls, graph: ObjectGraph, item: Item) -> "Holders":
        with graph.noting_unread() as unread:
            found = [edge.dependency for edge in holders(graph, item, to_lock=True)]
        for reference in (r for each in (item, *found) for r in ownership.references(each.meta)):
            ref = ObjectRef(*ownership.kind_of(reference), item.meta.namespace, reference.name)
            if ref.group_kind not in graph.resources and not graph.is_known(ref):
                unread[ref] = f"the API group {ref.group} is not answering"
        return cls(found, unread)


async def read_holders(reader: GraphReader, items: Sequence[Item]) -> list[Holders]:
    return await reader.ask(lambda graph: [Holders.of(graph, each) for each in items])


def unlisted_holders(graph: ObjectGraph) -> list[str]:
    """A warning, if an object whose finalizer would delete a protected one may be out of sight."""
    if not (kinds := sorted(map(str, graph.unlisted()))):
        return []
    return [
        f"Could not list {listing(kinds)}. One that would delete a protected object "
        "is not marked, so its own deletion would be accepted, and then wait for the lock."
    ]


class Protected(NamedTuple):
    item: Item
    exposures: list[str]
    """Why a deletion that reaches the object would be accepted, and then take it or hang."""

    def to_json(self) -> Json:
        found = {"object": self.item.ref._asdict(), "reason": self.reason}
        return found | ({"why": self.exposures} if self.exposures else {})

    @property
    def reason(self) -> str:
        return Lock.of(self.item.resource, self.item.meta).reason


class Survey(NamedTuple):
    objects: list[Protected]
    warnings: list[str]

    def to_json(self) -> Json:
        return {
            "protected": [each.to_json() for each in self.objects if not each.exposures],
            "exposed": [each.to_json() for each in self.objects if each.exposures],
            "warnings": self.warnings,
        }


async def survey(cluster: Cluster, rule_documents: Sequence[Json], namespace: str) -> Survey:
    """An empty namespace means the whole cluster."""
    await cluster.discovery.refresh()
    items, unread = await labelled(cluster, locks.PROTECTED, namespace)
    items = sorted((i for i in items if not _is_copy(i)), key=lambda i: i.ref)
    warnings = [f"Could not list {listing(unread)}."] if unread else []
    everywhere = []
    try:
        outdated = await rule.is_outdated(cluster.client)
        if outdated:
            warnings.append(f"{rule.OUTDATED} To upgrade it, protect any object again.")
        # The bindings are the same in every release.
        if not await rule.is_installed(
            cluster.client, rule_documents[1:] if outdated else rule_documents
        ):
            everywhere.append(f"ValidatingAdmissionPolicy {PROTECT_RULE} is missing or was edited")
    except ForbiddenError:
        warnings.append(f"You may not check that ValidatingAdmissionPolicy {PROTECT_RULE} exists.")
    reader = GraphReader(cluster)
    objects = [
        Protected(each, everywhere + _exposures(each, above))
        for each, above in zip(items, await read_holders(reader, items), strict=True)
        if _is_refused(each, above)
    ]
    warnings += unlisted_holders(reader.graph)
    return Survey(objects, warnings)


async def labelled(
    cluster: Cluster, label: str, namespace: str = ""
) -> tuple[list[Item], list[str]]:
    """The objects of every kind on which the label is true, and the kinds that were not read."""
    reader = GraphReader(cluster)
    items = await reader.ask(lambda graph: graph.everything(namespace, f"{label}=true"))
    return items, sorted({*reader.graph.silent_groups, *map(str, reader.graph.unread)})


def _is_copy(item: Item) -> bool:
    return str(item.resource) in _COPIES and not locks.is_confirmed(item.meta, locks.PROTECTED)


def _is_refused(item: Item, above: Holders) -> bool:
    """False for a Pod or the like that only has a copy of its owner's label."""
    home = next((each.meta for each in above.found if each.ref.group_kind == NAMESPACE), None)
    return bool(locks.refuses(item.meta, item.ref.group_kind, home, (locks.PROTECTED,)))


def _exposures(item: Item, above: Holders) -> list[str]:
    key, found = Lock.of(item.resource, item.meta).annotation, []
    for each in (item, *above.found):
        if is_exempt_from_rules(each.resource):
            found.append(f"no admission policy applies to {each.ref}")
        elif each.meta.terminating:
            found.append(f"{each.ref} is being deleted")
        elif each is not item and not (locks.is_holder(each.meta) and key in each.meta.annotations):
            found.append(f"{each.ref} is not marked as holding it")
    return found + [f"{ref} cannot be read" for ref in above.unread]

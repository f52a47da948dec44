"""All that is ours in a cluster, from one look at every kind. It changes nothing.

Every kind is read because nothing else remembers the subjects of a policy that is gone.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Self

from controller.api import names
from controller.api.record import FreezeRef
from controller.engine import records
from controller.engine.reader import GraphReader
from controller.graph import locks
from controller.graph.objects import ObjectGraph
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, GroupKind, Json, Resource
from controller.kube.resources import ADMISSION_BINDINGS, ADMISSION_POLICIES
from controller.ops.uninstall import marks
from controller.ops.uninstall.trash import TrashFootprint
from controller.policy.need import MUTATING_ADMISSION_KINDS
from controller.policy.outcome import listing

_OWN_KINDS = (names.POLICIES, names.TRACKERS, names.RECORDS, ADMISSION_POLICIES, ADMISSION_BINDINGS)


@dataclass
class Footprint:
    host: str
    items: list[Item]
    unread: dict[GroupKind, str]
    """Why each could not be read. An empty kind stands for a whole group."""
    policies: list[Json]
    trackers: list[Json]
    guest_freezes: list[FreezeRef]
    trash: TrashFootprint

    @classmethod
    async def read(cls, cluster: Cluster) -> Self:
        client, reader = cluster.client, await GraphReader.open(cluster)
        items, graph = await reader.ask(ObjectGraph.everything), reader.graph
        unread = {GroupKind(g, ""): "its APIService is not answering" for g in graph.silent_groups}
        for resource, error in graph.unread.items():
            if resource.group == names.GROUP:
                raise error
            unread[resource.group_kind] = str(error)

        async def whole(resource: Resource) -> list[Json]:
            present = any(each.ref.group_kind == resource.group_kind for each in items)
            return await client.list_documents(Query(resource)) if present else []

        freezes = [f for _, each in await records.list_records(client) for f in each.status.freezes]
        return cls(
            client.transport.host,
            items,
            unread,
            await whole(names.POLICIES),
            await whole(names.TRACKERS),
            list(dict.fromkeys(each for each in freezes if each.guest)),
            await TrashFootprint.read(client, items),
        )

    def where(self, test: Callable[[Item], object]) -> list[Item]:
        return [each for each in self.items if test(each)]

    def of_kind(self, kind: GroupKind) -> list[Item]:
        return self.where(lambda each: each.ref.group_kind == kind)

    @property
    def guarded(self) -> list[Item]:
        return self.where(lambda each: marks.unguarding(each.meta))

    @property
    def owned(self) -> list[Item]:
        return self.where(lambda each: marks.orphaning(each.meta))

    @property
    def locked(self) -> list[Item]:
        return self.where(lambda each: locks.clearing(each.meta))

    def namespaces(self) -> dict[str, str]:
        """Those of the install, each with the reason to keep it if there is one."""
        found = {}
        for each in filter(marks.is_labelled, self.of_kind(NAMESPACE)):
            inside = [item for item in self.items if item.meta.namespace == each.meta.name]
            if others := [item.ref for item in marks.foreign_objects(inside)]:
                found[each.meta.name] = f"it also holds {listing(others)}"
            elif not each.meta.terminating:
                found[each.meta.name] = "not all kinds could be read" if self.unread else ""
        return found

    def warnings(self) -> list[str]:
        return [f"cannot read {_name(kind)}: {why}" for kind, why in sorted(self.unread.items())]

    def doubt(self) -> str | None:
        """What makes it unsafe to go on. A tracker may own an object of any kind."""
        claimed = {each.group_kind for each in _OWN_KINDS} | {CRD}
        claimed |= {each.kind for each in MUTATING_ADMISSION_KINDS}
        for policy in self.policies:
            kinds = (policy["spec"]["subject"], *policy.get("status", {}).get("kinds", ()))
            claimed |= {GroupKind.of(each["apiVersion"], each["kind"]) for each in kinds}
        claimed |= {GroupKind(each.group, "") for each in claimed}
        if unread := sorted(claimed & self.unread.keys()):
            return f"{_name(unread[0])} cannot be read, and may have something of ours"
        if self.unread and self.trackers:
            return f"{_name(min(self.unread))} cannot be read, and a tracker may own some"
        return None

    def describe(self) -> list[str]:
        """What an uninstall would do. Empty if there is nothing to do."""
        guarded = self.guarded
        changed = [
            t["metadata"]["name"] for t in self.trackers if t.get("status", {}).get("changes")
        ]
        namespaces = self.namespaces()
        doings: dict[str, list[object]] = {
            "take our finalizers, labels and annotations off": [each.ref for each in guarded],
            "let these go WITHOUT their teardown, as they are already terminating:": [
                each.ref for each in guarded if each.meta.terminating
            ],
            "call off the teardown of these, which stay as they now are:": [
                e.ref for e in guarded if names.is_requested(e.meta) and not e.meta.terminating
            ],
            "lift the protection of": [e.ref for e in self.locked if locks.is_protected(e.meta)],
            "take the marks of `teardown protect` off": [each.ref for each in self.locked],
            "orphan, and so keep,": [each.ref for each in self.owned],
            "leave in place the changes made by tracker": [*changed],
            "lift in guest clusters the freezes": [each.name for each in self.guest_freezes],
            "delete the admission rules": [*{e.meta.name: 0 for e in self.where(marks.is_rule)}],
            "delete, with every record,": [
                each.ref
                for kind in (names.POLICIES.group_kind, names.TRACKERS.group_kind)
                for each in self.of_kind(kind)
            ],
            "delete the CRDs": [each.meta.name for each in self.where(marks.is_definition)],
            **self.trash.doings(),
            "delete the install:": [
                each.ref for each in self.where(lambda e: marks.is_part(e) or marks.is_lease(e))
            ],
            "delete Namespace": [name for name, keep in namespaces.items() if not keep],
        }
        lines = [f"{text} {listing(what)}" for text, what in doings.items() if what]
        kept = [f"keep Namespace {name}: {why}" for name, why in namespaces.items() if why]
        return lines and lines + kept


def _name(kind: GroupKind) -> str:
    return str(kind) if kind.kind else f"group {kind.group}"

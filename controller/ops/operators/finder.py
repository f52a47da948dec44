"""Finds operators. Workloads, RBAC and Leases are listed once, however many questions follow."""

import asyncio
from collections.abc import Collection, Sequence
from contextlib import suppress
from typing import NamedTuple

from controller.kube.client import Client, Query
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import Json, Resource
from controller.kube.resources import CLUSTER_ROLES, LEASES, PODS
from controller.ops.operators import workloads
from controller.ops.operators.evidence import Evidence, Question, named_groups, weigh
from controller.ops.operators.workloads import WORKLOAD_KINDS, Grant, Grants, Workload

_RBAC = "rbac.authorization.k8s.io"
_ROLES = (Resource(_RBAC, "v1", "Role", "roles", True), CLUSTER_ROLES)
_BINDINGS = (
    Resource(_RBAC, "v1", "RoleBinding", "rolebindings", True),
    Resource(_RBAC, "v1", "ClusterRoleBinding", "clusterrolebindings", False),
)


class Operator(NamedTuple):
    workload: Workload
    state: str
    """What shows whether it is running, such as `0 of 1 Pods ready`."""
    evidence: list[str]
    """Why it is taken to be the operator."""
    may_write: bool | None
    """Whether RBAC lets its account update the kind. None if RBAC could not be read."""

    @property
    def item(self) -> Item:
        return self.workload.item

    @property
    def running(self) -> bool:
        return self.workload.is_running

    def __str__(self) -> str:
        return f"{self.item.ref} is {'' if self.running else 'not '}running ({self.state})"


class OperatorSearch(NamedTuple):
    operators: list[Operator]
    """The workloads with the strongest evidence. Those that are not running come first."""
    unreadable: list[Resource]
    """The kinds that could not be listed. If there are any, an operator may have been missed."""
    other_writers: list[Item]
    """Other workloads that may update the kind, mostly through a wildcard. One of them could be
    its operator, as could a program outside the cluster, though nothing suggests that."""

    @property
    def found_none(self) -> bool:
        """True only if everything could be read, and no workload looks like the operator."""
        return not self.operators and not self.unreadable


class OperatorFinder:
    def __init__(self, client: Client) -> None:
        self._client = client
        self._lock = asyncio.Lock()
        self._workloads: list[tuple[Workload, list[Grant]]] | None = None
        self._leases: list[Json] = []
        self._unreadable: list[Resource] = []
        self._answers: dict[Question, OperatorSearch] = {}
        self._states: dict[str, str] = {}

    async def of_kind(self, resource: Resource, namespace: str = "") -> OperatorSearch:
        """The operator of a custom kind: in one namespace, or by default in any."""
        return await self._search(Question(resource, namespace))

    async def of_finalizer(self, item: Item, finalizer: str) -> OperatorSearch:
        """The workload that should remove this finalizer from this object."""
        manager = item.setters.get(finalizer, "")
        return await self._search(Question(item.resource, item.meta.namespace, finalizer, manager))

    async def kinds_of(
        self, uids: Collection[str], resources: Sequence[Resource]
    ) -> tuple[list[Resource], list[Resource]]:
        """The kinds that one of these workloads may operate, and the kinds that are unreadable."""
        chosen = [(w, grants) for w, grants in await self._all() if w.item.meta.uid in uids]
        kinds = [r for r in resources if any(weigh(*each, Question(r)).weight for each in chosen)]
        return kinds, self._unreadable

    async def is_group_in_use(self, group: str) -> bool:
        """Whether some workload has a role that names an API group, if only to read it."""
        return any(group in named_groups(g) for _, grants in await self._all() for g in grants)

    async def _all(self) -> list[tuple[Workload, list[Grant]]]:
        async with self._lock:
            if self._workloads is None:
                self._workloads = await self._read()
        return self._workloads

    async def _search(self, question: Question) -> OperatorSearch:
        candidates = await self._all()
        async with self._lock:
            if question not in self._answers:
                weighed = [(w, weigh(w, grants, question)) for w, grants in candidates]
                self._answers[question] = await self._choose(weighed)
        return self._answers[question]

    async def _choose(self, weighed: list[tuple[Workload, Evidence]]) -> OperatorSearch:
        strongest = max((evidence.weight for _, evidence in weighed), default=0)
        knows_rights = not {*_ROLES, *_BINDINGS} & {*self._unreadable}
        operators, other_writers = [], []
        for workload, evidence in weighed:
            if strongest and evidence.weight == strongest:
                may_write = evidence.may_write or (False if knows_rights else None)
                state = await self._state(workload)
                operators.append(Operator(workload, state, evidence.reasons, may_write))
            elif evidence.may_write:
                other_writers.append(workload.item)
        operators.sort(key=lambda operator: (operator.running, operator.item.ref))
        return OperatorSearch(operators, self._unreadable, other_writers)

    async def _state(self, workload: Workload) -> str:
        meta = workload.item.meta
        if meta.uid not in self._states:
            signs = [workload.describe_replicas(), workloads.describe_lease(workload, self._leases)]
            if workload.wanted and not workload.ready and workload.pod_labels:
                labels = ",".join(f"{key}={value}" for key, value in workload.pod_labels.items())
                with suppress(KubeError):
                    pods = await self._client.list_documents(Query(PODS, meta.namespace, labels))
                    signs.append(workloads.describe_pods(pods))
            self._states[meta.uid] = "; ".join(filter(None, signs))
        return self._states[meta.uid]

    async def _read(self) -> list[tuple[Workload, list[Grant]]]:
        async def documents(resource: Resource) -> list[Json] | None:
            with suppress(KubeError):
                return await self._client.list_documents(Query(resource))
            return None

        needed = (*WORKLOAD_KINDS, *_ROLES, *_BINDINGS)
        *answers, leases = await concurrently(documents, (*needed, LEASES))
        read = dict(zip(needed, answers, strict=True))
        self._leases = leases or []
        self._unreadable = [resource for resource in needed if read[resource] is None]
        grants = Grants(
            (role for resource in _ROLES for role in read[resource] or ()),
            (binding for resource in _BINDINGS for binding in read[resource] or ()),
        )
        found = [Workload.of(kind, each) for kind in WORKLOAD_KINDS for each in read[kind] or ()]
        return [(workload, list(grants.of(workload))) for workload in found]

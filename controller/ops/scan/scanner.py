"""Reads the cluster in an order that cannot make a new object look leaked, and runs every check.

What can be used is read before its users, so a user that is created along with it is seen. What
seems to be missing is read again afterwards, into a new graph, which the checks call `later`.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial
from typing import Protocol, TypeVar

from controller.api import names
from controller.engine.actions import ACTIONS
from controller.engine.reader import GraphReader
from controller.graph.objects import ObjectGraph
from controller.kube.client import path_of
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError, UnknownKindError
from controller.kube.resources import NAMESPACES
from controller.ops.scan import missing, operators, releases, subjects, unused, uses
from controller.ops.scan.findings import CheckResult, ScanReport
from controller.ops.scan.unread import UnreadKinds
from controller.ops.scan.weighing import weighed
from controller.policy.faults import PolicyError
from controller.policy.policy import Policy
from controller.policy.selection import KindRef

T = TypeVar("T")


class AsksAGraph(Protocol):
    graph: ObjectGraph

    async def ask(self, query: Callable[[ObjectGraph], T]) -> T: ...


async def scan(cluster: Cluster, namespace: str = "") -> ScanReport:
    """With a `namespace`, only its objects can be findings. Their users may be anywhere."""
    await cluster.discovery.refresh()
    if namespace:
        # A misspelt namespace would otherwise look like a clean one.
        with suppress(ForbiddenError):
            await cluster.client.request("GET", path_of(NAMESPACES, "", namespace))
    return await find_leaks(partial(_new_reader, cluster), namespace)


def _new_reader(cluster: Cluster, subject: KindRef | None) -> GraphReader:
    """A policy's expressions are written for the version of its subject that it names."""
    reader = GraphReader(cluster)
    if subject and (resource := cluster.discovery.lookup(*subject)):
        reader.graph.resources[resource.group_kind] = resource
    return reader


async def find_leaks(
    new_reader: Callable[[KindRef | None], AsksAGraph], namespace: str
) -> ScanReport:
    reader = new_reader(None)
    graph, graphs, found = reader.graph, [reader.graph], CheckResult()
    usable = await reader.ask(lambda graph: uses.usable_objects(graph, namespace))

    def read_the_rest(graph: ObjectGraph) -> uses.UserIndex:
        """It asks for all that the checks will, so that each kind is listed once."""
        graph.documents(names.POLICIES.group_kind)
        missing.ask_early(graph, namespace)
        operators.ask_early(graph, namespace)
        return uses.UserIndex(graph, namespace, usable)

    users = await reader.ask(read_the_rest)

    async def check_later(
        check: Callable[[ObjectGraph], CheckResult], subject: KindRef | None = None
    ) -> CheckResult:
        later = new_reader(subject)
        graphs.append(later.graph)
        return await later.ask(check)

    for stored, document in graph.documents(names.POLICIES.group_kind):
        try:
            policy = Policy.parse(document, ACTIONS)
            check = partial(subjects.find, graph, namespace, policy)
            found += await check_later(check, policy.subject)
        except (PolicyError, UnknownKindError) as error:
            found.notes.append(f"Policy {stored.meta.name} is not checked: {error}")
    found += await check_later(
        lambda later: (
            releases.find(graph, namespace, later)
            + CheckResult(missing.services(graph, namespace, later))
            + CheckResult(missing.accounts(graph, namespace, later))
        )
    )

    def conclude(graph: ObjectGraph) -> ScanReport:
        result = (
            found
            + CheckResult([*missing.volumes(graph, namespace)])
            + CheckResult(operators.find(graph, namespace, found.managed))
            + unused.find(graph, namespace, usable.items, users, found.managed)
        )
        leaks = weighed(graph, users, result)
        unread = UnreadKinds(graphs, found.leaks)
        for leak in leaks:
            unread.cast_doubt_on(leak)
        return ScanReport(leaks, [*unread.notes(), *dict.fromkeys(result.notes)])

    return await reader.ask(conclude)

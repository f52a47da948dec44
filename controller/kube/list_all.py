"""Reads every object of every kind, as metadata. What could not be read is never left unsaid."""

import asyncio
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager

from controller.kube.client import Client, Query
from controller.kube.cluster import Cluster
from controller.kube.errors import NotFoundError, UnreachableError
from controller.kube.item import Item
from controller.kube.objects import Resource

# A kind behind a dead conversion webhook answers "come back later" for minutes. A healthy one
# lists a hundred thousand objects well within this.
_LIST_SECONDS = 90.0


def kinds(cluster: Cluster, *, namespaced_only: bool = False) -> list[Resource]:
    """The kinds whose objects can linger. Events are many, and nothing waits for one."""
    return [
        each
        for each in cluster.discovery
        if each.verbs and each.can_linger and (each.namespaced or not namespaced_only)
    ]


@asynccontextmanager
async def deadline() -> AsyncIterator[None]:
    """Raises `UnreachableError` if the read inside it takes longer than any healthy one does."""
    try:
        async with asyncio.timeout(_LIST_SECONDS):
            yield
    except TimeoutError:
        raise UnreachableError(f"no full answer in {_LIST_SECONDS:.0f}s") from None


async def items(client: Client, resource: Resource, namespace: str = "") -> list[Item]:
    """A kind that is not served has none."""
    try:
        async with deadline():
            found = await client.list_documents(Query(resource, namespace), metadata_only=True)
    except NotFoundError:
        return []
    return [Item.of(resource, each) for each in found]

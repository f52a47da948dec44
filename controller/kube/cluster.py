"""One cluster as one identity sees it: client, discovery, caches and live reads together."""

from collections.abc import Callable
from copy import copy
from typing import Any, Self

from controller.kube.auth.credentials import Credentials
from controller.kube.client import Client, Query
from controller.kube.discovery import Discovery
from controller.kube.informer import Informers, Spawn, View
from controller.kube.lister import Lister
from controller.kube.objects import Extractor
from controller.kube.sharing import SharedReads
from controller.kube.transport import Options


class Cluster:
    def __init__(self, credentials: Credentials, spawn: Spawn, options: Options | None = None):
        self.spawn = spawn
        self.client = Client(credentials, options)
        self.discovery = Discovery(self.client, spawn)
        self.informers = Informers(spawn)
        self.lister = Lister(spawn, self.informers, self.client.transport.is_writing)
        self.shared_reads: SharedReads[Any, Any] = SharedReads(
            spawn, is_writing=self.client.transport.is_writing, expects_bursts=True
        )
        """For readings of many kinds. A topic must include the client's user."""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.close()

    def as_user(self, user: str) -> "Cluster":
        """The same connections and discovery. Caches and reads are never shared across users."""
        cluster = copy(self)
        cluster.client = self.client.as_user(user)
        return cluster

    def view(
        self,
        query: Query,
        extractor: Extractor | None = None,
        on_state: Callable[[], None] | None = None,
    ) -> View:
        return self.informers.view(self.client, query, extractor, on_state)

    async def close(self) -> None:
        self.informers.stop()
        self.lister.stop()
        self.shared_reads.stop()
        self.discovery.stop()
        await self.client.transport.close()

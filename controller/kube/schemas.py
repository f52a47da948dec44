"""Reads the field names of custom kinds, and keeps them in kubectl's cache directory.

An entry counts only while the server's OpenAPI index has the same hash for its API group. That hash
changes within a second of the CRD.
"""

import asyncio
import os
from contextlib import suppress
from functools import cached_property
from pathlib import Path
from urllib.parse import quote

import msgspec

from controller.kube import decoding
from controller.kube.client import Client
from controller.kube.errors import KubeError
from controller.kube.objects import Resource
from controller.kube.resources import CRDS
from controller.kube.schema_fields import ANY_FIELDS, Fields, fields_of


class _Document(msgspec.Struct):
    url: str = msgspec.field(name="serverRelativeURL")
    """It ends in the document's hash."""


class _Index(msgspec.Struct):
    paths: dict[str, _Document]


_indexes = msgspec.json.Decoder(_Index)
_Entries = dict[str, tuple[str, Fields]]
"""By kind and version, the URL of the OpenAPI document and the fields at that time."""


class Schemas:
    """A failure of the server or the disk only means that less is known."""

    def __init__(self, client: Client) -> None:
        self._client = client
        self._has_changed = False
        self._index: _Index | None = None
        self._reading_index = asyncio.Lock()

    @cached_property
    def _file(self) -> Path:
        server = self._client.transport.credentials.server.rpartition("@")[2]
        cache = os.environ.get("KUBECACHEDIR") or os.path.expanduser("~/.kube/cache")
        return Path(cache, "teardown", quote(server, safe=""))

    @cached_property
    def _entries(self) -> _Entries:
        with suppress(OSError, msgspec.DecodeError, UnicodeDecodeError):
            return msgspec.json.decode(self._file.read_bytes(), type=_Entries)
        return {}

    async def check_cache(self) -> None:
        """Sends now the one request that `cached` would."""
        if self._entries:
            await self._read_index()

    async def cached(self, resource: Resource) -> Fields | None:
        entry = self._entries.get(_key(resource))
        return entry[1] if entry and entry[0] == await self._url(resource) else None

    async def fetch(self, resource: Resource) -> Fields:
        # The hash is read first, so that a new one is never stored with an old schema.
        url, crd = await self._url(resource), None
        with suppress(KubeError):
            crd = await self._client.get(CRDS, "", str(resource))
        if not crd:
            return ANY_FIELDS
        fields = fields_of(crd, resource.version)
        if url:
            self._entries[_key(resource)], self._has_changed = (url, fields), True
        return fields

    def save(self) -> None:
        if self._has_changed:
            self._has_changed = False
            with suppress(OSError):
                self._file.parent.mkdir(0o700, parents=True, exist_ok=True)
                unfinished = Path(f"{self._file}.{os.getpid()}")
                unfinished.write_bytes(msgspec.json.encode(self._entries))
                unfinished.replace(self._file)

    async def _url(self, resource: Resource) -> str:
        document = (await self._read_index()).paths.get(f"apis/{resource.api_version}")
        return document.url if document and "hash=" in document.url else ""

    async def _read_index(self) -> _Index:
        async with self._reading_index:
            if not self._index:
                self._index = _Index({})
                with suppress(KubeError):
                    raw = await self._client.request("GET", "/openapi/v3")
                    self._index = decoding.decode(_indexes, raw)
            return self._index


def _key(resource: Resource) -> str:
    return f"{resource}/{resource.version}"

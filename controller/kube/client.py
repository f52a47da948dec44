"""The API's verbs, for any kind. A name is always exactly one segment of a request's path."""

from collections.abc import AsyncIterator, Collection, Mapping, Sequence
from contextlib import AbstractAsyncContextManager
from copy import copy
from typing import Any, NamedTuple, Self
from urllib.parse import quote, urlencode

import aiohttp
import msgspec

from controller.kube import decoding
from controller.kube.auth.credentials import Credentials
from controller.kube.errors import ApiError, ConflictError, NoSuchObjectError, UnusableNameError
from controller.kube.objects import Extractor, Json, Meta, Resource, is_path_segment
from controller.kube.offloading import compute, compute_each
from controller.kube.transport import Options, Transport

FEW_NAMESPACES = 3
"""Up to this many are listed or watched one by one. For more, one cluster-wide query is cheaper."""
JSON = "application/json"
_METADATA = f"{JSON};as=PartialObjectMetadata;g=meta.k8s.io;v=v1,{JSON}"
_METADATA_LIST = f"{JSON};as=PartialObjectMetadataList;g=meta.k8s.io;v=v1,{JSON}"
_PAGE_SIZE = 500
# A list restarts when its continue token expires. More often than this, it will never finish.
_LIST_TRIES = 3


class Query(NamedTuple):
    """A collection, or part of one. An empty namespace means all of them."""

    resource: Resource
    namespace: str = ""
    labels: str = ""
    name: str = ""
    fields: str = ""

    def parameters(self) -> dict[str, str]:
        parameters = {"labelSelector": self.labels} if self.labels else {}
        escaped = self.name.replace("\\", "\\\\").replace(",", "\\,").replace("=", "\\=")
        if fields := ",".join(filter(None, (escaped and f"metadata.name={escaped}", self.fields))):
            parameters["fieldSelector"] = fields
        return parameters


class Client:
    """One identity on one cluster."""

    def __init__(self, credentials: Credentials, options: Options | None = None) -> None:
        self.transport = Transport(credentials, options or Options())
        self.user = ""

    async def __aenter__(self) -> Self:
        return self

    async def __aexit__(self, *_: object) -> None:
        await self.transport.close()

    def as_user(self, user: str) -> "Client":
        """The same connections, impersonating `user`."""
        client = copy(self)
        client.user = user
        return client

    async def request(
        self,
        method: str,
        path: str,
        *,
        parameters: Mapping[str, str] | None = None,
        body: Any = None,
        content_type: str = JSON,
        accept: str = JSON,
    ) -> bytes:
        headers = self._headers(accept)
        if body is not None:
            headers["Content-Type"] = content_type
            body = msgspec.json.encode(body)
        if parameters:
            path = f"{path}?{urlencode(parameters)}"
        return await self.transport.request(method, path, headers, body)

    async def get(self, resource: Resource, namespace: str, name: str) -> Json | None:
        """The whole object, or None if there is none."""
        try:
            return decoding.document(await self.request("GET", path_of(resource, namespace, name)))
        except NoSuchObjectError:
            return None

    async def get_meta(
        self, resource: Resource, namespace: str, name: str, extractors: Collection[Extractor] = ()
    ) -> Meta | None:
        """The object as a cache would hold it, or None if there is none."""
        path = path_of(resource, namespace, name)
        try:
            raw = await self.request("GET", path, accept=JSON if extractors else _METADATA)
        except NoSuchObjectError:
            return None
        return await compute(decoding.meta, raw, extractors)

    async def list_meta(
        self,
        query: Query,
        extractors: Collection[Extractor] = (),
        *,
        identities: bool = False,
        not_older_than: str = "",
        page_bytes: int = 0,
    ) -> tuple[list[Meta], str]:
        """A consistent read of the collection, and the resourceVersion to watch it from.

        With `identities`, it keeps only each object's name, namespace, UID and resourceVersion.
        With `not_older_than`, it is only as fresh as that resourceVersion.
        With `page_bytes`, pages of small objects grow to about that size, which saves round trips.
        """
        accept = JSON if extractors else _METADATA_LIST
        decode = decoding.identity if identities else lambda raw: decoding.meta(raw, extractors)
        for tries_left in reversed(range(_LIST_TRIES)):
            found: list[Meta] = []
            version = ""
            try:
                async for page in self._pages(query, accept, not_older_than, page_bytes):
                    items = page.items or ()
                    found += await compute_each(decode, items) if extractors else map(decode, items)
                    version = page.metadata.resource_version
            except ApiError as error:
                if error.status != 410 or not tries_left:
                    raise
            else:
                break
        return found, version

    async def list_if_few(
        self, query: Query, extractors: Collection[Extractor], most: int
    ) -> list[Meta] | None:
        """What `list_meta` finds, in one request. None if there are more objects than `most`."""
        page = await self._first_page(query, {"limit": str(most)}, JSON)
        if page.metadata.next:
            return None
        return await compute_each(lambda raw: decoding.meta(raw, extractors), page.items or ())

    async def latest_version(self, query: Query) -> str:
        """A resourceVersion that every later change to the collection exceeds."""
        return (await self._first_page(query, {"limit": "1"})).metadata.resource_version

    async def list_documents(self, query: Query, *, metadata_only: bool = False) -> list[Json]:
        """Objects as the server sends them, managedFields included. Too large to cache."""
        return [
            decoding.document(raw)
            async for page in self._pages(query, _METADATA_LIST if metadata_only else JSON)
            for raw in page.items or ()
        ]

    def watch(
        self, query: Query, version: str, *, metadata_only: bool, seconds: int
    ) -> AbstractAsyncContextManager[aiohttp.StreamReader]:
        parameters = query.parameters() | {
            "watch": "true",
            "resourceVersion": version,
            "allowWatchBookmarks": "true",
            "timeoutSeconds": str(seconds),
        }
        path = f"{path_of(query.resource, query.namespace)}?{urlencode(parameters)}"
        return self.transport.stream(path, self._headers(_METADATA if metadata_only else JSON))

    async def create(
        self, resource: Resource, document: Json, *, dry_run: bool = False, manager: str = ""
    ) -> Json:
        path = path_of(resource, document.get("metadata", {}).get("namespace", ""))
        parameters = {"dryRun": "All"} if dry_run else {}
        parameters |= {"fieldManager": manager} if manager else {}
        document = {"apiVersion": resource.api_version, "kind": resource.kind, **document}
        raw = await self.request("POST", path, body=document, parameters=parameters)
        return decoding.document(raw)

    async def replace(self, resource: Resource, document: Json) -> Json:
        """Conditional on the document's own uid and resourceVersion."""
        metadata = document["metadata"]
        path = path_of(resource, metadata.get("namespace", ""), metadata["name"])
        document = {"apiVersion": resource.api_version, "kind": resource.kind, **document}
        return decoding.document(await self.request("PUT", path, body=document))

    async def merge_patch(
        self,
        resource: Resource,
        seen: Meta,
        patch: Json,
        *,
        subresource: str = "",
        dry_run: bool = False,
    ) -> Json:
        """Changes the object only if it is still exactly as `seen`; else `ConflictError`."""
        conditions = {"uid": seen.uid, "resourceVersion": seen.resource_version}
        path = path_of(resource, seen.namespace, seen.name)
        try:
            raw = await self.request(
                "PATCH",
                f"{path}/{subresource}" if subresource else path,
                parameters={"dryRun": "All"} if dry_run else None,
                body={**patch, "metadata": {**patch.get("metadata", {}), **conditions}},
                content_type="application/merge-patch+json",
            )
        except ApiError as error:
            if error.status == 422 and "metadata.uid" in error.fields:
                raise ConflictError(409, "Conflict", "the object has been replaced") from None
            raise
        return decoding.document(raw)

    async def json_patch(self, resource: Resource, seen: Meta, operations: Sequence[Json]) -> Meta:
        """Changes the object only if it has the UID `seen` and every `test` passes."""
        try:
            raw = await self.request(
                "PATCH",
                path_of(resource, seen.namespace, seen.name),
                body=[{"op": "test", "path": "/metadata/uid", "value": seen.uid}, *operations],
                content_type="application/json-patch+json",
                accept=_METADATA,
            )
        except ApiError as error:
            # A patch that does not apply is a bare 422; validation and admission name a cause.
            if error.status == 422 and not (error.fields or error.cause):
                raise ConflictError(409, "Conflict", "the object has changed") from None
            raise
        return decoding.meta(raw)

    async def delete(
        self,
        resource: Resource,
        seen: Meta,
        *,
        propagation: str = "Background",
        grace_seconds: int | None = None,
        missing_ok: bool = True,
        dry_run: bool = False,
    ) -> bool:
        """Deletes the object only if it is still exactly as `seen`. True if it is gone already.

        A dry run asks only that it still has the same UID.
        """
        options: Json = {
            "preconditions": {"uid": seen.uid, "resourceVersion": seen.resource_version},
            "propagationPolicy": propagation,
        }
        if grace_seconds is not None:
            options["gracePeriodSeconds"] = grace_seconds
        if dry_run:
            # The server ignores the query's options once there is a body, so both say it.
            options |= {"dryRun": ["All"], "preconditions": {"uid": seen.uid}}
        path = path_of(resource, seen.namespace, seen.name)
        try:
            query = {"dryRun": "All"} if dry_run else None
            raw = await self.request("DELETE", path, parameters=query, body=options)
        except NoSuchObjectError:
            if not missing_ok:
                raise
            return True
        # The answer is a Status or the object's last state. Only an object that is still there
        # has a deletionTimestamp.
        return not decoding.meta(raw).terminating

    async def _first_page(
        self, query: Query, parameters: dict[str, str], accept: str = _METADATA_LIST
    ) -> decoding.Page:
        path, parameters = path_of(query.resource, query.namespace), query.parameters() | parameters
        raw = await self.request("GET", path, parameters=parameters, accept=accept)
        return decoding.page(raw)

    async def _pages(
        self, query: Query, accept: str, not_older_than: str = "", page_bytes: int = 0
    ) -> AsyncIterator[decoding.Page]:
        path = path_of(query.resource, query.namespace)
        parameters = query.parameters() | {"limit": str(_PAGE_SIZE)}
        start = {}
        if not_older_than:
            start = {"resourceVersion": not_older_than, "resourceVersionMatch": "NotOlderThan"}
        while True:
            raw = await self.request("GET", path, parameters=parameters | start, accept=accept)
            page = decoding.page(raw)
            yield page
            if not page.metadata.next:
                return
            start = {"continue": page.metadata.next}
            if page_bytes:
                fitting = len(page.items or ()) * page_bytes // len(raw)
                parameters["limit"] = str(max(fitting, _PAGE_SIZE))

    def _headers(self, accept: str) -> dict[str, str]:
        if self.user:
            return {"Accept": accept, "Impersonate-User": self.user}
        return {"Accept": accept}


def path_of(resource: Resource, namespace: str = "", name: str | None = None) -> str:
    """The path of a collection or, given a name, of one object."""
    path = f"/apis/{resource.api_version}" if resource.group else f"/api/{resource.version}"
    if resource.namespaced and (namespace or name is not None):
        path += f"/namespaces/{_segment(namespace, 'namespace')}"
    path += f"/{resource.plural}"
    return path if name is None else f"{path}/{_segment(name, 'name')}"


def _segment(text: str, what: str) -> str:
    if not is_path_segment(text):
        raise UnusableNameError(f"a {what} cannot be empty, '.' or '..', or contain '/' or '%'")
    return quote(text, safe="")

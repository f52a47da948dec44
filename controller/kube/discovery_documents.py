"""Reads a server's API groups: in one request with aggregated discovery, or else one by one."""

import asyncio
from collections import defaultdict

import msgspec

from controller.kube import decoding
from controller.kube.client import JSON, Client
from controller.kube.concurrency import concurrently
from controller.kube.errors import ApiError, UnreachableError
from controller.kube.objects import is_path_segment

_ACCEPT = ",".join(
    [
        f"{JSON};g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList",
        f"{JSON};g=apidiscovery.k8s.io;v=v2beta1;as=APIGroupDiscoveryList",
        JSON,
    ]
)
# The time that the aggregator itself gives an APIService to answer for its discovery document.
_GROUP_TIMEOUT_SECONDS = 5.0


class _ResponseKind(msgspec.Struct):
    kind: str = ""


class _Subresource(msgspec.Struct):
    subresource: str


class _Resource(msgspec.Struct, rename="camel"):
    resource: str
    response_kind: _ResponseKind | None = None
    scope: str = ""
    singular_resource: str = ""
    verbs: frozenset[str] | None = None
    short_names: tuple[str, ...] = ()
    categories: tuple[str, ...] = ()
    subresources: tuple[_Subresource, ...] = ()


class Version(msgspec.Struct):
    version: str
    resources: tuple[_Resource, ...] = ()
    freshness: str = "Current"


class _Name(msgspec.Struct):
    name: str = ""


class _Group(msgspec.Struct):
    metadata: _Name
    versions: tuple[Version, ...] = ()


class _Aggregated(msgspec.Struct, tag_field="kind", tag="APIGroupDiscoveryList"):
    items: tuple[_Group, ...]


class _LegacyCore(msgspec.Struct, tag_field="kind", tag="APIVersions"):
    versions: tuple[str, ...]


class _LegacyGroup(msgspec.Struct, rename="camel"):
    name: str
    versions: tuple[Version, ...] = ()
    preferred_version: Version | None = None


class _LegacyGroups(msgspec.Struct, tag_field="kind", tag="APIGroupList"):
    groups: tuple[_LegacyGroup, ...]


class _LegacyResource(msgspec.Struct, rename="camel"):
    name: str
    kind: str = ""
    namespaced: bool = False
    singular_name: str = ""
    verbs: frozenset[str] | None = None
    short_names: tuple[str, ...] | None = None
    categories: tuple[str, ...] | None = None


class _LegacyResources(msgspec.Struct):
    resources: tuple[_LegacyResource, ...] | None
    """Required, so that a proxy's `{}` is never read as a group with no kinds."""


_roots: msgspec.json.Decoder[_Aggregated | _LegacyCore | _LegacyGroups] = msgspec.json.Decoder(
    _Aggregated | _LegacyCore | _LegacyGroups
)
_legacy_resources = msgspec.json.Decoder(_LegacyResources)


async def read_groups(client: Client, root: str) -> list[tuple[str, Version]]:
    """Each version of each group under `/api` or `/apis`, in the server's order of priority."""
    document = decoding.decode(_roots, await client.request("GET", root, accept=_ACCEPT))
    if isinstance(document, _Aggregated):
        return [(group.metadata.name, each) for group in document.items for each in group.versions]
    if isinstance(document, _LegacyCore):
        wanted = [("", version) for version in document.versions]
    else:
        wanted = [
            (group.name, each.version)
            for group in document.groups
            for each in sorted(group.versions, key=lambda each: each != group.preferred_version)
        ]

    async def read(group_version: tuple[str, str]) -> tuple[str, Version]:
        return group_version[0], await _read_legacy(client, *group_version)

    return await concurrently(read, wanted)


async def _read_legacy(client: Client, group: str, version: str) -> Version:
    """One version of a group, as aggregated discovery would give it: `Stale` if it fails."""
    path = f"/apis/{group}/{version}" if group else f"/api/{version}"
    try:
        async with asyncio.timeout(_GROUP_TIMEOUT_SECONDS):
            raw = await client.request("GET", path)
        listed = decoding.decode(_legacy_resources, raw).resources or ()
    except (ApiError, UnreachableError, TimeoutError):
        return Version(version, freshness="Stale")
    subresources: defaultdict[str, list[_Subresource]] = defaultdict(list)
    for each in listed:
        parent, _, subresource = each.name.partition("/")
        if subresource:
            subresources[parent].append(_Subresource(subresource))
    resources = (
        _Resource(
            each.name,
            _ResponseKind(each.kind),
            "Namespaced" if each.namespaced else "Cluster",
            each.singular_name,
            each.verbs,
            each.short_names or (),
            each.categories or (),
            tuple(subresources[each.name]),
        )
        for each in listed
        if is_path_segment(each.name)
    )
    return Version(version, tuple(resources))

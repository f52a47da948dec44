"""Which kinds a cluster serves. A group that did not answer is unknown, never empty."""

from collections.abc import Collection, Iterator
from functools import partial

from msgspec.structs import replace

from controller.kube.client import Client
from controller.kube.concurrency import concurrently
from controller.kube.discovery_documents import Version, read_groups
from controller.kube.errors import ApiError, UnknownKindError
from controller.kube.informer import Spawn
from controller.kube.objects import GroupKind, Resource, note_served
from controller.kube.sharing import SharedReads

# All that discovery lists for a kind whose CRD is being deleted. Only creating is really refused.
_WHILE_TERMINATING = frozenset({"delete", "deletecollection", "get", "list", "watch"})


class Discovery:
    def __init__(self, client: Client, spawn: Spawn) -> None:
        self._client = client
        self._reads: SharedReads[None, None] = SharedReads(spawn)
        self._kinds: dict[GroupKind, list[Resource]] = {}
        self._complete = True
        self.stale: dict[str, list[str]] = {}
        """For each group, the versions whose server is not answering."""

    def __iter__(self) -> Iterator[Resource]:
        """The preferred version of every kind, in the server's order of priority."""
        return (versions[0] for versions in self._kinds.values())

    def lookup(self, kind: GroupKind, version: str = "") -> Resource | None:
        """The kind at `version` if that is served, else at its preferred one, as last seen."""
        if versions := self._kinds.get(kind):
            return next((each for each in versions if each.version == version), versions[0])
        if stale := self.stale.get(kind.group):
            raise UnknownKindError(
                f"cannot tell whether {kind} is served: "
                f"APIService {stale[0]}.{kind.group} is not answering"
            ).because("APIServiceDown", f"{stale[0]}.{kind.group}")
        if not self._complete:
            raise UnknownKindError(
                f"cannot tell whether {kind} is served: the API server is not ready (see /readyz)"
            )
        return None

    def is_complete(self, except_for: Collection[str] = ()) -> bool:
        """Whether the kinds of every API group are known, apart from these groups."""
        return self._complete and not self.stale.keys() - except_for

    def require_complete(self, except_for: Collection[str] = ()) -> None:
        """Raises `UnknownKindError`, with the cause, unless `is_complete`."""
        if not self.is_complete(except_for):
            self.lookup(GroupKind(min(self.stale.keys() - except_for, default=""), "any kind"))

    async def resolve(self, kind: GroupKind, version: str = "") -> Resource | None:
        """Like `lookup`, but asks the server before saying that something is not served."""
        versions = self._kinds.get(kind, ())
        if not any(version in ("", each.version) for each in versions):
            await self.refresh()
        return self.lookup(kind, version)

    async def refresh(self) -> None:
        await self._reads.ask(None, None, self._read)

    def stop(self) -> None:
        self._reads.stop()

    async def _read(self, _: list[None]) -> None:
        kinds: dict[GroupKind, list[Resource]] = {}
        stale: dict[str, list[str]] = {}
        complete = await self._is_ready()
        for groups in await concurrently(partial(read_groups, self._client), ("/api", "/apis")):
            for group, version in groups:
                if version.freshness != "Current":
                    stale.setdefault(group, []).append(version.version)
                for resource in _resources(group, version):
                    kinds.setdefault(resource.group_kind, []).append(resource)
        for versions in kinds.values():
            served = [each.version for each in versions]
            versions[:] = [
                replace(each, other_versions=tuple(v for v in served if v != each.version))
                for each in versions
            ]
        self._kinds, self.stale, self._complete = kinds, stale, complete
        note_served(kinds)

    async def _is_ready(self) -> bool:
        """A server that is starting lists its groups before it has loaded the custom ones."""
        try:
            await self._client.request("GET", "/readyz", accept="*/*")
        except ApiError as error:
            # A gateway in front of the server may hide this path. Assume that it checks readiness.
            return error.status < 500 and error.status != 429
        return True


def _resources(group: str, version: Version) -> Iterator[Resource]:
    for each in version.resources:
        if each.response_kind and each.response_kind.kind:
            verbs = each.verbs or frozenset()
            yield Resource(
                group,
                version.version,
                each.response_kind.kind,
                each.resource,
                namespaced=each.scope == "Namespaced",
                verbs=verbs | {"patch", "update"} if verbs == _WHILE_TERMINATING else verbs,
                subresources=frozenset(sub.subresource for sub in each.subresources),
                singular=each.singular_resource,
                short_names=each.short_names,
                categories=each.categories,
            )

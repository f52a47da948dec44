"""Objects whose annotations name a Helm release that has been uninstalled."""

import base64
import os
from collections import defaultdict
from dataclasses import dataclass

from controller.graph.keep import keep_mark
from controller.graph.objects import ObjectGraph
from controller.graph.relations.helm import ReleaseName, newest_records, release_of
from controller.graph.relations.ownership import owner_uids
from controller.kube.item import Item
from controller.kube.objects import SECRET, Json, Meta, ObjectRef
from controller.ops.helm.release import DamagedRecordError, decode
from controller.ops.scan.findings import CheckResult, FindingCause, Leak


@dataclass(frozen=True)
class _StoredRelease:
    """One extractor for each record, or the reader would fetch many of them by listing all Secrets
    with their values."""

    record: ObjectRef

    def __call__(self, document: Json, _: Meta, /) -> str | bytes:
        stored: str = (document.get("data") or {}).get("release", "")
        return base64.b64decode(stored) if self.record.group_kind == SECRET else stored


def find(graph: ObjectGraph, namespace: str, later: ObjectGraph) -> CheckResult:
    members: defaultdict[ReleaseName, list[Item]] = defaultdict(list)
    for item in graph.everything(namespace):
        # Controllers copy annotations to what they own, as a Deployment's does to its ReplicaSets.
        release = release_of(item.meta)
        if release and release.namespace and not owner_uids(item.meta):
            members[release].append(item)
    result = CheckResult()
    if not members:
        return result
    if os.environ.get("HELM_DRIVER") == "sql":
        result.notes.append("Helm releases are not checked, as HELM_DRIVER stores them in SQL.")
        result.managed.update(item.meta.uid for items in members.values() for item in items)
        return result
    everywhere = _installed(later, "")
    installed = _installed(later, namespace) if everywhere is None else everywhere
    for release, items in members.items():
        is_gone = False
        if installed is not None and (everywhere is not None or release.namespace == namespace):
            try:
                is_gone = not _is_among(later, release, installed.get(release.name, []))
            except DamagedRecordError as error:
                result.notes.append(f"{release} is not checked, as {error}")
        if is_gone:
            result.leaks += (_leak(item, release) for item in items)
        else:
            result.managed.update(item.meta.uid for item in items)
    return result


def _installed(later: ObjectGraph, namespace: str) -> dict[str, list[Item]] | None:
    """The newest record of each installed release, by its name. None if they cannot be read."""
    if (records := newest_records(later, namespace)) is None:
        return None
    found = defaultdict(list)
    for release, record in records:
        if record.meta.labels.get("status") != "uninstalled":
            found[release.name].append(record)
    return found


def _is_among(later: ObjectGraph, release: ReleaseName, namesakes: list[Item]) -> bool:
    """Flux and other tools may store a record in another namespace than the release's own."""
    if any(record.meta.namespace == release.namespace for record in namesakes):
        return True
    contents = [later.extract(record, _StoredRelease(record.ref)) for record in namesakes]
    for record, stored in zip(namesakes, contents, strict=True):
        try:
            if stored is None:
                raise DamagedRecordError("it has just been deleted, or you may not get it")
            if decode(stored).namespace == release.namespace:
                return True
        except DamagedRecordError as error:
            raise DamagedRecordError(f"{record.ref} is unreadable: {error}") from None
    return False


def _leak(item: Item, release: ReleaseName) -> Leak:
    evidence = [f"Its annotations name {release}, which is not installed."]
    leak = Leak(item, FindingCause.RELEASE_GONE, evidence, proven=True)
    if mark := keep_mark(item.meta, item.resource.group_kind):
        leak.doubt(f"It may have been left on purpose, as it has {mark}.")
    return leak

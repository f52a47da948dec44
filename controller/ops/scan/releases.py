"""Objects whose annotations name a Helm release that has been uninstalled."""

from collections import defaultdict

from controller.graph.keep import keep_mark
from controller.graph.relations.helm import ReleaseName, release_of
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.ops.helm import storage
from controller.ops.helm.release import DamagedRecordError
from controller.ops.helm.storage import History
from controller.ops.scan.contents import Contents
from controller.ops.scan.findings import Cause, Leak


async def find(contents: Contents) -> tuple[list[Leak], set[str]]:
    """The leaks, and the UIDs of the objects whose release is installed or may be."""
    members: defaultdict[ReleaseName, list[Item]] = defaultdict(list)
    for item in contents.of():
        # Controllers copy annotations to what they own, as a Deployment's does to its ReplicaSets.
        release = release_of(item.meta)
        if release and release.namespace and not item.meta.owner_references:
            members[release].append(item)
    if not members:
        return [], set()
    installed = await _installed(contents, "")
    is_whole_cluster = installed is not None
    if installed is None and contents.namespace:
        installed = await _installed(contents, contents.namespace)
    leaks: list[Leak] = []
    managed: set[str] = set()
    for release, items in members.items():
        if (
            installed is None
            or not (is_whole_cluster or release.namespace == contents.namespace)
            or await _is_among(contents, release, installed[release.name])
        ):
            managed.update(item.meta.uid for item in items)
        else:
            leaks += (_leak(item, release) for item in items)
    return leaks, managed


async def _installed(contents: Contents, namespace: str) -> defaultdict[str, list[History]] | None:
    """By name. None if the records cannot be read."""
    found = defaultdict(list)
    for driver in storage.DRIVERS:
        try:
            for history in await storage.histories(contents.cluster.client, driver, namespace):
                if history.newest.item.meta.labels.get("status") != "uninstalled":
                    found[history.name.name].append(history)
        except KubeError as error:
            contents.failed(driver, error)
            return None
    return found


async def _is_among(contents: Contents, release: ReleaseName, namesakes: list[History]) -> bool:
    """Flux and other tools may store a record in another namespace than the release's own."""
    if any(history.name == release for history in namesakes):
        return True
    for history in namesakes:
        try:
            stored = await storage.read(contents.cluster.client, history.newest)
        except (KubeError, DamagedRecordError) as error:
            contents.remarks[
                f"{release} is not checked, as {history.name} is unreadable: {error}"
            ] = None
            return True
        if stored.namespace == release.namespace:
            return True
    return False


def _leak(item: Item, release: ReleaseName) -> Leak:
    evidence = [f"Its annotations name {release}, which is not installed."]
    leak = Leak(item, Cause.RELEASE_GONE, evidence, proven=True)
    if mark := keep_mark(item.meta):
        leak.doubt(f"It may have been left on purpose, as it has {mark}.")
    return leak

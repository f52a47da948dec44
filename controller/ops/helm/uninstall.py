"""Works out what uninstalling a release deletes. It only reads."""

from controller.engine.reader import GraphReader
from controller.graph.relations.helm import ReleaseName, release_of
from controller.kube.client import Client
from controller.kube.errors import ForbiddenError, NoSuchObjectError, UnusableNameError
from controller.kube.objects import CRD, NAMESPACE
from controller.ops.helm import crds, storage
from controller.ops.helm.hook_planning import HookPlanner
from controller.ops.helm.members import add_members, look_up
from controller.ops.helm.release import DamagedRecordError, Manifest, Release
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import refusal


async def resolve_release(
    reader: GraphReader,
    namespace: str,
    name: str,
    *,
    with_crds: bool = False,
    run_hooks: bool = True,
    trust_hooks: bool = False,
) -> ObjectSet:
    """Raises `KubeError` if there is no such release, and `HeldError` if its record is damaged."""
    cluster, release_name = reader.cluster, ReleaseName(namespace, name)
    target = ObjectSet(str(release_name), brings=(NAMESPACE,) if with_crds else (NAMESPACE, CRD))
    history = await _find(cluster.client, release_name, target.notes)
    # The newest goes last, so an interrupted run still finds the revision that it began with.
    target.last = [record.item for record in history.records]
    try:
        release = await storage.read(cluster.client, history.newest)
        rendered, shipped = release.objects(), release.crds()
        await _add_older_revisions(cluster.client, history, rendered, target.warnings)
        add_members(target, release_name, await look_up(reader, release_name, rendered))
        found = await look_up(reader, release_name, shipped)
        crds.add_chart_crds(target, release_name, found, with_crds=with_crds)
        # Only a CRD from crds/ is a member without the release's annotations.
        owners = {item.meta.uid: release_of(item.meta) for item in target.members}
        target.still_member = lambda meta: release_of(meta) == owners.get(meta.uid)
        await crds.keep_shared_crds(target, reader, release_name, with_crds=with_crds)

        hooks = HookPlanner(target, release_name, release, history.newest.item)
        if not run_hooks:
            hooks.skip()
        elif release.info.status != "uninstalled":
            await hooks.plan(cluster, trusted=trust_hooks)
        await hooks.note_leftovers(reader)
    except DamagedRecordError as error:
        message = f"cannot read {history.newest.item.ref}, because {error}; nothing was deleted"
        raise refusal(message) from None
    _describe_state(target, release_name, release, with_crds=with_crds)
    return target


async def _find(client: Client, release: ReleaseName, notes: list[str]) -> storage.History:
    if not storage.is_release_name(release.name):
        raise UnusableNameError(
            f"{release.name!r} cannot be the name of a Helm release, which has at most 53 "
            "lowercase letters, digits, '-' and '.'"
        )
    found: list[storage.History] = []
    refusal = None
    for driver in storage.DRIVERS:
        try:
            found += await storage.histories(client, driver, *release)
        except ForbiddenError as error:
            refusal = refusal or error
    if not found and refusal:
        raise ForbiddenError(403, refusal.reason, f"cannot look for {release}: {refusal}")
    if not found:
        message = f"{release} does not exist; `helm list --all-namespaces` shows the releases"
        raise NoSuchObjectError(404, "NotFound", message)
    if len(found) > 1:
        notes.append(
            "ConfigMaps hold the records of a second release of this name. This plan is for the "
            "one in Secrets; once that has gone, the same command finds the other."
        )
    return found[0]


async def _add_older_revisions(
    client: Client, history: storage.History, rendered: list[Manifest], warnings: list[str]
) -> None:
    """Adds the objects that only an older revision names, which a failed upgrade leaves behind."""

    def identity(each: Manifest) -> object:
        return each.group_kind, each.namespace, each.name

    known = set(map(identity, rendered))
    for record in history.in_effect[1:]:
        try:
            objects = (await storage.read(client, record)).objects()
        except DamagedRecordError as error:
            warnings.append(
                f"Objects that only revision {record.revision} has will stay: {record.item.ref} "
                f"cannot be read, because {error}."
            )
            continue
        rendered += [each for each in objects if identity(each) not in known]
        known.update(map(identity, objects))


def _describe_state(
    target: ObjectSet, name: ReleaseName, release: Release, *, with_crds: bool
) -> None:
    status = release.info.status
    if status.startswith("pending-"):
        target.warnings.append(
            "Helm has not finished installing, upgrading or rolling back this release. If it is "
            "still at work, it may create more objects."
        )
    elif status == "uninstalled":
        target.notes.append("Helm has already uninstalled this release, so no hook is run.")
    if release.namespace not in ("", name.namespace):
        target.warnings.append(
            "The release's record says that it was installed in another namespace. Only objects "
            f"whose annotations name namespace {name.namespace}, where the record is, are deleted."
        )
    if with_crds and release.has_subcharts:
        target.notes.append(
            "Helm does not record the crds/ directories of subcharts, so any such CRDs stay."
        )

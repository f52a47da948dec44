"""Works out what uninstalling a release deletes. It only reads."""

import shlex
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from typing import NamedTuple

from controller.engine.reader import GraphReader
from controller.graph.relations.helm import ReleaseName, release_of
from controller.graph.spare import why_kept
from controller.kube.client import Client
from controller.kube.errors import ForbiddenError, NoSuchObjectError, UnusableNameError
from controller.kube.item import Item
from controller.kube.objects import CRD, NAMESPACE, Resource
from controller.ops.helm import crds, purge, storage
from controller.ops.helm.hook_planning import HookPlanner
from controller.ops.helm.keep_history import keep_records
from controller.ops.helm.members import Lookup, add_members, look_up
from controller.ops.helm.release import DamagedRecordError, Release, ReleaseManifest
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.outcome import listing, refusal


class UninstallOptions(NamedTuple):
    with_crds: bool = False
    no_hooks: bool = False
    trust_hooks: bool = False
    keep_history: bool = False
    description: str = ""
    purge: bool = False
    ignore_not_found: bool = False
    storage_namespace: str = ""
    """Where the records are, if not in the release's own namespace."""
    drivers: Sequence[Resource] = storage.DRIVERS


async def resolve_release(
    reader: GraphReader, name: ReleaseName, options: UninstallOptions
) -> ObjectSet:
    """Raises `KubeError` if there is no such release, and `HeldError` if its record is unusable."""
    if not storage.is_release_name(name.name):
        raise UnusableNameError(
            f"{name.name!r} cannot be the name of a Helm release, which has at most 53 "
            "lowercase letters, digits, '-' and '.'"
        )
    target = ObjectSet(str(name), brings=(NAMESPACE,) if options.with_crds else (NAMESPACE, CRD))
    stored_as = name._replace(namespace=options.storage_namespace or name.namespace)
    history = await _find(reader.cluster.client, stored_as, options.drivers, target.notes)
    if history:
        try:
            await _from_records(target, reader, name, history, options)
        except DamagedRecordError as error:
            message = f"cannot read {history.newest.item.ref}, because {error}; nothing was deleted"
            raise refusal(message) from None
    else:
        await _without_records(target, reader, name, options)
    # A CRD from crds/, and what --purge adds, are members without the release's annotations.
    owners = {item.meta.uid: release_of(item.meta) for item in target.members}
    target.still_member = lambda meta: release_of(meta) == owners.get(meta.uid)
    return target


async def _from_records(
    target: ObjectSet,
    reader: GraphReader,
    name: ReleaseName,
    history: storage.ReleaseHistory,
    options: UninstallOptions,
) -> None:
    client, with_crds = reader.cluster.client, options.with_crds
    release = await storage.read(client, history.newest)
    is_uninstalled = release.info.status == "uninstalled"
    if is_uninstalled and options.keep_history and not (options.purge or with_crds):
        raise refusal(f"{name} is already uninstalled; without --keep-history, its records go")
    rendered = release.objects()
    rendered += await _of_older(client, history.in_effect[1:], Release.objects, target.warnings)
    add_members(target, name, await look_up(reader, name, rendered))
    await _check_namespace(client, target, name, history.name, release)
    unpruned = await _find_unpruned(target, reader, name, history)
    if options.purge:
        add_members(target, name, unpruned)
    if is_uninstalled and not options.purge:
        reason = "Helm has already uninstalled the release; --purge deletes what is left"
        target.kept += (Kept(item, reason) for item in target.members)
        target.members, target.absent = [], set()

    crds.add_chart_crds(
        target, name, await look_up(reader, name, release.crds()), with_crds=with_crds
    )
    if with_crds:
        crds.override_resource_policy(target, name)
        await crds.name_crds_of_subcharts(target, reader, history.name, release)
    await crds.keep_shared_crds(target, reader, name, history.name, with_crds=with_crds)
    if not options.purge:
        target.kept += _left_without_purge(unpruned, target)

    hooks = HookPlanner(target, name, release, history.newest.item)
    if options.no_hooks:
        hooks.skip()
    elif is_uninstalled:
        target.notes.append("Helm has already uninstalled this release, so no hook is run.")
    else:
        await hooks.plan(reader.cluster, trusted=options.trust_hooks, purge=options.purge)

    target.records = [record.item for record in history.records]
    if options.keep_history:
        await keep_records(client, target, options.description)
    else:
        # The newest goes last, so an interrupted run still finds the revision that it began with.
        target.last = list(target.records)

    older = history.records[:-1] if options.purge else []
    left = await hooks.leftovers(
        reader, await _of_older(client, older, Release.hook_objects, target.warnings)
    )
    if options.purge:
        trusted = [i for i in left if options.trust_hooks or hooks.is_at_home(i.meta.namespace)]
        reason = "a hook made it outside the namespace of the record; --trust-hooks deletes it"
        target.kept += (Kept(item, reason) for item in left if item not in trusted)
        target.hook_objects -= {item.ref for item in left if item not in trusted}
        await _add_purged(target, reader, name, rendered, trusted)
    elif refs := [item.ref for item in left]:
        target.notes.append(
            "The objects that earlier hooks have left are not part of the release, and stay "
            f"unless you pass --purge: {listing(refs)}."
        )
    if release.info.status.startswith("pending-"):
        target.warnings.append(
            "Helm has not finished installing, upgrading or rolling back this release. If it is "
            "still at work, it may create more objects."
        )


async def _find_unpruned(
    target: ObjectSet, reader: GraphReader, name: ReleaseName, history: storage.ReleaseHistory
) -> Lookup:
    """A rollback after a failed upgrade can leave an object that only a superseded revision has.
    But somebody may also have taken it out of the chart on purpose, and kept it."""
    in_effect = history.in_effect
    superseded = [each for each in reversed(history.records) if each not in in_effect]
    manifests = await _of_older(reader.cluster.client, superseded, Release.objects, target.warnings)
    listed = target.listed_refs()
    found = [
        (item, manifest)
        for item, manifest in (await look_up(reader, name, manifests)).live
        if item.ref not in listed and release_of(item.meta) == name
    ]
    return Lookup(found)


def _left_without_purge(unpruned: Lookup, target: ObjectSet) -> list[Kept]:
    listed = target.listed_refs()
    kept = []
    for item, manifest in unpruned.live:
        hint = "" if manifest.is_kept or why_kept(item) else "; --purge deletes it"
        if item.ref not in listed:
            kept.append(Kept(item, f"only a superseded revision has it{hint}"))
    return kept


async def _without_records(
    target: ObjectSet, reader: GraphReader, name: ReleaseName, options: UninstallOptions
) -> None:
    missing = f"{name} does not exist"
    if options.purge or not options.ignore_not_found:
        await _check_not_stored_elsewhere(reader.cluster.client, name, target.warnings)
    if options.purge:
        target.members = await reader.ask(partial(purge.annotated, release=name))
        missing += ", and no object has its annotations"
        if claims := await reader.ask(partial(purge.labelled_claims, release=name)):
            words = ["teardown", "delete", "pvc", *sorted(claim.meta.name for claim in claims)]
            missing += f" (`{shlex.join([*words, '-n', name.namespace])}` deletes the claims "
            missing += "that have its name in a label)"
    if not target.members:
        if not options.ignore_not_found:
            message = f"{missing}; `helm list --all-namespaces` shows the releases"
            raise NoSuchObjectError(404, "NotFound", message)
        target.notes.append(f"{missing}.")
        return
    target.notes.append(
        "The release has no record, so its objects are found by their annotations. No hook is "
        "run, and what hooks and the chart's crds/ have made cannot be found."
    )
    if unread := sorted({*map(str, reader.graph.unlisted()), *reader.graph.silent_groups}):
        target.warnings.append(
            "More of its objects may stay, since these kinds cannot be listed everywhere: "
            f"{listing(unread)}."
        )
    if options.with_crds:
        crds.override_resource_policy(target, name)
    await crds.keep_shared_crds(target, reader, name, name, with_crds=options.with_crds)
    await _add_purged(target, reader, name, [], [])


async def _add_purged(
    target: ObjectSet,
    reader: GraphReader,
    name: ReleaseName,
    rendered: Sequence[ReleaseManifest],
    hook_objects: Sequence[Item],
) -> None:
    found = await reader.ask(lambda g: purge.purged(g, target, name, rendered, hook_objects))
    target.members += (*found.claims, *found.namespaces)
    # A post-delete hook may need what an earlier hook has made, such as its service account.
    target.last[:0] = found.hook_objects
    if target.after and not any(each.meta.namespace == name.namespace for each in target.last):
        target.members = [item for item in target.members if item not in found.namespaces]
        target.last[:0] = found.namespaces
    target.kept += found.kept
    target.warnings += found.warnings


async def _find(
    client: Client, release: ReleaseName, drivers: Sequence[Resource], notes: list[str]
) -> storage.ReleaseHistory | None:
    found: list[storage.ReleaseHistory] = []
    refused = None
    for driver in drivers:
        try:
            found += await storage.histories(client, driver, *release)
        except ForbiddenError as error:
            refused = refused or error
    if not found and refused:
        raise ForbiddenError(403, refused.reason, f"cannot look for {release}: {refused}")
    if len(found) > 1:
        notes.append(
            "ConfigMaps hold the records of a second release of this name. This plan is for the "
            "one in Secrets; HELM_DRIVER=configmap chooses the other."
        )
    return found[0] if found else None


async def _check_namespace(
    client: Client, target: ObjectSet, name: ReleaseName, stored_as: ReleaseName, release: Release
) -> None:
    """Flux stores a record beside its HelmRelease, wherever it installs. Anyone who can write to
    a namespace can do the same, so the user has to name both namespaces."""
    installed_in = release.namespace or stored_as.namespace
    # Records that were copied to another namespace along with their objects still name the old one.
    if installed_in != name.namespace and not (stored_as == name and target.members):
        flags = _flags(name._replace(namespace=installed_in), stored_as.namespace)
        raise refusal(
            f"the record of {name.name} in namespace {stored_as.namespace} is of a release that "
            f"was installed in another one; to delete that, pass {flags}. Nothing was deleted"
        )
    if stored_as != name and await _find(client, name, storage.DRIVERS, []):
        raise refusal(
            f"namespace {name.namespace} has a record of {name.name} too, so the objects there may "
            "be that release's; leave out --storage-namespace to delete it. Nothing was deleted"
        )


async def _check_not_stored_elsewhere(
    client: Client, name: ReleaseName, warnings: list[str]
) -> None:
    for driver in storage.DRIVERS:
        found = []
        try:
            found = await storage.histories(client, driver, "", name.name)
        except ForbiddenError:
            warnings.append(f"You may not look for its record among all {driver}.")
            with suppress(ForbiddenError):
                found = await storage.histories(client, driver, *name)
        for history in found:
            if history.name != name:
                with suppress(DamagedRecordError, ForbiddenError):
                    if (await storage.read(client, history.newest)).namespace != name.namespace:
                        continue
            raise refusal(
                f"{name} may have its record in {history.newest.item.ref}; to use that, pass "
                f"{_flags(name, history.name.namespace)}, with HELM_DRIVER unset or {driver}"
            )


def _flags(name: ReleaseName, storage_namespace: str) -> str:
    elsewhere = ["--storage-namespace", storage_namespace] * (storage_namespace != name.namespace)
    return f"`{shlex.join(['--helm', name.name, '-n', name.namespace, *elsewhere])}`"


async def _of_older(
    client: Client,
    records: Sequence[storage.ReleaseRecord],
    objects: Callable[[Release], list[ReleaseManifest]],
    warnings: list[str],
) -> list[ReleaseManifest]:
    """A failed upgrade leaves objects that only an older revision names, and so do its hooks."""
    found = []
    for record in records:
        try:
            found += objects(await storage.read(client, record))
        except DamagedRecordError as error:
            warning = (
                f"Objects that only revision {record.revision} has will stay: {record.item.ref} "
                f"cannot be read, because {error}."
            )
            if warning not in warnings:
                warnings.append(warning)
    return found

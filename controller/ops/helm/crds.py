"""Which of a release's CRDs may go. Deleting one deletes every object of its kind, anywhere."""

import shlex
from collections.abc import Mapping
from contextlib import suppress

from controller.engine.reader import GraphReader
from controller.graph.cascade import DeleteRequest, cascade
from controller.graph.objects import ObjectGraph
from controller.graph.relations.containment import contents, is_container, kind_defined_by
from controller.graph.relations.helm import ReleaseName, release_of
from controller.kube import clock
from controller.kube.cluster import Cluster
from controller.kube.concurrency import concurrently
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import CRD
from controller.ops.helm import storage
from controller.ops.helm.members import Lookup
from controller.ops.helm.release import DamagedRecordError, Release
from controller.ops.plan.targets.object_set import Kept, ObjectSet
from controller.policy.outcome import listing

_CRD_WAIT = 60.0
"""For how many seconds Helm waits for a chart's CRDs before it installs the rest."""
_CLOCK_SKEW = 5.0
_HELM_MANAGERS = ("helm", "helm-controller")


def add_chart_crds(
    target: ObjectSet, release: ReleaseName, lookup: Lookup, *, with_crds: bool
) -> None:
    """Those of the `crds/` directory, which Helm installs without annotations and never deletes."""
    decided = {item.ref for item in (*target.members, *(kept.item for kept in target.kept))}
    for item, _ in lookup.live:
        if item.ref in decided:
            continue
        if (owner := release_of(item.meta)) not in (None, release):
            target.kept.append(Kept(item, f"it belongs to {owner}"))
        elif with_crds:
            target.members.append(item)
        else:
            target.kept.append(Kept(item, "a CRD from the chart's crds/ needs --with-crds"))
    target.kept += (Kept(item, "you may not read it") for item, _ in lookup.forbidden)
    target.refusals += lookup.failures


def override_resource_policy(target: ObjectSet, release: ReleaseName) -> None:
    """Charts mark their CRDs to be kept as a rule, and --with-crds asks for exactly those."""
    for kept in list(target.kept):
        if kept.item.ref.group_kind == CRD and release_of(kept.item.meta) == release:
            target.kept.remove(kept)
            target.members.append(kept.item)
    target.despite_resource_policy = {i.meta.uid for i in target.members if i.ref.group_kind == CRD}


async def name_crds_of_subcharts(
    target: ObjectSet, reader: GraphReader, stored_as: ReleaseName, release: Release
) -> None:
    """Helm does not record the crds/ of subcharts, and puts no mark of the release on them. It
    does create them just before it installs, which is a hint, and too little to delete them by."""
    installed = 0.0
    with suppress(ValueError):
        installed = clock.moment(release.info.first_deployed) or 0
    used = {each.group_kind for each in release.objects()}
    decided = {item.ref for item in (*target.members, *(kept.item for kept in target.kept))}

    def likely(graph: ObjectGraph) -> list[Item]:
        found = []
        for crd in graph.objects(CRD):
            age = installed - (clock.moment(crd.meta.creation_timestamp) or 0)
            is_used = (kind := kind_defined_by(graph, crd)) and kind.group_kind in used
            is_recent = -_CLOCK_SKEW <= age <= _CRD_WAIT + _CLOCK_SKEW
            if (is_used or is_recent) and crd.ref not in decided and not release_of(crd.meta):
                found.append(crd)
        return found

    async def is_by_helm(crd: Item) -> bool:
        with suppress(KubeError):
            document = await reader.cluster.client.get(crd.resource, *crd.meta.key) or {}
            managers = document.get("metadata", {}).get("managedFields") or ()
            return any(each.get("manager") in _HELM_MANAGERS for each in managers)
        return False

    crds = await reader.ask(likely)
    verdicts = await concurrently(is_by_helm, crds)
    names = {crd.meta.name for crd, by_helm in zip(crds, verdicts, strict=True) if by_helm}
    if names:
        names -= (await _shipped_by_others(reader.cluster, stored_as, names, [])).keys()
    if names:
        target.warnings.append(
            "Helm does not record the crds/ directories of subcharts, so those CRDs stay. These "
            "are likely to be among them, and once you have checked that, this deletes them: "
            f"`{shlex.join(['teardown', 'delete', 'crd', *sorted(names)])}`."
        )
    elif release.has_subcharts:
        target.notes.append(
            "Helm does not record the crds/ directories of subcharts, so any such CRDs stay; "
            "`helm show crds CHART | teardown delete -f -` deletes them."
        )


async def keep_shared_crds(
    target: ObjectSet,
    reader: GraphReader,
    release: ReleaseName,
    stored_as: ReleaseName,
    *,
    with_crds: bool,
) -> None:
    """Moves the CRDs that another release depends on from `target.members` to `target.kept`."""
    crds = {item.meta.name: item for item in target.members if item.ref.group_kind == CRD}
    if not crds:
        return
    objects, reasons = await reader.ask(lambda graph: _objects_of(graph, crds))
    for name, items in objects.items():
        owners = sorted({o for i in items if (o := release_of(i.meta)) and o != release})
        if owners:
            reasons[name] = f"it has objects of {listing(owners)}"
    if undecided := crds.keys() - reasons.keys():
        reasons |= await _shipped_by_others(reader.cluster, stored_as, undecided, target.notes)
    kept = {crds[name].ref for name in reasons}
    target.members = [item for item in target.members if item.ref not in kept]
    target.kept += (Kept(crds[name], reason) for name, reason in sorted(reasons.items()))
    taken = [item for name in objects if name not in reasons for item in objects[name]]
    if taken and with_crds:
        requests = [DeleteRequest(item) for item in target.members if not is_container(item)]
        made = await reader.ask(lambda graph: cascade(graph, requests, target.absent))
        if others := sorted(item.ref for item in taken if not made.goes(item)):
            target.warnings.append(
                "--with-crds also deletes objects that the release did not make: "
                f"{listing(others)}."
            )


def _objects_of(
    graph: ObjectGraph, crds: Mapping[str, Item]
) -> tuple[dict[str, list[Item]], dict[str, str]]:
    """Each CRD's objects, and for some of them why those are unknown."""
    objects, reasons = {name: contents(graph, crd) for name, crd in crds.items()}, {}
    for name, crd in crds.items():
        if not (resource := kind_defined_by(graph, crd)):
            reasons[name] = "its objects cannot be listed, because no version of it is served"
        elif error := graph.failure(resource.group_kind):
            reasons[name] = f"its objects cannot be listed: {error}"
    return objects, reasons


async def _shipped_by_others(
    cluster: Cluster, release: ReleaseName, names: set[str], notes: list[str]
) -> dict[str, str]:
    """Why each of the named CRDs that another release ships, or may ship, has to stay."""

    async def shipped(history: storage.ReleaseHistory) -> set[str]:
        found: set[str] = set()
        for record in history.in_effect:
            try:
                revision = await storage.read(cluster.client, record)
                if revision.info.status != "uninstalled":
                    found |= revision.crds_among(names)
            except DamagedRecordError as error:
                notes.append(f"{record.item.ref} was not searched for CRDs, because {error}.")
        return found

    try:
        others = [
            history
            for driver in storage.DRIVERS
            for history in await storage.histories(cluster.client, driver)
            if history.name != release
        ]
        found = await concurrently(shipped, others)
    except KubeError as error:
        return dict.fromkeys(names, f"cannot tell whether another release ships it: {error}")
    return {
        name: f"{history.name} ships it too"
        for history, crds in zip(others, found, strict=True)
        for name in crds
    }

"""Decides which of a release's hooks would run, and whether it is safe to run them."""

import hashlib
from collections.abc import Iterable

from controller.api.record import Reason
from controller.engine.reader import GraphReader
from controller.graph.keep import keep_mark
from controller.graph.relations.helm import (
    RESOURCE_POLICY,
    ReleaseName,
    is_hook,
    is_kept,
    release_of,
)
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import KubeError
from controller.kube.item import Item
from controller.kube.objects import CRD
from controller.ops.helm.hooks import (
    BEFORE_CREATION,
    FAILED,
    HOLDS_DATA,
    PURGED,
    WAY_OUT,
    HelmHook,
    HookEvent,
    finished_annotation,
)
from controller.ops.helm.members import key_of, look_up
from controller.ops.helm.release import Release, ReleaseManifest
from controller.ops.plan.output import Hold
from controller.ops.plan.targets.object_set import ObjectSet
from controller.policy.outcome import explain, listing

UNTRUSTED = "UntrustedHook"
_PRE_DELETE, _POST_DELETE = _EVENTS = "pre-delete", "post-delete"
# The server's own limit for the part of a generated name that it is given.
_LONGEST_PREFIX = 58


class HookPlanner:
    def __init__(
        self, target: ObjectSet, name: ReleaseName, release: Release, record: Item
    ) -> None:
        self._target, self._name, self._release, self._record = target, name, release, record
        self._planned: list[HelmHook] = []

    def skip(self) -> None:
        if count := sum(len(self._release.hooks_for(event)) for event in _EVENTS):
            self._target.notes.append(f"--no-hooks skips the release's delete hooks: {count:,}.")

    async def plan(self, cluster: Cluster, *, trusted: bool, purge: bool) -> None:
        planned = self._planned
        for event, hooks in zip(_EVENTS, (self._target.before, self._target.after), strict=True):
            for hook in self._event(cluster, event).hooks:
                hooks.append(hook)
                planned.append(hook)
                if not (trusted or self.is_at_home(hook.key[0])):
                    self._refuse_as_untrusted(hook)
                if not hook.event.finished:
                    await self._check_name_is_free(cluster, hook)
        for hook in planned if purge else ():
            kind, meta = hook.resource.group_kind, meta_of(hook.manifest.document())
            if kind not in HOLDS_DATA and not keep_mark(meta, kind):
                hook.policies |= {PURGED}
                planned[-1].event.purges.append(hook)

    def is_at_home(self, namespace: str) -> bool:
        """Whether whoever wrote the record could have written there too."""
        return namespace == self._record.meta.namespace

    async def leftovers(self, reader: GraphReader, older: Iterable[ReleaseManifest]) -> list[Item]:
        """What hooks have left, and no delete hook replaces. `older` are of earlier revisions.

        Hooks' objects do not get the release's annotations, so they are never members.
        """
        found = await look_up(reader, self._name, [*self._release.hook_objects(), *older])
        live = [i for i, _ in found.live if is_hook(i.meta) and not release_of(i.meta)]
        planned = {hook.ref for hook in self._planned}
        self._target.hook_objects = {item.ref for item in live} | planned
        if unread := [item.ref for item, _ in found.forbidden if item.ref not in planned]:
            self._target.notes.append(
                f"Hooks may have left what you may not read: {listing(unread)}."
            )
        return sorted((i for i in live if not self._is_taken_care_of(i)), key=lambda i: i.ref)

    def _is_taken_care_of(self, item: Item) -> bool:
        """Whether a delete hook will replace or delete it. None does if Helm made it and was then
        interrupted."""
        return any(
            hook.ref == item.ref and (not hook.event.finished or hook.was_created_here(item.meta))
            for hook in self._planned
        )

    def _event(self, cluster: Cluster, name: str) -> HookEvent:
        event = HookEvent(name, self._record, self._has_finished(name))
        for stored in self._release.hooks_for(name):
            policies = frozenset(stored.delete_policies or [BEFORE_CREATION])
            for manifest in stored.objects():
                resource = cluster.discovery.lookup(manifest.group_kind, manifest.version)
                if resource and resource.version == manifest.version:
                    namespace, object_name = key_of(manifest, resource, self._name)
                    key = namespace, object_name or _generated(manifest.generate_name, event)
                    event.hooks.append(
                        HelmHook(event, resource, key, manifest, stored.weight, policies)
                    )
                elif not event.finished:
                    self._refuse(
                        Reason.UNKNOWN_KIND,
                        f"The {name} hook {manifest.kind} {manifest.name} cannot be created, "
                        f"because the cluster does not serve that kind in {manifest.api_version}",
                    )
        return event

    def _has_finished(self, event: str) -> bool:
        annotation = finished_annotation(event)
        if when := self._record.meta.annotations.get(annotation):
            self._target.notes.append(
                f"The {event} hooks succeeded at {when}, so they are not run again. To repeat "
                f"them, remove the annotation {annotation} from {self._record.ref}."
            )
            return True
        # Helm itself was interrupted, after these hooks.
        return (
            self._release.info.status == "uninstalling"
            and event == _PRE_DELETE
            and all(hook.last_run.phase == "Succeeded" for hook in self._release.hooks_for(event))
        )

    async def _check_name_is_free(self, cluster: Cluster, hook: HelmHook) -> None:
        try:
            existing = await cluster.client.get_meta(hook.resource, *hook.key)
        except KubeError as error:
            cause = f"The {hook.event.name} hook {hook.ref} cannot be read: {error}"
            self._refuse(explain(error).reason, cause)
            return
        if not existing or hook.resource.group_kind == CRD or hook.was_created_here(existing):
            return
        is_member = any(item.meta.uid == existing.uid for item in self._target.members)
        is_a_hook = is_hook(existing) and not release_of(existing)
        if mark := hook.foreign_mark(existing):
            cause = f"it is marked to be kept ({mark})"
        elif is_kept(existing) and not (is_a_hook and hook.manifest.is_kept):
            cause = f"it is marked to be kept ({RESOURCE_POLICY})"
        elif is_member and hook.event.name == _POST_DELETE:
            return
        elif not (is_member or is_a_hook):
            cause = "no hook made that object"
        elif hook.resource.group_kind in HOLDS_DATA and hook.policies - {FAILED}:
            cause = "its data would be lost"
        else:
            hook.replaces = existing.uid
            return
        self._refuse(
            Reason.REJECTED,
            f"The {hook.event.name} hook {hook.ref} has the name of an existing object, which is "
            f"not replaced because {cause}; delete it if it is not needed",
        )

    def _refuse_as_untrusted(self, hook: HelmHook) -> None:
        place = "in another namespace" if hook.key[0] else "at cluster scope"
        self._refuse(
            UNTRUSTED,
            f"The {hook.event.name} hook {hook.ref} would be created {place} with your rights, and "
            f"anyone who can write to namespace {self._record.meta.namespace} could have added it; "
            "read it with `helm get hooks`, and then pass --trust-hooks",
        )

    def _refuse(self, reason: str, message: str) -> None:
        self._target.refusals.append(Hold(str(reason), f"{message}, or {WAY_OUT}."))


def _generated(prefix: str, event: HookEvent) -> str:
    """A name for a hook with `generateName`, which a rerun arrives at again."""
    digest = hashlib.sha256(f"{event.stamp}/{len(event.hooks)}".encode()).hexdigest()
    return prefix[:_LONGEST_PREFIX] + digest[:5]

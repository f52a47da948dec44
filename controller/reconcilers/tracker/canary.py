"""Finds out that a tracker was deleted with `--cascade=orphan` while the controller was down.

The garbage collector takes the tracker's reference off its dependents, and then removes the
`orphan` finalizer, which is the only record of what was asked. It overlooks objects whose CRD it
has not discovered yet, so those look like dependents of an ordinary deletion.

Each tracker therefore owns a canary: an empty Lease in the controller's namespace. The collector
always knows that kind, so a canary without its reference shows that orphaning was asked for. That
holds only once the collector's watch has shown it the canary, so nothing is adopted until then.
"""

import asyncio
import uuid
from contextlib import suppress

import structlog

from controller.api import names
from controller.engine.admission import MANAGED
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.errors import ForbiddenError, NoSuchNamespaceError
from controller.kube.objects import Json, Meta
from controller.kube.resources import LEASES
from controller.policy import ownership
from controller.policy.outcome import HeldError, waiting
from controller.reconcilers.tracker.state import Revision, TrackerState

log = structlog.get_logger()

_SEEN = "teardown.dev/seen-by-collector"
# A healthy collector acts within milliseconds.
_POLL_SECONDS = (0.02, 0.05, 0.1, 0.25, 0.5, 1.0)
_UNSEEN = waiting(
    "Waiting for Kubernetes' garbage collector to see the tracker, so that --cascade=orphan is "
    "safe. If this lasts, check kube-controller-manager",
    again_in=2.0,
)


class Canary:
    def __init__(self, client: Client, namespace: str, state: TrackerState) -> None:
        self._client, self._state = client, state
        self._key = namespace, ownership.canary_name(state.meta.uid)
        self._probe = ""
        """The name of the probe that is awaited. It is younger than the canary's latest write."""

    async def attach(self, revision: Revision) -> None:
        """Creates the canary, or gives it its reference back so that it goes with the tracker.

        For a tracker that stays, it raises `HeldError` until the collector has seen the canary.
        """
        tracker, (namespace, name) = self._state.meta, self._key
        metadata = {
            "namespace": namespace,
            "name": name,
            "annotations": {},  # The collector has to see a restored reference, too.
            "labels": MANAGED | {ownership.CANARY_LABEL: "true"},
            "ownerReferences": [ownership.reference_to(names.TRACKERS, tracker)],
        }
        try:
            lease = await self._client.get(LEASES, *self._key)
            if not lease and not revision.terminating:
                self._probe = ""
                lease = await self._client.create(LEASES, {"metadata": metadata})
            elif lease and not ownership.is_owned(meta_of(lease), tracker.uid):
                # The reference may be missing because the tracker has just been deleted.
                await self._state.confirm(revision)
                self._probe = ""
                lease = await self._update(lease, metadata)
            if lease and not (revision.terminating or _SEEN in meta_of(lease).annotations):
                await self._probe_collector(metadata)
                await self._update(lease, {"annotations": {_SEEN: "true"}})
        except (ForbiddenError, NoSuchNamespaceError) as error:
            # A tracker works without its canary, which only covers a rare case.
            log.warning("cannot write a tracker's canary", tracker=tracker.name, cause=str(error))

    async def is_orphaned(self) -> bool:
        with suppress(ForbiddenError):  # Then the controller could not create one either.
            if lease := await self._client.get_meta(LEASES, *self._key):
                return not ownership.is_owned(lease, self._state.meta.uid)
        return False

    async def _update(self, lease: Json, metadata: Json) -> Json:
        return await self._client.replace(LEASES, {"metadata": lease["metadata"] | metadata})

    async def _probe_collector(self, canary: Json) -> None:
        """A watch is in order, so once the collector has deleted a younger Lease, whose owner does
        not exist, it has seen the canary."""
        namespace, name = canary["namespace"], self._probe
        if not name:
            name = f"{canary['name']}-probe-{uuid.uuid4().hex[:8]}"
            absent = ownership.reference_to(LEASES, Meta("absent", namespace, str(uuid.uuid4())))
            metadata = canary | {"name": name, "ownerReferences": [absent]}
            await self._client.create(LEASES, {"metadata": metadata})
            self._probe = name
        for seconds in _POLL_SECONDS:
            await asyncio.sleep(seconds)
            probe = await self._client.get_meta(LEASES, namespace, name)
            if not probe or probe.terminating:
                self._probe = ""
                return
        raise HeldError(_UNSEEN)

"""What the reconcilers share."""

from dataclasses import dataclass

from controller.engine.guests import Guests
from controller.engine.snapshots.along import AlongFinder
from controller.engine.tasks import Tasks
from controller.kube.cluster import Cluster
from controller.kube.informer import View
from controller.kube.objects import ObjectRef
from controller.reconcilers.breaker import Breakers
from controller.reconcilers.registry import Registry
from controller.runtime.events import Recorder
from controller.runtime.queue import WorkQueue


@dataclass(frozen=True)
class Services:
    home: Cluster
    guests: Guests
    registry: Registry
    tasks: Tasks
    events: Recorder
    records: View
    subject_queue: WorkQueue[ObjectRef]
    policy_queue: WorkQueue[str]
    workers: int
    breakers: Breakers
    snapshot_namespace: str
    along: AlongFinder

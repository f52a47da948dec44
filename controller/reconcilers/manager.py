"""Wires the controller together and runs it. A task that dies takes the process down."""

import asyncio

import structlog

from controller.api import names
from controller.engine.guests import Guests
from controller.engine.records import SUMMARY
from controller.engine.snapshots.along import AlongFinder
from controller.engine.tasks import new_tasks
from controller.kube.auth.credentials import Credentials
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import NotFoundError
from controller.kube.informer import View
from controller.kube.objects import Meta, ObjectRef
from controller.kube.resources import API_SERVICES, CRDS
from controller.kube.transport import Options
from controller.reconcilers.breaker import Breakers
from controller.reconcilers.metrics import TeardownCollector
from controller.reconcilers.policy.reconciler import PolicyReconciler
from controller.reconcilers.record import Records
from controller.reconcilers.registry import Registry, policy_body
from controller.reconcilers.role import Roles
from controller.reconcilers.services import Services
from controller.reconcilers.settings import Settings
from controller.reconcilers.subject.reconciler import SubjectReconciler
from controller.reconcilers.tracker.reconciler import Trackers
from controller.runtime.events import Recorder
from controller.runtime.metrics import REGISTRY
from controller.runtime.queue import WorkQueue
from controller.runtime.workers import run_isolated_workers, run_workers

log = structlog.get_logger()

# Policies, records and trackers are few, and change seldom.
_SIDE_WORKERS = 4


class Manager:
    def __init__(self, credentials: Credentials, options: Options, settings: Settings) -> None:
        self._credentials, self._options, self._settings = credentials, options, settings
        self._own_views: list[View] = []
        self._started = False

    def why_not_ready(self) -> str | None:
        """A policy that is not in force says so itself, and leaves the process ready."""
        for view in self._own_views:
            if isinstance(view.error, NotFoundError):
                return "the CRDs are not installed: apply the output of `teardown manifests --crds`"
            if view.error:
                return str(view.error)
        return None if self._started else "the caches are filling"

    async def run(self) -> None:
        home = guests = None
        try:
            async with asyncio.TaskGroup() as tasks:
                home = Cluster(self._credentials, tasks.create_task, self._options)
                guests = Guests(home)
                await self._start(home, guests)
        finally:
            if home and guests:
                await guests.close()
                await home.close()

    async def _start(self, home: Cluster, guests: Guests) -> None:
        settings = self._settings
        filled = asyncio.Event()
        policy_view = home.view(Query(names.POLICIES), policy_body, filled.set)
        record_view = home.view(Query(names.RECORDS), SUMMARY, filled.set)
        self._own_views = [policy_view, record_view]
        tasks, events = new_tasks(home.spawn), Recorder(home.client, "kube-teardown")
        queue = WorkQueue[ObjectRef]("teardown", lambda ref: subjects.flow(ref), settings.workers)
        services = Services(
            home,
            guests,
            Registry(),
            tasks,
            events,
            record_view,
            queue,
            WorkQueue[str]("teardownpolicy"),
            settings.workers,
            Breakers(home.client, tasks, events, record_view, queue.add),
            settings.snapshot_namespace,
            AlongFinder(home.spawn),
        )
        subjects: SubjectReconciler = SubjectReconciler(services)
        policies = PolicyReconciler(services, subjects, settings.shard)
        records = Records(services, subjects, settings.record_ttl)
        subjects.never_guarded.on_stop = records.queue.add
        REGISTRY.register(
            TeardownCollector(services.registry, subjects.held, home.informers.health)
        )
        definitions = [
            home.view(Query(resource), on_state=policies.kinds_changed)
            for resource in (CRDS, API_SERVICES)
        ]
        for view in definitions:
            view.subscribe(policies.kinds_changed)

        # No subject is judged until every policy and record is known.
        while not all(view.synced for view in self._own_views):
            await filled.wait()
            filled.clear()
            if any(view.error for view in self._own_views):
                log.warning("cannot start yet", cause=self.why_not_ready())

        def policy_changed(old: Meta | None, new: Meta | None) -> None:
            policies.changed(old, new)
            if not (old and new and old.labels == new.labels):
                records.queue_all()

        for policy in policy_view.store:
            policies.changed(None, policy)
        records.queue_all()
        policy_view.subscribe(policy_changed)
        record_view.subscribe(records.changed)
        home.spawn(services.events.run())
        home.spawn(subjects.expiration.sweep())
        home.spawn(run_workers(services.subject_queue, subjects.reconcile, settings.workers))
        never_guarded = subjects.never_guarded
        home.spawn(run_workers(never_guarded.queue, never_guarded.reconcile, settings.workers))
        home.spawn(run_isolated_workers(services.policy_queue, policies.reconcile, _SIDE_WORKERS))
        home.spawn(run_isolated_workers(records.queue, records.reconcile, _SIDE_WORKERS))
        trackers = Trackers(
            home, services.tasks, services.events, settings.shard, settings.namespace
        )
        for view in definitions:
            view.subscribe(trackers.kinds_changed)
        home.spawn(run_isolated_workers(trackers.queue, trackers.reconcile, _SIDE_WORKERS))
        roles = Roles(home, services.events)
        home.spawn(run_isolated_workers(roles.queue, roles.reconcile, _SIDE_WORKERS))
        if settings.trash:
            from controller.reconcilers.trash.reconciler import Trash

            trash = Trash(home, settings.snapshot_namespace, settings.trash)
            home.spawn(trash.run())
            await trash.has_tried.wait()
        self._started = True
        log.info("started", policies=len(services.registry.ours()))

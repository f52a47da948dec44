"""The steps of `teardown restore`. It is not connected while it waits for an answer."""

import re
from collections.abc import Awaitable, Callable, Sequence
from dataclasses import dataclass, field
from pathlib import Path
from typing import TypeVar

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.render import restore_report
from controller.cli.render.terminal import ask, confirm, dump, failure, is_yes, say, warn
from controller.engine.snapshots.format import SnapshotError
from controller.engine.snapshots.in_trash import TrashedDeletion
from controller.kube.cluster import Cluster
from controller.kube.objects import CRD, NAMESPACE, ObjectRef
from controller.ops.delete.volumes import retain
from controller.ops.phrases import count
from controller.ops.restore import terminating
from controller.ops.restore.creator import Creator
from controller.ops.restore.given_up import without_separate_deletions
from controller.ops.restore.model import Entry, RestorePlan, State
from controller.ops.restore.named import find_named
from controller.ops.restore.planner import plan_restore
from controller.ops.restore.recent import (
    HOW_SOON,
    WHAT_WOULD_HAVE_HELPED,
    RecentDeletions,
    by_cause,
)
from controller.ops.restore.sources import Snapshot, Sources, Wanted
from controller.policy.outcome import HeldError, listing

T = TypeVar("T")


@dataclass
class RestoreCommand:
    dry_run: bool
    with_status: bool
    full: bool
    timeout: float | None
    yes: bool
    output: str | None
    snapshot_namespace: str
    namespace: str | None
    all_namespaces: bool
    kubeconfig: str | None
    context: str | None
    _notes: list[str] = field(default_factory=list)
    _offered: set[str] = field(default_factory=set)
    """The namespaces whose volumes have been looked at."""
    _plan: RestorePlan | None = None
    _unseen: dict[str, str] = field(default_factory=dict)
    _uncollected: list[ObjectRef] = field(default_factory=list)
    _is_from_history: bool = False
    _listed: RecentDeletions | None = None

    def list_sources(self) -> None:
        async def show(cluster: Cluster, sources: Sources) -> None:
            recent = await RecentDeletions.read(cluster, self._scope(cluster), lambda _: False)
            await recent.find_absent()
            saved = [
                each
                for each in await sources.all()
                if not (self.namespace and isinstance(each.place, TrashedDeletion))
                or each.place.concerns(self.namespace)
            ]
            notes = [*sources.notes, *map(str, sources.trash_gaps), *recent.notes]
            restore_report.draw_sources(saved, recent, notes, self.output)

        self._with_sources(show)

    def read_saved(self, file: str | None) -> Snapshot:
        async def read(cluster: Cluster, sources: Sources) -> Snapshot:
            if file is None:
                snapshot = await sources.last()
            else:
                snapshot = await sources.from_file(Path("/dev/stdin" if file == "-" else file))
            snapshot.note_late_start()
            return await without_separate_deletions(cluster, snapshot, sources.notes)

        return self._with_sources(read)

    def find_named(self, names: Sequence[tuple[str, str]], uid: str) -> Snapshot:
        namespace = self._connected(self._default_namespace)
        wanted = [Wanted(kind, namespace, name, uid) for kind, name in dict.fromkeys(names)]
        for each in wanted:
            if each.is_of(NAMESPACE, ("namespace", "namespaces", "ns")):
                self._offer_to_retain(each.name)
        return self._find(wanted)

    def choose_recent(self) -> Snapshot | None:
        """None if a dry run has several to choose from."""
        if not self.all_namespaces:
            self._offer_to_retain(self._connected(self._default_namespace))
        recent, snapshots = self._with_sources(self._save_recent)
        for line in restore_report.deletion_lines(recent):
            say(line)
        if copies := [path for each in snapshots for path in each.copies]:
            say(f"Saved in {copies[0].parent}, so `teardown restore KIND NAME` works later too.")
        if snapshots[1:] and (self.dry_run or self.yes):
            for note in self._notes:
                say(f"Note: {note}")
            if self.dry_run:
                self._listed = recent
                return None
            raise failure(
                f"--yes cannot choose among {len(snapshots):,} deletions; leave it out to be "
                "asked, or name them as KIND/NAME..."
            )
        chosen = Snapshot([])
        for each in _choose(snapshots) if snapshots[1:] else snapshots:
            chosen.merge(each)
        return chosen

    def restore(self, snapshot: Snapshot) -> None:
        for ref in [each.ref for each in snapshot.objects.values()]:
            if ref.group_kind == NAMESPACE:
                self._offer_to_retain(ref.name)
        if not self.dry_run:
            wait, found = terminating.wait_for_containers, snapshot
            if gone := self._connected(lambda c: wait(c.client, found, self.timeout, say)):
                self._uncollected = self._connected(
                    lambda c: terminating.wait_for_collector(c, gone, self.timeout, say)
                )
                snapshot = self._read_again(snapshot)
        crds = {} if self.dry_run else self._create_crds_first(snapshot)
        plan = self._create(self._find(snapshot.reread) if crds else snapshot)
        plan.entries = [*crds.values(), *(each for each in plan.entries if each.ref not in crds)]

    def _create_crds_first(self, snapshot: Snapshot) -> dict[ObjectRef, Entry]:
        """Nothing else is created yet, since it may be owned by objects that cannot be seen."""
        unseen = {kind for each in snapshot.unseen.values() for kind in each}
        crds = {
            key: each
            for key, each in snapshot.objects.items()
            if each.ref.group_kind == CRD and each.ref.name in unseen
        }
        if not (crds and snapshot.reread):
            return {}
        say("A deleted CRD comes first, since its objects cannot be read without it.")
        plan = self._create(Snapshot(snapshot.sources, snapshot.kinds, crds), is_last=False)
        back = {e.ref: e for e in plan.entries if e.state in (State.CREATED, State.EXISTS)}
        names = [ref.name for ref in back]
        self._connected(lambda c: terminating.wait_until_served(c, names, self.timeout))
        return back

    def finish(self) -> None:
        """Prints the data, and fails unless the restore is whole."""
        if not (plan := self._plan):
            if self.output and self._listed:
                restore_report.draw_sources([], self._listed, self._notes, self.output)
            return
        if self.output:
            dump(restore_report.as_data(plan, self._unseen), self.output)
        if not self.dry_run and (failed := plan.having(State.FAILED)):
            raise failure(
                f"{count(len(failed), 'object')} could not be created ({failed[0]}"
                f"{', and others' if failed[1:] else ''}). Remove the cause, and run the same "
                "command again"
            )
        if not self.dry_run and (lost := plan.lost):
            others = f", and {count(len(lost) - 1, 'other object')}" if lost[1:] else ""
            raise failure(f"the restore is not whole ({lost[0]}{others})")
        if self._uncollected:
            raise failure(
                f"the garbage collector has yet to delete {listing(self._uncollected)}, whose "
                "owner has gone. Once it has, run the same command again"
            )
        if not self.dry_run and self._unseen:
            advice = f". {WHAT_WOULD_HAVE_HELPED}" if self._is_from_history else ""
            raise failure(f"the restore may lack {'; '.join(by_cause(self._unseen))}{advice}")

    async def _save_recent(
        self, cluster: Cluster, sources: Sources
    ) -> tuple[RecentDeletions, list[Snapshot]]:
        scope = self._scope(cluster)
        recent = await RecentDeletions.read(cluster, scope)
        if recent.is_forbidden:
            again = f"teardown restore --recent {f'-n {scope}' if scope else '-A'}"
            raise SnapshotError(
                f"{recent.reach} An administrator has to run `{again}`, {HOW_SOON}."
            )
        await recent.find_absent()
        if not recent.absent:
            where = f" in namespace {scope}; -A looks everywhere" if scope else ""
            what = f"There is no recent deletion to undo{where}."
            raise SnapshotError(
                " ".join([what, recent.reach, *recent.notes, WHAT_WOULD_HAVE_HELPED])
            )
        snapshots = [await recent.save(each, sources) for each in recent.absent]
        for deletion, snapshot in zip(recent.absent, snapshots, strict=True):
            snapshot.reread = [Wanted.of(deletion.root.saved)]
        sources.notes += recent.notes
        return recent, snapshots

    def _find(self, wanted: Sequence[Wanted]) -> Snapshot:
        return self._with_sources(lambda cluster, sources: find_named(cluster, sources, wanted))

    def _read_again(self, snapshot: Snapshot) -> Snapshot:
        """More has gone since the first read, and the history may have lost its beginning."""
        if snapshot.reread:
            try:
                later = self._find(snapshot.reread)
            except click.ClickException as error:
                warn(error.message)
            else:
                snapshot.kinds |= later.kinds
                snapshot.add(later.objects.values())
        return snapshot

    def _offer_to_retain(self, namespace: str) -> None:
        if namespace in self._offered:
            return
        self._offered.add(namespace)
        risks = self._connected(lambda c: terminating.data_in_danger(c.client, namespace, warn))
        if not risks:
            return
        say(f"The deletion of Namespace {namespace} is about to destroy the data on:")
        for each in risks:
            say(f"  {each.message}")
        if self.dry_run:
            say("Without --dry-run, they can be set to Retain.")
        elif self.yes or is_yes(ask("Set them to Retain now? [y/N]")):

            async def retain_each(cluster: Cluster) -> None:
                for each in risks:
                    try:
                        await retain(cluster.client, [each], say)
                    except HeldError as error:
                        warn(error)

            self._connected(retain_each)

    def _create(self, snapshot: Snapshot, *, is_last: bool = True) -> RestorePlan:
        self._plan = plan = self._connected(
            lambda cluster: plan_restore(cluster, snapshot, with_status=self.with_status)
        )
        self._unseen = {k: cause for each in snapshot.unseen.values() for k, cause in each.items()}
        self._is_from_history = any(each.place is None for each in snapshot.sources)
        notes = [*self._notes] if is_last else []
        notes += (f"This may lack {each}." for each in by_cause(self._unseen))
        if copies := list(dict.fromkeys(snapshot.copies)):
            notes.append(f"A copy is saved in {copies[0].parent if copies[1:] else copies[0]}.")
        for line in restore_report.plan_lines(snapshot.sources, plan, notes, full=self.full):
            say(line)
        if not self.dry_run:
            if planned := plan.having(State.PLANNED):
                confirm(f"Create {count(len(planned), 'object')}?", yes=self.yes)
            elif plan.unfinished:
                confirm(f"Complete {count(len(plan.unfinished), 'object')}?", yes=self.yes)
            self._connected(lambda c: Creator(c.client, self.timeout, say).run(plan))
            for line in restore_report.result_lines(plan, full=self.full):
                say(line)
        return plan

    def _scope(self, cluster: Cluster) -> str:
        default = cluster.client.transport.credentials.namespace
        return "" if self.all_namespaces else self.namespace or default

    async def _default_namespace(self, cluster: Cluster) -> str:
        return self._scope(cluster)

    def _connected(self, work: Callable[[Cluster], Awaitable[T]]) -> T:
        return with_cluster(self.kubeconfig, self.context, work)

    def _with_sources(self, work: Callable[[Cluster, Sources], Awaitable[T]]) -> T:
        def begin(cluster: Cluster) -> Awaitable[T]:
            sources = Sources(cluster.client, self.snapshot_namespace)
            self._notes = sources.notes
            return work(cluster, sources)

        return self._connected(begin)


def _choose(snapshots: Sequence[Snapshot]) -> list[Snapshot]:
    """The latest comes first, so that it wins where two have an object of one name."""
    answer = ask("Which ones? Answer like `2`, `1,4-6` or `all`:")
    numbers: set[int] = set()
    for word in answer.replace("all", f"1-{len(snapshots)}").replace(",", " ").split() or [""]:
        found = re.fullmatch(r"([0-9]{1,9})(?:-([0-9]{1,9}))?", word)
        first, last = (int(found[1]), int(found[2] or found[1])) if found else (0, 0)
        if not 1 <= first <= last <= len(snapshots):
            raise failure(f"nothing was chosen; answer with numbers from 1 to {len(snapshots)}")
        numbers.update(range(first, last + 1))
    return [snapshots[number - 1] for number in sorted(numbers)]

"""One run of `teardown delete`, from the plan to the exit status."""

import shlex
import sys
from collections.abc import AsyncIterator
from contextlib import asynccontextmanager, nullcontext, redirect_stdout
from dataclasses import dataclass, field
from functools import partial

import click
import msgspec

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.targets import Targets
from controller.cli.render.plan_tree import draw_harms, draw_plan, draw_report
from controller.cli.render.progress import progress_display
from controller.cli.render.terminal import (
    HELD,
    INTERRUPTED,
    STRICT,
    answer_on_terminal,
    confirm,
    dump,
    failure,
    say,
)
from controller.engine.deleter import Result
from controller.engine.reader import GraphReader
from controller.engine.snapshots.format import SnapshotError
from controller.graph.relations.operates.finder import unknown_finalizers
from controller.kube.cluster import Cluster
from controller.kube.item import Item
from controller.kube.objects import Json
from controller.ops.delete import report
from controller.ops.delete.deletion import Deletion
from controller.ops.delete.opt_in import OptIn
from controller.ops.delete.preparing import prepare
from controller.ops.delete.progress import DeletionProgress
from controller.ops.delete.volumes import retain
from controller.ops.delete.waiting import HookCannotRunError, StillHeldError
from controller.ops.phrases import command, count
from controller.ops.plan.checks.refusals import by_dry_run
from controller.ops.plan.deletion_plan import OTHERS, DeletionPlan
from controller.ops.plan.documents import document_of, is_clear
from controller.ops.plan.harms import how_to_allow, not_allowed
from controller.ops.plan.output import DeleteReport
from controller.ops.plan.planning import PlanOptions, plan_deletion
from controller.ops.plan.policies.governing import Policies
from controller.ops.snapshots import Saver
from controller.ops.why.explainer import Explainer
from controller.policy.outcome import HeldError, listing, refusal

_NOTHING_DELETED = "Nothing was deleted."


@dataclass
class DeleteCommand:
    targets: Targets
    yes: bool
    allowed: frozenset[str]
    dry_run: str | None
    wait: bool
    strict: bool
    ordered: bool
    annotations: dict[str, str]
    timeout: float | None
    saver: Saver
    keep_volumes: bool
    full: bool
    output: str | None
    kubeconfig: str | None
    context: str | None
    _plan: DeletionPlan | None = field(default=None, init=False)
    _deletion: Deletion | None = field(default=None, init=False)
    _has_passed: bool = field(default=False, init=False)
    """Whether a dry run has found nothing that would stop the command."""
    _with_unknown_finalizers: list[Item] = field(default_factory=list, init=False)
    _finished: bool = field(default=False, init=False)

    def run(self) -> None:
        opt_in = OptIn(self.annotations)
        try:
            # With -o, standard output is for the data alone.
            with redirect_stdout(sys.stderr) if self.output else nullcontext():
                self._plan_and_delete(opt_in)
        except KeyboardInterrupt:
            say("", err=True)
            say(f"Interrupted. {self._what_continues()}", err=True)
            raise click.exceptions.Exit(INTERRUPTED) from None
        finally:
            if self.output == "name":
                self._print_names()
            elif self.output and self._plan:
                dump(self._data(self._plan), self.output)
            if self._plan and self._finished:
                opt_in.forget(self._plan.uids)
            if opt_in.changed:
                with_cluster(self.kubeconfig, self.context, opt_in.take_back)

    def _plan_and_delete(self, opt_in: OptIn) -> None:
        """A question can stay open for hours, so nothing is connected meanwhile."""

        async def without_a_question(cluster: Cluster) -> None:
            plan = await self._make_plan(cluster, opt_in)
            if self._show_and_confirm(plan):
                await self._delete(cluster, plan)

        async def after_the_answer(cluster: Cluster, plan: DeletionPlan) -> None:
            await cluster.discovery.refresh()
            await self._delete(cluster, plan)

        if self.yes:
            with_cluster(self.kubeconfig, self.context, without_a_question)
            return
        plan = with_cluster(self.kubeconfig, self.context, partial(self._make_plan, opt_in=opt_in))
        if self._show_and_confirm(plan):
            with_cluster(self.kubeconfig, self.context, partial(after_the_answer, plan=plan))

    def _show_and_confirm(self, plan: DeletionPlan) -> bool:
        """Returns whether there is anything to delete. A refusal or a no ends the command."""
        self._plan, document = plan, document_of(plan)
        # Whoever began a deletion that is under way has already accepted what it does.
        harms = document.harms = [] if plan.is_under_way else document.harms
        draw_plan(document, full=self.full)
        show_harms = partial(draw_harms, harms, self.allowed, full=self.full)
        missing = not_allowed(harms, self.allowed)
        if missing and (self.strict or (self.yes and not plan.refusals)):
            show_harms()
            say(f"Error: {how_to_allow(missing)} {_NOTHING_DELETED}", err=True)
            raise click.exceptions.Exit(STRICT)
        if self.strict and not is_clear(document, self.allowed):
            show_harms()
            say(f"Error: --strict found a problem in the plan. {_NOTHING_DELETED}", err=True)
            raise click.exceptions.Exit(STRICT)
        if plan.refusals:
            show_harms()
            raise failure(f"{plan.refusals[0].message.rstrip('.')}. {_NOTHING_DELETED}")
        # What an earlier run has deleted may have left dependents to wait for.
        if self.dry_run or not (plan.has_work or (plan.along and self.wait)):
            show_harms()
            self._has_passed = True
            self.targets.fail_if_absent(plan.target.absent)
            return False
        if "-" in self.targets.files:
            answer_on_terminal()
        try:
            for line in self.saver.prepare(
                plan.items,
                keeps_volumes=self.keep_volumes,
                unlisted_kinds=plan.unlisted_kinds,
                unlisted_containers=() if OTHERS in self.allowed else plan.unlisted_containers,
            ):
                say(line)
        except SnapshotError as error:
            raise failure(error) from None
        show_harms()
        if not plan.is_under_way:
            confirm(self._question(plan), yes=self.yes)
        return True

    async def _make_plan(self, cluster: Cluster, opt_in: OptIn) -> DeletionPlan:
        reader = await GraphReader.open(cluster)
        options = PlanOptions(self.ordered, keeps_volumes=self.keep_volumes, allowed=self.allowed)
        target = await self.targets.resolve(reader)
        if self.dry_run:
            plan = await plan_deletion(reader, target, options, await Policies.read(cluster))
            if self.dry_run == "server" and not plan.refusals:
                plan.refusals += await by_dry_run(cluster, plan.deleted_directly, every=True)
            return plan
        try:
            plan = await prepare(reader, target, options, opt_in, self.timeout)
        except HeldError as error:
            raise refusal(f"{error}. {_NOTHING_DELETED}") from None
        self._with_unknown_finalizers = await reader.ask(
            lambda g: [i for i in plan.items if i.meta.finalizers and unknown_finalizers(g, i)]
        )
        return plan

    async def _delete(self, cluster: Cluster, plan: DeletionPlan) -> None:
        try:
            async with self._looking_for_side_effects(cluster):
                await self._run(cluster, plan)
        except StillHeldError as error:
            from controller.cli.render.why_tree import draw_why

            explainer, held = Explainer(GraphReader(cluster)), error.items
            if explanation := await explainer.explain_named(held[0].ref):
                say("")
                draw_why(explanation, explainer.notes())
            names, verb = listing([i.ref for i in held]), "are" if held[1:] else "is"
            say(f"Error: {names} {verb} still held. {self._what_continues(held[0])}", err=True)
            raise click.exceptions.Exit(HELD) from None
        except HookCannotRunError as error:
            say(f"Error: {error}", err=True)
            raise click.exceptions.Exit(HELD) from None
        self._say_how_it_ended(plan)
        self.targets.fail_if_absent(plan.target.absent)

    @asynccontextmanager
    async def _looking_for_side_effects(self, cluster: Cluster) -> AsyncIterator[None]:
        """It looks after a failure too, since the history will not last until the next run."""
        if not (holders := self._with_unknown_finalizers):
            yield
            return
        from controller.ops.restore.side_effects import SideEffects

        async def look() -> None:
            if deletion := self._deletion:
                remaining = deletion.remaining
                left = remaining.among(holders)
                if len(left) < len(holders) or any(item.meta.terminating for item in left):
                    await effects.save_and_report({*remaining.present, *remaining.gone}, say)

        effects = SideEffects(cluster, holders, self.saver)
        await effects.note_start()
        try:
            yield
        except (StillHeldError, HeldError):
            await look()
            raise
        if self.wait:
            await look()

    async def _run(self, cluster: Cluster, plan: DeletionPlan) -> None:
        with progress_display() as display:
            progress = DeletionProgress(plan, display, full=self.full)
            deletion = Deletion(
                cluster,
                plan,
                progress,
                self.timeout,
                self.saver,
                has_asked=not self.yes,
                waits=self.wait,
            )
            self._deletion = deletion
            try:
                await deletion.check()
                if self.keep_volumes:
                    await retain(cluster.client, plan.data_at_risk, progress.say)
            except HeldError as error:
                raise refusal(f"{error}. {_NOTHING_DELETED}") from None
            if path := await self.saver.save(cluster.client, plan.target.title, plan.items):
                progress.say(f"To undo this, run `teardown restore -f {shlex.quote(str(path))}`.")
            try:
                await deletion.run()
                await report.settle(deletion)
                self._finished = True
            finally:
                progress.draw(now=True)
                if self.wait or not self._finished:
                    draw_report(self._report(plan), single=plan.target.single, full=self.full)

    def _question(self, plan: DeletionPlan) -> str:
        if plan.target.single:
            return f"Delete {plan.members[0].ref}?"
        if not plan.has_work:
            return f"Wait for {count(len(plan.items), 'object')} to go?"
        return f"Delete {count(len(plan.items), 'object')}?"

    def _say_how_it_ended(self, plan: DeletionPlan) -> None:
        outcome = self._report(plan)
        if not self.wait and (going := [e for e in outcome.left if e.note != report.CREATED_AGAIN]):
            say(f"Not waiting for {count(len(going), 'object')} to go.", bold=True)
            return
        if self._deletion and (hidden := self._deletion.remaining.hidden):
            unseen = [each for each in outcome.left if each.uid in hidden]
            say(
                f"Error: the command has not seen {listing(unseen)} go, because you "
                f"may no longer read that: {hidden[unseen[0].uid]}. The deletion goes on in the "
                "cluster.",
                err=True,
            )
            raise click.exceptions.Exit(HELD)
        expected = report.CREATED_AGAIN, report.MAY_GO_LATER
        if left := [each for each in outcome.left if each.note not in expected]:
            raise failure(f"Kubernetes has not deleted {listing(left)}; run `teardown why`")
        if plan.target.single:
            say(f"{plan.members[0].ref} is gone.", bold=True)
        else:
            kept = f"; {len(outcome.kept):,} kept" if outcome.kept else ""
            say(f"Deleted {count(len(outcome.deleted), 'object')}{kept}.", bold=True)

    def _print_names(self) -> None:
        """The objects of the target that have gone or begun to, or in a dry run would."""
        plan, deletion = self._plan, self._deletion
        for item in self.targets.matched if plan else ():
            uid, kind = item.meta.uid, item.resource
            is_sure = plan and uid in plan.uids and (self._has_passed or self._finished)
            is_begun = deletion and deletion.sender.result(item) == Result.TERMINATING
            if is_sure or is_begun or (deletion and uid in deletion.remaining.gone):
                say(f"{kind.kind.lower()}{kind.group and '.'}{kind.group}/{item.meta.name}")

    def _what_continues(self, held: Item | None = None) -> str:
        if not (self._deletion and self._deletion.started):
            return _NOTHING_DELETED
        plan = self._deletion.plan
        if not plan.target.single or plan.deleted_directly[1:]:
            return "Run the same command again to go on."
        item = held or plan.members[0]
        why = command("teardown why", item.resource, item.meta.key)
        return f"The deletion goes on in the cluster; {why} says how far it is."

    def _report(self, plan: DeletionPlan) -> DeleteReport:
        if self._deletion and self._deletion.started:
            return report.report_of(self._deletion)
        return report.before_start(plan)

    def _data(self, plan: DeletionPlan) -> Json:
        """A dry run adds the fields of the plan."""
        planned: Json = msgspec.to_builtins(document_of(plan)) if self.dry_run else {}
        return planned | dict(msgspec.to_builtins(self._report(plan)))

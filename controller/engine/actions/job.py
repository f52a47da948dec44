"""`job`: finished when the step's one Job has succeeded.

The Job's name is in the record before the Job exists, so a restart or a lost reply finds it again.
Its `ttlSecondsAfterFinished` is held back until the record has its success: a Job that vanished
unseen would have to be run again.
"""

import re
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from dataclasses import dataclass
from typing import Annotated, Any, NamedTuple

from controller.api import names
from controller.api.record import JobRef, Reason
from controller.api.schema import Model, Text, doc
from controller.engine.actions import receipts
from controller.engine.actions.base import Action, ActionPlan
from controller.engine.admission import MANAGED
from controller.engine.context import Context
from controller.engine.target import listed
from controller.engine.writer import StepWriter
from controller.kube import editing
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.errors import ApiError, ConflictError, ForbiddenError, NoSuchNamespaceError
from controller.kube.informer import LINGER_SECONDS, View
from controller.kube.objects import NAMESPACE, Json, Key, Meta
from controller.kube.offloading import compute
from controller.kube.resources import JOBS
from controller.kube.store import by_key
from controller.policy.changes import pointer
from controller.policy.expressions import formats
from controller.policy.expressions.fields import Fields
from controller.policy.expressions.template import JsonTemplate
from controller.policy.faults import PolicyError
from controller.policy.need import READ, Need, known_namespace
from controller.policy.outcome import FINISHED, HeldError, Outcome, blocked, waiting
from controller.policy.selection import KindRef, Scope, optional_template
from controller.policy.steps import Step

NAME_PATTERN = f"^teardown-.*-[0-9a-f]{{{receipts.DIGITS}}}$"
"""Matches the name of every Job of ours."""
# A Job's name becomes a label value on its Pods.
_LONGEST_NAME = 63
_TTL = "ttlSecondsAfterFinished"
# No record can own a Job in a guest cluster. This keeps its logs as long as a record's default.
_GUEST_TTL_SECONDS = 24 * 3600
_SUCCEEDED = "succeeded"
# A superseded Job is rare, and may be in any namespace or cluster, so it is polled, not watched.
_SUPERSEDED_POLL_SECONDS = 1.0


class _End(NamedTuple):
    succeeded: bool
    cause: str


@dataclass(frozen=True)
class _Ending:
    """An extractor: how a Job has ended, if it has."""

    def __call__(self, document: Json, _: Meta, /) -> _End | None:
        for each in (document.get("status") or {}).get("conditions") or ():
            if each.get("type") in ("Complete", "Failed") and each.get("status") == "True":
                cause = ": ".join(filter(None, (each.get("reason"), each.get("message"))))
                return _End(each["type"] == "Complete", cause)
        return None


_ENDING = _Ending()


class JobOptions(Model):
    spec: Annotated[dict[str, Any], doc("A JobSpec. Its strings are templates.")]
    namespace: Annotated[Text | None, doc("A template. Default: the subject's own.")] = None


class _JobTemplate:
    def __init__(self, options: JobOptions, field: str) -> None:
        self.namespace = optional_template(
            options.namespace, f"{field}.namespace", formats.namespace
        )
        self.spec = JsonTemplate(options.spec, f"{field}.spec")
        containers = pointer.resolve(options.spec, ("template", "spec", "containers"))
        if not containers or containers is pointer.ABSENT:
            raise PolicyError(f"{field}.spec", "a JobSpec needs template.spec.containers")

    def reads(self, variable: str) -> Fields:
        parts = (self.namespace, self.spec)
        return frozenset().union(*(part.reads(variable) for part in parts if part))


class Job(Action):
    name = "job"
    description = "Run a Job and wait for it to succeed."
    schema = JobOptions
    edits = True

    @classmethod
    def compile(cls, options: JobOptions, field: str) -> _JobTemplate:
        return _JobTemplate(options, field)

    @classmethod
    def is_repeatable(cls, step: Step, later: Sequence[Step]) -> bool:
        return False

    @classmethod
    def other_needs(cls, step: Step, scope: Scope | None) -> Iterator[Need]:
        # The Job's time to live is patched in once its success is in the record.
        verbs = (*READ, "create", "patch") if _TTL in step.options.spec else (*READ, "create")
        kind = KindRef(JOBS.group_kind, JOBS.version)
        yield Need(kind, verbs, known_namespace(step.compiled.namespace, scope))

    @classmethod
    async def end_superseded(cls, context: Context, writer: StepWriter) -> Outcome:
        for old in [each for each in writer.jobs if each.superseded]:
            cluster = await context.connect(old.guest) if old.guest else context.account()
            job = await cluster.client.get_meta(JOBS, old.namespace, old.name, (_ENDING,))
            # Foreground deletion keeps the Job until its Pods have stopped.
            if job and (job.terminating or not job.extract(_ENDING)):
                return await _stop(context, cluster, old, job)
            writer.jobs.remove(old)
        return FINISHED

    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        super().__init__(step, context, wake)
        self._view: View | None = None
        self._watched: tuple[Cluster, Key] | None = None

    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        namespace, _ = await self._render()
        note = f"run a Job in namespace {namespace}"
        context = self.context
        if not self.step.cluster and context.resource.group_kind == NAMESPACE:
            doomed = context.subject.terminating or not context.policy.before_delete
            if doomed and context.subject.name == namespace:
                return ActionPlan(note=note, hold=self._no_room(namespace, "is being deleted"))
        return ActionPlan(note=note)

    async def apply(self, writer: StepWriter) -> Outcome:
        if writer.receipts.get(self.step.name) == _SUCCEEDED:
            await writer.save()
            return FINISHED
        namespace, spec = await self._render()
        ttl = spec.pop(_TTL, _GUEST_TTL_SECONDS if self.step.cluster else None)
        cluster = await self.context.cluster(self.step)
        key = namespace, self._name(receipts.token(writer, self.step))
        await self._watch(cluster, key)
        job = await cluster.client.get_meta(JOBS, *key, (_ENDING,))
        ref = JobRef(*key, self.step.name, self.context.guest(self.step))
        if ref not in writer.jobs:
            writer.jobs.append(ref)
        job = job or await self._create(cluster, key, spec, writer)
        end: _End | None = job.extract(_ENDING)
        if not end or not end.succeeded:
            return self._unfinished(job, end)
        writer.receipts[self.step.name] = _SUCCEEDED
        writer.jobs.remove(ref)
        await writer.save()
        if ttl is not None:
            # The work is done. At worst the Job stays for as long as one without a ttl.
            with suppress(ApiError):
                operation = {"op": "add", "path": f"/spec/{_TTL}", "value": ttl}
                await cluster.client.json_patch(JOBS, job, [operation])
                writer.changed(self.step, "patched", JOBS, job)
        return FINISHED

    def close(self) -> None:
        if self._view:
            self._view.close(LINGER_SECONDS)
        self._view = self._watched = None

    def _name(self, token: str) -> str:
        words = re.sub("[^a-z0-9]+", "-", f"teardown-{self.context.policy.name}-{self.step.name}")
        return f"{words[: _LONGEST_NAME - len(token) - 1].rstrip('-')}-{token}"

    async def _render(self) -> tuple[str, Json]:
        step, subject, resource = self.step, self.context.subject, self.context.resource
        template: _JobTemplate = step.compiled
        scope = self.context.scope(step)
        namespace = await compute(
            scope.namespace_from, template.namespace, f"{step.field}.namespace"
        )
        identity = {
            "TEARDOWN_SUBJECT_API_VERSION": resource.api_version,
            "TEARDOWN_SUBJECT_KIND": resource.kind,
            "TEARDOWN_SUBJECT_NAMESPACE": subject.namespace,
            "TEARDOWN_SUBJECT_NAME": subject.name,
            "TEARDOWN_SUBJECT_UID": subject.uid,
        }
        # The kubelet would expand a $(…), which the names of some kinds may hold.
        variables = [{"name": k, "value": v.replace("$", "$$")} for k, v in identity.items()]
        spec: Json = await compute(template.spec.value, scope.variables)
        try:
            pod = spec["template"]["spec"]
            pod.setdefault("restartPolicy", "Never")
            for container in (*(pod.get("initContainers") or ()), *pod["containers"]):
                # Ours come first, so that the container's own can refer to them.
                own = [each for each in container.get("env") or () if each["name"] not in identity]
                container["env"] = variables + own
        except (AttributeError, KeyError, TypeError):
            raise step.fault(
                "spec.template.spec needs a list of containers, and each env entry a name"
            ) from None
        return namespace, spec

    async def _watch(self, cluster: Cluster, key: Key) -> None:
        if not self._view or self._watched != (cluster, key):
            self.close()
            query = Query(JOBS, key[0], names.SUBJECT_LABEL)
            self._view, self._watched = cluster.view(query, _ENDING, self.wake), (cluster, key)
            self._view.subscribe(self.wake, by_key, key)
        await self._view.ready()

    async def _create(self, cluster: Cluster, key: Key, spec: Json, writer: StepWriter) -> Meta:
        context, (namespace, name) = self.context, key
        await writer.before_change(self.step)
        labels = {names.POLICY_LABEL: context.policy.name, names.SUBJECT_LABEL: context.subject.uid}
        metadata: Json = {"namespace": namespace, "name": name, "labels": MANAGED | labels}
        owner = await writer.save()
        if owner and not self.step.cluster:
            metadata["ownerReferences"] = [owner]
        try:
            async with writer.turn(context.guest(self.step)):
                created = await cluster.client.create(JOBS, {"metadata": metadata, "spec": spec})
        except ConflictError:
            message = f"waiting for Job {namespace}/{name} to appear"
            raise HeldError(waiting(message, retry=True)) from None
        except NoSuchNamespaceError:
            raise HeldError(self._no_room(namespace, "does not exist")) from None
        except ApiError as error:
            if not error.is_caused_by("NamespaceTerminating"):
                raise HeldError(self.explain(error)) from None
            raise HeldError(self._no_room(namespace, "is terminating")) from None
        job = meta_of(created, (_ENDING,))
        writer.changed(self.step, "created", JOBS, job)
        return job

    def _no_room(self, namespace: str, state: str) -> Outcome:
        return blocked(
            Reason.JOB_FAILED,
            f"its Job cannot be created, because namespace {namespace} {state}; set "
            f"{self.step.field}.namespace of policy {self.context.policy.name} to a namespace "
            "that outlives the subject, or clean up by hand and run `teardown release`",
            retry=True,
        )

    def _unfinished(self, job: Meta, end: _End | None) -> Outcome:
        where = f" in cluster {self.step.cluster}" if self.step.cluster else ""
        ref, target = f"{JOBS.ref(*job.key)}{where}", f"-n {job.namespace} job/{job.name}"
        if job.terminating:
            note = "terminating"
            outcome = waiting(f"waiting for {ref} to go, to run it again")
        elif end:
            note = "failed"
            outcome = blocked(
                Reason.JOB_FAILED,
                f"{ref} has failed{f' ({end.cause})' if end.cause else ''}; for its logs run "
                f"`kubectl logs {target}`, and to try again `kubectl delete {target}`",
            )
        else:
            note = "not finished"
            outcome = waiting(f"waiting for {ref} to succeed; see `kubectl describe {target}`")
        return outcome.but(remaining=1, objects=[listed(JOBS, job, note)])


async def _stop(context: Context, cluster: Cluster, old: JobRef, job: Meta) -> Outcome:
    """Deletes a superseded Job if that is allowed. Otherwise the Job has to end by itself."""
    message = (
        f"Waiting for {JOBS.ref(*job.key)} to end, because step {old.step} has been changed or "
        "removed since it started the Job"
    )
    if not job.terminating:
        try:
            await editing.delete(cluster.client, JOBS, job, "Foreground")
            context.log_change("deleted", JOBS, job, old.step)
        except ForbiddenError:
            message += f"; to stop it, run `kubectl delete -n {job.namespace} job/{job.name}`"
    objects = [listed(JOBS, job, "superseded")]
    return waiting(message, remaining=1, objects=objects, again_in=_SUPERSEDED_POLL_SECONDS)

"""`freeze`: finished when a dry run shows that the server refuses to create the objects.

Each admission rule is named in the record before it is created, so it is lifted even after a
crash. In the home cluster the controller creates the rules with its own rights, but only for
objects that the policy's `serviceAccount` may delete.
"""

import hashlib
from collections.abc import Callable, Iterator, Sequence
from contextlib import suppress
from functools import partial
from typing import Annotated

from controller.api import names
from controller.api import policy as api
from controller.api.record import FreezeRef, Reason
from controller.api.schema import Model, doc
from controller.engine import admission
from controller.engine.actions import receipts
from controller.engine.actions.base import Action, ActionPlan
from controller.engine.actions.freeze_rule import Exempt, freeze_rule, needs_users, split
from controller.engine.admission import ProbeBackoff, Rule
from controller.engine.context import Context
from controller.engine.writer import StepWriter
from controller.kube.access import Permission, denied, whoami
from controller.kube.client import Client
from controller.kube.errors import ForbiddenError, NotFoundError
from controller.kube.objects import Json
from controller.kube.resources import ADMISSION_POLICIES
from controller.policy.faults import PolicyError
from controller.policy.need import ADMISSION_KINDS, Need
from controller.policy.outcome import EXPECTED, FINISHED, Outcome, blocked, listing
from controller.policy.search import Search
from controller.policy.selection import KindSelection
from controller.policy.steps import Selection, Step


class FreezeOptions(Model):
    objects: Annotated[
        list[api.AnySelection],
        doc(
            "What may not be created: by kind, namespace, name and labels.",
            min_length=1,
            max_length=api.MAX_SELECTIONS,
        ),
    ]


class Freeze(Action):
    name = "freeze"
    description = "Refuse new objects until the subject is gone."
    schema = FreezeOptions

    @classmethod
    def selection(cls, spec: api.Selection, field: str) -> Selection:
        if spec.where:
            raise PolicyError(f"{field}.where", "a freeze selects by kind, namespace, name, labels")
        if spec.inventory:
            return super().selection(spec, field)
        return KindSelection(spec, field, must_narrow=False)

    @classmethod
    def is_repeatable(cls, step: Step, later: Sequence[Step]) -> bool:
        return False

    @classmethod
    def verbs_for(cls, *, by_account: bool) -> tuple[str, ...]:
        """The controller makes the rule, but only for what the policy's account may delete."""
        return ("delete",) if by_account else ()

    @classmethod
    def controller_needs(cls, step: Step) -> Iterator[Need]:
        for kind in ADMISSION_KINDS:
            yield Need(kind, ("get", "create", "update", "delete"))

    @classmethod
    async def end_superseded(cls, context: Context, writer: StepWriter) -> Outcome:
        """A freeze that cannot be lifted now stays in the record, and is lifted at the end."""
        for freeze in [each for each in writer.freezes if each.superseded]:
            with suppress(*EXPECTED):
                cluster = await context.connect(freeze.guest) if freeze.guest else context.home
                await admission.remove(
                    cluster.client, freeze.name, partial(context.log_change, step=freeze.step)
                )
                writer.freezes.remove(freeze)
        return FINISHED

    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        super().__init__(step, context, wake)
        self._searches: Sequence[Search] = ()
        self._is_supported = False
        self._backoff = ProbeBackoff()
        self._rules: tuple[object, list[Rule]] = None, []
        """The rules, and what they were built from. Those of a large inventory are costly."""

    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        self._searches = searches = await self.finder.searches()
        if not searches:
            return ActionPlan()
        note = f"refuse the creation of {listing([_describe(s) for s in searches])}"
        hold = await self._check_support() or await self._check_account(searches)
        return ActionPlan(note=note, hold=hold)

    async def apply(self, writer: StepWriter) -> Outcome:
        plan = await self.plan(live=True, writer=writer)
        if plan.hold or not self._searches:
            return plan.hold or FINISHED
        guest, client = self.context.guest(self.step), await self._client()
        exempt = Exempt()
        if needs_users(self._searches):
            own = await _username(client)
            exempt = Exempt(own, (await self.context.cluster(self.step)).client.user or own)
        token = receipts.token(writer, self.step)
        owner = None if guest else await writer.save()
        if self._rules[0] != (inputs := (self._searches, exempt, token, owner)):
            self._rules = inputs, self._build_rules(exempt, token, owner)
        rules = self._rules[1]
        for rule in rules:
            if all(each.name != rule.name for each in writer.freezes):
                writer.freezes.append(FreezeRef(rule.name, guest, self.step.name))
        await writer.save()
        await writer.confirm_held(self.step)
        changed = partial(
            self.context.log_change, step=self.step.name, cluster=self.step.cluster or ""
        )
        async with writer.turn(guest):
            for rule in rules:
                await rule.install(client, changed)
            for rule in rules:
                if not await rule.is_in_force(client):
                    return self._backoff.not_yet(rule.name)
        return FINISHED

    def close(self) -> None:
        super().close()
        self._rules = None, []

    async def _client(self) -> Client:
        """The client that writes the rules: the guest's, or at home the controller's own."""
        cluster = await self.context.cluster(self.step) if self.step.cluster else self.context.home
        return cluster.client

    def _build_rules(self, exempt: Exempt, token: str, owner: Json | None) -> list[Rule]:
        context = self.context
        # Deleting a record deletes its rules, so the rules of the next record need other names.
        seed = f"{token} {owner['uid'] if owner else ''}"
        digest = hashlib.sha256(seed.encode()).hexdigest()[: receipts.DIGITS]
        message = (
            f"{context.ref} is being torn down, and step {self.step.name} of TeardownPolicy "
            f"{context.policy.name} refuses new objects like this one"
        )
        labels = {names.POLICY_LABEL: context.policy.name, names.SUBJECT_LABEL: context.subject.uid}
        rules = []
        for index, searches in enumerate(split(self._searches)):
            name = f"{context.policy.name}-{digest}{index or ''}.freeze.teardown.dev"
            rules.append(freeze_rule(name, searches, exempt, message, labels, owner))
        return rules

    async def _check_support(self) -> Outcome | None:
        """Holds if the cluster does not serve admission policies, which any GET of one shows."""
        if self._is_supported:
            return None
        try:
            with suppress(ForbiddenError):  # Whoever runs `teardown plan` need not read them.
                await (await self._client()).get_meta(ADMISSION_POLICIES, "", "freeze.teardown.dev")
        except NotFoundError:
            cluster = f"cluster {self.step.cluster}" if self.step.cluster else "this cluster"
            message = (
                f"a freeze needs Kubernetes 1.30 or later, and {cluster} does not serve "
                f"{ADMISSION_POLICIES.kind} in {ADMISSION_POLICIES.api_version}; to go on without "
                "the freeze, remove the step or give it `timeout` and `onTimeout: Continue`"
            )
            return blocked(Reason.UNKNOWN_KIND, message, retry=True)
        self._is_supported = True
        return None

    async def _check_account(self, searches: Sequence[Search]) -> Outcome | None:
        """Holds if the policy's account may not delete everything that would be frozen."""
        client = self.context.account().client
        if self.step.cluster or not client.user:
            return None

        wanted = [
            Permission("delete", each.resource, namespace=namespace, name=each.name)
            for each in searches
            for namespace in sorted({key[0] for key in each.keys or ()} or {each.namespace})
        ]
        if not (missing := await denied(client, wanted)):
            return None
        resource, namespace = missing[0].resource, missing[0].namespace
        where = f"in namespace {namespace}" if namespace else "throughout the cluster"
        message = (
            f"{client.user} may freeze only what it may delete; "
            f"grant it `delete` on {resource} {where}"
        )
        return blocked(Reason.FORBIDDEN, message, retry=True)


async def _username(client: Client) -> str:
    return str((await whoami(client))["username"])


def _describe(search: Search) -> str:
    words = str(search.resource)
    if search.name:
        words += f" named {search.name}"
    elif search.keys is not None:
        words += " that the inventory lists"
    if search.selector.requirements:
        words += f" labelled {search.selector}"
    return f"{words} in namespace {search.namespace}" if search.namespace else words

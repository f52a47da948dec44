"""Approvals, as they are stored in an annotation on a record.

The annotation is a list of reasons, separated by commas. An approval of `LimitExceeded` also has
one `LimitExceeded:<digest>` for each step that was shown, so that it cannot carry over to a step
that is edited afterwards. Likewise, one of `NeverGuarded` has `NeverGuarded:<UID>` for the
successor that was shown, and covers no other.
"""

import shlex
from collections.abc import Collection, Mapping

from controller.api import names
from controller.api.record import Reason, Record
from controller.kube import editing
from controller.kube.client import Client
from controller.kube.errors import Cause
from controller.kube.objects import Json, Meta, Resource
from controller.policy.outcome import Outcome, blocked
from controller.policy.policy import Policy
from controller.policy.progress import Digests, digests_of
from controller.policy.steps import Step
from controller.policy.stored_progress import stored_digests

_FOR_STEP = f"{Reason.LIMIT_EXCEEDED}:"
_FOR_SUCCESSOR = f"{Reason.NEVER_GUARDED}:"
# These act on a name, a selector or a shared object's content, so they cannot spare a successor.
_CANNOT_SPARE = ("job", "http", "patch", "freeze")


def given(record: Meta | None) -> frozenset[str]:
    approved = record.annotations.get(names.APPROVED, "") if record else ""
    return frozenset(filter(None, map(str.strip, approved.split(","))))


def names_no_step(approvals: Collection[str]) -> bool:
    """Whether `LimitExceeded` is approved without a step, as it is when written by hand."""
    bound = any(each.startswith(_FOR_STEP) for each in approvals)
    return Reason.LIMIT_EXCEEDED in approvals and not bound


def for_shown_steps(record: Record, policy: Policy | None = None) -> frozenset[str]:
    """Approves the steps that `record` shows over the limit or, if none is, all that it shows.

    `policy` is needed only for a record of an early release, which has no digests.
    """
    steps = record.status.steps
    digests: Mapping[str, Digests] = (
        stored_digests(record, policy)
        if policy
        else {each.name: Digests(each.digest, "") for each in steps if each.digest}
    )
    shown = [each for each in steps if each.reason == Reason.LIMIT_EXCEEDED] or steps
    return frozenset(_FOR_STEP + digests[each.name].step for each in shown if each.name in digests)


def approved_steps(approvals: Collection[str], policy: Policy) -> list[str]:
    """The steps of `policy`, as it is now, that may exceed `limits.objects`."""
    if Reason.LIMIT_EXCEEDED not in approvals:
        return []
    return [name for name, each in digests_of(policy).items() if _FOR_STEP + each.step in approvals]


async def add(client: Client, record: Meta, approvals: Collection[str]) -> bool:
    """Returns false if the record has gone."""

    def change(meta: Meta) -> Json:
        both = ",".join(sorted({*given(meta), *approvals}))
        return {"metadata": {"annotations": {names.APPROVED: both}}}

    return bool(await editing.edit(client, names.RECORDS, record, change))


def for_shown_successor(record: Record) -> frozenset[str]:
    causes = (record.status.cause, *(each.cause for each in record.status.steps))
    uids = (each.name_if("Successor") for each in causes if each)
    return frozenset(_FOR_SUCCESSOR + uid for uid in uids if uid)


def risk_to_successor(
    step: Step, subject: Meta, namesake: Meta | None, approvals: Collection[str]
) -> str:
    """Why a step needs approval, given what has the name of a never-guarded subject now."""
    is_successor = namesake and namesake.uid != subject.uid
    is_approved = namesake and _FOR_SUCCESSOR + namesake.uid in approvals
    if is_successor and not is_approved and step.action.name in _CANNOT_SPARE:
        return f"a successor has its name, which {step.action.name} step {step.name} could harm"
    return ""


def never_guarded(resource: Resource, subject: Meta, cause: str, successor: Meta | None) -> Outcome:
    """The hold that asks a person whether to tear down a subject that was never guarded."""
    where = ("-n", subject.namespace) if subject.namespace else ()
    arguments = shlex.join([str(resource), subject.name, *where])
    return blocked(
        Reason.NEVER_GUARDED,
        f"{resource.ref(*subject.key)} was deleted before it was guarded, and {cause}. To tear it "
        f"down, run `teardown approve {arguments}`. To keep its dependents, run "
        f"`teardown release {arguments}`",
        cause=Cause("Successor", successor.uid) if successor else None,
    )

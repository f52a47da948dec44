"""A policy's admission rules, for `whileInUse`, `trigger` and `expire`.

The first two refuse a DELETE, unless that would leave something stuck: a DELETE from the garbage
collector, in a terminating namespace, or of an object that is already terminating. The finalizer
holds the subject in those cases.
"""

from collections.abc import Callable
from contextlib import suppress
from functools import partial

from controller.api import names
from controller.api.record import Reason
from controller.engine import admission
from controller.engine.admission import (
    ProbeBackoff,
    Refusal,
    Rule,
    literal,
    may_delete,
    resource_rule,
)
from controller.engine.change_log import log_change
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.objects import POD, Json, Resource
from controller.kube.resources import ADMISSION_BINDINGS, ADMISSION_POLICIES, is_exempt_from_rules
from controller.policy.outcome import HeldError, Outcome, blocked
from controller.policy.ownership import reference_to
from controller.policy.policy import Policy
from controller.reconcilers.policy import unchecked_requests
from controller.reconcilers.policy.expiry_refusals import expiry_refusals
from controller.reconcilers.policy.rule_watch import RuleWatch
from controller.reconcilers.registry import PolicyEntry
from controller.runtime.events import Recorder

_COLLECTORS = (
    "system:serviceaccount:kube-system:generic-garbage-collector",
    "system:serviceaccount:kube-system:namespace-controller",
    "system:kube-controller-manager",
)
_NAMESPACE_FLAG = "(has(oldObject.metadata.namespace) ? ' -n ' + oldObject.metadata.namespace : '')"


def _annotation(variable: str, key: str) -> str:
    return f"{variable}.metadata.?annotations[?{literal(key)}].orValue('')"


def _refusable(entry: PolicyEntry) -> str:
    """CEL that is true of a DELETE of a guarded subject that is safe to refuse."""
    return " && ".join(
        (
            "request.operation == 'DELETE'",
            f"{literal(entry.finalizer)} in oldObject.metadata.?finalizers.orValue([])",
            f"!oldObject.metadata.?annotations[?{literal(names.MOVING)}].hasValue()",
            f"!(request.userInfo.username in {literal(_COLLECTORS)})",
            "!has(oldObject.metadata.deletionTimestamp)",
            "(namespaceObject == null || !has(namespaceObject.metadata.deletionTimestamp))",
        )
    )


def _command(text: str, resource: Resource) -> str:
    """CEL for `text` followed by the kind, name and namespace of the object, as arguments."""
    return f"{literal(f'{text} {resource} ')} + oldObject.metadata.name + {_NAMESPACE_FLAG}"


def _in_use(entry: PolicyEntry, resource: Resource) -> Rule:
    refusal = Refusal(
        f"{_refusable(entry)} && oldObject.metadata.?labels[?{literal(entry.label)}].hasValue()"
        f" && {_annotation('oldObject', names.REQUESTED)} != oldObject.metadata.uid",
        _command(f"this {resource.kind} is in use. To see by what, run: teardown why", resource),
    )
    return _rule(entry, names.IN_USE_RULE, [resource_rule(resource, "DELETE")], [refusal])


def _before_delete(entry: PolicyEntry, resource: Resource) -> Rule:
    plain_delete = Refusal(
        f"{_refusable(entry)}"
        f" && {_annotation('oldObject', names.FINISHED)} != oldObject.metadata.uid",
        _command(
            f"this {resource.kind} must be torn down before it is deleted. Run: teardown delete",
            resource,
        )
        + f" + ' (or: ' + {_command('kubectl annotate', resource)}"
        + f" + ' {names.REQUESTED}=' + oldObject.metadata.uid + ')'",
    )
    # On a CREATE the value cannot be the UID, which the server has only just chosen.
    reserved = [
        Refusal(
            f"request.operation == 'UPDATE' && {_annotation('object', key)} == object.metadata.uid"
            f" && {_annotation('oldObject', key)} != object.metadata.uid"
            f" && !{may_delete(resource)}",
            literal(f"only someone who may delete this object can set {key}"),
        )
        for key in (names.REQUESTED, names.FINISHED)
    ]
    matches = _with_subresources(resource, "DELETE", "UPDATE")
    return _rule(entry, names.BEFORE_DELETE_RULE, [matches], [plain_delete, *reserved])


def _expiry(entry: PolicyEntry, policy: Policy, resource: Resource) -> Rule:
    assert policy.expiry
    refusals = expiry_refusals(entry.name, policy.expiry, policy.selector, resource)
    matches = _with_subresources(resource, "CREATE", "UPDATE")
    return _rule(entry, names.EXPIRY_RULE, [matches], refusals)


def _with_subresources(resource: Resource, *operations: str) -> Json:
    """Some kinds accept labels and annotations through a subresource, like a Namespace's status."""
    matches = resource_rule(resource, *operations)
    matches["resources"] += [
        f"{resource.plural}/{name}"
        for name in ("status", "finalize")
        if name in resource.subresources
    ]
    return matches


def _rule(entry: PolicyEntry, suffix: str, resources: list[Json], refusals: list[Refusal]) -> Rule:
    owner = reference_to(names.POLICIES, entry.meta)
    return Rule(entry.name + suffix, resources, refusals, {names.POLICY_LABEL: entry.name}, owner)


def _cannot_remove(rule: str) -> Outcome:
    message = (
        f"The controller may not delete ValidatingAdmissionPolicy {rule} and its binding, which "
        "this policy no longer needs; delete them, or grant the controller `delete` on both kinds"
    )
    return blocked(Reason.FORBIDDEN, message, retry=True)


def _bypass_warning(resource: Resource) -> str | None:
    """Says how a subject of this kind can be deleted without the API server asking the rules."""
    if resource.group_kind == POD:
        return (
            "an eviction, as by `kubectl drain`, is not refused: the Pod stops, and the finalizer "
            "holds only its object"
        )
    if is_exempt_from_rules(resource):
        return (
            f"a DELETE is not refused, because admission policies do not apply to a {resource.kind}"
            ": only the finalizer holds it"
        )
    return None


class AdmissionRules:
    def __init__(self, home: Cluster, on_change: Callable[[str], None], events: Recorder) -> None:
        """`on_change` is called with a policy's name when its rules are edited or deleted."""
        self._home, self._events = home, events
        self._watch = RuleWatch(home, names.VALIDATING_RULES, on_change)
        self._in_force: dict[str, list[Rule]] = {}
        self._probing: dict[str, ProbeBackoff] = {}

    async def sync(self, entry: PolicyEntry, policy: Policy, resource: Resource) -> bool:
        """Creates, updates and deletes rules to match the policy.

        Returns true once they are in force and the unchecked requests have been removed.
        """
        wanted = [_in_use(entry, resource)] if policy.denies else []
        wanted += [_before_delete(entry, resource)] if policy.before_delete else []
        entry.note("admission", _bypass_warning(resource) if wanted else None)
        wanted += [_expiry(entry, policy, resource)] if policy.expires else []
        if self._in_force.get(entry.name) == wanted and entry.name not in self._watch.edited:
            return True
        self._watch.edited.discard(entry.name)
        self._in_force.pop(entry.name, None)
        client, checking_rule = self._home.client, entry.name + names.BEFORE_DELETE_RULE
        await self._remove_others(entry, {rule.name for rule in wanted})
        if wanted:
            await self._watch.start((ADMISSION_POLICIES, ADMISSION_BINDINGS))
        needs_sweep = policy.before_delete and not await unchecked_requests.is_swept(
            client, checking_rule, resource
        )
        for rule in wanted:
            wrote = await rule.install(client, partial(log_change, policy=entry.name))
            if wrote and rule.name == checking_rule and not needs_sweep:
                # An upgrade reworded an intact rule, so requests were checked throughout.
                await unchecked_requests.mark_as_swept(client, checking_rule, resource)
            if wrote or needs_sweep or not entry.was_ready:
                self._probing.setdefault(entry.name, ProbeBackoff())
        if backoff := self._probing.get(entry.name):
            for rule in wanted:
                if not await rule.is_in_force(client):
                    if (outcome := backoff.not_yet(rule.name)).state == "blocked":
                        raise HeldError(outcome.but(retry=True))
                    return False
        if needs_sweep:
            await unchecked_requests.sweep(client, self._events, checking_rule, resource)
        self._probing.pop(entry.name, None)
        self._in_force[entry.name] = wanted
        return True

    async def remove(self, entry: PolicyEntry) -> None:
        # If the controller has lost the right to delete the rules, the garbage collector deletes
        # them, because the policy owns them.
        with suppress(HeldError):
            await self._remove_others(entry, set())

    def forget(self, policy: str) -> None:
        self._in_force.pop(policy, None)
        self._watch.edited.discard(policy)
        self._probing.pop(policy, None)

    async def _remove_others(self, entry: PolicyEntry, keep: set[str]) -> None:
        for name in {entry.name + suffix for suffix in names.VALIDATING_RULES} - keep:
            try:
                await admission.remove(
                    self._home.client, name, partial(log_change, policy=entry.name)
                )
            except ForbiddenError:
                # A controller that may not read such rules has not made any.
                with suppress(ForbiddenError):
                    await self._home.client.get_meta(ADMISSION_POLICIES, "", name)
                    raise HeldError(_cannot_remove(name)) from None

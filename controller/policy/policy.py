"""A whole TeardownPolicy, checked and compiled. One that exists as a `Policy` is valid."""

from dataclasses import dataclass
from typing import Any, TypeVar

import msgspec

from controller.api import names
from controller.api import policy as api
from controller.api.record import KubeconfigRef
from controller.api.schema import seconds
from controller.kube.objects import Json, Meta, Resource
from controller.kube.rbac import account_user
from controller.policy.expiry import Expiry
from controller.policy.expressions import formats
from controller.policy.expressions.fields import Projection, projection, visible
from controller.policy.expressions.template import SUBJECT, Template
from controller.policy.faults import Faults, InvalidPolicyError, PolicyError
from controller.policy.nulls import spec_as_written
from controller.policy.references import Referrer
from controller.policy.selection import KindRef, Scope, optional_test
from controller.policy.selector import Selector
from controller.policy.selector_template import SelectorTemplate
from controller.policy.shape import Shape
from controller.policy.steps import Actions, Reads, compile_steps

T = TypeVar("T")


def _name(source: str, field: str, check: formats.Check, variables: tuple[str, ...]) -> Template:
    """Accounts and guests are looked up all the time, by code that cannot wait for a result."""
    return Template(source, field, variables, check, cheap_only=True)


def _namespace(source: str | None, parent: str, variables: tuple[str, ...]) -> Template | None:
    if source is None:
        return None
    return _name(source, f"{parent}.namespace", formats.namespace, variables)


class Account:
    def __init__(self, spec: api.ServiceAccount, variables: tuple[str, ...] = SUBJECT) -> None:
        field = "spec.serviceAccount"
        self.name = _name(spec.name, f"{field}.name", formats.subdomain, variables)
        self.namespace = _namespace(spec.namespace, field, variables)

    def user(self, scope: Scope) -> str:
        namespace = scope.namespace_from(self.namespace, "spec.serviceAccount")
        return account_user(namespace, self.name.text(scope.variables))


class Guest:
    def __init__(self, name: str, spec: api.GuestSpec) -> None:
        self._field = field = f"spec.clusters.{name}.kubeconfigSecret"
        secret = spec.kubeconfig_secret
        self.name = _name(secret.name, f"{field}.name", formats.subdomain, SUBJECT)
        self.key = _name(secret.key, f"{field}.key", formats.object_name, SUBJECT)
        self.namespace = _namespace(secret.namespace, field, SUBJECT)

    def kubeconfig(self, scope: Scope, user: str) -> KubeconfigRef:
        namespace = scope.namespace_from(self.namespace, self._field)
        name, key = self.name.text(scope.variables), self.key.text(scope.variables)
        return KubeconfigRef(namespace, name, key, user)


@dataclass(frozen=True)
class SubjectBody:
    """An extractor for subjects: what `when` and `expire` read, and all the rest once it is ending.

    An edit to the policy may make its steps read any field.
    """

    idle: Projection | None

    def __call__(self, document: Json, meta: Meta, /) -> Json | None:
        if names.is_ending(meta):
            return _EVERYTHING(document)
        return (self.idle and self.idle(document)) or None


_EVERYTHING = Projection(frozenset({()}))


class Policy:
    def __init__(
        self, name: str, spec: api.PolicySpec, actions: Actions[Any], generation: int = 0
    ) -> None:
        """Raises `InvalidPolicyError`."""
        self.name, self.spec, self.generation = name, spec, generation
        self.subject = KindRef.of(spec.subject.api_version, spec.subject.kind)
        self.timeout = seconds(spec.timeout) if spec.timeout else None
        self.delay = seconds(spec.delay) if spec.delay else 0.0
        self.audits = spec.mode == "Audit"
        self.holds_for_namespace = spec.on_namespace_deleted == "Hold" and not self.audits
        self.has_start_conditions = not self.audits and bool(
            self.delay or spec.limits.subjects or self.holds_for_namespace
        )
        self.before_delete = spec.trigger == "BeforeDelete" and not self.audits
        self.snapshot = None if self.audits else spec.snapshot
        self.denies = spec.while_in_use == "Deny" and not self.audits
        on_orphan = spec.on_orphan or ("Deny" if spec.steps else "Run")
        self.denies_orphan = on_orphan == "Deny" and not self.audits

        faults = Faults()
        if formats.subdomain(name) or formats.label_value(name):
            cause = (
                "the name is part of a finalizer, so it must be a DNS name of at most 63 characters"
            )
            faults.append(PolicyError("metadata.name", cause))
        check_size(spec)
        if spec.while_in_use == "Deny" and not spec.in_use_by:
            faults.append(PolicyError("spec.whileInUse", "this has no effect without `inUseBy`"))
        if spec.on_timeout != "Hold" and not spec.timeout:
            faults.append(PolicyError("spec.onTimeout", "this has no effect without `timeout`"))
        self.selector = faults.attempt(subject_selector, spec.subject) or Selector()
        self.when = faults.attempt(optional_test, spec.subject.when, "spec.subject.when", SUBJECT)
        self.expiry = faults.attempt(Expiry, spec.expire, self.when) if spec.expire else None
        self.expires = bool(spec.expire) and not self.audits
        self.referrers = [
            referrer
            for index, referrer_spec in enumerate(spec.in_use_by)
            if (referrer := faults.attempt(Referrer.of, referrer_spec, index, self.subject.kind))
        ]
        self.steps = faults.attempt(compile_steps, spec.steps, actions, spec.clusters) or []
        self.account = (
            faults.attempt(Account, spec.service_account) if spec.service_account else None
        )
        self.guests = {
            key: guest
            for key, guest_spec in spec.clusters.items()
            if (guest := faults.attempt(Guest, key, guest_spec))
        }
        faults.raise_any()

        while_idle: list[Reads | None] = [self.when, self.expiry.after if self.expiry else None]
        parts = [*while_idle, *self.steps]
        if self.account:
            parts += [self.account.name, self.account.namespace]
        for guest in self.guests.values():
            parts += [guest.name, guest.namespace, guest.key]
        self.subject_fields = frozenset().union(*(part.reads("subject") for part in parts if part))
        """What its expressions and templates read of a subject."""
        self.body: SubjectBody | None = None
        """What to cache of a subject beyond its metadata."""
        if projection([self.subject_fields]):
            self.body = SubjectBody(projection(p.reads("subject") for p in while_idle if p))

    def lifetime(self, resource: Resource, subject: Meta) -> str:
        """The duration that `expire.after` yields. Raises `PolicyError`."""
        assert self.expiry
        document = visible(resource, subject, subject.extract(self.body))
        return self.expiry.after.text({"subject": document})

    @classmethod
    def parse(cls, document: Json, actions: Actions[Any]) -> "Policy":
        """Raises `InvalidPolicyError`."""
        metadata = document.get("metadata") or {}
        spec = decode_spec(spec_as_written(document, actions.spec_type), actions.spec_type)
        return cls(str(metadata.get("name") or ""), spec, actions, metadata.get("generation", 0))


def check_size(spec: msgspec.Struct) -> None:
    """Raises `InvalidPolicyError`."""
    if len(msgspec.json.encode(spec)) > api.MAX_SPEC_BYTES:
        cause = f"the spec is larger than the limit of {api.MAX_SPEC_BYTES >> 10} KiB as JSON"
        raise InvalidPolicyError([PolicyError("spec", cause)])


def decode_spec(spec: Any, model: type[T]) -> T:
    """Raises `InvalidPolicyError`, also for an unknown field or a null that is not harmless."""
    shape = Shape()
    spec = shape.check(spec, model, "spec")
    Faults(shape.faults).raise_any()
    try:
        return msgspec.convert(spec, model)
    except msgspec.ValidationError as error:
        raise InvalidPolicyError([PolicyError("spec", str(error))]) from None


def subject_selector(subject: api.Subject) -> Selector:
    return SelectorTemplate(subject.label_selector, "spec.subject.labelSelector", ()).bind({})

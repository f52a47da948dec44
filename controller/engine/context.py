"""What the steps of one teardown share: the subject, the policy, and the way to each cluster.

A `Context` only reads, which is all that `plan` and `Audit` need. A real run adds a `StepWriter`.
"""

from collections.abc import Callable, Collection

from controller.api.record import KubeconfigRef, LastState
from controller.engine.change_log import Change, log_change
from controller.engine.guests import Guests, Link
from controller.engine.target import Target
from controller.kube.client import Client
from controller.kube.cluster import Cluster
from controller.kube.objects import CRD, NAMESPACE, Meta, ObjectRef, Resource
from controller.kube.offloading import compute
from controller.policy.inventory import Entries
from controller.policy.policy import Policy
from controller.policy.selection import Scope
from controller.policy.steps import Step


class Context:
    def __init__(
        self,
        home: Cluster,
        guests: Guests,
        policy: Policy,
        resource: Resource,
        subject: Meta,
        on_guest_change: Callable[[], None] = lambda: None,
    ) -> None:
        """`subject` must carry the extract `policy.body`."""
        self.home, self.policy, self.resource, self.subject = home, policy, resource, subject
        self.inventories: dict[str, Entries] = {}
        """The entries of each inventory, by its digest, once they have been read."""
        self.over_limit_approved: Collection[str] = ()
        """The steps that a person has allowed to exceed `limits.objects`."""
        self.deleted_too: Collection[str] = ()
        """For a plan, the UIDs of the other objects that the same command deletes."""
        self.last_state: LastState | None = None
        """Set if the subject went before it was guarded, so that it may have a successor."""
        self._guests, self._on_guest_change = guests, on_guest_change
        self._links: dict[KubeconfigRef, Link] = {}
        self._scope: tuple[Meta, Scope] | None = None
        self._accounts: dict[str, Cluster] = {"": home}

    @property
    def ref(self) -> ObjectRef:
        return self.resource.ref(*self.subject.key)

    @property
    def own_scope(self) -> Scope:
        cached = self._scope
        if not cached or cached[0] is not self.subject:
            body = self.subject.extract(self.policy.body)
            scope = Scope.of(self.resource, self.subject, body)
            cached = self._scope = self.subject, scope
        return cached[1]

    @property
    def subject_is_gone(self) -> bool:
        return self.last_state is not None

    def scope(self, step: Step) -> Scope:
        return self.own_scope._replace(namespace="") if step.cluster else self.own_scope

    def about(self, subject: Meta) -> "Context":
        """A context for another subject of the same policy."""
        return Context(self.home, self._guests, self.policy, self.resource, subject)

    async def skips(self, step: Step) -> bool:
        """Whether the step's `when` is false for the subject."""
        return bool(step.when and not await compute(step.when.holds, self.own_scope.variables))

    def account(self) -> Cluster:
        """The home cluster, as the policy's `serviceAccount` if it has one."""
        user = self.policy.account.user(self.own_scope) if self.policy.account else ""
        if user not in self._accounts:
            self._accounts[user] = self.home.as_user(user)
        return self._accounts[user]

    def guest(self, step: Step) -> KubeconfigRef | None:
        if not step.cluster:
            return None
        user = self.account().client.user
        return self.policy.guests[step.cluster].kubeconfig(self.own_scope, user)

    async def cluster(self, step: Step) -> Cluster:
        guest = self.guest(step)
        return await self.connect(guest) if guest else self.account()

    async def client_of_a_run(self, step: Step) -> Client | None:
        """The identity that the step has when it really runs. None if a preview cannot take it."""
        return (await self.cluster(step)).client

    async def connect(self, guest: KubeconfigRef) -> Cluster:
        if guest not in self._links:
            self._links[guest] = self._guests.link(guest, self._on_guest_change)
        return await self._links[guest].cluster()

    def contains_subject(self, step: Step, target: Target) -> bool:
        """Whether `target` is the subject's Namespace or CRD, which cannot go before it does."""
        kind = target.resource.group_kind
        return not step.cluster and (
            (kind == NAMESPACE and target.meta.name == self.subject.namespace)
            or (kind == CRD and target.meta.name == str(self.resource))
        )

    def log_change(
        self, change: Change, resource: Resource, meta: Meta, step: str, cluster: str = ""
    ) -> None:
        why = {"subject": str(self.ref), "policy": self.policy.name, "step": step}
        log_change(change, resource, meta, **why, cluster=cluster)

    def close(self) -> None:
        for link in self._links.values():
            link.close()
        self._links.clear()

"""A selection with `kinds`: which kinds it has now, and which of its objects a step deletes."""

from collections.abc import Sequence
from contextlib import suppress

from controller.api import names
from controller.engine.context import Context
from controller.engine.target import Target
from controller.graph.order.emptying import deleted_directly
from controller.graph.relations import ownership
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError
from controller.kube.objects import NAMESPACE, RBAC_GROUP, Resource
from controller.policy.selection import KindsSelection
from controller.policy.steps import Step


async def served(cluster: Cluster, selection: KindsSelection, step: Step) -> list[Resource]:
    """Raises `UnknownKindError` while discovery is incomplete."""
    await cluster.discovery.refresh()
    cluster.discovery.require_complete()
    # A tenant's account or a guest's kubeconfig may have its rights from a binding in there.
    spares_rights = bool(cluster.client.user or step.cluster)
    return [
        resource
        for resource in cluster.discovery
        if resource.verbs and resource.can_linger
        if selection.covers(resource) and not (spares_rights and resource.group == RBAC_GROUP)
    ]


class Emptying:
    """Leaves out the objects that go with their owner or with their Namespace."""

    def __init__(self, step: Step, context: Context) -> None:
        self._step, self._context = step, context
        self._holds: dict[str, bool] = {}
        """For each policy by name, whether it has `onNamespaceDeleted: Hold`."""

    async def narrow(self, targets: list[Target]) -> list[Target]:
        contents = [each for each in targets if each.search.of_many_kinds]
        if not contents:
            return targets
        going = {each.meta.uid for each in targets}
        if all(each.spec.kinds != "All" for each in self._step.selections):
            # A built-in owner stays for now, and would create its custom resources again.
            going.update(*(ownership.builtin_owner_uids(each.meta) for each in contents))
        waiting = await self._held_by_namespace(contents)
        held = ownership.with_owners(waiting, (each.meta for each in contents))
        chosen = {each.meta.uid for each in deleted_directly(contents, going)} - held
        return [t for t in targets if not t.search.of_many_kinds or t.meta.uid in chosen]

    async def _held_by_namespace(self, contents: Sequence[Target]) -> list[str]:
        """The subjects whose teardowns would wait for a person, and this step with them."""
        context = self._context
        if self._step.cluster or context.resource.group_kind != NAMESPACE:
            return []
        return [
            each.meta.uid
            for each in contents
            for finalizer in each.meta.finalizers
            if each.meta.namespace == context.subject.name
            and (policy := names.policy_of(finalizer))
            and await self._policy_holds(policy)
        ]

    async def _policy_holds(self, name: str) -> bool:
        if name not in self._holds:
            document = None
            with suppress(ForbiddenError):  # Whoever runs `teardown plan` need not read policies.
                document = await self._context.home.client.get(names.POLICIES, "", name)
            spec = document["spec"] if document else {}
            self._holds[name] = (
                spec.get("onNamespaceDeleted") == "Hold" and spec.get("mode") != "Audit"
            )
        return self._holds[name]

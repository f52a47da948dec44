"""What the person who runs the command may delete, and which objects give them their access."""

from collections.abc import Sequence

from controller.graph.relations.ownership import with_owners
from controller.kube.access import Permission, denied, whoami
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import ApiError
from controller.kube.item import Item
from controller.kube.objects import RBAC_GROUP, Json, ObjectRef, Resource
from controller.kube.rbac import ACCOUNT_PREFIX, subject_name

_POD_OF_TOKEN = "authentication.kubernetes.io/pod-uid"
_ACCOUNT_OF_SECRET = "kubernetes.io/service-account.name"


class Caller:
    def __init__(self, cluster: Cluster) -> None:
        self._client = cluster.client
        self._allowed: dict[Permission, bool] = {}

    async def may_not_delete(self, items: Sequence[Item], *, by_name: bool = False) -> list[Item]:
        """It asks about each kind, then about each namespace, and at most then about each name."""
        for narrowed in range(3 if by_name else 2):
            asked = [
                Permission("delete", item.resource, "", *item.meta.key[:narrowed]) for item in items
            ]
            unknown = [each for each in dict.fromkeys(asked) if each not in self._allowed]
            refused = set(await denied(self._client, unknown))
            self._allowed |= {each: each not in refused for each in unknown}
            items = [i for i, each in zip(items, asked, strict=True) if not self._allowed[each]]
        return list(items)

    async def own_access(self, items: Sequence[Item]) -> set[str]:
        """The UIDs of the caller's own bindings, roles, account and Pod, among these objects."""
        if not any(
            i.resource.group == RBAC_GROUP or i.resource.kind == "ServiceAccount" for i in items
        ):
            return set()
        try:
            user = await whoami(self._client)
        except ApiError:
            # Without knowing who the caller is, any binding or role may be theirs.
            return {item.meta.uid for item in items if item.resource.group == RBAC_GROUP}
        needed = await self._bindings_and_roles(user, items)
        if (name := user.get("username", "")).startswith(ACCOUNT_PREFIX):
            namespace, _, account = name.removeprefix(ACCOUNT_PREFIX).partition(":")
            needed.add(ObjectRef("", "ServiceAccount", namespace, account))
            needed.update(
                item.ref
                for item in items
                if item.meta.namespace == namespace
                and item.meta.annotations.get(_ACCOUNT_OF_SECRET) == account
            )
        # A token that is bound to a Pod ends with it, and the Pod ends with its owners.
        pod = with_owners((user.get("extra") or {}).get(_POD_OF_TOKEN, ()), (i.meta for i in items))
        return pod | {item.meta.uid for item in items if item.ref in needed}

    async def _bindings_and_roles(self, user: Json, items: Sequence[Item]) -> set[ObjectRef]:
        places: set[tuple[Resource, str]] = {
            (item.resource, item.meta.namespace)
            for item in items
            if item.resource.group == RBAC_GROUP and item.resource.kind.endswith("Binding")
        }
        needed = set()
        for resource, namespace in places:
            try:
                bindings = await self._client.list_documents(Query(resource, namespace))
            except ApiError:
                needed |= {i.ref for i in items if i.resource.group == RBAC_GROUP}
                continue
            for binding in bindings:
                if any(_names(each, namespace, user) for each in binding.get("subjects") or ()):
                    kind, name = binding["roleRef"]["kind"], binding["roleRef"]["name"]
                    needed.add(resource.ref(namespace, binding["metadata"]["name"]))
                    needed.add(
                        ObjectRef(RBAC_GROUP, kind, namespace if kind == "Role" else "", name)
                    )
        return needed


def _names(subject: Json, namespace: str, user: Json) -> bool:
    """Whether a subject of a binding in `namespace` stands for the user."""
    name = subject_name(subject, namespace)
    if subject["kind"] == "Group":
        return name in user.get("groups", ())
    return bool(name == user.get("username"))

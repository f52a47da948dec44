"""Which of the permissions that one teardown needs are missing, and from whom."""

from collections import defaultdict
from collections.abc import Sequence
from typing import TYPE_CHECKING

from controller.engine.access import lacking
from controller.kube.cluster import Cluster
from controller.kube.errors import ForbiddenError, KubeError
from controller.kube.objects import Resource
from controller.kube.rbac import account_user
from controller.ops.plan.output import MissingPermission

if TYPE_CHECKING:
    from controller.policy.need import Need

DEFAULT_ACCOUNT = "kube-teardown", "kube-teardown"
"""The namespace and name that `teardown manifests` gives the controller's account."""
_BINDING = "kube-teardown"
_ACCOUNTS = Resource("", "v1", "ServiceAccount", "serviceaccounts", True)
_BINDINGS = Resource(
    "rbac.authorization.k8s.io", "v1", "ClusterRoleBinding", "clusterrolebindings", False
)


async def controller_user(cluster: Cluster) -> str | None:
    """The installed controller's account. For a user who may not look, the default one."""
    try:
        binding = await cluster.client.get(_BINDINGS, "", _BINDING) or {}
        for each in binding.get("subjects") or ():
            if each["kind"] == _ACCOUNTS.kind:
                return account_user(each["namespace"], each["name"])
        if not await cluster.client.get_meta(_ACCOUNTS, *DEFAULT_ACCOUNT):
            return None
    except ForbiddenError:
        pass
    return account_user(*DEFAULT_ACCOUNT)


async def may_impersonate(cluster: Cluster, user: str) -> bool:
    try:
        await cluster.client.as_user(user).request("GET", "/version")  # Anyone may read this.
    except ForbiddenError:
        return False
    return True


async def missing(
    cluster: Cluster, user: str, needs: Sequence["Need"], notes: list[str]
) -> list[MissingPermission]:
    """If that cannot be found out, it says so in `notes`."""
    verbs: defaultdict[tuple[str, str, str], list[str]] = defaultdict(list)
    try:
        for each in await lacking(cluster.as_user(user), needs):
            verbs[each.what, each.namespace, each.name].append(each.verb)
    except KubeError as error:
        why = (
            "you may not impersonate it"
            if error.is_caused_by("ImpersonationDenied")
            else str(error)
        )
        notes.append(f"The permissions of {user} were not checked: {why}.")
    return [MissingPermission(user, each, *place) for place, each in verbs.items()]

"""Asks the server what an identity may do."""

from collections.abc import Sequence
from typing import NamedTuple

from controller.kube.client import Client
from controller.kube.concurrency import concurrently
from controller.kube.objects import NAMESPACE, Json, Resource
from controller.kube.rbac import ACCOUNT_PREFIX, rule_allows

_GROUP = "authorization.k8s.io"
_ACCESS_REVIEWS = Resource(
    _GROUP, "v1", "SelfSubjectAccessReview", "selfsubjectaccessreviews", False
)
_RULES_REVIEWS = Resource(_GROUP, "v1", "SelfSubjectRulesReview", "selfsubjectrulesreviews", False)
_SELF_REVIEWS = Resource(
    "authentication.k8s.io", "v1", "SelfSubjectReview", "selfsubjectreviews", False
)
# A rules review must name a namespace. No namespace can have this name, so the review lists only
# the rules that apply in all of them.
_NO_NAMESPACE = "_"


class Permission(NamedTuple):
    verb: str
    resource: Resource
    subresource: str = ""
    namespace: str = ""
    name: str = ""

    @property
    def what(self) -> str:
        return f"{self.resource}/{self.subresource}" if self.subresource else str(self.resource)

    def __str__(self) -> str:
        named = f" {self.name}" if self.name else ""
        return f"{self.verb} {self.what}{named}" + (
            f" in {self.namespace}" if self.namespace else ""
        )

    def is_granted_by(self, rule: Json) -> bool:
        plural = "/".join(filter(None, (self.resource.plural, self.subresource)))
        return rule_allows(rule, self.verb, self.resource.group, plural, self.name)


async def whoami(client: Client) -> Json:
    """The `username`, `groups` and `extra` that the server knows the client by."""
    user: Json = (await client.create(_SELF_REVIEWS, {}))["status"]["userInfo"]
    return user


async def denied(client: Client, wanted: Sequence[Permission]) -> list[Permission]:
    """The permissions that the client's identity lacks. It costs one request for each."""

    async def allowed(permission: Permission) -> bool:
        attributes = permission._asdict() | {
            "group": permission.resource.group,
            "resource": permission.resource.plural,
        }
        if permission.resource.group_kind == NAMESPACE:
            # The server authorizes a request for a Namespace as one inside that namespace.
            attributes["namespace"] = permission.name
        review = {"spec": {"resourceAttributes": attributes}}
        return bool((await client.create(_ACCESS_REVIEWS, review))["status"]["allowed"])

    verdicts = await concurrently(allowed, wanted)
    return [each for each, verdict in zip(wanted, verdicts, strict=True) if not verdict]


async def unlisted(
    client: Client, wanted: Sequence[Permission], namespace: str = ""
) -> list[Permission]:
    """The permissions that no RBAC rule grants in `namespace`, or by default in every namespace.

    It costs one request, but an authorizer other than RBAC may allow what it cannot list.
    """
    return _not_granted(wanted, await _review_rules(client, namespace))


async def likely_denied(
    client: Client, wanted: Sequence[Permission], namespace: str = ""
) -> list[Permission]:
    """Like `unlisted`, but empty for a user who may have rights that the server cannot list, as
    from a cloud's IAM. A service account is taken to have all of its rights from RBAC."""
    review = await _review_rules(client, namespace)
    if review.get("incomplete"):
        user = (await whoami(client))["username"]
        if not user.startswith(ACCOUNT_PREFIX):
            return []
    return _not_granted(wanted, review)


async def _review_rules(client: Client, namespace: str) -> Json:
    spec = {"namespace": namespace or _NO_NAMESPACE}
    status: Json = (await client.create(_RULES_REVIEWS, {"spec": spec}))["status"]
    return status


def _not_granted(wanted: Sequence[Permission], review: Json) -> list[Permission]:
    rules = review.get("resourceRules") or []
    return [each for each in wanted if not any(map(each.is_granted_by, rules))]

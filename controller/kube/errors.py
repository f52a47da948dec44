"""The ways a request can fail. No message here ever holds a URL, a body or a credential."""

from http import HTTPStatus
from typing import Annotated, Literal, Self

import msgspec

CauseType = Literal[
    "WebhookFailed",
    "WebhookDenied",
    "AdmissionPolicyDenied",
    "ConversionFailed",
    "WatchCacheNotReady",
    "APIServiceDown",
    "NamespaceTerminating",
    "ImpersonationDenied",
    "ServiceAccountMissing",
    "PriorityClassMissing",
    "QuotaNotComputed",
    "HealthCheckPortTaken",
    "PolicyPaused",
    "Successor",
]


class Cause(msgspec.Struct, frozen=True, omit_defaults=True):
    """What is behind a failure or a wait, as data, so that no message needs to be parsed."""

    # A `CauseType`, but any string is read, because a later release may store a new one.
    type: Annotated[str, msgspec.Meta(description="The sort of cause, such as WebhookFailed.")]
    name: Annotated[str, msgspec.Meta(description="The name of the thing at fault.")] = ""

    def name_if(self, wanted: CauseType) -> str | None:
        return self.name if self.type == wanted else None


class KubeError(Exception):
    """A request could not be sent, got no answer, or was refused."""

    cause: Cause | None = None

    def because(self, of_type: CauseType, name: str = "") -> Self:
        self.cause = Cause(of_type, name)
        return self

    def with_context(self, context: str) -> Self:
        """Puts `context` before the message, for a request that its reader would not expect."""
        self.args = (f"{context}: {self}",)
        return self

    def is_caused_by(self, of_type: CauseType) -> bool:
        return self.cause is not None and self.cause.type == of_type


class CredentialsError(KubeError):
    """There is no usable way to reach or sign in to a cluster."""


class UnreachableError(KubeError):
    """No answer arrived. A write may or may not have happened."""


class ProxyFailedError(UnreachableError):
    """A SOCKS proxy did not provide a connection, so nothing was sent."""


class NotLeaderError(KubeError):
    """A write was withheld because this process no longer holds the lease."""


class ApiError(KubeError):
    """The server answered with an error status."""

    fields: tuple[str, ...] = ()
    """The path of each field that the server found invalid."""

    def __init__(
        self, status: int, reason: str, message: str, *, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.retry_after = retry_after

    @property
    def is_refusal(self) -> bool:
        """Whether a write certainly did not happen. After most 5xx answers, it may have."""
        return self.status < HTTPStatus.INTERNAL_SERVER_ERROR or self.is_caused_by("WebhookFailed")


class NotFoundError(ApiError):
    """404: the kind or version is not served, or something on the way does not know the path."""


class NoSuchObjectError(NotFoundError):
    """404 from the server itself, about one named object."""


class NoSuchNamespaceError(ApiError):
    """404 about the namespace of a write. The object itself may well exist: it outlives a
    namespace that was finalized by force, and cannot be changed until that is created again."""


class ConflictError(ApiError):
    """409, or a JSON patch whose `test` failed: the object is not the one that was read."""


class ForbiddenError(ApiError):
    """403: refused by authorization or by admission."""


class UnknownKindError(KubeError):
    """Discovery cannot say whether, or how, a kind is served."""


class UnusableNameError(KubeError):
    """A name cannot be one segment of a request's path, so no request was made."""

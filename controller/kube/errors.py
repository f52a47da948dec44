"""The ways a request can fail. No message here ever holds a URL, a body or a credential."""


class KubeError(Exception):
    """The cluster could not be asked, or said no."""


class CredentialsError(KubeError):
    """There is no usable way to reach or sign in to a cluster."""


class UnreachableError(KubeError):
    """No answer arrived. A write may or may not have happened."""


class NotLeaderError(KubeError):
    """A write was withheld because this process no longer holds the lease."""


class ApiError(KubeError):
    """The server answered with an error status."""

    def __init__(
        self, status: int, reason: str, message: str, *, retry_after: float | None = None
    ) -> None:
        super().__init__(message)
        self.status = status
        self.reason = reason
        self.retry_after = retry_after


class NotFoundError(ApiError):
    """404: the kind or version is not served, or something on the way does not know the path."""


class NoSuchObjectError(NotFoundError):
    """404 from the server itself, about one named object."""


class ConflictError(ApiError):
    """409, or a JSON patch whose `test` failed: the object is not the one that was read."""


class ForbiddenError(ApiError):
    """403: refused by authorization or by admission."""


class UnknownKindError(KubeError):
    """Discovery cannot say whether, or how, a kind is served."""


class UnusableNameError(KubeError):
    """A name cannot be one segment of a request's path, so no request was made."""

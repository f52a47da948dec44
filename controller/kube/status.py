"""Turns an error response into an exception, keeping a Secret's values out of its message."""

import re

import msgspec

from controller.kube.errors import (
    ApiError,
    Cause,
    CauseType,
    ConflictError,
    ForbiddenError,
    NoSuchNamespaceError,
    NoSuchObjectError,
    NotFoundError,
)

# Enough for a webhook's explanation, short enough for an Event.
_MESSAGE_LIMIT = 700

_ERRORS = {403: ForbiddenError, 404: NotFoundError, 409: ConflictError}

# Validation and admission quote what they refuse. Of a message about a Secret, only these parts
# are known to come from somewhere other than its content.
_SAFE_FOR_SECRETS = re.compile(
    r'User "[^"]*" cannot \w+ resource "[^"]*" in API group "[^"]*"'
    r'(?: in the namespace "[^"]*"| at the cluster scope)?'
    r"|ValidatingAdmissionPolicy '[^']*' with binding '[^']*' denied request"
    r'|admission webhook "[^"]*" denied the request'
    r'|failed calling webhook "[^"]*"'
    r'|^secrets "[a-z0-9.-]*" not found$'
    r"|field is immutable when `immutable` is set"
)

# The server quotes the URL of a webhook that has failed, and its path or query may hold a token.
_WEBHOOK_URL = re.compile(r'(Post "https://[^/?"]*)[^"]*')

# The server names these causes only in its messages. This is the one place that reads them.
_CAUSES: dict[CauseType, re.Pattern[str]] = {
    "WebhookDenied": re.compile(r'admission webhook "([^"]+)" denied'),
    "AdmissionPolicyDenied": re.compile(r"ValidatingAdmissionPolicy '([^']+)'"),
    "WebhookFailed": re.compile(r'failed calling webhook "([^"]+)"'),
    "ConversionFailed": re.compile(r"conversion webhook()"),
    "WatchCacheNotReady": re.compile(r"storage is \(re\)initializing()"),
    "NamespaceTerminating": re.compile(r"in namespace (\S+) because it is being terminated"),
    "ServiceAccountMissing": re.compile(r"error looking up service account (\S+/default):"),
    "PriorityClassMissing": re.compile(r"no PriorityClass with name (\S+) was found"),
    "QuotaNotComputed": re.compile(r"status unknown for quota: ([a-z0-9.-]+)"),
    "HealthCheckPortTaken": re.compile(r"failed to allocate requested HealthCheck NodePort (\d+)"),
    "ImpersonationDenied": re.compile(r"cannot impersonate()"),
}


class _FieldCause(msgspec.Struct):
    field: str = ""


class _Details(msgspec.Struct):
    name: str = ""
    kind: str = ""
    causes: tuple[_FieldCause, ...] = ()


class _Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""
    details: _Details | None = None


def redact(message: str, code: int, reason: str) -> str:
    """The part of the server's message that is safe to show if the request held a Secret."""
    if safe := _SAFE_FOR_SECRETS.search(message):
        return safe.group()
    answer = f"the server answered {code} {reason}".rstrip()
    return f"{answer} (its message is withheld, as it may quote a Secret)"


def cause_in(message: str) -> Cause | None:
    """The cause that a message from the API server, or from one of its controllers, names."""
    for of_type, pattern in _CAUSES.items():
        if found := pattern.search(message):
            return Cause(of_type, found[1])
    return None


def error_from(
    body: bytes,
    *,
    code: int | None = None,
    secret: bool = False,
    retry_after: str | None = None,
    in_namespace: bool = False,
) -> ApiError:
    """The exception for a `Status`, or for whatever a proxy sent in its place.

    `in_namespace` says that the request was for something inside a namespace.
    """
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status()
    code = code or status.code
    message = status.message or f"the server answered {code} {status.reason}".rstrip()
    message = _WEBHOOK_URL.sub(r"\1", message)
    if secret and status.message:
        message = redact(message, code, status.reason)
    kind: type[ApiError] = _ERRORS.get(code, ApiError)
    if code == 404 and status.details and status.details.name:
        kind = NoSuchObjectError
        if in_namespace and status.details.kind == "namespaces":
            kind = NoSuchNamespaceError
            name = status.details.name
            message = (
                f"namespace {name} does not exist, so nothing in it can be written; create it "
                f"again with `kubectl create namespace {name}`"
            )
    pause = float(retry_after) if retry_after and retry_after.isdecimal() else None
    error = kind(code, status.reason, message[:_MESSAGE_LIMIT], retry_after=pause)
    error.cause = cause_in(status.message)
    if status.details:
        error.fields = tuple(each.field for each in status.details.causes)
    return error

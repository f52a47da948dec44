"""Turns an error response into an exception, keeping a Secret's values out of its message."""

import re

import msgspec

from controller.kube.errors import (
    ApiError,
    ConflictError,
    ForbiddenError,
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


class _Details(msgspec.Struct):
    name: str = ""


class _Status(msgspec.Struct):
    code: int = 500
    reason: str = ""
    message: str = ""
    details: _Details | None = None


def discreet(message: str, code: int, reason: str) -> str:
    """What may be repeated of the server's answer to a request that held a Secret's values."""
    if safe := _SAFE_FOR_SECRETS.search(message):
        return safe.group()
    answer = f"the server answered {code} {reason}".rstrip()
    return f"{answer} (its message is withheld, as it may quote a Secret)"


def error_from(
    body: bytes, *, code: int | None = None, secret: bool = False, retry_after: str | None = None
) -> ApiError:
    """The exception for a `Status`, or for whatever a proxy sent in its place."""
    try:
        status = msgspec.json.decode(body, type=_Status)
    except msgspec.DecodeError:
        status = _Status()
    code = code or status.code
    message = status.message or f"the server answered {code} {status.reason}".rstrip()
    if secret and status.message:
        message = discreet(message, code, status.reason)
    named = code == 404 and status.details and status.details.name
    return (NoSuchObjectError if named else _ERRORS.get(code, ApiError))(
        code,
        status.reason,
        message[:_MESSAGE_LIMIT],
        retry_after=float(retry_after) if retry_after and retry_after.isdecimal() else None,
    )

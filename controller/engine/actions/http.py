"""`http`: finished when a server has answered one request with a listed status.

The policy's author alone chooses the host and the Secrets. What a subject contributes is escaped
for its place. Only the answer's status and `Retry-After` are read, so the answer can neither fill
the controller's memory nor echo a Secret into a message.
"""

import base64
import html
import json
import re
import ssl
import time
from collections.abc import Callable, Iterator, Mapping, Sequence
from contextlib import suppress
from datetime import UTC
from email.utils import parsedate_to_datetime
from functools import lru_cache, partial
from typing import Annotated, Any, Literal, NamedTuple
from urllib.parse import quote, urlsplit

import aiohttp
import msgspec
from multidict import CIMultiDict
from yarl import URL

from controller.api.record import Reason
from controller.api.schema import Model, Text, doc
from controller.engine.actions import receipts
from controller.engine.actions.base import Action, ActionPlan
from controller.engine.context import Context
from controller.engine.writer import StepWriter
from controller.kube import transport
from controller.kube.auth.proxies import is_loopback, proxy_from_environment
from controller.kube.auth.tls import Trust
from controller.kube.errors import CredentialsError
from controller.kube.objects import SECRET
from controller.kube.offloading import compute
from controller.kube.resources import SECRETS
from controller.kube.retry import Backoff
from controller.policy.expressions import formats
from controller.policy.expressions.fields import Fields
from controller.policy.expressions.template import JsonTemplate, Template
from controller.policy.faults import Faults, PolicyError
from controller.policy.need import Need
from controller.policy.outcome import FINISHED, HeldError, Outcome, blocked
from controller.policy.selection import KindRef, Scope
from controller.policy.steps import Step

TIMEOUT_SECONDS = 20.0
"""For one request. Work that takes longer belongs in a `job` step."""
_BACKOFF = Backoff(0.5, 30.0)
# A mistaken `Retry-After` must not hold a subject for days.
_LONGEST_RETRY_AFTER = 3600.0
_SUCCESS, _ALREADY_GONE = (200, 201, 204), (404, 410)
_SUCCEEDED = "succeeded with "
_ORIGIN = re.compile(r"https?://([-A-Za-z0-9_.]+|\[[0-9a-fA-F:.]+\])(:[0-9]{1,5})?(?=[/?]|\Z)")
_URL_SYNTAX = "%/?&=:@!$'()*+,;[]"
_JSON_SCALAR = re.compile(r"true|false|0|-?[1-9][0-9]*")
_escape_for_url = partial(quote, safe="")


class SecretKeyRef(Model):
    namespace: Annotated[Text, doc("The Secret's namespace. Not a template.")]
    name: Annotated[Text, doc("The Secret's name. Not a template.")]
    key: Annotated[Text, doc("The key that holds the header's whole value.")]

    def __str__(self) -> str:
        return f"key {self.key} of Secret {self.namespace}/{self.name}"


class HttpHeader(Model):
    name: Annotated[str, doc("The header's name.", pattern=r"^[-A-Za-z0-9_.]+$", max_length=256)]
    value: Annotated[Text | None, doc("The header's value; a template.")] = None
    secret_key_ref: Annotated[SecretKeyRef | None, doc("The value, from a Secret.")] = None


class HttpOptions(Model):
    url: Annotated[Text, doc("The scheme and host are literal. The path and query are a template.")]
    method: Annotated[
        Literal["DELETE", "GET", "HEAD", "PATCH", "POST", "PUT"], doc("Default: POST.")
    ] = "POST"
    headers: Annotated[list[HttpHeader], doc("Headers to send.", max_length=32)] = []
    body: Annotated[Any, doc("A map or list to send as JSON, or text. Strings are templates.")] = (
        None
    )
    ca_bundle: Annotated[
        Annotated[str, msgspec.Meta(min_length=1, max_length=64 << 10)] | None,
        doc("The authorities to trust, as PEM or its base64. Default: the system's."),
    ] = None
    succeed_on: Annotated[
        list[Annotated[int, msgspec.Meta(ge=200, le=599)]],
        doc(
            "The statuses that finish the step. Default: 200, 201 and 204; for DELETE also 404 "
            "and 410.",
            min_length=1,
            max_length=32,
        ),
    ] = []


class _Request(NamedTuple):
    url: str
    headers: list[tuple[str, str | SecretKeyRef]]
    body: str | None


class _RequestTemplate:
    def __init__(self, options: HttpOptions, field: str) -> None:
        self._url = Template(options.url, f"{field}.url", check=_check_url)
        origin = _ORIGIN.match(options.url)
        if not origin or not _is_address(origin[0]):
            cause = "start with http:// or https:// and a host, with no template and no user in it"
            raise PolicyError(f"{field}.url", cause)
        if fault := _check_url(self._url.outline("x")):
            raise PolicyError(f"{field}.url", fault)
        self.origin = origin[0]
        faults = Faults()
        self._headers = [
            (header.name, value)
            for index, header in enumerate(options.headers)
            if (value := faults.attempt(self._header, header, f"{field}.headers[{index}]"))
        ]
        if options.ca_bundle:
            faults.attempt(self._check_trust, options.ca_bundle, f"{field}.caBundle")
        self._body: Template | JsonTemplate | None = None
        self._content_type = ""
        self._quoted: list[bool] = []
        """For a JSON body that is written as text: whether each `${…}` is inside a string."""
        if options.body is not None:
            faults.attempt(self._compile_body, options, f"{field}.body")
        faults.raise_any()

    def reads(self, variable: str) -> Fields:
        parts = (self._url, self._body, *(value for _, value in self._headers))
        templates = (part for part in parts if isinstance(part, Template | JsonTemplate))
        return frozenset().union(*(template.reads(variable) for template in templates))

    def render(self, variables: Mapping[str, Any]) -> _Request:
        url = quote(self._url.text(variables, _escape_for_url), safe=_URL_SYNTAX)
        headers = [
            (name, value.text(variables) if isinstance(value, Template) else value)
            for name, value in self._headers
        ]
        body = None
        if isinstance(self._body, JsonTemplate):
            body = msgspec.json.encode(self._body.value(variables)).decode()
        elif self._body:
            body = self._body.text(variables, self._escaper())
        return _Request(url, headers, body)

    def _header(self, header: HttpHeader, field: str) -> Template | SecretKeyRef:
        name, ref = header.name.lower(), header.secret_key_ref
        if bool(header.value) == bool(ref):
            raise PolicyError(field, "give either value or secretKeyRef")
        if name in ("content-length", "transfer-encoding"):
            raise PolicyError(f"{field}.name", "this header is set from the body; remove it")
        value = ref or Template(header.value or "", f"{field}.value", check=_check_header)
        if name in ("host", "content-type") and not (isinstance(value, Template) and value.literal):
            raise PolicyError(field, f"the header {header.name} must have a literal value")
        if ref and (
            formats.namespace(ref.namespace) or formats.subdomain(ref.name) or "$" in ref.key
        ):
            raise PolicyError(f"{field}.secretKeyRef", "give a literal namespace, name and key")
        if ref and not (self.origin.startswith("https") or is_loopback(self.origin)):
            raise PolicyError(field, "a Secret is sent only over https, or to a loopback address")
        return value

    def _check_trust(self, bundle: str, field: str) -> None:
        if not self.origin.startswith("https"):
            raise PolicyError(field, "this has no effect without an https URL")
        try:
            _tls_context(bundle)
        except (ValueError, CredentialsError):
            raise PolicyError(field, "give PEM certificates, or their base64") from None

    def _compile_body(self, options: HttpOptions, field: str) -> None:
        is_text = isinstance(options.body, str)
        self._body = (Template if is_text else JsonTemplate)(options.body, field)
        given = [h.value for h in options.headers if h.name.lower() == "content-type"]
        is_plain = is_text and not options.body.lstrip().startswith(("{", "["))
        default = "text/plain; charset=utf-8" if is_plain else "application/json"
        self._content_type = str(given[0] if given else default).lower()
        if not given:
            self._headers.append(("Content-Type", Template(default, field)))
        if isinstance(self._body, JsonTemplate):
            if "json" not in self._content_type:
                raise PolicyError(
                    field, "give the body as text, since its Content-Type is not JSON"
                )
        elif "json" in self._content_type:
            try:
                json.loads(self._body.outline("0"))
            except (ValueError, RecursionError):
                cause = "this is not JSON; correct it, or give another Content-Type header"
                raise PolicyError(field, cause) from None
            outline = re.sub(r"\\.", "", self._body.outline("\0"))
            places = re.finditer("\0", outline)
            self._quoted = [outline.count('"', 0, place.start()) % 2 == 1 for place in places]

    def _escaper(self) -> Callable[[str], str]:
        quoted = iter(self._quoted)

        def for_json(text: str) -> str:
            if next(quoted):
                return json.dumps(text)[1:-1]
            return text if _JSON_SCALAR.fullmatch(text) else json.dumps(text)

        if "json" in self._content_type:
            return for_json
        if "urlencoded" in self._content_type:
            return _escape_for_url
        return html.escape if "xml" in self._content_type else str


class Http(Action):
    name = "http"
    description = "Send an HTTP request, until the answer has a listed status."
    schema = HttpOptions
    edits, takes_cluster = True, False

    @classmethod
    def compile(cls, options: HttpOptions, field: str) -> _RequestTemplate:
        return _RequestTemplate(options, field)

    @classmethod
    def is_repeatable(cls, step: Step, later: Sequence[Step]) -> bool:
        return False

    @classmethod
    def other_needs(cls, step: Step, scope: Scope | None) -> Iterator[Need]:
        for ref in filter(None, (header.secret_key_ref for header in step.options.headers)):
            yield Need(KindRef(SECRET, "v1"), ("get",), ref.namespace, ref.name)

    def __init__(self, step: Step, context: Context, wake: Callable[..., None]) -> None:
        super().__init__(step, context, wake)
        self._options: HttpOptions = step.options
        self._template: _RequestTemplate = step.compiled
        self._quotes_secret = context.resource.group_kind == SECRET and step.reads_subject_body
        self._failures, self._failure, self._retry_at = 0, FINISHED, 0.0

    async def plan(self, *, live: bool, writer: StepWriter | None = None) -> ActionPlan:
        request = await compute(self._template.render, self.context.own_scope.variables)
        parts = [f"send {self._title(request)}"]
        if not self._quotes_secret:
            parts += (
                f"{name}: {value if isinstance(value, str) else f'<{value}>'}"
                for name, value in request.headers
            )
            parts += [f"body: {request.body}"] if request.body else []
        return ActionPlan(note="; ".join(parts))

    async def apply(self, writer: StepWriter) -> Outcome:
        request = await compute(self._template.render, self.context.own_scope.variables)
        if not receipts.token(writer, self.step).startswith(_SUCCEEDED):
            # A change to the subject wakes the step, and must not cut a pause short.
            if (pause := self._retry_at - time.monotonic()) > 0:
                return self._failure.but(again_in=pause)
            await self._attempt(request, writer)
        await writer.save()
        status = int(writer.receipts[self.step.name].removeprefix(_SUCCEEDED))
        if status not in _ALREADY_GONE:
            return FINISHED
        message = f"{self._title(request)} was answered with {status}, so nothing was there"
        return FINISHED.but(message=message)

    async def _attempt(self, request: _Request, writer: StepWriter) -> None:
        """Raises `HeldError` unless the request succeeds."""
        options, title = self._options, self._title(request)
        headers = CIMultiDict([(name, await self._value(v)) for name, v in request.headers])
        key = f"{self.context.subject.uid}-{receipts.token(writer, self.step)}"
        headers.setdefault("Idempotency-Key", key)
        await writer.save()  # After a restart, the retry must carry the same key.
        async with writer.turn(self._template.origin):
            await writer.before_change(self.step)
            self.context.home.client.transport.check_may_write()
            try:
                status, retry_after = await _send(options, request, headers)
                result = f"{title} was answered with {status}"
            except transport.NETWORK_ERRORS as error:
                status, retry_after = 0, ""
                result = f"{title} failed: {transport.cause_of(error)}"
        writer.sent(self.step, result)
        default = _SUCCESS + _ALREADY_GONE if options.method == "DELETE" else _SUCCESS
        if status not in (wanted := options.succeed_on or default):
            result += f", and the step needs {' or '.join(map(str, wanted))}" if status else ""
            result += "; redirects are not followed" if 300 <= status < 400 else ""
            raise self._failed(result, _seconds_until(retry_after))
        writer.receipts[self.step.name] = f"{_SUCCEEDED}{status}"

    async def _value(self, ref: str | SecretKeyRef) -> str:
        if isinstance(ref, str):
            return ref
        secret = await self.context.account().client.get(SECRETS, ref.namespace, ref.name)
        encoded = ((secret or {}).get("data") or {}).get(ref.key) or ""
        # A value that was made with `echo` ends in a newline.
        value = base64.b64decode(encoded).decode("ascii", "surrogateescape").strip()
        if not value or _check_header(value):
            raise self._failed(f"{ref} {'is not one line of text' if value else 'is missing'}")
        return value

    def _failed(self, cause: str, retry_after: float = 0.0) -> HeldError:
        self._failures += 1
        pause = max(_BACKOFF.pause(self._failures), min(retry_after, _LONGEST_RETRY_AFTER))
        when = "after the pause that the server asked for" if retry_after > 0 else "shortly"
        self._failure = blocked(Reason.HTTP_FAILED, f"{cause}; the step is tried again {when}")
        self._retry_at = time.monotonic() + pause
        return HeldError(self._failure.but(again_in=pause))

    def _title(self, request: _Request) -> str:
        return f"{self._options.method} {self._options.url if self._quotes_secret else request.url}"


async def _send(
    options: HttpOptions, request: _Request, headers: CIMultiDict[str]
) -> tuple[int, str]:
    """Returns the answer's status and its `Retry-After`."""
    proxy = proxy_from_environment(request.url)
    socks = proxy if proxy and proxy.startswith("socks") else None
    async with (
        transport.new_session(aiohttp.ClientTimeout(TIMEOUT_SECONDS), socks) as session,
        session.request(
            options.method,
            URL(request.url, encoded=True),
            headers=headers,
            data=request.body and request.body.encode(),
            ssl=_tls_context(options.ca_bundle),
            proxy=None if socks else proxy,
            allow_redirects=False,
            auto_decompress=False,
        ) as answer,
    ):
        return answer.status, answer.headers.get("Retry-After", "")


@lru_cache(maxsize=32)
def _tls_context(bundle: str | None) -> ssl.SSLContext:
    if not bundle:
        return Trust().context()
    return Trust(bundle.encode() if "-----" in bundle else base64.b64decode(bundle)).context()


def _seconds_until(retry_after: str) -> float:
    """The header holds a number of seconds, or a date."""
    with suppress(ValueError, OverflowError):
        if retry_after.isdecimal():
            return float(retry_after)
        date = parsedate_to_datetime(retry_after)
        # HTTP's dates are in GMT, though the asctime form does not say so.
        return date.replace(tzinfo=date.tzinfo or UTC).timestamp() - time.time()
    return 0.0


def _is_address(origin: str) -> bool:
    """A malformed host or port would otherwise fail only once a subject is waiting for it."""
    try:
        parts = urlsplit(origin)
        return bool((parts.hostname or "").encode("idna")) and parts.port != 0
    except ValueError:
        return False


def _check_url(url: str) -> str | None:
    if "#" in url or {".", ".."} & set(url.partition("?")[0].split("/")):
        return "a URL cannot have a `#`, or a path segment that is `.` or `..`"
    return None


def _check_header(value: str) -> str | None:
    return None if value.isprintable() else "a header's value must be one line of printable text"

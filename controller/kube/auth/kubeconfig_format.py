"""Turns the text of a kubeconfig into typed values. No error here quotes any of that text."""

import codecs
from typing import Any

import msgspec
import yaml
from yaml.composer import Composer

from controller.kube.errors import CredentialsError

MOST_UNTRUSTED_NODES = 2000
"""A guest's kubeconfig has about 50, and parsing runs on the event loop."""
DEEPEST_UNTRUSTED_NESTING = 20


class _Section(msgspec.Struct, rename="kebab"):
    def __repr__(self) -> str:
        return f"{type(self).__name__}(...)"


class Extension(_Section):
    name: str = ""
    extension: Any = None


class ClusterSection(_Section):
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    certificate_authority_data: str = ""
    proxy_url: str = ""
    extensions: tuple[Extension, ...] = ()


class Variable(_Section):
    name: str
    value: str = ""


class Exec(_Section, rename="camel"):
    command: str
    api_version: str = "client.authentication.k8s.io/v1"
    args: tuple[str, ...] = ()
    env: tuple[Variable, ...] = ()
    install_hint: str = ""
    provide_cluster_info: bool = False
    interactive_mode: str = "IfAvailable"


class AuthProvider(_Section):
    name: str = ""
    config: dict[str, str] = {}


class UserSection(_Section):
    token: str = ""
    token_file: str = msgspec.field(default="", name="tokenFile")
    client_certificate: str = ""
    client_certificate_data: str = ""
    client_key: str = ""
    client_key_data: str = ""
    username: str = ""
    password: str = ""
    as_user: str = msgspec.field(default="", name="as")
    as_uid: str = ""
    as_groups: tuple[str, ...] = ()
    as_user_extra: dict[str, tuple[str, ...]] = {}
    exec: Exec | None = None
    auth_provider: AuthProvider | None = None


class ContextSection(_Section):
    cluster: str = ""
    user: str = ""
    namespace: str = ""


class NamedSection(_Section):
    name: str = ""
    cluster: ClusterSection = msgspec.field(default_factory=ClusterSection)
    user: UserSection = msgspec.field(default_factory=UserSection)
    context: ContextSection = msgspec.field(default_factory=ContextSection)


class Kubeconfig(_Section):
    current_context: str = ""
    clusters: tuple[NamedSection, ...] = ()
    users: tuple[NamedSection, ...] = ()
    contexts: tuple[NamedSection, ...] = ()


class _KubeconfigLoader(Composer, yaml.CSafeLoader):
    """libyaml's parser, for speed, under Python's composer, which deep nesting cannot crash."""

    def __init__(self, data: bytes) -> None:
        yaml.CSafeLoader.__init__(self, data)
        Composer.__init__(self)

    def construct_text(self, node: Any) -> str:
        return self.construct_scalar(node)


# A kubeconfig has no numbers or dates, so what looks like one is text.
for _tag in ("int", "float", "timestamp", "value"):
    _KubeconfigLoader.add_constructor(f"tag:yaml.org,2002:{_tag}", _KubeconfigLoader.construct_text)


def parse(data: bytes, *, trusted: bool) -> Kubeconfig:
    try:
        document = _without_nulls(_document(data.removeprefix(codecs.BOM_UTF8), trusted))
        return msgspec.convert(document or {}, Kubeconfig)
    except msgspec.ValidationError as error:
        # It names types and the fields above, never values.
        raise CredentialsError(f"the file does not have a kubeconfig's shape: {error}") from None
    except RecursionError:
        raise CredentialsError("the file is nested too deeply") from None


def _document(data: bytes, trusted: bool) -> Any:
    if data.lstrip().startswith(b"{"):
        try:
            return msgspec.json.decode(data)  # JSON may be indented with tabs; YAML may not
        except (msgspec.DecodeError, ValueError):
            pass
    try:
        if not trusted:
            _check_size(data)
        return next(yaml.load_all(data, _KubeconfigLoader), None)
    except (yaml.YAMLError, ValueError, KeyError) as error:
        mark = getattr(error, "problem_mark", None)
        place = f" (line {mark.line + 1}, column {mark.column + 1})" if mark else ""
        raise CredentialsError(f"the file is not valid YAML{place}") from None


def _check_size(data: bytes) -> None:
    depth = 0
    for count, event in enumerate(yaml.parse(data, yaml.SafeLoader)):
        depth += isinstance(event, yaml.CollectionStartEvent)
        depth -= isinstance(event, yaml.CollectionEndEvent)
        if isinstance(event, yaml.AliasEvent):
            raise CredentialsError("the file uses a YAML alias; write the value out instead")
        if depth > DEEPEST_UNTRUSTED_NESTING:
            raise CredentialsError("the file is nested too deeply")
        if count > MOST_UNTRUSTED_NODES:
            raise CredentialsError(
                f"the file has over {MOST_UNTRUSTED_NODES} YAML nodes; keep only the context in use"
            )


def _without_nulls(value: Any) -> Any:
    """kubectl writes `null` for a list that is empty."""
    if isinstance(value, dict):
        return {key: _without_nulls(item) for key, item in value.items() if item is not None}
    if isinstance(value, list):
        return [_without_nulls(item) for item in value]
    return value

"""Finds the credentials that kubectl would use, or takes a guest's from untrusted bytes.

An untrusted kubeconfig can make this process neither run a program nor read a file.
"""

import base64
import os
from pathlib import Path
from typing import NamedTuple
from urllib.parse import quote, urlsplit

import msgspec

from controller.kube.auth.credentials import (
    Credentials,
    Grant,
    Refresh,
    RereadFiles,
    bearer,
    default_namespace,
    in_cluster,
    in_pod,
    read_file,
)
from controller.kube.auth.exec_plugin import ExecPlugin
from controller.kube.auth.kubeconfig_format import (
    ClusterSection,
    ContextSection,
    Kubeconfig,
    NamedSection,
    UserSection,
    parse,
)
from controller.kube.auth.proxies import checked_proxy
from controller.kube.auth.tls import Trust
from controller.kube.errors import CredentialsError

LARGEST_UNTRUSTED_BYTES = 128 * 1024
"""A kubeconfig with three 4096-bit keys and certificates takes about a tenth of this."""


class Impersonation(NamedTuple):
    """kubectl's --as flags. Each that is set replaces the kubeconfig's field."""

    as_user: str = ""
    as_groups: tuple[str, ...] = ()
    as_uid: str = ""
    as_user_extra: dict[str, tuple[str, ...]] | None = None


class Overrides(NamedTuple):
    """kubectl's other flags that replace a part of the kubeconfig. Paths are absolute."""

    cluster: str = ""
    user: str = ""
    server: str = ""
    tls_server_name: str = ""
    insecure_skip_tls_verify: bool = False
    certificate_authority: str = ""
    client_certificate: str = ""
    client_key: str = ""
    token: str = ""
    username: str = ""
    password: str = ""

    def __repr__(self) -> str:
        return "Overrides(...)"

    def apply(self, cluster: ClusterSection, user: UserSection) -> None:
        """A flag also clears the fields that would otherwise win over it."""
        if self.token and (self.username or self.password):
            raise CredentialsError("give --token, or --username and --password, not both")
        if self.password and not (self.username or user.username):
            raise CredentialsError("--password needs --username")
        if self.certificate_authority or self.insecure_skip_tls_verify:
            cluster.certificate_authority = cluster.certificate_authority_data = ""
            cluster.insecure_skip_tls_verify = False
        if self.server:
            cluster.tls_server_name = ""
        if self.client_certificate:
            user.client_certificate_data = ""
        if self.client_key:
            user.client_key_data = ""
        if self.token:
            user.token_file = ""
        if self.username or self.password:
            user.token = user.token_file = ""
        for section in (cluster, user):
            for field in section.__struct_fields__:
                if value := getattr(self, field, None):
                    setattr(section, field, value)


_NO_OVERRIDES = Overrides()


class _EntryInFile(NamedTuple):
    """An entry, and the file that its relative paths start from."""

    section: NamedSection
    file: Path

    def path(self, name: str) -> Path:
        return self.file.parent / name

    def content(self, data: str, name: str, field: str) -> bytes | None:
        """A value that is given inline as `<field>-data`, or else as the file `<field>`."""
        if not data:
            return read_file(self.path(name), field) if name else None
        try:
            return base64.b64decode("".join(data.split()), validate=True)
        except ValueError:
            raise CredentialsError(f"{field}-data is not base64") from None


def load(
    path: str | None = None,
    context: str | None = None,
    impersonate: Impersonation | None = None,
    overrides: Overrides = _NO_OVERRIDES,
) -> Credentials:
    """Uses `path`, else the files in KUBECONFIG, else ~/.kube/config, else the Pod's account."""
    listed = path or os.environ.get("KUBECONFIG") or "~/.kube/config"
    names = [path] if path else filter(None, listed.split(os.pathsep))
    files = [Path(os.path.expanduser(name)).absolute() for name in names]
    configs = {file: _read(file) for file in files if path or os.path.exists(file)}
    names_a_cluster = path or context or overrides.server or overrides.cluster
    if not names_a_cluster and not any(c.contexts for c in configs.values()):
        if in_pod() and any(overrides._replace(token="")):
            raise CredentialsError(
                "with no kubeconfig, only --token can change how this Pod signs in; pass --server"
            )
        if in_pod():
            return in_cluster(_impersonation_headers(UserSection(), impersonate), overrides.token)
        raise CredentialsError(
            f"no cluster is configured in {listed!r}, and this is not a Pod; "
            "pass --kubeconfig or set KUBECONFIG"
        )
    try:
        cluster, user, namespace = _choose(configs, context, overrides, trusted=True)
        overrides.apply(cluster.section.cluster, user.section.user)
        return _build(cluster, user, namespace or default_namespace(), impersonate)
    except CredentialsError as error:
        raise CredentialsError(f"kubeconfig {listed!r}: {error}") from None


def untrusted(data: bytes) -> Credentials:
    """Accepts inline credentials only. `data` is a Secret's value, so no error quotes it."""
    try:
        if len(data) > LARGEST_UNTRUSTED_BYTES:
            raise CredentialsError(f"the file is larger than {LARGEST_UNTRUSTED_BYTES // 1024} KiB")
        cluster, user, namespace = _choose({Path(): parse(data, trusted=False)}, trusted=False)
        _refuse_outside_references(cluster.section.cluster, user.section.user)
        return _build(cluster, user, namespace or "default")
    except CredentialsError as error:
        raise CredentialsError(f"the kubeconfig is refused: {error}") from None


def _read(file: Path) -> Kubeconfig:
    try:
        return parse(file.read_bytes(), trusted=True)
    except OSError as error:
        raise CredentialsError(f"cannot read kubeconfig {str(file)!r}: {error.strerror}") from None
    except CredentialsError as error:
        raise CredentialsError(f"kubeconfig {str(file)!r}: {error}") from None


def _choose(
    configs: dict[Path, Kubeconfig],
    name: str | None = None,
    overrides: Overrides = _NO_OVERRIDES,
    *,
    trusted: bool,
) -> tuple[_EntryInFile, _EntryInFile, str]:
    """The context's cluster, user and namespace. The first file to define a name wins."""

    def find(section: str, wanted: str) -> _EntryInFile:
        entries = [
            _EntryInFile(entry, file)
            for file, config in configs.items()
            for entry in getattr(config, f"{section}s")
        ]
        for found in entries:
            if found.section.name == wanted:
                return found
        if not trusted:
            raise CredentialsError(f"the {section} that it says to use is not among its {section}s")
        known = ", ".join(sorted({repr(found.section.name) for found in entries})) or "none"
        raise CredentialsError(f"there is no {section} {wanted!r}; it has {known}")

    name = name or next((c.current_context for c in configs.values() if c.current_context), None)
    if not (name or overrides.server or overrides.cluster):
        advice = "; pass --context, or run `kubectl config use-context`" if trusted else ""
        raise CredentialsError(f"current-context is not set{advice}")
    context = find("context", name).section.context if name else ContextSection()
    cluster, user = overrides.cluster or context.cluster, overrides.user or context.user
    blank = _EntryInFile(NamedSection(), Path())  # The flags may fill it in.
    return (
        blank if overrides.server and not cluster else find("cluster", cluster),
        find("user", user) if user else blank,
        context.namespace,
    )


def _refuse_outside_references(cluster: ClusterSection, user: UserSection) -> None:
    for field, value in {
        "exec": user.exec,
        "auth-provider": user.auth_provider,
        "tokenFile": user.token_file,
        "client-certificate": user.client_certificate,
        "client-key": user.client_key,
        "certificate-authority": cluster.certificate_authority,
        "proxy-url": cluster.proxy_url,
    }.items():
        if value:
            raise CredentialsError(
                f"the file sets {field}; only inline credentials are allowed "
                "(token, client-certificate-data, client-key-data, certificate-authority-data)"
            )
    if not cluster.server.lower().startswith("https://"):
        raise CredentialsError("the cluster's server does not start with https://")


def _build(
    cluster_entry: _EntryInFile,
    user_entry: _EntryInFile,
    namespace: str,
    impersonate: Impersonation | None = None,
) -> Credentials:
    cluster, user = cluster_entry.section.cluster, user_entry.section.user
    authority = cluster_entry.content(
        cluster.certificate_authority_data, cluster.certificate_authority, "certificate-authority"
    )
    if authority and cluster.insecure_skip_tls_verify:
        raise CredentialsError(
            "the cluster sets both a certificate authority and insecure-skip-tls-verify; remove one"
        )
    if cluster.tls_server_name and not _is_host(cluster.tls_server_name):
        raise CredentialsError("tls-server-name is not a host name")
    grant, refresh = _sign_in(user_entry, cluster, authority)
    return Credentials(
        _server(cluster),
        namespace=namespace,
        trust=Trust(authority, cluster.insecure_skip_tls_verify),
        server_hostname=cluster.tls_server_name or None,
        proxy=checked_proxy(cluster.proxy_url, "proxy-url") if cluster.proxy_url else None,
        grant=grant,
        refresh=refresh,
        impersonation=_impersonation_headers(user, impersonate),
    )


def _is_host(host: str) -> bool:
    try:
        spelt = host.encode("idna").decode()
    except UnicodeError:
        return False
    return bool(spelt) and all(char.isalnum() or char in "-._:%" for char in spelt)


def _server(cluster: ClusterSection) -> str:
    server = cluster.server.strip()
    try:
        url = urlsplit(server if "://" in server else f"https://{server}")
        usable = url.scheme in ("http", "https") and _is_host(url.hostname or "") and url.port != 0
    except ValueError:
        usable = False
    if not usable or not server.isprintable() or "@" in url.netloc or url.query or url.fragment:
        raise CredentialsError("the cluster's server is not of the form https://host[:port][/path]")
    return url.geturl()


def _sign_in(
    user_entry: _EntryInFile, cluster: ClusterSection, authority: bytes | None
) -> tuple[Grant | None, Refresh | None]:
    """What to sign in with at first, if that is known yet, and how to renew it, if it can be."""
    user = user_entry.section.user

    def read() -> Grant:
        return Grant(_authorization(user_entry), _key_pair(user_entry))

    grant = read()
    if user.auth_provider and not grant.authorization:
        from controller.kube.auth.oidc import Oidc

        return None, Oidc(
            user.auth_provider, user_entry.file, user_entry.section.name, grant.key_pair
        )
    if user.exec and grant == Grant():
        return None, ExecPlugin(user.exec, user_entry.file.parent, cluster, authority)
    if user.token_file or user.client_certificate or user.client_key:
        files = RereadFiles(read)
        return files.latest, files
    return grant, None


def _authorization(user_entry: _EntryInFile) -> str | None:
    user = user_entry.section.user
    if user.token_file:
        return bearer(read_file(user_entry.path(user.token_file), "tokenFile"))
    if user.token:
        return bearer(user.token)
    if user.username:
        pair = f"{user.username}:{user.password}".encode(errors="replace")
        return f"Basic {base64.b64encode(pair).decode()}"
    return None


def _key_pair(user_entry: _EntryInFile) -> bytes | None:
    user = user_entry.section.user
    certificate = user_entry.content(
        user.client_certificate_data, user.client_certificate, "client-certificate"
    )
    key = user_entry.content(user.client_key_data, user.client_key, "client-key")
    if certificate and key:
        return certificate + b"\n" + key
    if certificate or key:
        raise CredentialsError("the user needs both a client certificate and its key")
    return None


def _impersonation_headers(user: UserSection, flags: Impersonation | None) -> list[tuple[str, str]]:
    if flags:
        given = {field: value for field, value in flags._asdict().items() if value}
        user = msgspec.structs.replace(user, **given)
    if not user.as_user and (user.as_groups or user.as_uid or user.as_user_extra):
        raise CredentialsError(
            "a group, a UID or an extra field can be impersonated only along with a user; pass --as"
        )
    headers = [("Impersonate-User", user.as_user), ("Impersonate-Uid", user.as_uid)]
    headers += [("Impersonate-Group", group) for group in user.as_groups]
    for key, values in user.as_user_extra.items():
        name = f"Impersonate-Extra-{quote(key, safe='', errors='replace')}"
        headers += [(name, value) for value in values]
    if not all(value.isprintable() for _, value in headers):
        raise CredentialsError("a name to impersonate holds a control character")
    return [(name, value) for name, value in headers if value]

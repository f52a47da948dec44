"""Which proxy a request goes through, by the rules that kubectl follows."""

import ipaddress
import os
from urllib.parse import urlsplit

from controller.kube.errors import CredentialsError

_SOCKS_SCHEMES = ("socks5", "socks5h")


def is_socks(proxy: str) -> bool:
    return urlsplit(proxy).scheme in _SOCKS_SCHEMES


def _address(host: str) -> ipaddress.IPv4Address | ipaddress.IPv6Address | None:
    try:
        return ipaddress.ip_address(host)
    except ValueError:
        return None


def is_loopback(server: str) -> bool:
    host = urlsplit(server).hostname or ""
    address = _address(host)
    return address.is_loopback if address else host == "localhost"


def _environment(name: str) -> str:
    return os.environ.get(name.upper()) or os.environ.get(name, "")


def proxy_from_environment(server: str) -> str | None:
    """Go's rules, which clusters' settings are written for: NO_PROXY may hold CIDR ranges."""
    url = urlsplit(server)
    proxy = _environment(f"{url.scheme}_proxy")
    if not proxy or is_loopback(server):
        return None
    host, port = url.hostname or "", url.port or (443 if url.scheme == "https" else 80)
    entries = (entry.strip() for entry in _environment("no_proxy").lower().split(","))
    if any(_exempts(entry, host, port) for entry in entries if entry):
        return None
    return checked_proxy(proxy, f"{url.scheme.upper()}_PROXY")


def checked_proxy(proxy: str, setting: str) -> str:
    proxy = proxy if "://" in proxy else f"http://{proxy}"
    try:
        url = urlsplit(proxy)
        usable = url.scheme in ("http", "https", *_SOCKS_SCHEMES) and url.hostname and url.port != 0
    except ValueError:
        usable = False
    if not usable:
        raise CredentialsError(
            f"{setting} must be of the form SCHEME://host[:port], with http, https or socks5"
        )
    return proxy


def _exempts(entry: str, host: str, port: int) -> bool:
    entry = entry.removesuffix(f":{port}") if _address(entry) is None else entry
    if entry == "*":
        return True
    if address := _address(host):
        try:
            return address in ipaddress.ip_network(entry.strip("[]"), strict=False)
        except ValueError:
            return False
    domain = entry.removeprefix("*")
    return host.endswith(domain) if domain.startswith(".") else f".{host}".endswith(f".{domain}")

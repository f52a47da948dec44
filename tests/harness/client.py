"""A small thread-safe HTTP client for the API server, with keep-alive and discovery."""

import http.client
import json
import select
import ssl
from dataclasses import dataclass
from urllib.parse import quote, urlencode

TIMEOUT = 60
DISCOVERY = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"


class ApiError(Exception):
    def __init__(self, request, status, body):
        details = body if isinstance(body, dict) else {"message": body}
        self.status = status
        self.reason = details.get("reason", "")
        self.message = details.get("message", "")
        super().__init__(f"{request}: {status} {self.message}")


@dataclass(frozen=True)
class Resource:
    api_version: str
    kind: str
    plural: str
    namespaced: bool

    def path(self, name=None, namespace=None):
        parts = ["/apis" if "/" in self.api_version else "/api", self.api_version]
        if self.namespaced and namespace:
            parts += ["namespaces", namespace]
        return "/".join([*parts, self.plural, *([quote(name, safe="")] if name else [])])


class Client:
    def __init__(self, plane):
        self.plane = plane
        self.headers = [("Authorization", f"Bearer {plane.token}")]
        self._tls = ssl.create_default_context(cafile=plane.ca_file)
        self._idle = []
        self._resources = {}

    def request(self, method, path, body=None, *, query=None, headers=None):
        """The decoded answer; raises ApiError unless it is a success."""
        connection = self._reuse() or self.connect()
        try:
            response = self.send(connection, method, path, body, query=query, headers=headers)
            answer = response.read().decode()
        except BaseException:
            connection.close()
            raise
        self._idle.append(connection)
        if answer and "json" in response.getheader("Content-Type", ""):
            answer = json.loads(answer)
        if response.status >= 400:
            raise ApiError(f"{method} {path}", response.status, answer)
        return answer

    def connect(self, timeout=TIMEOUT):
        return http.client.HTTPSConnection(
            "127.0.0.1", self.plane.port, context=self._tls, timeout=timeout
        )

    def send(self, connection, method, path, body=None, *, query=None, headers=None):
        payload = b"" if body is None else json.dumps(body).encode()
        query = urlencode({k: v for k, v in (query or {}).items() if v is not None})
        content = "application/merge-patch+json" if method == "PATCH" else "application/json"
        headers = {
            "Content-Type": content,
            "Content-Length": len(payload),
            "User-Agent": "test-harness",
            **(headers or {}),
        }
        connection.putrequest(method, f"{path}?{query}" if query else path)
        for name, value in [*self.headers, *headers.items()]:
            connection.putheader(name, value)
        connection.endheaders(payload or None)
        return connection.getresponse()

    def resource(self, kind, api_version=None):
        if (kind, api_version) not in self._resources:
            self.discover()
        assert (kind, api_version) in self._resources, f"{api_version or ''} {kind} is not served"
        return self._resources[kind, api_version]

    def serves(self, kind):
        self.discover()
        return (kind, None) in self._resources

    def discover(self):
        found = {}
        for root in ("/api", "/apis"):
            for group in self.request("GET", root, headers={"Accept": DISCOVERY})["items"]:
                name = group["metadata"].get("name", "")
                for version in group["versions"]:
                    api_version = f"{name}/{version['version']}".lstrip("/")
                    for entry in version.get("resources", []):
                        kind = entry.get("responseKind", {}).get("kind")
                        namespaced = entry["scope"] == "Namespaced"
                        resource = Resource(api_version, kind, entry["resource"], namespaced)
                        for key in ((kind, None), (f"{kind}.{name}", None), (kind, api_version)):
                            found.setdefault(key, resource)
        self._resources.update(found)

    def close(self):
        while self._idle:
            self._idle.pop().close()

    def _reuse(self):
        while True:
            try:
                connection = self._idle.pop()
            except IndexError:
                return None
            # An idle connection is readable only when the server has closed it.
            if connection.sock and not select.select([connection.sock], [], [], 0)[0]:
                return connection
            connection.close()

"""A control plane to measure on, a bare client for it, and the meters. Linux only: reads /proc."""

import asyncio
import json
import os
import re
import ssl
import time
from collections import Counter
from contextlib import asynccontextmanager
from pathlib import Path

import aiohttp
import msgspec

from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.harness import eventually
from tests.harness.kinds import TEST_CRDS

AT_ONCE = 32
LONGEST_WAIT = 3600
METADATA = "application/json;as=PartialObjectMetadata;g=meta.k8s.io;v=v1"
MERGE_PATCH = "application/merge-patch+json"
POLICIES = "/apis/teardown.dev/v1alpha1/teardownpolicies"
_REQUESTS = re.compile(r"^apiserver_request_total\{(.*)\} (\S+)$", re.MULTILINE)
_LABEL = re.compile(r'(\w+)="([^"]*)"')
# The collector at its best: 32 workers, and no rate limit.
_COLLECTOR = (f"--concurrent-gc-syncs={AT_ONCE}", "--kube-api-qps=-1")
_ROOM = ("--min-request-timeout=3600",)


def shops(namespace):
    return f"/apis/example.com/v1/namespaces/{namespace}/shops"


def maps(namespace):
    return f"/api/v1/namespaces/{namespace}/configmaps"


async def each(work, items):
    """Runs `work` on every item, 32 at a time."""
    pending = iter(items)

    async def drain():
        for item in pending:
            await work(item)

    await asyncio.gather(*(drain() for _ in range(AT_ONCE)))


async def until(check, pause=0.1):
    async with asyncio.timeout(LONGEST_WAIT):
        while not await check():  # noqa: ASYNC110
            await asyncio.sleep(pause)


def wait_for(controller, check):
    """For a benchmark that uses the tests' `Controller`. It fails as soon as that has died."""

    def is_done():
        if complaint := controller.complaint():
            raise RuntimeError(complaint)
        return check()

    eventually(is_done, timeout=LONGEST_WAIT)


class Process:
    def __init__(self, pid):
        self._proc = Path(f"/proc/{pid}")

    def cpu(self):
        fields = (self._proc / "stat").read_text().rpartition(")")[2].split()
        return (int(fields[11]) + int(fields[12])) / os.sysconf("SC_CLK_TCK")

    def megabytes(self, field="VmRSS"):
        kilobytes = re.search(rf"{field}:\s+(\d+)", (self._proc / "status").read_text())[1]
        return round(int(kilobytes) * 1024 / 1e6, 1)

    def peak(self):
        return self.megabytes("VmHWM")

    def reset_peak(self):
        (self._proc / "clear_refs").write_text("5")

    def sockets(self):
        links = (os.path.realpath(fd) for fd in (self._proc / "fd").iterdir())
        return sum("socket:" in link for link in links)


class Rig:
    def __init__(self, plane, http):
        self.plane, self.http = plane, http
        self._namespaces = 0

    async def call(self, method, path, body=None, content_type="application/json"):
        data = None if body is None else msgspec.json.encode(body)
        async with self.http.request(
            method, path, data=data, headers={"Content-Type": content_type}
        ) as r:
            raw = await r.read()
            if r.status >= 300:
                raise RuntimeError(f"{method} {path}: {r.status} {raw[:300]}")
            return raw

    async def get(self, path):
        return json.loads(await self.call("GET", path))

    async def namespace(self):
        self._namespaces += 1
        name = f"bench-{self._namespaces}"
        await self.call("POST", "/api/v1/namespaces", {"metadata": {"name": name}})
        return name

    async def create_shop(self, namespace, name, spec=None, **metadata):
        body = {"apiVersion": "example.com/v1", "kind": "Shop", "spec": spec or {}}
        made = await self.call(
            "POST", shops(namespace), body | {"metadata": {"name": name, **metadata}}
        )
        return json.loads(made)["metadata"]["uid"]

    async def create_map(self, namespace, name, **metadata):
        await self.call("POST", maps(namespace), {"metadata": {"name": name, **metadata}})

    async def requests(self):
        """What the server has answered so far, by verb and resource, but for its own upkeep."""
        counts = Counter()
        for labels, value in _REQUESTS.findall((await self.call("GET", "/metrics")).decode()):
            series = dict(_LABEL.findall(labels))
            what = series["resource"] or series["subresource"]
            if what not in ("leases", "/metrics", "/readyz", "/healthz"):
                counts[series["verb"], what] += int(float(value))
        return counts

    @asynccontextmanager
    async def watching(self, path, wanted):
        """Yields a function that waits until `wanted` has been true of so many events' bytes."""
        seen = asyncio.Queue()

        async def read(version):
            """A server under load closes a watch that has fallen behind."""
            while True:
                url = f"{path}?watch=1&resourceVersion={version}&timeoutSeconds=3600"
                async with self.http.get(url, headers={"Accept": METADATA}) as response:
                    response.raise_for_status()
                    opened.set()
                    line = None
                    async for line in response.content:
                        if line.startswith(b'{"type":"ERROR"'):
                            raise RuntimeError(f"the measuring watch failed: {line}")
                        if wanted(line):
                            seen.put_nowait(time.monotonic())
                if line:
                    version = json.loads(line)["object"]["metadata"]["resourceVersion"]

        async def wait(count):
            moment = time.monotonic()
            async with asyncio.timeout(LONGEST_WAIT):
                for _ in range(count):
                    moment = await seen.get()
            return moment

        opened, listed = asyncio.Event(), await self.get(f"{path}?limit=1")
        async with asyncio.TaskGroup() as tasks:
            reader = tasks.create_task(read(listed["metadata"]["resourceVersion"]))
            await opened.wait()
            yield wait
            reader.cancel()

    def deletions(self, namespace):
        return self.watching(shops(namespace), lambda line: line.startswith(b'{"type":"DELETED"'))

    def guardings(self, namespace):
        return self.watching(shops(namespace), lambda line: b'"finalizers"' in line)


@asynccontextmanager
async def connected(plane, **session_options):
    async with aiohttp.ClientSession(
        plane.server,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=plane.ca_file)),
        headers={"Authorization": f"Bearer {plane.token}"},
        **session_options,
    ) as http:
        yield Rig(plane, http)


@asynccontextmanager
async def rig():
    with ControlPlane(
        crds=[*definitions(), *TEST_CRDS],
        manager_flags=_COLLECTOR,
        apiserver_flags=_ROOM,
        go_tuning={},
    ) as plane:
        async with connected(plane, timeout=aiohttp.ClientTimeout(), read_bufsize=1 << 20) as r:
            await asyncio.sleep(5)  # creating a custom resource is slowed while its CRD is this new
            async with asyncio.TaskGroup() as tasks:
                supervisor = tasks.create_task(_fail_when_one_dies(plane.group.processes))
                yield r
                supervisor.cancel()


async def _fail_when_one_dies(processes):
    while True:
        for each in processes.values():
            each.check()
        await asyncio.sleep(0.5)

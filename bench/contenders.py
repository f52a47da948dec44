"""Four ways to delete a Shop's ConfigMaps with it."""

import asyncio
import os
import re
import shutil
import sys
from pathlib import Path

from bench.rig import MERGE_PATCH, POLICIES, Process, each, maps, shops, until
from controller.sandbox.processes import on_free_port

ROOT = Path(__file__).parent.parent
PARTS = 5


class Contender:
    """As a context manager, it runs."""

    guards = False
    process = None

    def __init__(self, rig):
        self.rig = rig

    async def __aenter__(self):
        return self

    async def __aexit__(self, *_):
        pass

    async def stock(self, namespace, names, label="shop", **metadata):
        """Creates the Shops and their ConfigMaps, and returns when they may be deleted."""

        async def create(name):
            uid = await self.rig.create_shop(namespace, name, **self.shop_metadata(), **metadata)
            for part in range(PARTS):
                extra = self.map_metadata(name, uid)
                await self.rig.create_map(
                    namespace, f"{name}-{part}", labels={label: name}, **extra
                )

        async with self.rig.guardings(namespace) as guarded:
            await each(create, names)
            if self.guards:
                await guarded(len(names))

    def shop_metadata(self):
        return {}

    def map_metadata(self, name, uid):
        return {}

    async def delete(self, namespace, name):
        await self.rig.call("DELETE", f"{shops(namespace)}/{name}")


class Limit(Contender):
    """A client that knows every name, and sends only the deletes and the finalizer patch."""

    name = "limit"

    def shop_metadata(self):
        # Without the label, the next controller would tear these down from the server's history.
        return {"finalizers": ["example.com/limit"], "labels": {"policy": "other"}}

    async def guard(self, namespace, name):
        patch = {"metadata": {"finalizers": ["example.com/limit"]}}
        await self.rig.call("PATCH", f"{shops(namespace)}/{name}", patch, MERGE_PATCH)

    async def delete(self, namespace, name):
        await super().delete(namespace, name)
        for part in range(PARTS):
            await self.rig.call("DELETE", f"{maps(namespace)}/{name}-{part}")
        patch = {"metadata": {"finalizers": None}}
        await self.rig.call("PATCH", f"{shops(namespace)}/{name}", patch, MERGE_PATCH)


class MarkedLimit(Limit):
    """Shows how much of our gap to the limit is the server's price for what we store. As with us, a
    patch by a second field manager adds the finalizer and a label."""

    name = "limit with our marks"

    def shop_metadata(self):
        return {"labels": {"policy": "other"}}

    async def stock(self, namespace, names):
        await super().stock(namespace, names)
        await each(lambda name: self.guard(namespace, name), names)

    async def guard(self, namespace, name):
        marks = {"finalizers": ["example.com/limit"], "labels": {"example.com/deny-orphan": "true"}}
        path = f"{shops(namespace)}/{name}?fieldManager=limit"
        await self.rig.call("PATCH", path, {"metadata": marks}, MERGE_PATCH)


class Collector(Contender):
    name = "collector"

    async def __aenter__(self):
        self.process = Process(self.rig.plane.pids["kube-controller-manager"])
        return self

    def map_metadata(self, name, uid):
        owner = {"apiVersion": "example.com/v1", "kind": "Shop", "name": name, "uid": uid}
        return {"ownerReferences": [owner | {"blockOwnerDeletion": True}]}

    async def delete(self, namespace, name):
        await self.rig.call(
            "DELETE", f"{shops(namespace)}/{name}", {"propagationPolicy": "Foreground"}
        )


class Program(Contender):
    guards = True

    def spawn(self, command, env):
        self._child = self.rig.plane.group.spawn(
            self.name, command, {"PYTHONPATH": str(ROOT), **env}
        )
        self.process = Process(self._child.popen.pid)
        return self._child

    async def __aexit__(self, *_):
        self._child.check()
        self.rig.plane.group.processes.pop(self.name).kill()


class Kopf(Program):
    name = "kopf"

    async def __aenter__(self):
        plane = self.rig.plane
        operator = str(ROOT / "bench" / "kopf_operator.py")
        self.spawn(
            [sys.executable, "-m", "kopf", "run", "--standalone", "--quiet", "-A", operator],
            {
                "BENCH_SERVER": plane.server,
                "BENCH_TOKEN": plane.token,
                "BENCH_CA": str(plane.ca_file),
            },
        )
        return self


class Ours(Program):
    """With in-cluster credentials and every flag at its default."""

    name = "kube-teardown"

    async def __aenter__(self):
        plane = self.rig.plane
        account = plane.directory / "account"
        account.mkdir(exist_ok=True)
        (account / "token").write_text(plane.token)
        shutil.copy(plane.ca_file, account / "ca.crt")
        env = {
            "TEARDOWN_SERVICE_ACCOUNT_DIR": str(account),
            "KUBERNETES_SERVICE_HOST": "127.0.0.1",
            "KUBERNETES_SERVICE_PORT": str(plane.port),
            "KUBECONFIG": "",
            "HOME": str(account),
        }
        if not (await self.rig.get(POLICIES)).get("items"):
            await self.add_policy("shop")

        def launch(port):
            self._port = port
            program = [
                *os.environ.get("BENCH_WRAPPER", "").split(),
                sys.executable,
                "-m",
                "controller",
            ]
            self.spawn([*program, "run", f"--metrics-bind-address=127.0.0.1:{port}"], env)

        on_free_port(launch)
        return self

    async def add_policy(self, label):
        """Governs the Shops labelled `policy: other` if `label` is `other`, and else the rest."""
        selection = {"matchLabels": {label: "${subject.metadata.name}"}}
        objects = [{"apiVersion": "v1", "kind": "ConfigMap", "labelSelector": selection}]
        which = {
            "key": "policy",
            "operator": "In" if label == "other" else "NotIn",
            "values": ["other"],
        }
        subject = {
            "apiVersion": "example.com/v1",
            "kind": "Shop",
            "labelSelector": {"matchExpressions": [which]},
        }
        spec = {"subject": subject, "steps": [{"name": "maps", "delete": {"objects": objects}}]}
        head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
        await self.rig.call("POST", POLICIES, head | {"metadata": {"name": label}, "spec": spec})

    async def metric(self, pattern):
        """The sum of the series whose name and labels match."""
        reader, writer = await asyncio.open_connection("127.0.0.1", self._port)
        writer.write(b"GET /metrics HTTP/1.0\r\n\r\n")
        text = (await reader.read()).decode()
        writer.close()
        return sum(map(float, re.findall(rf"^(?:{pattern})\S* (\S+)$", text, re.MULTILINE)))

    async def settled(self, guarded):
        async def check():
            try:
                counted = await self.metric('teardown_subjects.*state="guarded"')
                return counted == guarded and not await self.metric("workqueue_depth")
            except OSError:
                return False

        await until(check, pause=0.5)

"""Policies and faults that the tests of why, delete, approve, release and uninstall share."""

import os
import signal
import socket
import threading
from contextlib import contextmanager

from tests.harness import ApiError, eventually
from tests.harness.processes import start
from tests.harness.waiting import TIMEOUT

SHOP = {"apiVersion": "example.com/v1", "kind": "Shop"}
OTHER = "example.com/backup"
USED_BY_ORDERS = [
    {"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.shop"}
]
DATABASES = {
    "apiVersion": "example.com/v1",
    "kind": "Database",
    "labelSelector": {"matchLabels": {"shop": "${subject.metadata.name}"}},
}
DELETE_DATABASES = {"name": "databases", "delete": {"objects": [DATABASES]}}


def shops(**spec):
    return {"subject": SHOP, "steps": [DELETE_DATABASES], **spec}


def shop_with_database(api, name="a", kind="Shop", **database):
    shop = api.guarded(api.create(kind, name))
    return shop, api.create("Database", f"{name}-db", labels={"shop": name}, **database)


def request(api, subject):
    api.annotate(subject, {"teardown.dev/requested": subject["metadata"]["uid"]})


def closed_port_url():
    with socket.socket() as listener:
        listener.bind(("127.0.0.1", 0))
        return f"https://127.0.0.1:{listener.getsockname()[1]}/hook"


def empty_service(api):
    api.create("Service", "hook", spec={"ports": [{"port": 443}], "clusterIP": "None"})
    return {"service": {"namespace": api.namespace, "name": "hook"}}


def dead_webhook(api, obj, operation, client_config=None):
    """Returns once it fails that operation on `obj`."""
    rule = {"apiGroups": ["example.com"], "apiVersions": ["*"], "operations": [operation]}
    hook = {
        "name": "checks.example.com",
        "clientConfig": client_config or {"url": closed_port_url()},
        "rules": [rule | {"resources": [f"{obj['kind'].lower()}s"]}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 2,
    }
    made = api.create("ValidatingWebhookConfiguration", "checks", webhooks=[hook])
    refused(api, obj, "failed calling webhook", operation)
    return made


def refused(api, obj, words, operation="DELETE"):
    def check():
        try:
            if operation == "DELETE":
                api.delete(obj, dryRun=["All"])
            elif operation == "CREATE":
                probe = {**obj, "metadata": {"generateName": "probe-"}}
                api.request(
                    "POST", api.path(obj).rpartition("/")[0], probe, query={"dryRun": "All"}
                )
            else:
                api.request("PATCH", api.path(obj), {"metadata": {}}, query={"dryRun": "All"})
        except ApiError as error:
            return words in error.message
        return False

    eventually(check, f"a {operation} to be refused with {words!r}")


@contextmanager
def dead_api_service(api):
    spec = {"group": "metrics.example.com", "version": "v1", "insecureSkipTLSVerify": True}
    spec |= {"groupPriorityMinimum": 100, "versionPriority": 100, **empty_service(api)}
    made = api.create("APIService", "v1.metrics.example.com", spec=spec)
    accept = "application/json;g=apidiscovery.k8s.io;v=v2;as=APIGroupDiscoveryList"

    def discovery():
        return str(api.request("GET", "/apis", headers={"Accept": accept}))

    eventually(lambda: "Stale" in discovery(), "discovery to turn stale")
    yield made
    if api.exists(made):
        api.delete(made)
    eventually(lambda: "Stale" not in discovery(), "discovery to recover")


class Running:
    """A command that the test watches, answers or interrupts while it runs."""

    def __init__(self, api, *args, kubeconfig=None, fork=True):
        env = {"KUBECONFIG": kubeconfig or api.plane.kubeconfig}
        # A shell starts a background job with SIGINT ignored, and a child would inherit that.
        if signal.getsignal(signal.SIGINT) == signal.SIG_IGN:
            signal.signal(signal.SIGINT, signal.default_int_handler)
        (stdin, self._answers), (self._printed, output) = os.pipe(), os.pipe()
        self.process = start(api.plane, *args, stdin=stdin, output=output, env=env, fork=fork)
        os.close(stdin)
        os.close(output)
        self._output = b""
        self._reader = threading.Thread(target=self._read)
        self._reader.start()

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.process.kill()
        self._reader.join()
        self.process.wait()
        os.close(self._answers)
        os.close(self._printed)

    @property
    def output(self):
        return self._output.decode(errors="replace")

    def says(self, words):
        def check():
            assert words in self.output, self.output
            return True

        eventually(check, f"the command to say {words!r}")

    def answer(self, line):
        os.write(self._answers, f"{line}\n".encode())

    def ends(self):
        code = self.process.wait(TIMEOUT)
        self._reader.join()
        assert "Traceback" not in self.output, self.output
        return code

    def _read(self):
        while chunk := os.read(self._printed, 65536):
            self._output += chunk

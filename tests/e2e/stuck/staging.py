"""Pieces of the waits that the tests of `why` and `fix` stage."""

import json
import re
import shlex
import ssl
import threading
from base64 import b64encode
from concurrent.futures import ThreadPoolExecutor
from contextlib import contextmanager
from http.server import BaseHTTPRequestHandler, ThreadingHTTPServer

from tests.harness import eventually
from tests.harness.access import RBAC
from tests.harness.objects import BULK_THREADS
from tests.support.staging import OTHER, SHOP, USED_BY_ORDERS, closed_port_url, shops

CONTAINERS = [{"name": "main", "image": "none"}]


def target(obj):
    """The words that name an object on the command line."""
    metadata = obj["metadata"]
    where = ("-n", metadata["namespace"]) if "namespace" in metadata else ()
    group = obj["apiVersion"].rpartition("/")[0]
    return f"{obj['kind']}.{group}".rstrip("."), metadata["name"], *where


def printed_commands(output):
    lines = [line for line in output.splitlines() if line.startswith(("Next:", "Then:"))]
    return [shlex.split(found) for line in lines for found in re.findall("`(.+?)`", line)]


def held_by(api, kind, name, finalizer=OTHER, manager="manager", **fields):
    """A terminating object, whose finalizer `manager` has added."""
    made = api.create(kind, name, **fields)
    patch = {"metadata": {"finalizers": [*made["metadata"].get("finalizers", ()), finalizer]}}
    api.request("PATCH", api.path(made), patch, query={"fieldManager": manager})
    api.delete(made)
    return made


def record(api, shop, reason, message, **step):
    """The record of a Shop under policy `test`, with no typed cause, as older ones are."""
    subject = {key: shop["metadata"][key] for key in ("name", "namespace", "uid")}
    spec = {"policy": "test", "subject": subject | SHOP, "steps": shops()["steps"]}
    said = {"reason": reason, "message": message}
    steps = [{"name": "databases", "state": "Blocked", "remaining": 0, **said, **step}]
    status = {"phase": "Blocked", "steps": steps, **said}
    return api.create("Teardown", f"test.{subject['uid']}", spec=spec, status=status)


def stuck_subjects(api, subjects, namespaces):
    """Shops that a stopped controller holds. Every second one has a record, which waits for a
    Database with a foreign finalizer. Returns how many objects are stuck."""
    api.policy(shops(inUseBy=USED_BY_ORDERS), wait=False)
    places = [api.new_namespace() for _ in range(namespaces)]

    def stage(number):
        name, namespace = f"s{number}", places[number % namespaces]
        shop = api.create("Shop", name, namespace=namespace, finalizers=["teardown.dev/test"])
        api.delete(shop)
        if number % 2:
            api.delete(api.create("Database", name, namespace=namespace, finalizers=[OTHER]))
            awaited = [SHOP | {"kind": "Database", "name": name, "namespace": namespace}]
            record(api, shop, "WaitingForObjects", "waiting", remaining=1, objects=awaited)

    with ThreadPoolExecutor(BULK_THREADS) as pool:
        list(pool.map(stage, range(subjects)))
    return subjects + subjects // 2


def deployment(api, name, replicas=1, namespace=None, **pod):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS, **pod}}
    spec = {"replicas": replicas, "selector": {"matchLabels": labels}, "template": template}
    return api.create("Deployment", name, namespace=namespace, spec=spec)


def operator(api, name, *rules, replicas=1, ready=False, **pod):
    """A Deployment whose account has these rights. The test plays the kubelet."""
    api.create("ServiceAccount", name)
    if rules:
        api.create("ClusterRole", name, rules=list(rules))
        role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
        account = {"kind": "ServiceAccount", "name": name, "namespace": api.namespace}
        api.create("ClusterRoleBinding", name, roleRef=role, subjects=[account])
    made = deployment(api, name, replicas, serviceAccountName=name, **pod)
    if ready:
        (replica,) = eventually(lambda: api.list("Pod", labels={"app": name}))
        conditions = [{"type": "Ready", "status": "True"}]
        api.patch_status(replica, {"phase": "Running", "conditions": conditions})
        api.until(made, lambda live: live["status"].get("readyReplicas"))
    return made


def claim(api, name="data", **fields):
    spec = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    return api.create("PersistentVolumeClaim", name, spec=spec, **fields)


def mounting(claim_name):
    """The fields of a Pod's spec that make it hold a claim."""
    volume = {"name": "data", "persistentVolumeClaim": {"claimName": claim_name}}
    return {"nodeName": "worker", "volumes": [volume], "terminationGracePeriodSeconds": 0}


def webhook(api, operations, resources, client_config=None, sort="Validating", **fields):
    rule = {"apiGroups": ["*"], "apiVersions": ["*"]}
    hook = {
        "name": "checks.example.com",
        "clientConfig": client_config or {"url": closed_port_url()},
        "rules": [rule | {"operations": operations.split(), "resources": resources.split()}],
        "sideEffects": "None",
        "admissionReviewVersions": ["v1"],
        "timeoutSeconds": 10,
        **fields,
    }
    return api.create(f"{sort}WebhookConfiguration", "checks", webhooks=[hook])


def denying_server(plane, message):
    return _webhook_server(plane, {"allowed": False, "status": {"message": message}})


def patching_server(plane, *operations):
    patch = b64encode(json.dumps(operations).encode()).decode()
    return _webhook_server(plane, {"allowed": True, "patchType": "JSONPatch", "patch": patch})


@contextmanager
def _webhook_server(plane, response):
    """Yields the clientConfig of a working webhook that gives every request this response."""

    class Answer(BaseHTTPRequestHandler):
        def do_POST(self):
            review = json.loads(self.rfile.read(int(self.headers["Content-Length"])))
            uid = review.pop("request")["uid"]
            review["response"] = {"uid": uid, **response}
            self.send_response(200)
            self.send_header("Content-Type", "application/json")
            self.end_headers()
            self.wfile.write(json.dumps(review).encode())

        def log_message(self, *_):
            pass

    tls = ssl.create_default_context(ssl.Purpose.CLIENT_AUTH)
    tls.load_cert_chain(plane.cert_file, plane.key_file)
    with ThreadingHTTPServer(("127.0.0.1", 0), Answer) as server:
        server.socket = tls.wrap_socket(server.socket, server_side=True)
        threading.Thread(target=server.serve_forever, args=(0.05,), daemon=True).start()
        bundle = b64encode(plane.ca_file.read_bytes()).decode()
        try:
            yield {"url": f"https://127.0.0.1:{server.server_port}/", "caBundle": bundle}
        finally:
            server.shutdown()

"""Small charts, and the real `helm` to install them with."""

import base64
import gzip
import json

import yaml

from controller.sandbox import binaries
from tests.harness import eventually
from tests.harness.kinds import definition
from tests.harness.objects import unique
from tests.harness.processes import run
from tests.production.tools import program
from tests.support.props import CONTAINERS

HELM_4 = "kubernetes-helm", "4.2.0"
PASSWORD = "hunter2-from-the-values"
RECORD = "sh.helm.release.v1.shop.v1"
KEEP = {"helm.sh/resource-policy": "keep"}


def manifest(kind, name, api_version="v1", *, annotations=None, namespace=None, **fields):
    metadata = {"name": name, "annotations": annotations, "namespace": namespace}
    metadata = {key: value for key, value in metadata.items() if value}
    return {"apiVersion": api_version, "kind": kind, "metadata": metadata, **fields}


def config_map(name, **options):
    return manifest("ConfigMap", name, data={"password": "{{ .Values.password }}"}, **options)


def deployment(name):
    labels = {"app": name}
    template = {"metadata": {"labels": labels}, "spec": {"containers": CONTAINERS}}
    spec = {"selector": {"matchLabels": labels}, "template": template}
    return manifest("Deployment", name, "apps/v1", spec=spec)


def stateful_set(name):
    claim = {"accessModes": ["ReadWriteOnce"], "resources": {"requests": {"storage": "1Gi"}}}
    spec = deployment(name)["spec"] | {
        "replicas": 2,
        "serviceName": name,
        "podManagementPolicy": "Parallel",
        "volumeClaimTemplates": [{"metadata": {"name": "data"}, "spec": claim}],
    }
    return manifest("StatefulSet", name, "apps/v1", spec=spec)


def rewrite_record(api, change, *, namespace=None, to=None):
    """Edits the first revision of `shop`. With `to`, the record moves to that namespace."""
    record = api.get("Secret", RECORD, namespace=namespace)
    packed = base64.b64decode(base64.b64decode(record["data"]["release"]))
    release = json.loads(gzip.decompress(packed))
    change(release)
    stored = base64.b64encode(gzip.compress(json.dumps(release).encode())).decode()
    api.delete(record)
    api.create(
        "Secret",
        RECORD,
        namespace=to or record["metadata"]["namespace"],
        labels=record["metadata"]["labels"],
        type=record["type"],
        stringData={"release": stored},
    )


def hook(event, weight=0, policy=None):
    annotations = {"helm.sh/hook": event, "helm.sh/hook-weight": str(weight)}
    return annotations | ({"helm.sh/hook-delete-policy": policy} if policy else {})


def job(name, annotations):
    spec = {"template": {"spec": {"containers": CONTAINERS, "restartPolicy": "Never"}}}
    return manifest("Job", name, "batch/v1", annotations=annotations, spec=spec)


def end_job(api, name, *, succeeded=True):
    """Plays the kubelet for the Job's Pod."""
    uid = api.until("Job", name, bool)["metadata"]["uid"]
    if not succeeded:
        api.patch("Job", name, {"spec": {"activeDeadlineSeconds": 1}})
        return
    (pod,) = eventually(lambda: api.list("Pod", labels={"controller-uid": uid}))
    api.patch_status(pod, {"phase": "Succeeded"})


def new_crd(kind="Widget"):
    """In a group of its own, so that no other test has seen or will see its kind."""
    return definition(kind, group=f"{unique('helm')}.example.com")


class Helm:
    def __init__(self, api, directory, major=3):
        self.api, self._directory = api, directory
        self._program = program("helm") if major == 3 else binaries.tool(*HELM_4, "helm") / "helm"

    def run(self, *words, env=None):
        homes = {f"HELM_{each}_HOME": self._directory for each in ("CACHE", "CONFIG", "DATA")}
        return run([self._program], self.api.plane, *words, env=homes | (env or {}))

    def __call__(self, *args, namespace=None, env=None, fails=False):
        result = self.run(*args, "--namespace", namespace or self.api.namespace, env=env)
        assert bool(result.returncode) == fails, result.stdout + result.stderr
        return result.stdout

    def install(self, name, *templates, crds=(), subchart_crds=(), password=PASSWORD, **options):
        """Installs the release, or upgrades it."""
        chart = self._directory / unique("chart")
        files = {
            "Chart.yaml": [{"apiVersion": "v2", "name": "shop", "version": "1.0.0"}],
            "templates/all.yaml": templates,
            **({"crds/all.yaml": crds} if crds else {}),
        }
        if subchart_crds:
            files["charts/db/Chart.yaml"] = [{"apiVersion": "v2", "name": "db", "version": "1.0.0"}]
            files["charts/db/crds/all.yaml"] = subchart_crds
        for path, documents in files.items():
            (chart / path).parent.mkdir(parents=True, exist_ok=True)
            (chart / path).write_text(yaml.safe_dump_all(documents))
        self("upgrade", "--install", name, chart, f"--set=password={password}", **options)
        self.api.made += [self.api.get(each) for each in (*crds, *subchart_crds)]

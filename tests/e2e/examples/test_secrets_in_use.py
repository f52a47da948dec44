"""manifests/examples/secrets-in-use.yaml: no Pod loses a Secret or ConfigMap that opted in."""

import yaml

from controller.graph.builtin_references import referrer_kinds
from controller.kube.objects import GroupKind
from tests.e2e.examples.scenes.secrets_in_use import PROTECT, stage
from tests.e2e.in_use.shops import labelled, refusal
from tests.harness.kinds import ROOT

POLICY = {"Secret": "secrets-in-use", "ConfigMap": "configmaps-in-use"}
CONTAINERS = ("containers", "initContainers", "ephemeralContainers")
# The volume sources with a `secretRef`, and what else each requires.
MOUNTED_WITH_A_SECRET = {
    "cephfs": {"monitors": ["ceph"]},
    "cinder": {"volumeID": "id"},
    "flexVolume": {"driver": "example.com/flex"},
    "iscsi": {"targetPortal": "portal", "iqn": "iqn.2001-04.com.example:disk", "lun": 0},
    "rbd": {"monitors": ["ceph"], "image": "disk"},
    "scaleIO": {"gateway": "gateway", "system": "system", "volumeName": "disk"},
    "storageos": {"volumeName": "disk"},
}


def pod_that_uses_everything():
    """Its spec, and for each kind the names that it uses: one for each way."""
    used = {"Secret": [], "ConfigMap": []}

    def secret(way):
        used["Secret"].append(way.lower())
        return way.lower()

    def config(way):
        used["ConfigMap"].append(way.lower())
        return way.lower()

    projected = [
        {"secret": {"name": secret("projected")}},
        {"configMap": {"name": config("projected")}},
        {"downwardAPI": {}},
    ]
    sources = [
        {"emptyDir": {}},
        {"secret": {"secretName": secret("volume")}},
        {"configMap": {"name": config("volume")}},
        {"projected": {"sources": projected}},
        {"projected": {}},
        {"csi": {"driver": "example.com", "nodePublishSecretRef": {"name": secret("csi")}}},
        {"azureFile": {"shareName": "share", "secretName": secret("azureFile")}},
        *(
            {source: {**fields, "secretRef": {"name": secret(source)}}}
            for source, fields in MOUNTED_WITH_A_SECRET.items()
        ),
    ]
    spec = {
        "imagePullSecrets": [{"name": secret("pull")}, {}],
        "volumes": [{"name": f"v{n}", **source} for n, source in enumerate(sources)],
    }
    for group in CONTAINERS:
        values = [
            {"secretKeyRef": {"name": secret(f"{group}-env"), "key": "k"}},
            {"configMapKeyRef": {"name": config(f"{group}-env"), "key": "k"}},
            {"fieldRef": {"fieldPath": "metadata.name"}},
        ]
        env = [{"name": f"V{n}", "valueFrom": value} for n, value in enumerate(values)]
        whole = [
            {"secretRef": {"name": secret(f"{group}-from")}},
            {"configMapRef": {"name": config(f"{group}-from"), "optional": True}},
        ]
        container = {"name": group.lower(), "image": "none", "envFrom": whole}
        spec[group] = [{**container, "env": [*env, {"name": "PLAIN", "value": "text"}]}]
    return spec, used


def test_it_lists_every_kind_that_can_refer_to_one():
    text = (ROOT / "manifests/examples/secrets-in-use.yaml").read_text()
    specs = {each["metadata"]["name"]: each.get("spec") for each in yaml.safe_load_all(text)}
    for kind, policy in POLICY.items():
        listed = {GroupKind.of(e["apiVersion"], e["kind"]) for e in specs[policy]["inUseBy"]}
        assert listed == set(referrer_kinds(GroupKind("", kind)))


def test_every_way_of_using_one_protects_it(api, controller):
    api.example("secrets-in-use.yaml")
    spec, used = pod_that_uses_everything()
    protected = [each for k in used for each in api.create_many(k, used[k], labels=PROTECT)]
    same_name = api.create("ConfigMap", "pull", labels=PROTECT)
    next_door = api.create("Secret", "pull", labels=PROTECT, namespace=api.new_namespace())
    debuggers = {"ephemeralContainers": spec.pop("ephemeralContainers")}
    pod = api.create("Pod", "everything", spec=spec)
    api.request("PATCH", f"{api.path(pod)}/ephemeralcontainers", {"spec": debuggers})

    for each in protected:
        labelled(api, each, POLICY[each["kind"]])
        assert "teardown why" in refusal(api, each)
    for unused in (same_name, next_door):
        api.delete(api.guarded(unused))
        api.gone(unused)

    api.delete(pod)
    for each in protected:
        api.delete(labelled(api, each, POLICY[each["kind"]], present=False))
    for each in protected:
        api.gone(each)


def test_opting_out_or_deleting_the_namespace_ends_the_protection(api, controller):
    api.example("secrets-in-use.yaml")
    secret, settings, _ = stage(api).stays
    labelled(api, secret, POLICY["Secret"])
    labelled(api, settings, POLICY["ConfigMap"])

    api.label(settings, dict.fromkeys(PROTECT))
    api.delete(api.unguarded(settings))
    assert not api.exists(settings)

    api.delete("Namespace", api.namespace)
    api.gone("Namespace", api.namespace)
    assert "value-of-" not in controller.logs

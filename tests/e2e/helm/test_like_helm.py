"""Command lines of `helm uninstall`, run through Helm 4 and through `teardown delete --helm`.

Each tool gets a release of its own. The same objects must go, and both must succeed or both fail.
"""

import base64
import re
import shlex
from pathlib import Path

import pytest
import yaml

from controller.cli.main import main
from tests.harness import eventually, rule
from tests.support.charts import KEEP, Helm, config_map, deployment, hook

CONFIG_MAPS = {"HELM_DRIVER": "configmap"}
EVERYTHING = rule("*", "*", "*")
TWICE = "pre-install,pre-delete"


def plain(helm, namespace):
    helm.install("shop", config_map("a"), config_map("b", annotations=KEEP), namespace=namespace)


def in_both_drivers(helm, namespace):
    plain(helm, namespace)
    helm.install("shop", config_map("c"), namespace=namespace, env=CONFIG_MAPS)


def upgraded(helm, namespace):
    plain(helm, namespace)
    helm.install("shop", config_map("c"), namespace=namespace)


def uninstalled(helm, namespace):
    plain(helm, namespace)
    helm("uninstall", "shop", "--keep-history", namespace=namespace)


def with_hooks(helm, namespace):
    hooks = [
        config_map("kept", annotations=hook(TWICE) | KEEP),
        config_map("on-failure", annotations=hook(TWICE, policy="hook-failed")),
        config_map("brief", annotations=hook("pre-delete", policy="hook-succeeded")),
        config_map("after", annotations=hook("post-delete")),
    ]
    helm.install("shop", config_map("a"), *hooks, namespace=namespace)


def with_a_list(helm, namespace):
    items = [{"metadata": {"name": "a"}}, {"metadata": {"name": "b"}}]
    helm.install(
        "shop", {"apiVersion": "v1", "kind": "ConfigMapList", "items": items}, namespace=namespace
    )


def with_a_workload(helm, namespace):
    helm.install("shop", deployment("web"), namespace=namespace)
    eventually(lambda: helm.api.names("Pod", namespace))


# {ns} is the release's namespace. The current context has none; the context `there` has that one.
LINES = [
    (upgraded, "shop -n {ns}", True),
    (plain, "shop", False),
    (plain, "other --namespace={ns}", False),
    (plain, "other -n {ns} --ignore-not-found", True),
    (plain, "Not_A_Name -n {ns}", False),
    (plain, "shop -n {ns} --dry-run", True),
    (upgraded, "shop -n {ns} --keep-history --description 'On leave'", True),
    (uninstalled, "shop -n {ns}", True),
    (uninstalled, "shop -n {ns} --keep-history", False),
    (with_hooks, "shop -n {ns} --wait --timeout 1m30s", True),
    (with_hooks, "shop -n {ns} --no-hooks --wait=legacy", True),
    (with_a_list, "shop -n {ns}", True),
    (with_a_workload, "shop -n {ns} --cascade orphan --wait", True),
    (with_a_workload, "shop -n {ns} --cascade=foreground --wait", True),
    (plain, "shop -n {ns} --cascade=sideways", False),
    (plain, "HELM_NAMESPACE={ns} shop", True),
    (plain, "HELM_NAMESPACE=default shop -n {ns}", True),
    (plain, "HELM_KUBECONTEXT=there shop", True),
    (plain, "HELM_KUBECONTEXT=absent shop --kube-context there", True),
    (in_both_drivers, "HELM_DRIVER=configmaps shop -n {ns}", True),
    (plain, "HELM_DRIVER=configmap shop -n {ns}", False),
    (plain, "HELM_DRIVER=memory shop -n {ns}", False),
    (plain, "HELM_KUBEASUSER=nobody shop -n {ns}", False),
    (plain, "HELM_KUBEASGROUPS=a,system:masters shop -n {ns} --kube-as-user nobody", True),
    (plain, "HELM_KUBEAPISERVER={server} HELM_KUBETOKEN={token} HELM_KUBECAFILE={ca} shop "
            "--kube-context bare", True),
    (plain, "shop --kube-context bare --kube-apiserver {server} --kube-token {token} "
            "--kube-insecure-skip-tls-verify", True),
    (plain, "HELM_KUBETLS_SERVER_NAME=wrong.example.com shop -n {ns}", False),
]  # fmt: skip


def kubeconfig(api, directory, namespace):
    """Its path, and what the context `bare` lacks."""
    config = yaml.safe_load(Path(api.plane.kubeconfig).read_text())
    context, cluster = config["contexts"][0]["context"], config["clusters"][0]["cluster"]
    config["clusters"].append({"name": "bare", "cluster": {}})
    config["contexts"] += [
        {"name": "there", "context": context | {"namespace": namespace}},
        {"name": "bare", "context": {"cluster": "bare", "namespace": namespace}},
    ]
    path, authority = directory / namespace, directory / "ca.crt"
    path.write_text(yaml.safe_dump(config))
    authority.write_bytes(base64.b64decode(cluster["certificate-authority-data"]))
    return path, {"server": cluster["server"], "ca": authority}


def left_in(api, namespace):
    # Helm returns while a Deployment that goes in the foreground is still terminating.
    eventually(lambda: "deletionTimestamp" not in str(api.list("Deployment", namespace)))
    return sorted(
        (kind, meta.get("generateName", meta["name"]), meta.get("labels", {}).get("status", ""))
        for kind in ("ConfigMap", "Secret", "Deployment", "ReplicaSet", "Pod")
        for meta in (each["metadata"] for each in api.list(kind, namespace))
        if meta["name"] != "kube-root-ca.crt"
    )


@pytest.mark.parametrize(("install", "line", "succeeds"), LINES, ids=[line[1] for line in LINES])
def test_the_same_objects_go(api, teardown, tmp_path, install, line, succeeds):
    helm, left = Helm(api, tmp_path, 4), []
    token = "{token}" in line and api.service_account("admin", [EVERYTHING]).token
    tools = (helm.run, ["uninstall"]), (teardown, ["delete", "--yes", "--helm"])
    for tool, start in tools:
        namespace = api.new_namespace()
        install(helm, namespace)
        path, lacking = kubeconfig(api, tmp_path, namespace)
        words = shlex.split(line.format(ns=namespace, token=token, **lacking))
        env = dict(word.split("=", 1) for word in words if word.startswith("HELM_"))
        result = tool(*start, *words[len(env) :], env=env | {"KUBECONFIG": path})
        assert (result.returncode == 0) == succeeds, f"{start[0]}: {result.stderr}"
        left.append(left_in(api, namespace))
    assert left[1] == left[0]


@pytest.mark.parametrize("major", [3, 4])
def test_every_flag_of_helm_is_known(api, tmp_path, major):
    lines = Helm(api, tmp_path, major)("uninstall", "--help").partition("\nFlags:")[2].splitlines()
    theirs = {flag for line in lines for flag in re.findall(r"^ +(?:-\w, )?(--[\w-]+)", line)}
    ours = {flag for each in main.get_command(None, "delete").params for flag in each.opts}

    assert len(theirs) > 20
    assert theirs - ours == {"--help"}

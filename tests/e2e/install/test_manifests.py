"""The three ways of installing give the same objects, and those objects are fit to run."""

import json
import shutil
import subprocess

import pytest
import yaml

from controller import __version__
from controller.engine.crds import definitions
from controller.engine.install_files import manifests_dir
from controller.sandbox import binaries
from tests.harness import ApiError
from tests.harness.api import EXAMPLES
from tests.harness.processes import TEARDOWN, output_of
from tests.production import shops
from tests.production.tools import output, program

pytestmark = pytest.mark.server

MANIFESTS = manifests_dir()


def objects(text):
    docs = [doc for doc in yaml.load_all(text, yaml.CSafeLoader) if doc]
    for doc in docs:
        if doc["metadata"].get("annotations") == {"helm.sh/resource-policy": "keep"}:
            del doc["metadata"]["annotations"]
    return {(doc["kind"], doc["metadata"]["name"]): doc for doc in docs}


def printed(*flags):
    return objects(output_of("manifests", *flags))


def kustomized(directory):
    return objects(output(binaries.locate().kubectl, "kustomize", directory))


def helm_template(*flags):
    return [program("helm"), "template", "r", MANIFESTS, "--kube-version=1.30.0", *flags]


def charted(*flags):
    return objects(output(*helm_template(*flags)))


@pytest.fixture(scope="module")
def install():
    return printed()


def test_the_checked_in_crds_are_those_of_the_api_types():
    stored = list(yaml.safe_load_all((MANIFESTS / "crds.yaml").read_text()))
    assert stored == definitions(), "run `make manifests`"
    assert list(printed("--crds").values()) == stored


def test_kustomize_and_the_command_agree(install):
    assert kustomized(MANIFESTS) == install


@pytest.mark.parametrize("namespace", ["kube-teardown", "123"])
def test_the_chart_and_the_command_agree(namespace):
    image = "registry.example.com:5000/teardown@sha256:" + "0" * 64
    command = printed("--namespace", namespace, "--image", image, "--no-create-namespace")
    assert charted("--namespace", namespace, "--set", f"image={image}") == command
    assert {doc["metadata"].get("namespace") for doc in command.values()} == {None, namespace}
    assert command["ClusterRoleBinding", "kube-teardown"]["subjects"][0]["namespace"] == namespace
    pod = command["Deployment", "kube-teardown"]["spec"]["template"]["spec"]
    assert pod["containers"][0]["image"] == image


def test_the_chart_and_kustomize_agree_on_monitoring():
    chart = charted("--namespace=kube-teardown", "--set=monitoring.enabled=true")
    monitoring = kustomized(MANIFESTS / "monitoring")
    assert {kind for kind, _ in monitoring} == {"ServiceMonitor", "PrometheusRule", "ConfigMap"}
    assert {key: chart[key] for key in monitoring} == monitoring


def test_each_shard_of_the_chart_has_its_own_pods_and_takes_the_values():
    values = ["policySelector=!shard", "shards.a=shard=a", "args={--workers=4}", "replicas=3"]
    values += ["resources.limits.memory=2Gi", "podSpec.priorityClassName=high"]
    chart = charted(*(f"--set={value}" for value in values))
    for name, selector in {"kube-teardown": "!shard", "kube-teardown-a": "shard=a"}.items():
        deployment = chart["Deployment", name]["spec"]
        pod = deployment["template"]["spec"]
        (container,) = pod["containers"]
        assert container["args"][2:] == ["--workers=4", f"--policy-selector={selector}"]
        assert container["resources"]["limits"] == {"memory": "2Gi"}
        assert (deployment["replicas"], pod["priorityClassName"]) == (3, "high")
        own = {"teardown.dev/deployment": name}
        assert own.items() <= deployment["template"]["metadata"]["labels"].items()
        assert chart["Service", name]["spec"]["selector"] == own
        assert chart["PodDisruptionBudget", name]["spec"]["selector"]["matchLabels"] == own


def test_the_chart_works_as_a_subchart_and_takes_pod_metadata(tmp_path):
    shutil.copytree(MANIFESTS, tmp_path / "charts" / "kube-teardown")
    child = {"name": "kube-teardown", "version": __version__, "condition": "kube-teardown.enabled"}
    parent = {"apiVersion": "v2", "name": "platform", "version": "1.0.0", "dependencies": [child]}
    (tmp_path / "Chart.yaml").write_text(yaml.dump(parent))
    labels = {"team": "platform", "teardown.dev/deployment": "would-break-the-selector"}
    values = {"enabled": True, "podLabels": labels, "podAnnotations": {"scrape": "true"}}
    (tmp_path / "values.yaml").write_text(yaml.dump({"kube-teardown": values}))
    template = [program("helm"), "template", "r", tmp_path, "--kube-version=1.30.0"]

    deployment = objects(output(*template))["Deployment", "kube-teardown"]["spec"]

    metadata = deployment["template"]["metadata"]
    assert metadata["annotations"] == {"scrape": "true"}
    assert metadata["labels"]["team"] == "platform"
    assert deployment["selector"]["matchLabels"].items() <= metadata["labels"].items()
    assert not objects(output(*template, "--set=kube-teardown.enabled=false"))


@pytest.mark.parametrize("name", ["shops", "view"])
def test_the_chart_gives_a_policy_the_role_that_rbac_prints(name, install):
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
    policy = head | {"metadata": {"name": name, "labels": {"shard": "a"}}, "spec": shops.spec()}
    (role,) = objects(output_of("rbac", "-f", "-", stdin=yaml.dump(policy))).values()
    value = {"spec": policy["spec"], "labels": {"shard": "a"}, "rules": role["rules"][:-1]}

    chart = charted(
        f"--set-json=policies.{name}={json.dumps(value)}",
        f"--set-file=policies.olm={EXAMPLES / 'olm.yaml'}",
    )

    expected = objects(yaml.dump_all([policy, role])) | objects((EXAMPLES / "olm.yaml").read_text())
    assert {key: doc for key, doc in chart.items() if key not in install} == expected


def test_a_blank_in_a_policy_of_the_chart_reaches_the_server():
    """Were Helm to drop it, the selection would widen, and the server could not refuse it."""
    spec = {
        "subject": {"labelSelector": {"matchLabels": {"tier": "db", "app": None}}, "when": None}
    }
    values = yaml.dump({"policies": {"shops": {"spec": spec}}})
    chart = objects(output(*helm_template("--values=-"), input=values))
    assert chart["TeardownPolicy", "shops"]["spec"] == spec


@pytest.mark.parametrize(
    ("value", "cause"),
    [
        ("replica=1", "replica"),
        ("shards.a=shard=a", "set policySelector too"),
        ("policies.shops.subject.kind=Shop", "spec is required"),
    ],
)
def test_the_chart_refuses_values_that_would_not_do_what_was_meant(value, cause):
    result = subprocess.run(helm_template("--set", value), capture_output=True, text=True)
    assert result.returncode == 1
    assert cause in result.stderr


@pytest.mark.parametrize("flag", ["--namespace=Ops", "--namespace=", "--image=a b", "--image="])
def test_a_bad_flag_prints_no_yaml(flag):
    result = subprocess.run([*TEARDOWN, "manifests", flag], capture_output=True, text=True)
    assert (result.returncode, result.stdout) == (2, "")
    assert flag.partition("=")[0] in result.stderr


def test_another_namespace_is_not_forced_into_the_restricted_profile():
    labels = printed("-n", "ops")["Namespace", "ops"]["metadata"]["labels"]
    assert "pod-security.kubernetes.io/enforce" not in labels


def test_everything_has_our_label_and_our_version(install):
    for doc in install.values():
        assert doc["metadata"]["labels"]["app.kubernetes.io/name"] == "kube-teardown"
    chart = yaml.safe_load((MANIFESTS / "Chart.yaml").read_text())
    pod = install["Deployment", "kube-teardown"]["spec"]["template"]["spec"]
    assert chart["version"] == chart["appVersion"] == __version__
    assert pod["containers"][0]["image"] == f"kube-teardown:{__version__}"


def test_the_base_role_has_no_wildcard_and_writes_only_our_own_kinds_and_events(install):
    for granted in install["ClusterRole", "kube-teardown-base"]["rules"]:
        assert not any("*" in word for words in granted.values() for word in words)
        assert "secrets" not in granted["resources"]
        if set(granted["verbs"]) - {"get", "list", "watch"}:
            assert granted["apiGroups"] == ["teardown.dev"] or granted["resources"] == ["events"]


def test_the_pod_passes_the_restricted_profile(api, install):
    labels = install["Namespace", "kube-teardown"]["metadata"]["labels"]
    namespace = api.new_namespace(labels=labels)
    pod = install["Deployment", "kube-teardown"]["spec"]["template"]["spec"]
    api.create("Pod", "restricted", namespace=namespace, spec=pod)
    with pytest.raises(ApiError, match='violates PodSecurity "restricted'):
        api.create("Pod", "lax", namespace=namespace, spec=pod | {"securityContext": {}})


def test_the_chart_lets_the_controller_save_snapshots_in_one_namespace():
    chart = charted("--namespace=ops", "--set=snapshots.enabled=true,snapshots.namespace=vault")
    role, binding = (chart[kind, "kube-teardown-snapshots"] for kind in ("Role", "RoleBinding"))
    pod = chart["Deployment", "kube-teardown"]["spec"]["template"]["spec"]
    assert role["rules"][0]["resources"] == ["secrets"]
    assert role["metadata"]["namespace"] == binding["metadata"]["namespace"] == "vault"
    assert binding["subjects"][0]["namespace"] == "ops"
    assert "--snapshot-namespace=vault" in pod["containers"][0]["args"]


def test_the_trash_runs_in_one_shard_with_a_role_of_its_own():
    values = "trash.ttl=72h,snapshots.namespace=vault,policySelector=a=b,shards.other=a=c"
    chart = charted("--namespace=ops", f"--set={values}")

    def flags(name):
        return chart["Deployment", name]["spec"]["template"]["spec"]["containers"][0]["args"]

    assert {"--trash=72h", "--trash-size=256Mi", "--snapshot-namespace=vault"} <= {
        *flags("kube-teardown")
    }
    assert [each for each in flags("kube-teardown-other") if "trash" in each] == []
    binding = chart["RoleBinding", "kube-teardown:trash"]
    assert (binding["metadata"]["namespace"], binding["subjects"][0]["namespace"]) == (
        "vault",
        "ops",
    )
    assert ("ClusterRole", "kube-teardown:trash") in chart
    assert ("ClusterRole", "kube-teardown:trash-volumes") not in chart
    assert [name for _, name in charted() if "trash" in name] == []

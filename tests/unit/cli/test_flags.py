"""No flag or variable is ignored in silence: each works, or is refused with the reason."""

import json

import click
import pytest
from click.testing import CliRunner

from controller.cli.flags import kubectl_flags
from controller.cli.flags.targets import Targets
from controller.cli.main import main

ACCEPTED = "no cluster is configured"
POLICY = {
    "apiVersion": "teardown.dev/v1alpha1",
    "kind": "TeardownPolicy",
    "metadata": {"name": "shops"},
    "spec": {"subject": {"apiVersion": "example.com/v1", "kind": "Shop"}},
}


def invoke(line, **env):
    env = {"KUBECONFIG": "/dev/null", "KUBERC": "off", "KUBERNETES_SERVICE_HOST": None} | env
    return CliRunner().invoke(main, line.split(), json.dumps(POLICY), env, catch_exceptions=False)


@pytest.mark.parametrize(
    ("line", "cause"),
    [
        ("delete cm/a --interactive=false", "pass --yes"),
        ("delete cm/a -i=false", "pass --yes"),
        ("delete cm/a -i --yes", "not both"),
        ("delete cm/a --disable-compression=false", "no answer is ever compressed"),
        ("--disable-compression=false why", "no answer is ever compressed"),
        ("delete cm/a --description=", "--description needs --helm"),
        ("protect --helm shop --no-hooks", "--no-hooks is about a deletion"),
        ("unprotect --helm shop --trust-hooks", "--trust-hooks is about a deletion"),
        ("protect --with-crds", "--with-crds needs --helm"),
        ("protect --kube-context a", "--kube-context needs --helm"),
        ("protect --ignore-not-found=false", "needs a target"),
        ("manifests --crds --trash 1h", "--trash is about the controller"),
        ("restore --last -n a", "--namespace does not narrow"),
        ("-n a restore -f saved.json.gz", "--namespace does not narrow"),
        ("restore --with-status", "choose what to restore"),
        ("restore --timeout 1m", "choose what to restore"),
        ("-n a uninstall", "uninstall takes no --namespace"),
        ("-n a validate -f -", "validate takes no --namespace"),
        ("--token a run", "run takes no --token"),
    ],
)
def test_a_flag_that_would_have_no_effect_is_refused(line, cause):
    result = invoke(line)

    assert (result.exit_code, cause in result.output) == (2, True), result.output


@pytest.mark.parametrize(
    "line",
    [
        "delete cm/a --interactive=false --yes",
        "delete cm/a --interactive=false --dry-run",
        "delete cm/a -i --disable-compression",
        "--context= -n a protect --helm shop --with-crds",
        "restore -f saved.json.gz --snapshot-namespace a",
        # A flag that says whom to ask stands for --discover.
        "rbac -f - --token a",
        "rbac -f - --as a",
    ],
)
def test_a_line_goes_on_to_connect(line):
    assert ACCEPTED in invoke(line).output


@pytest.mark.parametrize(
    ("line", "harmless"),
    [
        ("{} validate -f -", "--context a --kubeconfig b --as c"),
        ("{} manifests --crds", "--kubeconfig a -n b"),
        ("{} completion bash", "--context a"),
        ("manifests --crds {}", "--image a -n b --no-create-namespace"),
        ("rbac -f - --service-account {}", "--controller-namespace a --snapshot-namespace b"),
    ],
)
def test_a_script_may_pass_the_same_flags_where_they_cannot_mislead(line, harmless):
    with_them, without = invoke(line.format(harmless)), invoke(line.format(""))

    assert with_them.exit_code == without.exit_code != 2
    assert with_them.output == without.output


@pytest.mark.parametrize(
    ("flags", "cause"),
    [("--token a --username b", "not both"), ("--password a", "--password needs --username")],
)
def test_credentials_that_would_not_be_sent_are_refused(flags, cause):
    assert cause in invoke(f"why --server https://127.0.0.1:1 {flags}").output


def test_a_version_is_refused_where_a_variable_names_the_programs(tmp_path):
    result = invoke("sandbox --kubernetes-version 1.30.3", KUBEBUILDER_ASSETS=str(tmp_path))

    assert (result.exit_code, "unset it" in result.output) == (2, True)


@pytest.mark.parametrize(
    ("line", "is_skipped"),
    [
        ("plan --helm shop", True),
        ("plan cm/a", False),
        ("plan --helm shop --insecure-skip-tls-verify=false", False),
        ("plan --helm shop --kube-insecure-skip-tls-verify=false", False),
        ("--insecure-skip-tls-verify=false plan --helm shop", False),
        ("--insecure-skip-tls-verify plan cm/a", True),
        ("--insecure-skip-tls-verify plan cm/a --insecure-skip-tls-verify=false", False),
    ],
)
def test_the_last_word_on_verifying_the_server_counts(monkeypatch, line, is_skipped):
    def stop(_):
        raise click.ClickException(
            f"skipped: {'insecure_skip_tls_verify' in kubectl_flags.given()}"
        )

    monkeypatch.setattr(Targets, "check", stop)

    assert f"skipped: {is_skipped}" in invoke(line, HELM_KUBEINSECURE_SKIP_TLS_VERIFY="1").output


def test_without_kubectl_a_kustomization_is_built_by_kustomize(tmp_path):
    assert "needs kubectl or kustomize" in invoke("plan -k overlay", PATH=str(tmp_path)).output

    program = tmp_path / "kustomize"
    program.write_text('#!/bin/sh\necho "asked to $*" >&2; exit 1\n')
    program.chmod(0o755)

    assert "asked to build -- overlay" in invoke("plan -k overlay", PATH=str(tmp_path)).output

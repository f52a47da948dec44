"""The rule and the locks that `teardown protect` of release 0.1.0 left in a cluster."""

import json
from pathlib import Path

import pytest
import yaml

from controller.engine.install_files import manifests_dir
from tests.e2e.protect.test_copies import controlled_by, dry_delete
from tests.e2e.protect.test_protect import marks
from tests.harness import eventually, rule

STORED = Path(__file__).with_name("release-0.1.0.yaml")


@pytest.mark.parametrize("upgrade", ["none", "protect", "manifests"])
def test_its_locks_still_hold_and_lift(api, teardown, upgrade):
    def succeeds(*words):
        result = teardown(*words, "-n", "stored")
        assert result.returncode == 0, result.stderr
        return result.stdout

    made = {}
    for document in yaml.safe_load_all(STORED.read_text()):
        for owner in document["metadata"].get("ownerReferences", ()):
            document["metadata"] |= controlled_by(made[owner["kind"]])
        made[document["kind"]] = api.create_doc(document)
    locked = [made[kind] for kind in ("Namespace", "ConfigMap", "PersistentVolumeClaim", "Pod")]
    eventually(lambda: all(dry_delete(api, each) for each in locked))

    other = api.create("Secret", "other")
    if upgrade == "none":
        tenant = api.service_account("tenant", [rule("get patch", "secrets namespaces")])
        said = teardown(
            "protect", "secret/other", "-n", api.namespace, "--kubeconfig", tenant.kubeconfig
        )
        assert "You may not upgrade it" in said.stdout, said.stderr
        assert dry_delete(api, other)
    elif upgrade == "protect":
        assert "Installed" in teardown("protect", "secret/other", "-n", api.namespace).stdout
    else:
        api.apply((manifests_dir() / "protect.yaml").read_text())
        api.label(other, {"teardown.dev/protected": "true"})
    collector = api.as_user("system:serviceaccount:kube-system:generic-garbage-collector")
    if upgrade == "manifests":
        eventually(lambda: dry_delete(collector, other))
    assert bool(dry_delete(collector, other)) == (upgrade != "none")

    assert all(dry_delete(api, each) for each in locked)
    listed = json.loads(succeeds("protect", "-o", "json"))
    assert [each["object"]["name"] for each in listed["protected"]] == ["data", "db"]
    assert ("earlier release" in str(listed["warnings"])) == (upgrade == "none")
    assert "is protected (the only copy)" in succeeds("why", "pod/db")

    succeeds("unprotect", "pvc/data")
    assert dry_delete(api, made["Pod"])
    succeeds("unprotect", "pod/db")
    assert not any(marks(api, each) or dry_delete(api, each) for each in locked)

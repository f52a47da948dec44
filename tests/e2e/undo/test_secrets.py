"""Secrets in a command's snapshot: encrypted by default, and lost only while the key is."""

import gzip
import json
from pathlib import Path

import pytest

from controller.ops.snapshots.encryption import KEY_VARIABLE
from tests.support.comparing import assert_restored, delete, essences, restore
from tests.unit.ops.snapshots.test_encryption import ENCODED, VALUE

LAST_APPLIED = "kubectl.kubernetes.io/last-applied-configuration"


def test_a_missing_or_wrong_key_loses_only_the_secrets_until_the_right_one_is_given(
    api, teardown, snapshots, snapshot_key
):
    ours = {"labels": {"app": "a"}}
    shop = api.create("Shop", "corner", **ours)
    copies = {LAST_APPLIED: VALUE, "example.com/copy": VALUE}
    secret = api.create("Secret", "keys", stringData={"k": VALUE}, annotations=copies, owner=shop)
    scene = [shop, secret, api.create("ConfigMap", "menu", **ours)]
    originals = essences(api, scene)

    said = delete(teardown, "shops,configmaps", "-l", "app=a", "-n", api.namespace)

    assert f"encrypted with the key in {snapshot_key}" in said
    assert snapshot_key.stat().st_mode & 0o777 == 0o600
    key = snapshot_key.read_text().strip()
    (file,) = snapshots.iterdir()
    visible = gzip.decompress(file.read_bytes()).decode() + said
    assert [each for each in (VALUE, ENCODED, key) if each in visible] == []

    wrong = teardown("restore", "--last", "--yes", env={KEY_VARIABLE: "another"})
    assert wrong.returncode == 1
    assert f"the key in ${KEY_VARIABLE} is the wrong one" in wrong.stderr
    assert [bool(api.get(each)) for each in scene] == [True, False, True]
    snapshot_key.unlink()
    failed = restore(teardown, "--last", code=1)["failed"]
    assert list(failed) == ["Secret keys"]
    assert f"{snapshot_key} cannot be read" in failed["Secret keys"]
    assert not snapshot_key.exists()

    assert teardown("restore", "--last", "--yes", env={KEY_VARIABLE: key}).returncode == 0
    assert_restored(api, scene, originals)
    assert restore(teardown, "--last")["failed"] == {}


def test_the_flags_save_values_in_the_clear_or_not_at_all_and_need_no_key(
    api, teardown, snapshot_key, tmp_path
):
    secret = api.create("Secret", "keys", stringData={"k": VALUE})
    target = "secret", "keys", "-n", api.namespace
    clear, bare = tmp_path / "clear", tmp_path / "bare"
    snapshot_key.parent.write_text("This is in the way of a key.")

    assert "Nothing was deleted. Set $TEARDOWN_SNAPSHOT_KEY" in delete(teardown, *target, code=1)
    assert api.exists(secret)

    delete(teardown, *target, "--snapshot-secrets", "--snapshot", clear)
    assert ENCODED.encode() in gzip.decompress(clear.read_bytes())
    assert list(restore(teardown, "-f", clear)["created"]) == ["Secret keys"]

    said = delete(teardown, *target, "--no-snapshot-secrets", "--snapshot", bare)
    assert f"cannot bring back: Secret {api.namespace}/keys" in said
    (item,) = json.loads(gzip.decompress(bare.read_bytes()))["items"]
    assert set(item) == {"apiVersion", "kind", "metadata"}
    assert list(restore(teardown, "-f", bare, code=1)["lost"]) == ["Secret keys"]


@pytest.mark.parametrize("name", ["with-values", "without-values"])
def test_a_snapshot_of_the_first_release_restores_with_no_key(api, teardown, tmp_path, name):
    """Release 0.1 saved these files, with and without --snapshot-secrets."""
    text = gzip.decompress((Path(__file__).parent / f"release-0.1-{name}.json.gz").read_bytes())
    there = json.loads(text)["snapshot"]["cluster"]["uid"]
    here = api.get("Namespace", "kube-system")["metadata"]["uid"]
    text = text.replace(there.encode(), here.encode())
    text = text.replace(f'"saved-{name}"'.encode(), f'"{api.namespace}"'.encode())
    (file := tmp_path / "old.json.gz").write_bytes(gzip.compress(text))

    outcome = restore(teardown, "-f", file, code=int(name == "without-values"))

    shop, secret = api.get("Shop", "corner"), api.get("Secret", "keys")
    assert (shop["spec"], api.get("ConfigMap", "menu")["data"]) == ({"size": 3}, {"price": "1"})
    if name == "with-values":
        assert secret["data"] == {"key": ENCODED}
        assert secret["metadata"]["annotations"] == {"note": "kept"}
        assert secret["metadata"]["ownerReferences"][0]["uid"] == shop["metadata"]["uid"]
    else:
        assert (secret, list(outcome["skipped"])) == (None, ["Secret keys"])

"""Where the key for a snapshot's Secrets comes from."""

import base64
import json
from concurrent.futures import ThreadPoolExecutor

import pytest

from controller.engine.snapshots.format import SnapshotError, parse_object
from controller.ops.snapshots.encryption import KEY_VARIABLE, SnapshotKey

VALUE = "hunter2"
ENCODED = base64.b64encode(VALUE.encode()).decode()


def saved_secret():
    metadata = {"name": "keys", "namespace": "a", "uid": "1"}
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": metadata, "data": {"k": ENCODED}}
    return parse_object(json.dumps(secret).encode())


def test_commands_that_start_at_once_make_one_key(snapshot_key):
    with ThreadPoolExecutor(4) as pool:
        encrypted = list(pool.map(lambda _: SnapshotKey().encrypt(saved_secret()), range(4)))

    assert list(snapshot_key.parent.iterdir()) == [snapshot_key]
    for each in encrypted:
        assert SnapshotKey().decrypt(parse_object(each)) == saved_secret()


def test_a_key_in_the_environment_is_any_text_and_makes_no_file(snapshot_key, monkeypatch):
    monkeypatch.setenv(KEY_VARIABLE, "correct horse é")
    encrypted = SnapshotKey().encrypt(saved_secret())

    assert SnapshotKey().decrypt(parse_object(encrypted)) == saved_secret()
    assert not snapshot_key.parent.exists()
    with pytest.raises(SnapshotError, match="encrypted as Secret a/keys, and cannot be renamed"):
        SnapshotKey().decrypt(parse_object(encrypted.replace(b'"a"', b'"b"')))
    with pytest.raises(SnapshotError, match="or the snapshot was edited"):
        SnapshotKey().decrypt(parse_object(encrypted.replace(b'"token":"', '"token":"é'.encode())))


def test_an_empty_key_file_is_neither_used_nor_replaced(snapshot_key):
    snapshot_key.parent.mkdir()
    snapshot_key.write_text("\n")

    with pytest.raises(SnapshotError, match="is empty"):
        SnapshotKey().encrypt(saved_secret())
    assert snapshot_key.read_text() == "\n"

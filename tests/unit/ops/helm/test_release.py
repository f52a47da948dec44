"""Decoding a release's record, which anyone who can write to its namespace may have written."""

import base64
import gzip
import json

import pytest

from controller.ops.helm.release import MAX_BYTES, DamagedRecordError, decode
from tests.support.charts import KEEP, PASSWORD, manifest


def record(text="", **fields):
    release = {"info": {"status": "deployed"}, "manifest": text, "config": {"a": PASSWORD}}
    return base64.b64encode(gzip.compress(json.dumps(release | fields).encode()))


def test_lists_comments_and_line_endings_are_read_as_helm_reads_them():
    listed = manifest("List", "all", annotations=KEEP, items=[manifest("Secret", "b")])
    documents = [json.dumps(manifest("ConfigMap", "a")), "# Source: empty.yaml", json.dumps(listed)]

    objects = decode(record("\r\n---\r\n".join(documents))).objects()

    assert [(each.name, each.is_kept) for each in objects] == [("a", False), ("b", True)]


def test_hooks_are_sorted_by_weight_and_then_by_name():
    hooks = [
        {"name": name, "weight": weight, "events": [event]}
        for name, weight, event in [("c", 0, "x"), ("a", 2, "x"), ("b", 0, "x"), ("d", -1, "y")]
    ]
    assert [each.name for each in decode(record(hooks=hooks)).hooks_for("x")] == ["b", "c", "a"]


@pytest.mark.parametrize(
    "stored",
    [
        PASSWORD,
        record()[:40],
        record(info={}),
        record(hooks=PASSWORD),
        record(f"kind: [{PASSWORD}"),
        record(json.dumps(manifest("ConfigMap", f"../{PASSWORD}"))),
        base64.b64encode(gzip.compress(bytes(MAX_BYTES + 1), 1)),
    ],
    ids=["text", "cut", "no status", "wrong type", "bad YAML", "bad name", "too large"],
)
def test_a_damaged_record_is_refused_without_quoting_it(stored):
    with pytest.raises(DamagedRecordError) as refusal:
        decode(stored).objects()
    assert PASSWORD not in str(refusal.value)

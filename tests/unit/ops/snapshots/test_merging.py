"""Which copy of an object a snapshot keeps."""

import json

import pytest

from controller.engine.snapshots.format import WITHOUT_VALUES, parse_object
from controller.ops.snapshots.merging import is_better


def copy(version, **metadata):
    metadata |= {"name": "a", "uid": "1", "resourceVersion": version}
    return parse_object(
        json.dumps({"apiVersion": "v1", "kind": "Secret", "metadata": metadata}).encode()
    )


TERMINATING = {"deletionTimestamp": "2026-01-01T00:00:00Z"}
BARE = {"annotations": {WITHOUT_VALUES: "true"}}


@pytest.mark.parametrize(
    ("saved", "read", "replaces"),
    [
        (copy("9"), copy("10"), True),
        (copy("10"), copy("9"), False),
        (copy("b"), copy("a"), True),
        (copy("1"), copy("2", **TERMINATING), False),
        (copy("1"), copy("2", annotations={"teardown.dev/requested": "1"}), False),
        (copy("1"), copy("2", **BARE), False),
        (copy("1", **BARE), copy("2", **TERMINATING), True),
    ],
)
def test_the_latest_whole_copy_from_before_the_deletion_is_kept(saved, read, replaces):
    assert is_better(read, saved) == replaces

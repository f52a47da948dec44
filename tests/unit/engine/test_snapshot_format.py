"""The snapshot format: what is written can be read, and what is damaged is refused."""

import gzip
import io
import json
import random

import pytest

from controller.engine.snapshots import format as snapshot
from controller.engine.snapshots.format import ClusterIdentity, Header, SnapshotError
from controller.kube.resources import CONFIG_MAPS

HEADER = Header.now(ClusterIdentity("https://example.com", "1"), "Namespace a", [CONFIG_MAPS])


def config_map(number):
    metadata = {"name": f"map-{number}", "namespace": "a", "uid": str(number)}
    data = {"text": 'private\n,"items":[\n]}\n\u2028é'}
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": metadata, "data": data}


def encoded(objects):
    encoder = snapshot.Encoder(HEADER)
    added = [encoder.add(json.dumps(each, indent=1).encode()) for each in objects]
    return b"".join([*added, encoder.finish()])


def decoded(content):
    header, objects = snapshot.decode(io.BytesIO(content), "the file")
    return header, [json.loads(each.raw) for each in objects]


@pytest.mark.parametrize("count", [0, 1, 3])
def test_a_snapshot_is_a_gzipped_list_that_reads_back_even_after_reformatting(count):
    objects = [config_map(number) for number in range(count)]
    content = encoded(objects)
    listed = json.loads(gzip.decompress(content))
    pretty = json.dumps(listed, indent=2, sort_keys=True).replace("\n", "\r\n").encode("utf-8-sig")

    assert (listed["apiVersion"], listed["kind"], listed["items"]) == ("v1", "List", objects)
    for copy in (content, gzip.decompress(content), pretty, gzip.compress(pretty)):
        assert decoded(copy) == (HEADER, objects)


def test_no_damage_goes_unnoticed_or_quotes_the_content():
    content, chance = encoded(map(config_map, range(5))), random.Random(1)
    cut = [content[:length] for length in range(len(content))]
    # The first ten bytes are gzip's own header, most of which means nothing.
    places = [chance.randrange(10, len(content) - 10) for _ in range(200)]
    flipped = [content[:at] + bytes([content[at] ^ 0xFF]) + content[at + 1 :] for at in places]
    nameless = encoded([{"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "../x"}}])

    for damaged in (*cut, *flipped, nameless, content + content, b'{"kind": "List", "items": []}'):
        with pytest.raises(SnapshotError, match="cannot use the file") as refusal:
            decoded(damaged)
        assert "private" not in str(refusal.value)


def test_a_later_version_or_an_oversized_snapshot_is_refused(monkeypatch):
    content = encoded(map(config_map, range(5)))
    with pytest.raises(SnapshotError, match="version 2, which needs a newer teardown"):
        decoded(gzip.decompress(content).replace(b'"version":1', b'"version":2'))
    with pytest.raises(SnapshotError, match="exceeds the limit of 64 MiB"):
        decoded(gzip.compress(bytes(1 << 20)) * 4096)

    monkeypatch.setattr(snapshot, "MAX_BYTES", 500)
    with pytest.raises(SnapshotError, match="exceeds the limit"):
        decoded(content)
    with pytest.raises(SnapshotError, match="exceed a snapshot's limit"):
        encoded(map(config_map, range(5)))

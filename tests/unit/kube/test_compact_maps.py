"""A compact map is like any other, and a cached deadline is small."""

import json
import tracemalloc

from controller.api import names
from controller.kube import clock, compact_maps, decoding


def encoded(annotations):
    return json.dumps({"metadata": {"name": "a", "annotations": annotations}}).encode()


def test_every_map_keeps_its_entries_however_many_sets_of_keys_there_are(monkeypatch):
    monkeypatch.setattr(compact_maps, "_classes", {})
    maps = [{f"k{n % 600}-{i}": "v" * (n % 40) for i in range(1 + n % 10)} for n in range(1800)]
    maps += [{"a": "1", "b": "2"}, {"b": "1", "a": "2"}, {"__class__": "", "__dict__": "é"}]

    metas = [decoding.meta(encoded(each)) for each in maps]

    assert [meta.to_json()["annotations"] for meta in metas] == maps


def test_a_deadline_of_its_own_costs_an_object_under_200_bytes(monkeypatch):
    def cached_bytes(annotations):
        documents = [encoded(annotations(number)) for number in range(5000)]
        tracemalloc.start()
        try:
            metas = [decoding.meta(each) for each in documents]
            return tracemalloc.get_traced_memory()[0] / len(metas)
        finally:
            tracemalloc.stop()

    def deadline(number):
        return {names.EXPIRES_AFTER: "24h", names.EXPIRES_AT: clock.stamp(2e9 + number)}

    monkeypatch.setattr(compact_maps, "_classes", {})
    assert cached_bytes(deadline) - cached_bytes(lambda _: None) < 200

"""The order of a restore, and which of an object's copies it takes. These need no server."""

import json
import random

import msgspec

from controller.engine.snapshots.format import OF_CLUSTER, WITHOUT_VALUES, Saved
from controller.kube.objects import Meta, Resource
from controller.ops.restore import exclusions, sequence
from controller.ops.restore.model import Entry
from controller.ops.restore.sources import Snapshot

RBAC = "rbac.authorization.k8s.io"
ROLE = {"apiGroup": RBAC, "kind": "Role", "name": "reader"}


def entry(kind, name, group="", namespace="a", fields=None, **metadata):
    resource = Resource(group, "v1", kind, f"{kind.lower()}s", bool(namespace))
    metadata = {"name": name, "namespace": namespace, "uid": f"{kind}-{name}", **metadata}
    raw = json.dumps({"metadata": metadata, **(fields or {})}).encode()
    saved = Saved("v1", resource.ref(namespace, name), msgspec.convert(metadata, Meta), raw)
    return Entry(saved, resource)


def positions(entries):
    layers = sequence.layers(entries, {each.ref: each for each in entries})
    return {each: number for number, layer in enumerate(layers) for each in layer}


def scene():
    return [
        entry("Namespace", "a", namespace=""),
        entry("Role", "reader", RBAC),
        entry("RoleBinding", "b", RBAC, fields={"roleRef": ROLE}),
        entry("StatefulSet", "operator", "apps"),
        entry("ValidatingWebhookConfiguration", "w", "admissionregistration.k8s.io", ""),
        entry("CustomResourceDefinition", "shops.example.com", "apiextensions.k8s.io", ""),
        entry("Shop", "corner", "example.com"),
        entry("Secret", "owned"),
        entry("Deployment", "owned", "apps"),
    ]


def test_it_is_the_reverse_of_deletion_but_owners_come_first():
    entries = scene()
    for owned in entries[-2:]:
        owned.owners["uid"] = entries[-3]
    at = positions(entries[::-1])
    assert [at[each] for each in entries] == list(range(len(entries)))


def test_a_limit_range_is_there_before_any_pod_is_made():
    entries = [entry("Namespace", "a", namespace=""), entry("LimitRange", "defaults")]
    entries.append(entry("Deployment", "web", "apps"))
    assert [positions(entries)[each] for each in entries] == [0, 1, 2]


def test_whatever_the_annotations_say_an_object_follows_what_it_needs():
    chance = random.Random(1)
    for _ in range(200):
        entries = scene()
        for number, each in enumerate(entries):
            wave = chance.choice(["-1", "0", "1", "2", "0", "0", "0", "0", "0", "nonsense"])
            each.meta.raw_annotations = {"argocd.argoproj.io/sync-wave": wave}
            if number > 1 and chance.random() < 0.5:
                each.owners["uid"] = chance.choice(entries[:number])
        at = positions(chance.sample(entries, len(entries)))
        assert all(at[need] < at[each] for each in entries for need in each.needs)
        assert entries[0] in entries[-1].needs


def test_the_latest_copy_from_before_the_deletion_is_restored():
    def chosen(*copies):
        snapshot = Snapshot(None)
        snapshot.add([each.saved for each in copies])
        return [[each.saved for each in copies].index(s) for s in snapshot.objects.values()]

    first, edited = entry("Secret", "s"), entry("Secret", "s", labels={"edited": "true"})
    ending = entry("Secret", "s", deletionTimestamp="2020-01-01T00:00:00Z")
    empty = entry("Secret", "s", annotations={WITHOUT_VALUES: "true"})
    abroad = entry("Secret", "s", annotations={OF_CLUSTER: "guest"})

    assert chosen(first, edited, ending, empty, entry("Secret", "s", uid="successor")) == [1]
    assert chosen(empty, ending) == chosen(ending, first) == [1]
    assert chosen(first, abroad) == [0, 1]
    assert "another cluster" in exclusions.why_lost(abroad)

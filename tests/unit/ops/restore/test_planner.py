"""What a restore decides about each object. These need no server."""

import copy
import json

import pytest
from msgspec.structs import replace

from controller.engine.snapshots.format import parse_object
from controller.kube.errors import ApiError
from controller.ops.delete.volumes import retaining
from controller.ops.restore import documents, statuses
from controller.ops.restore.default_account import missing_settings
from controller.ops.restore.model import State
from controller.ops.restore.planner import Restorable, decide
from tests.unit.graph.building import graph_of, item, obj

CSI = {"csi": {"driver": "d"}}
WRITTEN = {"managedFields": [{"manager": "operator", "fieldsV1": {"f:status": {}}}]}


def plan(*saved, live=(), subresources=("status",), **options):
    objects = [
        Restorable(
            parse_object(json.dumps(each).encode()),
            replace(item(each).resource, subresources=frozenset(subresources)),
        )
        for each in saved
    ]
    return decide(graph_of(*live), objects, **options)


def successor(saved, metadata=None, **fields):
    later = copy.deepcopy(saved) | fields
    later["metadata"] |= {"uid": "later", **(metadata or {})}
    return later


def bound(policy, source=CSI, **metadata):
    claim = obj("PersistentVolumeClaim", "data", spec={"volumeName": "disk"})
    holder = {key: claim["metadata"][key] for key in ("namespace", "name", "uid")}
    spec = {"claimRef": holder, "persistentVolumeReclaimPolicy": policy, **source}
    return claim, obj("PersistentVolume", "disk", spec=spec, **metadata)


@pytest.mark.parametrize(
    ("kind", "finalizers", "options", "is_written"),
    [
        ("App", [], {}, False),
        ("App", [], {"with_status": True}, True),
        ("Subscription.operators.coreos.com", [], {}, True),
        ("App", [], {"subresources": ()}, True),
        ("App", ["example.com/drop"], {"subresources": ()}, False),
    ],
)
def test_a_status_is_written_or_reported(kind, finalizers, options, is_written):
    (entry,) = plan(obj(kind, "a", finalizers=finalizers, status={"id": 7}), **options).entries
    assert ("status" in documents.creatable(entry)) == bool(entry.status) == is_written
    assert any("--with-status" in note for note in entry.notes) != is_written
    assert not entry.is_lost


def test_an_object_that_is_back_gets_its_status_but_never_over_a_newer_one():
    app = obj("App", "a", spec={"size": 1}, status={"id": 7})

    def is_completed(live):
        return bool(plan(app, live=[live], with_status=True).unfinished)

    by_default = {"managedFields": [{"manager": "m", "fieldsV1": {"f:spec": {}}}]}
    assert is_completed(successor(app, status=None))
    assert is_completed(successor(app, by_default, status={"observedGeneration": -1}))
    assert not is_completed(successor(app, WRITTEN, status={"id": 8}))
    assert not is_completed(successor(app, status=None, spec={"size": 2}))
    assert not is_completed(app | {"status": None})


def test_a_subscription_gets_its_installed_version_even_if_olm_is_quicker():
    status = {"installedCSV": "a.v1", "currentCSV": "a.v1", "state": "AtLatestKnown"}
    saved = obj("Subscription.operators.coreos.com", "a", status=status)
    live = successor(saved, WRITTEN, status={"currentCSV": "a.v2", "catalogHealth": []})
    assert statuses.to_write(plan(saved).entries[0], status, live) == {"installedCSV": "a.v1"}


def test_what_would_run_again_is_skipped_and_is_no_loss():
    done = plan(
        obj("PipelineRun", "a", status={"completionTime": "2020-01-01T00:00:00Z"}),
        obj("Backup", "a", status={"completionTimestamp": "2020-01-01T00:00:00Z"}),
        obj("CertificateSigningRequest", "a", spec={"username": "somebody"}),
        obj("Workflow", "running", status={"finishedAt": None}),
    )
    assert [each.state for each in done.entries] == [State.SKIPPED] * 3 + [State.PLANNED]
    assert done.lost == []


@pytest.mark.parametrize(
    ("policy", "source", "annotations", "has_data"),
    [
        ("Retain", CSI, {}, True),
        ("Delete", CSI, {}, False),
        ("Delete", {"local": {"path": "/mnt/a"}}, {}, True),
        ("Delete", {"local": {"path": "/mnt/a"}}, {"pv.kubernetes.io/provisioned-by": "p"}, False),
        ("Delete", {"hostPath": {"path": "/tmp/a"}}, {}, False),
        ("Recycle", {"nfs": {"path": "/a"}}, {}, False),
    ],
)
def test_a_claim_is_lost_only_if_its_data_is(policy, source, annotations, has_data):
    claim, volume = bound(policy, source, annotations=annotations)
    both, alone = plan(claim, volume), plan(claim, live=[volume])
    assert (both.entries[1].state == State.PLANNED) == has_data
    for each in (both, alone):
        assert each.lost == ([] if has_data else [each.entries[0]])
        assert ("volumeName" in documents.creatable(each.entries[0])["spec"]) == has_data
    assert bool(plan(volume).lost) != has_data


@pytest.mark.parametrize(("volume_name", "is_lost"), [("disk", False), ("b", True), ("", True)])
def test_a_new_claim_of_the_same_name_is_no_substitute_for_the_data(volume_name, is_lost):
    claim, volume = bound("Retain")
    new = successor(claim, spec={"volumeName": volume_name})
    (entry,) = plan(claim, live=[volume, new]).entries
    assert (entry.state, entry.is_lost) == (State.EXISTS, is_lost)
    assert ("PersistentVolume disk" in str(entry)) == is_lost


@pytest.mark.parametrize(
    ("source", "is_lost"),
    [({"persistentVolumeClaimName": "data"}, True), ({"volumeSnapshotContentName": "a"}, False)],
)
def test_nor_is_a_volume_snapshot_that_was_taken_anew(source, is_lost):
    saved = obj(
        "VolumeSnapshot.snapshot.storage.k8s.io",
        "nightly",
        spec={"source": {"persistentVolumeClaimName": "data"}},
        status={"boundVolumeSnapshotContentName": "a"},
    )
    (entry,) = plan(saved, live=[successor(saved, spec={"source": source}, status={})]).entries
    assert (entry.state, entry.is_lost) == (State.EXISTS, is_lost)


def test_only_the_claim_that_a_volume_was_retained_for_gives_it_its_policy_back():
    claim, volume = bound("Retain")
    assert not plan(claim, live=[volume]).entries[0].kept_volume

    volume["metadata"] |= retaining("Delete", claim["metadata"]["uid"])
    assert plan(claim, live=[volume]).entries[0].kept_volume
    assert plan(claim, volume).entries[0].kept_volume
    assert plan(claim, live=[volume, successor(claim)]).unfinished
    assert not plan(claim, live=[volume, claim]).unfinished
    assert not plan(claim, live=[volume, successor(claim, spec={"volumeName": "b"})]).unfinished

    volume["metadata"] |= retaining("Delete", "an earlier claim")
    (entry,) = plan(claim, live=[volume]).entries
    assert not entry.kept_volume
    assert "keeps the policy Retain" in str(entry)


def test_the_default_account_gains_what_it_lacks_and_keeps_what_it_has():
    settings = {"imagePullSecrets": [{"name": "a"}], "automountServiceAccountToken": False}
    saved = obj("ServiceAccount", "default", annotations={"role": "old", "b": "c"}, **settings)
    live = obj("ServiceAccount", "default", annotations={"role": "new"})
    live["imagePullSecrets"] = [{"name": "z"}]
    assert missing_settings(saved, live) == {
        "imagePullSecrets": [{"name": "z"}, {"name": "a"}],
        "automountServiceAccountToken": False,
        "metadata": {"annotations": {"b": "c"}},
    }
    states = [plan(saved, live=[each]).entries[0].state for each in (live, successor(saved))]
    assert states == [State.PLANNED, State.EXISTS]
    assert plan(obj("ServiceAccount", "default")).entries[0].state == State.LEFT


def test_a_service_gives_up_only_what_is_taken():
    ports = [{"nodePort": 30001}, {"nodePort": 30002}, {"nodePort": 30002, "protocol": "UDP"}]
    service = {"spec": {"clusterIP": "127.77.0.9", "ports": ports}}
    refusal = ApiError(422, "Invalid", "")
    refusal.fields = ("spec.ports[1].nodePort",)
    assert documents.give_up_taken(service, refusal) == "its node port 30002"
    assert service["spec"]["clusterIP"] == "127.77.0.9"
    assert ports == [{"nodePort": 30001}, {}, {"protocol": "UDP"}]
    assert documents.give_up_taken(service, refusal) == ""


@pytest.mark.parametrize(
    ("kind", "fields", "cause"),
    [
        *(
            (kind, {}, "has no spec")
            for kind in (
                "Service",
                "Pod",
                "Job",
                "StatefulSet",
                "PersistentVolume",
                "PersistentVolumeClaim",
                "VolumeSnapshot.snapshot.storage.k8s.io",
                "VolumeSnapshotContent.snapshot.storage.k8s.io",
            )
        ),
        ("Job", {"spec": {"suspend": True}}, "lacks the field 'template'"),
        ("StatefulSet", {"spec": {"volumeClaimTemplates": [{}]}}, "lacks the field 'metadata'"),
        ("PersistentVolume", {"spec": {"claimRef": "data"}}, "wrong type"),
    ],
)
def test_an_edited_object_fails_alone_with_the_cause(kind, fields, cause):
    edited, other = plan(obj(kind, "a", **fields), obj("RoleBinding", "b", roleRef={})).entries
    assert (edited.state, other.state) == (State.FAILED, State.PLANNED)
    assert cause in str(edited)


def test_a_quota_and_a_stateful_sets_claims_come_before_the_workloads():
    templates = {"volumeClaimTemplates": [{"metadata": {"name": "state"}}]}
    decided = plan(
        obj("StatefulSet", "db", spec=templates),
        obj("PersistentVolumeClaim", "state-db-0", spec={"accessModes": []}),
        obj("PersistentVolumeClaim", "other-db-0", spec={"accessModes": []}),
        obj("ResourceQuota", "quota"),
    )
    assert [[each.ref.name for each in layer] for layer in decided.layers] == [
        ["other-db-0", "state-db-0"],
        ["quota"],
        ["db"],
    ]
    assert decided.entries[0].needs == [decided.entries[1]]


def test_an_owner_is_kept_only_if_it_is_restored_or_still_there():
    restored, staying, replaced = (obj("Shop", name) for name in "abc")
    owned = obj("ConfigMap", "menu", owners=[restored, staying, replaced])
    owner, entry = plan(restored, owned, live=[staying, successor(replaced)]).entries
    owner.live_uid = "new"
    references = documents.creatable(entry)["metadata"]["ownerReferences"]
    assert [each["uid"] for each in references] == ["new", staying["metadata"]["uid"]]
    assert entry.notes == ["its owner Shop c is gone, and is dropped"]


def test_a_volume_that_was_saved_while_it_was_terminating_is_reserved_for_a_new_claim():
    claim, volume = bound("Retain", metadata={"deletionTimestamp": "2026-01-01T00:00:00Z"})
    assert not plan(claim, volume, live=[successor(claim, spec={})]).lost


def test_a_new_claim_is_to_be_deleted_only_if_that_brings_the_old_data_back():
    claim, volume = bound("Retain")
    new = successor(claim, spec={"volumeName": "other"})
    assert "delete that claim" in str(plan(claim, live=[volume, new]).entries[0])
    (without_volume,) = plan(claim, live=[new]).entries
    assert without_volume.is_lost
    assert "delete that claim" not in str(without_volume)


@pytest.mark.parametrize("uid", ["", "later"])
def test_a_new_claim_that_is_about_to_be_bound_to_the_old_volume_has_lost_nothing(uid):
    claim, volume = bound("Retain")
    volume["spec"]["claimRef"]["uid"] = uid
    (entry,) = plan(claim, live=[volume, successor(claim, spec={})]).entries
    assert (entry.state, entry.is_lost) == (State.EXISTS, False)

    volume["metadata"] |= retaining("Delete", claim["metadata"]["uid"])
    assert plan(claim, live=[volume, successor(claim, spec={})]).entries[0].kept_volume

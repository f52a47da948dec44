"""What a plan says of a VolumeSnapshot and its content, from a graph in memory."""

from tests.unit.graph.building import graph_of, obj
from tests.unit.ops.plan.test_planning import harms, selected, shown


def test_the_content_of_a_volume_snapshot_goes_or_is_retained_and_never_breaks():
    snapshot = obj(
        "VolumeSnapshot.snapshot.storage.k8s.io",
        "nightly",
        finalizers=["snapshot.storage.kubernetes.io/volumesnapshot-bound-protection"],
        status={"boundVolumeSnapshotContentName": "data"},
    )
    reference = {"kind": "VolumeSnapshot", "namespace": "shop", "name": "nightly"}
    reference["apiVersion"] = snapshot["apiVersion"]
    spec = {"volumeSnapshotRef": reference, "deletionPolicy": "Delete"}
    content = obj("VolumeSnapshotContent.snapshot.storage.k8s.io", "data", namespace="", spec=spec)
    graph, target = graph_of(snapshot, content), selected(snapshot)

    losing, retaining = shown(graph, target), shown(graph, target, keeps_volumes=True)
    assert harms(losing) == [("data-loss", "VolumeSnapshotContent data")]
    assert [each.name for each in losing.goes_along] == ["data"]
    assert retaining.goes_along == retaining.breaks == retaining.harms == []

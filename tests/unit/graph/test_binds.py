import pytest

from controller.graph.relations.binds import claim_of, volume_of
from tests.unit.graph.building import graph_of, item, obj


@pytest.mark.parametrize(
    ("asks_for", "claim_ref", "is_bound"),
    [
        ("disk", {"uid": "own"}, True),
        ("disk", None, True),
        ("", {"uid": "own"}, True),
        ("", {}, True),
        ("", None, False),
        ("disk", {"uid": "of-an-earlier-claim"}, False),
        ("disk", {"name": "other"}, False),
        ("another-disk", {}, False),
    ],
)
def test_both_ways_between_a_claim_and_a_volume_agree(asks_for, claim_ref, is_bound):
    spec = {"volumeName": asks_for}
    claim = obj("PersistentVolumeClaim", "data", metadata={"uid": "own"}, spec=spec)
    reference = claim_ref is not None and {"namespace": "shop", "name": "data", **claim_ref}
    volume = obj("PersistentVolume", "disk", spec={"claimRef": reference} if reference else {})
    graph = graph_of(claim, volume)

    assert volume_of(graph, item(claim)) == (item(volume) if is_bound else None)
    assert claim_of(graph, item(volume)) == (item(claim) if is_bound else None)

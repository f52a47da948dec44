"""What a policy's snapshot saves of objects that two teardowns share."""

from controller.engine.snapshots.along import may_go
from controller.graph.cascade import DeleteRequest
from tests.unit.graph.building import graph_of, item, names, obj


def test_what_another_teardown_could_take_at_the_same_time_is_saved():
    ours, theirs = obj("Shop", "ours"), obj("Shop", "theirs")
    shared = obj("Database", "shared", owners=[ours, theirs])
    graph = graph_of(ours, theirs, shared, obj("Secret", "keys", owners=[shared]))
    assert names(may_go(graph, [DeleteRequest(item(ours))])) == ["Database/shared", "Secret/keys"]
    assert may_go(graph, [DeleteRequest(item(ours), "Orphan")]) == []

"""Which remedies `fix` may choose, and in which order."""

import pytest

from controller.kube.item import Item
from controller.kube.objects import Meta
from controller.kube.resources import CONFIG_MAPS
from controller.ops.fix.choices import Choices
from controller.ops.fix.consequences import objections
from controller.ops.why import remedies
from controller.ops.why.explanation import Explanation
from controller.ops.why.remedies import Impact
from tests.support.staging import OTHER
from tests.unit.graph import building
from tests.unit.ops.why.in_memory import held_by as held_in_memory

KEEP = {"teardown.dev/keep": "true"}


def item(name, *, terminating=True):
    since = "2020-01-01T00:00:00Z" if terminating else None
    return Item(CONFIG_MAPS, Meta(name, "a", name, deletion_timestamp=since, finalizers=(OTHER,)))


def advising(*alternatives, about=None):
    roots = [Explanation("Cause", "", tuple(each)) for each in alternatives]
    return Explanation("Terminating", "", because=roots, about=about)


def test_the_least_destructive_remedy_comes_first_whatever_the_order_of_the_advice():
    drop = remedies.drop(item("held"), OTHER, "")
    working, broken = remedies.delete(item("b")), remedies.delete(item("c"), Impact.REMOVES_BROKEN)
    explanation, order = advising([drop], [working], [broken]), []
    while batch := Choices.of(explanation, [OTHER], [r.attempt for r in order]).first(may_ask=True):
        order += batch
    assert order == [broken, working, drop]


def test_a_finalizer_is_dropped_only_if_named_and_only_from_what_is_terminating():
    live = remedies.drop(item("live", terminating=False), OTHER, "")
    held = remedies.drop(item("held"), OTHER, "")
    explanation = advising([live], [held])
    assert Choices.of(explanation, []).first(may_ask=True) == []
    assert Choices.of(explanation, ["example.com/another"]).first(may_ask=True) == []
    assert Choices.of(explanation, [OTHER]).first(may_ask=True) == [held]


def test_objects_of_two_kinds_with_one_name_are_each_tried():
    first, second = (
        remedies.drop(building.item(held_in_memory(f"Cluster.{group}", "a")), OTHER, "")
        for group in ("db.io", "vm.io")
    )
    choices = Choices.of(advising([first], [second]), [OTHER], [first.attempt])
    assert choices.first(may_ask=False) == [second]


@pytest.mark.parametrize("depth", [1, 2])
def test_it_deletes_nothing_that_would_take_a_kept_object_along(depth):
    owners = [pod := building.obj("Pod", "once")]
    owners += [building.obj("Secret", "between", owners=[pod])] * (depth - 1)
    kept = building.obj("ConfigMap", "ledger", owners=owners[-1:], annotations=KEEP)
    data = held_in_memory("PersistentVolumeClaim", "data")
    home = held_in_memory("Namespace", "shop")
    deletion = [remedies.delete(building.item(pod))]

    def found(stuck, *objects):
        return objections(building.graph_of(stuck, *objects), deletion, building.item(stuck))

    assert found(data, *owners, kept) == [
        "Pod shop/once has to stay: deleting it would delete ConfigMap shop/ledger, which is kept"
    ]
    assert found(data, *owners) == []
    assert found(home, *owners, kept) == []  # Kubernetes is deleting all of them already.


def test_it_never_begins_the_deletion_of_the_object_itself():
    own = item("own", terminating=False)
    assert Choices.of(advising([remedies.delete(own)], about=own.ref), []) == ([], [], [])

"""From a source's list to entries, and back from their packed form. No server is involved."""

import pytest

from controller.api import policy as api
from controller.kube.objects import GroupKind
from controller.policy import inventory
from controller.policy.faults import ExpressionError
from controller.policy.selection import KindRef, Scope

SCOPE = Scope({"subject": {"metadata": {"name": "shop"}}})
GOOD = {"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "web"}


def selection(entries="object.spec.items"):
    spec = api.Selection(inventory=api.Inventory(entries))
    return inventory.InventorySelection(spec, spec.inventory, "objects[0]")


@pytest.mark.parametrize(
    ("item", "cause"),
    [
        ("web", "it is a string, not a map"),
        (GOOD | {"name": None}, "it has no name"),
        (GOOD | {"name": 7}, "its name is an int"),
        (GOOD | {"name": "web/status"}, "a name cannot"),
        (GOOD | {"name": "web\n"}, "a name cannot"),
        (GOOD | {"kind": ""}, "it has no kind"),
        (GOOD | {"kind": "Deployment.apps"}, "its kind is not"),
        (GOOD | {"group": "apps/v1"}, "its group is not"),
        (GOOD | {"apiVersion": "batch/v1"}, "disagree"),
        (GOOD | {"group": "", "apiVersion": "apps/v1/x"}, "its group is not"),
        (GOOD | {"group": "", "apiVersion": "apps"}, "its apiVersion is not"),
        (GOOD | {"group": "", "apiVersion": "apps/"}, "its apiVersion is not"),
    ],
)
def test_an_unusable_entry_is_refused_by_its_position(item, cause):
    with pytest.raises(ExpressionError, match=f"entry 3 is unusable: .*{cause}"):
        selection().entry(item, 3, {}, SCOPE)


def test_map_and_filter_work_on_thousands_of_entries():
    entry = {"group": "apps", "version": "v1", "kind": "Deployment", "namespace": "shop"}
    items = [{**entry, "name": f"web-{n}", "health": {"status": "Healthy"}} for n in range(6_000)]
    entries = selection("object.spec.items.filter(i, i.name != 'web-0')")
    assert entries.items({"spec": {"items": items}}, SCOPE) == items[1:]


def test_the_longest_inventory_can_be_read():
    items = [{"id": f"a_{n}__B", "v": "v1"} for n in range(inventory.MAX_ENTRIES)]
    entries = selection("object.?spec.?items.orValue([])")
    assert entries.items({"spec": {"items": items}}, SCOPE) == items


def test_too_many_entries_are_refused():
    with pytest.raises(ExpressionError, match="limit of 50,000 entries"):
        selection().items({"spec": {"items": [0] * 50_001}}, SCOPE)


def test_only_a_dropped_list_counts_as_emptied_and_only_when_that_is_allowed():
    for dropped in ({}, {"spec": {"items": None}}):
        assert selection().items(dropped, SCOPE, may_be_emptied=True) == []
        with pytest.raises(ExpressionError):
            selection().items(dropped, SCOPE)
    with pytest.raises(ExpressionError, match="not a list"):
        selection().items({"spec": {"items": "web"}}, SCOPE, may_be_emptied=True)


def test_entries_come_back_from_their_packed_form():
    entries = {
        KindRef(GroupKind("apps", "Deployment"), "v1"): frozenset({("a", "web"), ("b", "web")}),
        KindRef(GroupKind("rbac.authorization.k8s.io", "ClusterRole")): frozenset({("", "é:x")}),
    }
    assert inventory.unpack(inventory.pack(entries)) == entries
    assert inventory.unpack(inventory.pack({})) == {}

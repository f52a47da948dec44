"""JSON pointers, and the arithmetic of the `patch` action."""

import random

import pytest

from controller.policy.changes.patching import (
    FieldRemoval,
    PatchError,
    copied,
    difference,
    forbidden,
    forbidden_in_merge,
    operations,
    patched,
    same,
)
from controller.policy.changes.pointer import parse, spell


@pytest.mark.parametrize(
    ("text", "path"),
    [("", ()), ("/", ("",)), ("/a/0", ("a", "0")), ("/a~1b/~0/~01", ("a/b", "~", "~1"))],
)
def test_a_pointer_is_read_and_spelt(text, path):
    assert parse(text) == path
    assert spell(path) == text


@pytest.mark.parametrize("text", ["spec.routes", "/a~", "/a~2"])
def test_a_malformed_pointer_is_refused(text):
    with pytest.raises(ValueError, match="JSON pointer"):
        parse(text)


@pytest.mark.parametrize(
    ("before", "merge", "after"),
    [
        ({"a": {"b": 1, "c": 2}}, {"a": {"b": None, "d": 3}}, {"a": {"c": 2, "d": 3}}),
        ({"a": [1, 2]}, {"a": [3]}, {"a": [3]}),
        ({"a": 1}, {"a": {"b": 2, "c": None}}, {"a": {"b": 2}}),
        ({"a": None}, {"b": {}}, {"a": None, "b": {}}),
        ({}, {"a": {"b": {"c": None}}}, {}),
        ({"a": [1]}, {"a": {"b": None}}, {"a": [1]}),
    ],
)
def test_a_merge_sets_and_deletes_and_nulls_alone_create_nothing(before, merge, after):
    assert patched(before, merge, []) == after


def test_removals_follow_the_merge_and_pick_by_item_or_key():
    document = {"list": [{"x": 1, "y": 2}, "drop", "keep", "last"], "map": {"our/a": 1, "b": 2}}
    untouched = copied(document)
    removals = [
        FieldRemoval(("list",), lambda item, index: item == "drop" or index == 3),
        FieldRemoval(("map",), lambda item, key: key.startswith("our/")),
        FieldRemoval(("list", "0", "x")),
    ]
    result = patched(document, {"map": {"our/c": 3}}, removals)
    assert result == {"list": [{"y": 2}, "keep"], "map": {"b": 2}}
    assert document == untouched


@pytest.mark.parametrize("where", [None, lambda item, key: True])
@pytest.mark.parametrize("path", ["/no", "/no/x", "/text/x", "/null/x", "/list/1/x", "/list/-1/x"])
def test_a_missing_path_is_done(path, where):
    document = {"text": "x", "null": None, "list": [{"x": [1]}]}
    assert patched(document, None, [FieldRemoval(parse(path), where)]) == document


@pytest.mark.parametrize(
    ("removal", "message"),
    [
        (FieldRemoval(("list", "0")), "use the path /list with `where`"),
        (FieldRemoval(("text",), lambda item, key: True), "neither a list nor a map"),
    ],
)
def test_an_unusable_removal_is_refused_without_quoting_the_document(removal, message):
    with pytest.raises(PatchError, match=message) as caught:
        patched({"list": ["hunter2"], "text": "hunter2"}, None, [removal])
    assert "hunter2" not in str(caught.value)


def test_a_failing_where_is_not_taken_for_an_answer():
    with pytest.raises(KeyError):
        patched({"a": [{}]}, None, [FieldRemoval(("a",), lambda item, key: item["name"])])


@pytest.mark.parametrize(
    "path",
    ["", "/metadata", "/metadata/finalizers/0", "/spec/finalizers", "/metadata/uid", "/kind"],
)
def test_finalizers_and_identity_are_forbidden_paths(path):
    assert "cannot be changed" in forbidden(parse(path))


def test_other_paths_are_allowed():
    paths = ["/spec", "/spec/kind", "/metadata/labels/name", "/metadata/ownerReferences"]
    assert not any(forbidden(parse(path)) for path in paths)
    assert not forbidden_in_merge({"metadata": {"labels": {"name": None}}, "spec": {"kind": "x"}})
    assert not forbidden_in_merge(None)


@pytest.mark.parametrize(
    "merge",
    [{"metadata": None}, {"metadata": {"finalizers": None}}, {"spec": {"finalizers": []}}],
)
def test_a_merge_cannot_reach_finalizers(merge):
    assert "cannot be changed" in forbidden_in_merge(merge)
    with pytest.raises(PatchError, match="finalizer"):
        patched({"metadata": {"finalizers": ["a"]}, "spec": {"finalizers": ["b"]}}, merge, [])


def test_finalizers_cannot_be_removed_along_with_their_parent():
    with pytest.raises(PatchError, match="/spec/finalizers"):
        patched({"spec": {"finalizers": ["kubernetes"]}}, None, [FieldRemoval(("spec",))])


def test_the_difference_is_minimal_and_true_is_not_one():
    before = {"same": 1, "map": {"same": [1], "gone": 1, "flag": 1}, "list": [0]}
    after = {"same": 1.0, "map": {"same": [1], "flag": True}, "list": [False]}
    assert same(difference(before, after), {"map": {"gone": None, "flag": True}, "list": [False]})


def test_operations_can_set_null_and_escape_keys():
    assert operations({"m": {"a/b": 1, "same": 1}}, {"m": {"n": None, "same": 1}}) == [
        {"op": "remove", "path": "/m/a~1b"},
        {"op": "add", "path": "/m/n", "value": None},
    ]


def test_the_difference_leads_to_the_result_and_a_second_pass_writes_nothing():
    def random_map(rng, depth=0):
        return {
            key: random_map(rng, depth + 1)
            if depth < 3 and rng.random() < 0.5
            else rng.choice([None, 1, True, "x", [1]])
            for key in rng.sample("abc", rng.randint(0, 3))
        }

    for seed in range(500):
        rng = random.Random(seed)
        before, merge = random_map(rng), random_map(rng)
        after = patched(before, merge, [])
        assert same(patched(before, difference(before, after), []), after), seed
        assert difference(after, patched(after, merge, [])) == {}, seed

"""The undo log, driven by its write protocol and killed between any two writes."""

import contextlib
import random

import msgspec
import pytest

from controller.policy.changes import undo
from controller.policy.changes.edits import field
from controller.policy.changes.patching import PatchError, copied, patched, same
from controller.policy.changes.pointer import ABSENT, parse
from controller.policy.changes.undo import Addition, Change, UndoEntry


class Killed(Exception):
    pass


class Run:
    """Follows the protocol. Entries are kept encoded, as a status keeps them."""

    def __init__(self, spec, admit=lambda document: document):
        metadata = {"name": "shared", "uid": "u1"}
        self.target = {"apiVersion": "a.io/v1", "kind": "Mesh", "metadata": metadata, "spec": spec}
        self.admit = admit
        self.saved = {}
        self.left = set()
        self.writes_until_kill = None

    @property
    def spec(self):
        return self.target["spec"]

    @property
    def entries(self):
        return [msgspec.json.decode(text, type=UndoEntry) for text in self.saved.values()]

    def entry(self, tracker):
        return next(entry for entry in self.entries if entry.tracker == tracker)

    def write(self):
        if self.writes_until_kill is not None:
            if not self.writes_until_kill:
                raise Killed
            self.writes_until_kill -= 1

    def save(self, tracker, entry):
        self.write()
        if entry:
            self.saved[tracker] = msgspec.json.encode(entry)
        else:
            del self.saved[tracker]

    def finish(self):
        if entry := undo.unfinished(self.target, self.entries):
            document, left = undo.carry_out(self.target, entry)
            assert same(undo.carry_out(document, entry).document, document)
            if not same(document, self.target):
                self.write()
                self.target = self.admit(copied(document))
            for heir in undo.heirs(entry, self.entries):
                self.save(heir.tracker, heir)
            self.left.update(left)
            self.save(entry.tracker, undo.finished(entry))

    def apply(self, tracker, change):
        self.finish()
        if tracker not in self.saved:
            entry = undo.plan_apply(self.target, self.entries, tracker, change)
            answer = self.admit(copied(undo.carry_out(self.target, entry).document))
            self.save(tracker, undo.as_stored(entry, answer))
            self.finish()

    def restore(self, tracker):
        self.finish()
        if tracker in self.saved:
            self.save(tracker, undo.plan_restore(self.target, self.entries, self.entry(tracker)))
            self.finish()

    @contextlib.contextmanager
    def killed_after(self, writes):
        self.writes_until_kill = writes
        with contextlib.suppress(Killed):
            yield
        self.writes_until_kill = None


def merge(**spec):
    return Change({"spec": spec})


def add(path, *items):
    return Change(add=[Addition(parse(path), item) for item in items])


def random_value(rng, depth=0):
    if depth < 3 and rng.random() < 0.7 - 0.2 * depth:
        return {key: random_value(rng, depth + 1) for key in rng.sample("abc", rng.randint(0, 2))}
    return copied(rng.choice([None, None, 0, 1, True, "x", [], [1], [2, 1], [{"n": 1}, None]]))


def random_spec(rng):
    return {key: random_value(rng) for key in rng.sample("abc", rng.randint(0, 3))}


def random_change(rng):
    additions = [
        Addition(("spec", *rng.choices("abc", k=rng.randint(1, 2))), rng.choice([1, 2, {"n": 1}]))
        for _ in range(rng.randint(0, 2))
    ]
    return Change({"spec": random_spec(rng)} if rng.random() < 0.7 else None, additions)


def play(rng, run, change_of, kills, between=lambda: None):
    """Four trackers come and go, and then all leave."""
    steps = [(rng.choice("ABCD"), rng.random() < 0.65) for _ in range(10)]
    for tracker, comes in steps:
        change = change_of(rng)
        with run.killed_after(rng.randint(0, 4) if kills else None):
            if not comes:
                run.restore(tracker)
                continue
            with contextlib.suppress(PatchError):
                run.apply(tracker, change)
        between()
    for tracker in rng.sample("ABCD", 4):
        with run.killed_after(rng.randint(0, 4) if kills else None):
            run.restore(tracker)
        between()
        run.restore(tracker)
    assert not run.saved


@pytest.mark.parametrize("kills", [False, True])
def test_any_changes_restored_in_any_order_give_the_original(kills):
    for seed in range(500):
        rng = random.Random(seed)
        spec = random_spec(rng)
        run = Run(copied(spec))
        play(rng, run, random_change, kills)
        assert same(run.spec, spec), seed
        assert not run.left, seed


def test_when_one_leaves_the_rest_stand_as_if_it_had_never_come():
    compared = 0
    for seed in range(500):
        rng = random.Random(seed)
        spec = random_spec(rng)
        changes = {tracker: random_change(rng) for tracker in "ABC"}
        leaver = rng.choice("ABC")
        run, without = Run(copied(spec)), Run(copied(spec))
        with contextlib.suppress(PatchError):
            for tracker, change in changes.items():
                run.apply(tracker, change)
                if tracker != leaver:
                    without.apply(tracker, change)
            run.restore(leaver)
            assert same(unordered(run.spec), unordered(without.spec)), seed
            compared += 1
    assert compared > 100


def unordered(value):
    if isinstance(value, dict):
        return {key: unordered(item) for key, item in value.items()}
    return sorted(value, key=repr) if isinstance(value, list) else value


def test_a_merge_means_the_same_as_in_a_patch_step():
    for seed in range(300):
        rng = random.Random(seed)
        run, change = Run(random_spec(rng)), merge(**random_spec(rng))
        expected = patched(run.target, change.merge, [])
        run.apply("A", change)
        assert same(run.target, expected), seed


@pytest.mark.parametrize("kills", [False, True])
def test_an_outsiders_edits_survive(kills):
    def change_of(rng):
        fields = {key: rng.choice([1, 2, None]) for key in rng.sample("abc", 2)}
        return Change({"spec": {"map": fields}}, add("/spec/list", rng.randint(0, 3)).add)

    for seed in range(300):
        rng = random.Random(seed)
        expected = rng.choice([{}, {"map": {"a": 0, "b": 1}, "list": [0]}])
        run = Run(copied(expected))

        def outsider(rng=rng, run=run, expected=expected):
            roll, key, value = rng.random(), rng.choice("abz"), f"theirs-{rng.random()}"
            for spec in (run.spec, expected):
                if roll < 0.25:
                    spec.setdefault("map", {})[key] = value
                elif roll < 0.5:
                    spec.setdefault("list", []).insert(0, value)
                elif roll < 0.6:
                    spec.get("list", []).reverse()

        play(rng, run, change_of, kills, outsider)
        assert same(run.spec, expected), seed


@pytest.mark.parametrize("writes", range(4))
@pytest.mark.parametrize("leavers", ["AB", "BA"])
@pytest.mark.parametrize(
    ("first", "second"),
    [
        (merge(tls={"mode": "a"}), merge(tls={"mode": "b"})),
        (merge(tls={"mode": "a"}), merge(tls={"mode": "a"})),
        (merge(tls=None), merge(tls={"mode": "b"})),
        (merge(tls={"mode": "a"}), merge(tls="off")),
        (add("/spec/new/routes", "a"), add("/spec/new/routes", "b")),
        (add("/spec/new/routes", "a"), add("/spec/new/routes", "a")),
        (merge(routes=["a"]), add("/spec/routes", "b")),
    ],
)
def test_the_last_to_leave_restores_the_first_original(first, second, leavers, writes):
    spec = {"tls": {"mode": "original", "port": 1}, "routes": ["r"]}
    changes = {"A": first, "B": second}
    run, alone = Run(copied(spec)), Run(copied(spec))
    for tracker, change in changes.items():
        run.apply(tracker, change)
    alone.apply(leavers[1], changes[leavers[1]])
    with run.killed_after(writes):
        run.restore(leavers[0])
    run.restore(leavers[0])
    assert run.spec == alone.spec
    run.restore(leavers[1])
    assert run.spec == spec


def test_a_value_that_someone_else_changed_stays_and_is_reported():
    run = Run({"tls": "off", "port": 1})
    run.apply("A", merge(tls="strict", port=2))
    run.spec["tls"] = "theirs"
    assert undo.overridden(run.target, run.entries, run.entry("A")) == ("/spec/tls",)
    run.restore("A")
    assert run.spec == {"tls": "theirs", "port": 1}
    assert run.left == {"/spec/tls"}


def test_a_later_tracker_does_not_count_as_overriding():
    run = Run({"tls": "off"})
    run.apply("A", merge(tls="a"))
    run.apply("B", merge(tls="b"))
    assert undo.overridden(run.target, run.entries, run.entry("A")) == ()


def test_an_overwritten_heir_still_inherits_the_original():
    run = Run({"tls": "off"})
    run.apply("A", merge(tls="a"))
    run.apply("B", merge(tls="b"))
    run.spec["tls"] = "theirs"
    run.restore("A")
    run.spec["tls"] = "b"
    run.restore("B")
    assert run.spec == {"tls": "off"}


def test_an_item_that_was_already_there_is_neither_repeated_nor_removed():
    spec = {"routes": [{"name": "a", "weight": 1}]}
    run = Run(copied(spec))
    run.apply("A", add("/spec/routes", {"name": "a"}))
    assert run.spec == spec
    run.restore("A")
    assert run.spec == spec


def test_leaving_does_not_reorder_what_others_added():
    run = Run({"routes": []})
    run.apply("A", add("/spec/routes", "a", "shared"))
    run.spec["routes"].append("x")
    run.apply("B", add("/spec/routes", "b", "shared"))
    run.spec["routes"].append("y")
    run.restore("A")
    assert run.spec["routes"] == ["shared", "x", "b", "y"]


@pytest.mark.parametrize("writes", range(3))
def test_an_outsiders_twin_of_an_item_survives_a_replay(writes):
    run = Run({"routes": []})
    run.apply("A", add("/spec/routes", "a"))
    run.spec["routes"].append("a")
    with run.killed_after(writes):
        run.restore("A")
    run.spec["routes"].append("x")
    run.restore("A")
    assert run.spec["routes"] == ["a", "x"]


def with_defaults(document):
    if edge := document["spec"].get("edge"):
        edge.setdefault("class", "default")
        for route in edge.get("routes", []):
            route.setdefault("weight", 1)
            route.pop("unknown", None)
    return document


@pytest.mark.parametrize("writes", range(4))
@pytest.mark.parametrize("leavers", ["AB", "BA"])
def test_the_servers_defaults_are_not_taken_for_an_outsiders_edit(leavers, writes):
    run = Run({}, with_defaults)
    for tracker in "AB":
        with run.killed_after(writes):
            run.apply(tracker, add("/spec/edge/routes", {"name": tracker}))
        run.apply(tracker, add("/spec/edge/routes", {"name": tracker}))
    assert run.spec["edge"]["routes"] == [{"name": "A", "weight": 1}, {"name": "B", "weight": 1}]
    for tracker in leavers:
        with run.killed_after(writes):
            run.restore(tracker)
        run.restore(tracker)
    assert (run.spec, run.left) == ({}, set())


def test_an_item_that_someone_else_edited_stays_and_is_reported():
    run = Run({}, with_defaults)
    run.apply("A", add("/spec/edge/routes", {"name": "a"}))
    run.spec["edge"]["routes"][0]["weight"] = 5
    run.restore("A")
    assert run.spec["edge"]["routes"] == [{"name": "a", "weight": 5}]
    assert run.left == {"/spec/edge/routes"}


def test_a_change_that_the_server_prunes_is_refused_before_it_is_saved():
    run = Run({}, with_defaults)
    with pytest.raises(PatchError, match="does not store /spec/edge/routes"):
        run.apply("A", add("/spec/edge/routes", {"name": "a", "unknown": 1}))
    assert (run.spec, run.saved) == ({}, {})


def test_a_label_returns_though_the_server_dropped_the_empty_map():
    def without_empty_labels(document):
        if not document["metadata"].get("labels", True):
            del document["metadata"]["labels"]
        return document

    run = Run({}, without_empty_labels)
    run.target["metadata"]["labels"] = {"a": "1"}
    run.apply("A", Change({"metadata": {"labels": {"a": None}}}))
    assert field(run.target, ("metadata", "labels")) is ABSENT
    run.restore("A")
    assert run.target["metadata"]["labels"] == {"a": "1"}


def test_a_recreated_target_is_not_given_the_old_ones_values():
    run = Run({"tls": "off"})
    run.apply("A", merge(tls="strict"))
    planned = undo.plan_restore(run.target, run.entries, run.entry("A"))
    run.target["metadata"]["uid"] = "u2"
    for entry in (planned, undo.plan_restore(run.target, run.entries, run.entry("A"))):
        assert undo.carry_out(run.target, entry).document["spec"] == {"tls": "strict"}


@pytest.mark.parametrize(("writes", "possible"), [(1, True), (2, False)])
def test_a_plan_can_be_withdrawn_only_before_it_is_written(writes, possible):
    run = Run({"tls": "off"})
    with run.killed_after(writes):
        run.apply("A", merge(tls="strict"))
    assert undo.can_withdraw(run.target, run.entries, run.entry("A")) is possible
    assert undo.withdrawn(run.entry("A")) is None
    run.finish()
    applied = run.entry("A")
    with run.killed_after(writes):
        run.restore("A")
    assert undo.can_withdraw(run.target, run.entries, run.entry("A")) is possible
    assert undo.withdrawn(run.entry("A")) == applied


def test_a_written_plan_cannot_be_withdrawn_though_the_server_defaulted_it():
    run = Run({"edge": {"class": "mine", "routes": []}}, with_defaults)
    with run.killed_after(2):
        run.apply("A", add("/spec/edge/routes", {"name": "a"}))
    assert not undo.can_withdraw(run.target, run.entries, run.entry("A"))


def test_no_plan_is_made_over_an_unfinished_one():
    run = Run({})
    with run.killed_after(1):
        run.apply("A", merge(tls="a"))
    assert undo.plan_apply(run.target, run.entries, "A", merge(tls="a")) == run.entry("A")
    with pytest.raises(RuntimeError, match="tracker A must be finished"):
        undo.plan_apply(run.target, run.entries, "B", merge(tls="b"))


@pytest.mark.parametrize(
    ("change", "message"),
    [
        (add("/metadata/finalizers", "a.io/b"), "finalizer"),
        (Change({"metadata": {"name": "other"}}), "identifies"),
        (add("/spec/tls", 1), "/spec/tls is not a list"),
        (add("/spec/routes/0/hosts", 1), "/spec/routes is not a map"),
        (add("", 1), "path of a list"),
        (merge(tls="x" * undo.MAX_ENTRY_BYTES), "256 KiB"),
    ],
)
def test_a_change_that_could_not_be_undone_safely_is_refused(change, message):
    with pytest.raises(PatchError, match=message):
        Run({"tls": "off", "routes": [{}]}).apply("A", change)


def test_a_secret_is_refused_as_a_target():
    secret = {"apiVersion": "v1", "kind": "Secret", "metadata": {"uid": "u"}}
    with pytest.raises(PatchError, match="Secret"):
        undo.plan_apply(secret, [], "A", Change({"data": {"a": "Yg=="}}))


def test_an_entry_saved_by_the_first_release_is_still_restored():
    run = Run({"tls": "strict", "new": {"routes": ["a"]}})
    run.saved["A"] = b"""{"tracker": "A", "change": "c", "uid": "u1", "sequence": 1, "edits": [
        {"action": "Set", "path": ["spec", "tls"], "value": "\\"strict\\"", "original": "null"},
        {"action": "Delete", "path": ["spec", "port"], "original": "80"},
        {"action": "Add", "path": ["spec", "new", "routes"], "value": "\\"a\\"", "added": true,
         "created": 2}]}"""
    run.restore("A")
    assert run.spec == {"tls": None, "port": 80}

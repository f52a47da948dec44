"""What the trash takes for one deletion, and what it drops for lack of room."""

import json
import random
import subprocess
import sys
import time
from collections import Counter

import msgspec
import pytest
from click.testing import CliRunner

from controller.api import names
from controller.cli import run
from controller.engine.history.reader import EVERY_KIND
from controller.engine.history.timeline import Timeline
from controller.engine.snapshots import in_trash
from controller.engine.snapshots.format import ClusterIdentity
from controller.engine.snapshots.in_trash import Coverage, PartName, TrashGap
from controller.engine.trash_volumes import VolumeState, next_change
from controller.kube.decoding import Event, meta_of
from controller.kube.objects import Meta
from controller.ops.restore.sources import Source, Sources
from controller.policy.known_finalizers import known_finalizers
from controller.reconcilers.trash.pending import PendingDeletions
from controller.reconcilers.trash.rejected import RejectedEntries
from controller.reconcilers.trash.space import TrashSpace
from controller.reconcilers.trash.store import KindProgress, NewEntry, TrashStore, hold_back, packed
from tests.unit.graph.building import BUILT_IN, item, obj


class Stream:
    def __init__(self):
        self.pending, self.now = PendingDeletions(known_finalizers()), 0.0

    def send(self, document, version, event="DELETED", **metadata):
        metadata = document["metadata"] | {"resourceVersion": str(version), **metadata}
        timeline = Timeline(item(document).resource)
        raw = json.dumps(document | {"metadata": metadata}).encode()
        timeline.observe(Event(event, msgspec.Raw(raw)))
        self.pending.add(*timeline.deleted.values(), self.now)

    def parts(self, after, behind=0):
        self.now += after
        return self.pending.take(self.now, list(BUILT_IN.values()), self.now - behind)

    def take(self, after):
        return {
            p.root.title: sorted(o.saved.ref.name for o in p.objects) for p in self.parts(after)
        }


class StoredSecrets:
    def __init__(self, *entries):
        secrets = (
            each for entry in entries for each in entry.secrets(ClusterIdentity("")).values()
        )
        self._by_name = {each["metadata"]["name"]: each for each in secrets}

    async def list_meta(self, _):
        return list(map(meta_of, self._by_name.values())), ""

    async def get(self, _resource, _namespace, name):
        return self._by_name[name]

    async def replace(self, _resource, secret):
        self._by_name[secret["metadata"]["name"]] = secret

    async def read_back(self):
        """What `restore` says may be missing from the one deletion, and the trash's gaps."""
        sources = Sources(self, "trash")
        (deletion,), sources.trash_gaps = await in_trash.trashed(self, "trash", [])
        snapshot = await sources.read(Source(0, deletion.target, deletion, deletion.uid))
        return snapshot.unseen[deletion.uid], sources.trash_gaps


def test_an_object_joins_a_cause_that_is_seen_later_or_was_saved_long_ago():
    stream, owner = Stream(), obj("ConfigMap", "owner")
    child = obj("Secret", "child", owners=[owner])
    stream.send(child, 11)
    stream.now += 0.9
    stream.send(owner, 10)
    assert stream.take(0.5) == {}
    assert stream.take(1) == {"ConfigMap shop/owner": ["child", "owner"]}
    stream.send(obj("Secret", "grandchild", owners=[child]), 12)
    assert stream.take(100) == {"ConfigMap shop/owner": ["grandchild"]}

    namespace = obj("Namespace", "shop")
    stream.send(namespace, 20, "MODIFIED", deletionTimestamp="2026-01-01T00:10:00Z")
    assert stream.take(2) == {"Namespace shop": ["shop"]}
    assert stream.take(86_400) == {}
    stream.send(obj("Secret", "slow"), 21)
    stream.send(namespace, 22)
    stream.send(obj("Secret", "of-a-successor"), 30)
    assert stream.take(2) == {
        "Namespace shop": ["slow"],
        "Secret shop/of-a-successor": ["of-a-successor"],
    }


def test_the_end_of_a_namespace_is_saved_before_the_checkpoint_passes_it():
    stream, namespace = Stream(), obj("Namespace", "shop")
    stream.send(namespace, 20, "MODIFIED", deletionTimestamp="2026-01-01T00:10:00Z")
    assert [each.outcome for each in stream.parts(2)] == [""]
    stream.send(namespace, 25)
    stream.pending.note_gone(stream.pending.known(namespace["metadata"]["uid"]), stream.now)
    assert [version for _, version in stream.pending.unsaved()] == [24]
    assert [(each.objects, each.outcome) for each in stream.parts(2)] == [([], "Ended")]
    assert list(stream.pending.unsaved()) == []


def test_a_full_buffer_is_taken_at_once_but_ends_no_namespace_while_a_kind_is_behind():
    stream, namespace = Stream(), obj("Namespace", "shop")
    maps, secrets = (item(obj(kind, "a")).resource for kind in ("ConfigMap", "Secret"))
    stream.send(namespace, 20, "MODIFIED", deletionTimestamp="2026-01-01T00:10:00Z")
    stream.send(namespace, 900)
    stream.pending.note_gone(stream.pending.known(namespace["metadata"]["uid"]), stream.now)
    assert stream.parts(10, behind=10) == []
    sent = 0
    while stream.pending.has_room_for(maps):
        stream.send(
            obj("ConfigMap", f"map-{sent}", data={"a": "x" * 100_000}), 21 + (sent := sent + 1)
        )
    assert (sent, stream.pending.has_room_for(secrets)) == (42, True)
    assert [(len(p.objects), p.outcome) for p in stream.parts(0, behind=10)] == [(43, "")]
    assert [(p.objects, p.outcome) for p in stream.parts(0)] == [([], "Ended")]


def test_what_has_no_exact_version_is_nobodys_cause():
    stream, owner = Stream(), obj("ConfigMap", "owner")
    stream.send(owner, 10)
    stream.pending.known(owner["metadata"]["uid"]).is_undated = True
    stream.send(obj("Secret", "perhaps-earlier", owners=[owner]), 11)
    assert len(stream.take(2)) == 2


@pytest.mark.parametrize("order", ["together", "the owner first", "the dependent first"])
def test_an_owners_deletion_names_the_kind_of_a_dependent_that_has_no_exact_version(order):
    stream, owner = Stream(), obj("ConfigMap", "owner")
    dependent = obj("Secret", "perhaps-earlier", owners=[owner])
    sent = [(dependent, 5), (owner, 10)]
    for document, version in reversed(sent) if order == "the owner first" else sent:
        stream.send(document, version)
        stream.pending.known(document["metadata"]["uid"]).is_undated = document is dependent
        if document is dependent and order == "the dependent first":
            stream.now += 2
        elif document is owner and order != "together":
            stream.parts(2 if order == "the owner first" else 0)

    lacking = {part.root.title: part.root.may_lack for part in stream.parts(2)}
    assert lacking[str(item(owner).ref)] == {item(dependent).resource}


def test_rejected_entries_keep_their_order_and_a_flood_of_them_evicts_only_its_own():
    stream, rejected = Stream(), RejectedEntries()

    def entry(document, version):
        stream.send(document, version)
        return NewEntry(stream.parts(2), {})

    owner = obj("ConfigMap", "owner")
    first, second = entry(owner, 10), entry(obj("Secret", "child", owners=[owner]), 11)
    rejected.add(first, 0)
    assert (rejected.hold_up(first), rejected.hold_up(second)) == (False, True)
    assert (rejected.due(0), rejected.due(1)) == ([], [first])
    assert [version for _, version in rejected.unsaved()] == [9]
    flood = [entry(obj("ClusterRole", f"role-{n}"), 20 + n) for n in range(300)]
    assert not rejected.hold_up(flood[0])
    for each in flood:
        rejected.add(each, 100)
    given_up = rejected.give_up(100)
    assert given_up == flood[len(rejected) - 1 :][::-1] != []
    assert rejected.give_up(3650) == [first]


def test_gaps_are_merged_so_that_none_is_forgotten_and_they_stay_few():
    store = TrashStore(None, "trash", 256 << 20)
    for hour in range(50):
        store.note_gap(TrashGap("missed", hour * 3600, hour * 3600 + 60, [f"kind{hour}"]))
    assert [(each.since, each.until) for each in store.gaps] == [
        (0, 60),
        (3600, 3660),
        (7200, 49 * 3600 + 60),
    ]
    assert "of kind2, kind3, kind4 and others, because" in str(store.gaps[-1])


@pytest.mark.parametrize(("stopped_after", "is_whole"), [(1, False), (60, True)])
async def test_a_cascade_that_an_outage_may_have_cut_short_is_not_whole(stopped_after, is_whole):
    stream, owner, saved_at = Stream(), obj("Shop", "corner"), time.time() - 3600
    stream.send(owner, 10)
    entry = NewEntry(stream.parts(2), {})
    entry.id = int(saved_at * 1e9)
    coverage = msgspec.json.encode(Coverage(saved_at + stopped_after, [])).decode()
    checkpoint = {"name": in_trash.CHECKPOINT, "annotations": {in_trash.COVERAGE: coverage}}
    stored = StoredSecrets(entry)
    await stored.replace(None, {"metadata": checkpoint})
    unseen, gaps = await stored.read_back()
    assert (not unseen, [each.cause for each in gaps]) == (is_whole, ["behind"])


async def test_a_cascade_is_not_whole_while_a_part_of_it_is_rejected():
    stream, owner, began = Stream(), obj("Shop", "corner"), time.time() - 1800
    stream.send(owner, 10)
    first = NewEntry(stream.parts(2), {})
    stream.send(obj("Secret", "child", owners=[owner]), 11)
    second, rejected = NewEntry(stream.parts(2), {}), RejectedEntries()
    first.id, second.made_at = int(began * 1e9), began + 2
    rejected.add(second, 0)
    progress = {"secrets": KindProgress(500, 500, time.time())}
    hold_back(progress, rejected.unsaved(), rejected.waiting_since)
    stored = StoredSecrets(first)
    await TrashStore(stored, "trash", 256 << 20).write_checkpoint(progress)
    unseen, gaps = await stored.read_back()
    assert (list(unseen), [each.since for each in gaps]) == ([EVERY_KIND], [second.made_at])


@pytest.mark.parametrize("has_beginning", [True, False])
async def test_an_end_that_is_seen_after_a_restart_does_not_stand_for_the_beginning(has_beginning):
    stream, namespace, stamp = Stream(), obj("Namespace", "shop"), "2026-01-01T00:10:00Z"
    stream.send(namespace, 20, "MODIFIED", deletionTimestamp=stamp)
    stream.send(obj("Secret", "quick"), 21)
    beginning = NewEntry(stream.parts(2), {})
    stream.send(obj("Secret", "slow"), 22)
    middle, stream = NewEntry(stream.parts(2), {}), Stream()
    stream.send(namespace, 30, deletionTimestamp=stamp)
    stream.pending.note_gone(stream.pending.known(namespace["metadata"]["uid"]), stream.now)
    end = NewEntry(stream.parts(2), {EVERY_KIND: "it began before the history does"})
    beginning.id, middle.id, end.id = 1, 2, 3
    stored = StoredSecrets(*[beginning] * has_beginning, middle, end)
    unseen, _ = await stored.read_back()
    assert (not unseen) == has_beginning


def test_no_entry_is_evicted_while_an_older_one_stays():
    """The older one may have the beginning of its deletion, which would then look whole."""
    space, stored = TrashSpace(1_000), [PartName(n, 1, 80, "shop") for n in range(3)]
    for each in stored:
        space.add(each, Meta())
    assert space.to_evict("shop", 150, spared=[1]) == stored[:1]


def test_a_flood_of_separate_deletions_takes_few_entries():
    stream = Stream()
    for n in range(1_000):
        stream.send(obj("ConfigMap", f"map-{n}"), 10 + n)
    entries = list(packed(stream.parts(2), 1 << 20, {}))
    assert [len(each.parts) for each in entries] == [400, 400, 200]
    assert stream.pending.waiting_since is None


@pytest.mark.parametrize("seed", range(5))
def test_the_bound_holds_and_only_a_namespace_evicts_its_own_oldest(seed):
    chance, space, outcomes = random.Random(seed), TrashSpace(1_000), Counter()
    for entry in range(300):
        namespace, size = chance.choice("aaaabcdef"), chance.randint(1, 120)
        own = sorted(each for each in space.secrets if each.namespace == namespace)
        evicted = space.to_evict(namespace, size, ())
        outcomes["refused" if evicted is None else "evicted" if evicted else "fits"] += 1
        if evicted is not None:
            assert evicted == own[: len(evicted)]
            for each in evicted:
                space.remove(each)
            space.add(PartName(entry, 1, size, namespace), Meta())
        assert space.used == sum(each.size for each in space.secrets) <= 1_000
    assert len(outcomes) == 3


async def test_an_entry_whose_index_the_server_would_reject_is_refused():
    stream, store = Stream(), TrashStore(None, "trash", 256 << 20)
    for n in range(400):
        stream.send(obj("Role", f"{n}-{'x' * 700}"), 10 + n)
    (entry,) = packed(stream.parts(2), 1 << 20, {})
    assert not await store.save(entry)
    assert store.dropped["refused"] == 1


def test_a_volume_that_was_kept_before_the_trash_saw_it_is_retained_too():
    def change(annotations):
        meta = item(obj("PersistentVolume", "data", annotations=annotations)).meta
        return next_change(meta, VolumeState("Delete", True, None, True), 0)

    keep = {"teardown.dev/keep": "true"}
    patch, _ = change(keep)
    assert patch["spec"] == {"persistentVolumeReclaimPolicy": "Retain"}
    assert names.RETAINED_FOR_TRASH not in patch["metadata"]["annotations"]
    # A tool that puts Delete back has the last word.
    assert change(keep | patch["metadata"]["annotations"]) is None


@pytest.mark.parametrize(
    ("flags", "cause"),
    [
        (["--trash=soon"], "not a duration"),
        (["--trash=0s"], "at least 1s"),
        (["--trash=1h", "--trash-size=1.5Ti"], "not a size"),
        (["--trash-volumes"], "need --trash"),
    ],
)
def test_bad_flags_are_refused(flags, cause):
    result = CliRunner().invoke(run.command, flags)
    assert (result.exit_code, cause in result.output) == (2, True)


def test_nothing_of_the_trash_is_imported_while_it_is_off():
    code = "import sys, controller.reconcilers.process; print(*sys.modules)"
    modules = subprocess.check_output([sys.executable, "-c", code], text=True).split()
    assert "controller.reconcilers.manager" in modules
    assert [each for each in modules if "trash" in each] == []

"""Which source a restore takes a deletion from, and what it admits that it may lack."""

import json
import time
from types import SimpleNamespace

import pytest

from controller.api import names
from controller.engine.history.grouping import separate_deletions
from controller.engine.history.reader import EVERY_KIND, Gap, History
from controller.engine.snapshots import format as snapshot
from controller.engine.snapshots.format import ClusterIdentity, Header, names_of
from controller.kube import clock
from controller.kube.errors import UnreachableError
from controller.kube.objects import CLAIM
from controller.kube.resources import NAMESPACES, SECRETS, VOLUMES
from controller.ops.restore.named import _Finder
from controller.ops.restore.recent import RecentDeletions
from controller.ops.restore.sources import Sources, Wanted, _file
from controller.ops.snapshots import files
from tests.unit.engine.test_history import Events
from tests.unit.graph.building import BUILT_IN, item, obj

HOUR = 3600
HERE = ClusterIdentity("https://127.0.0.1")
KINDS = list(BUILT_IN.values())


def save(*documents, age, **fields):
    """As `teardown delete` does with the first of them."""
    kinds = names_of(item(each).resource for each in documents)
    target = str(item(documents[0]).ref)
    header = Header(1, HERE, clock.stamp(time.time() - age), target, kinds, **fields)
    encoder, path = snapshot.Encoder(header), files.new_path(header.target)
    path.parent.mkdir(exist_ok=True)
    parts = [encoder.add(json.dumps(each).encode()) for each in documents]
    path.write_bytes(b"".join(parts) + encoder.finish())


def history_of(events, **gaps):
    history = History(KINDS, deleted={each.saved.meta.uid: each for each in events.deleted})
    history.gaps = {each: gaps.get(each.plural, Gap(0)) for each in KINDS}
    return history


async def found(events, notes=None):
    """What `restore namespace shop` finds."""
    cluster, sources = SimpleNamespace(discovery=KINDS), Sources(None, "")
    listed = sorted((_file(*each) for each in files.headers()), key=lambda each: -each.saved_at)
    sources.cluster, sources._listed = HERE, listed
    sources.notes = [] if notes is None else notes
    deletions = separate_deletions(events.deleted, KINDS)
    recent = RecentDeletions(cluster, "shop", history_of(events), deletions)
    wanted = Wanted("namespace", "", "shop")
    finder = _Finder(cluster, sources, recent, await sources.holding([wanted]))
    return await finder.find(wanted, NAMESPACES)


async def restored(events):
    return {each.ref.name for each in (await found(events)).objects.values()}


def deletion(namespace, *contents, age):
    events = Events()
    events.begin(namespace, at=clock.stamp(time.time() - age))
    events.remove(*contents, namespace)
    return events


async def test_a_commands_snapshot_wins_however_long_the_watch_cache_has_its_last_layer():
    namespace = obj("Namespace", "shop")
    save(namespace, obj("ConfigMap", "menu"), age=5 * HOUR + 60)

    assert await restored(deletion(namespace, age=5 * HOUR)) == {"shop", "menu"}
    assert await restored(Events()) == {"shop", "menu"}


async def test_a_deletion_that_was_given_up_brings_nothing_back_once_the_history_has_gone():
    namespace = obj("Namespace", "shop")
    save(namespace, obj("RoleBinding", "revoked-since"), age=48 * HOUR)

    events = deletion(namespace, obj("ConfigMap", "added-since"), age=60)
    assert await restored(events) == {"shop", "added-since"}
    assert await restored(Events()) == {"shop", "added-since"}

    await found(events, notes := [])
    (note,) = notes
    assert "An earlier attempt to delete Namespace shop" in note


@pytest.mark.parametrize(
    ("root", "unseen"),
    [
        (obj("Database", "orders"), {"secrets", "persistentvolumeclaims"}),
        (
            obj("Application", "shop", finalizers=["a/b"]),
            {"secrets", "persistentvolumeclaims", "persistentvolumes"},
        ),
        (obj("StatefulSet", "db"), {"persistentvolumeclaims"}),
        (obj("Deployment", "web"), set()),
    ],
)
def test_what_an_object_may_have_taken_along_is_not_passed_off_as_nothing(root, unseen):
    events, expired = Events(), Gap(1000)
    events.remove(root)
    history = history_of(events, **{SECRETS.plural: Gap(None, UnreachableError("no answer"))})
    history.gaps |= {BUILT_IN[CLAIM]: expired, BUILT_IN[VOLUMES.group_kind]: expired}

    assert history.unseen(*events.deleted).keys() == unseen
    assert history_of(events).unseen(*events.deleted) == {}


def test_a_metrics_server_that_is_down_hides_nothing():
    events = deletion(obj("Namespace", "shop"), age=0)
    history = history_of(events)
    history.silent_groups = ["metrics.k8s.io", "wardle.example.com"]

    assert list(history.unseen(*events.deleted)) == ["wardle.example.com"]


async def test_a_later_snapshot_of_the_same_object_does_not_hide_what_an_earlier_one_lacks():
    namespace = obj("Namespace", "shop")
    save(namespace, age=120, unseen={"secrets": "forbidden"})
    save(namespace, age=60)

    assert list((await found(Events())).unseen.values()) == [{"secrets": "forbidden"}]


async def test_a_requested_teardown_keeps_its_snapshot_however_long_its_steps_took():
    namespace = obj("Namespace", "shop")
    save(namespace, obj("ConfigMap", "menu"), age=48 * HOUR)
    marks = {names.REQUESTED: namespace["metadata"]["uid"]}
    namespace["metadata"]["annotations"] = marks

    assert await restored(deletion(namespace, age=60)) == {"shop", "menu"}


async def test_a_snapshot_that_found_the_namespace_terminating_hides_no_other_source():
    namespace, left = obj("Namespace", "shop"), obj("ConfigMap", "left")
    terminating = {"deletionTimestamp": clock.stamp(time.time() - 60)}
    save(namespace | {"metadata": namespace["metadata"] | terminating}, left, age=30)

    (unseen,) = (await found(Events())).unseen.values()
    assert "already being deleted" in unseen[EVERY_KIND]

    whole = await found(deletion(namespace, obj("ConfigMap", "went-first"), age=60))
    assert {each.ref.name for each in whole.objects.values()} == {"shop", "left", "went-first"}
    assert not any(whole.unseen.values())


async def test_of_two_namesakes_the_one_that_the_command_deleted_comes_back():
    first, second = obj("Secret", "keys"), obj("Secret", "keys")
    first["metadata"]["uid"], second["metadata"]["uid"] = "first", "second"
    save(obj("Namespace", "shop"), first, second, age=60, dropped=["first"])
    sources = Sources(None, "")
    sources.cluster, sources._listed = HERE, [_file(*each) for each in files.headers()]

    for asked, chosen in (("", "second"), ("first", "first")):
        (held,) = await sources.holding([wanted := Wanted("secret", "shop", "keys", asked)])
        assert [each.meta.uid for each in held.find(wanted)] == [chosen]

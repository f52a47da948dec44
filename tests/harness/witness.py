"""Watches kinds and gives one history of them, in the order in which etcd made the changes.

On a plane with one etcd, a resourceVersion is etcd's revision, which orders changes across kinds.
"""

import http.client
import itertools
import json
import socket
import threading
from contextlib import closing, suppress
from dataclasses import dataclass, field

from tests.harness.client import ApiError
from tests.harness.objects import ALL, describe
from tests.harness.waiting import eventually

RECONNECT_PAUSE = 0.1


@dataclass(frozen=True)
class Change:
    revision: int
    what: str  # added, modified, terminating or gone
    name: str
    uid: str
    obj: dict = field(repr=False)
    exact: bool = True  # False if a lost watch means it happened at or before `revision`


class Witness:
    """Sees what happens after it is made. Objects are told apart by UID."""

    def __init__(self, api, *kinds):
        self._api = api
        self._changes = []
        self._live = {kind: {} for kind in kinds}
        self._connections = {}
        self._closed = threading.Event()
        for kind in kinds:
            version, self._live[kind] = self._list(kind)
            threading.Thread(target=self._follow, args=(kind, version), daemon=True).start()

    def close(self):
        self._closed.set()
        for connection in list(self._connections.values()):
            with suppress(OSError, AttributeError):
                connection.sock.shutdown(socket.SHUT_RDWR)

    def history(self):
        """Every change so far, after catching up with the server's present state."""
        for kind in self._live:
            eventually(lambda kind=kind: self._caught_up(kind), f"the watch of {kind} to catch up")
        return sorted(self._changes, key=lambda change: change.revision)

    def of(self, obj):
        self._require_watched(obj)
        return [change for change in self.history() if change.uid == obj["metadata"]["uid"]]

    def wait(self, obj, *whats):
        """Waits for the object's first change of one of these sorts, and returns it."""
        __tracebackhide__ = True
        self._require_watched(obj)
        uid = obj["metadata"]["uid"]
        return eventually(
            lambda: next((c for c in self._changes if c.uid == uid and c.what in whats), None),
            f"{describe(obj)} to be {' or '.join(whats)}",
        )

    def assert_order(self, *stages):
        """Each stage, an object or a list, was gone before any of the next began terminating."""
        __tracebackhide__ = True
        self._assert_stages(stages, "terminating", "gone")

    def assert_gone_in_order(self, *stages):
        """Each stage was gone before any of the next was gone, as with a subject that is held."""
        __tracebackhide__ = True
        self._assert_stages(stages, "gone")

    def assert_untouched(self, *objs):
        __tracebackhide__ = True
        for obj in objs:
            changes = [change for change in self.of(obj) if change.what != "added"]
            assert not changes, f"{describe(obj)} was touched: {changes}"

    def _assert_stages(self, stages, *begins):
        __tracebackhide__ = True
        stages = [[stage] if isinstance(stage, dict) else stage for stage in stages]
        for earlier, later in itertools.pairwise(stages):
            last = max((self.wait(obj, "gone") for obj in earlier), key=lambda c: c.revision)
            starts = [self.wait(obj, *begins) for obj in later]
            assert all(c.exact for c in starts), f"the watch was lost around {starts}"
            first = min(starts, key=lambda c: c.revision)
            assert last.revision < first.revision, f"{first} came before {last}"

    def _require_watched(self, obj):
        watched = {self._api.resource(kind).kind for kind in self._live}
        assert obj["kind"] in watched, f"this witness does not watch {obj['kind']}"

    def _list(self, kind):
        listed = self._api.request("GET", self._api.path(kind, None, ALL))
        resource = self._api.resource(kind)
        head = {"apiVersion": resource.api_version, "kind": resource.kind}
        items = {obj["metadata"]["uid"]: head | obj for obj in listed.get("items") or []}
        return listed["metadata"]["resourceVersion"], items

    def _caught_up(self, kind):
        version, listed = self._list(kind)
        seen = dict(self._live[kind])
        return all(
            uid in seen and _revision(seen[uid]) >= _revision(obj) for uid, obj in listed.items()
        ) and all(uid in listed or _revision(obj) > int(version) for uid, obj in seen.items())

    def _follow(self, kind, version):
        while not self._closed.is_set():
            with suppress(OSError, http.client.HTTPException, ValueError, ApiError):
                for event in self._watch(kind, version):
                    if event["type"] == "ERROR":
                        version = self._relist(kind)
                        break
                    version = event["object"]["metadata"]["resourceVersion"]
                    self._note(kind, event["object"], int(version), event["type"] == "DELETED")
            self._closed.wait(RECONNECT_PAUSE)

    def _watch(self, kind, version):
        with closing(self._api.connect(timeout=None)) as connection:
            self._connections[kind] = connection
            query = {"watch": "true", "resourceVersion": version}
            path = self._api.path(kind, None, ALL)
            response = self._api.send(connection, "GET", path, query=query)
            if response.status == 200 and not self._closed.is_set():
                yield from map(json.loads, response)

    def _relist(self, kind):
        version, listed = self._list(kind)
        known = dict(self._live[kind])
        for uid in known.keys() - listed.keys():
            self._note(kind, known[uid], int(version), True, exact=False)
        for uid, obj in listed.items():
            if uid not in known or _revision(known[uid]) != _revision(obj):
                self._note(kind, obj, _revision(obj), False, exact=False)
        return version

    def _note(self, kind, obj, revision, gone, exact=True):
        live, uid = self._live[kind], obj["metadata"]["uid"]
        if gone:
            what = "gone"
        elif uid not in live:
            what = "added"
        elif "deletionTimestamp" in obj["metadata"].keys() - live[uid]["metadata"].keys():
            what = "terminating"
        else:
            what = "modified"
        self._changes.append(Change(revision, what, describe(obj), uid, obj, exact))
        if gone:
            live.pop(uid, None)
        else:
            live[uid] = obj


def _revision(obj):
    return int(obj["metadata"]["resourceVersion"])

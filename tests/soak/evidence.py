"""Checks, after a round, that snapshots and Events were stored before the deletions that need them.

An object's resourceVersion is the etcd revision of its last write, so it says which came first.
"""

import base64
import gzip
import json
import math

from tests.harness import ALL
from tests.harness.objects import describe
from tests.soak.model import SNAPSHOT_NAMESPACE, uid
from tests.soak.promises import UNSAVED, UNWARNED, Breach


def breaches(api, witness, state_home=None):
    """`state_home` is the commands' XDG_STATE_HOME."""
    secrets = api.list("Secret", SNAPSHOT_NAMESPACE, labels="teardown.dev/snapshot")
    in_secrets = [
        (each, _revision(secret))
        for secret in secrets
        for each in _uids(base64.b64decode(secret["data"]["snapshot"]))
    ]
    files = state_home.glob("kube-teardown/*.gz") if state_home else ()
    in_files = [(each, 0) for path in files for each in _uids(path.read_bytes())]
    notices = [
        (event["involvedObject"]["uid"], _revision(event))
        for event in api.list("Event", ALL)
        if event["reason"] == "Expiring"
    ]
    witness.counts["deletions found in a snapshot"] += len(witness.owed_snapshots)
    return [
        *_missing(UNSAVED, witness.owed_snapshots, in_secrets),
        *_missing(UNSAVED, witness.owed_files, in_files),
        *_missing(UNWARNED, witness.owed_notices, notices),
    ]


def _missing(promise, deletions, stored):
    first = dict(sorted(stored, reverse=True))
    for obj, revision in deletions:
        if first.get(uid(obj), math.inf) > revision:
            yield Breach(promise, revision, f"{describe(obj)} went before that was stored")


def _uids(snapshot):
    return [uid(each) for each in json.loads(gzip.decompress(snapshot))["items"]]


def _revision(obj):
    return int(obj["metadata"]["resourceVersion"])

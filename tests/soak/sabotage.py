"""`python -m tests.soak.sabotage GUARD run ...` is the controller with one guard broken.

The product has no switch for this. Replacing a name that no longer exists is an error.
"""

import sys
from contextlib import suppress
from unittest.mock import patch

from controller.cli.main import main
from controller.engine import finalizer
from controller.engine.actions import delete
from controller.engine.in_use.usage import Use
from controller.engine.selecting.finder import Finder
from controller.engine.selecting.other_subjects import OtherSubjects
from controller.graph import keep
from controller.graph.order.ordering import Order
from controller.kube.client import Client
from controller.kube.errors import KubeError
from controller.policy import decision
from controller.policy.progress import Progress
from controller.reconcilers.breaker import PolicyBreaker, Verdict
from controller.reconcilers.registry import PolicyEntry
from controller.reconcilers.subject.writer import RecordingWriter
from controller.runtime.events import Recorder


async def _unconditional(request, self, method, path, **options):
    if method == "DELETE":
        del options["body"]["preconditions"]
    return await request(self, method, path, **options)


async def _from_the_cache(find, self, *, live):
    return await find(self, live=False)


async def _empty_on_failure(find, self, *, live):
    with suppress(KubeError):
        return await find(self, live=live)
    return []


def _all_at_once(follow, self, policy):
    for step in policy.steps:
        step.ancestors = frozenset()
    follow(self, policy)


def _one_layer(_, objects):
    return Order([list(range(len(objects)))] if objects else [])


async def _strip_all(_, client, resource, subject, __):
    await client.json_patch(resource, subject, [{"op": "remove", "path": "/metadata/finalizers"}])


def _first_generation(compile_, entry):
    if not getattr(entry, "policy", None):
        compile_(entry)


async def _nothing(*_):
    pass


# What to replace, and with what. A function gets the original as its first argument.
GUARDS = {
    "delete preconditions": (Client, "request", _unconditional),
    "live confirmation": (Finder, "find", _from_the_cache),
    "a failed list holds": (Finder, "find", _empty_on_failure),
    "step order": (Progress, "follow", _all_at_once),
    "order within a step": (delete, "order", _one_layer),
    "finished means gone": (
        delete.Delete,
        "as_good_as_gone",
        lambda _, __, t, ___: t.meta.terminating,
    ),
    "keep marks": (keep, "_MARKS", {}),
    "sharing": (OtherSubjects, "refresh", _nothing),
    "the last sharer deletes": (OtherSubjects, "mark_reached", lambda *_: None),
    "use check": (Use, "hold", lambda *_: None),
    "last look": (Progress, "unconfirmed", lambda *_: []),
    "successor check": (RecordingWriter, "confirm_held", _nothing),
    "edits": (PolicyEntry, "_compile", _first_generation),
    "pause": (decision, "_stop_by_cache", lambda *_: None),
    "snapshot": (RecordingWriter, "snapshot", _nothing),
    "breaker": (PolicyBreaker, "verdict", lambda *_: Verdict(counted=True)),
    "expiry notice": (Recorder, "store_warning", _nothing),
    "release": (finalizer, "release", _nothing),
    "only our finalizer": (finalizer, "release", _strip_all),
}

if __name__ == "__main__":
    owner, name, replacement = GUARDS[sys.argv.pop(1)]
    original = getattr(owner, name)

    def function(*args, **named):
        return replacement(original, *args, **named)

    with patch.object(owner, name, function if callable(replacement) else replacement):
        main()

"""`delete` runs beside an actor that edits, adds, marks, protects, upgrades, reruns and kills.

Whatever went can be restored as it last was, and nothing that was marked before its layer began
has gone. TEARDOWN_TEST_SEEDS=50 runs more seeds. Even seeds delete a Namespace, and odd ones a Helm
release. No admission rule is installed, so only the command's own checks keep a lock.
"""

import os
import random
import threading
from contextlib import ExitStack, suppress

import pytest

from tests.harness import ApiError, eventually
from tests.support.charts import Helm, deployment, manifest
from tests.support.comparing import restore
from tests.support.staging import OTHER, Running

SEEDS = range(int(os.environ.get("TEARDOWN_TEST_SEEDS", "2")))
KINDS = "Shop", "Deployment", "ConfigMap", "Secret"
MARKS = "teardown.dev/keep", "teardown.dev/protected"


def content(obj):
    return obj.get("data"), obj.get("spec")


def is_terminating(obj):
    return "deletionTimestamp" in obj["metadata"]


class Actor:
    """It acts while the commands wait, at their question or at a finalizer, and also just before
    one of their requests reaches the server."""

    def __init__(self, api, proxy, helm, seed, stack):
        self.api, self.proxy, self.helm, self.stack = api, proxy, helm, stack
        self.seed, self.random = seed, random.Random(seed)
        self.log, self.commands, self.marked, self.must_stay = [], [], [], []
        self.serial, self.round, self.requests_until_kill = 0, 0, None
        self.racing, self.raced, self.lock = False, set(), threading.Lock()
        self.templates = [
            manifest("Shop", "a", "example.com/v1", spec={"size": 0}),
            deployment("web") | {"spec": deployment("web")["spec"] | {"replicas": 0}},
            *(manifest("ConfigMap", name, data={"v": "0"}) for name in ("one", "two")),
            manifest("Secret", "password", stringData={"v": "0"}),
        ]
        if helm:
            helm.install("shop", *self.templates)
            self.words = "--helm", "shop", "-n", api.namespace
        else:
            for each in self.templates:
                api.create_doc(each)
            self.words = "namespace", api.namespace
        # Each of these is a layer of its own, which its finalizer holds.
        self.gates = [
            api.patch(kind, name, {"metadata": {"finalizers": [OTHER]}})
            for kind, name in (("Shop", "a"), ("Deployment", "web"))
        ]
        for gate in self.gates:
            api.create("ConfigMap", f"of-{gate['metadata']['name']}", owner=gate, data={"v": "0"})
        # Each round has one of these, at a random moment. Then one round is only raced, and any
        # after that is left in peace. The upgrade is first, so that it brings nothing back.
        kill = self.random.choice([self.kill, self.kill_soon])
        self.obstacles = [self.upgrade if helm else self.mark_namespace, self.mark, kill, None]
        proxy.before(self.race)

    def objects(self):
        """Helm's records are Helm's to edit."""
        found = (each for kind in KINDS for each in self.api.list(kind))
        return [each for each in found if not each["metadata"]["name"].startswith("sh.helm.")]

    def not_yet_due(self):
        live = {e["metadata"]["uid"]: e for e in self.objects() if not is_terminating(e)}

        def stays(uid):
            owners = live[uid]["metadata"].get("ownerReferences", ())
            return all(owner["uid"] in live and stays(owner["uid"]) for owner in owners)

        return [live[uid] for uid in live if stays(uid)]

    def is_left(self):
        if self.helm:
            return any(self.api.list(kind) for kind in KINDS)
        return self.api.exists("Namespace", self.api.namespace)

    def are_running(self):
        return any(each.process.poll() is None for each in self.commands)

    def play_one_round(self):
        self.round += 1
        self.commands, self.must_stay, self.unanswered = [], [], []
        is_disturbed = bool(self.obstacles)
        obstacle = self.obstacles.pop(0) if is_disturbed else None
        # One that comes at the last finalizer would leave no moment for those that follow.
        gates = self.gates[:1] if any(self.obstacles) else self.gates
        moment = self.random.choice([None, *filter(self.api.exists, gates)])
        self.rerun()
        self.racing = is_disturbed
        for gate in (None, *self.gates):
            if gate and not self.reaches(gate):
                continue
            if is_disturbed:
                self.disturb(gate, obstacle if gate is moment else None)
            for command in self.unanswered:
                with suppress(OSError):  # It has been killed.
                    command.answer("y")
            self.unanswered = []
            if gate:
                self.api.drop_finalizer(gate)
        codes = [each.ends() for each in self.commands]
        self.log += (each.output for each in self.commands)
        with self.lock:
            self.racing, self.requests_until_kill = False, None
        eventually(lambda: all(each.status for each in self.proxy.seen(method="DELETE")))

        assert is_disturbed or codes == [0]
        assert not (0 in codes and self.is_left()), "a success has left something"
        for each in (*self.marked, *self.must_stay):
            live = self.api.current(each)
            assert live, f"{self.api.path(each)} has gone"
            assert not is_terminating(live), f"{self.api.path(each)} is terminating"
        while self.marked:
            self.api.label(self.marked.pop(), dict.fromkeys(MARKS))

    def reaches(self, gate):
        def is_settled():
            live = self.api.current(gate)
            return not live or is_terminating(live) or not self.are_running()

        eventually(is_settled, "the commands to reach a finalizer, or to end")
        live = self.api.current(gate)
        return bool(live and is_terminating(live))

    def disturb(self, gate, obstacle):
        if self.marked or self.must_stay or not self.not_yet_due():
            return
        for each in self.not_yet_due():
            if self.random.random() < 0.5:
                self.edit(each)
        extra = self.random.choice([self.add, self.add, self.rerun, None])
        for action in filter(None, (extra, obstacle)):
            self.log.append(f"{action.__name__} at {gate['kind'] if gate else 'the question'}")
            action()

    def edit(self, obj):
        self.serial += 1
        change = {
            "Shop": {"spec": {"size": self.serial}},
            "Deployment": {"spec": {"minReadySeconds": self.serial}},
            "ConfigMap": {"data": {"v": str(self.serial)}},
            "Secret": {"stringData": {"v": str(self.serial)}},
        }
        self.api.patch(obj, change[obj["kind"]])

    def add(self):
        self.serial += 1
        owner = self.random.choice(self.not_yet_due())
        self.api.create("ConfigMap", f"new-{self.serial}", owner=owner, data={"v": "0"})

    def mark(self, obj=None):
        self.must_stay = self.not_yet_due()
        obj = obj or self.random.choice(self.must_stay)
        self.marked.append(self.api.label(obj, {self.random.choice(MARKS): "true"}))

    def mark_namespace(self):
        self.mark(self.api.get("Namespace", self.api.namespace))

    def upgrade(self):
        self.serial += 1
        self.must_stay = self.not_yet_due()
        self.templates.append(manifest("ConfigMap", f"upgraded-{self.serial}", data={"v": "0"}))
        self.helm.install("shop", *self.templates)

    def kill(self):
        self.random.choice(self.commands).process.kill()

    def kill_soon(self):
        self.requests_until_kill = self.random.randrange(1, 80)

    def rerun(self):
        words = "delete", *self.words
        command = Running(self.api, *words, kubeconfig=self.proxy.kubeconfig)
        self.commands.append(self.stack.enter_context(command))
        self.unanswered.append(command)
        eventually(lambda: "[y/N]" in command.output or command.process.poll() is not None)

    def race(self, request):
        with self.lock:
            if self.requests_until_kill:
                self.requests_until_kill -= 1
                if not self.requests_until_kill:
                    self.commands[0].process.kill()
            place = self.round, request.path
            is_delete = request.method == "DELETE" and "dryRun" not in request.query
            if not (self.racing and is_delete) or place in self.raced:
                return
            self.raced.add(place)
            name = request.path.rpartition("/")[2]
            chance = random.Random(f"{self.seed}/{self.round}/{name}").random()
            with suppress(ApiError):  # Another command may have deleted it.
                # The collector may take what is ownerless at any moment, edited or marked.
                for obj in (e for e in self.not_yet_due() if e["metadata"]["name"] == name):
                    if chance < 0.7:
                        self.edit(obj)
                    elif chance < 0.8:
                        marked = self.api.label(obj, {MARKS[0]: "true"})
                        self.marked += [] if is_terminating(marked) else [marked]


def last_states(history, namespace):
    """Each object as it was when its deletion began."""
    found = {}
    for change in history:
        metadata = change.obj["metadata"]
        if change.what in ("terminating", "gone") and metadata["namespace"] == namespace:
            found.setdefault(change.uid, change.obj)
    return list(found.values())


@pytest.mark.parametrize("seed", SEEDS)
def test_what_went_comes_back_as_it_last_was_and_what_was_marked_stays(
    api, proxy, witness, teardown, tmp_path, seed
):
    seen = witness(*KINDS)
    with ExitStack() as stack:
        actor = Actor(api, proxy, Helm(api, tmp_path) if seed % 2 else None, seed, stack)
        stack.callback(lambda: print(*actor.log, sep="\n"))
        while actor.is_left():
            actor.play_one_round()
    went = last_states(seen.history(), api.namespace)

    restore(teardown, "--last")

    api.made += [api.get("Namespace", api.namespace), *actor.objects()]
    assert len(went) >= len(actor.templates) + len(actor.gates)
    for each in went:
        live = api.get(each)
        assert live, f"{api.path(each)} has not come back"
        assert content(live) == content(each), api.path(each)

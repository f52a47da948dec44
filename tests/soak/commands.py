"""People who run `teardown`. Their requests meet the same faults as the controller's.

Each is a generator, as a life is. A command that fails or is killed is run again.
"""

import itertools

from tests.harness import processes
from tests.harness.objects import unique
from tests.soak.model import DEPENDS_ON, KEEP_MARKS, address, key, terminating
from tests.soak.stage import SLOW
from tests.soak.witness import SET

_KILLED_SHARE = 0.3


class Commands:
    def __init__(self, stage, kubeconfig):
        self._stage, self._witness, self._plane = stage, stage.witness, stage.api.plane
        self._kubeconfig = kubeconfig
        self.state_home = self._plane.directory / unique("state")
        self.problems = []

    def delete_subject(self, subject):
        witness, (_, namespace, name) = self._witness, key(subject)
        # What stays may refer to what goes, as the holder of an inventory does.
        flags = "-n", namespace, "--timeout", "3s", "--allow", "breaks"
        self._stage.announce_deletion(subject)
        while (live := witness.now(subject)) and not terminating(live):
            yield from self._run("delete", f"shop/{name}", *flags)
        witness.counts["subjects deleted by the command"] += 1

    def delete_sets(self, rng, namespace, goes_on):
        for serial in itertools.takewhile(lambda _: goes_on(), itertools.count()):
            name = f"{namespace}-set{serial}"
            for slow in self._create_set(rng, name, namespace):
                yield self._go_slowly(slow, rng.uniform(0.2, 1.5))
            self._witness.sets.add(name)
            words = "delete", "databases", "-l", f"{SET}={name}", "-n", namespace
            kill = self._once_it_has_deleted() if rng.random() < _KILLED_SHARE else None
            while self._witness.members(name):
                if (yield from self._run(*words, kill_when=kill)) == 0:
                    self._witness.set_is_reported_gone(name)
                    break
                kill = None
            yield rng.uniform(1, 4)

    def approve_floods(self, policies, goes_on):
        def is_tripped():
            stored = (self._witness.product.get(("TeardownPolicy", "", p.name)) for p in policies)
            return any(s and s.get("status", {}).get("breaker", {}).get("tripped") for s in stored)

        while goes_on():
            yield lambda: is_tripped() or not goes_on()
            if is_tripped():
                words = "approve", "--all", "--reason", "TooManyDeletions"
                yield from self._run(*words)
                yield 1

    def _create_set(self, rng, name, namespace):
        """A chain in which each object depends on the one before. Returns the slow ones."""
        create, needs, slow = self._stage.create, {}, []
        for position in range(rng.randint(2, 5)):
            finalizers = [SLOW] * (rng.random() < 0.5)
            fields = {"labels": {SET: name}, "annotations": needs, "finalizers": finalizers}
            obj = create("Database", f"{name}-{position}", namespace, **fields)
            needs = {DEPENDS_ON: address("Database", namespace, f"{name}-{position}")}
            slow += [obj] * bool(obj and finalizers)
        mark = dict([rng.choice(list(KEEP_MARKS.items()))])
        create("Database", f"{name}-kept", namespace, labels={SET: name}, annotations=mark)
        create("Database", f"{name}-not", namespace, labels={SET: f"{name}-not"})
        self._witness.look(catch_up=True)
        return slow

    def _go_slowly(self, obj, seconds):
        yield lambda: terminating(self._witness.now(obj))
        yield seconds
        self._stage.let_go(obj)

    def _once_it_has_deleted(self):
        deletions = self._witness.owed_files
        before = len(deletions)
        return lambda: len(deletions) > before

    def _run(self, *words, kill_when=None):
        """Returns the exit status."""
        group, name = self._plane.group, unique("command")
        words = [*processes.TEARDOWN, *words, "--yes", "--kubeconfig", str(self._kubeconfig)]
        environment = processes.ENVIRONMENT | {
            "XDG_STATE_HOME": str(self.state_home),
            "XDG_CONFIG_HOME": str(self.state_home / "config"),
        }
        process = group.spawn(name, words, environment)
        yield lambda: process.popen.poll() is not None or (kill_when and kill_when())
        status = process.popen.poll()
        process.kill()
        del group.processes[name]
        ending = "killed" if status is None else f"that exited with {status}"
        self._witness.counts[f"commands {ending}"] += 1
        if "Traceback (most recent call last)" in (output := process.log.read_text()):
            self.problems.append(f"{words} crashed: {output}")
        self._witness.look(catch_up=True)
        return status

"""The random life of one subject and its successors, and of everything around them.

A life is a generator. It yields seconds to pause, a condition to wait for, or another generator
to run beside it. Whatever it puts in a teardown's way, it takes away again.
"""

import itertools
from functools import partial

from tests.soak.model import (
    CLUSTER_SCOPED,
    DEPENDS_ON,
    DISPUTED,
    GROUP,
    KEEP_MARKS,
    LIST_HOLDER,
    REFERRER,
    address,
    terminating,
    uid,
)
from tests.soak.policies import KINDS
from tests.soak.stage import SLOW
from tests.soak.witness import LATE

ROLES = {"plain": 8, "slow": 5, "kept": 2, "kept late": 2, "disowned": 2, "replaced": 1}
GENERATIONS = 3
# Creation times are whole seconds. After this long, an object is plainly older than a deletion.
AGE_SECONDS = 1.1
# Nothing shows that a subject which was never guarded will get no record, so its life waits.
RECORD_SECONDS = 3


class Lineage:
    """Subjects that bear one name, one after another."""

    def __init__(self, stage, commands, rng, policies, name, namespaces):
        self._stage, self._rng, self._name = stage, rng, name
        self._witness, self._commands = stage.witness, commands
        self._home, self._away = rng.sample(namespaces, 2)
        self._without_safeguards = [
            each
            for each in policies
            if not (each.minds_use or each.before_delete or each.has_breaker or each.times_out)
        ]
        self._roles = ROLES
        self._policies = rng.sample(policies, rng.choices([1, 2, 3], [5, 3, 1])[0])
        self._serial = itertools.count()
        self._meddling = []
        self._over = False

    def live(self):
        if self._chance(0.1):
            yield from self._short_life()
            return
        for generation in range(GENERATIONS):
            if generation:
                self._count("successors")
            if not (yield from self._one_life()) or not self._chance(0.3):
                break
        self._over = True

    def _short_life(self):
        """Its dependents come first, and it is deleted at once, guarded or not."""
        policy = self._rng.choice(self._without_safeguards)
        self._policies, self._roles = [policy], {"plain": 8, "kept": 2}
        spec = self._draw_spec()
        for step in policy.steps:
            for selection in step.selections:
                yield from self._populate(policy, step, selection, spec["lists"])
        subject = self._stage.subject(self._name, self._policies, self._home, spec=spec)
        self._stage.delete(subject)
        self._count("subjects deleted at once")
        yield RECORD_SECONDS
        for meddle in self._meddling:
            meddle()
        yield lambda: (uid(subject), policy.finalizer) not in self._witness.teardowns

    def _draw_spec(self):
        rng = self._rng
        steps = [(policy, step) for policy in self._policies for step in policy.steps]
        lists = {
            each.part: [self._entry(each, n) for n in range(rng.randint(0, 4))]
            for _, step in steps
            for each in step.selections
            if each.is_inventory
        }
        return {"lists": lists, "skip": [s.name for _, s in steps if self._chance(0.4)]}

    def _one_life(self):
        """False if the subject is never deleted."""
        stage, spec = self._stage, self._draw_spec()
        steps = [(policy, step) for policy in self._policies for step in policy.steps]
        shared = self._chance(0.2)
        subject = stage.subject(
            self._name, self._policies, self._home, spec=spec, finalizers=[SLOW] * shared
        )
        self._count("subjects")
        self._meddling = [partial(stage.let_go, subject)] * shared
        yield lambda: stage.is_guarded(subject, self._policies)
        for policy, step in steps:
            for selection in step.selections:
                yield from self._populate(policy, step, selection, spec["lists"])
        if self._chance(0.1):
            return False
        yield AGE_SECONDS * self._chance(0.5)
        yield from self._delete(subject)
        return True

    def _delete(self, subject):
        stage, rng = self._stage, self._rng
        user = self._chance(0.4) and stage.create(
            REFERRER, self._unique(), self._home, spec={"uses": [self._name]}, finalizers=[SLOW]
        )
        # Only while use holds it can a subject opt out with no race against its own steps.
        requests = any(policy.before_delete for policy in self._policies)
        minds_use = any(policy.minds_use for policy in self._policies)
        calls_off = user and minds_use and not requests and self._chance(0.2)
        if user:
            stage.delete(user)  # Terminating, it still counts.
            self._meddling += [] if calls_off else [partial(stage.let_go, user)]
        if opts_out := not calls_off and not requests and self._chance(0.15):
            self._opt_out(subject, [rng.choice(self._policies)])
        if calls_off:
            self._meddling.append(partial(self._opt_out, subject, self._policies))
        expires = any(policy.expires for policy in self._policies) and not opts_out
        if requests:
            stage.request(subject)
        elif expires and self._chance(0.5):
            stage.expire(subject)
        elif self._chance(0.08):
            yield self._commands.delete_subject(subject)
        else:
            stage.delete(subject)
        yield lambda: not (live := self._witness.now(subject)) or requests or terminating(live)
        self._count("subjects deleted")
        rng.shuffle(self._meddling)
        for meddle in self._meddling:
            yield rng.choice([0, 0, 0.1, 0.5, 1.0])
            meddle()
        yield lambda: not self._witness.now(subject)
        if calls_off:
            stage.let_go(user)

    def _opt_out(self, subject, policies):
        self._count("opt-outs")
        self._stage.edit(subject, labels={policy.name: None for policy in policies})

    def _populate(self, policy, step, selection, lists):
        rng, kind, part = self._rng, selection.kind, selection.part
        if selection.is_inventory:
            places = [(e["kind"], e["name"], e.get("namespace", "")) for e in lists[part]]
            self._decoy(kind, self._unique(), self._place(kind), part)
        elif selection.by == "name":
            if part in lists:
                return  # It is an inventory's holder, and is made with that inventory.
            places = [(kind, f"{self._name}-{part}", self._place(kind))]
            self._decoy(kind, f"{self._name}-{part}-not", self._place(kind), part)
        else:
            count, wide = rng.randint(0, 3), selection.everywhere
            places = [(kind, self._unique(), self._place(kind, wide)) for _ in range(count)]
            self._decoy(kind, self._unique(), self._place(kind), part, f"{self._name}-not")
            if step.action == "delete" and selection.by == "label" and self._chance(0.5):
                marks = self._marks(part)
                marks["labels"] = marks["labels"] | {DISPUTED: "true"}
                self._stage.create(kind, self._unique(), self._place(kind), **marks)
                self._count("disputed dependents")
            if kind != CLUSTER_SCOPED and not wide:
                self._decoy(kind, self._unique(), self._away, part)
        if selection.by == "list":
            holder = f"{self._name}-{part}"
            self._stage.create(LIST_HOLDER, holder, self._home, spec={"entries": lists[part]})
        for position, place in enumerate(places):
            needs = places[:position] if selection.is_inventory else ()
            needs = [address(k, ns, name) for k, name, ns in needs if self._chance(0.6)]
            annotations = {DEPENDS_ON: ",".join(needs)} if needs else {}
            if step.action == "delete":
                yield from self._dependent(policy, selection, place, annotations)
            elif obj := self._stage.create(*place, **self._marks(part)):
                if (step.times_out or policy.times_out) and self._chance(0.5):
                    continue  # Only the timeout ends this wait.
                done = partial(self._stage.edit, obj, spec={"done": True})
                gone = partial(self._stage.delete, obj)
                self._meddling.append(rng.choice([done, gone]) if step.action == "until" else gone)
        yield 0

    def _dependent(self, policy, selection, place, annotations):
        stage, rng = self._stage, self._rng
        (role,) = rng.choices(list(self._roles), list(self._roles.values()))
        mark = dict([rng.choice(list(KEEP_MARKS.items()))])
        fields = self._marks(selection.part) | {"finalizers": [SLOW] * (role == "slow")}
        annotations = annotations | (mark if role == "kept" else {})
        if not (obj := stage.create(*place, annotations=annotations, **fields)):
            return
        self._count("dependents")
        if role == "slow":
            yield self._go_slowly(policy, obj, rng.uniform(0, 1.5), self._chance(0.3))
        elif role == "kept late":
            self._meddling.append(partial(stage.edit, obj, annotations=mark))
        elif role == "disowned":
            other = {"owner": "another"}
            self._meddling.append(partial(stage.edit, obj, labels=other, spec=other))
        elif role == "replaced" and selection.by in ("label", "where"):
            self._meddling.append(lambda: (stage.delete(obj), stage.create(*place)))

    def _go_slowly(self, policy, obj, seconds, leaves_straggler):
        def is_leaving():
            return bool((live := self._witness.now(obj)) and terminating(live))

        yield lambda: self._over or is_leaving()
        if not is_leaving():
            return
        yield seconds
        if policy.times_out:
            self._stage.let_go(obj)
            return
        # `obj` still holds this policy's teardown, so a newcomer is in time to be owed.
        deleting = [
            each for step in policy.steps if step.action == "delete" for each in step.selections
        ]
        open_ended = [each for each in deleting if each.by in ("label", "where")]
        if leaves_straggler and open_ended:
            late = open_ended[0]
            self._count("late dependents")
            place = late.kind, self._unique(), self._place(late.kind)
            self._stage.create(*place, **self._marks(late.part))
        user = self._chance(0.2) and self._stage.create(
            REFERRER, self._unique(), self._home, labels={LATE: ""}, spec={"uses": [self._name]}
        )
        self._stage.let_go(obj)
        if user:
            self._count("late referrers")
            yield self._rng.uniform(0.2, 1.5)
            self._stage.delete(user)

    def _decoy(self, kind, name, namespace, part, owner=None):
        if self._chance(0.5) and self._stage.create(
            kind, name, namespace, **self._marks(part, owner)
        ):
            self._count("decoys")

    def _entry(self, selection, position):
        kind = self._rng.choice(KINDS)
        entry = {"group": GROUP, "kind": kind, "name": f"{self._name}-{selection.part}-{position}"}
        return entry | ({"namespace": place} if (place := self._place(kind, True)) else {})

    def _marks(self, part, owner=None):
        marks = {"owner": owner or self._name, "part": part}
        return {"labels": marks, "spec": marks}

    def _place(self, kind, anywhere=False):
        if kind == CLUSTER_SCOPED:
            return ""
        return self._away if anywhere and self._chance(0.5) else self._home

    def _unique(self):
        return f"{self._name}-{next(self._serial)}"

    def _chance(self, probability):
        return self._rng.random() < probability

    def _count(self, what):
        self._witness.counts[what] += 1

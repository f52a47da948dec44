"""The release decision, through edits, pauses, late referrers, timeouts and restarts."""

import pytest
from hypothesis import Phase, settings
from hypothesis import strategies as st
from hypothesis.stateful import RuleBasedStateMachine, initialize, rule, run_state_machine_as_test

from controller.policy import decision, progress
from controller.policy.progress import Digests, Progress, next_moment
from tests.unit.policy.simulation import DELETING, STEPS, TIMEOUT, Member, Settings, Simulation

SETTINGS = st.builds(Settings, checks_use=st.booleans(), times_out=st.booleans())
MEMBER, ROUNDS = st.integers(0, 2), st.integers(0, 3)
# Enough for three policies to finish three steps each, and to make their last checks.
ROUNDS_TO_FINISH = 30


class Teardowns(RuleBasedStateMachine):
    """After each move the controller reconciles, and some of its requests are answered."""

    sim = None

    @initialize(terminating=st.booleans(), policies=st.lists(SETTINGS, min_size=1, max_size=2))
    def delete(self, terminating, policies):
        self.sim = Simulation(terminating, policies)
        self.sim.reconcile()

    def member(self, number):
        return self.sim.members[number % len(self.sim.members)]

    def run(self, rounds):
        self.sim.reconcile()
        for _ in range(rounds):
            self.sim.answer_use()
            for member in self.sim.holders:
                self.sim.answer(member)
            self.sim.reconcile()

    @rule(number=MEMBER)
    def answer_one_policy(self, number):
        if (member := self.member(number)) in self.sim.holders:
            self.sim.answer(member)
        self.run(0)

    @rule(number=MEMBER, step=st.sampled_from(STEPS), rounds=ROUNDS)
    def edit_a_step(self, number, step, rounds):
        member = self.member(number)
        versions = [n + (s == step) for s, n in zip(STEPS, member.settings.versions, strict=True)]
        self.sim.edit(member, versions=tuple(versions))
        self.run(rounds)

    @rule(number=MEMBER, field=st.sampled_from(["paused", "audits", "checks_use"]), rounds=ROUNDS)
    def switch(self, number, field, rounds):
        member = self.member(number)
        if field != "audits" or self.sim.terminating:
            self.sim.edit(member, **{field: not getattr(member.settings, field)})
        self.run(rounds)

    @rule(number=MEMBER, rounds=ROUNDS)
    def audit_for_a_moment(self, number, rounds):
        self.switch(number, "audits", 0)
        self.switch(number, "audits", rounds)

    @rule(number=MEMBER, step=st.sampled_from(STEPS), rounds=ROUNDS)
    def block_or_unblock(self, number, step, rounds):
        self.member(number).slow ^= {step}
        self.run(rounds)

    @rule(number=MEMBER, step=st.sampled_from(DELETING), rounds=ROUNDS)
    def bring_an_object_back(self, number, step, rounds):
        self.sim.bring_back(self.member(number), step)
        self.run(rounds)

    @rule(seen=st.booleans(), rounds=ROUNDS)
    def add_or_remove_a_referrer(self, seen, rounds):
        self.sim.used_since = None if self.sim.used_since else next_moment()
        if seen:
            self.sim.cache_shows_use = bool(self.sim.used_since)
        self.run(rounds)

    @rule(policy=SETTINGS, rounds=ROUNDS)
    def add_a_policy_or_let_it_guard(self, policy, rounds):
        sim = self.sim
        if not sim.members[-1].guards:
            sim.members[-1].guards = True
        elif sim.holders and not sim.terminating and len(sim.members) < 3:
            sim.members.append(Member(f"p{len(sim.members)}", policy, guards=False))
        self.run(rounds)

    @rule(rounds=ROUNDS)
    def let_time_pass(self, rounds):
        self.sim.now += TIMEOUT + 1
        self.run(rounds)

    @rule(saved=st.booleans(), stays_down=st.booleans())
    def restart(self, saved, stays_down):
        self.sim.kill(saved=saved)
        self.sim.down = stays_down
        self.run(0)

    def teardown(self):
        """Once nothing is in its way, the subject goes."""
        if sim := self.sim:
            sim.down, sim.used_since, sim.cache_shows_use = False, None, False
            for member in sim.members:
                member.guards, member.slow = True, set()
                sim.edit(member, paused=False)
            self.run(ROUNDS_TO_FINISH)
            assert not sim.holders, "the subject is held for ever"


def explore(examples):
    options = {"deadline": None, "database": None, "derandomize": True, "phases": [Phase.generate]}
    run_state_machine_as_test(
        Teardowns,
        settings=settings(
            max_examples=examples, stateful_step_count=25, report_multiple_bugs=False, **options
        ),
    )


def test_no_sequence_of_events_breaks_the_release_rule():
    explore(250)


def follows_only_the_first_generation(self, policy, follow=Progress.follow):
    if not self.steps or policy is self.policy:
        follow(self, policy)


def ignores_policies_that_do_not_guard_yet(facts, decide=decision.decide):
    return decide(facts._replace(policies=[each for each in facts.policies if each.guards]))


def takes_any_read(read, _, stop=decision._stop_by_read):
    return stop(read, 0)


def ignores_pauses(facts, stop=decision._stop_by_cache):
    return stop(facts._replace(policies=[each._replace(paused=False) for each in facts.policies]))


def counts_an_audit(_, member):
    member.audited = True
    for step in member.progress.steps.values():
        step.ended = "Done"


# What the simulation must then say, and what to replace to put the fault back.
FAULTS = {
    "old generation|never run|out of order": (
        Progress,
        "follow",
        follows_only_the_first_generation,
    ),
    "out of order|never run": (
        progress,
        "digests_of",
        lambda _: dict.fromkeys(STEPS, Digests("same", "same")),
    ),
    "before its try": (progress, "_was_tried", lambda *_: True),
    "before a policy could guard": (decision, "decide", ignores_policies_that_do_not_guard_yet),
    "released while in use": (decision, "_stop_by_read", takes_any_read),
    "never run|out of order": (Simulation, "audit", counts_an_audit),
    "came back": (Progress, "unconfirmed", lambda *_: []),
    "during a pause": (decision, "_stop_by_cache", ignores_pauses),
}


@pytest.mark.parametrize("complaint", FAULTS)
def test_each_fault_is_found_when_it_is_put_back(complaint, monkeypatch):
    monkeypatch.setattr(*FAULTS[complaint])
    with pytest.raises(AssertionError, match=complaint):
        explore(250)

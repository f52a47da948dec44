"""The random life of a team: subjects of one policy that select the same objects."""

from tests.soak.model import CLUSTER_SCOPED, TEAM, terminating
from tests.soak.stage import SLOW


def live_as_team(stage, rng, policy, name, namespace):
    """A generator, as `Lineage.live` is. The members go at once, or one after another."""
    witness, members, slow = stage.witness, [], []
    for number in range(rng.randint(2, 4)):
        member = f"{name}m{number}"
        spec = {TEAM: name, "skip": [step.name for step in policy.steps if rng.random() < 0.1]}
        members.append(stage.subject(member, [policy], namespace, spec=spec))
        labels = {"owner": member, "part": policy.steps[0].name}
        finalizers = [SLOW] * (rng.random() < 0.4)
        own = stage.create("Database", member, namespace, labels=labels, finalizers=finalizers)
        slow += [own] * len(finalizers)
    for kind, place in (("Database", namespace), (CLUSTER_SCOPED, None)):
        stage.create(kind, name, place, labels={TEAM: name})
    witness.counts["subjects that share objects"] += len(members)
    yield lambda: all(stage.is_guarded(each, [policy]) for each in members)

    rng.shuffle(members)
    pause = rng.choice([0, 0, 1.0])
    for member in members[rng.random() < 0.2 :]:
        stage.delete(member)
        if pause:
            yield rng.uniform(0, pause)
    witness.look(catch_up=True)
    for obj in slow:
        yield rng.uniform(0, 1)
        stage.let_go(obj)
    yield lambda: not any((live := witness.now(each)) and terminating(live) for each in members)

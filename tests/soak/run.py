"""A soak run: rounds of random teardowns under faults, each ending in a calm and a verdict.

The seed fixes the policies, each subject's life and the deck of faults, but not their timing.
Every wait has a deadline, so a run always ends by itself.
"""

import argparse
import itertools
import math
import random
import sys
import time
from collections import Counter
from concurrent.futures import ProcessPoolExecutor
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from functools import partial
from multiprocessing import get_context
from pathlib import Path
from types import GeneratorType
from typing import NamedTuple

from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.harness import Api, Controller, Proxy
from tests.harness.kinds import CRD, TEST_CRDS
from tests.soak import evidence
from tests.soak.chaos import Chaos, deck
from tests.soak.commands import Commands
from tests.soak.editors import edit_policies, run_jobs
from tests.soak.endpoint import Endpoint
from tests.soak.lives import Lineage
from tests.soak.policies import draw_policies, team_policy
from tests.soak.stage import staged
from tests.soak.teams import live_as_team

FAULTS_PER_ROUND = 250
LINEAGES_AT_ONCE, TEAMS_AT_ONCE, DEALERS, NAMESPACES = 16, 2, 6, 5
# Deadlines, for a loaded machine. The calm covers several of the controller's longest backoffs.
SECONDS_PER_FAULT, CALM_SECONDS = 4, 120
IDLE_SECONDS = 0.01


@dataclass
class Result:
    faults: Counter = field(default_factory=Counter)
    counts: Counter = field(default_factory=Counter)
    problems: list = field(default_factory=list)
    longest_calm: float = 0.0
    log: str = ""

    def add(self, other):
        self.faults += other.faults
        self.counts += other.counts
        self.problems += other.problems
        self.longest_calm = max(self.longest_calm, other.longest_calm)
        self.log += other.log


class World(NamedTuple):
    api: Api
    proxy: Proxy
    chaos: Chaos
    endpoint: Endpoint


class Scheduler:
    """Runs generators on one thread, so that the witness needs no lock."""

    def __init__(self, witness):
        self._witness = witness
        self.waiting = {}

    def add(self, task):
        self.waiting[task] = lambda: True
        return task

    def run_until(self, done, seconds):
        """False if the time ran out, or a promise was broken."""
        deadline = time.monotonic() + seconds
        while not self._witness.look() and time.monotonic() < deadline:
            if done():
                return True
            for task, is_ready in list(self.waiting.items()):
                if is_ready():
                    self._step(task)
                    self._witness.look()
            time.sleep(IDLE_SECONDS)
        return False

    def _step(self, task):
        wanted = next(task, None)
        if wanted is None:
            del self.waiting[task]
        elif callable(wanted):
            self.waiting[task] = wanted
        elif isinstance(wanted, GeneratorType):
            self.add(wanted)
            self.add(task)
        else:
            due = time.monotonic() + wanted
            self.waiting[task] = lambda: time.monotonic() >= due


def soak(seed, faults, say=lambda _: None, jobs=1):
    """Runs `jobs` rounds at a time, up to the first that has a problem.

    The few rounds that the pool has already taken then run to their end, and are not counted.
    """
    total, rounds = Result(), math.ceil(faults / FAULTS_PER_ROUND)
    one_round = partial(_round_in_a_new_cluster, seed, math.ceil(faults / rounds))
    with ProcessPoolExecutor(jobs, get_context("spawn")) as pool:
        for number, result in enumerate(pool.map(one_round, range(rounds)), 1):
            total.add(result)
            say(f"round {number} of {rounds}: {total.faults.total():,} faults have hit")
            if total.problems:
                pool.shutdown(cancel_futures=True)
                break
    return total


def _round_in_a_new_cluster(seed, faults, number):
    """In a shared cluster, what earlier rounds rightly left would slow each round down further."""
    result = Result()
    with ExitStack() as stack:
        plane = stack.enter_context(ControlPlane(crds=[*definitions(), *TEST_CRDS], controllers=()))
        api = stack.enter_context(closing(Api(plane)))
        for crd in api.list(CRD):
            api.settle_crd(crd)
        endpoint = stack.enter_context(Endpoint())
        proxy = stack.enter_context(closing(Proxy(plane)))
        flags = "--log-level=debug", "--trash=1h"
        controller = Controller(plane, *flags, kubeconfig=proxy.kubeconfig).start()
        chaos = Chaos(plane, proxy, controller)
        _round(World(api, proxy, chaos, endpoint), f"{seed}/{number}", f"r{number}", faults, result)
        result.faults = chaos.hits
        result.counts["requests through the proxy"] = len(proxy.requests)
        result.problems += filter(None, [controller.complaint()])
        result.log = controller.logs
        result.counts["entries saved in the trash"] = result.log.count("is in the trash")
    return result


def _round(world, seed, prefix, faults, result):
    (api, proxy, chaos, endpoint), rng = world, random.Random(seed)
    drawn, cards = draw_policies(rng, prefix, endpoint.url), deck(rng, faults)
    policies = [*drawn, of_teams := team_policy(f"{prefix}teams")]
    namespaces = [api.new_namespace(f"{prefix}n{n}") for n in range(NAMESPACES)]
    with staged(api, policies) as stage:
        # A teardown request that comes before its policy's admission rule is removed on purpose.
        for policy in stage.policies:
            api.ready(policy)
        witness, serial = stage.witness, itertools.count()
        scheduler, commands = Scheduler(witness), Commands(stage, proxy.kubeconfig)
        dealt = len(cards)

        def faults_remain():
            """A card that is being played may miss, and then needs a teardown to hit."""
            return chaos.hits.total() < dealt

        def breed():
            while faults_remain():
                name = f"{prefix}x{next(serial)}"
                own = random.Random(f"{seed}/{name}")
                yield from Lineage(stage, commands, own, drawn, name, namespaces).live()

        def form_teams():
            while faults_remain():
                name = f"{prefix}t{next(serial)}"
                own = random.Random(f"{seed}/{name}")
                yield from live_as_team(stage, own, of_teams, name, own.choice(namespaces))

        for _ in range(LINEAGES_AT_ONCE):
            scheduler.add(breed())
        for _ in range(TEAMS_AT_ONCE):
            scheduler.add(form_teams())
        scheduler.add(edit_policies(stage, random.Random(f"{seed}/edits"), policies, faults_remain))
        sets = random.Random(f"{seed}/sets")
        scheduler.add(commands.delete_sets(sets, namespaces[0], faults_remain))

        def are_needed():
            return not scheduler.waiting.keys() <= attendants

        attendants = {
            scheduler.add(run_jobs(stage, are_needed)),
            scheduler.add(endpoint.answer(witness, random.Random(f"{seed}/http"), are_needed)),
            scheduler.add(commands.approve_floods(policies, are_needed)),
        }
        dealers = {
            scheduler.add(chaos.deal(cards, random.Random(f"{seed}/{n}"), witness))
            for n in range(DEALERS)
        }

        def phase(what, done, seconds):
            if not result.problems and not scheduler.run_until(done, seconds):
                result.problems += witness.breaches or [f"waited {seconds} s for {what}"]

        storm_seconds = CALM_SECONDS + faults * SECONDS_PER_FAULT
        phase("the faults to hit", lambda: not dealers & scheduler.waiting.keys(), storm_seconds)
        calm_began = time.monotonic()
        phase("the subjects to be guarded and to go", lambda: not scheduler.waiting, CALM_SECONDS)
        result.longest_calm = max(result.longest_calm, time.monotonic() - calm_began)
        if not result.problems:
            stage.delete_policies()
        phase(
            "the policies to go and the records to end",
            lambda: not witness.unfinished(),
            CALM_SECONDS,
        )
        if not witness.breaches:
            result.problems += witness.conclude()
        result.problems += commands.problems + evidence.breaches(api, witness, commands.state_home)
        result.counts += witness.counts
        result.counts["policies"] += len(policies)
        result.counts["etcd revisions read"] += witness.history.revision - witness.history.first


def main():
    parser = argparse.ArgumentParser(description=__doc__)
    parser.add_argument("--seed", type=int, default=1)
    parser.add_argument("--faults", type=int, default=1000)
    parser.add_argument("--jobs", type=int, default=1, help="how many rounds run at once")
    parser.add_argument("--log", type=Path, help="where to keep the controller's log")
    options, began = parser.parse_args(), time.monotonic()
    if min(options.faults, options.jobs) < 1:
        parser.error("--faults and --jobs must be at least 1")
    result = soak(options.seed, options.faults, partial(print, flush=True), options.jobs)
    if options.log:
        options.log.write_text(result.log)
    print(f"\nseed {options.seed}, {time.monotonic() - began:.0f} s")
    for name, count in [("faults that hit", result.faults.total()), *result.faults.most_common()]:
        print(f"{count:>9,}  {name}")
    print()
    for name, count in sorted(result.counts.items()):
        print(f"{count:>9,}  {name}")
    print(f"{result.longest_calm:>9.1f}  seconds from a round's last fault to its end, at most")
    print(f"{len(result.problems):>9,}  problems", *result.problems, sep="\n")
    return bool(result.problems)


if __name__ == "__main__":
    sys.exit(main())

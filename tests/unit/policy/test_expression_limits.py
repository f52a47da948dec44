"""Promise 12 for expressions: what may be costly runs in the worker, and the loop goes on."""

import asyncio
import random
import re

import pytest

from bench.expressions import HOSTILE, ORDINARY, SHOP, template
from controller.api import policy as api
from controller.kube import offloading
from controller.kube.allowance import ON_LOOP_NANOSECONDS, TooSlowForLoopError
from controller.kube.offloading import compute, compute_each, on_loop
from controller.policy.expressions import expression, library
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.slicing import sliced
from controller.policy.faults import ExpressionError
from controller.policy.policy import Account
from controller.policy.selection import Scope
from tests.unit.policy.test_references import ENV

FLOOD = HOSTILE["8,000 regexes"][0]
CHEAP_TO_EVALUATE = ("a doubled type", "the longest expression", "the most macros", "a template")


def test_no_hostile_expression_is_evaluated_on_the_loop():
    for name, (source, make) in HOSTILE.items():
        if name not in CHEAP_TO_EVALUATE:
            with pytest.raises(TooSlowForLoopError):
                on_loop(ON_LOOP_NANOSECONDS, template(source).value, {"subject": make()})


def test_ordinary_expressions_need_no_worker(monkeypatch):
    monkeypatch.setattr(expression, "_worker", None)
    for source in ORDINARY.values():
        assert template(source).value({"subject": SHOP}) in (True, False)
    variable = {"name": "A", "valueFrom": {"secretKeyRef": {"name": "db", "key": "password"}}}
    pod = {"spec": {"containers": [{"name": "app", "env": [variable] * 50}] * 2}}
    assert Expression(ENV, "f", ("object",)).evaluate({"object": pod}) == ["db"] * 100


async def test_cheap_work_goes_on_during_a_flood_of_matches():
    flood = asyncio.create_task(compute(template(FLOOD).value, {"subject": {}}))
    await asyncio.sleep(0)
    assert await compute_each(template("subject + 1").value, [{"subject": 1}] * 500) == [2] * 500
    assert not flood.done()
    with pytest.raises(ExpressionError, match="limit of 1 s"):
        await flood


async def test_tasks_with_heavy_work_take_turns(monkeypatch):
    monkeypatch.setattr(offloading, "_TURN_SECONDS", 0)
    heavy, variables = template("subject.map(i, i).size()"), {"subject": list(range(300))}
    tasks = [asyncio.create_task(compute(heavy.value, variables)) for _ in range(20)]
    while (finished := sum(task.done() for task in tasks)) < len(tasks):
        await asyncio.sleep(0)
        assert sum(task.done() for task in tasks) <= finished + 1
    assert [task.result() for task in tasks] == [300] * 20


def test_the_worker_starts_again_after_an_expression_runs_out_of_memory():
    source, make = HOSTILE["a doubled string"]
    with pytest.raises(ExpressionError, match="limit of 50 MB"):
        template(source).value({"subject": make()})
    assert template("'ab'.matches(subject)").value({"subject": "^a"}) is True


def test_an_account_name_that_may_be_costly_is_refused():
    account = Account(api.ServiceAccount(f"${{{FLOOD} ? 'a' : 'b'}}", "shop"))
    with pytest.raises(ExpressionError, match="only what is sure to be cheap"):
        account.user(Scope({"subject": {}}, "shop"))


LISTS = [
    *("subject.long", "subject.short", "subject.?long.orValue([])", "subject.absent", "[]"),
    *("subject.text", "subject.nested", "subject['long']", "[1, 'a', [2]]", "{'k': 1}"),
    *("#.map(x, ~)", "#.map(x, ~ != 3, ~)", "#.filter(x, ~ != 2)", "(# + #)", "# + #"),
    *("true ? # : #", "# // .map(\n .map(x, ~)", "cel.bind(list, #, list.map(x, ~))"),
]
ITEMS = ["x", "x", "[x]", "x * 2", "6 / x", "'.map('", "optional.of(x).value()", "[x].map(x, [x])"]


@pytest.mark.parametrize("seed", range(3))
def test_slicing_changes_no_result(seed):
    rng, answered = random.Random(seed), 0
    subject = {"long": list(range(1, 234)), "short": [0, 2], "text": "t" * 300}
    subject["nested"] = [[n, [n]] for n in range(201)]
    environment = library.environment(("subject",), with_keys=True)

    def generated(depth):
        form = rng.choice(LISTS[10:] if depth else LISTS[:10])
        form = re.sub("~", lambda _: rng.choice(ITEMS), form)
        return re.sub("#", lambda _: generated(rng.randrange(depth)), form)

    def outcome(program):
        try:
            return library.run(program, {"subject": subject}, True)
        except library.EvaluationError as error:
            return type(error)

    for _ in range(100):
        try:
            written = environment.compile(source := generated(2))
        except RuntimeError:
            continue
        expected = outcome(written)
        assert outcome(environment.compile(sliced(source))) == expected, source
        answered += isinstance(expected, list) and len(expected) > 200
    assert answered > 10


def test_the_keys_of_a_large_map_can_be_looped_over():
    data = {f"key-{n}": "" for n in range(5_000)}
    assert sorted(template("subject.map(k, k)").value({"subject": data})) == sorted(data)

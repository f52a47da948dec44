"""The circuit breaker's arithmetic. tests/e2e/safety/test_breaker.py runs it against a server."""

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.policy import SubjectLimit
from controller.policy.breaker import EVERYWHERE, Breaker, CountedDeletion

LIMIT = SubjectLimit(3, "1m")
START = 1_800_000_000


def deletions(namespaces, at=0):
    return [CountedDeletion(START + at, f"{at}-{n}", each) for n, each in enumerate(namespaces)]


def after(*batches, restarts=False):
    """Each batch is gone before the next arrives."""
    breaker = Breaker(None)
    for batch in batches:
        now = max(each.at for each in batch)
        breaker.count(batch, LIMIT, now)
        if restarts:
            breaker = Breaker(breaker.status(LIMIT, now))
    return breaker


@pytest.mark.parametrize("restarts", [False, True])
@pytest.mark.parametrize(
    ("batches", "tripped"),
    [
        ([deletions("aaa")], []),
        ([deletions("aaa"), deletions("aaa", at=61)], []),
        ([deletions("aa"), deletions("aa", at=60)], ["a"]),
        ([deletions("aaaabbb")], ["a"]),
        ([deletions("abcd")], [EVERYWHERE]),
        ([deletions("aaaabbbb")], [EVERYWHERE]),
        ([deletions("aaaabbcc")], [EVERYWHERE]),
        ([deletions([""] * 4)], [EVERYWHERE]),
        ([deletions("aaaa"), deletions("b", at=10_000)], ["a"]),
        ([deletions("aaaa"), deletions("bbbb", at=10_000)], ["a", "b"]),
        ([deletions("abcd"), deletions("aaaa", at=10_000)], [EVERYWHERE]),
    ],
)
def test_where_it_trips(batches, tripped, restarts):
    assert sorted(after(*batches, restarts=restarts).trips) == tripped


def test_a_flood_from_one_namespace_frees_the_others_once_it_is_recognised():
    first = deletions("b"), deletions("aaa", at=1)
    assert list(after(*first).trips) == [EVERYWHERE]
    assert list(after(*first, deletions("a", at=2)).trips) == ["a"]


def test_neither_a_later_flood_nor_a_higher_limit_frees_a_namespace():
    assert list(after(deletions("aaabbb"), deletions("aaa", at=30)).trips) == [EVERYWHERE]
    breaker = after(deletions("a" * 10 + "b" * 5))
    breaker.count([], SubjectLimit(6, "1m"), START + 1)
    assert list(breaker.trips) == [EVERYWHERE]


def test_a_flood_is_found_however_long_ago_it_was():
    breaker = after(deletions("aa"), restarts=True)
    assert breaker.count(deletions("aa", at=5), LIMIT, START + 86_400)


def test_lifting_starts_the_count_again():
    breaker = after(deletions("aaaa"))
    breaker.lift(breaker.trips["a"])
    assert not breaker.count(deletions("aaa", at=1), LIMIT, START + 1)


@settings(derandomize=True, deadline=None)
@given(st.lists(st.tuples(st.integers(0, 30), st.sampled_from("abc"), st.booleans()), max_size=30))
def test_no_namespace_ever_gets_more_than_the_limit_through(moves):
    breaker, now, passed = Breaker(None), START, []
    for number, (pause, namespace, restart) in enumerate(moves):
        now += pause
        breaker.count([CountedDeletion(now, str(number), namespace)], LIMIT, now)
        if not breaker.trip_for(namespace):
            passed.append((now, namespace))
        if restart:
            breaker = Breaker(breaker.status(LIMIT, now))
        recent = [each for at, each in passed if now - at <= 60]
        assert recent.count(namespace) <= LIMIT.count
        assert len([each for each in recent if not breaker.trip_for(each)]) <= LIMIT.count

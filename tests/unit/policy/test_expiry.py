"""How a deadline, and the right to act on it, follow from a subject's annotations."""

import pytest

from controller.api import names
from controller.engine.actions import ACTIONS
from controller.kube import clock
from controller.kube.objects import Meta
from controller.policy import expiry
from controller.policy.faults import PolicyError
from controller.policy.permissions import needs
from controller.policy.policy import Policy
from tests.support.policies import spec

CREATED, HOUR = clock.moment("2030-01-01T00:00:00Z"), 3600
OURS = {names.EXPIRES_AT: "2030-01-02T00:00:00Z", names.EXPIRES_AFTER: "24h"}


def subject(annotations=None, uid="one"):
    return Meta(uid=uid, creation_timestamp=clock.stamp(CREATED), raw_annotations=annotations)


def compiled(after, **fields):
    body = spec(expire={"after": after}, **fields)
    return Policy.parse({"metadata": {"name": "test"}, "spec": body}, ACTIONS)


@pytest.mark.parametrize(
    ("shown", "lifetime", "hours", "rewritten"),
    [
        (None, "24h", 24, False),
        (None, "1h", 1, True),
        (None, "48h", 48, True),
        ("2030-01-03T00:00:00Z", "24h", 48, False),
        ("2030-01-03T02:00:00+02:00", "1h", 48, False),
        ("2030-01-03T00:00:00Z", "72h", 72, True),
        ("2020-01-01T00:00:00Z", "24h", 24, True),
    ],
)
def test_our_deadline_follows_the_policy_and_only_a_later_one_replaces_it(
    shown, lifetime, hours, rewritten
):
    annotations = OURS | ({names.EXPIRES_AT: shown} if shown else {})

    deadline = expiry.deadline(subject(annotations), lifetime)

    assert (deadline.at, bool(deadline.annotations)) == (CREATED + hours * HOUR, rewritten)
    settled = expiry.deadline(subject(annotations | deadline.annotations), lifetime)
    assert settled == (deadline.at, {})


@pytest.mark.parametrize(
    "shown", ["", "never", "2030-06-01", "2030-06-01T00:00:00", "9999-12-31T23:59:59-01:00"]
)
def test_an_unreadable_deadline_is_no_deadline(shown):
    with pytest.raises(PolicyError, match="not a time"):
        expiry.deadline(subject(OURS | {names.EXPIRES_AT: shown}), "24h")


@pytest.mark.parametrize("after", ["7d", "-1h", "3600", "1h ", "999999999h"])
def test_an_unreadable_duration_is_refused(after):
    with pytest.raises(PolicyError, match=r"expire\.after: give a duration"):
        compiled(after)


def test_admission_must_be_able_to_tell_what_opts_in():
    with pytest.raises(PolicyError, match="cannot read the whole"):
        compiled("1h", subject={"when": "size(subject.metadata) > 5"})


def test_a_notice_counts_only_for_its_uid_and_its_deadline():
    at, late = CREATED + 24 * HOUR, CREATED + 30 * HOUR
    warned = expiry.notice_annotation(subject(), at, late)

    assert expiry.next_move(subject(warned), at, HOUR) == (late + HOUR, True)
    assert expiry.next_move(subject(warned, uid="a copy"), at, HOUR) == (at - HOUR, False)
    assert not expiry.next_move(subject(warned), at + 1, HOUR).deletes
    assert expiry.next_move(subject(warned), at, HOUR, not_before=late + 1) == (late + 1, False)
    early = expiry.notice_annotation(subject(), at, CREATED)
    assert expiry.next_move(subject(early), at, HOUR) == (at, True)


@pytest.mark.parametrize(("mode", "needed"), [("Enforce", True), ("Audit", False)])
def test_only_an_enforced_policy_needs_to_delete_subjects_and_write_rules(mode, needed):
    deleted = {n.kind.kind.kind for n in needs(compiled("1h", mode=mode)) if "delete" in n.verbs}

    assert ({"Shop", "ValidatingAdmissionPolicy"} <= deleted) == needed

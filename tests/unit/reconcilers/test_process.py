"""The name of a shard's Lease."""

from controller.policy.selector import Selector
from controller.reconcilers.process import lease_name


def test_a_lease_belongs_to_a_selectors_meaning_not_its_spelling():
    def name(text):
        return lease_name(Selector.parse(text))

    assert name("a=b,c in (d,e)") == name(" c in (e, d), a==b")
    assert len({name(""), name("a=b"), name("a!=b"), name("a"), name("!a")}) == 5

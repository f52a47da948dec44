import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api import policy as api
from controller.policy.faults import ExpressionError
from controller.policy.selector import Selector
from controller.policy.selector_template import SelectorTemplate

SEEDED = settings(derandomize=True, deadline=None, max_examples=200)
KEYS = st.sampled_from(["a", "b", "example.com/c"])
VALUES = st.sampled_from(["x", "y", "${subject}", "z-${subject}"])
REQUIREMENTS = st.one_of(
    st.builds(
        api.LabelRequirement,
        KEYS,
        st.sampled_from(["In", "NotIn"]),
        st.lists(VALUES, min_size=1, max_size=2),
    ),
    st.builds(api.LabelRequirement, KEYS, st.sampled_from(["Exists", "DoesNotExist"]), st.just([])),
)
SELECTORS = st.builds(
    api.LabelSelector, st.dictionaries(KEYS, VALUES, max_size=1), st.lists(REQUIREMENTS, max_size=2)
)
LABELS = st.dictionaries(KEYS, st.sampled_from(["x", "y", "z-x", ""]))


@SEEDED
@given(SELECTORS, st.sampled_from("xy"), LABELS)
def test_what_is_watched_and_indexed_covers_what_is_selected(selector, subject, labels):
    template = SelectorTemplate(selector, "f", ("subject",))
    bound = template.bind({"subject": subject})
    assert Selector.parse(str(bound)).matches(labels) == bound.matches(labels)
    if bound.matches(labels):
        assert Selector.parse(template.common).matches(labels)
        assert all(labels[key] == value for key, value in template.distinguishing(bound))


@SEEDED
@given(st.text(st.sampled_from("ab,=!() \n/"), max_size=6))
def test_a_result_is_one_value_or_nothing(value):
    template = SelectorTemplate(api.LabelSelector({"k": "${subject}"}), "f", ("subject",))
    if value and set(value) <= set("ab"):
        assert str(template.bind({"subject": value})) == f"k={value}"
    else:
        with pytest.raises(ExpressionError):
            template.bind({"subject": value})


def test_kubectls_syntax():
    parsed = Selector.parse("a==1, b != 2,c in (y, x),d notin (z),!e,f,g=")
    assert str(parsed) == "!e,a=1,b!=2,c in (x,y),d!=z,f,g="


@pytest.mark.parametrize("text", ["a=b,", "a b", "!a=b", "a in (b", "a=b c", "=b", "a=_"])
def test_what_is_not_a_selector(text):
    with pytest.raises(ValueError, match=r"selector|label"):
        Selector.parse(text)

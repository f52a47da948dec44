import pytest
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.api.schema import seconds
from controller.policy.expressions import formats
from controller.policy.expressions.expression import Expression
from controller.policy.expressions.fields import Projection, fields_read, projection, tokens_of
from controller.policy.expressions.template import JsonTemplate, Template
from controller.policy.faults import ExpressionError, PolicyError

SEEDED = settings(derandomize=True, deadline=None, max_examples=200)


def evaluate(source, subject):
    return Expression(source, "f", ("subject",)).evaluate({"subject": subject})


@pytest.mark.parametrize(
    ("source", "paths"),
    [
        ("object.spec.a == 1", {"spec.a"}),
        ("object.?spec.?a.orValue(1) + object['status'][?\"b\"].value()", {"spec.a", "status.b"}),
        ("has(object.spec.a) && object.spec.b.startsWith('x')", {"spec.a", "spec.b"}),
        ("object.spec.list[0].name", {"spec.list"}),
        ("object.spec['a' + 'b']", {"spec"}),
        ("object.spec['a\\'b']", {"spec"}),
        ("object . spec // .more\n . a", {"spec.a"}),
        ("'object.spec' + r'\\' + object.data.k + \"'\"", {"data.k"}),
        ("item.object.spec", set()),
        ("1 in .object.spec", {"spec"}),
        ("[object].all(o, o.spec.a)", {""}),
    ],
)
def test_the_fields_that_an_expression_reads(source, paths):
    assert {".".join(each) for each in fields_read(tokens_of(source), "object")} == paths


def test_metadata_alone_needs_no_body():
    assert (
        projection([fields_read(tokens_of("object.metadata.name + object.kind"), "object")]) is None
    )


def test_a_wider_path_wins_over_a_narrower_one():
    document = {"spec": {"a": {"x": 1, "y": 2}, "b": 3}, "data": 4}
    kept = Projection(frozenset({("spec", "a", "x"), ("spec", "a"), ("data", "k")}))(document)
    assert kept == {"spec": {"a": {"x": 1, "y": 2}}, "data": 4}


@pytest.mark.parametrize(
    ("source", "cause"),
    [
        ("subject.(", "does not compile at 1:9"),
        ("object.a", "this field sees subject"),
        ("${subject.a}", "bare expression"),
        ("subject.?a", "yields an optional"),
        ("lists . range(1000000).size() > 0", "lists.range is not available"),
        ("1" + " " * 4096, "limit of 4,096 characters"),
        ("has(subject.spec.x__dash__y)", r"not escaped here: write \['x-y'\]"),
        ("subject.?__namespace__.orValue('')", r"write \['namespace'\]"),
        ("quantity('1Gi').isInteger()", "Kubernetes' quantity library for CEL is not available"),
        ("url(subject.a).getHost()", "Kubernetes' URL library"),
        ("sets.contains([1], [1])", "Kubernetes' sets library"),
        ("subject.a.findAll('x')", "Kubernetes' regex library"),
        ("[1].all(i, x, x > i)", "takes only one variable"),
        ("size(subject) < 1.5", r"convert one side with double\(\)"),
        ("self.spec", "not the variables of Kubernetes' own"),
        ("subject.a.shout()", "there is no such function"),
        ("[1]" + ".map(x, {x: x})" * 24, "limit of 8 maps whose keys are not literals"),
        ("(" * 300 + "1" + ")" * 300, "recursion limit"),
    ],
)
def test_what_does_not_compile_names_the_field_and_the_cause(source, cause):
    with pytest.raises(ExpressionError, match=f"^spec.x: .*{cause}"):
        Expression(source, "spec.x", ("subject",))


@pytest.mark.parametrize(
    "source",
    [
        "subject[subject.secret]",
        "'a'.matches(subject.secret + '(')",
        "subject.secret + 1",
        "timestamp(subject.secret)",
        "[subject.?secret]",
        "subject.size() + subject.huge",
        "subject.secret.format([1, subject.secret]).substring(99)",
    ],
)
def test_a_failure_never_quotes_the_data(source):
    with pytest.raises(ExpressionError) as failure:
        evaluate(source, {"secret": "hunter2", "huge": 2**70})
    assert "hunter2" not in str(failure.value)


def test_a_result_that_was_multiplied_is_refused():
    with pytest.raises(ExpressionError, match="limit of 8 MiB"):
        evaluate("subject.replace('x', subject)", "x" * 3000)


def test_a_template_that_repeats_a_large_field_is_refused():
    variables = {"subject": {"x": "x" * 1_000_000}}
    for source in ("${subject.x}" * 4, ["${subject.x}"] * 4):
        with pytest.raises(ExpressionError, match="limit of 3 MiB"):
            JsonTemplate(source, "f").value(variables)


def test_bind_and_a_name_that_only_looks_escaped_work():
    assert evaluate("cel.bind(x, subject['a__dash__b'], x + x)", {"a__dash__b": 2}) == 4


@pytest.mark.parametrize("source", ["{'a': subject.?a}", "{'n': 1, 'm': {'a': subject.?b}}"])
def test_an_optional_in_a_map_is_an_error_and_not_a_crash(source):
    with pytest.raises(ExpressionError, match="holds an optional"):
        evaluate(source, {"a": 1})
    assert evaluate("{'a': [subject]}", "optional.of(1)") == {"a": ["optional.of(1)"]}


@pytest.mark.parametrize(
    "source", ["subject.a.b", "subject.?a.?b.orValue([])", "subject.a.?b.orValue('')"]
)
@pytest.mark.parametrize(
    "a", [{"b": "x"}, {"b": [1, {"c": "\0\\u0000"}]}, {"b": None}, {}, ["b"], "b"]
)
def test_a_plain_path_yields_what_the_library_does(source, a):
    def outcome(source):
        try:
            return evaluate(source, {"a": a})
        except ExpressionError as error:
            return error.cause

    assert outcome(source) == outcome(f"({source})")


def test_a_nul_does_not_turn_one_string_into_another():
    assert evaluate("subject.name == 'a'", {"name": "a\0b"}) is False


@pytest.mark.parametrize(
    ("source", "text"),
    [
        ("${subject.a}-${subject.n}", "x-1"),
        ("$${subject.a} costs $5 {}", "${subject.a} costs $5 {}"),
        ("${{'k': '}'}['k']}${\"{\"}", "}{"),
        ("${subject.nested}", "${subject.a}"),
    ],
)
def test_templates(source, text):
    assert (
        Template(source, "f").text({"subject": {"a": "x", "n": 1, "nested": "${subject.a}"}})
        == text
    )


@pytest.mark.parametrize("value", ["", None, [], 1.5])
def test_no_part_of_a_name_may_be_empty_or_shapeless(value):
    with pytest.raises(ExpressionError):
        Template("prefix-${subject}", "f", check=formats.object_name).text({"subject": value})


def test_a_literal_that_can_never_work_is_a_fault_of_the_policy():
    with pytest.raises(PolicyError, match="a namespace has only"):
        Template("Team_A", "f", check=formats.namespace)


def test_one_whole_expression_keeps_its_type():
    template = JsonTemplate({"k-${subject.n}": ["${subject.n}", "n${subject.n}", 2]}, "f")
    assert template.value({"subject": {"n": 1}}) == {"k-1": [1, "n1", 2]}


@SEEDED
@given(st.text(st.sampled_from("${}'\"\\a\n")))
def test_any_text_can_be_written_literally(text):
    assert Template(text.replace("${", "$${"), "f").literal == text


@pytest.mark.parametrize(
    ("text", "value"), [("90s", 90), ("1h30m", 5400), ("1.5s", 1.5), ("250ms", 0.25)]
)
def test_durations(text, value):
    assert seconds(text) == value


@pytest.mark.parametrize("text", ["", "10", "1d", "-1s", "s"])
def test_what_is_not_a_duration(text):
    with pytest.raises(ValueError, match="not a duration"):
        seconds(text)

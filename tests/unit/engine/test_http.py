"""What an `http` step refuses in a policy, and what a subject can and cannot put in a request."""

import json
from urllib.parse import parse_qs, unquote, urlsplit

import pytest
from hypothesis import example, given, settings
from hypothesis import strategies as st

from controller.engine.actions import ACTIONS
from controller.policy.faults import ExpressionError, PolicyError
from controller.policy.permissions import needs
from controller.policy.policy import Policy
from tests.support.policies import spec

X, HOST = "${subject.spec.x}", "https://dns.example.com"
REF = {"namespace": "dns", "name": "token", "key": "header"}
TOKEN = {"name": "Authorization", "secretKeyRef": REF}
FORM = {"name": "content-type", "value": "application/x-www-form-urlencoded"}


def policy(step=None, top=None, **options):
    body = spec({"name": "dns", "http": {"url": HOST} | options, **(step or {})}, **(top or {}))
    return Policy.parse({"metadata": {"name": "test"}, "spec": body}, ACTIONS)


def render(x, **options):
    return policy(**options).steps[0].compiled.render({"subject": {"spec": {"x": x}}})


@pytest.mark.parametrize(
    ("options", "field", "words"),
    [
        ({"url": f"https://{X}/a"}, "url", "no template"),
        ({"url": f"{HOST}{X}"}, "url", "no template"),
        ({"url": f"{HOST}:{X}/"}, "url", "no template"),
        ({"url": X}, "url", "start with http"),
        ({"url": "https://me:secret@dns.example.com/"}, "url", "no user"),
        ({"url": "ftp://dns.example.com/"}, "url", "start with http"),
        ({"url": f"{HOST}:70000/"}, "url", "start with http"),
        ({"url": "https://dns..example.com/"}, "url", "and a host"),
        ({"url": "http://[:::]/", "headers": [TOKEN]}, "url", "and a host"),
        ({"url": f"{HOST}/a#{X}"}, "url", "`#`"),
        ({"url": "http://dns.example.com", "headers": [TOKEN]}, "headers[0]", "only over https"),
        ({"url": "http://localhost.example.com", "headers": [TOKEN]}, "headers[0]", "https"),
        ({"headers": [TOKEN | {"secretKeyRef": REF | {"name": X}}]}, "secretKeyRef", "literal"),
        ({"headers": [TOKEN | {"value": "a"}]}, "headers[0]", "either"),
        ({"headers": [{"name": "A"}]}, "headers[0]", "either"),
        ({"headers": [{"name": "Host", "value": X}]}, "headers[0]", "literal"),
        ({"headers": [{"name": "Content-Length", "value": "1"}]}, "name", "from the body"),
        ({"headers": [{"name": "A: b", "value": "c"}]}, "name", "is not"),
        ({"headers": [FORM], "body": {"a": "b"}}, "body", "as text"),
        ({"body": '{"a": "b}'}, "body", "not JSON"),
        ({"body": None}, "body", "blank"),
        ({"caBundle": "bm90IFBFTQ=="}, "caBundle", "PEM"),
        ({"succeedOn": []}, "succeedOn", "empty"),
        ({"succeedOn": [2000]}, "succeedOn[0]", "at most 599"),
        ({"step": {"cluster": "guest"}}, "cluster", "does not run in a cluster"),
    ],
)
def test_a_faulty_step_is_refused_with_its_field(options, field, words):
    with pytest.raises(PolicyError) as caught:
        policy(**options)

    assert [f for f in caught.value.faults if f.field.endswith(field) and words in f.cause]


@pytest.mark.parametrize("x", ["", ".", "..", None, {"a": 1}])
def test_an_empty_or_dot_segment_holds(x):
    with pytest.raises(ExpressionError):
        render(x, url=f"{HOST}/records/{X}")


@pytest.mark.parametrize("x", ["a\r\nX-Admin: yes", "a\nb", ""])
def test_a_subject_cannot_add_a_header(x):
    with pytest.raises(ExpressionError):
        render(x, headers=[{"name": "X-Owner", "value": X}])


@settings(derandomize=True, deadline=None, max_examples=60, database=None)
@given(st.text('"\\/?#&=%@:,.{}[]<> \né🛒a1', min_size=1).filter(lambda x: x.strip(".") != ""))
@example('", "admin": true, "a": "')
@example("1, 2")
@example("../../zones")
@example("%2e%2e")
def test_a_subjects_text_stays_text_in_every_place(x):
    url = urlsplit(render(x, url=f"{HOST}/records/{X}/a?name={X}&b=c").url)
    assert url.netloc == "dns.example.com"
    assert list(map(unquote, url.path.split("/"))) == ["", "records", x, "a"]
    assert parse_qs(url.query) == {"name": [x], "b": ["c"]}

    assert json.loads(render(x, body={"a": f"of {X}"}).body) == {"a": f"of {x}"}
    sent = json.loads(render(x, body=f'{{"a\\"": "of {X}", "b": [{X}]}}').body)
    assert (sent['a"'], list(map(str, sent["b"])), len(sent)) == (f"of {x}", [x], 2)
    form = render(x, headers=[FORM], body=f"a={X}&b=c").body
    assert parse_qs(form) == {"a": [x], "b": ["c"]}
    xml = {"name": "Content-Type", "value": "text/xml"}
    assert render(x, headers=[xml], body=f"<a>{X}</a>").body.count("<") == 2


def test_only_the_named_secret_is_needed_and_by_the_account():
    compiled = policy(headers=[TOKEN], top={"serviceAccount": {"name": "a"}})

    (need,) = (need for need in needs(compiled) if need.kind.kind.kind == "Secret")

    assert (need.verbs, need.namespace, need.name) == (("get",), "dns", "token")
    assert need.by_account

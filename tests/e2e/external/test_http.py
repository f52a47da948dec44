"""An `http` step, against a local server that fails, hangs, redirects and answers too much."""

import base64
import json
import time
from email.utils import formatdate

import pytest

from controller.engine.actions import http
from tests.e2e.external.server import GIGABYTE, HANG, Server
from tests.harness import eventually
from tests.harness.access import rule
from tests.support.policies import SLOW, delete, part, shop, spec, steps_of, untouched

VALUE = "Bearer s3cr3t-t0ken"


@pytest.fixture
def server():
    with Server() as started:
        yield started


def call(server, **options):
    url = server.url + "/records/${subject.metadata.name}"
    return {"name": "dns", "http": {"method": "DELETE", "url": url} | options}


def token(api):
    ref = {"namespace": api.namespace, "name": "token", "key": "header"}
    return [{"name": "Authorization", "secretKeyRef": ref}]


def held_for(api, subject, words):
    def check():
        record = api.held(subject, "HTTPFailed")
        assert words in record["status"]["message"]
        return record

    return eventually(check)


def test_it_retries_with_one_key_and_a_restart_does_not_call_again(
    api, controller, server, teardown
):
    body = {"shop": "${subject.metadata.name}"}
    api.policy(spec(call(server, method="POST", headers=token(api), body=body), delete("maps")))
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    plan = teardown("plan", "shop/a", "-n", api.namespace, "-o", "json", "--no-dependents").stdout
    (note,) = json.loads(plan)["policies"][0]["steps"][0]["notes"]
    assert f"POST {server.url}/records/a; Authorization: <key header of Secret" in note
    assert 'body: {"shop":"a"}' in note

    api.delete(subject)
    held_for(api, subject, f"key header of Secret {api.namespace}/token is missing")
    assert server.seen == []
    server.answers = [(307, {"Location": f"{server.url}/elsewhere"})]
    api.create("Secret", "token", stringData={"header": VALUE + "\n"})
    shown = [held_for(api, subject, "307, and the step needs 200 or 201 or 204; redirects are not")]
    shown.append(teardown("why", "shop/a", "-n", api.namespace).stdout)
    assert "307" in shown[-1]
    assert untouched(api, slow)

    controller.kill()
    # A retry that the killed controller had just sent may yet take the first of these.
    server.answers = [503, (503, {"Retry-After": "2"}), GIGABYTE]
    controller.start()
    api.terminating(slow)
    calls = len(server.seen)
    assert server.seen[-1].at - server.seen[-2].at >= 2
    assert server.bytes_sent < 64 << 20

    controller.restart()
    api.drop_finalizer(slow)
    api.gone(subject)
    assert len(server.seen) == calls
    sent = {
        (s.path, s.body, s.headers["Authorization"], s.headers["Idempotency-Key"])
        for s in server.seen
    }
    ((*request, key),) = sent
    assert request == ["/records/a", b'{"shop":"a"}', VALUE]
    assert key.startswith(subject["metadata"]["uid"])
    assert controller.entries(event="request sent", step="dns")
    assert "s3cr3t" not in str([*shown, controller.logs, api.events(subject), api.record(subject)])


def test_the_account_reads_the_secret_and_tls_is_verified(api, controller, tmp_path):
    api.create("Secret", "token", stringData={"header": VALUE})
    account = api.service_account("cleaner")
    as_account = {"serviceAccount": {"name": "cleaner"}}
    with Server(tmp_path) as server:
        server.answers = [404]
        api.policy(spec(call(server, headers=token(api)), **as_account))
        subject = shop(api)
        api.delete(subject)
        api.held(subject, "Forbidden")

        api.grant(account.user, [rule("get", "secrets")], api.namespace)
        held_for(api, subject, "certificate is not trusted")
        assert server.seen == []

        bundle = base64.b64encode(server.authority).decode()
        api.policy(spec(call(server, headers=token(api), caBundle=bundle), **as_account))
        api.gone(subject)

    record = api.held(subject, "Completed")
    assert "was answered with 404" in record["status"]["message"]
    assert "was answered with 404" in steps_of(record)["dns"]["message"]


def test_a_hanging_server_holds_only_its_own_subjects_and_an_audit_sends_nothing(
    api, controller, server
):
    with Server() as hanging:
        hanging.answers = [HANG]
        steps = (
            call(hanging) | {"name": "hangs", "when": "subject.metadata.name == 'a'"},
            call(server, body="done: ${subject.metadata.name}"),
        )
        api.policy(spec(*steps, mode="Audit"))
        api.delete(audited := shop(api))
        api.gone(audited)
        assert f"DELETE {server.url}/records/a" in api.held(audited, "Audited")["status"]["message"]
        assert hanging.seen == server.seen == []

        api.policy(spec(*steps))
        api.delete(stuck := shop(api))
        eventually(lambda: hanging.seen)
        api.delete(other := shop(api, "b"))
        api.gone(other)

        assert api.exists(stuck)
        assert [(seen.path, seen.body) for seen in server.seen] == [("/records/b", b"done: b")]


async def test_a_request_that_hangs_is_given_up(server, monkeypatch):
    monkeypatch.setattr(http, "TIMEOUT_SECONDS", 0.1)
    server.answers = [HANG]

    with pytest.raises(TimeoutError):
        await http._send(http.HttpOptions(server.url), http._Request(server.url, [], None), {})


def test_retry_after_is_seconds_or_a_date():
    in_an_hour = formatdate(time.time() + 3600, usegmt=True)

    assert 3000 < http._seconds_until(in_an_hour) <= 3600
    assert [http._seconds_until(text) for text in ("7", "", "soon", "-1")] == [7, 0, 0, 0]


def test_a_date_with_no_zone_in_retry_after_is_gmt(monkeypatch):
    with monkeypatch.context() as patch:
        patch.setenv("TZ", "EAST-9")
        time.tzset()
        seconds = http._seconds_until(time.asctime(time.gmtime(time.time() + 3600)))
    time.tzset()

    assert 3000 < seconds <= 3600

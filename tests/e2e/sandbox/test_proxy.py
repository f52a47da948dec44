"""Each fault of the proxy does to a client what it says it does."""

import http.client
import json
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing
from types import SimpleNamespace

import pytest

from tests.harness import ApiError
from tests.harness.client import Client

DROPPED = (OSError, http.client.HTTPException)


@pytest.fixture
def client(plane, proxy):
    behind = SimpleNamespace(port=proxy.port, token=plane.token, ca_file=plane.ca_file)
    with closing(Client(behind)) as client:
        yield client


@pytest.fixture
def stream(api, client):
    with closing(client.connect()) as connection:
        query = {"watch": "true", "resourceVersion": "0"}
        yield client.send(connection, "GET", api.path("Shop"), query=query)


def test_the_callers_identity_reaches_the_server(api, proxy, client):
    with pytest.raises(ApiError, match=r"403.*nobody"):
        client.request("GET", api.path("Shop"), headers={"Impersonate-User": "nobody"})
    assert [request.status for request in proxy.seen(path="/shops$")] == [403]


def test_a_failed_write_is_not_forwarded_and_a_lost_one_is(api, proxy, client):
    shop = api.create("Shop", "a")
    proxy.fail(429, method="DELETE", times=1)
    with pytest.raises(ApiError, match="429"):
        client.request("DELETE", api.path(shop))
    assert api.exists(shop)
    with proxy.lose_reply(method="DELETE"), pytest.raises(DROPPED):
        client.request("DELETE", api.path(shop))
    assert not api.exists(shop)


def test_a_race_can_be_staged(api, proxy, client):
    shop = api.create("Shop", "a")
    held = proxy.hold(method="PATCH")
    proxy.before(lambda _: api.label(shop, {"second": "x"}), method="PATCH")
    with ThreadPoolExecutor() as pool:
        answer = pool.submit(client.request, "PATCH", api.path(shop), {"spec": {"a": 1}})
        assert held.wait().json == {"spec": {"a": 1}}
        assert "spec" not in api.label(shop, {"first": "x"})
        held.release()
        assert answer.result()["metadata"]["labels"] == {"first": "x", "second": "x"}


def test_paused_events_arrive_on_resuming(api, proxy, stream):
    with proxy.pause_watches() as paused:
        api.create("Shop", "a", spec={"big": "x" * 1_100_000})
        paused.wait()
    assert len(json.loads(stream.readline())["object"]["spec"]["big"]) == 1_100_000


def test_an_expired_watch_loses_its_paused_events(api, proxy, stream):
    paused = proxy.pause_watches()
    api.create("Shop", "a")
    paused.wait()
    proxy.expire_watches("shops")
    assert [json.loads(line)["object"].get("code") for line in stream] == [410]


def test_a_cut_watch_ends_abruptly(proxy, stream):
    proxy.cut_watches()
    with pytest.raises(DROPPED):
        stream.read()


@pytest.mark.parametrize(
    ("fault", "error"),
    [("refuse", ConnectionRefusedError), ("blackhole", TimeoutError), ("hang", TimeoutError)],
)
def test_an_outage_ends_when_it_is_removed(proxy, client, fault, error):
    connection = client.connect(timeout=0.3)
    with getattr(proxy, fault)(), closing(connection), pytest.raises(error):
        client.send(connection, "GET", "/readyz")
    assert client.request("GET", "/readyz") == "ok"


def test_a_silenced_watch_stays_open_and_delivers_nothing(api, proxy, client):
    with closing(client.connect()) as connection:
        query = {"watch": "true", "resourceVersion": "0"}
        silenced = client.send(connection, "GET", api.path("Shop"), query=query)
        proxy.silence_watches("shops")
        api.create("Shop", "a")
        connection.sock.settimeout(0.3)
        with pytest.raises(TimeoutError):
            silenced.readline()


def test_delayed_events_keep_their_order(api, proxy, stream):
    delayed = proxy.delay_watches(0.1)
    for name in "ab":
        api.create("Shop", name)
    assert [json.loads(stream.readline())["object"]["metadata"]["name"] for _ in "ab"] == ["a", "b"]
    assert len(delayed.hits) == 2

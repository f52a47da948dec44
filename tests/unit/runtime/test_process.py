"""Logs, the endpoint and the stop, as a Pod's surroundings see them."""

import json
import signal
import subprocess
import sys

import aiohttp
import pytest

from controller.runtime.endpoint import EndpointError, serve
from controller.runtime.metrics import observe_request

LOGGING = """
import asyncio, logging, sys, structlog
from controller.runtime import logs
logs.configure(sys.argv[1], "info")
log = structlog.get_logger()
log.debug("hidden")
log.info("seen\\x1b[2J", name="a\\nb\\x9b\\u202e")
def fail(value):
    raise ValueError(value)
async def main():
    asyncio.get_running_loop().call_soon(fail, "hunter2")
    await asyncio.sleep(0)
asyncio.run(main())
"""
STOPPING = """
import asyncio
from controller.runtime.shutdown import until_signalled
async def work():
    try:
        print("working", flush=True)
        await asyncio.Event().wait()
    finally:
        await asyncio.sleep(0)
        print("cleaned up")
asyncio.run(until_signalled(work()))
"""


def logged(style):
    done = subprocess.run([sys.executable, "-c", LOGGING, style], capture_output=True, text=True)
    assert (done.returncode, done.stdout) == (0, "")
    assert "hunter2" not in done.stderr
    return done.stderr.splitlines()


def test_logs_are_json_when_not_on_a_terminal_and_include_those_of_libraries():
    ours, library = map(json.loads, logged("auto"))
    assert (ours["level"], ours["name"]) == ("info", "a\nb\x9b\u202e")
    assert (library["level"], library["logger"]) == ("error", "asyncio")
    assert library["exception"].startswith("ValueError at __main__:9 fail")


def test_text_from_a_cluster_cannot_forge_a_line_or_drive_the_terminal():
    assert [line.isprintable() for line in logged("text")] == [True, True]


@pytest.mark.parametrize("number", [signal.SIGTERM, signal.SIGINT])
def test_a_signal_stops_the_work_cleanly(number):
    with subprocess.Popen([sys.executable, "-c", STOPPING], stdout=subprocess.PIPE) as process:
        assert process.stdout.readline() == b"working\n"
        process.send_signal(number)
        assert b"cleaned up" in process.stdout.read()
    assert process.returncode == 0


async def test_the_endpoint_serves_metrics_and_says_why_it_is_not_ready():
    why_not = "still listing"
    observe_request("418", "GET", "example")
    async with serve("127.0.0.1:0", lambda: why_not) as port, aiohttp.ClientSession() as http:

        async def get(path):
            async with http.get(f"http://127.0.0.1:{port}{path}") as answer:
                return answer.status, await answer.text()

        assert await get("/healthz") == (200, "ok")
        assert await get("/readyz") == (503, "still listing")
        why_not = None
        assert await get("/readyz") == (200, "ok")
        _, metrics = await get("/metrics")
    assert 'rest_client_requests_total{code="418"' in metrics
    assert "\nteardown_tasks " in metrics
    assert "\nteardown_tasks 0" not in metrics


async def test_a_busy_address_is_one_clear_error():
    async with serve("127.0.0.1:0", lambda: None) as port:
        with pytest.raises(EndpointError, match=f"127.0.0.1:{port}.*already in use"):
            await serve(f"127.0.0.1:{port}", lambda: None).__aenter__()


@pytest.mark.parametrize("address", ["", "8080", ":http", ":65536", ":-1", "::1:80", ":²"])
async def test_a_malformed_address_is_refused_with_examples(address):
    with pytest.raises(EndpointError, match="write it like :8080"):
        await serve(address, lambda: None).__aenter__()


async def test_address_zero_turns_the_endpoint_off():
    async with serve("0", lambda: None) as port:
        assert port is None

"""A connection that is given up at the end of its handshake is not logged as an error."""

import asyncio
import select
import socket
import ssl

import uvloop

from controller.runtime import loop_errors
from tests.harness.waiting import TIMEOUT


def test_a_cancelled_handshake_is_quiet_and_other_errors_are_not(plane, caplog):
    raised = []

    def handler(loop, context):
        raised.append(context["message"])
        loop_errors.report(loop, context)

    async def cancel_as_the_answer_arrives():
        loop = asyncio.get_running_loop()
        loop.set_exception_handler(handler)
        tls = ssl.create_default_context(cafile=plane.ca_file)
        with socket.create_connection(("127.0.0.1", plane.port)) as sock:
            opening = loop.create_task(
                loop.create_connection(
                    asyncio.Protocol, sock=sock, ssl=tls, server_hostname="127.0.0.1"
                )
            )
            for _ in range(2):  # the turns that it takes to say hello
                await asyncio.sleep(0)
            select.select([sock], [], [], TIMEOUT)
            opening.cancel()
            await asyncio.wait([opening])
            await asyncio.sleep(0)
        loop.call_exception_handler({"message": "a real fault"})

    uvloop.run(cancel_as_the_answer_arrives())
    assert raised == ["Fatal error on SSL protocol", "a real fault"], "has uvloop mended it?"
    assert [record.getMessage() for record in caplog.records] == ["a real fault"]

"""What a Python team would write with kopf: list by label, and delete what is found."""

import asyncio
import os
import ssl

import aiohttp
import kopf

SERVER, TOKEN, CA = (os.environ[f"BENCH_{name}"] for name in ("SERVER", "TOKEN", "CA"))


@kopf.on.login()
def login(**_):
    return kopf.ConnectionInfo(server=SERVER, token=TOKEN, ca_path=CA)


@kopf.on.startup()
async def start(settings, memo, **_):
    settings.posting.enabled = False  # Events would only slow it
    memo.http = aiohttp.ClientSession(
        SERVER,
        connector=aiohttp.TCPConnector(ssl=ssl.create_default_context(cafile=CA), limit=32),
        headers={"Authorization": f"Bearer {TOKEN}"},
        raise_for_status=True,
    )


@kopf.on.delete("example.com", "v1", "shops")
async def tear_down(name, namespace, memo, **_):
    maps = f"/api/v1/namespaces/{namespace}/configmaps"

    async def delete(item):
        async with memo.http.delete(f"{maps}/{item['metadata']['name']}") as response:
            await response.read()

    async with memo.http.get(maps, params={"labelSelector": f"shop={name}"}) as response:
        items = (await response.json())["items"]
    await asyncio.gather(*map(delete, items))

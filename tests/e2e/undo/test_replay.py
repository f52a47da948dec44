"""The reader of the history takes only a proof, and never silence, for the end of a replay."""

from contextlib import asynccontextmanager

from controller.engine.history.reader import read_history
from tests.support.connecting import connect


class Stalled:
    """A watch whose server gets no further than the first deletion before the watch ends."""

    def __init__(self, stream):
        self._stream, self.has_stalled = stream, False

    async def iter_any(self):
        async for line in self._stream:
            self.has_stalled |= line.startswith(b'{"type":"DELETED"')
            if not self.has_stalled:
                yield line


async def test_a_deletion_is_found_although_a_watch_stalls_before_it(api):
    made = api.create("Region", api.namespace), api.create("Gateway", "gate")
    for each in made:
        api.delete(each)
    stalls = {"regions": 1, "gateways": 100}
    async with connect(api.plane.kubeconfig) as cluster:
        watch = cluster.client.watch

        @asynccontextmanager
        async def stalling(query, *arguments, **options):
            async with watch(query, *arguments, **options) as stream:
                stalled = Stalled(stream) if stalls.get(query.resource.plural) else None
                yield stalled or stream
            if stalled and stalled.has_stalled:
                stalls[query.resource.plural] -= 1

        cluster.client.watch = stalling
        history = await read_history(cluster, api.namespace)

    assert (stalls["regions"], stalls["gateways"] < 100) == (0, True)
    assert {each["metadata"]["uid"] for each in made} <= history.deleted.keys()

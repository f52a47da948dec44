"""When a cache may stand in for a live read."""

import time

from controller.kube.freshness import CacheFreshness
from controller.kube.objects import Meta


async def test_objects_count_as_seen_to_go_only_once_the_watch_has_shown_each_deletion():
    first, second, unseen = (Meta(name, "shop", name, resource_version="1") for name in "abc")
    cached = {each.key: each for each in (first, second)}
    freshness, began = CacheFreshness(cached.get), time.monotonic()

    with freshness.writing(unseen):
        pass
    assert not await freshness.shows_gone([unseen.key], began)  # A cache that lags lacks it too.

    for each in (first, second):
        with freshness.writing(each):
            pass
    del cached[first.key]
    assert not await freshness.shows_gone([first.key, second.key], began)
    del cached[second.key]
    assert await freshness.shows_gone([first.key, second.key], began)

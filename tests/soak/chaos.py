"""The faults of a soak run. Each is a generator, as a life is, and returns whether it hit."""

import math
import signal
import time
from collections import Counter

PLURALS = ("shops", "orders", "databases", "gateways", "regions", "teardowns", "teardownpolicies")
WRITES = "DELETE PATCH POST"
# A fault that no request has met by then is withdrawn, not counted, and drawn again.
PATIENCE_SECONDS = 2.0

KILL, RESTART = "controller killed", "API server killed and restarted"
# In a thousand faults. The first two take seconds each.
SHARES = {
    KILL: 24,
    RESTART: 8,
    "etcd compacted and watches expired": 48,
    "429": 80,
    "500": 300,
    "reply lost": 300,
    "watches cut": 100,
    "watches delayed": 140,
}


def deck(rng, size):
    """`size` faults, or one of each if that is more.

    A kill frees whatever was stuck in memory, so the last quarter has none.
    """
    cards = [name for name, share in SHARES.items() for _ in range(max(share * size // 1000, 1))]
    cards += ["500"] * (size - len(cards))
    others = [card for card in cards if card != KILL]
    rng.shuffle(others)
    for _ in range(cards.count(KILL)):
        others.insert(rng.randrange(math.ceil(len(others) * 0.75)), KILL)
    return others


class Chaos:
    def __init__(self, plane, proxy, controller):
        self.hits = Counter()
        self._plane, self._proxy, self._controller = plane, proxy, controller
        self._killing = False

    def deal(self, cards, rng, witness):
        """Plays cards until none is left. Several dealers share them, so that faults overlap."""
        plays = (self._kill, self._restart, self._compact, self._throttle)
        plays += (self._fail, self._lose, self._cut, self._delay)
        by_name = dict(zip(SHARES, plays, strict=True))
        while cards:
            yield rng.uniform(0.05, 0.5)
            if cards and witness.teardowns:
                card = cards.pop(0)
                if (yield from by_name[card](rng, witness)):
                    self.hits[card] += 1
                else:
                    cards.insert(1, card)

    def _kill(self, rng, _):
        """With a request in flight. If that is a write, it still reaches the server."""
        if self._killing:
            return False
        self._killing, controller = True, self._controller
        method = rng.choice([*WRITES.split(), None])
        rule = self._proxy.hold(method=method, watch=False, times=1)
        deadline = time.monotonic() + PATIENCE_SECONDS
        yield lambda: rule.hits or time.monotonic() > deadline
        if hit := bool(rule.hits):
            controller.signal(signal.SIGKILL)
            assert controller.wait_exit() == -signal.SIGKILL, "the controller had died unasked"
        rule.release()
        if hit:
            controller.start(wait=None)
        self._killing = False
        return hit

    def _restart(self, _, witness):
        self._plane.stop_apiserver()
        witness.look(catch_up=True)
        self._plane.compact_etcd()
        self._plane.start_apiserver()
        yield 0
        return True

    def _compact(self, rng, witness):
        """The server's cache outlives a compaction, so the proxy says what etcd would."""
        witness.look(catch_up=True)
        self._plane.compact_etcd()
        yield 0
        return self._proxy.interrupt_watches(_some_kind(rng), "expire") > 0

    def _cut(self, rng, _):
        yield 0
        return self._proxy.interrupt_watches(rng.choice([_some_kind(rng)] * 9 + [""]), "cut") > 0

    def _throttle(self, rng, _):
        return (yield from _met(self._proxy.fail(429, retry_after=1, **_some_requests(rng))))

    def _fail(self, rng, _):
        return (yield from _met(self._proxy.fail(500, **_some_requests(rng))))

    def _lose(self, rng, _):
        return (yield from _met(self._proxy.lose_reply(**_some_requests(rng))))

    def _delay(self, rng, _):
        rule = self._proxy.delay_watches(rng.uniform(0.3, 3), path=_some_kind(rng))
        yield rng.uniform(0.5, 1.5)
        rule.remove()
        return bool(rule.hits)


def _some_kind(rng):
    return f"/{rng.choice(PLURALS)}$"


def _some_requests(rng):
    return {"method": rng.choice(["GET", "GET", "DELETE", "PATCH", WRITES, None]), "times": 1}


def _met(rule):
    deadline = time.monotonic() + PATIENCE_SECONDS
    yield lambda: rule.hits or time.monotonic() > deadline
    rule.remove()
    return bool(rule.hits)

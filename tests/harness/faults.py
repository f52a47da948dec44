"""The faults that a test can ask of the proxy, and how each picks its requests."""

import json
import re
import threading
from dataclasses import dataclass, field
from http import HTTPStatus

from tests.harness.waiting import eventually


@dataclass
class Request:
    method: str
    path: str
    query: dict
    body: bytes = field(repr=False)
    headers: dict = field(repr=False)
    status: int | None = None  # None until answered

    @property
    def watch(self):
        return self.query.get("watch", "").lower() in ("true", "1")

    @property
    def json(self):
        return json.loads(self.body) if self.body else None

    def matches(self, method=None, path="", query="", watch=None, where=None):
        """`method` may list several, as "PATCH PUT"; `path` and `query` are searched for."""
        return bool(
            (method is None or self.method in method.split())
            and re.search(path, self.path)
            and re.search(query, "&".join(f"{k}={v}" for k, v in self.query.items()))
            and watch in (None, self.watch)
            and (where is None or where(self))
        )


class Rule:
    """One fault. It applies until it is removed, or has been applied `times` times."""

    def __init__(self, action, argument=None, *, times=None, **match):
        Request("GET", "/", {}, b"", {}).matches(**match | {"where": None})  # a typo fails here
        self.action, self.argument = action, argument
        self.hits = []
        self.removed = threading.Event()
        self._times, self._match = times, match

    def __enter__(self):
        return self

    def __exit__(self, *_):
        self.remove()

    def remove(self):
        """Ends the fault, and lets held requests and paused events go on."""
        self.removed.set()

    release = remove

    def wait(self, count=1):
        """Waits until the rule has caught this many requests, and returns the last of them."""
        __tracebackhide__ = True
        eventually(lambda: len(self.hits) >= count, f"{count} to {self.action}: {self._match}")
        return self.hits[count - 1]

    def take(self, request):
        spent = self._times is not None and len(self.hits) >= self._times
        if self.removed.is_set() or spent or not request.matches(**self._match):
            return False
        self.hits.append(request)
        return True


def status_body(code, message="injected by the test proxy", reason=None):
    phrase = HTTPStatus(code).phrase.replace(" ", "")
    reason = reason or {410: "Expired", 422: "Invalid", 500: "InternalError"}.get(code, phrase)
    head = {"apiVersion": "v1", "kind": "Status", "metadata": {}, "status": "Failure"}
    return head | {"code": code, "reason": reason, "message": message}


class Faults:
    def __init__(self):
        self.rules = []
        self.requests = []

    def seen(self, **match):
        return [request for request in list(self.requests) if request.matches(**match)]

    def clear(self):
        """Forgets the requests so far."""
        self.requests.clear()

    def heal(self):
        for rule in self.rules:
            rule.remove()

    def fail(self, code, *, retry_after=None, message="injected fault", reason=None, **match):
        """Answers with a Status, and does not forward."""
        headers = {} if retry_after is None else {"Retry-After": str(retry_after)}
        return self._add("fail", (status_body(code, message, reason), headers), **match)

    def lose_reply(self, **match):
        """Forwards, then drops the connection in place of the answer."""
        return self._add("lose", **match)

    def rewrite(self, change, **match):
        """Forwards, then answers with `change(document)` in place of the JSON that came back."""
        return self._add("rewrite", change, **match)

    def hang(self, **match):
        """Neither forwards nor answers. Removing the rule drops the connection."""
        return self._add("hang", **match)

    def hold(self, **match):
        """Forwards only once the rule is released, even if the caller has gone by then."""
        return self._add("hold", **match)

    def before(self, callback, **match):
        """Runs `callback(request)` just before forwarding, to stage a race."""
        return self._add("call", callback, **match)

    def delay(self, seconds, **match):
        return self._add("delay", seconds, **match)

    def pause_watches(self, **match):
        """Keeps events back until the rule is removed, and then delivers them all."""
        return self._add("pause events", **match)

    def delay_watches(self, seconds, **match):
        """Delivers each event this long after the server sent it."""
        return self._add("delay events", seconds, **match)

    def _add(self, action, argument=None, **match):
        rule = Rule(action, argument, **match)
        self.rules = [*(r for r in self.rules if not r.removed.is_set()), rule]
        return rule

    def _taking(self, request, *actions):
        return (rule for rule in self.rules if rule.action in actions and rule.take(request))

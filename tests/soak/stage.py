"""The test's own writes. Each is announced to the witness first, and outlasts a server's start."""

import http.client
import itertools
from contextlib import closing, contextmanager

from controller.sandbox.etcd import SOCKET
from tests.harness import ApiError, eventually, finalizers
from tests.soak.history import History
from tests.soak.model import SUBJECT, uid
from tests.soak.witness import EDITION, Witness

SLOW = "example.com/slow"
"""Another party's finalizer."""
_GONE_OR_REPLACED = (404, 409, 422)


@contextmanager
def staged(api, policies):
    """Applies the policies, under the eyes of a new witness."""
    with closing(History(api.plane.directory / SOCKET)) as history:
        stage = Stage(api, Witness(history, policies))
        stage.policies = [
            _patiently(lambda p=policy: api.policy(p.spec(), p.name, wait=False))
            for policy in policies
        ]
        yield stage


class Stage:
    def __init__(self, api, witness):
        self.api, self.witness = api, witness
        self.policies = []
        self._editions = itertools.count()

    def create(self, kind, name, namespace=None, **fields):
        """None if the name is taken."""
        fields = {"namespace": namespace or None, "spec": {}, **fields}
        return _patiently(lambda: self.api.create(kind, name, **fields), 409)

    def subject(self, name, policies, namespace=None, **fields):
        labels = {policy.name: "on" for policy in policies}
        return self.create(SUBJECT, name, namespace, labels=labels, **fields)

    def is_guarded(self, subject, policies):
        live = self.witness.now(subject)
        return bool(live) and {each.finalizer for each in policies} <= set(finalizers(live))

    def edit(self, obj, *, labels=None, annotations=None, spec=None):
        annotations = {**(annotations or {}), EDITION: str(next(self._editions))}
        metadata = {"uid": uid(obj), "labels": labels or {}, "annotations": annotations}
        merge = {"metadata": metadata, "spec": spec or {}}
        _patiently(lambda: self.api.patch(obj, merge), *_GONE_OR_REPLACED)

    def delete(self, obj):
        self.witness.announced.add((uid(obj), None))
        only_it = {"uid": uid(obj)}
        _patiently(lambda: self.api.delete(obj, preconditions=only_it), *_GONE_OR_REPLACED)

    def let_go(self, obj, finalizer=SLOW):
        self.witness.announced.add((uid(obj), finalizer))
        live = _patiently(lambda: self.api.get(obj))
        if live and uid(live) == uid(obj) and finalizer in finalizers(live):
            _patiently(lambda: self.api.drop_finalizer(obj, finalizer))

    def delete_policies(self):
        self.witness.look(catch_up=True)
        self.witness.policies.clear()
        for policy in self.policies:
            self.delete(policy)


def _patiently(request, *ignored):
    """A server that has only just started may still be filling its caches."""

    def attempt():
        try:
            return [request()]
        except ApiError as error:
            if error.status in ignored:
                return [None]
            if error.status != 429 and error.status < 500:
                raise
            raise AssertionError(str(error)) from error
        except (OSError, http.client.HTTPException) as error:
            raise AssertionError(str(error)) from error

    return eventually(attempt, "the API server to answer the test")[0]

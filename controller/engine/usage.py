"""Who uses a policy's subjects. The cache keeps each referrer's references, indexed by subject."""

from collections.abc import Callable, Iterable, Sequence
from typing import NamedTuple

from controller.engine.concurrency import concurrently
from controller.engine.kinds import resolve
from controller.engine.outcome import Outcome, blocked, explain, listing
from controller.engine.target import listed
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.errors import KubeError, NotFoundError
from controller.kube.informer import View
from controller.kube.live import Interest
from controller.kube.objects import Key, Meta, ObjectRef, Resource
from controller.kube.store import Store
from controller.policy.policy import Policy, Referrer
from controller.policy.record import LISTED_OBJECTS, Reason
from controller.policy.references import UNKNOWN, References


class User(NamedTuple):
    ref: ObjectRef
    resource: Resource
    meta: Meta


class Use(NamedTuple):
    """What is known about the use of one subject."""

    users: Sequence[User] = ()
    doubt: Outcome | None = None
    """Why there may be more."""

    def hold(self) -> Outcome | None:
        if not self.users:
            return self.doubt
        users = sorted({each.ref: each for each in self.users}.values(), key=lambda u: u.ref)
        return Outcome(
            "waiting",
            Reason.IS_BEING_USED,
            f"it is used by {listing([each.ref for each in users[:LISTED_OBJECTS]], len(users))}",
            remaining=len(users),
            objects=[
                listed(each.resource, each.meta, "terminating" if each.meta.terminating else "")
                for each in users[:LISTED_OBJECTS]
            ],
        )


def combined(uses: Iterable[Use]) -> Use:
    all_uses = list(uses)
    doubt = next((each.doubt for each in all_uses if each.doubt), None)
    return Use([user for each in all_uses for user in each.users], doubt)


async def references_of(cluster: Cluster, policy: Policy, subjects: Resource) -> list[References]:
    """An extractor for each kind of referrer that is served."""

    async def of(referrer: Referrer) -> References | None:
        expression = referrer.references
        resource = await resolve(cluster, referrer.kind, expression.field, exact=True)
        if not resource:
            return None
        return References(resource, expression.source, subjects.namespaced, expression)

    return [found for each in policy.referrers if (found := await of(each))]


async def live_use(cluster: Cluster, policy: Policy, subjects: Resource, subject: Meta) -> Use:
    """Asks the server. Subjects that ask at the same time share one list of each kind."""

    async def of(references: References) -> Use:
        query = Query(references.referrer)
        store = await cluster.live.read(cluster.client, query, Interest(), references)
        return _use_in(store, references, subject)

    try:
        return combined(await concurrently(of, await references_of(cluster, policy, subjects)))
    except NotFoundError:
        await cluster.discovery.refresh()
        return combined(await concurrently(of, await references_of(cluster, policy, subjects)))


def _use_in(store: Store, references: References, subject: Meta) -> Use:
    resource = references.referrer
    users = [
        User(resource.ref(*each.key), resource, each)
        for each in store.find(references.index, subject.key)
        if each.uid != subject.uid
    ]
    failed = (each for each in store.find(references.index, UNKNOWN) if each.uid != subject.uid)
    if culprit := min(failed, key=lambda each: each.key, default=None):
        message = f"{references.expression.field}: {culprit.extract(references)}"
        return Use(users, blocked(Reason.INVALID_EXPRESSION, message))
    return Use(users)


class Usage:
    """The cached answer for one policy."""

    def __init__(
        self,
        cluster: Cluster,
        references: Sequence[References],
        on_change: Callable[[Key | None], None],
    ) -> None:
        """`on_change` is told whose use has changed; None means anyone's."""
        self.references = references
        self._on_change = on_change
        self._listeners: dict[Key, set[Callable[[], None]]] = {}
        self._views: list[tuple[References, View]] = []
        for each in references:
            view = cluster.view(Query(each.referrer), each, lambda: self._changed(None))
            view.subscribe(self._handler(each))
            self._views.append((each, view))

    @property
    def settled(self) -> bool:
        return all(view.synced or view.error for _, view in self._views)

    @property
    def error(self) -> KubeError | None:
        return next((view.error for _, view in self._views if view.error), None)

    def of(self, subject: Meta) -> Use:
        use = combined(_use_in(v.store, each, subject) for each, v in self._views if v.synced)
        if error := self.error:
            # The watch reports its own recovery.
            doubt = explain(error).but(message=f"cannot tell what uses it: {error}", retry=False)
            return Use((), doubt)
        return use

    def listen(self, key: Key, listener: Callable[[], None]) -> None:
        """Calls `listener` once, at the next change in the use of that subject."""
        self._listeners.setdefault(key, set()).add(listener)

    def close(self) -> None:
        for _, view in self._views:
            view.close()
        self._tell(None)

    def _handler(self, references: References) -> Callable[[Meta | None, Meta | None], None]:
        def handle(old: Meta | None, new: Meta | None) -> None:
            before, after = (set(references.index(each) if each else ()) for each in (old, new))
            # A referrer that starts terminating may close a cycle.
            began_ending = old and new and old.terminating != new.terminating
            for key in before | after if began_ending else before ^ after:
                self._changed(None if key == UNKNOWN else key)

        return handle

    def _changed(self, key: Key | None) -> None:
        self._tell(key)
        self._on_change(key)

    def _tell(self, key: Key | None) -> None:
        for each in list(self._listeners) if key is None else (key,):
            for listener in self._listeners.pop(each, ()):
                listener()

"""An index from an object to the subjects whose step may select it, for `ifShared: Keep`.

A look-up by namespace, name or labels does not walk the subjects that select something else.
"""

from collections import defaultdict
from collections.abc import Hashable, Iterator, Sequence
from typing import NamedTuple, TypeVar

from controller.kube.objects import CRD, NAMESPACE, GroupKind, Meta, ObjectRef, Resource
from controller.kube.resources import ANY_RESOURCE
from controller.policy.outcome import Outcome
from controller.policy.search import Search
from controller.policy.selection import KindsSelection, Scope

K = TypeVar("K")


class OtherSubject(NamedTuple):
    ref: ObjectRef
    uid: str
    scope: Scope
    user: str | None
    """The account that its steps run as. Empty if the policy has none, None if it is invalid."""
    skips: bool = False
    """Whether the step's `when` is false for it, so that it will never delete what it selects."""
    ending: bool = False
    """Whether its deletion has been asked for."""

    @property
    def will_delete(self) -> bool:
        return self.ending and not self.skips


class SubjectSearch(NamedTuple):
    """One kind's share of what another subject selects."""

    subject: OtherSubject
    search: Search | None
    """With a `fault`, the most that it could select. None stands for anything."""
    fault: Outcome | None = None
    kinds: KindsSelection | None = None
    """For a selection with `kinds`, one search of `ANY_RESOURCE` stands for all of them."""

    def covers(self, resource: Resource) -> bool:
        return not self.kinds or self.kinds.covers(resource)


class Area(NamedTuple):
    """A collection in which some subjects select objects."""

    resource: Resource
    namespace: str
    labels: str
    name: str


_ANYTHING = "anything"
_EVERY_NAMESPACE = ObjectRef(*NAMESPACE, "", "")
_EVERY_CRD = ObjectRef(*CRD, "", str(ANY_RESOURCE))


class SharingIndex:
    def __init__(self) -> None:
        self._subjects: dict[str, Sequence[SubjectSearch]] = {}
        self._slots: dict[Hashable, dict[int, SubjectSearch]] = {}
        self._label_keys: defaultdict[GroupKind, set[tuple[str, ...]]] = defaultdict(lambda: {()})
        self._areas: dict[ObjectRef, dict[Area, dict[int, SubjectSearch]]] = {}

    def __contains__(self, uid: str) -> bool:
        return uid in self._subjects

    def put(self, uid: str, searches: Sequence[SubjectSearch]) -> None:
        """Replaces what one subject selects. No searches remove the subject."""
        for old in self._subjects.pop(uid, ()):
            for slot in _slots_of(old.search):
                _discard(self._slots, slot, old)
            for container, area in _areas_of(old.search):
                _discard(self._areas[container], area, old)
                if not self._areas[container]:
                    del self._areas[container]
        for new in searches:
            self._subjects[uid] = searches
            for slot in _slots_of(new.search):
                self._slots.setdefault(slot, {})[id(new)] = new
            for container, area in _areas_of(new.search):
                self._areas.setdefault(container, {}).setdefault(area, {})[id(new)] = new
            if search := new.search:
                keys = tuple(key for key, _ in search.distinguishing)
                self._label_keys[search.resource.group_kind].add(keys)

    def selecting(self, resource: Resource, meta: Meta) -> Iterator[SubjectSearch]:
        """The searches that admit the object. Their `where` has not been tried."""
        slots: list[Hashable] = [
            (kind, namespace, name, tuple((key, meta.labels.get(key)) for key in keys))
            for kind in (resource.group_kind, ANY_RESOURCE.group_kind)
            for keys in self._label_keys.get(kind, ())
            for namespace in dict.fromkeys((meta.namespace, ""))
            for name in (meta.name, "")
        ]
        for slot in (*slots, _ANYTHING):
            for each in tuple(self._slots.get(slot, {}).values()):
                admits = each.covers(resource) and (not each.search or each.search.admits(meta))
                if admits and each.subject.uid != meta.uid:
                    yield each

    def inside(
        self, container: ObjectRef, served: Sequence[Resource] = ()
    ) -> Iterator[tuple[Area, Sequence[SubjectSearch]]]:
        """Where a Namespace or CRD may hold selected objects, and the searches that look there.

        `served` are the resources that a selection with `kinds` can mean.
        """
        is_namespace = container.group_kind == NAMESPACE
        held = [each for each in served if is_namespace or str(each) == container.name]
        for place in (container, _EVERY_NAMESPACE if is_namespace else _EVERY_CRD):
            for area, searches in tuple(self._areas.get(place, {}).items()):
                namespace = container.name if is_namespace else area.namespace
                for resource in held if area.resource == ANY_RESOURCE else [area.resource]:
                    if covering := [each for each in searches.values() if each.covers(resource)]:
                        yield area._replace(resource=resource, namespace=namespace), covering


def _slots_of(search: Search | None) -> list[Hashable]:
    if not search:
        return [_ANYTHING]
    kind = search.resource.group_kind
    if search.keys is not None:
        return [(kind, *key, ()) for key in search.keys]
    return [(kind, search.namespace, search.name, search.distinguishing)]


def _areas_of(search: Search | None) -> Iterator[tuple[ObjectRef, Area]]:
    if not search:
        return
    resource = search.resource
    for namespace in {key[0] for key in search.keys} if search.keys else [search.namespace]:
        area = Area(resource, namespace, search.common_labels, search.common_name)
        yield ObjectRef(*CRD, "", str(resource)), area
        if resource.namespaced:
            yield ObjectRef(*NAMESPACE, "", namespace), area


def _discard(groups: dict[K, dict[int, SubjectSearch]], key: K, search: SubjectSearch) -> None:
    del groups[key][id(search)]
    if not groups[key]:
        del groups[key]

"""Who may use an object: by Kubernetes' own references, or by mentioning its name or a label.

This is more generous than `graph/relations/refers_to`, which says what would break. An optional
reference counts here, and so does one in an old revision. A mention proves nothing, so it is only
ever a reason to spare an object.
"""

import re
from collections import defaultdict
from collections.abc import Iterable, Iterator
from itertools import chain
from typing import Any, NamedTuple

from controller.graph.builtin_references import references_in, referrer_kinds
from controller.graph.kinds import WORKLOADS, is_builtin
from controller.graph.objects import ObjectGraph
from controller.graph.relations.refers_to.parameters import parameter_references
from controller.kube.item import Item
from controller.kube.objects import (
    CLAIM,
    CLUSTER_ROLE,
    CONFIG_MAP,
    CONTROLLER_REVISION,
    POD,
    ROLE,
    SECRET,
    SERVICE,
    STATEFUL_SET,
    GroupKind,
    Json,
    Meta,
    ObjectRef,
)
from controller.ops.scan.scope import visible_extracts

USED_BY_NAME = (CONFIG_MAP, SECRET, CLAIM)
"""The kinds that do nothing unless something uses them."""
RUNS_CONTAINERS = WORKLOADS | {POD}

_ROLES = {ROLE, CLUSTER_ROLE}
_READ_WHOLE = {*referrer_kinds(), CONTROLLER_REVISION, *_ROLES}
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]*")
_LABEL_KEY = re.compile(r"\w[-./\w]*")
_SETS_A_LABEL = re.compile("label|selector", re.IGNORECASE)
_SELECTS_DATA = re.compile("secret|configmap|claim|pvc", re.IGNORECASE)
# These hold the name of a release or an application, which its Secrets often share.
_NAMES_NO_DATA = re.compile(r"meta\.helm\.sh/|argocd\.argoproj\.io/tracking-id")
_ORDINAL = re.compile(r"(?<=-)[0-9]+\Z")


class Mention(NamedTuple):
    text: str
    """A name, the prefix of a StatefulSet's claims, or a label's key followed by `=`."""
    namespace: str = ""
    """Empty if it counts in every namespace."""


class Uses(NamedTuple):
    references: tuple[ObjectRef, ...]
    mentions: tuple[Mention, ...]


def _spellings(meta: Meta) -> set[str]:
    """Every text by which an object could be mentioned."""
    return {meta.name, _ORDINAL.sub("", meta.name), *(f"{key}=" for key in meta.labels)}


class UseExtractor:
    """Keeps only the mentions that could mean an existing object, as there are very many others."""

    def __init__(self, kind: GroupKind, namespaces_of: dict[str, set[str]]) -> None:
        """`namespaces_of` says where there are objects with each of the `_spellings`."""
        self._kind, self._namespaces_of = kind, namespaces_of

    def __call__(self, document: Json, meta: Meta, /) -> Uses | None:
        kind = self._kind
        if kind == CONTROLLER_REVISION:
            # It holds the Pod template that a rollback would bring back.
            data = document.get("data")
            document = (data if isinstance(data, dict) else {}) | {"metadata": document["metadata"]}
            kind = STATEFUL_SET
        references = tuple({each.target for each in references_in(kind, document)})
        texts, labels = _free_text(kind, document)
        mentions = _mentions(self._namespaces_of, meta, (*texts, *meta.annotations.values()))
        keys = {f"{key}=" for key in _LABEL_KEY.findall(" ".join(labels))}
        mentions += map(Mention, self._namespaces_of.keys() & keys)
        return Uses(references, tuple(mentions)) if references or mentions else None


class UsableObjects(NamedTuple):
    """The objects that are used by name, and what finds their uses in each other kind."""

    items: list[Item]
    extractors: dict[GroupKind, UseExtractor]
    namespaces_of: dict[str, set[str]]


def usable_objects(graph: ObjectGraph, namespace: str) -> UsableObjects:
    """It reads the kinds that are used by name, and no others."""
    visible_extracts(graph, CLAIM, namespace, _CLAIM_USES)
    namespaces_of: dict[str, set[str]] = {}
    items = [item for kind in USED_BY_NAME for item in graph.objects(kind, namespace)]
    for item in items:
        for text in _spellings(item.meta):
            namespaces_of.setdefault(text, set()).add(item.meta.namespace)
    by_kind = {
        kind: _CLAIM_USES if kind == CLAIM else UseExtractor(kind, namespaces_of)
        for kind, resource in graph.resources.items()
        if resource.can_linger and (kind in _READ_WHOLE or not is_builtin(kind.group))
    }
    return UsableObjects(items, by_kind, namespaces_of)


_CLAIM_USES = UseExtractor(CLAIM, {})
"""Claims are read before the names that could be mentioned are known."""


class UserIndex:
    def __init__(self, graph: ObjectGraph, namespace: str, usable: UsableObjects) -> None:
        self._users: defaultdict[ObjectRef | Mention, list[Item]] = defaultdict(list)
        for kind, extractor in usable.extractors.items():
            for user, found in visible_extracts(graph, kind, namespace, extractor):
                keys: list[ObjectRef | Mention] = [*found.references, *found.mentions]
                for key in keys:
                    self._users[key].append(user)
        # A Service's annotation may name the certificate of a load balancer in any namespace.
        services = graph.objects(SERVICE) if namespace else []
        for user in (*graph.everything(namespace), *services):
            kind, meta = user.resource.group_kind, user.meta
            if meta.annotations and (kind == CLAIM or kind not in usable.extractors):
                texts = (v for k, v in meta.annotations.items() if not _NAMES_NO_DATA.match(k))
                for key in _mentions(usable.namespaces_of, meta, texts):
                    self._users[key].append(user)
        self._parameters = defaultdict(list)
        for each in parameter_references(graph):
            self._parameters[each.kind].append(each)

    def of(self, item: Item) -> Iterator[Item]:
        kind, meta = item.resource.group_kind, item.meta
        keys: list[ObjectRef | Mention] = [item.ref]
        if kind in USED_BY_NAME:
            places = ("", meta.namespace)
            keys += (Mention(text, place) for text in _spellings(meta) for place in places)
        users = chain(
            *(self._users.get(key, ()) for key in keys),
            (each.binding for each in self._parameters.get(kind, ()) if each.may_select(meta)),
        )
        return (user for user in users if user.meta.uid != meta.uid)


def _mentions(
    namespaces_of: dict[str, set[str]], user: Meta, texts: Iterable[str]
) -> list[Mention]:
    """A name in another namespace counts only if that namespace is mentioned too."""
    words = set(_NAME.findall(" ".join(texts)))
    return [
        Mention(word, namespace)
        for word in namespaces_of.keys() & words
        for namespace in (
            namespaces_of[word] & {user.namespace, *words} if user.namespace else ("",)
        )
    ]


def _free_text(kind: GroupKind, document: Json) -> tuple[list[str], list[str]]:
    """The text that may hold a name, and the text that may hold a label to select by."""
    body = {key: value for key, value in document.items() if key not in ("metadata", "apiVersion")}
    if not is_builtin(kind.group):
        return _strings(body), list(_data_selectors(body))
    if kind in _ROLES:
        return _strings([rule.get("resourceNames") for rule in body.get("rules") or ()]), []
    if kind not in RUNS_CONTAINERS:
        return [], []
    texts: list[str] = []
    labels: list[str] = []
    for each in _maps(body.get("spec")):
        if "image" in each:
            arguments = _strings([each.get("command"), each.get("args")])
            settings = [
                f"{flag} {after}"
                for flag, after in zip(arguments, [*arguments[1:], ""], strict=False)
            ]
            settings += (f"{e.get('name')} {e.get('value', '')}" for e in _maps(each.get("env")))
            texts += settings
            labels += filter(_SETS_A_LABEL.search, settings)
        texts += _strings(each.get("annotations"))
    if kind == STATEFUL_SET:  # It takes its old claims back when it is scaled up again.
        # A ControllerRevision's data, which is read as a StatefulSet, may have any shape.
        templates = _maps([each.get("volumeClaimTemplates") for each in _maps(body.get("spec"))])
        texts += (f"{t['name']}-{document['metadata']['name']}-" for t in templates if "name" in t)
    return texts, labels


def _data_selectors(body: Json) -> Iterator[str]:
    """The label keys in fields such as `secretSelector`."""
    for parent in _maps(body):
        for field, value in parent.items():
            for selector in _maps(value) if _SELECTS_DATA.search(field) else ():
                if isinstance(labels := selector.get("matchLabels"), dict):
                    yield from labels
                if "operator" in selector:
                    yield from _strings(selector.get("key"))


def _nodes(value: Any) -> Iterable[Any]:
    nodes = [value]
    for node in nodes:
        if isinstance(node, dict):
            nodes += node.values()
        elif isinstance(node, list):
            nodes += node
    return nodes


def _strings(value: Any) -> list[str]:
    return [node for node in _nodes(value) if isinstance(node, str)]


def _maps(value: Any) -> list[Json]:
    return [node for node in _nodes(value) if isinstance(node, dict)]

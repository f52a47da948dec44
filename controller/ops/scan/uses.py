"""What one object uses: by Kubernetes' own references, or by mentioning a name or a label. No I/O.

A mention proves nothing, so it is only ever a reason to spare an object.
"""

import re
from collections.abc import Iterable, Iterator
from typing import Any, NamedTuple

from controller.graph.builtin_references import references_in, referrer_kinds
from controller.graph.kinds import WORKLOADS, is_builtin
from controller.kube.objects import CLAIM, POD, SECRET, GroupKind, Json, Meta, ObjectRef

USED_BY_NAME = (GroupKind("", "ConfigMap"), SECRET, CLAIM)
"""The kinds that do nothing unless something uses them."""
RUNS_CONTAINERS = WORKLOADS | {POD}

_REVISION = GroupKind("apps", "ControllerRevision")
_STATEFUL_SET = GroupKind("apps", "StatefulSet")
_ROLES = {GroupKind("rbac.authorization.k8s.io", kind) for kind in ("Role", "ClusterRole")}
_READ_WHOLE = {*referrer_kinds(), _REVISION, *_ROLES}
_NAME = re.compile(r"[a-z0-9][-.a-z0-9]*")
_LABEL_KEY = re.compile(r"\w[-./\w]*")
_SETS_A_LABEL = re.compile("label|selector", re.IGNORECASE)
_SELECTS_DATA = re.compile("secret|configmap|claim|pvc", re.IGNORECASE)
_ORDINAL = re.compile(r"(?<=-)[0-9]+\Z")


class Mention(NamedTuple):
    text: str
    """A name, the prefix of a StatefulSet's claims, or a label's key followed by `=`."""
    namespace: str = ""
    """Empty if it counts in every namespace."""


class Uses(NamedTuple):
    references: tuple[ObjectRef, ...]
    mentions: tuple[Mention, ...]


def can_use_others(kind: GroupKind) -> bool:
    return kind in _READ_WHOLE or not is_builtin(kind.group)


def spellings(meta: Meta) -> set[str]:
    """Every text by which an object could be mentioned."""
    return {meta.name, _ORDINAL.sub("", meta.name), *(f"{key}=" for key in meta.labels)}


class UseExtractor:
    """Keeps only the mentions that could mean an existing object, as there are very many others."""

    def __init__(self, kind: GroupKind, namespaces_of: dict[str, set[str]]) -> None:
        """`namespaces_of` says where there are objects with each of the `spellings`."""
        self._kind, self._namespaces_of = kind, namespaces_of

    def __call__(self, document: Json, meta: Meta, /) -> Uses | None:
        kind = self._kind
        if kind == _REVISION:  # It holds the Pod template that a rollback would bring back.
            data = document.get("data")
            document = (data if isinstance(data, dict) else {}) | {"metadata": document["metadata"]}
            kind = _STATEFUL_SET
        references = tuple({each.target for each in references_in(kind, document)})
        texts, labels = _free_text(kind, document)
        words = set(_NAME.findall(" ".join((*texts, *meta.annotations.values()))))
        # A name in another namespace counts only if that namespace is mentioned too.
        mentions = [
            Mention(word, namespace)
            for word in self._namespaces_of.keys() & words
            for namespace in (
                self._namespaces_of[word] & {meta.namespace, *words} if meta.namespace else ("",)
            )
        ]
        keys = {f"{key}=" for key in _LABEL_KEY.findall(" ".join(labels))}
        mentions += map(Mention, self._namespaces_of.keys() & keys)
        return Uses(references, tuple(mentions)) if references or mentions else None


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
    if kind == _STATEFUL_SET:  # It takes its old claims back when it is scaled up again.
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

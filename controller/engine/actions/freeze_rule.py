"""Writes a freeze as admission rules that refuse what its searches select, and nothing else.

The rules exempt the objects that a teardown itself creates. They recognise those by the user who
sends the request, never by a label alone.
"""

from collections.abc import Iterator, Sequence
from dataclasses import replace
from typing import NamedTuple

import msgspec

from controller.api import names
from controller.engine.actions.job import NAME_PATTERN
from controller.engine.admission import (
    IS_A_PROBE,
    Refusal,
    Rule,
    label_test,
    literal,
    resource_rule,
)
from controller.kube.objects import NAMESPACE, POD, GroupKind, Json, Key, Resource
from controller.kube.resources import JOBS
from controller.policy.search import Search

_JOB_CONTROLLERS = (
    "system:serviceaccount:kube-system:job-controller",
    "system:kube-controller-manager",
)
_BOOKKEEPING = (
    names.RECORDS.group_kind,
    GroupKind("", "Event"),
    GroupKind("coordination.k8s.io", "Lease"),
)
# The server accepts 100,000 characters in one expression, and etcd 1.5 MiB in one object. These
# are the shares of each that an inventory's names may take.
_NAME_BYTES_PER_EXPRESSION = 50_000
_NAME_BYTES_PER_RULE = 500_000
_USER = "request.userInfo.username"
_NAMESPACE = "(has(request.namespace) ? request.namespace : '')"
_NAME = "object.metadata.?name.orValue('')"
_NAMED_AS_OURS = f"{_NAME}.matches({literal(NAME_PATTERN)})"


class Exempt(NamedTuple):
    """The users as whom a teardown creates its own objects."""

    controller: str = ""
    job_creator: str = ""


def needs_users(searches: Sequence[Search]) -> bool:
    """Whether a teardown itself creates one of these kinds."""
    return any(s.resource.group_kind in (POD, JOBS.group_kind, *_BOOKKEEPING) for s in searches)


def split(searches: Sequence[Search]) -> list[list[Search]]:
    """Divides a freeze into groups that each fit in one rule. Most freezes need only one."""
    groups: list[list[Search]] = [[]]
    used = 0
    for search in searches:
        for part, size in _parts(search):
            if used + size > _NAME_BYTES_PER_RULE:
                groups.append([])
                used = 0
            groups[-1].append(part)
            used += size
    return groups


def _parts(search: Search) -> Iterator[tuple[Search, int]]:
    """The search in parts that each fit in one expression, with the bytes that their names take."""
    keys: list[Key] = []
    size = 0
    for key in sorted(search.keys or ()):
        if size > _NAME_BYTES_PER_EXPRESSION:
            yield replace(search, keys=frozenset(keys)), size
            keys, size = [], 0
        keys.append(key)
        size += len(msgspec.json.encode(key))
    yield replace(search, keys=frozenset(keys)) if keys else search, size


def freeze_rule(
    name: str,
    searches: Sequence[Search],
    exempt: Exempt,
    message: str,
    labels: dict[str, str],
    owner: Json | None,
) -> Rule:
    """`owner` is the record, for a freeze at home."""
    resources = dict.fromkeys(each.resource for each in searches)
    conditions = [" && ".join(_terms(each, exempt)) for each in searches]
    for search in searches:
        if search.resource.group_kind == POD:
            # The Pods of our Jobs are known by the Job's name, so nobody else may take one.
            resources[JOBS] = None
            terms = [
                *_is_request_for(JOBS, search.namespace),
                _NAMED_AS_OURS,
                f"!{_sent_by_us(exempt)}",
            ]
            conditions.append(" && ".join(terms))
    narrow = all(
        each.namespace if each.resource.namespaced else each.resource.group_kind != NAMESPACE
        for each in searches
    )
    return Rule(
        name,
        [resource_rule(each, "CREATE") for each in resources],
        [
            Refusal(f"!({IS_A_PROBE}) && {each}", literal(message))
            for each in dict.fromkeys(conditions)
        ],
        labels,
        owner,
        at_home=owner is not None,
        namespaces=sorted({each.namespace for each in searches} - {""}) if narrow else (),
    )


def _terms(search: Search, exempt: Exempt) -> Iterator[str]:
    yield from _is_request_for(search.resource, search.namespace)
    if search.name:
        yield f"{_NAME} == {literal(search.name)}"
    elif search.keys is not None:
        namespace = _NAMESPACE if search.resource.namespaced else "''"
        keys = sorted("/".join(key) for key in search.keys)
        yield f"({namespace} + '/' + {_NAME}) in {literal(keys)}"
    yield from map(label_test, search.selector.requirements)
    kind = search.resource.group_kind
    if kind == JOBS.group_kind:
        yield f"!({_NAMED_AS_OURS} && {_sent_by_us(exempt)})"
    elif kind == POD:
        yield (
            f"!({_USER} in {literal(_JOB_CONTROLLERS)} && has(object.metadata.ownerReferences)"
            " && object.metadata.ownerReferences.exists("
            f"o, o.kind == 'Job' && o.name.matches({literal(NAME_PATTERN)})))"
        )
    elif kind in _BOOKKEEPING:
        yield f"{_USER} != {literal(exempt.controller)}"


def _is_request_for(resource: Resource, namespace: str) -> Iterator[str]:
    yield f"request.resource.group == {literal(resource.group)}"
    yield f"request.resource.resource == {literal(resource.plural)}"
    if namespace:
        yield f"{_NAMESPACE} == {literal(namespace)}"


def _sent_by_us(exempt: Exempt) -> str:
    return f"({_USER} in {literal(sorted(set(exempt)))})"

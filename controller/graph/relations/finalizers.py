"""What finalizers do, as far as that is known.

What each well-known tool does is data, in policy/known_finalizers.yaml. It reaches the graph as
`finalizer_rules`.
"""

from collections.abc import Iterator

from controller.graph.edges import Edge, Relation
from controller.graph.objects import FinalizerRule, ObjectGraph
from controller.kube.item import Item


def deleting_rules(graph: ObjectGraph, holder: Item) -> list[tuple[FinalizerRule, str]]:
    """The rules by which the object's finalizers would delete, each with its finalizer."""
    rules = dict(_rules_for(graph, holder))
    return [(rule, finalizer) for rule, finalizer in rules.items() if rule.deletes(graph, holder)]


def gitops_rules(graph: ObjectGraph, holder: Item) -> list[tuple[FinalizerRule, bool | None]]:
    """The rules of GitOps tools for the object's finalizers, each with whether it deletes. That is
    None if the graph cannot show all that it would delete."""
    rules = dict(_rules_for(graph, holder))
    return [(rule, _deletes(graph, rule, holder)) for rule in rules if rule.is_gitops]


def foreseen_finalizers(graph: ObjectGraph, holder: Item) -> set[str]:
    """Those of the object's finalizers of which a rule says what they delete, if only nothing."""
    rules = _rules_for(graph, holder)
    unclear = {finalizer for rule, finalizer in rules if _deletes(graph, rule, holder) is None}
    return {finalizer for _, finalizer in rules} - unclear


def deleted_by(graph: ObjectGraph, holder: Item) -> Iterator[Edge]:
    """The edges from what the object's finalizers delete."""
    for rule, finalizer in deleting_rules(graph, holder):
        for item in rule.selected(graph, holder):
            if item.meta.uid != holder.meta.uid and not rule.leaves(graph, holder, item):
                yield _edge(item, holder, finalizer)


def deleters_of(graph: ObjectGraph, item: Item) -> list[Edge]:
    """The edges to the objects whose finalizers would delete this one."""
    own = item.resource.group_kind
    rules = graph.cached(
        ("finalizer rules for", own),
        lambda: [rule for rule in graph.finalizer_rules if rule.may_select(own)],
    )
    return [
        _edge(item, holder, finalizer)
        for rule in rules
        for holder in rule.holders_of(graph, item)
        if (finalizer := dict(deleting_rules(graph, holder)).get(rule))
        and holder.meta.uid != item.meta.uid
        and not rule.leaves(graph, holder, item)
    ]


def deployers_of(graph: ObjectGraph, item: Item) -> list[tuple[Item, FinalizerRule]]:
    """The objects for which a GitOps tool would create this one again."""
    return [
        (holder, rule)
        for rule in graph.finalizer_rules
        if rule.is_gitops and rule.has_objects
        for holder in rule.holders_of(graph, item)
        if not holder.meta.terminating
    ]


def unseen_deployers_of(graph: ObjectGraph, item: Item) -> list[tuple[str, FinalizerRule]]:
    """The names of the deployers that the object's marks point to, and that cannot be looked up.
    A kind that is not served here may be served in a cluster that manages this one."""
    return [
        (value.partition(":")[0], rule)
        for rule in graph.finalizer_rules
        if (value := item.meta.annotations.get(rule.mark) or item.meta.labels.get(rule.mark))
        and (rule.kind not in graph.resources or graph.failure(rule.kind))
    ]


def _deletes(graph: ObjectGraph, rule: FinalizerRule, holder: Item) -> bool | None:
    deletes = rule.deletes(graph, holder)
    return None if deletes and not rule.is_fully_read(graph, holder) else deletes


def _rules_for(graph: ObjectGraph, holder: Item) -> list[tuple[FinalizerRule, str]]:
    return [
        (rule, finalizer)
        for finalizer in holder.meta.finalizers
        for rule in graph.finalizer_rules
        if finalizer in rule.finalizers and rule.kind == holder.resource.group_kind
    ]


def _edge(item: Item, holder: Item, finalizer: str) -> Edge:
    how = f"deleted by the finalizer of {holder.ref}"
    return Edge(item, Relation.DELETED_WITH, holder, how, finalizer=finalizer)

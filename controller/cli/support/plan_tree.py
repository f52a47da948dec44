"""Draws a plan as a tree. Names from the cluster stay plain text."""

from collections import defaultdict
from collections.abc import Collection, Iterator, Sequence
from typing import NamedTuple

import click

from controller.cli.support.terminal import styled
from controller.ops.phrases import count
from controller.ops.plan.output import (
    OTHER_FINALIZER,
    Harm,
    Hold,
    Plan,
    PlannedHook,
    PlannedObject,
    PolicyPlan,
    Report,
    SetPlan,
    StepPlan,
)

# A list of more than this many is shortened. In it, a kind with few objects still has them named.
_LONG, _FEW = 20, 3
_MORE = "--full names them all"


class _Node(NamedTuple):
    text: str
    colour: str | None = None
    aside: str = ""
    children: Sequence["_Node"] = ()
    kind: str = ""
    """For a node that stands for one object: what to count it under in a long list."""


def draw_plan(plan: Plan | SetPlan, *, full: bool = False) -> None:
    """Prints it to standard output."""
    # Styled by hand: rich takes seconds to lay out a tree of thousands.
    click.echo("\n".join(_lines(plan, full)))


def draw_harms(harms: Sequence[Harm], allowed: Collection[str], *, full: bool = False) -> None:
    for name in dict.fromkeys(each.harm for each in harms):
        colour, state = ("yellow", " (allowed)") if name in allowed else ("red", "")
        click.echo(styled(f"Harm: {name}{state}", fg=colour, bold=True))
        for message in _first([each.message for each in harms if each.harm == name], full):
            click.echo(styled(f"  {message}", fg=colour))


def draw_report(report: Report, *, single: bool, full: bool) -> None:
    """Lists what is left, unless that is only the one object that the user named."""
    if report.left[1:] if single else report.left:
        lines = _branches([_object(each) for each in report.left], "", full)
        click.echo(
            "\n".join(["", styled(f"{count(len(report.left), 'object')} left:", bold=True), *lines])
        )


def _lines(plan: Plan | SetPlan, full: bool) -> Iterator[str]:
    if isinstance(plan, Plan):
        plans, nodes, title = [plan], _of_one_object(plan), str(plan.subject)
        warnings, notes = plan.warnings, plan.notes
    else:
        plans, nodes, title = plan.plans, _of_set(plan, full), plan.target
        warnings = [*plan.warnings, *(warning for each in plans for warning in each.warnings)]
        notes = list(dict.fromkeys([*plan.notes, *(n for each in plans for n in each.notes)]))
    harmful = {each.message for each in plan.harms}
    warnings = [each for each in warnings if each not in harmful]
    if plan.goes_along:
        along = [_object(each, with_cluster=True) for each in plan.goes_along]
        nodes.append(_Node(f"Kubernetes deletes {len(along):,} along with these", children=along))
    if plan.breaks:
        broken = [
            _Node(f"{each.object} needs {each.needs}", "red", each.how, kind=each.object.kind)
            for each in plan.breaks
        ]
        nodes.append(_Node("these stay, and would break", "red", children=broken))
    is_under_way = isinstance(plan, Plan) and plan.under_way
    opening = "is being deleted. What is left" if is_under_way else "would be deleted like this"
    yield styled(f"{title} {opening}:", bold=True)
    yield from _branches(nodes, "", full)
    yield ""
    yield styled(_summary(plan, plans), bold=True)
    yield from (styled(f"Warning: {each}", fg="yellow") for each in _first(warnings, full))
    yield from (styled(each, dim=True) for each in _first(notes, full))


def _of_one_object(plan: Plan) -> list[_Node]:
    nodes = [_policy(each) for each in plan.policies]
    nodes += _layers(plan.layers[:-1])
    holds = [_hold(each) for each in plan.holds]
    # The last layer has more than the named object only if no order could be found.
    others = [_object(o) for layer in plan.layers[-1:] for o in layer if o.uid != plan.subject.uid]
    last = _Node(f"then {plan.subject} goes", children=[*holds, *others])
    return [*(nodes or [_Node("no policy governs it")]), last]


def _of_set(plan: SetPlan, full: bool) -> list[_Node]:
    nodes = _layers(plan.layers) or [_Node("nothing to delete")]
    for hook in reversed(plan.hooks):
        nodes.insert(hook.after_layer, _hook(hook))
    governed = [each for each in plan.plans if each.policies]
    governed.sort(key=lambda each: not each.all_holds)
    shown = governed if full else governed[:_FEW]
    nodes += (
        _Node(f"the controller tears down {each.subject}", children=[*map(_policy, each.policies)])
        for each in shown
    )
    if more := len(governed) - len(shown):
        nodes.append(_Node(f"policies govern {more:,} more", aside=_MORE))
    if plan.kept:
        kept = [_object(each)._replace(colour="green") for each in plan.kept]
        nodes.append(_Node(f"keep {count(len(kept), 'object')}", children=kept))
    own = (hold for each in plan.plans for hold in each.holds if hold.reason != OTHER_FINALIZER)
    return [*nodes, *map(_hold, (*plan.holds, *own))]


def _layers(layers: Sequence[Sequence[PlannedObject]]) -> list[_Node]:
    return [
        _Node(
            f"layer {number}: delete {count(len(layer), 'object')}", children=[*map(_object, layer)]
        )
        for number, layer in enumerate(layers, 1)
    ]


def _hook(hook: PlannedHook) -> _Node:
    return _Node(f"{hook.event} hook: {hook.object}", "cyan", hook.object.note)


def _first(lines: Sequence[str], full: bool) -> Sequence[str]:
    if full or len(lines) <= _LONG:
        return lines
    return [*lines[:_LONG], f"There are {len(lines) - _LONG:,} more; {_MORE}."]


def _summed_up(nodes: Sequence[_Node]) -> Sequence[_Node]:
    """Each kind that has many objects becomes one line, where its first object was."""
    by_kind: defaultdict[str, list[_Node]] = defaultdict(list)
    for node in nodes:
        by_kind[node.kind].append(node)
    if len(nodes) - len(by_kind[""]) <= _LONG:
        return nodes
    shown = []
    for node in nodes:
        alike = by_kind[node.kind]
        if not node.kind or len(alike) <= _FEW:
            shown.append(node)
        elif node is alike[0]:
            shown.append(_Node(f"{node.kind}: {count(len(alike), 'object')}", node.colour, _MORE))
    return shown


def _branches(nodes: Sequence[_Node], indent: str, full: bool) -> Iterator[str]:
    nodes = nodes if full else _summed_up(nodes)
    for position, node in enumerate(nodes, 1):
        fork, trunk = ("└── ", "    ") if position == len(nodes) else ("├── ", "│   ")
        text = styled(node.text, fg=node.colour) if node.colour else styled(node.text)
        yield indent + fork + text + (styled(f"  ({node.aside})", dim=True) if node.aside else "")
        yield from _branches(node.children, indent + trunk, full)


def _policy(policy: PolicyPlan) -> _Node:
    traits = {
        "from a file": not policy.installed,
        "Audit: it only records this": policy.mode == "Audit",
        "BeforeDelete: start it with `teardown delete`": policy.trigger == "BeforeDelete"
        and policy.mode != "Audit",
        "the teardown has begun": policy.pinned,
        f"as {policy.service_account}": policy.service_account,
    }
    children = [_hold(each) for each in policy.holds]
    children += [_Node(f"missing permission: {p}", "red") for p in policy.missing_permissions]
    for position, step in enumerate(policy.steps):
        above = [each.name for each in policy.steps[:position][-1:]]
        children.append(_step(position + 1, step, follows_above=step.after == above))
    children += [_Node(each, "yellow") for each in policy.notes]
    aside = "; ".join(trait for trait, applies in traits.items() if applies)
    return _Node(f"policy {policy.name}", "cyan", aside, children or [_Node("nothing holds it")])


def _step(number: int, step: StepPlan, *, follows_above: bool) -> _Node:
    asides = [f"in cluster {step.cluster}"] if step.cluster else []
    if not follows_above:
        asides.append(f"after {', '.join(step.after)}" if step.after else "starts at once")
    children = [_hold(step.hold)] if step.hold else []
    if len(step.layers) > 1:
        children += [
            _Node(f"layer {index}", children=[_object(each) for each in layer])
            for index, layer in enumerate(step.layers, 1)
        ]
    else:
        children += map(_object, step.objects)
    children += [
        _Node(f"keep {each}", "green", each.note, kind=f"keep {each.kind}") for each in step.kept
    ]
    children += map(_Node, step.notes)
    return _Node(f"{number}. {step.name}: {_doing(step)}", None, "; ".join(asides), children)


def _doing(step: StepPlan) -> str:
    verb = step.verb or step.action
    if step.state != "Planned":
        return "finished" if step.state == "Finished" else "skipped, as `when` is false"
    if step.objects:
        return f"{verb} {count(len(step.objects), 'object')}"
    return verb if step.hold or not step.verb else f"nothing to {verb}"


def _object(planned: PlannedObject, *, with_cluster: bool = False) -> _Node:
    where = f" in cluster {planned.cluster}" if with_cluster and planned.cluster else ""
    return _Node(f"{planned}{where}", aside=planned.note, kind=planned.kind)


def _hold(hold: Hold) -> _Node:
    unnamed = [_object(each) for each in hold.objects if str(each) not in hold.message]
    return _Node(f"held, {hold.reason}: {hold.message}", "red", children=unnamed)


def _summary(plan: Plan | SetPlan, plans: Sequence[Plan]) -> str:
    policies = [policy for each in plans for policy in each.policies]
    kept = {each.uid for policy in policies for step in policy.steps for each in step.kept}
    holds = [hold for each in plans for hold in each.all_holds]
    if isinstance(plan, SetPlan):
        kept.update(each.uid or str(each) for each in plan.kept)
        holds = [*plan.holds, *(hold for hold in holds if hold.reason != OTHER_FINALIZER)]
    parts, direct = [], sum(map(len, plan.layers))
    if isinstance(plan, SetPlan) or not policies:
        parts.append(f"The command deletes {count(direct, 'object')}")
    if policies:
        by_steps = len({(o.cluster, o.uid) for each in plans for o in each.deleted})
        parts.append(f"{'steps' if parts else 'Steps'} delete {count(by_steps, 'object')}")
    if kept:
        parts.append(f"{len(kept):,} kept")
    if plan.goes_along:
        parts.append(f"{len(plan.goes_along):,} more deleted by Kubernetes")
    if plan.breaks:
        parts.append(f"{len({str(each.object) for each in plan.breaks}):,} would break")
    reasons = [each.reason for each in holds]
    if any(each.missing_permissions for each in policies):
        reasons.append("Forbidden")
    held = f" It would be held: {', '.join(dict.fromkeys(reasons))}." if reasons else ""
    return "; ".join(parts) + "." + held

"""Draws a plan: a tree of what happens in order, a summary, the warnings, and last the harms."""

from collections import defaultdict
from collections.abc import Collection, Iterable, Iterator, Sequence
from typing import Any

import click

from controller.cli.render.object_lists import MORE, ObjectLists
from controller.cli.render.terminal import styled
from controller.cli.render.tree import Branch, terminal_width, tree_lines, wrapped
from controller.ops.phrases import count
from controller.ops.plan.deletion_plan import BREAKS
from controller.ops.plan.harms import describe_needs
from controller.ops.plan.output import (
    OTHER_FINALIZER,
    DeleteReport,
    Harm,
    Hold,
    Plan,
    PlannedObject,
    PolicyPlan,
    SetPlan,
    StepPlan,
)
from controller.policy.outcome import listing

# How many of each are shown without --full.
_HARMS, _REMARKS, _TEARDOWNS = 20, 6, 3


def draw_plan(plan: Plan | SetPlan, *, full: bool = False) -> None:
    """Prints all but the harms, which the caller puts just above its question."""
    lists = ObjectLists(full)
    plans = [plan] if isinstance(plan, Plan) else plan.plans
    title = str(plan.subject) if isinstance(plan, Plan) else plan.target
    is_under_way = isinstance(plan, Plan) and plan.under_way
    opening = "is being deleted. What is left" if is_under_way else "would be deleted like this"
    harmful = {each.message for each in plan.harms}
    warnings = [w for each in (plan, *plans) for w in each.warnings if w not in harmful]
    notes = list(dict.fromkeys(note for each in (plan, *plans) for note in each.notes))

    _print([f"{title} {opening}:"], bold=True)
    click.echo("\n".join([*tree_lines([*_branches(plan, lists)], terminal_width()), ""]))
    _print([_summary(plan, plans)], bold=True)
    for sentences in (dict.fromkeys(warnings), _breaks_that_are_no_harm(plan)):
        _print(_first([f"Warning: {s}" for s in sentences], _REMARKS, lists.full), fg="yellow")
    _print(_first(notes, _REMARKS, lists.full), dim=True)


def draw_harms(harms: Sequence[Harm], allowed: Collection[str], *, full: bool = False) -> None:
    for name in dict.fromkeys(each.harm for each in harms):
        colour, state = ("yellow", " (allowed)") if name in allowed else ("red", "")
        _print([f"Harm: {name}{state}"], fg=colour, bold=True)
        messages = [each.message for each in harms if each.harm == name]
        _print(_first(messages, _HARMS, full), indent="  ", fg=colour)


def draw_report(report: DeleteReport, *, single: bool, full: bool) -> None:
    """Lists what is left, unless that is only the one object that the user named."""
    if report.left[1:] if single else report.left:
        _print(["", f"{count(len(report.left), 'object')} left:"], bold=True)
        left = ObjectLists(full).branches(report.left)
        click.echo("\n".join(tree_lines(left, terminal_width())))


def _print(sentences: Iterable[str], indent: str = "", **style: Any) -> None:
    width = terminal_width() - len(indent)
    for line in (line for each in sentences for line in wrapped(each, width)):
        click.echo(styled(indent + line, **style) if line else "")


def _first(lines: Sequence[str], limit: int, full: bool) -> Sequence[str]:
    if full or len(lines) <= limit + 1:
        return lines
    return [*lines[:limit], f"There are {len(lines) - limit:,} more; {MORE}."]


def _branches(plan: Plan | SetPlan, lists: ObjectLists) -> Iterator[Branch]:
    yield from _of_one_object(plan, lists) if isinstance(plan, Plan) else _of_set(plan, lists)
    by_cluster = defaultdict(list)
    for each in plan.goes_along:
        by_cluster[each.cluster].append(each)
    for cluster, along in by_cluster.items():
        text = f"Kubernetes also deletes {count(len(along), 'dependent object')}"
        where = f" in cluster {cluster}" if cluster else ""
        yield Branch(text + where, children=lists.branches(along))
    if lists.full and plan.breaks:
        needs = [
            Branch(
                f"{each.object} {'probably ' * (each.confidence == 'Likely')}needs {each.needs}",
                aside=each.how,
            )
            for each in plan.breaks
        ]
        yield Branch("These stay, and need an object that goes", "red", children=needs)


def _breaks_that_are_no_harm(plan: Plan | SetPlan) -> Iterator[str]:
    """One sentence for all the objects that have the same needs."""
    harmed = {each.object.uid for each in plan.harms if each.harm == BREAKS}
    needs, alike = defaultdict(list), defaultdict(list)
    for each in plan.breaks:
        if each.object.uid not in harmed:
            needs[str(each.object)].append((str(each.needs), each.how))
    for name, lost in needs.items():
        alike[describe_needs(lost)].append(name)
    for without, names in alike.items():
        yield f"{listing(names)} may break without {without}."


def _of_one_object(plan: Plan, lists: ObjectLists) -> Iterator[Branch]:
    yield from (_policy(each, lists) for each in plan.policies)
    yield from _layers(plan.layers[:-1], lists)
    holds = [_hold(each, lists) for each in plan.holds]
    # The last layer has more than the named object only if no order could be found.
    others = [o for layer in plan.layers[-1:] for o in layer if o.uid != plan.subject.uid]
    yield Branch(f"Delete {plan.subject}", children=[*holds, *lists.branches(others)])
    yield from _kept(plan, lists)


def _of_set(plan: SetPlan, lists: ObjectLists) -> Iterator[Branch]:
    stages = _layers(plan.layers, lists) or [Branch("Nothing to delete")]
    for hook in reversed(plan.hooks):
        text = f"{hook.event} hook: {hook.object}"
        stages.insert(hook.after_layer, Branch(text, "cyan", hook.object.note))
    yield from stages
    governed = sorted((each for each in plan.plans if each.policies), key=lambda p: not p.all_holds)
    shown = governed if lists.full else governed[:_TEARDOWNS]
    for each in shown:
        policies = [_policy(policy, lists) for policy in each.policies]
        yield Branch(f"The controller tears down {each.subject}", children=policies)
    if more := len(governed) - len(shown):
        yield Branch(f"The controller tears down {more:,} more", aside=MORE)
    yield from _kept(plan, lists)
    own = (hold for each in plan.plans for hold in each.holds if hold.reason != OTHER_FINALIZER)
    yield from (_hold(each, lists) for each in (*plan.holds, *own))


def _kept(plan: Plan | SetPlan, lists: ObjectLists) -> Iterator[Branch]:
    if plan.kept:
        kept = lists.branches(plan.kept, "green")
        yield Branch(f"Keep {count(len(plan.kept), 'object')}", children=kept)


def _layers(layers: Sequence[Sequence[PlannedObject]], lists: ObjectLists) -> list[Branch]:
    return [
        Branch(f"Layer {n}: delete {count(len(layer), 'object')}", children=lists.branches(layer))
        for n, layer in enumerate(layers, 1)
    ]


def _policy(policy: PolicyPlan, lists: ObjectLists) -> Branch:
    traits = {
        "from a file": not policy.installed,
        "Audit: it only records this": policy.mode == "Audit",
        "BeforeDelete: start it with `teardown delete`": policy.trigger == "BeforeDelete"
        and policy.mode != "Audit",
        "the teardown has begun": policy.pinned,
        f"as {policy.service_account}": policy.service_account,
    }
    children = [_hold(each, lists) for each in policy.holds]
    children += [Branch(f"missing permission: {p}", "red") for p in policy.missing_permissions]
    for position, step in enumerate(policy.steps):
        above = [each.name for each in policy.steps[:position][-1:]]
        children.append(_step(position + 1, step, lists, follows_above=step.after == above))
    children += [Branch(each, "yellow") for each in policy.notes]
    aside = "; ".join(trait for trait, applies in traits.items() if applies)
    return Branch(f"Policy {policy.name}", "cyan", aside, children or [Branch("nothing holds it")])


def _step(number: int, step: StepPlan, lists: ObjectLists, *, follows_above: bool) -> Branch:
    asides = [f"in cluster {step.cluster}"] if step.cluster else []
    if not follows_above:
        asides.append(f"after {', '.join(step.after)}" if step.after else "starts at once")
    children = [_hold(step.hold, lists)] if step.hold else []
    if len(step.layers) > 1:
        children += [
            Branch(f"layer {index}", children=lists.branches(layer))
            for index, layer in enumerate(step.layers, 1)
        ]
    else:
        children += lists.branches(step.objects)
    children += lists.branches(step.kept, "green", "keep")
    children += map(Branch, step.notes)
    return Branch(f"{number}. {step.name}: {_doing(step)}", None, "; ".join(asides), children)


def _doing(step: StepPlan) -> str:
    verb = step.verb or step.action
    if step.state != "Planned":
        return "finished" if step.state == "Finished" else "skipped, as `when` is false"
    if step.objects:
        return f"{verb} {count(len(step.objects), 'object')}"
    return verb if step.hold or not step.verb else f"nothing to {verb}"


def _hold(hold: Hold, lists: ObjectLists) -> Branch:
    unnamed = [each for each in hold.objects if str(each) not in hold.message]
    return Branch(f"held, {hold.reason}: {hold.message}", "red", children=lists.branches(unnamed))


def _summary(plan: Plan | SetPlan, plans: Sequence[Plan]) -> str:
    policies = [policy for each in plans for policy in each.policies]
    kept = {each.uid for policy in policies for step in policy.steps for each in step.kept}
    holds = [hold for each in plans for hold in each.all_holds]
    kept.update(each.uid or str(each) for each in plan.kept)
    if isinstance(plan, SetPlan):
        holds = [*plan.holds, *(hold for hold in holds if hold.reason != OTHER_FINALIZER)]
    parts, direct = [], sum(map(len, plan.layers))
    if isinstance(plan, SetPlan) or not policies:
        parts.append(f"The command deletes {count(direct, 'object')}")
    if policies:
        by_steps = len({(o.cluster, o.uid) for each in plans for o in each.deleted})
        parts.append(f"{'steps' if parts else 'Steps'} delete {count(by_steps, 'object')}")
    if plan.goes_along:
        parts.append(f"Kubernetes deletes {len(plan.goes_along):,} more")
    if kept:
        parts.append(f"{len(kept):,} kept")
    if broken := {each.object.uid for each in plan.breaks if each.confidence == "Proven"}:
        parts.append(f"{len(broken):,} would break")
    reasons = [each.reason for each in holds]
    if any(each.missing_permissions for each in policies):
        reasons.append("Forbidden")
    held = f" It would be held: {', '.join(dict.fromkeys(reasons))}." if reasons else ""
    return "; ".join(parts) + "." + held

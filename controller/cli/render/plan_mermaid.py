"""Draws a plan as a Mermaid flowchart. No name from a cluster can become Mermaid's syntax."""

from collections import Counter
from collections.abc import Iterator, Sequence

from controller.cli.render.terminal import plain
from controller.ops.plan.output import Plan, PlannedObject, PolicyPlan, SetPlan, StepPlan

# A box with more objects than this counts them by kind. Mermaid refuses a very long text.
_NAMED_IN_A_BOX = 12


def mermaid(plan: Plan | SetPlan) -> str:
    is_one = isinstance(plan, Plan)
    title = str(plan.subject) if isinstance(plan, Plan) else plan.target
    lines = ["flowchart TD", f"  start([{_label(f'delete {title}')}])"]
    lines.append(f"  gone([{_label(f'{title} is gone' if is_one else 'all gone')}])")
    previous = "start"
    for number, layer in enumerate(plan.layers[:-1] if is_one else plan.layers, 1):
        lines.append(f"  {previous} --> l{number}[{_label(f'layer {number}', *_objects(layer))}]")
        previous = f"l{number}"
    if isinstance(plan, Plan):
        for index, policy in enumerate(plan.policies):
            lines += _policy(f"p{index}", policy)
    if previous != "start" or not (isinstance(plan, Plan) and plan.policies):
        lines.append(f"  {previous} --> gone")
    for index, hold in enumerate(plan.holds):
        lines.append(f"  h{index}{{{{{_label(hold.message)}}}}} -. holds .-> gone")
    if plan.goes_along:
        label = _label("deleted by Kubernetes", *_objects(plan.goes_along))
        lines.append(f"  gone -.- along[{label}]")
    if broken := {b.object.uid: b.object for b in plan.breaks if b.confidence == "Proven"}:
        label = _label("would break", *_objects(list(broken.values())))
        lines.append(f"  gone -.- breaks[{label}]")
    return "\n".join(lines)


def _policy(prefix: str, policy: PolicyPlan) -> Iterator[str]:
    ids = {step.name: f"{prefix}s{index}" for index, step in enumerate(policy.steps)}
    title = f"policy {policy.name}" + (" (Audit)" if policy.mode == "Audit" else "")
    problems = [f"held: {each.message}" for each in policy.holds]
    problems += map(str, policy.missing_permissions)
    yield f"  start --> {prefix}{{{{{_label(title, *problems)}}}}}"
    followed = {name for step in policy.steps for name in step.after}
    for step in policy.steps:
        yield f"  {ids[step.name]}[{_label(*_step(step))}]"
        for before in [ids[name] for name in step.after] or [prefix]:
            yield f"  {before} --> {ids[step.name]}"
    for last in [ids[name] for name in ids if name not in followed] or [prefix]:
        yield f"  {last} --> gone"


def _step(step: StepPlan) -> Iterator[str]:
    where = f" in {step.cluster}" if step.cluster else ""
    yield f"{step.name}: {step.action if step.state == 'Planned' else step.state.lower()}{where}"
    if step.hold:
        yield f"held: {step.hold.message}"
    for index, layer in enumerate(step.layers, 1):
        yield from (f"{index}: {each}" if step.layers[1:] else each for each in _objects(layer))
    yield from (f"keep {each}" for each in _objects(step.kept))


def _objects(objects: Sequence[PlannedObject]) -> list[str]:
    if len(objects) <= _NAMED_IN_A_BOX:
        return [str(each) for each in objects]
    return [f"{kind}: {count:,}" for kind, count in Counter(o.kind for o in objects).items()]


def _label(*lines: str) -> str:
    def escaped(line: str) -> str:
        return "".join(c if c.isalnum() or c in " -./:,_()" else f"#{ord(c)};" for c in plain(line))

    return '"' + "<br/>".join(map(escaped, lines)) + '"'

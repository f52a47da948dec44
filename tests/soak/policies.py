"""Draws random policies. Their steps form a graph with no cycle, so every teardown can finish."""

from dataclasses import replace

from tests.soak.model import CLUSTER_SCOPED, LIST_HOLDER, TEAM, Policy, Selection, Step

NAMESPACED = ("Database", "Gateway")
KINDS = (*NAMESPACED, CLUSTER_SCOPED)
MOST_STEPS = 4
_SORTS = [
    {"minds_use": True, "saves": True},
    {"expires": True},
    {"minds_use": True, "before_delete": True},
    {"times_out": True},
    {"minds_use": True, "expires": True, "saves": True},
    {"before_delete": True, "saves": True},
    {"has_breaker": True},
]


def draw_policies(rng, prefix, url):
    """Every `http` step calls the server at `url`."""
    return [_policy(rng, f"{prefix}p{n}", sort, url) for n, sort in enumerate(_SORTS)]


def team_policy(name):
    """Its subjects share a Database in their namespace, and then a Region."""
    first, second = f"{name}s0", f"{name}s1"
    steps = (
        Step(first, (Selection("label", first), Selection(TEAM, first)), optional=True),
        Step(second, (Selection(TEAM, second, CLUSTER_SCOPED),), optional=True),
    )
    return Policy(name, steps)


def _policy(rng, name, sort, url):
    steps = []
    for position in range(rng.randint(1, MOST_STEPS)):
        step = _step(rng, f"{name}s{position}", [each.name for each in steps])
        steps.append(replace(step, url=f"{url}/{name}/{step.name}"))
    if steps[0].action == "delete":
        # The first step deletes the objects that hold later inventories: these must be pinned.
        lists = [each for step in steps[1:] for each in step.selections if each.by == "list"]
        holders = [Selection("name", each.part, LIST_HOLDER) for each in lists]
        steps[0] = replace(steps[0], selections=(*steps[0].selections, *holders))
    return Policy(name, tuple(steps), by_expression=rng.random() < 0.5, **sort)


def _step(rng, name, earlier):
    action = rng.choices(["delete", "waitFor", "until", "job", "http"], [7, 1, 1, 1, 1.5])[0]
    ways = ["label", "label", "where", "name", *(["inventory", "list"] * (action == "delete"))]
    selections = [_selection(rng, rng.choice(ways), name + s) for s in "ab"[: rng.randint(1, 2)]]
    after = tuple(each for each in earlier if rng.random() < 0.5) if rng.random() < 0.4 else None
    times_out = action in ("waitFor", "until") and rng.random() < 0.4
    selections = () if action in ("job", "http") else tuple(selections)
    return Step(name, selections, action, after, rng.random() < 0.2, times_out)


def _selection(rng, by, part):
    kind = rng.choice(NAMESPACED if by == "where" else KINDS)
    return Selection(by, part, kind, by == "label" and kind in NAMESPACED and rng.random() < 0.4)

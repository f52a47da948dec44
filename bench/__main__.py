"""`python -m bench [NAME[:argument=number,…]]…` runs the benchmarks, or those that are named."""

import json
import sys
from importlib import import_module
from pathlib import Path

import uvloop

from bench import scenarios

HERE = Path(__file__).parent
RESULTS = HERE / "results.json"
SCENARIOS = ("bulk", "large", "idle", "huge", "latency", "rounds")
MODULES = (
    "referrers",
    "inventory",
    "guests",
    "plan",
    "plan_crds",
    "plan_scale",
    "delete",
    "delete_one",
    "snapshots",
    "history",
    "trash",
    "stuck",
    "backlog",
    "neighbours",
    "short_lived",
    "protect",
    "deadlines",
    "expressions",
    "scan",
    "shared",
)


def run(name, arguments):
    if name in MODULES:
        return import_module(f"bench.{name}").measure(**arguments)
    return uvloop.run(getattr(scenarios, name)(**arguments))


def main(words):
    for word in words or (*SCENARIOS, *MODULES):
        name, _, rest = word.partition(":")
        if name not in (*SCENARIOS, *MODULES):
            sys.exit(f"no benchmark {name!r}; there are {', '.join((*SCENARIOS, *MODULES))}")
        pairs = (pair.split("=") for pair in rest.split(",") if pair)
        result = run(name, {key: int(value) for key, value in pairs})
        print(name, json.dumps(result), flush=True)
        if not rest:
            results = json.loads(RESULTS.read_text()) if RESULTS.exists() else {}
            results[name] = result
            RESULTS.write_text(json.dumps(results, indent=1))
            if name in ("bulk", "idle") and {"bulk", "idle"} <= results.keys():
                import_module("bench.chart").draw(results, HERE.parent / "docs" / "performance.svg")


main(sys.argv[1:])

"""Runs `teardown scan`, and reads its findings."""

import asyncio
import json
import shlex
from itertools import chain, repeat

from controller.ops.scan.scanner import find_leaks
from tests.harness.processes import TEARDOWN, run


def scan(plane, *flags):
    result = run(TEARDOWN, plane, "scan", "-o", "json", *flags)
    assert result.returncode == 0, result.stderr
    return json.loads(result.stdout)


def by_name(report):
    return {f"{f['object']['kind']} {f['object']['name']}": f for f in report["findings"]}


def verdicts(report):
    return {name: f"{f['cause']} {f['confidence']}" for name, f in by_name(report).items()}


def run_next(plane, finding, *flags):
    program, *words = shlex.split(finding["next"])
    assert program == "teardown"
    return run(TEARDOWN, plane, *words, *flags)


class _AlreadyRead:
    def __init__(self, graph):
        self.graph = graph

    async def ask(self, query):
        return query(self.graph)


def scan_graph(graph, namespace="", *, later=None):
    """Scans a graph in memory. `later` is the cluster as every read after the first finds it."""
    graphs = chain([graph], repeat(later or graph))
    return asyncio.run(find_leaks(lambda _: _AlreadyRead(next(graphs)), namespace)).to_json()

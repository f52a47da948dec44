"""Asks `why` about objects in memory. No dry run is sent, so admission is taken to pass."""

from contextlib import redirect_stdout
from io import StringIO

from controller.cli.render.why_tree import draw_why
from controller.ops.why import live_checks
from controller.ops.why.chain import explain
from controller.ops.why.facts import Facts
from tests.support.staging import OTHER
from tests.unit.graph.building import graph_of, item, obj
from tests.unit.graph.workloads import granted, workload

LONG_AGO = "2020-01-01T00:00:00Z"


def explained(asked, *others, events=()):
    facts = Facts(graph_of(asked, *others))
    facts.results[live_checks.events, asked["metadata"]["uid"]] = list(events)
    return explain(facts, item(asked))


def why(asked, *others, events=()):
    """The printed chain, and the printed advice."""
    with redirect_stdout(StringIO()) as output:
        draw_why(explained(asked, *others, events=events), [])
    chain, found, advice = output.getvalue().partition("Next:")
    assert found, "every explanation ends with the next thing to do"
    return chain, advice


def terminating(kind, name, *finalizers, since=LONG_AGO, metadata=None, **fields):
    metadata = {"deletionTimestamp": since, **(metadata or {})}
    return obj(kind, name, finalizers=list(finalizers), metadata=metadata, **fields)


def held_by(kind, name, finalizer=OTHER, manager="manager", **fields):
    """A terminating object, whose finalizer `manager` has added."""
    owned = {"f:metadata": {"f:finalizers": {f'v:"{finalizer}"': {}}}}
    metadata = {"managedFields": [{"manager": manager, "fieldsV1": owned}]}
    return terminating(kind, name, finalizer, metadata=metadata, **fields)


def doomed_namespace(*finalizers):
    return terminating("Namespace", "doomed", spec={"finalizers": finalizers or ["kubernetes"]})


def operator(name, *rules, replicas=1, **container):
    """A Deployment in `system` that is ready unless it is scaled to 0, and its rights."""
    options = {"namespace": "system", "serviceAccountName": name, "container": container}
    return workload(name, replicas=replicas, **options), *(granted(name, *rules) if rules else ())

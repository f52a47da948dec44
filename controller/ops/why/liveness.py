"""Whether a controller is running, as far as the cluster can tell. One may run with no Lease."""

import re
from typing import NamedTuple

from controller.graph.objects import ObjectGraph
from controller.graph.relations.operates.workloads import workload_details
from controller.kube.item import Item
from controller.kube.resources import DEPLOYMENTS, LEASES
from controller.ops.phrases import age
from controller.ops.why.explanation import CauseName, Explanation
from controller.ops.why.facts import Facts
from controller.ops.why.leases import LeaseState, leases_in

PRODUCT = "kube-teardown"
"""The default namespace, the start of each Lease's name, and the value of `NAME_LABEL`."""
NAME_LABEL = "app.kubernetes.io/name"


class Liveness(NamedTuple):
    running: bool | None
    """None if there is no sign either way."""
    evidence: str
    where: str = PRODUCT

    def explain(self, symptom: str = "") -> Explanation:
        if self.running:
            message = f"The controller is running ({self.evidence}), but {symptom}"
            advice = (
                "check that a controller's --policy-selector matches this policy, and read "
                f"its log: `kubectl logs -n {self.where} -l {NAME_LABEL}={PRODUCT}`"
            )
            return Explanation(CauseName.UNKNOWN, message, advice)
        verdict = "seems not to be" if self.running is None else "is not"
        signs = ", and ".join(filter(None, (symptom, self.evidence)))
        return Explanation(
            CauseName.CONTROLLER_NOT_RUNNING,
            f"The controller {verdict} running: {signs}",
            f"start the controller (`kubectl get pods -n {self.where}` shows its state), and the "
            "teardown resumes; if the controller is gone for good, run `teardown uninstall`",
        )


def is_our_lease(name: str) -> bool:
    """A shard's Lease ends in a digest of its selector."""
    return bool(re.fullmatch(f"{PRODUCT}(-[0-9a-f]{{10}})?", name))


def liveness(facts: Facts) -> Liveness:
    return facts.graph.cached("our controller", lambda: _check(facts.graph))


def _check(graph: ObjectGraph) -> Liveness:
    """Whoever may not list all namespaces may still list the default one."""
    where = PRODUCT if graph.failure(LEASES.group_kind) else ""
    leases = [each for each in leases_in(graph, where) if is_our_lease(each[0].meta.name)]
    if graph.failure(LEASES.group_kind, where):
        return Liveness(None, "its Lease cannot be read")
    if leases:
        return _by_lease(*max(leases, key=lambda each: (each[1].is_held, each[1].renewed_at)))
    kind, label = DEPLOYMENTS.group_kind, f"{NAME_LABEL}={PRODUCT}"
    deployments = graph.objects(kind, where, label)
    if not deployments and graph.resources.get(kind) in graph.unread:
        deployments = graph.objects(kind, PRODUCT, label)
    details = [graph.extract(each, workload_details) for each in deployments]
    if details and all(each and not each.ready for each in details):
        first = deployments[0]
        return Liveness(False, f"{first.ref} has no ready Pod", first.meta.namespace)
    return Liveness(None, "no controller holds a Lease")


def _by_lease(lease: Item, state: LeaseState) -> Liveness:
    where = lease.meta.namespace
    if state.is_held:
        return Liveness(True, f"it holds {lease.ref}", where)
    if not state.holder:
        return Liveness(False, f"nobody holds {lease.ref}", where)
    return Liveness(False, f"{lease.ref} was last renewed {age(state.renewed_at)} ago", where)

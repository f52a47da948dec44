"""A wait that only Kubernetes itself can end, when nothing is seen to hold the object."""

import time

from controller.kube import clock
from controller.kube.item import Item
from controller.kube.resources import LEASES
from controller.ops.phrases import age
from controller.ops.why import remedies
from controller.ops.why.explanation import CauseName, Explanation, Sentence
from controller.ops.why.facts import Facts
from controller.ops.why.leases import lease_state
from controller.ops.why.remedies import Impact, PatchObject

# The garbage collector takes this long to learn of a new kind. Every other controller is quicker.
_USUAL_SECONDS = 30.0
_RETRY_ANNOTATION = "teardown.dev/retried-at"
_LEASE = LEASES.ref("kube-system", "kube-controller-manager")


def has_waited_long(item: Item) -> bool:
    return time.time() - (clock.moment(item.meta.deletion_timestamp) or 0) > _USUAL_SECONDS


def nothing_holds(facts: Facts, item: Item, checked: str, finalizer: str = "") -> Explanation:
    """`checked` is a sentence about what was looked for. `finalizer` is the one that is left."""
    if not has_waited_long(item):
        message = f"{checked}; Kubernetes should remove it within seconds"
        return Explanation(CauseName.CONTROL_PLANE, message, "ask again in a moment")
    retry = PatchObject(
        item,
        Impact.HARMLESS,
        f"annotate {item.ref}, so that its controller tries again",
        body={"metadata": {"annotations": {_RETRY_ANNOTATION: clock.now()}}},
    )
    advice: Sentence = (
        "a controller that has failed waits for minutes before it retries, so prompt it with ",
        retry,
        "; if the object stays, read the log of kube-controller-manager",
    )
    if finalizer:
        consequence = "Kubernetes skips whatever it had left to do for the object."
        advice += ("; as a last resort, run ", remedies.drop(item, finalizer, consequence))
    return Explanation(
        CauseName.UNKNOWN,
        f"The cause is unknown: Kubernetes has not removed {item.ref}, and nothing is seen to "
        "hold it",
        advice,
        about=item.ref,
        evidence=[f"Checked: {checked}", *_controller_manager(facts)],
    )


def _controller_manager(facts: Facts) -> list[str]:
    # While reads are lacking, something may yet be found to hold the object.
    lease = None if facts.graph.is_lacking else facts.graph.get(_LEASE)
    if not (state := lease and facts.graph.extract(lease, lease_state)):
        return []
    if state.is_held:
        return ["Checked: kube-controller-manager holds its Lease"]
    return [f"kube-controller-manager last renewed its Lease {age(state.renewed_at)} ago"]

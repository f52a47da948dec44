"""Subjects that are created and deleted at once: how many leak, and how many are counted."""

from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

from bench.rig import wait_for
from controller.engine.crds import definitions
from controller.sandbox import ControlPlane
from tests.e2e.faults.shop import policy
from tests.harness import Api, Controller
from tests.harness.kinds import CRD, TEST_CRDS

CLIENTS = 8


def measure(count: int = 1000) -> dict:
    return {
        "with_the_feature": _run(count, ("controller_up", "controller_down"), feature=True),
        "without_the_feature": _run(count, ("controller_up",), feature=False),
    }


def _run(count, rounds, *, feature):
    crds = [*definitions(), *TEST_CRDS]
    with ControlPlane(crds=crds, mutating_admission=feature) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        controller = Controller(plane).start()
        status = api.policy(policy() | {"guardAt": "Admission"})["status"]
        results = {
            each: _round(api, controller, count, each == "controller_down") for each in rounds
        }
        return {"guarded_at": status["guardedAt"]} | results


def _round(api, controller, count, down):
    namespace, names = api.new_namespace(), [f"shop-{number}" for number in range(count)]

    def stock(name):
        api.create("Database", name, namespace=namespace, labels={"shop": name})

    def come_and_go(name):
        api.delete(api.create("Shop", name, namespace=namespace))

    with ThreadPoolExecutor(CLIENTS) as pool:
        list(pool.map(stock, names))
        if down:
            controller.kill()
        list(pool.map(come_and_go, names))
    if down:
        controller.start()
    wait_for(controller, lambda: not api.names("Shop", namespace))
    # Events arrive in order, so once this one is guarded the controller has seen all the others.
    last = api.create("Shop", "last")
    api.guarded(last)
    api.delete(last)
    api.gone(last)
    wait_for(controller, lambda: _all_have_ended(api))
    return {
        "subjects": count,
        "leaked": len(api.names("Database", namespace)),
        "counted_as_missed": int(controller.metric("teardown_missed_total")),
    }


def _all_have_ended(api):
    held = api.get("TeardownPolicy", "test")["status"]["subjects"]["held"]
    return not held and all(each["status"]["phase"] == "Done" for each in api.list("Teardown"))

"""The controller's limit on open teardowns."""

from tests.harness import eventually
from tests.support.policies import SLOW, part, shop, spec


def test_a_flood_waits_in_line_but_never_behind_subjects_that_are_stuck(
    api, proxy, start_controller
):
    places, names = 128, [f"s{number}" for number in range(180)]
    controller = start_controller("--workers=1", kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subjects = api.create_many("Shop", names)
    for name in names:
        part(api, name, of=name, finalizers=SLOW)
    last, leftover = shop(api, "last"), part(api, "last", of="last")
    for each in subjects:
        api.guarded(each)
    idle = controller.metric("teardown_tasks")

    with proxy.hold(method="DELETE", path="/configmaps/"):
        for each in (*subjects, last):
            api.delete(each)
        eventually(lambda: controller.metric("teardown_subjects", state="held") == len(names) + 1)
        eventually(lambda: not controller.metric("workqueue_depth"))
        # A read in flight has tasks of its own, but the open teardowns stay until the hold ends.
        eventually(lambda: controller.metric("teardown_tasks") < idle + places + 25)
    api.gone(last)
    assert not api.exists(leftover)
    for name in names:
        api.terminating("ConfigMap", name)

"""`teardown delete` goes on waiting unless two looks in a row find that a person is needed."""

from tests.harness import eventually
from tests.support.props import CONTAINERS
from tests.support.staging import DATABASES, Running, shop_with_database, shops


def test_a_brief_trouble_is_named_and_a_condition_is_waited_for(api, controller, teardown):
    backup = {"spec": {"template": {"spec": {"containers": CONTAINERS}}}}
    drained = {"objects": [DATABASES], "until": "'drained' in object.metadata.labels"}
    steps = [{"name": "backup", "job": backup}, {"name": "drain", "waitFor": drained}]
    api.policy(shops(steps=steps))
    shop, database = shop_with_database(api)
    waiting = {"waiting": {"reason": "ImagePullBackOff", "message": "the registry is busy"}}
    status = {"name": CONTAINERS[0]["name"], "state": waiting}

    with Running(api, "delete", "shop", "a", "-n", api.namespace, "--yes") as command:
        (pod,) = eventually(lambda: api.list("Pod"))
        api.patch_status(pod, {"containerStatuses": [status]})
        command.says("reports ImagePullBackOff: the registry is busy")
        api.patch_status(pod, {"phase": "Succeeded"})

        command.says("does not meet the condition yet")
        explained = teardown("why", "shop", "a", "-n", api.namespace, "-o", "json")
        assert '"WaitingForCondition"' in explained.stdout
        api.label(database, {"drained": "true"})
        assert command.ends() == 0
    assert not api.exists(shop)

"""The engine runs a policy's steps with no queue, no registry of policies and no record."""

import asyncio
import time
from contextlib import suppress

from controller.engine.actions import ACTIONS
from controller.engine.context import Context
from controller.engine.guests import Guests
from controller.engine.steps.runner import StepRunner
from controller.engine.tasks import new_tasks
from controller.engine.writer import StepWriter
from controller.kube.auth.kubeconfig import load
from controller.kube.cluster import Cluster
from controller.kube.decoding import meta_of
from controller.kube.objects import GroupKind
from controller.policy import stored_progress
from controller.policy.policy import Policy
from tests.support.policies import delete, owned, part, spec


async def run_steps(context):
    """Runs a policy's steps for one subject, until they have all ended or one is blocked."""
    writer = StepWriter(stored_progress.restore(None, context.policy))
    progress, news = writer.progress, asyncio.Event()
    context.inventories = progress.inventories
    runner = StepRunner(context, writer, new_tasks(context.home.spawn), news.set)
    try:
        while True:
            news.clear()
            runner.collect(now := time.time())
            if any(each.state == "blocked" for each in progress.blockers(now)):
                return progress
            if not progress.steps_ended:
                runner.run(now)
            elif steps := progress.unconfirmed(0):
                runner.confirm(steps)
            else:
                return progress
            deadline = progress.next_deadline(now)
            with suppress(TimeoutError):
                await asyncio.wait_for(news.wait(), deadline and deadline - now)
    finally:
        runner.stop()


async def test_steps_run_in_order_until_one_is_blocked(api, witness):
    history = witness("Database", "ConfigMap")
    too_wide = delete("gateways", owned("Gateway"))
    steps = delete("databases", owned("Database")), delete("maps"), too_wide
    document = {"metadata": {"name": "alone"}, "spec": spec(*steps, limits={"objects": 1})}
    subject = api.create("Shop", "a")
    database, config = part(api, "db", "Database"), part(api, "map")
    gateways = [part(api, name, "Gateway") for name in "xy"]

    async with Cluster(load(str(api.plane.kubeconfig), None), asyncio.create_task) as cluster:
        resource = await cluster.discovery.resolve(GroupKind("example.com", "Shop"), "v1")
        policy = Policy.parse(document, ACTIONS)
        context = Context(cluster, Guests(cluster), policy, resource, meta_of(subject))
        progress = await run_steps(context)
        assert [each.reason for each in progress.blockers(0)] == ["LimitExceeded"]
        history.assert_gone_in_order(database, config)
        assert all(map(api.exists, gateways))

        context.over_limit_approved = ["gateways"]
        assert (await run_steps(context)).steps_ended
    assert not any(map(api.exists, gateways))
    assert not api.list("Teardown")

"""A new action is its own file and one registration. This adds one to a copy of the source."""

import json
import shutil

import pytest
import yaml

from controller.engine.crds import definitions
from tests.harness import ApiError, eventually
from tests.harness.kinds import CRD, ROOT
from tests.support.policies import owned, part, shop, spec

STAMP = """
from typing import Annotated

from controller.api import policy as api
from controller.api.schema import Model, Text, doc
from controller.engine.actions.base import Action, ActionPlan
from controller.policy.outcome import FINISHED


class StampOptions(Model):
    objects: api.Objects
    label: Annotated[Text, doc("The label to add.")]


class Stamp(Action):
    name = verb = "stamp"
    description, schema = "Label objects.", StampOptions
    verbs, edits = ("list", "watch", "patch"), True

    async def plan(self, *, live, writer=None):
        found = await self.finder.find(live=live)
        return ActionPlan([[t for t in found if self.step.options.label not in t.meta.labels]])

    async def apply(self, writer):
        cluster = await self.context.cluster(self.step)
        targets = (await self.plan(live=True)).targets
        await writer.before_change(self.step, targets)
        for target in targets:
            await target.patch(cluster, {"metadata": {"labels": {self.step.options.label: "yes"}}})
            writer.changed(self.step, "patched", target.resource, target.meta)
        return FINISHED
"""


@pytest.fixture
def with_stamp(tmp_path):
    """The environment in which the product runs from the copy."""
    actions = shutil.copytree(ROOT / "controller", tmp_path / "controller") / "engine" / "actions"
    (actions / "stamp.py").write_text(STAMP)
    registry = actions / "__init__.py"
    registration = (
        "from controller.engine.actions.stamp import Stamp\nACTIONS = Actions[Action](Stamp, "
    )
    registry.write_text(registry.read_text().replace("ACTIONS = Actions[Action](", registration))
    return {"PYTHONPATH": str(tmp_path), "PYTHONSAFEPATH": "1"}


def test_every_command_and_the_controller_know_it(
    api, teardown, start_controller, with_stamp, request
):
    def output(*args):
        result = teardown(*args, stdin=json.dumps(policy), env=with_stamp)
        assert result.returncode == 0, result.stderr
        return result.stdout

    def install(crd):
        api.patch(CRD, crd["metadata"]["name"], {"spec": crd["spec"]})

    def is_accepted():
        try:
            return api.create_doc(policy)
        except ApiError as error:  # The server takes a moment to load a changed CRD.
            raise AssertionError(error) from None

    body = spec({"name": "mark", "stamp": {"objects": [owned()], "label": "stamped"}})
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
    policy = head | {"metadata": {"name": "test"}, "spec": body}
    target = part(api, "settings")

    rules = yaml.safe_load(output("rbac", "-f", "-"))["rules"]
    assert [r["verbs"] for r in rules if "configmaps" in r["resources"]] == [
        ["list", "watch", "patch"]
    ]
    request.addfinalizer(lambda: install(definitions()[0]))
    install(next(yaml.safe_load_all(output("manifests", "--crds"))))
    start_controller(env=with_stamp)
    api.ready(eventually(is_accepted))
    subject = shop(api)
    assert "settings" in output("plan", "shop/a", "-n", api.namespace, "--no-dependents")

    api.delete(subject)
    api.gone(subject)
    assert api.get(target)["metadata"]["labels"]["stamped"] == "yes"

"""The status and `plan` warn of a selection that a subject in another namespace could share."""

import json

from tests.harness import condition
from tests.support.policies import delete, owned, spec

WARNING = "any Shop with the same name in another namespace"


def test_the_warning_stands_until_the_selection_is_tied_to_the_subject(api, controller, teardown):
    def warnings(**selection):
        policy = api.policy(spec(delete("maps", owned(allNamespaces=True, **selection))))
        api.guarded(subject)
        plan = teardown("plan", "shop/a", "-n", api.namespace, "-o", "json", "--no-dependents")
        return condition(policy)["message"], " ".join(json.loads(plan.stdout)["warnings"])

    subject = api.create("Shop", "a")

    for text in warnings():
        assert "spec.steps[0].delete.objects[0]" in text
        assert WARNING in text
    for text in warnings(where="object.data.of == subject.metadata.namespace"):
        assert WARNING not in text

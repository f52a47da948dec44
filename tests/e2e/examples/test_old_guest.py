"""The examples with a guest older than Kubernetes 1.30, which has no ValidatingAdmissionPolicy."""

from importlib import import_module

import pytest

from tests.harness.api import EXAMPLES
from tests.support.props import encoded, freezes, request, steps


@pytest.mark.parametrize("example", ["cluster-api", "hypershift"])
def test_a_guest_that_cannot_be_frozen_is_emptied_all_the_same(
    example, api, guest_api, controller, start_proxy
):
    stage = import_module(f"tests.e2e.examples.scenes.{example.replace('-', '_')}").stage
    scene = stage(api, guest=lambda: guest_api)
    old_guest = start_proxy(guest_api.plane)
    old_guest.fail(404, path="validatingadmissionpolic")
    secret = scene.stays[0]
    api.patch(secret, {"data": dict.fromkeys(secret["data"], encoded(old_guest.kubeconfig))})
    api.apply((EXAMPLES / f"{example}.yaml").read_text().replace("timeout: 30s", "timeout: 2s"))

    request(api, api.guarded(scene.subject))
    api.gone(scene.subject)

    assert not any(map(guest_api.exists, scene.guest_goes))
    assert all(map(guest_api.exists, scene.guest_stays))
    assert not freezes(guest_api)
    assert steps(api.record(scene.subject))["freeze"]["state"] == "TimedOut"

"""Deleting a GitOps tool's own namespace does not destroy what the tool runs."""

from importlib import import_module

import pytest

from tests.e2e.inventories.objects import intact


@pytest.mark.parametrize("example", ["argo-cd", "config-sync", "flux"])
def test_what_it_runs_stays(example, api, controller, teardown):
    scene = import_module(f"tests.e2e.examples.scenes.{example.replace('-', '_')}").stage(api)
    kind, home = scene.subject["kind"], scene.subject["metadata"]["namespace"]
    api.example(f"{example}.yaml")
    api.guarded(scene.subject)

    api.delete("Namespace", home)
    api.held(scene.subject, "NamespaceDeleted")
    released = teardown("release", "--all", kind, "-n", home, "--yes")

    assert released.returncode == 0, released.stderr
    api.gone(scene.subject)
    running = [obj for obj in scene.goes if obj["metadata"].get("namespace") != home]
    assert running
    assert all(intact(api, obj) for obj in running)

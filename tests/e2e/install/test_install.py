"""Each way of installing works when applied once, and undoing it harms nothing of the user's."""

from contextlib import closing
from functools import partial

import pytest

from controller.engine.crds import definitions
from controller.engine.install_files import manifests_dir
from tests.harness import ApiError, Controller, eventually
from tests.harness.api import EXAMPLES
from tests.harness.processes import TEARDOWN, run
from tests.production import shops
from tests.production.installing import empty_cluster, wait_for_crds
from tests.production.tools import output, program

NAME = "kube-teardown"
WITH_POLICY = f"--set-file=policies.olm={EXAMPLES / 'olm.yaml'}"
pytestmark = [pytest.mark.slow, pytest.mark.server]  # each starts a cluster of its own


def ways(way, plane):
    """Its command to install, and the obvious one to undo that."""
    kubectl = partial(run, [plane.binaries.kubectl], plane)
    if way == "kustomize":
        return [partial(kubectl, verb, "-k", manifests_dir()) for verb in ("apply", "delete")]
    if way == "command":
        text = output(*TEARDOWN, "manifests")
        return [partial(kubectl, verb, "-f", "-", stdin=text) for verb in ("apply", "delete")]
    helm = partial(run, [program("helm"), "--namespace", NAME], plane)
    install = partial(helm, "install", NAME, manifests_dir(), "--create-namespace")
    return install, partial(helm, "uninstall", NAME)


def refuses_to_delete(api, *obj):
    try:
        api.request("DELETE", api.path(*obj), query={"dryRun": "All"})
    except ApiError as error:
        return "teardown uninstall" in error.message
    return False


@pytest.mark.parametrize("way", ["kustomize", "command", "helm"])
def test_an_install_works_and_only_teardown_uninstall_takes_it_from_under_a_policy(way):
    with empty_cluster() as api:
        plane = api.plane
        install, undo = ways(way, plane)
        # The install has the rule of `teardown protect` too, which that command may have created.
        precious = api.create("ConfigMap", "precious")
        assert run(TEARDOWN, plane, "protect", "cm/precious", "-n", api.namespace).returncode == 0
        if way == "helm":
            too_early = install(WITH_POLICY)
            assert "add them with `helm upgrade`" in too_early.stderr
        installed = install()
        assert installed.returncode == 0, installed.stderr
        wait_for_crds(api)
        eventually(lambda: len(api.list("Pod", NAME)) == 2)
        eventually(lambda: refuses_to_delete(api, "Namespace", NAME))
        if way == "helm":
            upgrade = "upgrade", NAME, manifests_dir(), "--namespace", NAME
            for flags in ([WITH_POLICY], ["--reset-values"]):
                upgraded = run([program("helm")], plane, *upgrade, *flags)
                assert upgraded.returncode == 0, upgraded.stderr
                assert api.exists("TeardownPolicy", "olm") == (WITH_POLICY in flags)

        token = shops.grant_to_the_installed_controller(api)
        kubeconfig = plane.write_kubeconfig(plane.directory / "account", token)
        deployment = api.get("Deployment", NAME, NAME)
        _, *flags = deployment["spec"]["template"]["spec"]["containers"][0]["args"]
        flags += ["--leader-election-namespace", NAME]
        with closing(Controller(plane, *flags, kubeconfig=kubeconfig).start()) as controller:
            api.policy(shops.spec())
            api.gone("ClusterRole", "kube-teardown-olm")
            shops.tear_down_a_shop(api, "first")
            shop, database = shops.guarded_subject(api, "second")

            eventually(lambda: refuses_to_delete(api, deployment))
            for _ in range(2):
                assert undo().returncode == 1
                for each in (deployment, *definitions()):
                    assert "deletionTimestamp" not in api.get(each)["metadata"]
            shops.tear_down_a_shop(api, "third")
            assert not controller.complaint()
            assert not controller.metric("rest_client_requests_total", code="403")

        with pytest.raises(ApiError, match="is protected"):
            api.delete(precious)
        uninstalled = run(TEARDOWN, plane, "uninstall", "--yes")
        assert uninstalled.returncode == 0, uninstalled.stderr
        for crd in definitions():
            api.gone(crd)
        api.unguarded(shop)
        assert api.exists(database)
        assert not api.list("ValidatingAdmissionPolicy")
        assert not api.list("ValidatingAdmissionPolicyBinding")
        assert not api.exists(deployment)
        if way == "helm":
            eventually(lambda: not refuses_to_delete(api, "Namespace", NAME))
            dropped = undo()
            assert dropped.returncode == 0, dropped.stderr


def test_with_no_policy_or_tracker_kubectl_delete_removes_the_controller_and_keeps_the_crds():
    with empty_cluster() as api:
        install, undo = ways("kustomize", api.plane)
        assert install().returncode == 0
        wait_for_crds(api)
        eventually(lambda: refuses_to_delete(api, definitions()[0]))
        tracker = api.create("ResourceTracker", "t")
        eventually(lambda: refuses_to_delete(api, "Deployment", NAME, NAME))
        api.delete(tracker)
        eventually(lambda: not refuses_to_delete(api, "Deployment", NAME, NAME))
        assert "teardown uninstall" in undo().stderr
        api.gone("Deployment", NAME, NAME)
        for each in (api.get("Namespace", NAME), *definitions()):
            assert "deletionTimestamp" not in api.get(each)["metadata"]
        assert install().returncode == 0
        assert api.exists("Deployment", NAME, NAME)

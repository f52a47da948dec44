"""Real products on a real control plane: what `scan`, `plan` and `delete` make of them.

The expected harms, like the labels of the single deletions, are model-labelled.
"""

import asyncio
import json
import re

import pytest

from controller.engine.reader import GraphReader
from controller.ops.plan.documents import document_of
from controller.ops.plan.planning import PlanOptions, plan_deletion
from controller.ops.plan.policies.governing import Policies
from controller.ops.plan.targets import resolving
from tests.e2e.delete.real_products import (
    PRUNES,
    argo_cd,
    census,
    installed,
    longhorn,
    manifest,
    name,
    operating,
    start_pods,
)
from tests.harness.processes import TEARDOWN, run
from tests.harness.waiting import TIMEOUT
from tests.support.connecting import connect
from tests.unit.graph.test_products import DELETIONS, MANIFESTS

pytestmark = [
    pytest.mark.server,
    pytest.mark.skipif(not MANIFESTS.is_dir(), reason=f"{MANIFESTS} is missing"),
]


def teardown(api, *words, code=0):
    result = run(TEARDOWN, api.plane, *words, timeout=3 * TIMEOUT)
    assert result.returncode == code, result.stdout + result.stderr
    return result


def deploy(api, own_name):
    template = {"metadata": {"labels": {"app": own_name}}}
    template["spec"] = {"containers": [{"name": "c", "image": own_name}]}
    spec = {"selector": {"matchLabels": {"app": own_name}}, "template": template}
    return api.create("Deployment", own_name, namespace="shop", spec=spec)


def leaks(api):
    found = json.loads(teardown(api, "scan", "-o", "json").stdout)["findings"]
    return [name(each["object"]) for each in found]


def mislabelled(api, product):
    """The single deletions whose plan does not name what breaks, or has a harm though none does."""

    async def plan_each():
        async with connect(api.plane.kubeconfig) as cluster:
            # Nothing changes meanwhile, so the plans share what has been read.
            reader, policies = await GraphReader.open(cluster), await Policies.read(cluster)
            for case in DELETIONS[product]:
                kind, _, key = case["delete"].partition(" ")
                resource = next(r for r in reader.graph.resources.values() if r.kind == kind)
                target = await resolving.by_name(reader, [(resource, key.rpartition("/")[::2])])
                plan = document_of(await plan_deletion(reader, target, PlanOptions(), policies))
                named = [str(each.object) for each in plan.breaks]
                if "breaks" in case and case["breaks"] not in named:
                    wrong.append((case["delete"], named))
                elif "breaks" not in case and (plan.harms or plan.holds):
                    wrong.append((case["delete"], plan.harms, plan.holds))

    wrong = []
    asyncio.run(plan_each())
    return wrong


def planned(api, *target):
    return json.loads(teardown(api, "plan", *target, "-o", "json").stdout)


def harms(plan):
    found = {}
    for each in plan["harms"]:
        found.setdefault(each["harm"], []).append(name(each["object"]))
    return {harm: sorted(names) for harm, names in found.items()}


def removed(api, *target, operators=()):
    """Returns the plan, once the deletion has removed exactly what that names."""
    before, plan = census(api), planned(api, *target, "--allow", "all")
    with operating(api, *operators):
        shown = teardown(api, "delete", *target, "--allow", "all", "--yes").stdout
    after = census(api)

    direct = [each for layer in plan["layers"] for each in layer]
    foretold = {each["uid"]: name(each) for each in (*direct, *plan["goesAlong"])}
    assert {uid: before[uid] for uid in before.keys() - after.keys()} == foretold, plan["notes"]
    assert [after[uid] for uid in after.keys() - before.keys()] == []
    assert plan["holds"] == []
    assert [each["name"] for each in direct if each["name"] not in shown] == []
    assert not re.search(r"kube-root-ca|ReplicaSet \S+/|Endpoint\w+ (in |\S+/)", shown), shown
    return plan


def test_argo_cd_takes_along_what_an_application_prunes():
    target = "-f", manifest("argo-cd"), "-n", "argocd"
    theirs = ["AppProject argocd/retired", "AppProject argocd/team", "Application argocd/guestbook"]
    with installed("argo-cd") as api:
        deploy(api, "guestbook")
        deploy(api, "bystander")
        deployed = {"group": "apps", "kind": "Deployment", "namespace": "shop", "name": "guestbook"}
        pruning = {"metadata": {"finalizers": [PRUNES]}, "status": {"resources": [deployed]}}
        api.patch("Application", "guestbook", pruning)
        start_pods(api)

        assert leaks(api) == []
        assert mislabelled(api, "argo-cd") == []
        assert harms(planned(api, *target)) == {"breaks": theirs}
        plan = removed(api, *target, operators=[argo_cd])
        assert harms(plan) == {"others": [*theirs, "Deployment shop/guestbook"]}


def test_cert_manager_leaves_its_crds_which_are_marked_to_be_kept():
    target = "-f", manifest("cert-manager")
    theirs = ["Certificate shop/retired", "Certificate shop/web"]
    theirs += "ClusterIssuer letsencrypt", "Issuer shop/internal"
    with installed("cert-manager") as api:
        start_pods(api)

        assert leaks(api) == []
        assert mislabelled(api, "cert-manager") == []
        assert harms(removed(api, *target)) == {"breaks": theirs}


def test_cloudnative_pg():
    target = "-f", manifest("cloudnative-pg")
    theirs = ["Cluster shop/db", "Pooler shop/pool", "ScheduledBackup shop/nightly"]
    with installed("cloudnative-pg") as api:
        start_pods(api)

        assert leaks(api) == []
        assert mislabelled(api, "cloudnative-pg") == []
        assert harms(planned(api, *target)) == {"breaks": theirs}
        plan = removed(api, *target)
        assert harms(plan) == {"others": theirs}
        likely = [(name(each["object"]), each["confidence"]) for each in plan["breaks"]]
        assert likely == [("Deployment shop/web", "Likely")]


def test_microservices_demo():
    with installed("microservices-demo") as api:
        start_pods(api)

        assert leaks(api) == []
        assert mislabelled(api, "microservices-demo") == []
        plan = removed(api, "-f", manifest("microservices-demo"), "-n", "shop")
        assert harms(plan) == {"breaks": ["Ingress shop/shop"]}


def test_longhorn():
    target = "-f", manifest("longhorn")
    claims = ["PersistentVolumeClaim shop/data", "PersistentVolumeClaim shop/scratch"]
    plugin, volume = (
        "DaemonSet longhorn-system/longhorn-csi-plugin",
        "Volume longhorn-system/pvc-data",
    )
    with installed("longhorn") as api:
        start_pods(api)

        assert leaks(api) == claims[1:]  # One of the single deletions needs an unused claim.
        assert mislabelled(api, "longhorn") == []
        assert harms(planned(api, *target)) == {"breaks": [plugin, *claims, volume]}
        plan = removed(api, *target, operators=[longhorn])
        assert harms(plan) == {"breaks": claims, "others": [plugin, volume]}


def test_longhorn_outlives_the_volumes_of_a_namespace_that_goes_with_it():
    volumes = ["PersistentVolume pvc-data", "PersistentVolume pvc-scratch"]
    with installed("longhorn") as api:
        # Only a scheduled Pod protects its claim.
        scheduled = {"nodeName": "one", "terminationGracePeriodSeconds": 0}
        spec = api.get("Deployment", "web")["spec"]["template"]["spec"] | scheduled
        api.create("Pod", "backup", spec=spec)
        start_pods(api)

        plan = removed(api, "namespace", "shop", "longhorn-system", operators=[longhorn])
        assert harms(plan) == {"data-loss": volumes}
        assert api.names("PersistentVolume") == []
        first = [name(each) for each in plan["layers"][0]]
        assert first == ["Pod shop/backup", "Deployment shop/web"]

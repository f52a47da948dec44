"""`make dask-test`: what `helm uninstall` leaves of a real operator, and what `delete` does."""

import pytest

from tests.harness import ALL
from tests.harness.kinds import CRD
from tests.production import dask_operator as dask
from tests.support.charts import Helm
from tests.support.comparing import restore

pytestmark = pytest.mark.timeout(900)  # it downloads Dask


@pytest.fixture(scope="module")
def package():
    return dask.install()


def census(api, tenant):
    """How many objects of each kind the release, its operator and its users have."""
    crds = [each for each in api.names(CRD) if each.endswith(dask.GROUP)]
    counts = {CRD: len(crds)}
    for kind in ("DaskCluster", "DaskWorkerGroup") if crds else ():
        counts[kind] = len(api.list(kind, ALL))
    for kind in ("Deployment", "Pod", "Service", "Secret"):
        counts[kind] = len(api.list(kind) + api.list(kind, tenant))
    for kind in ("ClusterRole", "ClusterRoleBinding"):
        counts[kind] = len([each for each in api.names(kind) if each.startswith(dask.OPERATOR)])
    return {kind: count for kind, count in counts.items() if count}


def test_one_command_leaves_nothing_and_one_brings_it_back(
    api, teardown, witness, tmp_path, package
):
    helm, tenant = Helm(api, tmp_path), api.new_namespace("analytics")
    api.namespace = api.new_namespace("dask")
    with dask.released(api, helm, *package):
        dask.dask_clusters(api, tenant)
        before, seen = census(api, tenant), witness("Deployment", CRD)
        workers = api.list("Deployment", tenant)
        crds = [each for each in api.list(CRD) if each["spec"]["group"] == dask.GROUP]
        operator = api.get("Deployment", dask.OPERATOR)
        target = "--helm", dask.RELEASE, "-n", api.namespace
        careful = teardown("plan", *target, "--strict")
        result = teardown("delete", *target, "--with-crds", "--snapshot-secrets", "--yes")

    print(before, careful.stdout, result.stdout, sep="\n")
    assert careful.returncode == 4
    assert f"DaskCluster {tenant}/etl stays, and needs Deployment" in careful.stdout
    assert result.returncode == 0, result.stderr
    assert census(api, tenant) == {}
    seen.assert_order(workers, crds, operator)

    restore(teardown, "--last")
    api.made += [api.get(CRD, name) for name in api.names(CRD) if name.endswith(dask.GROUP)]
    assert census(api, tenant) | {"Pod": 0} == before | {"Pod": 0}
    helm("upgrade", dask.RELEASE, package[1], "--set=image.tag=next")
    helm("uninstall", dask.RELEASE)


def test_helm_uninstall_leaves_custom_resources_that_hang(api, teardown, tmp_path, package):
    helm, tenant = Helm(api, tmp_path), api.new_namespace()
    with dask.released(api, helm, *package) as operator:
        dask.dask_clusters(api, tenant)
        helm("uninstall", dask.RELEASE)
        operator.wait()
    left = census(api, tenant)
    result = teardown("delete", "daskcluster/etl", "-n", tenant, "--yes", "--timeout", "3s")

    print(left, result.stdout, sep="\n")
    assert (left[CRD], left["DaskCluster"], left["Deployment"]) == (4, 2, 6)
    assert (result.returncode, "NoOperator" in result.stdout) == (3, True)

"""`make scan-test`: a real operator and its own chart, before and after `helm uninstall`."""

import pytest

from tests.harness.kinds import CRD
from tests.production import dask_operator as dask
from tests.production.installing import empty_cluster
from tests.support.charts import Helm
from tests.support.scanning import by_name, scan

pytestmark = [pytest.mark.server, pytest.mark.timeout(900)]  # it downloads Dask


def test_scan_finds_all_that_helm_uninstall_leaves_of_dask(tmp_path):
    package = dask.install()
    with empty_cluster() as api:
        helm, tenant = Helm(api, tmp_path), api.new_namespace()
        with dask.released(api, helm, *package):
            dask.dask_clusters(api, tenant, names=["numbers"])
            assert scan(api.plane) == {"findings": [], "notes": []}
            helm("uninstall", dask.RELEASE)

        found = by_name(scan(api.plane))
        assert found.keys() == {
            "DaskCluster numbers",
            "DaskWorkerGroup numbers-default",
            *(f"{CRD} {name}" for name in api.names(CRD) if name.endswith(dask.GROUP)),
        }
        evidence = " ".join(line for each in found.values() for line in each["evidence"])
        left = [(kind, n) for kind in ("Deployment", "Service") for n in api.names(kind, tenant)]
        assert len(left) == 4
        for kind, name in left:
            assert f"{kind} {tenant}/{name}" in evidence

"""Control planes for tests that cannot share the session's."""

from contextlib import closing, contextmanager

from controller.sandbox import ControlPlane
from tests.harness.api import Api
from tests.harness.cleanup import Cleaner
from tests.harness.kinds import CRD, TEST_CRDS


@contextmanager
def own_cluster(crds=TEST_CRDS, **options):
    """An `Api` on a new control plane, whose `crds` are ready for use. It costs seconds of CPU."""
    with ControlPlane(crds=crds, **options) as plane, closing(Api(plane)) as api:
        for crd in api.list(CRD):
            api.settle_crd(crd)
        with closing(Cleaner(api)) as plane.cleaner:
            yield api

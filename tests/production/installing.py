"""A cluster with nothing of ours in it, since an install is cluster-wide and hard to undo."""

from controller.engine.crds import definitions
from tests.harness.planes import own_cluster


def empty_cluster():
    return own_cluster()


def wait_for_crds(api):
    for crd in definitions():
        api.settle_crd(crd)

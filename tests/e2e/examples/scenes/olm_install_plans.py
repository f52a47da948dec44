from tests.e2e.examples.scenes import Scene
from tests.e2e.examples.scenes.olm import NAME, version


def stage(api, real=False, guest=None):
    api.operator_crd("ClusterServiceVersion", real=real)
    api.operator_crd("InstallPlan", real=real)

    def plan(name, *versions, **metadata):
        spec = {"approval": "Automatic", "approved": True, "clusterServiceVersionNames": versions}
        return api.create("InstallPlan", name, spec=spec, **metadata)

    return Scene(
        version(api),
        goes=[plan("only", NAME)],
        stays=[
            plan("shared", NAME, "redis.v1"),
            plan("other", "redis.v1"),
            plan("only", NAME, namespace=api.new_namespace()),
        ],
    )

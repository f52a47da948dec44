from tests.e2e.examples.scenes import Scene
from tests.e2e.examples.scenes.hypershift import claim, service, workloads
from tests.support.props import kubeconfig_secret

OPT_IN = {"teardown.dev/cleanup-cloud-resources": "true"}


def stage(api, real=False, guest=None, version="v1beta1"):
    guest = guest()
    api.install_crd("Cluster", group="cluster.x-k8s.io", version=version, status=True)
    labels = {"cluster.x-k8s.io/cluster-name": "guest", **OPT_IN}
    secret = kubeconfig_secret(
        api, guest.plane.kubeconfig, "guest-kubeconfig", "value", labels=labels
    )
    goes, stays = workloads(guest)
    backend = {"service": {"name": "internal", "port": {"number": 80}}}
    goes.append(guest.create("Ingress", "web", spec={"defaultBackend": backend}))
    return Scene(
        api.create("Cluster", "guest", annotations=OPT_IN),
        stays=[secret, service(api, "public"), claim(api, "data")],
        guest_goes=goes,
        guest_stays=stays,
    )

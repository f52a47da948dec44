"""A RemoteKubernetesCluster that nothing uses any more, beside one that is still in use."""

from tests.e2e.examples.scenes import Scene


def install(api, real=False):
    for kind in ("RemoteKubernetesCluster", "ScyllaDBCluster"):
        api.operator_crd(kind, real=real)


def remote(api, name):
    secret = {"namespace": api.namespace, "name": f"{name}-kubeconfig"}
    return api.create("RemoteKubernetesCluster", name, spec={"kubeconfigSecretRef": secret})


def database(api, name, *remotes, **fields):
    datacenters = [{"name": each, "remoteKubernetesClusterName": each} for each in remotes]
    return api.create("ScyllaDBCluster", name, spec={"datacenters": datacenters}, **fields)


def stage(api, real=False, guest=None):
    install(api, real)
    return Scene(remote(api, "retired"), stays=[remote(api, "eu"), database(api, "shop", "eu")])

from tests.e2e.examples.scenes import Scene

NAME = "etcd.v1"
RBAC = "rbac.authorization.k8s.io"


def version(api, name=NAME, **metadata):
    spec = {"displayName": name, "install": {"strategy": "deployment"}}
    return api.create("ClusterServiceVersion", name, spec=spec, **metadata)


def owned_by(api, name, namespace, **fields):
    """One object of each kind that a version owns, in the order in which they go."""
    labels = {
        "olm.owner": name,
        "olm.owner.namespace": namespace,
        "olm.owner.kind": "ClusterServiceVersion",
    }
    name, fields = f"{name}.{namespace}", {"labels": labels, **fields}
    role = {"apiGroup": RBAC, "kind": "ClusterRole", "name": name}
    return [
        api.create("MutatingWebhookConfiguration", name, **fields),
        api.create("ValidatingWebhookConfiguration", name, **fields),
        api.create("ClusterRoleBinding", name, roleRef=role, **fields),
        api.create("ClusterRole", name, **fields),
    ]


def stage(api, real=False, guest=None):
    api.operator_crd("ClusterServiceVersion", real=real)
    return Scene(
        version(api),
        goes=owned_by(api, NAME, api.namespace),
        stays=owned_by(api, NAME, api.new_namespace()) + owned_by(api, "etcd.v2", api.namespace),
    )

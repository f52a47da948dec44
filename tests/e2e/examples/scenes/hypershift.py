from tests.e2e.examples.scenes import Scene
from tests.support.props import CLAIM_SPEC, CONTAINERS, kubeconfig_secret

OPT_IN = {"hypershift.openshift.io/cleanup-cloud-resources": "true"}
SERVICES = {"APIServer": "LoadBalancer"} | dict.fromkeys(
    ("OAuthServer", "Konnectivity", "Ignition"), "Route"
)


def hosted_cluster(api, name="guest", annotations=OPT_IN, **metadata):
    spec = {
        "etcd": {
            "managementType": "Managed",
            "managed": {"storage": {"type": "PersistentVolume"}},
        },
        "platform": {"type": "None"},
        "pullSecret": {"name": "pull"},
        "release": {"image": "example.com/release:1"},
        "services": [
            {"service": service, "servicePublishingStrategy": {"type": strategy}}
            for service, strategy in SERVICES.items()
        ],
    }
    return api.create("HostedCluster", name, annotations=annotations, spec=spec, **metadata)


def service(api, name, kind="LoadBalancer", **metadata):
    return api.create("Service", name, spec={"type": kind, "ports": [{"port": 80}]}, **metadata)


def pod(api, name, claim=None, node="", **metadata):
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": claim}}] if claim else []
    spec = {"containers": CONTAINERS, "volumes": volumes, "nodeName": node}
    return api.create("Pod", name, spec=spec, **metadata)


def claim(api, name, **metadata):
    return api.create("PersistentVolumeClaim", name, spec=CLAIM_SPEC, **metadata)


def volume_spec(reclaim):
    return {
        "accessModes": ["ReadWriteOnce"],
        "capacity": {"storage": "1Gi"},
        "csi": {"driver": "example.com", "volumeHandle": "disk"},
        "persistentVolumeReclaimPolicy": reclaim,
    }


def workloads(guest):
    """What goes from any guest, and what stays."""
    goes = [service(guest, "public"), pod(guest, "database", "data"), claim(guest, "data")]
    retained = guest.create("PersistentVolume", "retained", spec=volume_spec("Retain"))
    return goes, [service(guest, "internal", "ClusterIP"), pod(guest, "web"), retained]


def stage(api, real=False, guest=None):
    guest = guest()
    api.operator_crd("HostedCluster", real=real)
    guest.operator_crd("IngressController", real=real)
    secret = kubeconfig_secret(api, guest.plane.kubeconfig, "guest-admin-kubeconfig")
    goes, stays = workloads(guest)
    goes.append(guest.create("IngressController", "default", spec={}))
    goes.append(pod(guest, "router", namespace=guest.new_namespace("openshift-ingress")))
    return Scene(
        hosted_cluster(api),
        stays=[secret, service(api, "public"), claim(api, "data")],
        guest_goes=goes,
        guest_stays=stays,
    )

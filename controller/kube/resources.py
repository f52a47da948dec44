"""Built-in resources that every supported server has, so they need no discovery."""

from controller.kube.objects import ADMISSION_GROUP, Resource

NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
PODS = Resource("", "v1", "Pod", "pods", True)
SECRETS = Resource("", "v1", "Secret", "secrets", True)
CONFIG_MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
EVENTS = Resource("", "v1", "Event", "events", True)
VOLUMES = Resource("", "v1", "PersistentVolume", "persistentvolumes", False)
DEPLOYMENTS = Resource("apps", "v1", "Deployment", "deployments", True)
JOBS = Resource("batch", "v1", "Job", "jobs", True)
LEASES = Resource("coordination.k8s.io", "v1", "Lease", "leases", True)
CRDS = Resource(
    "apiextensions.k8s.io", "v1", "CustomResourceDefinition", "customresourcedefinitions", False
)
CLUSTER_ROLES = Resource("rbac.authorization.k8s.io", "v1", "ClusterRole", "clusterroles", False)
API_SERVICES = Resource("apiregistration.k8s.io", "v1", "APIService", "apiservices", False)
ADMISSION_POLICIES = Resource(
    ADMISSION_GROUP, "v1", "ValidatingAdmissionPolicy", "validatingadmissionpolicies", False
)
ADMISSION_BINDINGS = Resource(
    ADMISSION_GROUP,
    "v1",
    "ValidatingAdmissionPolicyBinding",
    "validatingadmissionpolicybindings",
    False,
)


def is_exempt_from_rules(resource: Resource) -> bool:
    """No admission policy applies to another one or its binding, so a broken one can be mended."""
    return resource.group == ADMISSION_GROUP and "AdmissionPolicy" in resource.kind


ANY_RESOURCE = Resource("*", "*", "*", "*", True)
"""RBAC's wildcard. It stands for every kind in a rule or an access review."""

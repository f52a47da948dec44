"""Objects as ordering and keep marks see them."""

from functools import cache
from typing import NamedTuple

from controller.kube.objects import Meta, ObjectRef, Resource


class Node(NamedTuple):
    resource: Resource
    meta: Meta
    ref: ObjectRef


@cache
def _resource(kind, namespaced):
    kind, _, group = kind.partition(".")
    return Resource(group, "v1", kind, f"{kind.lower()}s", namespaced)


def node(kind, place, annotations=None, labels=None):
    """For example `node("Deployment.apps", "shop/web")`."""
    namespace, _, name = place.rpartition("/")
    resource = _resource(kind, bool(namespace))
    meta = Meta(name, namespace, raw_annotations=annotations, raw_labels=labels)
    return Node(resource, meta, resource.ref(namespace, name))

"""Finds the version in which a custom kind is stored. Another version's schema may prune fields.

The CRD says which it is, but few users may read CRDs. Discovery tells everyone, as a hash.
"""

import base64
import hashlib

import msgspec

from controller.graph.kinds import is_builtin
from controller.kube import decoding
from controller.kube.client import Client
from controller.kube.errors import ForbiddenError, NotFoundError
from controller.kube.objects import Resource


async def in_stored_version(client: Client, resource: Resource) -> Resource:
    """The resource itself, if its stored version is not served. Raises `KubeError`."""
    if is_builtin(resource.group) or not resource.other_versions:
        return resource
    try:
        listed = decoding.document(await client.request("GET", f"/apis/{resource.api_version}"))
    except (ForbiddenError, NotFoundError):
        return resource
    hashes = {each["name"]: each.get("storageVersionHash") for each in listed["resources"] or ()}
    for version in resource.other_versions:
        digest = hashlib.sha256(f"{resource.group}/{version}/{resource.kind}".encode()).digest()
        if base64.b64encode(digest[:8]).decode() == hashes.get(resource.plural):
            return msgspec.structs.replace(resource, version=version, other_versions=())
    return resource

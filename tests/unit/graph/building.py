"""Builds an object graph in memory, for the tests of its queries."""

from itertools import count

from msgspec.structs import replace

from controller.graph.kinds import guess_plural
from controller.graph.objects import ObjectGraph, whole_object
from controller.kube.item import Item
from controller.kube.objects import GroupKind, Resource
from controller.policy.files import known_kinds
from controller.policy.known_finalizers import known_finalizers

BUILT_IN = {kind: replace(each, version="v1") for kind, each in known_kinds.BUILT_IN.items()}
_BY_NAME = {resource.kind: resource for resource in BUILT_IN.values()}
_uids = count(1)


def obj(kind, name, *, namespace="shop", owners=(), metadata=None, **fields):
    """An object as the server would send it.

    `kind` is built in, or `Kind.group`, or else in example.com. A custom kind is cluster-scoped if
    `namespace` is empty. The first owner is the controller. `labels`, `annotations` and
    `finalizers` go into the metadata, and other keywords, such as `spec`, beside it.
    """
    kind, _, group = kind.partition(".")
    built_in = None if group else _BY_NAME.get(kind)
    meta = {"name": name, "uid": f"uid-{next(_uids)}", "resourceVersion": "1", **(metadata or {})}
    if namespace and (not built_in or built_in.namespaced):
        meta["namespace"] = namespace
    meta |= {
        key: fields.pop(key) for key in ("labels", "annotations", "finalizers") if key in fields
    }
    api_version = built_in.api_version if built_in else f"{group or 'example.com'}/v1"
    document = {"apiVersion": api_version, "kind": kind, "metadata": meta, **fields}
    for owner in owners:
        own(owner, document)
    return document


def own(owner, dependent):
    references = dependent["metadata"].setdefault("ownerReferences", [])
    reference = {"apiVersion": owner["apiVersion"], "kind": owner["kind"]}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    references.append(reference | {"controller": not references})


def item(document):
    kind = GroupKind.of(document["apiVersion"], document["kind"])
    version = document["apiVersion"].rpartition("/")[2]
    namespaced = "namespace" in document["metadata"]
    custom = Resource(kind.group, version, kind.kind, guess_plural(kind.kind), namespaced)
    return Item.of(BUILT_IN.get(kind, custom), document)


def graph_of(*documents):
    graph = ObjectGraph.of((), BUILT_IN.values(), known_finalizers())
    for document in documents:
        graph.add(item(document), {whole_object: document})
    return graph


def names(items):
    return sorted(f"{each.resource.kind}/{each.meta.name}" for each in items)

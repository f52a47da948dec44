"""Puts what the command deletes into layers. No I/O."""

from collections.abc import Collection, Sequence

from controller.graph.order.ordering import order
from controller.kube.item import Item
from controller.kube.objects import ObjectRef
from controller.ops.plan.along import containers_of, is_container


def layers_of(items: Sequence[Item], own_access: Collection[str] = ()) -> list[list[Item]]:
    """The order of a `delete` step, with two exceptions. The objects whose UIDs are in `own_access`
    go last, and no sync wave puts a Namespace or CRD ahead of its contents.

    Raises `CycleError` or `MalformedAnnotationError`.
    """
    if len(items) < 2:
        return [list(items)] if items else []
    ordered = order(items).layers
    # The second number makes room for a layer right after another.
    places = {index: (depth, 0) for depth, layer in enumerate(ordered) for index in layer}
    places |= {i: (len(ordered), 0) for i, item in enumerate(items) if item.meta.uid in own_access}
    containers: dict[ObjectRef, int] = {
        item.ref: index for index, item in enumerate(items) if is_container(item)
    }
    for index, item in enumerate(items if containers else ()):
        for container in (containers[ref] for ref in containers_of(item) if ref in containers):
            places[container] = max(places[container], (places[index][0], 1))
    layers: dict[tuple[int, int], list[Item]] = {place: [] for place in sorted({*places.values()})}
    for index, item in sorted(enumerate(items), key=lambda pair: pair[1].ref):
        layers[places[index]].append(item)
    return list(layers.values())

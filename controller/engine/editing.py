"""A merge patch that is worked out afresh after each conflict, and never lands on a successor."""

from collections.abc import Callable

from controller.engine.actions.base import CONFLICT_TRIES
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.errors import ConflictError, NotFoundError
from controller.kube.objects import Json, Meta, Resource


async def edit(
    client: Client, resource: Resource, seen: Meta, change: Callable[[Meta], Json | None]
) -> Meta | None:
    """The object as it then is, or None if it has gone."""
    for _ in range(CONFLICT_TRIES):
        if not (patch := change(seen)):
            return seen
        try:
            return meta_of(await client.merge_patch(resource, seen, patch))
        except NotFoundError:
            return None
        except ConflictError:
            if not (fresh := await same(client, resource, seen)):
                return None
            seen = fresh
    message = f"something else keeps changing {resource.ref(*seen.key)}"
    raise ConflictError(409, "Conflict", message)


async def annotate(
    client: Client, resource: Resource, seen: Meta, annotations: dict[str, str | None]
) -> Meta | None:
    def change(meta: Meta) -> Json | None:
        wanted = {k: v for k, v in annotations.items() if meta.annotations.get(k) != v}
        return {"metadata": {"annotations": wanted}} if wanted else None

    return await edit(client, resource, seen, change)


async def delete(
    client: Client, resource: Resource, seen: Meta, propagation: str = "Background"
) -> None:
    """Deletes the object that has this UID, however it has changed."""
    for tries_left in reversed(range(CONFLICT_TRIES)):
        try:
            await client.delete(resource, seen, propagation=propagation)
        except NotFoundError:
            return
        except ConflictError:
            if not tries_left:
                raise
            if not (fresh := await same(client, resource, seen)):
                return
            seen = fresh
        else:
            return


async def same(client: Client, resource: Resource, seen: Meta) -> Meta | None:
    """A live read of the object that has this UID."""
    try:
        fresh = await client.get_meta(resource, *seen.key)
    except NotFoundError:
        return None
    return fresh if fresh and fresh.uid == seen.uid else None

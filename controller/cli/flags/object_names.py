"""kubectl's ways of naming a kind or an object, such as `deploy/web` or `shops.example.com`."""

from collections.abc import Sequence
from typing import TYPE_CHECKING

import click

from controller.cli.render.terminal import failure

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster
    from controller.kube.objects import Key, Resource


async def find_kind(cluster: "Cluster", word: str) -> "Resource":
    """A kind by its name, plural or short name, with an optional `.group` or `.version.group`."""
    if not any(cluster.discovery):
        await cluster.discovery.refresh()
    name, _, qualifier = word.lower().partition(".")
    if not name:  # It would match a resource that has no singular name.
        raise click.UsageError(f"{word!r} names no kind")
    version, _, group = qualifier.partition(".")
    served = list(cluster.discovery)
    in_version = (cluster.discovery.lookup(each.group_kind, version) for each in served)
    for resources in (
        [each for each in in_version if each and (each.version, each.group) == (version, group)],
        [each for each in served if qualifier in ("", each.group)],
        [each for each in served if each.group.startswith(qualifier)],
    ):
        for each in resources:
            if name in (each.kind.lower(), each.plural, each.singular):
                return each
        for each in resources:
            if name in each.short_names:
                return each
    if members := [str(each) for each in served if name in each.categories]:
        raise failure(
            f"{word!r} is a category of kinds, which cannot stand here; name the kind that you "
            f"mean, out of {','.join(members)}"
        )
    from difflib import get_close_matches

    close = get_close_matches(name, [each.kind.lower() for each in cluster.discovery], 1)
    hint = f"; did you mean {close[0]}?" if close else ""
    if stale := ", ".join(cluster.discovery.stale):
        hint += f" (no answer from the APIService of {stale}; run `teardown why`)"
    raise failure(f"the server has no kind {word!r}{hint}")


def category(cluster: "Cluster", word: str) -> "list[Resource]":
    """The kinds in a category such as `all`. Empty if the word is no category."""
    return [each for each in cluster.discovery if word in each.categories]


def kind_and_name(words: Sequence[str]) -> tuple[str, str]:
    parts = words[0].split("/", 1) if len(words) == 1 else words
    if len(parts) != 2 or not all(parts):
        raise click.UsageError("name one object, as KIND NAME or KIND/NAME")
    return parts[0], parts[1]


def kinds_and_names(words: Sequence[str]) -> list[tuple[str, str]]:
    """Reads `KIND[,KIND] NAME...` or `KIND/NAME...`. Empty if the words are neither."""
    first, *rest = words
    if "/" in first:
        pairs = [word.partition("/")[::2] for word in words]
    else:
        pairs = [(kind, name) for kind in first.split(",") for name in rest]
    return pairs if all(kind and name and "/" not in name for kind, name in pairs) else []


async def find_object(
    cluster: "Cluster", words: Sequence[str], namespace: str | None
) -> "tuple[Resource, Key]":
    """Reads `KIND NAME` or `KIND/NAME`. It does not ask whether the object exists."""
    kind, name = kind_and_name(words)
    resource = await find_kind(cluster, kind)
    namespace = namespace or cluster.client.transport.credentials.namespace
    return resource, (namespace if resource.namespaced else "", name)

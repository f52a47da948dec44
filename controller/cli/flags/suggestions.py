"""Shell completion from the cluster. After an error or a timeout, it offers nothing."""

import asyncio
import re

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.object_names import find_kind
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.resources import NAMESPACES

_TIMEOUT_SECONDS = 5.0
# The shell would put anything else on the command line unquoted.
_SAFE = re.compile(r"[\w.:@/-]+", re.ASCII)


def suggest(context: click.Context, parameter: click.Parameter, incomplete: str) -> list[str]:
    def flag(name: str) -> str | None:
        return context.params.get(name) or context.find_root().params.get(name)

    async def names(cluster: Cluster, kind: str) -> list[str]:
        resource = await find_kind(cluster, kind)
        namespace = flag("namespace") or cluster.client.transport.credentials.namespace
        return [
            each.name for each in (await cluster.client.list_meta(Query(resource, namespace)))[0]
        ]

    async def candidates(cluster: Cluster) -> list[str]:
        if parameter.name == "namespace":
            return [each.name for each in (await cluster.client.list_meta(Query(NAMESPACES)))[0]]
        if words := context.params.get("words"):
            return await names(cluster, words[0]) if len(words) == 1 and "/" not in words[0] else []
        if "/" in incomplete:
            kind = incomplete.partition("/")[0]
            return [f"{kind}/{each}" for each in await names(cluster, kind)]
        await cluster.discovery.refresh()
        return [str(each) for each in cluster.discovery if "delete" in each.verbs]

    try:
        with context.scope(cleanup=False):  # So that --as is found.
            found = with_cluster(
                flag("kubeconfig"),
                flag("context"),
                lambda cluster: asyncio.wait_for(candidates(cluster), _TIMEOUT_SECONDS),
            )
    except (click.ClickException, TimeoutError):
        return []
    return sorted(each for each in found if each.startswith(incomplete) and _SAFE.fullmatch(each))

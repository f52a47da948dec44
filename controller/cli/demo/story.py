"""Plays the demo. Each line that it prints about the cluster is something it has seen there."""

import asyncio
import os
import sys
import textwrap
import time
from collections.abc import Awaitable, Callable
from functools import partial

import click

from controller.api import names
from controller.api.record import Reason
from controller.cli.demo import namespace, scene
from controller.cli.demo.scene import Prop
from controller.cli.render.terminal import STRICT, console, failure
from controller.kube.client import Query
from controller.kube.cluster import Cluster
from controller.kube.objects import Meta, Resource
from controller.sandbox import Sandbox

_READING_SECONDS = 3.0
# Each wait takes a second or two, but far longer on a machine that is busy with something else.
_PATIENCE_SECONDS = 90.0
_LOOK_EVERY_SECONDS = 0.1


class Story:
    def __init__(self, sandbox: Sandbox, cluster: Cluster, pause: float | None) -> None:
        self._sandbox, self._cluster, self._client = sandbox, cluster, cluster.client
        self._screen = console()
        on_terminal = _READING_SECONDS if self._screen.is_terminal else 0.0
        self._pause = on_terminal if pause is None else pause
        self._parts = 0
        self._gone: list[Prop] = []

    async def play(self) -> None:
        await self._delete_a_namespace()
        await self._undo_an_accident()
        await self._tear_down_a_shop()

    async def _delete_a_namespace(self) -> None:
        await namespace.stage(self._cluster)
        await self._until("the operator to start", partial(namespace.start_operator, self._client))
        await self._part(
            "`kubectl delete namespace` would stop this operator before its Database has gone, "
            "and then hang. This needs no policy and no controller."
        )
        words = "delete", "namespace", namespace.NAME, "--yes"
        await self._run(*words, status=STRICT)
        operator = self._cluster.spawn(namespace.operate(self._client))
        try:
            await self._run(*words, "--allow", "breaks")
        finally:
            operator.cancel()

    async def _undo_an_accident(self) -> None:
        await namespace.stage_accident(self._cluster)
        await self._part("Someone deletes the wrong namespace, with kubectl. It can be undone.")
        await self._run("delete", "namespace", namespace.ACCIDENT, kubectl=True)
        await self._run("restore", "namespace", namespace.ACCIDENT, "--yes")

    async def _tear_down_a_shop(self) -> None:
        shop = "shop", scene.SHOP.key[1], "-n", scene.SHOP.key[0]
        await scene.stage(self._client)
        await self._until("the Shop to get its finalizer", self._is_guarded)
        for resource in {each.resource for each in (*scene.GOES, scene.ORDER)}:
            view = self._cluster.view(Query(resource))
            view.subscribe(partial(self._narrate, resource))
            await view.ready()

        await self._part("The garbage collector cannot reach what this Shop leaves. A policy can.")
        click.echo(textwrap.indent(scene.POLICY, "  "), nl=False)
        await self._part("See what deleting it would do.")
        await self._run("plan", *shop)

        await self._part("Delete it. An Order still uses it, so nothing else is touched.")
        await self._client.delete(scene.SHOPS, await self._meta(scene.SHOP))
        await self._held(Reason.IS_BEING_USED)
        await self._run("why", *shop)

        await self._part("The Order is fulfilled, and the first step starts.")
        await self._client.delete(scene.ORDERS, await self._meta(scene.ORDER))
        await self._held(Reason.WAITING_FOR_OBJECTS, after=scene.STOCK)
        await self._run("why", *shop)
        await self._meta(scene.ROLE)  # The second step must not have started.

        await self._part("The backup ends and drops its finalizer. The rest follows, in order.")
        done = {"metadata": {"finalizers": None}}
        await self._client.merge_patch(scene.DATABASES, await self._meta(scene.SALES), done)
        await self._until("the teardown to finish", self._is_over)

        await self._part("What was marked to keep, or belongs to another Shop, is still there.")
        for prop in scene.STAYS:
            if (await self._meta(prop)).terminating:
                raise failure(f"the demo has failed: {prop} is being deleted, and should stay")
            self._screen.print(f"  {'stays':<12}{prop}", style="green")

    async def _part(self, title: str) -> None:
        await asyncio.sleep(self._pause if self._parts else 0)
        self._parts += 1
        self._screen.print(f"\n{self._parts}. {title}\n", style="bold")

    async def _run(self, *words: str, status: int = 0, kubectl: bool = False) -> None:
        plane, name = self._sandbox.plane, "kubectl" if kubectl else "teardown"
        program = [str(plane.binaries.kubectl)] if kubectl else [sys.executable, "-m", "controller"]
        self._screen.print(f"$ {name} {' '.join(words)}", style="cyan")
        environment = os.environ | {
            "KUBECONFIG": str(plane.kubeconfig),
            "XDG_STATE_HOME": str(plane.directory),
            "KUBECACHEDIR": str(plane.directory / "kubectl"),
            "XDG_CONFIG_HOME": str(plane.directory / "config"),
        }
        process = await asyncio.create_subprocess_exec(*program, *words, env=environment)
        try:
            if await process.wait() != status:
                raise failure(f"the demo has failed: `{name} {words[0]}` did not succeed")
        finally:
            if process.returncode is None:
                process.kill()
                await process.wait()

    def _narrate(self, resource: Resource, old: Meta | None, new: Meta | None) -> None:
        if old and not new:
            self._gone.append(Prop(resource, old.key))
            self._screen.print(f"  {'gone':<12}{self._gone[-1]}", style="red")
        elif old and new and new.terminating and not old.terminating:
            self._screen.print(f"  {'terminating':<12}{Prop(resource, new.key)}", style="yellow")

    async def _meta(self, prop: Prop) -> Meta:
        if not (meta := await self._client.get_meta(prop.resource, *prop.key)):
            raise failure(f"the demo has failed: {prop} is gone, and should not be")
        return meta

    async def _is_guarded(self) -> bool:
        return bool((await self._meta(scene.SHOP)).finalizers)

    async def _is_over(self) -> bool:
        return set(scene.GOES) <= set(self._gone)

    async def _held(self, reason: Reason, after: Prop | None = None) -> None:
        async def recorded() -> bool:
            records = await self._client.list_documents(Query(names.RECORDS))
            return (not after or after in self._gone) and any(
                each["status"]["reason"] == reason
                and (not after or any(s["remaining"] == 1 for s in each["status"]["steps"]))
                for each in records
            )

        await self._until(f"the Shop to be held with {reason}", recorded)
        click.echo()

    async def _until(self, what: str, happened: Callable[[], Awaitable[bool]]) -> None:
        deadline = time.monotonic() + _PATIENCE_SECONDS
        while not await happened():
            self._sandbox.plane.check()
            if time.monotonic() > deadline:
                raise failure(f"the demo has failed: waited {_PATIENCE_SECONDS:.0f} s for {what}")
            await asyncio.sleep(_LOOK_EVERY_SECONDS)

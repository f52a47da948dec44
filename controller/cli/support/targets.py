"""The forms in which `plan`, `delete` and `protect` are told which objects are meant."""

import functools
from collections.abc import Callable
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import click

from controller.cli.support import input_files
from controller.cli.support.connection import find_kind, kinds_and_names
from controller.cli.support.options import namespace_option, target_argument
from controller.cli.support.terminal import failure

if TYPE_CHECKING:
    from controller.engine.reader import GraphReader
    from controller.kube.cluster import Cluster
    from controller.kube.objects import Key, Resource
    from controller.ops.plan.targets.manifests import Manifest
    from controller.ops.plan.targets.object_set import ObjectSet
    from controller.policy.selector import Selector

_FORMS = "KIND NAME, KIND/NAME, KIND -l SELECTOR, -f FILE or --helm RELEASE"


def _selector(_: click.Context, __: click.Parameter, text: str | None) -> "Selector | None":
    if text is None:
        return None
    from controller.policy.selector import Selector

    try:
        selector = Selector.parse(text)
    except ValueError as error:
        raise click.BadParameter(str(error)) from None
    # An unset shell variable must not mean every object.
    if not selector.requirements:
        raise click.BadParameter("the selector is empty")
    return selector


_OPTIONS = (
    target_argument,
    click.option(
        "-l", "--selector", callback=_selector, metavar="SELECTOR", help="Select by labels."
    ),
    click.option("-A", "--all-namespaces", is_flag=True, help="With -l, look in every namespace."),
    namespace_option,
    input_files.file_options(required=False),
    click.option("--helm", "release", metavar="RELEASE", help="The objects of a Helm release."),
    click.option("--with-crds", is_flag=True, help="With --helm, add its CRDs and their objects."),
    click.option("--no-hooks", is_flag=True, help="With --helm, skip its delete hooks."),
    click.option(
        "--trust-hooks", is_flag=True, help="With --helm, allow hooks outside its namespace."
    ),
)


@dataclass
class Targets:
    """Call `check` before connecting, and then `resolve`."""

    words: tuple[str, ...]
    selector: "Selector | None"
    all_namespaces: bool
    namespace: str | None
    files: tuple[str, ...]
    recursive: bool
    release: str | None
    with_crds: bool
    no_hooks: bool
    trust_hooks: bool
    _manifests: "list[Manifest]" = field(default_factory=list, init=False)

    @property
    def is_empty(self) -> bool:
        return not (self.words or self.selector or self.files) and self.release is None

    def take_policy_files(self) -> tuple[str, ...]:
        """For `plan`, to which -f beside a kind or a release means policies."""
        if not (self.words or self.release):
            return ()
        files, self.files = self.files, ()
        return files

    def check(self) -> None:
        """Refuses flags that contradict each other, and reads the manifests."""
        if self.release is None and (self.with_crds or self.no_hooks or self.trust_hooks):
            raise click.UsageError("--with-crds, --no-hooks and --trust-hooks need --helm RELEASE")
        if self.release is not None and (self.words or self.files or self.selector):
            raise click.UsageError("--helm cannot be combined with a kind, -f or -l")
        if not (self.words or self.files or self.release):
            raise click.UsageError(f"say which objects are meant, as {_FORMS}")
        if self.words and self.files:
            raise click.UsageError("give a kind or -f, not both")
        if self.all_namespaces and not (self.words and self.selector):
            raise click.UsageError("--all-namespaces needs KIND -l SELECTOR")
        if self.words and self.selector and (self.words[1:] or "/" in self.words[0]):
            raise click.UsageError("give names or a selector, not both")
        if self.files:
            self._manifests = self._read_manifests()

    async def resolve(self, reader: "GraphReader") -> "ObjectSet":
        """Reads the live objects. Raises `KubeError`."""
        from controller.ops.plan.targets import resolving
        from controller.ops.plan.targets.manifests import ManifestError

        cluster = reader.cluster
        namespace = self.namespace or cluster.client.transport.credentials.namespace
        if self.release:
            from controller.ops.helm import resolve_release

            return await resolve_release(
                reader,
                namespace,
                self.release,
                with_crds=self.with_crds,
                run_hooks=not self.no_hooks,
                trust_hooks=self.trust_hooks,
            )
        if self.files:
            try:
                source = input_files.described(self.files)
                return await resolving.by_manifests(reader, self._manifests, source, self.namespace)
            except ManifestError as error:
                raise failure(error) from None
        if self.selector:
            kinds = dict.fromkeys([await find_kind(cluster, k) for k in self.words[0].split(",")])
            place = "" if self.all_namespaces else namespace
            return await resolving.by_selector(reader, list(kinds), self.selector, place)
        return await resolving.by_name(reader, await self.named(cluster))

    async def named(self, cluster: "Cluster") -> "list[tuple[Resource, Key]]":
        """The objects that were given by name, whether or not they exist."""
        namespace = self.namespace or cluster.client.transport.credentials.namespace
        wanted: list[tuple[Resource, Key]] = []
        for kind, name in self._names() if self.words and not self.selector else ():
            resource = await find_kind(cluster, kind)
            wanted.append((resource, (namespace if resource.namespaced else "", name)))
        return wanted

    def _names(self) -> list[tuple[str, str]]:
        if not (pairs := kinds_and_names(self.words)):
            raise click.UsageError(f"say which objects are meant, as {_FORMS}")
        return pairs

    def _read_manifests(self) -> "list[Manifest]":
        from controller.ops.plan.targets import manifests

        found = []
        for name, content in input_files.read(self.files, recursive=self.recursive):
            if isinstance(content, OSError):
                hint = "; download it first" if "://" in name else ""
                raise failure(f"{name}: cannot read it: {content.strerror}{hint}")
            try:
                found += manifests.read(name, content)
            except manifests.ManifestError as error:
                raise failure(error) from None
        if not found:
            raise failure(f"there is no object in {input_files.described(self.files)}")
        return [each for each in found if not self.selector or self.selector.matches(each.labels)]


def target_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes them to the command as one argument, `targets`."""

    @functools.wraps(command)
    def with_targets(**flags: Any) -> None:
        own = {each.name: flags.pop(each.name) for each in fields(Targets) if each.init}
        command(targets=Targets(**own), **flags)

    decorated: Callable[..., None] = with_targets
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated

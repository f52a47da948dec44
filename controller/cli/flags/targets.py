"""The forms in which `plan`, `delete` and `protect` are told which objects are meant."""

import functools
from collections.abc import Callable, Collection
from dataclasses import dataclass, field, fields
from typing import TYPE_CHECKING, Any

import click

from controller.cli.flags import input_files
from controller.cli.flags.helm_options import HelmFlags, helm_options
from controller.cli.flags.object_names import category, find_kind, kinds_and_names
from controller.cli.flags.options import namespace_option, refuse_empty_namespace, target_argument
from controller.cli.render.terminal import failure, warn

if TYPE_CHECKING:
    from controller.engine.reader import GraphReader
    from controller.graph.cascade import Propagation
    from controller.kube.cluster import Cluster
    from controller.kube.item import Item
    from controller.kube.objects import Key, ObjectRef, Resource
    from controller.ops.plan.targets.manifests import Manifest
    from controller.ops.plan.targets.object_set import ObjectSet
    from controller.policy.selector import Selector

_FORMS = "KIND NAME, KIND/NAME, KIND -l SELECTOR, KIND --all, -f FILE, -k DIR or --helm RELEASE"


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


def _not_empty(_: click.Context, __: click.Parameter, text: str | None) -> str | None:
    if text is not None and not text.strip(" ,"):
        raise click.BadParameter("it is empty")
    return text


_OPTIONS = (
    target_argument,
    click.option(
        "-l", "--selector", callback=_selector, metavar="SELECTOR", help="Select by labels."
    ),
    click.option(
        "--field-selector", callback=_not_empty, metavar="SELECTOR", help="Select by fields."
    ),
    click.option("--all", "all_objects", is_flag=True, help="Select every object of the kinds."),
    click.option("-A", "--all-namespaces", is_flag=True, help="Select in every namespace."),
    namespace_option,
    input_files.file_options(required=False),
    click.option(
        "-k",
        "--kustomize",
        callback=_not_empty,
        metavar="DIR",
        help="The objects that `kubectl kustomize` makes of a directory.",
    ),
    click.option(
        "--ignore-not-found/--no-ignore-not-found",
        default=None,
        help="Whether a missing object is fine. By default, one of the names must exist.",
    ),
    helm_options,
)


@dataclass
class Targets:
    """Call `check` before connecting, and then `resolve`."""

    words: tuple[str, ...]
    selector: "Selector | None"
    field_selector: str | None
    all_objects: bool
    all_namespaces: bool
    namespace: str | None
    files: tuple[str, ...]
    recursive: bool
    kustomize: str | None
    ignore_not_found: bool | None
    release: str | None
    helm: HelmFlags
    propagation: "Propagation | None" = field(default=None, init=False)
    grace_seconds: int | None = field(default=None, init=False)
    matched: "list[Item]" = field(default_factory=list, init=False)
    """What `resolve` has found, in kubectl's order. It may have more than the members."""
    _manifests: "list[Manifest]" = field(default_factory=list, init=False)

    @property
    def is_empty(self) -> bool:
        return not (self.words or self._selects or self._has_manifests) and self.release is None

    @property
    def _selects(self) -> bool:
        return bool(self.selector or self.field_selector or self.all_objects)

    @property
    def _has_manifests(self) -> bool:
        return bool(self.files or self.kustomize)

    def take_policy_files(self) -> tuple[str, ...]:
        """For `plan`, to which -f beside a kind or a release means policies."""
        if not (self.words or self.release):
            return ()
        files, self.files = self.files, ()
        return files

    def check(self) -> None:
        """Refuses flags that contradict each other, and reads the manifests."""
        self.helm.check(self.release, self.words)
        if self.release is not None and (
            self._has_manifests or self._selects or self.all_namespaces
        ):
            raise click.UsageError("--helm cannot be combined with -f, -k, -l, -A or --all")
        if not (self.words or self._has_manifests or self.release):
            raise click.UsageError(f"say which objects are meant, as {_FORMS}")
        if self.words and self._has_manifests:
            raise click.UsageError(f"give a kind or {'-f' if self.files else '-k'}, not both")
        if self.kustomize and (self.files or self.recursive):
            raise click.UsageError("-k cannot be combined with -f or -R")
        if self.all_objects and (self.selector or self.field_selector):
            raise click.UsageError("give --all or a selector, not both")
        if self.field_selector and not self.words:
            raise click.UsageError("--field-selector needs a kind; of manifests, select with -l")
        if self.words and self._selects and (self.words[1:] or "/" in self.words[0]):
            other = "--all" if self.all_objects else "a selector"
            raise click.UsageError(f"give names or {other}, not both")
        if self.all_objects:
            refuse_empty_namespace(self.namespace)
        if self._has_manifests:
            self._manifests = self._read_manifests()

    async def resolve(self, reader: "GraphReader") -> "ObjectSet":
        """Reads the live objects. Raises `KubeError`."""
        from controller.ops.plan.targets import resolving

        target = await self._find(reader)
        target.propagation, target.grace_seconds = self.propagation, self.grace_seconds
        self.matched = list(target.members)
        if self.words and self._selects:
            words = self.words[0].split(",")
            if self.all_objects or any(category(reader.cluster, word) for word in words):
                resolving.leave_out_what_comes_back(target)
        return target

    def fail_if_absent(self, absent: "Collection[ObjectRef]") -> None:
        """For --ignore-not-found=false. As in Helm, the objects of a release may be missing."""
        from controller.policy.outcome import listing

        if absent and self.ignore_not_found is False and not self.release:
            raise failure(f"not found: {listing(sorted(absent))}")

    async def _find(self, reader: "GraphReader") -> "ObjectSet":
        from controller.ops.plan.targets import resolving
        from controller.policy.selector import Selector

        cluster = reader.cluster
        namespace = self.namespace or cluster.client.transport.credentials.namespace
        if self.release:
            missing_ok = bool(self.ignore_not_found)
            return await self.helm.resolve(
                reader, namespace, self.release, ignore_not_found=missing_ok
            )
        if self._has_manifests:
            from controller.ops.plan.targets import manifests

            try:
                return await manifests.resolve(
                    reader,
                    self._manifests,
                    self._source(),
                    self.namespace,
                    all_namespaces=self.all_namespaces,
                )
            except manifests.ManifestError as error:
                raise failure(error) from None
        if self._selects:
            return await resolving.by_selector(
                reader,
                await self._selected_kinds(cluster),
                self.selector or Selector.parse(""),
                "" if self.all_namespaces else namespace,
                self.field_selector or "",
            )
        wanted = await self.named(cluster)
        return await resolving.by_name(reader, wanted, missing_ok=bool(self.ignore_not_found))

    async def named(self, cluster: "Cluster") -> "list[tuple[Resource, Key]]":
        """The objects that were given by name, whether or not they exist."""
        namespace = self.namespace or cluster.client.transport.credentials.namespace
        wanted: list[tuple[Resource, Key]] = []
        for kind, name in self._names() if self.words and not self._selects else ():
            for resource in category(cluster, self.words[0]) or [await find_kind(cluster, kind)]:
                if resource.namespaced and self.all_namespaces:
                    raise click.UsageError("--all-namespaces needs a selector or --all, not a name")
                wanted.append((resource, (namespace if resource.namespaced else "", name)))
        return wanted

    async def _selected_kinds(self, cluster: "Cluster") -> "list[Resource]":
        """Whoever passes --all with -n means that namespace, and not the whole cluster."""
        is_confined = self.all_objects and self.namespace and not self.all_namespaces
        kinds = {}
        for word in self.words[0].split(","):
            members = category(cluster, word)
            for each in members or [await find_kind(cluster, word)]:
                if each.namespaced or not is_confined:
                    kinds[each.group_kind] = each
                elif members:
                    warn(f"{each} are left out, because they are in no namespace.")
                else:
                    raise click.UsageError(
                        f"{each} are in no namespace, so --all would select every one in the "
                        "cluster; name the one that you mean, or leave out --namespace"
                    )
        return list(kinds.values())

    def _names(self) -> list[tuple[str, str]]:
        if not (pairs := kinds_and_names(self.words)):
            raise click.UsageError(f"say which objects are meant, as {_FORMS}")
        return pairs

    def _source(self) -> str:
        return input_files.described([self.kustomize] if self.kustomize else self.files)

    def _read_manifests(self) -> "list[Manifest]":
        from controller.ops.plan.targets import manifests

        contents = input_files.read(self.files, recursive=self.recursive)
        if self.kustomize:
            contents = iter([(self._source(), input_files.kustomized(self.kustomize))])
        files = []
        for name, content in contents:
            if isinstance(content, OSError):
                raise failure(f"{name}: cannot read it: {content.strerror}")
            try:
                files.append(manifests.read(name, content))
            except manifests.ManifestError as error:
                raise failure(error) from None
        found = [each for file in files for each in file.manifests]
        is_from_scan = any(file.is_scan_report for file in files)
        if is_from_scan and self.selector:
            raise click.UsageError("findings have no labels for -l; use scan --cause or --proven")
        if not (found or is_from_scan or self.ignore_not_found):
            raise failure(f"there is no object in {self._source()}")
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

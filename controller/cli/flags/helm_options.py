"""The flags and variables of `helm uninstall`. With --helm, each works as it does there, or is
refused with the reason. Without --helm, the variables mean nothing."""

import functools
import os
from collections.abc import Callable
from dataclasses import dataclass, fields
from typing import TYPE_CHECKING, Any

import click

from controller.cli.flags.kubectl_flags import refused_option
from controller.cli.flags.kubectl_syntax import TRUE
from controller.cli.flags.namespaces import namespace_name
from controller.cli.flags.typed_flags import is_typed, refuse_if_typed

if TYPE_CHECKING:
    from controller.engine.reader import GraphReader
    from controller.ops.plan.targets.object_set import ObjectSet

# The key in `click.Context.meta` for the variables that have taken effect, by their flags.
_USED = "teardown.helm_variables"
# Helm's flag, its variable, and kubectl's flag of the same meaning.
_CONNECTION = (
    ("--kube-context", "HELM_KUBECONTEXT", "--context"),
    ("--kube-apiserver", "HELM_KUBEAPISERVER", "--server"),
    ("--kube-token", "HELM_KUBETOKEN", "--token"),
    ("--kube-as-user", "HELM_KUBEASUSER", "--as"),
    ("--kube-as-group", "HELM_KUBEASGROUPS", "--as-group"),
    ("--kube-ca-file", "HELM_KUBECAFILE", "--certificate-authority"),
    ("--kube-tls-server-name", "HELM_KUBETLS_SERVER_NAME", "--tls-server-name"),
    (
        "--kube-insecure-skip-tls-verify",
        "HELM_KUBEINSECURE_SKIP_TLS_VERIFY",
        "--insecure-skip-tls-verify",
    ),
)
_DRIVERS = {"secret": "Secret", "configmap": "ConfigMap"}
_FOR_A_DELETION = "--purge", "--keep-history", "--description", "--no-hooks", "--trust-hooks"
_WAITS = {"--wait=watcher": "--wait", "--wait=legacy": "--wait", "--wait=hookOnly": "--wait=false"}
_ONE_AT_A_TIME = "it takes one release, so that each has a plan; run the command for each"
_NO_CHARTS = "no chart is read; leave it out"
_NO_RATE = "the command sends as fast as the server's flow control lets it; leave it out"
_NO_COLOR = "colour is used only on a terminal, and NO_COLOR turns it off"
_REFUSED_WITH_VALUE = {
    "--burst-limit": _NO_RATE,
    "--qps": _NO_RATE,
    "--color": _NO_COLOR,
    "--colour": _NO_COLOR,
    "--content-cache": _NO_CHARTS,
    "--registry-config": _NO_CHARTS,
    "--repository-cache": _NO_CHARTS,
    "--repository-config": _NO_CHARTS,
}
# They change how Helm uninstalls, but not what. A shell may have them set for good.
_WITHOUT_EFFECT = ("HELM_BURST_LIMIT", "HELM_COLOR", "HELM_DEBUG", "HELM_QPS")


def in_kubectl_spelling(words: list[str]) -> list[str]:
    """In Helm, --cascade takes the next word, and --wait may name a way of waiting."""
    if not any(word.partition("=")[0] == "--helm" for word in words):
        return words
    result: list[str] = []
    for word in words:
        if result[-1:] == ["--cascade"] and not word.startswith("-"):
            result[-1] += f"={word}"
        else:
            result.append(_WAITS.get(word, word))
    return result


def _name_of(context: click.Context, flag: str) -> str:
    return next(each.name or "" for each in context.command.params if flag in each.opts)


def _set_default(context: click.Context, name: str, value: object) -> None:
    context.default_map = {**(context.default_map or {}), name: value}


def _release(context: click.Context, _: click.Parameter, names: tuple[str, ...]) -> str | None:
    """It runs before kubectl's flags are read, and makes Helm's variables their defaults."""
    if names[1:]:
        raise click.BadParameter(_ONE_AT_A_TIME)
    for _flag, variable, flag in (("", "HELM_NAMESPACE", "--namespace"), *_CONNECTION):
        name, text = _name_of(context, flag), os.environ.get(variable)
        if names and text and name not in (context.default_map or {}):
            value: object = text
            if flag == "--as-group":
                value = tuple(filter(None, text.strip(", ").split(",")))
            elif flag == "--insecure-skip-tls-verify":
                value = text in TRUE
            if not is_typed(flag, context):
                _set_default(context, name, value)
                context.meta.setdefault(_USED, {})[flag] = variable
    return names[0] if names else None


def _connection_option(flag: str, meaning: str) -> Callable[[Any], Any]:
    def stand_in(context: click.Context, _: click.Parameter, value: object) -> None:
        if is_typed(flag, context):
            _set_default(context, _name_of(context, meaning), value)
            context.meta.get(_USED, {}).pop(meaning, None)

    is_switch = meaning == "--insecure-skip-tls-verify"
    return click.option(
        f"{flag}/--no{flag[1:]}" if is_switch else flag,
        multiple=meaning == "--as-group",
        callback=stand_in,
        is_eager=True,
        expose_value=False,
        hidden=True,
    )


_OPTIONS: tuple[Callable[[Any], Any], ...] = (
    click.option(
        "--helm",
        "release",
        metavar="RELEASE",
        multiple=True,
        is_eager=True,
        callback=_release,
        help="The objects of a Helm release. Helm's variables and --kube-* flags then work.",
    ),
    click.option("--with-crds", is_flag=True, help="With --helm, add its CRDs and their objects."),
    click.option(
        "--purge", is_flag=True, help="With --helm, add its claims, hooks' objects and Namespace."
    ),
    click.option("--keep-history", is_flag=True, help="With --helm, keep its records."),
    click.option("--description", hidden=True),
    click.option("--no-hooks", is_flag=True, help="With --helm, skip its delete hooks."),
    click.option(
        "--trust-hooks", is_flag=True, help="With --helm, allow hooks outside its namespace."
    ),
    click.option(
        "--storage-namespace",
        metavar="NAMESPACE",
        callback=namespace_name,
        help="With --helm, where its records are, if Flux keeps them elsewhere.",
    ),
    *(_connection_option(flag, meaning) for flag, _, meaning in _CONNECTION),
    *(refused_option(flag, reason=why) for flag, why in _REFUSED_WITH_VALUE.items()),
    refused_option("--debug", reason="--full shows all that the command does", is_flag=True),
)


@dataclass
class HelmFlags:
    with_crds: bool
    purge: bool
    keep_history: bool
    description: str | None
    no_hooks: bool
    trust_hooks: bool
    storage_namespace: str | None

    def check(self, release: str | None, words: tuple[str, ...]) -> None:
        """Refuses what would otherwise be ignored."""
        context = click.get_current_context()
        if release is None:
            own = (f"--{each.name.replace('_', '-')}" for each in fields(self))
            refuse_if_typed(*own, *(each[0] for each in _CONNECTION), reason="needs --helm RELEASE")
            return
        for flag, _, meaning in _CONNECTION:
            if is_typed(flag) and is_typed(meaning):
                raise click.UsageError(f"give {flag} or {meaning}, not both")
        if words:
            raise click.UsageError(f"--helm cannot be combined with a kind, and {_ONE_AT_A_TIME}")
        if context.command.name not in ("plan", "delete"):
            refuse_if_typed(*_FOR_A_DELETION, reason="is about a deletion; leave it out")
        if self.purge and context.params.get("cascade") == "Orphan":
            raise click.UsageError("--purge deletes what --cascade=orphan keeps; give one of them")
        _driver()

    async def resolve(
        self, reader: "GraphReader", namespace: str, release: str, *, ignore_not_found: bool
    ) -> "ObjectSet":
        from controller.graph.relations.helm import ReleaseName
        from controller.ops.helm import storage
        from controller.ops.helm.uninstall import UninstallOptions, resolve_release

        options = UninstallOptions(
            **{each.name: value for each in fields(self) if (value := getattr(self, each.name))},
            ignore_not_found=ignore_not_found,
            drivers=[each for each in storage.DRIVERS if _driver() in (None, each.kind)],
        )
        target = await resolve_release(reader, ReleaseName(namespace, release), options)
        variables = click.get_current_context().meta.get(_USED, {}).items()
        if used := [variable for flag, variable in variables if not is_typed(flag)]:
            target.notes.append(f"As in Helm, these variables apply: {', '.join(used)}.")
        if unused := [each for each in _WITHOUT_EFFECT if os.environ.get(each)]:
            target.notes.append(f"These variables have no effect here: {', '.join(unused)}.")
        if self.description and not self.keep_history:
            target.notes.append("Without --keep-history, no record is left for --description.")
        return target


def _driver() -> str | None:
    """The kind that HELM_DRIVER has the records stored in, if it is set."""
    if not (driver := os.environ.get("HELM_DRIVER")):
        return None
    if kind := _DRIVERS.get(driver.removesuffix("s")):
        return kind
    raise click.UsageError(
        f"HELM_DRIVER is {driver!r}, but only records in the cluster can be read, of the drivers "
        "secret and configmap. Use `helm uninstall`, or `helm get manifest RELEASE | teardown "
        "delete -f -` before it"
    )


def helm_options(command: Callable[..., None]) -> Callable[..., None]:
    """Adds the flags, and passes them to the command as `release` and `helm`."""

    @functools.wraps(command)
    def with_helm(**flags: Any) -> None:
        own = {each.name: flags.pop(each.name) for each in fields(HelmFlags)}
        command(helm=HelmFlags(**own), **flags)

    decorated: Callable[..., None] = with_helm
    for option in reversed(_OPTIONS):
        decorated = option(decorated)
    return decorated

"""`teardown manifests`: the objects of `kubectl apply -k manifests`, with no checkout needed."""

import re
from typing import Any

import click

from controller.cli.flags.namespaces import namespace_name
from controller.cli.flags.trash_options import parse_trash, trash_options
from controller.cli.flags.typed_flags import refuse_if_typed
from controller.engine.install_files import manifests_dir

DEFAULT_NAMESPACE = "kube-teardown"
_NAMESPACE_GUARD = "ValidatingAdmissionPolicy", "kube-teardown-keep-namespace"
_VOLUMES_ROLE = "kube-teardown:trash-volumes"
_FOR_THE_TRASH = "--trash", "--trash-size", "--trash-volumes"
_IMAGE = re.compile(r"[A-Za-z0-9\[][-\w.:/@\[\]]{0,511}", re.ASCII)


@click.command("manifests")
@click.option("--crds", is_flag=True, help="Print the CustomResourceDefinitions alone.")
@click.option("--image", metavar="IMAGE", help="The image that you built and pushed.")
@click.option(
    "-n",
    "--namespace",
    metavar="NAMESPACE",
    default=DEFAULT_NAMESPACE,
    show_default=True,
    callback=namespace_name,
    help="The namespace that the controller runs in.",
)
@click.option(
    "--create-namespace/--no-create-namespace",
    default=True,
    help="Leave the Namespace out if it holds other things too.",
)
@trash_options
def command(
    crds: bool,
    image: str | None,
    namespace: str,
    create_namespace: bool,
    trash: str | None,
    trash_size: str | None,
    trash_volumes: bool,
) -> None:
    """Print the install YAML.

    \b
    Examples:
      teardown manifests --image registry.example.com/kube-teardown:1 | kubectl apply -f -
      teardown manifests --crds | kubectl apply -f -
    """
    import yaml

    from controller.engine.crds import definitions

    if crds:
        refuse_if_typed(*_FOR_THE_TRASH, reason="is about the controller; leave out --crds")
    if image is not None and not _IMAGE.fullmatch(image):
        cause = f"{image!r} is not an image: write it like registry.example.com/kube-teardown:1"
        raise click.BadParameter(cause, param_hint="--image")

    def read(name: str) -> list[Any]:
        if name == "crds.yaml":
            return definitions()
        return list(yaml.safe_load_all((manifests_dir() / name).read_text()))

    files = ["crds.yaml"] if crds else read("kustomization.yaml")[0]["resources"]
    flags = []
    left_out = set() if trash_volumes else {_VOLUMES_ROLE}
    if parse_trash(trash, trash_size, trash_volumes):
        files.append("trash.yaml")
        flags = [f"--snapshot-namespace={namespace}", f"--trash={trash}"]
        flags += [f"--trash-size={trash_size}"] if trash_size else []
        flags += ["--trash-volumes"] if trash_volumes else []
    documents = [
        _customized(document, namespace, image, flags)
        for name in files
        for document in read(name)
        if create_namespace or document["kind"] != "Namespace"
        if document["metadata"]["name"] not in left_out
    ]
    click.echo(yaml.safe_dump_all(documents, sort_keys=False), nl=False)


def _customized(
    document: dict[str, Any], namespace: str, image: str | None, flags: list[str]
) -> dict[str, Any]:
    """Moves an object of the install to `namespace`, and completes the Deployment."""
    metadata = document["metadata"]
    for reference in (metadata, *document.get("subjects", ())):
        if "namespace" in reference:
            reference["namespace"] = namespace
    if document["kind"] == "Namespace" and namespace != DEFAULT_NAMESPACE:
        metadata["name"] = namespace
        # It may exist already, with Pods that the restricted profile would refuse.
        del metadata["labels"]["pod-security.kubernetes.io/enforce"]
    if (document["kind"], metadata["name"]) == _NAMESPACE_GUARD:
        document["spec"]["matchConstraints"]["resourceRules"][0]["resourceNames"] = [namespace]
    if document["kind"] == "Deployment":
        container = document["spec"]["template"]["spec"]["containers"][0]
        container["image"] = image or container["image"]
        container["args"] += flags
    return document

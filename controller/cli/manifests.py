"""`teardown manifests`: the YAML that installs the controller."""

import click


@click.command("manifests")
@click.option("--crds", is_flag=True, help="Print the CustomResourceDefinitions alone.")
def command(crds: bool) -> None:
    """Print the install YAML."""
    import yaml

    from controller.policy.crds import definitions

    click.echo(yaml.safe_dump_all(definitions(), sort_keys=False), nl=False)

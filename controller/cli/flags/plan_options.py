"""The flags that `plan` and `delete` share, beyond their targets."""

import click


def _harms(_: click.Context, __: click.Parameter, values: tuple[str, ...]) -> frozenset[str]:
    from controller.ops.plan.harms import HARMS

    names = {name.strip() for value in values for name in value.split(",")}
    for name in sorted(names - {*HARMS, "all"}):
        raise click.BadParameter(f"{name!r} is not one of {', '.join(HARMS)} or all")
    return frozenset(HARMS if "all" in names else names)


allow_option = click.option(
    "--allow",
    "allowed",
    metavar="HARM",
    multiple=True,
    callback=_harms,
    help="Accept a harm, which --yes does not: data-loss, breaks, others or all. Repeat it, or "
    "use commas.",
)
keep_volumes_option = click.option(
    "--keep-volumes", is_flag=True, help="First set each volume and volume snapshot to Retain."
)
order_option = click.option(
    "--order/--no-order",
    "ordered",
    default=True,
    help="Empty a Namespace or CRD in order before deleting it. Default: yes.",
)
strict_option = click.option(
    "--strict",
    is_flag=True,
    help="Exit with 4 on a hold, a refusal, or a harm that --allow does not name.",
)
full_option = click.option(
    "--full",
    is_flag=True,
    help="Show every object and warning. By default a long list is shortened.",
)

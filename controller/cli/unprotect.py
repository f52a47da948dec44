"""`teardown unprotect`: lifts the locks of `teardown protect`."""

from typing import TYPE_CHECKING

import click

from controller.cli.flags.connection import with_cluster
from controller.cli.flags.options import cluster_options, dry_run_option
from controller.cli.flags.targets import Targets, target_options
from controller.cli.render.terminal import failure, say, warn

if TYPE_CHECKING:
    from controller.kube.cluster import Cluster


@click.command("unprotect")
@target_options
@dry_run_option
@cluster_options
def command(targets: Targets, dry_run: bool, kubeconfig: str | None, context: str | None) -> None:
    """Allow the deletion of protected objects again.

    It also frees each object's Namespace, CRD and owners, unless another protected object needs
    them. To free those of an object that no longer exists, name that object.

    \b
    Examples:
      teardown unprotect pvc data -n shop
      teardown unprotect pvc -l teardown.dev/protected -n shop --dry-run
    """
    from controller.engine.reader import GraphReader
    from controller.graph.locks import Lock, is_protected, why_locked
    from controller.ops.phrases import unlock_command
    from controller.ops.protect import locking

    targets.check()
    unprotected = "would no longer be protected" if dry_run else "is no longer protected"
    no_longer_holds = "would no longer hold" if dry_run else "no longer holds"
    is_still = "would still be" if dry_run else "is still"

    async def unprotect(cluster: "Cluster") -> None:
        reader = await GraphReader.open(cluster)
        if named := await targets.named(cluster):
            items = await reader.find(named)
            present = {(item.resource, item.meta.key) for item in items}
            gone = [each for each in named if each not in present]
            absent = {resource.ref(*key) for resource, key in gone}
        else:
            target = await targets.resolve(reader)
            items = [*targets.matched, *(each.item for each in target.kept)]
            gone, absent = [], target.absent
        of_gone = [Lock(str(resource), *key) for resource, key in gone]
        lifted = await locking.unprotect(cluster, items, of_gone, dry_run=dry_run)
        if not (items or lifted.freed or lifted.still_needed or targets.ignore_not_found):
            raise failure("there is no such object, so nothing was unprotected")
        for resource, key in gone:
            say(f"{resource.ref(*key)} does not exist.")
        holders = {each.ref for each in (*lifted.freed, *lifted.still_needed)}
        for item in items:
            if is_protected(item.meta):
                say(f"{item.ref} {unprotected}.", bold=True)
            elif item.ref not in holders:
                say(f"{item.ref} was not protected.")
        for holder in lifted.freed:
            say(f"{holder.ref} {no_longer_holds} a protected object.")
        for ref in lifted.unread:
            warn(
                f"{ref} could not be read, so its deletion may still be refused; ask someone who "
                "may patch it to run this command."
            )
        never_protected = {item.ref for item in items if not is_protected(item.meta)}
        for holder in sorted(lifted.still_needed, key=lambda each: each.ref in never_protected):
            state = f"{holder.ref} {is_still} {why_locked(holder.meta, holder.ref.group_kind)}"
            if named and holder.ref in never_protected:
                raise failure(f"{state}; to lift that, run {unlock_command(holder)}")
            say(f"{state}.")
        targets.fail_if_absent(absent)

    with_cluster(kubeconfig, context, unprotect)

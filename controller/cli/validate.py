"""`teardown validate`: checks policy files, with no cluster."""

import click

from controller.cli.flags import input_files, policy_files
from controller.cli.render.terminal import dump, output_option, plain


@click.command("validate")
@input_files.file_options(required=True)
@output_option
def command(files: tuple[str, ...], recursive: bool, output: str | None) -> None:
    """Check policies and trackers, with no cluster.

    Reports the file, line and field of each fault, and fails if there is one. Documents of other
    kinds are passed over.

    \b
    Examples:
      teardown validate -f policy.yaml
      teardown validate -R -f deploy/
      kubectl get teardownpolicies -o yaml | teardown validate -f -
    """
    from controller.engine.actions import ACTIONS
    from controller.policy.policy import Policy

    contents = policy_files.read(files, recursive=recursive)
    contents.warn_of_namesakes()
    if output:
        objects = [
            {"file": each.file, "line": each.line, "kind": each.kind, "name": each.value.name}
            for each in contents.entries
        ]
        findings = [each._asdict() for each in contents.findings]
        dump({"valid": not contents.errors, "objects": objects, "findings": findings}, output)
        raise SystemExit(1 if contents.errors else 0)
    faulty = {each.file for each in contents.errors}
    for each in contents.entries:
        if each.file in faulty:
            continue
        click.echo(plain(f"{each.kind} {each.value.name} is valid"))
        steps = each.value.steps if isinstance(each.value, Policy) else ()
        deleting = [step for step in steps if step.action.deletes]
        for step in deleting:
            for remark in ACTIONS[step.action.name].remarks(step):
                click.echo(plain(f"  step {step.name} {remark}"))
    policy_files.report(contents)

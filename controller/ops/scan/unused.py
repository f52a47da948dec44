"""ConfigMaps, Secrets and claims that nothing refers to. That can never be proven."""

from collections.abc import Collection, Iterator

from controller.graph.keep import keep_mark
from controller.kube.objects import CLAIM
from controller.ops.scan import marks, uses
from controller.ops.scan.contents import Contents
from controller.ops.scan.findings import Cause, Leak


def find(contents: Contents, managed: Collection[str]) -> Iterator[Leak]:
    """`managed` has the UIDs of the objects that a release or a subject accounts for."""
    if not contents.by_kind.keys() >= uses.RUNS_CONTAINERS:
        remark = "Unused ConfigMaps, Secrets and claims are not looked for without all workloads."
        contents.remarks[remark] = None
        return
    for item in contents.of(*uses.USED_BY_NAME):
        meta = item.meta
        if not (
            meta.owner_references
            or meta.uid in managed
            or keep_mark(meta)
            or marks.is_in_system_namespace(meta)
            or marks.needs_no_referrer(meta)
            or marks.is_synced_from_git(meta)
            or any(contents.users(item))
        ):
            evidence = ["Nothing owns it, refers to it, or mentions its name or labels."]
            if item.resource.group_kind == CLAIM:
                evidence.append("Deleting it may destroy its volume's data.")
            else:
                evidence.append("A program may still read it through the API.")
            yield Leak(item, Cause.UNUSED, evidence)

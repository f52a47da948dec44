"""The log line for each object that the controller creates, changes or deletes."""

from collections.abc import Callable
from functools import cache
from typing import Any, Literal

from controller.kube.objects import Meta, Resource

Change = Literal["deleted", "patched", "created"]
OnChange = Callable[[Change, Resource, Meta], None]


def log_change(change: Change, resource: Resource, meta: Meta, **why: str) -> None:
    """`why` has whichever apply of subject, policy, step, cluster and detail."""
    given = {key: value for key, value in why.items() if value}
    _log().info(f"object {change}", object=str(resource.ref(*meta.key)), uid=meta.uid, **given)


@cache
def _log() -> Any:
    import structlog  # A command never logs, and this takes a third of its time to import.

    return structlog.get_logger().bind()  # An unbound logger is looked up again at every call.

"""Background tasks whose result is an `Outcome`, whatever goes wrong in them."""

from controller.api.record import Reason
from controller.kube.informer import Spawn
from controller.policy.outcome import EXPECTED, Outcome, blocked, explain
from controller.runtime.background import BackgroundTask, BackgroundTasks

Task = BackgroundTask[Outcome]
Tasks = BackgroundTasks[Outcome]


def new_tasks(spawn: Spawn) -> Tasks:
    return BackgroundTasks(spawn, _outcome_of)


def _outcome_of(error: Exception) -> Outcome:
    if isinstance(error, EXPECTED):
        return explain(error)
    import structlog  # It is slow to import, and a command seldom gets here.

    structlog.get_logger().error("unexpected error", exc_info=error)
    message = f"The controller hit a {type(error).__name__}; its log has the traceback"
    return blocked(Reason.INTERNAL_ERROR, message, retry=True)

"""One file per action. An action returns an outcome; it does not log, count or sleep."""

from controller.engine.actions.base import Action
from controller.engine.actions.delete import Delete
from controller.engine.actions.freeze import Freeze
from controller.engine.actions.job import Job
from controller.engine.actions.patch import Patch
from controller.engine.actions.wait_for import WaitFor

ACTIONS: dict[str, type[Action]] = {
    "delete": Delete,
    "waitFor": WaitFor,
    "patch": Patch,
    "freeze": Freeze,
    "job": Job,
}

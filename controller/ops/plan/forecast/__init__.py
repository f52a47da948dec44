"""What would follow from a deletion: what would break, whose data would be lost, what would hang.

It reads and sends dry runs, and stores nothing. Whatever cannot be read becomes a note.
"""

from controller.kube.errors import ForbiddenError
from controller.ops.plan.forecast import breaks, cycles, hangs, volumes
from controller.ops.plan.forecast.surroundings import Surroundings
from controller.ops.plan.removal import Forecast, Removal
from controller.policy.outcome import listing

__all__ = ["foresee"]


async def foresee(removal: Removal) -> Forecast:
    around, forecast = Surroundings(removal), Forecast()
    forecast.breaks = await breaks.find(around)
    await volumes.add_those_at_risk(removal, forecast)
    forecast.holds = [*await cycles.find(around), *await hangs.find(around)]

    failures = sorted(around.failures.items(), key=lambda failure: str(failure[0]))
    denied = [str(kind) for kind, error in failures if isinstance(error, ForbiddenError)]
    failed = [str(kind) for kind, error in failures if not isinstance(error, ForbiddenError)]
    for cause, kinds in (("you may not list every one of", denied), ("it could not list", failed)):
        if kinds:
            forecast.notes.append(
                f"More may break or hang than this plan shows, because {cause} these kinds: "
                f"{listing(kinds, len(kinds))}."
            )
    return forecast

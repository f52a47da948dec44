"""Wall-clock time as the API spells it. Timeouts use it because they must survive a restart."""

import time
from datetime import UTC, datetime

from controller.kube.objects import Json, Meta


def stamp(moment: float | None, *, precise: bool = False) -> str:
    if moment is None:
        return ""
    spelt = datetime.fromtimestamp(moment, UTC).isoformat(
        timespec="milliseconds" if precise else "seconds"
    )
    return spelt.replace("+00:00", "Z")


def now() -> str:
    return stamp(time.time())


def moment(stamp: str | None) -> float | None:
    return datetime.fromisoformat(stamp).timestamp() if stamp else None


def deletion_began(meta: Meta) -> float | None:
    """A deletionTimestamp is when the grace period ends, not when the deletion was asked for."""
    deadline = moment(meta.deletion_timestamp)
    return None if deadline is None else deadline - (meta.deletion_grace_period_seconds or 0)


def last_seen(event: Json) -> float:
    """When what an Event reports has last happened."""
    seen = (event.get("series") or {}).get("lastObservedTime") or event.get("lastTimestamp")
    return moment(seen or event["metadata"]["creationTimestamp"]) or 0.0

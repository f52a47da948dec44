"""A whole ResourceTracker, checked and compiled. One that exists as a `Tracker` is valid."""

from collections.abc import Iterator

from controller.api import policy as api
from controller.api import tracker as tracker_api
from controller.api.tracker import TargetRef, TrackerSpec
from controller.kube.objects import SECRET, Json
from controller.policy.changes import patching, pointer, undo
from controller.policy.expressions import formats
from controller.policy.faults import Faults, PolicyError
from controller.policy.need import ACCOUNT, READ, Need
from controller.policy.nulls import spec_as_written
from controller.policy.policy import Account, check_size, decode_spec
from controller.policy.selection import KindRef, KindSelection, Scope

NO_SUBJECT = Scope({})


class WantedChange:
    def __init__(self, spec: tracker_api.ChangeSpec, field: str) -> None:
        target = spec.target
        self.field = field
        self.kind = KindRef.of(target.api_version, target.kind)
        self.target = TargetRef(
            target.api_version, target.kind, target.name, target.namespace or ""
        )
        if self.kind.kind == SECRET:
            raise PolicyError(f"{field}.target", tracker_api.NO_SECRETS)
        if fault := formats.object_name(target.name):
            raise PolicyError(f"{field}.target.name", fault)
        if target.namespace and (fault := formats.namespace(target.namespace)):
            raise PolicyError(f"{field}.target.namespace", fault)
        if not spec.merge and not spec.add:
            raise PolicyError(field, tracker_api.NO_EDIT)
        if refusal := patching.forbidden_in_merge(spec.merge):
            raise PolicyError(f"{field}.merge", refusal)
        additions = [
            _addition(addition, f"{field}.add[{at}].path") for at, addition in enumerate(spec.add)
        ]
        self.change = undo.Change(spec.merge, additions)
        self.digest = self.change.digest


class Tracker:
    def __init__(self, name: str, spec: TrackerSpec) -> None:
        """Raises `InvalidPolicyError`."""
        self.name, self.spec = name, spec
        check_size(spec)
        faults = Faults()
        if fault := formats.subdomain(name):
            faults.append(PolicyError("metadata.name", fault))
        self.adopt = [
            selection
            for index, written in enumerate(spec.adopt)
            if (selection := faults.attempt(_selection, written, f"spec.adopt[{index}]"))
        ]
        versions = {selection.kind.kind: selection.kind for selection in reversed(self.adopt)}
        for selection in self.adopt:
            if (first := versions[selection.kind.kind]) != selection.kind:
                cause = f"{first.kind} is named as {first.version} above; use one version"
                faults.append(PolicyError(f"{selection.field}.apiVersion", cause))
        self.changes = [
            change
            for index, written in enumerate(spec.changes)
            if (change := faults.attempt(WantedChange, written, f"spec.changes[{index}]"))
        ]
        self.user = faults.attempt(user_of, spec) or ""
        """Whom to impersonate; empty for nobody."""
        faults.raise_any()


def parse(document: Json) -> Tracker:
    """Raises `InvalidPolicyError`."""
    name = str((document.get("metadata") or {}).get("name") or "")
    return Tracker(name, decode_spec(spec_as_written(document, TrackerSpec) or {}, TrackerSpec))


def user_of(spec: TrackerSpec) -> str:
    if not (account := spec.service_account):
        return ""
    return Account(api.ServiceAccount(account.name, account.namespace), ()).user(NO_SUBJECT)


def needs(tracker: Tracker) -> Iterator[Need]:
    """What a tracker needs beyond the controller's own rights over ResourceTrackers."""
    if account := tracker.spec.service_account:
        yield Need(ACCOUNT, ("impersonate",), account.namespace, account.name)
    by_account = account is not None
    for selection in tracker.adopt:
        # Not by name: an object that has left the selection must still be found.
        namespace = (selection.namespace and selection.namespace.literal) or ""
        verbs = (*READ, "patch", "delete")
        yield Need(selection.kind, verbs, namespace, by_account=by_account)
    for change in tracker.changes:
        place = change.target.namespace, change.target.name
        yield Need(change.kind, (*READ, "patch"), *place, by_account=by_account)


def _selection(spec: api.Selection, field: str) -> KindSelection:
    if spec.inventory:
        raise PolicyError(f"{field}.inventory", tracker_api.NO_INVENTORY)
    return KindSelection(spec, field, ())


def _addition(spec: tracker_api.AdditionSpec, field: str) -> undo.Addition:
    try:
        path = pointer.parse(spec.path)
    except ValueError as error:
        raise PolicyError(field, str(error)) from None
    if refusal := patching.forbidden(path):
        raise PolicyError(field, refusal)
    return undo.Addition(path, spec.item)

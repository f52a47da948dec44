"""Steps, compiled: each one's action, and which steps must finish before it."""

from collections.abc import Collection, Iterable, Sequence
from graphlib import CycleError, TopologicalSorter
from typing import Annotated, Any, ClassVar, Protocol, TypeVar

from controller.api import policy as api
from controller.api.schema import Model, doc, seconds
from controller.policy.expressions.fields import Fields, Projection, projection
from controller.policy.faults import Faults, PolicyError
from controller.policy.inventory import InventorySelection
from controller.policy.need import Need
from controller.policy.selection import KindSelection, Scope, optional_test

Selection = KindSelection | InventorySelection


class Reads(Protocol):
    def reads(self, variable: str) -> Fields: ...


class ActionDefinition:
    """The part of an action that needs no cluster: its schema, and the rights that it needs.

    Each action is one subclass of `engine.actions.base.Action`, which adds `plan` and `apply`.
    """

    name: ClassVar[str]
    """The field of a step that chooses this action."""
    description: ClassVar[str]
    schema: ClassVar[type[Model]]
    """The type of that field. If it has `objects`, those are the step's selections."""
    verbs: ClassVar[tuple[str, ...]] = ()
    """The RBAC verbs that the action needs on the objects that it selects."""
    deletes: ClassVar[bool] = False
    """Whether the selected objects are gone once the step has finished."""
    edits: ClassVar[bool] = False
    """Whether the action may change objects that stay."""
    takes_cluster: ClassVar[bool] = True
    """Whether the step's `cluster` has a meaning for the action."""

    @classmethod
    def compile(cls, options: Any, field: str) -> Reads | None:
        """Checks and compiles its own expressions and templates. Raises `PolicyError`."""
        return None

    @classmethod
    def selection(cls, spec: api.Selection, field: str) -> Selection:
        if spec.inventory:
            return InventorySelection(spec, spec.inventory, field)
        return KindSelection(spec, field)

    @classmethod
    def projection(cls, step: "Step", selection: Selection) -> Projection | None:
        """What a cache must keep of the selection's objects, beyond their metadata."""
        return projection(part.reads("object") for part in (selection, step.compiled) if part)

    @classmethod
    def is_repeatable(cls, step: "Step", later: Sequence["Step"]) -> bool:
        """Whether a restart can safely run the step again to find out that it has finished."""
        return True

    @classmethod
    def reads_other_subjects(cls, step: "Step") -> bool:
        """Whether the controller must also list the inventories of the policy's other subjects."""
        return False

    @classmethod
    def verbs_for(cls, *, by_account: bool) -> tuple[str, ...]:
        """`by_account` says that the policy has a `serviceAccount`."""
        return cls.verbs

    @classmethod
    def other_needs(cls, step: "Step", scope: Scope | None) -> Iterable[Need]:
        """What the step needs beyond `verbs`. The policy's account needs it, if there is one."""
        return ()

    @classmethod
    def controller_needs(cls, step: "Step") -> Iterable[Need]:
        """What the controller itself needs for the step, even if the policy has an account."""
        return ()


A = TypeVar("A", bound=ActionDefinition)


class Actions(dict[str, type[A]]):
    """The actions that a step can have, by name, and the type of a policy that uses them."""

    def __init__(self, *actions: type[A]) -> None:
        super().__init__({action.name: action for action in actions})
        # A step needs exactly one action, so one that is null never passes for something else.
        self.spec_type = api.with_actions(
            {
                action.name: Annotated[
                    action.schema | None, doc(action.description, may_be_null=True)
                ]
                for action in actions
            }
        )


class Step:
    """One step, checked and compiled. Nothing changes it once its policy has been built."""

    def __init__(self, spec: api.StepSpec, field: str, actions: Actions[Any]) -> None:
        self.spec, self.name, self.cluster = spec, spec.name, spec.cluster
        self.timeout = seconds(spec.timeout) if spec.timeout else None
        self.after: tuple[str, ...] = ()
        self.ancestors: frozenset[str] = frozenset()
        self.repeatable = True
        chosen = [action for name, action in actions.items() if getattr(spec, name)]
        if len(chosen) != 1:
            raise PolicyError(field, api.one_action(actions))
        self.action: type[ActionDefinition] = chosen[0]
        self.options: Any = getattr(spec, self.action.name)
        """What the author wrote under the action's name, as an `action.schema`."""
        self.field = f"{field}.{self.action.name}"

        faults = Faults()
        if spec.cluster and not self.action.takes_cluster:
            cause = f"the action {self.action.name} does not run in a cluster; remove this field"
            faults.append(PolicyError(f"{field}.cluster", cause))
        self.when = faults.attempt(optional_test, spec.when, f"{field}.when", ("subject",))
        self.selections: list[Selection] = []
        for index, written in enumerate(getattr(self.options, "objects", ())):
            place = f"{self.field}.objects[{index}]"
            if selection := faults.attempt(self.action.selection, written, place):
                self.selections.append(selection)
        self.inventories = [s for s in self.selections if isinstance(s, InventorySelection)]
        self.compiled: Any = faults.attempt(self.action.compile, self.options, self.field)
        """What `action.compile` returned."""
        faults.raise_any()
        self.projections = [
            self.action.projection(self, selection) for selection in self.selections
        ]
        self.reads_subject_body = projection([self.reads("subject")]) is not None

    def fault(self, cause: str) -> PolicyError:
        return PolicyError(self.field, cause)

    def reads(self, variable: str) -> Fields:
        parts = (self.when, *self.selections, self.compiled)
        return frozenset().union(*(part.reads(variable) for part in parts if part))


def compile_steps(
    specs: Sequence[api.StepSpec], actions: Actions[Any], clusters: Collection[str]
) -> list[Step]:
    """The steps in the order written. Raises `InvalidPolicyError`."""
    faults = Faults()
    names = [spec.name for spec in specs]
    after: dict[str, tuple[str, ...]] = {}
    steps = []
    for index, spec in enumerate(specs):
        field = f"spec.steps[{index}]"
        if spec.name in after:
            faults.append(PolicyError(f"{field}.name", f"two steps are named {spec.name!r}"))
        after[spec.name] = tuple(names[:index][-1:] if spec.after is None else spec.after)
        for unknown in (name for name in after[spec.name] if name not in names):
            faults.append(PolicyError(f"{field}.after", f"there is no step named {unknown!r}"))
        if spec.cluster and spec.cluster not in clusters:
            faults.append(PolicyError(f"{field}.cluster", f"spec.clusters has no {spec.cluster!r}"))
        if spec.on_timeout != "Hold" and not spec.timeout:
            faults.append(PolicyError(f"{field}.onTimeout", "this has no effect without `timeout`"))
        if step := faults.attempt(Step, spec, field, actions):
            steps.append(step)
    ancestors: dict[str, frozenset[str]] = {}
    try:
        for name in TopologicalSorter(after).static_order():
            direct = after.get(name, ())
            ancestors[name] = frozenset(direct).union(*(ancestors[parent] for parent in direct))
    except CycleError as error:
        cycle = error.args[1][::-1]
        field = f"spec.steps[{names.index(cycle[0])}].after"
        faults.append(PolicyError(field, f"the steps form a cycle: {' after '.join(cycle)}"))
    faults.raise_any()
    for step in steps:
        step.after, step.ancestors = after[step.name], ancestors[step.name]
    for step in steps:
        later = [other for other in steps if step.name in other.ancestors]
        step.repeatable = not step.cluster and step.action.is_repeatable(step, later)
    return steps

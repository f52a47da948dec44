"""The label selector of a policy, whose keys and values can be templates."""

from collections.abc import Mapping
from typing import Any

from controller.api import policy as api
from controller.policy.expressions import formats
from controller.policy.expressions.fields import Fields
from controller.policy.expressions.template import Template
from controller.policy.faults import PolicyError
from controller.policy.selector import Requirement, Selector


class SelectorTemplate:
    """A selector whose keys and values may differ from subject to subject."""

    def __init__(
        self, selector: api.LabelSelector | None, field: str, variables: tuple[str, ...]
    ) -> None:
        selector = selector or api.LabelSelector()
        self._terms: list[tuple[Template, str, list[Template]]] = []

        def add(key: str, operator: str, values: list[str], field: str) -> None:
            if bool(values) != (operator in ("In", "NotIn")):
                raise PolicyError(field, f"{operator} takes {'no' if values else 'some'} values")
            self._terms.append(
                (
                    Template(key, field, variables, formats.label_key),
                    operator,
                    [Template(value, field, variables, formats.label_value) for value in values],
                )
            )

        for key, value in sorted(selector.match_labels.items()):
            add(key, "In", [value], f"{field}.matchLabels.{key}")
        for index, expression in enumerate(selector.match_expressions):
            add(
                expression.key,
                expression.operator,
                expression.values,
                f"{field}.matchExpressions[{index}]",
            )

        common, varying = [], []
        for position, (name, operator, values) in enumerate(self._terms):
            literals = tuple(value.literal for value in values if value.literal is not None)
            if name.literal is None:
                continue
            if len(literals) == len(values):
                common.append(Requirement(name.literal, operator, literals))
            elif operator == "In":
                common.append(Requirement(name.literal, "Exists"))
                if len(values) == 1:
                    varying.append(position)
        self.common = str(Selector(tuple(common)))
        """What it asks of an object for every subject."""
        self._varying = varying

    def __bool__(self) -> bool:
        return bool(self._terms)

    def reads(self, variable: str) -> Fields:
        templates = (template for key, _, values in self._terms for template in (key, *values))
        return frozenset().union(*(template.reads(variable) for template in templates))

    @property
    def required(self) -> list[Template]:
        """The keys and values that every selected object must have."""
        keys = [key for key, operator, _ in self._terms if operator in ("In", "Exists")]
        only_values = [v[0] for _, operator, v in self._terms if operator == "In" and len(v) == 1]
        return keys + only_values

    @property
    def varying(self) -> list[tuple[str, Template]]:
        """The labels whose one value depends on the subject."""
        terms = (self._terms[position] for position in self._varying)
        return [(key.literal or "", values[0]) for key, _, values in terms]

    @property
    def has_literal_keys(self) -> bool:
        return all(key.literal is not None for key, _, _ in self._terms)

    def bind(self, variables: Mapping[str, Any]) -> Selector:
        return Selector(
            tuple(
                Requirement(key.text(variables), operator, tuple(v.text(variables) for v in values))
                for key, operator, values in self._terms
            )
        )

    def distinguishing(self, bound: Selector) -> tuple[tuple[str, str], ...]:
        """The labels that tell one subject's objects from another's."""
        chosen = (bound.requirements[position] for position in self._varying)
        return tuple((requirement.key, requirement.values[0]) for requirement in chosen)

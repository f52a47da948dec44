"""Label selectors: matched here, and spelt for the server only from checked keys and values."""

import re
from collections.abc import Mapping
from typing import NamedTuple

from controller.policy.expressions import formats

_TERM = re.compile(
    r"\s*(?:(?P<not>!)?\s*(?P<key>[^\s!=,()]+)\s*"
    r"(?:(?P<sign>==?|!=)\s*(?P<value>[^\s,]*)|\s(?P<set>in|notin)\s*\((?P<values>[^)]*)\))?)"
    r"\s*(?:,(?=.)|\Z)"
)


class Requirement(NamedTuple):
    key: str
    operator: str
    values: tuple[str, ...] = ()

    def matches(self, labels: Mapping[str, str]) -> bool:
        if self.operator in ("In", "NotIn"):
            return (labels.get(self.key) in self.values) == (self.operator == "In")
        return (self.key in labels) == (self.operator == "Exists")

    def __str__(self) -> str:
        if self.operator in ("In", "NotIn"):
            if len(self.values) == 1:
                return f"{self.key}{'=' if self.operator == 'In' else '!='}{self.values[0]}"
            return f"{self.key} {self.operator.lower()} ({','.join(sorted(self.values))})"
        return self.key if self.operator == "Exists" else f"!{self.key}"


class Selector(NamedTuple):
    requirements: tuple[Requirement, ...] = ()

    @classmethod
    def parse(cls, text: str) -> "Selector":
        """Reads kubectl's `-l` syntax. Raises ValueError."""
        requirements, at, text = [], 0, text.strip()
        while at < len(text):
            term = _TERM.match(text, at)
            if not term or (term["not"] and (term["sign"] or term["set"])):
                raise ValueError(f"{text[at:]!r} is not a selector, such as a=b or a in (b,c)")
            values: tuple[str, ...] = ()
            operator = "DoesNotExist" if term["not"] else "Exists"
            if term["sign"] or term["set"]:
                operator = "NotIn" if term["sign"] == "!=" or term["set"] == "notin" else "In"
                listed = term["value"] if term["sign"] else term["values"]
                values = tuple(value.strip() for value in listed.split(","))
            for fault in (formats.label_key(term["key"]), *map(formats.label_value, values)):
                if fault:
                    raise ValueError(f"in {term.group().strip(' ,')!r}: {fault}")
            requirements.append(Requirement(term["key"], operator, values))
            at = term.end()
        return cls(tuple(requirements))

    def matches(self, labels: Mapping[str, str]) -> bool:
        return all(requirement.matches(labels) for requirement in self.requirements)

    def __str__(self) -> str:
        return ",".join(sorted(map(str, self.requirements)))

"""What to look for in one kind, once a selection has been applied to a subject."""

from dataclasses import dataclass
from typing import TYPE_CHECKING

from controller.kube.objects import Key, Meta, Resource
from controller.policy.selector import Selector

if TYPE_CHECKING:
    from controller.policy.expressions.expression import Expression


@dataclass(frozen=True, slots=True)
class Search:
    """One kind's share of a selection, with every template filled in."""

    resource: Resource
    where: "Expression | None" = None
    namespace: str = ""
    """Empty for all of them."""
    name: str = ""
    keys: frozenset[Key] | None = None
    """The only objects that can match, if they are known by name."""
    selector: Selector = Selector()  # noqa: RUF009 (it is immutable)
    distinguishing: tuple[tuple[str, str], ...] = ()
    common_labels: str = ""
    common_namespace: str = ""
    common_name: str = ""
    """The `common_` fields hold what this search asks for every subject alike."""
    of_many_kinds: bool = False
    """Whether the selection has `kinds`."""

    def admits(self, meta: Meta) -> bool:
        """Everything but `where`."""
        return (
            self.namespace in ("", meta.namespace)
            and self.name in ("", meta.name)
            and (self.keys is None or meta.key in self.keys)
            and self.selector.matches(meta.labels)
        )

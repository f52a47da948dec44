"""Whether the API server can evaluate a subject's `when` on an object that is not stored yet."""

from itertools import pairwise

from controller.kube.objects import CONFIG_MAP, SECRET, SERVICE, GroupKind
from controller.policy.expressions.fields import tokens_of
from controller.policy.files.known_kinds import BUILT_IN
from controller.policy.policy import Policy

_NAME = ("metadata", "name")
# The server fills in or resets the rest of the metadata, and the status, after mutating admission.
_SETTLED_METADATA = (
    "name",
    "generateName",
    "namespace",
    "labels",
    "annotations",
    "ownerReferences",
)
# It also completes the spec of many built-in kinds then, such as a Service's cluster IP.
_SETTLED_BUILT_IN_FIELDS = {
    SECRET: (("type",), ("data",), ("immutable",)),
    CONFIG_MAP: (("data",), ("binaryData",), ("immutable",)),
    SERVICE: (("spec", "type"), ("spec", "selector")),
}
# The functions and macros that mean the same in our CEL library and in the server's.
_SHARED_FUNCTIONS = frozenset(
    {"has", "size", "all", "exists", "exists_one", "filter", "map", "int", "dyn"}
    | {"contains", "startsWith", "endsWith", "matches", "lowerAscii", "upperAscii", "split"}
    | {"hasValue", "value", "or", "orValue"}
)


def obstacle(policy: Policy) -> str | None:
    """Why the server could not evaluate `spec.subject.when` as the controller does, if so."""
    if not policy.when:
        return None
    for path in sorted(policy.when.reads("subject")):
        if not _is_settled(policy.subject.kind, path):
            field = ".".join(("subject", *path))
            return f"spec.subject.when reads {field}, which the API server may set after admission"
    for name, following in pairwise(tokens_of(policy.when.source)):
        if following == "(" and name.isidentifier() and name not in {*_SHARED_FUNCTIONS, "in"}:
            return f"spec.subject.when calls {name}(), which may differ in the API server's CEL"
    return None


def reads_name(policy: Policy) -> bool:
    """If so, an object that is created with `generateName` cannot be judged at admission."""
    return bool(policy.when and _NAME in policy.when.reads("subject"))


def _is_settled(kind: GroupKind, path: tuple[str, ...]) -> bool:
    """Whether the field is stored as mutating admission sees it."""
    if not path or path[0] == "status":
        return False
    if path[0] == "metadata":
        return len(path) > 1 and path[1] in _SETTLED_METADATA
    if kind not in BUILT_IN or path[0] in ("apiVersion", "kind"):
        return True
    return any(path[: len(each)] == each for each in _SETTLED_BUILT_IN_FIELDS.get(kind, ()))

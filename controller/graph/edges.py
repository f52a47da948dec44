"""The ways in which one object depends on another."""

from enum import Enum
from typing import Literal, NamedTuple

from controller.kube.item import Item

Confidence = Literal["Proven", "Likely"]


class Relation(Enum):
    """Each value completes the sentence "The dependent … the dependency"."""

    # Deleting the dependency deletes the dependent.
    OWNED_BY = "is owned by"
    CONTAINED_IN = "is contained in"
    DELETED_WITH = "is deleted with"
    # Deleting the dependency leaves the dependent without something that it needs.
    REFERS_TO = "refers to"
    MOUNTS = "mounts"
    BOUND_TO = "is bound to"
    BACKED_BY = "is backed by"
    OPERATED_BY = "is operated by"


class Edge(NamedTuple):
    dependent: Item
    relation: Relation
    dependency: Item
    how: str
    """A few words for people, such as "owned by Deployment shop/web" or "image pull secret"."""
    confidence: Confidence = "Proven"
    finalizer: str = ""
    """The finalizer that the edge is about, if any."""

"""Our writes to a subject. None of them can disturb another party's finalizer or edit."""

from collections.abc import Collection
from typing import NamedTuple

from controller.api import names
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.editing import annotate, dropping_finalizers, retrying
from controller.kube.errors import ApiError, ConflictError
from controller.kube.objects import Json, Meta, Resource
from controller.policy.changes import pointer


class Marks(NamedTuple):
    """Changes to our finalizers, labels and annotations. None as a value removes the key."""

    add: list[str]
    drop: list[str]
    labels: dict[str, str | None]
    annotations: dict[str, str | None]

    def __bool__(self) -> bool:
        return bool(self.add or self.drop or self.labels or self.annotations)

    def __str__(self) -> str:
        keys = (self.labels | self.annotations).items()
        added = [*self.add, *(key for key, value in keys if value is not None)]
        removed = [*self.drop, *(key for key, value in keys if value is None)]
        return ", ".join([*(f"added {k}" for k in added), *(f"removed {k}" for k in removed)])


async def mark(client: Client, resource: Resource, subject: Meta, marks: Marks) -> None:
    """The marks rest on the subject's labels or content, so any change since is a conflict."""
    metadata: Json = {}
    if marks.add or marks.drop:
        metadata["finalizers"] = [f for f in subject.finalizers if f not in marks.drop] + marks.add
    if marks.labels:
        metadata["labels"] = marks.labels
    if marks.annotations:
        metadata["annotations"] = marks.annotations
    await client.merge_patch(resource, subject, {"metadata": metadata})


def labels_of(subject: Meta, policies: Collection[str]) -> list[str]:
    """The subject's labels that leave with the finalizers of these policies."""
    labels = [names.IN_USE_PREFIX + policy for policy in policies]
    guards = set(names.policies_on(subject))
    if guards and guards.issubset(policies):
        labels.append(names.DENY_ORPHAN)
    return [label for label in labels if label in subject.labels]


async def release(
    client: Client, resource: Resource, subject: Meta, policies: Collection[str]
) -> None:
    """Removes these policies' finalizers and labels. It tests only the UID and our own entries,
    so that a subject which is written all the time can still be let go."""

    async def write(meta: Meta) -> None:
        ours = [names.finalizer(each) for each in policies]
        operations = dropping_finalizers(meta, ours)
        is_going = meta.terminating and set(ours).issuperset(meta.finalizers)
        for label in labels_of(meta, policies):
            if is_going and label == names.DENY_ORPHAN:
                continue  # It means nothing without a finalizer, so spare the server the work.
            operations.append(
                {"op": "remove", "path": pointer.spell(("metadata", "labels", label))}
            )
        if operations:
            await client.json_patch(resource, meta, operations)

    await retrying(client, resource, subject, write)


async def delete_requested(client: Client, resource: Resource, subject: Meta) -> bool:
    """Deletes a subject whose `BeforeDelete` steps are done. False if the request is withdrawn,
    or the subject has been deleted already."""

    async def write(meta: Meta) -> bool:
        if meta.terminating or not names.is_requested(meta):
            return False
        if not names.is_finished(meta):
            # The admission rule lets a DELETE through only once this is there.
            patch = {"metadata": {"annotations": {names.FINISHED: meta.uid}}}
            meta = meta_of(await client.merge_patch(resource, meta, patch))
        try:
            await client.delete(resource, meta)
        except ApiError as error:
            if not isinstance(error, ConflictError) and error.status != 404:
                # If the mark stayed, it would excuse the steps of whatever policy comes next.
                await annotate(client, resource, meta, {names.FINISHED: None})
            raise
        return True

    return bool(await retrying(client, resource, subject, write))

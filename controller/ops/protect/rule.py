"""Installs the admission rule of manifests/protect.yaml, and waits until it is in force."""

import asyncio
from collections.abc import Callable, Mapping, Sequence

from controller.api.names import PROTECT_RULE
from controller.api.record import Reason
from controller.engine import admission
from controller.kube import editing
from controller.kube.client import Client
from controller.kube.errors import ApiError, ForbiddenError
from controller.kube.item import Item
from controller.kube.objects import Json, Meta
from controller.kube.resources import ADMISSION_BINDINGS, ADMISSION_POLICIES
from controller.policy.outcome import HeldError, blocked, refusal

OUTDATED = (
    f"ValidatingAdmissionPolicy {PROTECT_RULE} is from an earlier release, and lets the garbage "
    "collector and a terminating namespace delete an object whose holders are not marked."
)
# Each version of the rule refuses a dry run with an annotation of its own.
_PROBE, _OUTDATED_PROBE = "teardown.dev/protection-probe-2", "teardown.dev/protection-probe"
_RESOURCES = {each.kind: each for each in (ADMISSION_POLICIES, ADMISSION_BINDINGS)}


async def is_installed(client: Client, documents: Sequence[Json]) -> bool:
    for each in documents:
        stored = await client.get(_RESOURCES[each["kind"]], "", each["metadata"]["name"])
        if not stored or not admission.contains(stored["spec"], each["spec"]):
            return False
    return True


async def is_outdated(client: Client) -> bool:
    """Whether the rule of release 0.1.0 is installed. It enforces the same labels."""
    stored = await client.get(ADMISSION_POLICIES, "", PROTECT_RULE)
    validations = stored["spec"].get("validations", ()) if stored else ()
    return any(f"'{_OUTDATED_PROBE}'" in each["expression"] for each in validations)


async def put_in_force(
    client: Client,
    documents: Sequence[Json],
    samples: Mapping[str, Sequence[Item]],
    tell: Callable[[str], None],
) -> None:
    """`samples` has, for each label, objects that the caller may patch. The rule must be seen to
    react to each, because an aggregated API server need not apply admission policies."""
    wrote, forbidden = False, None
    try:
        for each in documents:
            metadata = {key: each["metadata"][key] for key in ("name", "labels")}
            wrote |= await admission.put(
                client, _RESOURCES[each["kind"]], metadata, each["spec"], lambda *_: None
            )
    except ForbiddenError as error:
        forbidden = error  # An administrator may have installed it.
    backoff, outdated = admission.ProbeBackoff(), False
    for label, items in samples.items():
        for item in items:
            while not await _reacts(client, item, label, _PROBE):
                if forbidden and await _reacts(client, item, label, _OUTDATED_PROBE):
                    outdated = True
                    break
                if forbidden:
                    message = (
                        f"ValidatingAdmissionPolicy {PROTECT_RULE} is not in force, and you may "
                        f"not install it ({forbidden}); ask an administrator to run this command"
                    )
                    raise HeldError(blocked(Reason.FORBIDDEN, message))
                if (outcome := backoff.not_yet(PROTECT_RULE)).state == "blocked":
                    raise HeldError(outcome.but(message=f"{item.ref}: {outcome.message}"))
                await asyncio.sleep(outcome.again_in or 0)
    if wrote:
        tell(f"Installed ValidatingAdmissionPolicy {PROTECT_RULE}.")
    if outdated:
        tell(f"{OUTDATED} You may not upgrade it, so ask an administrator to run this command.")


async def _reacts(client: Client, item: Item, label: str, probe: str) -> bool:
    patch = {"metadata": {"labels": {label: "true"}, "annotations": {probe: ""}}}

    async def try_patch(meta: Meta) -> Json:
        return await client.merge_patch(item.resource, meta, patch, dry_run=True)

    try:
        if await editing.retrying(client, item.resource, item.meta, try_patch):
            return False
        cause = "it has just been deleted"
    except ApiError as error:
        if error.cause and error.cause.name_if("AdmissionPolicyDenied") == PROTECT_RULE:
            return True
        cause = str(error)
    raise refusal(f"cannot label {item.ref}: {cause}")

"""The MutatingAdmissionPolicy that adds a policy's finalizer to an object as it is created.

The rule takes the TeardownPolicy as its parameter, and acts only while that still asks for the same
subjects. So editing or deleting the policy stops the rule even while no controller is running.
It acts on CREATE only, so it never undoes a release.
"""

import hashlib
from collections.abc import Iterator
from dataclasses import dataclass
from functools import cached_property
from typing import Any

from controller.api import names
from controller.engine import admission
from controller.engine.admission import label_test, literal
from controller.engine.change_log import OnChange
from controller.kube.client import Client
from controller.kube.decoding import meta_of
from controller.kube.discovery import Discovery
from controller.kube.errors import ApiError
from controller.kube.objects import Json, Resource
from controller.policy.admission_when import reads_name
from controller.policy.changes import pointer
from controller.policy.need import MUTATING_ADMISSION_KINDS
from controller.policy.policy import Policy


def served_kinds(discovery: Discovery) -> list[Resource]:
    """The policy's resource and the binding's, or nothing. Raises `UnknownKindError`."""
    found = [each for kind in MUTATING_ADMISSION_KINDS if (each := discovery.lookup(*kind))]
    return found if len(found) == len(MUTATING_ADMISSION_KINDS) else []


async def loaded_digest(client: Client, name: str) -> str | None:
    """The digest of the version of this rule that the server applies, if it applies any."""
    try:
        probe = await client.create(names.RECORDS, admission.probe_record(name), dry_run=True)
    except ApiError as error:
        if error.status != 503:
            raise
        return ""  # The rule is loaded, but the server has yet to load the schema of a new CRD.
    ours = (each for each in meta_of(probe).finalizers if each.startswith(f"{names.GROUP}/probe-"))
    return next((each.rpartition("-")[2] for each in ours), None)


def managed_fields(policy: Policy, resource: Resource) -> Json:
    """The entry of `metadata.managedFields` for what the rule adds to an object.

    Without a field manager, a server-side apply that gives up the only owned finalizer, or label,
    would remove the whole list. Each policy needs a manager of its own, since the server keeps one
    entry for each.
    """
    fields: Json = {"f:finalizers": {f'v:"{names.finalizer(policy.name)}"': {}}}
    if policy.denies_orphan:
        fields["f:labels"] = {f"f:{names.DENY_ORPHAN}": {}}
    return {
        "manager": policy.name + names.GUARD_RULE,
        "operation": "Update",
        "apiVersion": resource.api_version,
        "fieldsType": "FieldsV1",
        "fieldsV1": {"f:metadata": fields},
    }


@dataclass(frozen=True)
class GuardRule:
    policy: Policy
    resource: Resource
    stored_subject: Json
    """`spec.subject` exactly as the server has it."""
    owner: Json

    @property
    def name(self) -> str:
        return self.policy.name + names.GUARD_RULE

    @cached_property
    def digest(self) -> str:
        parts = self._match, self._is_current, list(self._is_subject()), self._managed_fields
        return hashlib.sha256(repr(parts).encode()).hexdigest()[:16]

    async def install(self, client: Client, kinds: list[Resource], changed: OnChange) -> bool:
        """Creates or corrects the rule and its binding. Returns true if it had to write."""
        metadata = {
            "name": self.name,
            "labels": admission.MANAGED | {names.POLICY_LABEL: self.policy.name},
            "ownerReferences": [self.owner],
        }
        binding = {
            "policyName": self.name,
            "paramRef": {"name": self.policy.name, "parameterNotFoundAction": "Allow"},
            "matchResources": None,
        }
        wrote = await admission.put(client, kinds[0], metadata, self._spec(), changed)
        return await admission.put(client, kinds[1], metadata, binding, changed) or wrote

    @cached_property
    def _match(self) -> Json:
        # A `when` must see the object in the policy's version. Otherwise no conversion is needed.
        versions = {"apiVersions": [self.resource.version]} if self.policy.when else {}
        return admission.resource_rule(self.resource, "CREATE") | versions

    @property
    def _managed_fields(self) -> Json:
        return managed_fields(self.policy, self.resource)

    @property
    def _is_current(self) -> str:
        """CEL that is true while the TeardownPolicy still asks for this rule."""
        return (
            f"params.metadata.uid == {literal(self.owner['uid'])}"
            " && !has(params.metadata.deletionTimestamp)"
            " && params.spec.?guardAt.orValue('') == 'Admission'"
            f" && params.spec.subject == {_json_literal(self.stored_subject)}"
        )

    def _is_subject(self) -> Iterator[str]:
        """CEL tests that an object passes only if `matching.match` will accept it once stored."""
        policy = self.policy
        yield f"request.resource.resource == {literal(self.resource.plural)}"
        finalizer = literal(names.finalizer(policy.name))
        yield f"!({finalizer} in object.metadata.?finalizers.orValue([]))"
        yield f"!object.metadata.?annotations[?{literal(names.MOVING)}].hasValue()"
        yield from map(label_test, policy.selector.requirements)
        if reads_name(policy):
            yield "object.metadata.?name.orValue('') != ''"
        if policy.when:
            # The macro gives the object our name for it. The line break ends a trailing comment.
            yield f"[dyn(object)].all(subject, {policy.when.source}\n)"

    def _spec(self) -> Json:
        probe = admission.probe_record(self.name)["metadata"]["name"]
        is_probe = (
            f"request.?dryRun.orValue(false) && request.?name.orValue('') == {literal(probe)}"
        )
        finalizer = (
            f"({is_probe} ? '{names.GROUP}/probe-{self.digest}'"
            f" : {literal(names.finalizer(self.policy.name))})"
        )
        owner = _json_literal(self._managed_fields)
        patch = f"({_append('finalizers', finalizer)}) + ({_append('managedFields', owner)})"
        if self.policy.denies_orphan:
            path = literal(pointer.spell(("metadata", "labels", names.DENY_ORPHAN)))
            patch = (
                f"({patch}) + (has(object.metadata.labels)"
                f" ? [JSONPatch{{op: 'add', path: {path}, value: 'true'}}]"
                " : [JSONPatch{op: 'add', path: '/metadata/labels',"
                f" value: {{{literal(names.DENY_ORPHAN)}: 'true'}}}}])"
            )
        is_subject = " && ".join(self._is_subject())
        probe_match = admission.resource_rule(names.RECORDS, "CREATE") | {"resourceNames": [probe]}
        return {
            # If `when` fails on an object, that object is created, and the controller reports it.
            "failurePolicy": "Ignore",
            # Another mutation may add the label that makes the object match.
            "reinvocationPolicy": "IfNeeded",
            "paramKind": {"apiVersion": names.POLICIES.api_version, "kind": names.POLICIES.kind},
            "matchConstraints": {
                "matchPolicy": "Equivalent",
                "namespaceSelector": {},
                "objectSelector": {},
                "excludeResourceRules": None,
                "resourceRules": [self._match, probe_match],
            },
            "matchConditions": [
                {"name": "is-current", "expression": self._is_current},
                {"name": "is-subject", "expression": f"({is_probe}) || ({is_subject})"},
            ],
            "mutations": [{"patchType": "JSONPatch", "jsonPatch": {"expression": patch}}],
        }


def _append(field: str, item: str) -> str:
    """CEL for the JSON patch that appends to a list in the metadata, which may be absent."""
    return (
        f"has(object.metadata.{field})"
        f" ? [JSONPatch{{op: 'add', path: '/metadata/{field}/-', value: {item}}}]"
        f" : [JSONPatch{{op: 'add', path: '/metadata/{field}', value: [{item}]}}]"
    )


def _json_literal(value: Any) -> str:
    """The server's CEL wants the members of a list or map to have one type, hence `dyn`."""
    if isinstance(value, dict):
        members = (f"{literal(key)}: dyn({_json_literal(value[key])})" for key in sorted(value))
        return "{" + ", ".join(members) + "}"
    if isinstance(value, list):
        return "[" + ", ".join(f"dyn({_json_literal(each)})" for each in value) + "]"
    return literal(value)

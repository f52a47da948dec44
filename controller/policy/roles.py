"""From what a policy needs to the fewest RBAC rules that grant that and nothing more."""

from collections import defaultdict
from collections.abc import Callable, Iterable, Iterator, Mapping, Sequence

from controller.api import names as api_names
from controller.graph.kinds import guess_plural
from controller.kube.objects import RBAC_GROUP, GroupKind, Json
from controller.kube.resources import ANY_RESOURCE
from controller.policy import needed_by, permissions, tracker
from controller.policy.files.known_kinds import BUILT_IN
from controller.policy.need import Need
from controller.policy.policy import Policy
from controller.policy.tracker import Tracker

_VERB_ORDER = ("get", "list", "watch", "create", "update", "patch", "delete", "impersonate")


def roles_for(
    owners: Sequence[Policy | Tracker],
    plurals: Mapping[GroupKind, str],
    inventory_kinds: Sequence[GroupKind] = (),
    *,
    for_account: bool = False,
) -> tuple[list[Json], list[str]]:
    """A ClusterRole for each, and notes on what the roles cannot be relied on for."""
    roles: list[Json] = []
    notes: list[str] = []
    guesses: dict[GroupKind, str] = {}

    def plural(kind: GroupKind) -> str:
        if kind == ANY_RESOURCE.group_kind:
            return ANY_RESOURCE.plural
        known = plurals.get(kind) or (BUILT_IN[kind].plural if kind in BUILT_IN else None)
        return known or guesses.setdefault(kind, guess_plural(kind.kind))

    for owner in owners:
        if isinstance(owner, Policy):
            name = f"kube-teardown-{owner.name}"
            needs = list(permissions.needs(owner, inventory_kinds=inventory_kinds))
            notes += (f"{owner.name}: {each}" for each in _caveats(owner, bool(inventory_kinds)))
        else:
            name, needs = f"kube-teardown-tracker-{owner.name}", list(tracker.needs(owner))
        of_account = _rules((each for each in needs if each.by_account), plural)
        if not for_account:
            own = _rules((each for each in needs if not each.by_account), plural)
            # Applying this role must not replace one of the install's own.
            name += "-policy" if name in ("kube-teardown-base", "kube-teardown-view") else ""
            roles.append(_controller_role(name, owner, own))
            if of_account:
                notes.append(
                    f"{owner.name}: its serviceAccount needs {'; '.join(map(_words, of_account))}. "
                    "--service-account prints that role"
                )
        elif owner.spec.service_account:
            roles.append(_role({"name": f"{name}-account"}, of_account))
            notes.append(
                f"{owner.name}: bind this to the account, in each namespace that it serves"
            )
    if guesses:
        guessed = ", ".join(f"{each} for {kind.kind}" for kind, each in guesses.items())
        notes.append(f"guessed plurals, which --discover would look up: {guessed}")
    return roles, notes


def snapshot_role(policy: Policy, namespace: str, controller_namespace: str) -> list[Json]:
    """A Role and its binding, if the policy saves snapshots."""
    if not (needs := permissions.snapshot_needs(policy, namespace)):
        return []
    metadata = {"name": f"kube-teardown-{policy.name}-snapshots", "namespace": namespace}
    role = _role(metadata, _rules(needs, lambda kind: BUILT_IN[kind].plural)) | {"kind": "Role"}
    account = {"kind": "ServiceAccount", "name": "kube-teardown", "namespace": controller_namespace}
    binding = {
        "apiVersion": role["apiVersion"],
        "kind": "RoleBinding",
        "metadata": dict(metadata),
        "roleRef": {"apiGroup": RBAC_GROUP, "kind": "Role", "name": metadata["name"]},
        "subjects": [account],
    }
    return [role, binding]


def _controller_role(name: str, owner: Policy | Tracker, rules: list[Json]) -> Json:
    """A role that is added to the controller's, and that stays for as long as its owner does."""
    metadata: Json = {"name": name, "labels": {needed_by.AGGREGATE: "true"}}
    if len(owner.name) > needed_by.MAX_NAME_LENGTH:
        return _role(metadata, rules)
    resource = api_names.POLICIES if isinstance(owner, Policy) else api_names.TRACKERS
    metadata["finalizers"] = [needed_by.finalizer(resource, owner.name)]
    return _role(metadata, [*rules, needed_by.rule(name)])


def _role(metadata: Json, rules: list[Json]) -> Json:
    head = {"apiVersion": f"{RBAC_GROUP}/v1", "kind": "ClusterRole"}
    return {**head, "metadata": metadata, "rules": rules}


def _words(rule: Json) -> str:
    return f"{', '.join(rule['verbs'])} on {', '.join(rule['resources'])}"


def _caveats(policy: Policy, inventories_named: bool) -> Iterator[str]:
    unknown = [s.name for s in policy.steps if s.inventories and not s.cluster]
    if unknown and not inventories_named:
        yield (
            f"only an inventory's entries tell which kinds it holds (step {', '.join(unknown)}); "
            "name each with --inventory-kind, or see `teardown plan` for one subject's"
        )
    if guests := sorted({each.cluster for each in policy.steps if each.cluster}):
        yield f"steps in cluster {', '.join(guests)} have the rights of that cluster's kubeconfig"
    if any(
        each.spec.kinds for step in policy.steps if not step.cluster for each in step.selections
    ):
        yield "`kinds` needs its rights on every resource; a serviceAccount can confine them"
    if policy.snapshot and not policy.snapshot.only_selected:
        yield (
            "`snapshot` reads every resource, Secrets too, to save what goes along; "
            "a serviceAccount can confine that, and snapshot.onlySelected does without it"
        )
    if policy.audits:
        yield "under mode: Audit the steps only read; run this again for mode: Enforce"


def _rules(needs: Iterable[Need], plural: Callable[[GroupKind], str]) -> list[Json]:
    names: defaultdict[tuple[str, str, str], set[str]] = defaultdict(set)
    for need in needs:
        resource = "/".join(filter(None, (plural(need.kind.kind), need.subresource)))
        for verb in need.verbs:
            # RBAC cannot limit `create` by name.
            names[need.kind.kind.group, resource, verb].add("" if verb == "create" else need.name)
    verbs: defaultdict[tuple[str, str, tuple[str, ...]], list[str]] = defaultdict(list)
    for (group, resource, verb), named in names.items():
        verbs[group, resource, () if "" in named else tuple(sorted(named))].append(verb)
    resources: defaultdict[tuple[str, tuple[str, ...], tuple[str, ...]], list[str]]
    resources = defaultdict(list)
    for (group, resource, only), granted in verbs.items():
        resources[group, only, tuple(sorted(granted, key=_VERB_ORDER.index))].append(resource)
    return [
        {"apiGroups": [group], "resources": sorted(covered)}
        | ({"resourceNames": list(only)} if only else {})
        | {"verbs": list(allowed)}
        for (group, only, allowed), covered in sorted(resources.items())
    ]

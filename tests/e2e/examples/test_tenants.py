"""Under every example, and every policy in the docs, a tenant reaches only its own namespace.

The tenant first deletes a namesake of someone's subject, which must change nothing of theirs. It
then leaves look-alikes and references about, which must not hold up their real teardown.
"""

import json
import re
from importlib import import_module

import pytest
import yaml

from controller.engine.actions import ACTIONS
from controller.policy.files.known_kinds import BUILT_IN
from controller.policy.namesakes import namesake_warnings
from controller.policy.policy import Policy
from tests.e2e.examples.documented import documented_policies
from tests.e2e.examples.scenes import flux, scylla
from tests.e2e.examples.tenant import Tenant
from tests.e2e.inventories.objects import deployment, intact, listing
from tests.harness.api import EXAMPLES
from tests.support.props import CONTAINERS, REQUESTED, uid

FILES = sorted(EXAMPLES.glob("*.yaml"))
DOCUMENTED = documented_policies()


def specs_of(file):
    docs = yaml.safe_load_all(file.read_text())
    return {d["metadata"]["name"]: d["spec"] for d in docs if d["kind"] == "TeardownPolicy"}


def is_namespaced(kind):
    if kind in BUILT_IN:
        return BUILT_IN[kind].namespaced
    return kind.kind not in ("OAuthClient", "Region", "RemoteKubernetesCluster", "ResourceTracker")


def test_no_policy_selects_by_what_a_namesake_shares():
    specs = DOCUMENTED | {name: spec for file in FILES for name, spec in specs_of(file).items()}
    assert {"policy-1", "external-1", "inventories-1", "flux"} <= specs.keys()
    warnings = {
        name: list(map(str, found))
        for name, spec in specs.items()
        for policy in [Policy.parse({"metadata": {"name": "test"}, "spec": spec}, ACTIONS)]
        if (found := namesake_warnings(policy, is_namespaced))
    }
    assert warnings == {}


def test_a_documented_job_or_request_is_told_whose_it_is_by_more_than_a_name():
    steps = [step for spec in DOCUMENTED.values() for step in spec.get("steps", ())]
    actions = [step[key] for step in steps for key in ("job", "http") if key in step]
    assert actions
    for text in map(json.dumps, actions):
        assert "subject.spec" not in text
        assert "subject.metadata.name}" not in text or "subject.metadata.namespace" in text


def contents(api, objs):
    """For each object, what a step could change. None for one that has been deleted."""
    return [
        (live.get("spec"), live["metadata"].get("labels")) if intact(api, obj) else None
        for obj in objs
        for live in [api.get(obj)]
    ]


def refer_across_namespaces(tenant, example, victim):
    """Creates the referrers in which a tenant can write `namespace/name`, or garbage."""
    if example == "flux":
        account = f"{victim['metadata']['namespace']}/shop"
        opted_in = {"annotations": flux.OPTED_IN}
        tenant.refer("Kustomization", "slash", spec={"serviceAccountName": account}, **opted_in)
        tenant.refer("Kustomization", "no-spec", **opted_in)
    if example == "secrets-in-use":
        secrets = [{"name": "{namespace}/{name}".format(**victim["metadata"])}]
        tenant.refer("Pod", "slash", spec={"containers": CONTAINERS, "imagePullSecrets": secrets})


@pytest.mark.parametrize("file", FILES, ids=lambda file: file.stem)
def test_under_an_example_a_tenant_neither_deletes_nor_holds_what_is_not_its_own(
    file, api, controller, request
):
    def guest():
        return request.getfixturevalue("guest_api")

    stage = import_module(f"tests.e2e.examples.scenes.{file.stem.replace('-', '_')}").stage
    scene = stage(api, guest=guest)
    subject, tenant = scene.subject, Tenant(api)
    by_request = any(spec.get("trigger") == "BeforeDelete" for spec in specs_of(file).values())
    api.example(file.name, edits=scene.edits)
    api.guarded(subject)
    theirs = [subject, *scene.goes, *scene.goes_along]
    before = contents(api, theirs)

    # The tenant's teardown needs its own inventory, or its own kubeconfig.
    needed = [o for o in scene.goes if o["kind"] == "ResourceGroup"]
    needed += [o for o in scene.stays if o["metadata"]["name"].endswith("-kubeconfig")]
    for obj in needed:
        tenant.copy(obj)
    if "namespace" in subject["metadata"]:
        tenant.tear_down(tenant.copy(subject), by_request=by_request)

    assert contents(api, theirs) == before
    assert all(intact(guest(), obj) for obj in scene.guest_goes)

    others = [
        o for o in scene.goes + scene.stays if o not in needed and o["kind"] != subject["kind"]
    ]
    tenant.copy_with_finalizer(others)
    also_guarded = []
    if file.stem == "flux":
        also_guarded.append(api.guarded(api.create("Role", "shop-reconciler")))
    refer_across_namespaces(tenant, file.stem, (*also_guarded, subject)[0])

    end(api, subject, by_request)
    for obj in also_guarded:
        end(api, obj)
    scene.assert_deleted(api)


def end(api, subject, by_request=False):
    if by_request:
        api.annotate(subject, {REQUESTED: uid(subject)})
    else:
        api.delete(subject)
    api.gone(subject)


def test_scylla_lets_any_namespace_hold_a_remote_cluster_unless_narrowed_as_it_says(
    api, controller
):
    scylla.install(api)
    tenant, text = Tenant(api), (EXAMPLES / "scylla.yaml").read_text()
    remote = scylla.remote(api, "eu")
    scylla.database(tenant.api, "shop", "eu", namespace=tenant.namespace)
    api.apply(text)
    api.delete(api.guarded(remote))
    api.held(remote, "IsBeingUsed")

    (prefix,) = re.findall(r"start `references` with: (.*)", text)
    api.apply(text.replace("references: >-\n", f"references: >-\n      {prefix}\n"))

    api.gone(remote)


def filled_in(template, subject):
    """Evaluates the templates that name a field of the subject's metadata."""
    field = re.compile(r"\$\{subject\.metadata\.(\w+)\}")
    return json.loads(field.sub(lambda m: subject["metadata"][m[1]], json.dumps(template)))


def dependent(api, selection, subject):
    """Creates an object that the selection finds for this subject."""
    selection = filled_in(selection, subject)
    if "inventory" in selection:
        api.operator_crd("ResourceGroup")
        owned = api.create("ConfigMap", "owned", labels={"owner": subject["metadata"]["uid"]})
        return [
            owned,
            api.create("ResourceGroup", subject["metadata"]["name"], spec=listing(owned)),
        ]
    fields = {"labels": selection.get("labelSelector", {}).get("matchLabels", {})}
    if api.resource(selection["kind"]).namespaced:
        fields["namespace"] = selection.get("namespace", subject["metadata"]["namespace"])
        if not api.exists("Namespace", fields["namespace"]):
            api.new_namespace(fields["namespace"])
    name = selection.get("name", "dependent")
    if selection["kind"] == "Deployment":
        return [deployment(api, name, **fields)]
    return [api.create(selection["kind"], name, **fields)]


def writes_at_home(spec):
    steps = [step for step in spec.get("steps", ()) if "cluster" not in step]
    actions = [step[key] for step in steps for key in ("delete", "patch") if key in step]
    return [selection for action in actions for selection in action["objects"]]


# The others only freeze, run a Job or work in a guest, and the first two tests cover them. The step
# that empties a namespace is quoted from namespace.yaml, and is tested with that example.
ACTING = [
    name
    for name, spec in DOCUMENTED.items()
    if (writes_at_home(spec) or "inUseBy" in spec)
    and not any("kinds" in each for each in writes_at_home(spec))
]


@pytest.mark.parametrize("name", ACTING)
def test_under_a_documented_policy_a_tenant_neither_deletes_nor_holds_what_is_not_its_own(
    name, api, controller
):
    spec, tenant = DOCUMENTED[name], Tenant(api)
    # Some policies admit the subjects of one namespace only.
    if fixed := re.search(r"subject.metadata.namespace == '(\S+)'", json.dumps(spec)):
        api.namespace = api.new_namespace(fixed[1])
    labels = spec["subject"].get("labelSelector", {}).get("matchLabels", {})
    fields = {"spec": {"previousReplicas": 1}} if spec["subject"]["kind"] == "Shop" else {}
    subject = api.create(spec["subject"]["kind"], "acme", labels=labels, **fields)
    theirs = [obj for each in writes_at_home(spec) for obj in dependent(api, each, subject)]
    inventories = [obj for obj in theirs if obj["kind"] == "ResourceGroup"]
    for obj in inventories:
        tenant.copy(obj)
    namesake = tenant.copy(subject)
    api.policy(spec)
    api.guarded(subject)
    before = contents(api, theirs)

    if "when" in spec["subject"]:
        assert api.get(namesake) == namesake
        tenant.api.delete(namesake)
    else:
        tenant.tear_down(namesake)

    assert contents(api, theirs) == before
    tenant.copy_with_finalizer(obj for obj in theirs if obj not in inventories)
    for number, target in enumerate(("acme", f"{api.namespace}/acme")):
        tenant.refer("Order", f"o{number}", spec={"shop": target, "shops": [{"name": target}]})
    tenant.refer("Order", "empty")
    tenant.refer("Order", "nameless", spec={"shops": [{}]})
    end(api, subject)
    # The real teardown does reach them, so it was no accident that the tenant's did not.
    assert not theirs or contents(api, theirs) != before

"""A policy or a tracker means what its author wrote, or does not run."""

import copy
import json

import pytest
import yaml

from controller.engine.actions import ACTIONS
from controller.policy.faults import PolicyError
from tests.harness import ApiError, condition
from tests.harness.api import EXAMPLES
from tests.support.policies import delete, owned, part, shop, spec, untouched
from tests.unit.policy.test_nulls import (
    WIDENED,
    as_kubectl_applies,
    document,
    fields,
    parse,
)


def dry_run(api, doc, validation):
    query = {"dryRun": "All", "fieldValidation": validation}
    return api.request("POST", api.path(doc["kind"]), doc, query=query)


def test_the_server_refuses_and_shows_the_field(api):
    for doc, field in [*WIDENED, (document(spec()) | {"paused": True}, "paused")]:
        for validation in ("Strict", "Ignore"):
            with pytest.raises(ApiError, match=rf'[".]{field}"?:'):
                dry_run(api, doc, validation)


def test_harmless_nulls_are_accepted(api):
    merge = {"data": {"name": None}}
    steps = (
        delete("a", timeout=None),
        {"name": "b", "patch": {"objects": [owned()], "merge": merge}},
    )
    policy = document(spec(*steps, timeout=None, clusters=None)) | {"status": None}
    policy["metadata"]["creationTimestamp"] = None

    stored = dry_run(api, policy, "Strict")

    assert parse(stored).steps[1].options.merge == merge
    assert parse(dry_run(api, as_kubectl_applies(policy), "Strict")).timeout is None
    assert parse(dry_run(api, document(None, "ResourceTracker"), "Strict")).adopt == []


def test_a_null_that_kubectl_apply_drops_holds_until_the_file_is_corrected(
    api, controller, kubectl
):
    if api.plane.binaries.minor_version == 30:
        pytest.skip("this kubectl sends a null that is inside a list, so the server refuses it")

    def apply(doc):
        result = kubectl("apply", "-f", "-", stdin=json.dumps(doc))
        assert result.returncode == 0, result.stderr
        return api.get(doc)

    policy = api.policy(spec())
    subject, others = shop(api), part(api, "of-another-team")
    adopted = owned(labelSelector={"matchLabels": {"shop": "a"}}, namespace=api.namespace)
    blank = document({"adopt": [adopted | {"name": None}]}, "ResourceTracker")
    api.made.append(apply(blank))
    apply(document(spec(delete("maps", owned() | {"where": None}))))

    for obj, field in ((policy, "objects[0].where"), (blank, "adopt[0].name")):
        message = condition(api.ready(obj, "False", "InvalidSteps"))["message"]
        assert f"{field}: this field was left blank" in message
    api.delete(subject)
    api.held(subject, "InvalidSteps")
    assert untouched(api, others)

    # Neither correction changes the stored spec, so neither makes a new generation.
    api.ready(apply(document({"adopt": [adopted]}, "ResourceTracker")))
    api.ready(apply(document(spec())))
    api.gone(subject)
    assert not api.exists(others)


def test_a_null_in_a_merge_patch_removes_its_field_although_kubectl_apply_drops_it(
    api, controller, kubectl
):
    def apply(doc):
        result = kubectl("apply", "-f", "-", stdin=json.dumps(doc))
        assert result.returncode == 0, result.stderr
        api.made.append(api.get(doc))
        api.ready(api.get(doc))

    gateway = api.create("Gateway", "g", spec={"a": 1, "b": 1, "deep": {"c": 1, "d": 1}})
    target = {"apiVersion": "example.com/v1", "kind": "Gateway", "name": "g"}
    change = {"target": target | {"namespace": api.namespace}, "merge": {"spec": {"a": None}}}
    apply(document({"changes": [change]}, "ResourceTracker"))
    patch = {"objects": [target], "merge": {"spec": {"b": 2, "deep": {"c": None}}}}
    apply(document(spec({"name": "edit", "patch": patch})))

    api.delete(subject := shop(api))
    api.gone(subject)

    assert api.get(gateway)["spec"] == {"b": 2, "deep": {"d": 1}}


def mistakes(doc):
    """The document with each field of its spec blank, and with each misspelt."""
    for *outer, key in fields(doc["spec"], ("spec",)):
        # A label's key is the author's own word, so no check can know how it is spelt.
        can_misspell = isinstance(key, str) and outer[-1] != "matchLabels"
        for how in ("blank", "misspelt") if can_misspell else ("blank",):
            changed = parent = copy.deepcopy(doc)
            for each in outer:
                parent = parent[each]
            if how == "blank":
                parent[key] = None
            else:
                parent[key + key[-1]] = parent.pop(key)
            yield how, (*outer, key), changed


RESTRAINTS = (
    *("subject", "inUseBy", "whileInUse", "trigger", "serviceAccount", "mode", "paused", "limits"),
    *("delay", "onNamespaceDeleted", "onOrphan", "snapshot"),
)


def reach(body):
    """What a spec acts on, with all that limits it. Written apart from the API types."""
    limits = [body.get(key) for key in RESTRAINTS]
    selections = [(None, each) for each in body.get("adopt", ())]
    selections += [(None, each["target"]) for each in body.get("changes", ())]
    selections += [(None, body["expire"])] if body.get("expire") else []
    for step in body.get("steps", ()):
        guest = body.get("clusters", {}).get(step.get("cluster"))
        for action in ACTIONS.keys() & step.keys():
            place = [action, step.get("when"), step.get("after"), guest]
            place.append(step[action].get("ifShared") or "Keep")
            selections += [(place, step[action])] if action == "http" else []
            selections += [(place, each) for each in step[action].get("objects", ())]
    return limits, [(place, without_widening_flags(each)) for place, each in selections]


def without_widening_flags(value):
    """A blank can only turn these off, which selects less or holds the teardown."""
    if not isinstance(value, dict):
        return value
    flags = ("allNamespaces", "optional")
    return {key: without_widening_flags(each) for key, each in value.items() if key not in flags}


@pytest.mark.parametrize("file", sorted(EXAMPLES.glob("*.yaml")), ids=lambda file: file.stem)
def test_no_blank_or_misspelt_field_of_an_example_selects_more(api, file):
    examples = [d for d in yaml.safe_load_all(file.read_text()) if d and "spec" in d]
    examples = [d for d in examples if d["apiVersion"].startswith("teardown.dev/")]
    assert examples
    for example in examples:
        limits, selections = reach(dry_run(api, example, "Strict")["spec"])
        for how, path, doc in mistakes(example):
            ways = [(doc, "Strict"), (doc, "Ignore")]
            ways += [(as_kubectl_applies(doc), "Strict")] if how == "blank" else []
            for sent, validation in ways:
                try:
                    parse(stored := dry_run(api, sent, validation))
                except ApiError as error:
                    assert error.status in (400, 422), error  # noqa: PT017
                    continue
                except PolicyError:
                    continue
                new_limits, new_selections = reach(stored["spec"])
                assert new_limits == limits, (how, path, validation)
                assert [s for s in new_selections if s not in selections] == [], (how, path)

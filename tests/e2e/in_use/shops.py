"""What the in-use tests share: Shops as subjects, and Orders that name them."""

import pytest

from tests.harness import ApiError

LABEL = "in-use.teardown.dev/"
USES = "object.?spec.?uses.orValue([])"
STUCK = "example.com/stuck"
POD = {"containers": [{"name": "main", "image": "none"}]}


def kind(name):
    builtin = name in ("ConfigMap", "Pod", "Secret", "Service")
    return {"apiVersion": "v1" if builtin else "example.com/v1", "kind": name}


def protect(subject="Shop", by="Order", references=USES, **spec):
    in_use_by = [{**kind(by), "references": references}]
    return {"subject": kind(subject), "inUseBy": in_use_by, **spec}


def step(action, of, **fields):
    return {"name": of.lower(), action: {"objects": [{**kind(of), "all": True}]}, **fields}


def user(api, name, *uses, of="Order", **fields):
    return api.create(of, name, spec={"uses": list(uses)}, **fields)


def deleted(api, obj, **options):
    api.delete(api.guarded(obj, **options))
    return obj


def labelled(api, obj, policy="test", present=True):
    def marked(live):
        return (LABEL + policy in live["metadata"].get("labels", {})) == present

    return api.until(obj, marked, what="be labelled in use" if present else "lose its label")


def refusal(api, obj):
    with pytest.raises(ApiError) as caught:
        api.delete(obj)
    return caught.value.message


def told(api, subject, text, reason="IsBeingUsed", policy=None):
    """Waits until the subject's record says this, and returns its status."""

    def says(record):
        return record["status"]["reason"] == reason and text in record["status"]["message"]

    return api.until(api.held(subject, reason, policy=policy), says, what=f"say {text}")["status"]

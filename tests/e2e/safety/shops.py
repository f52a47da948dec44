"""The small policy that the tests of `plan` and of the safety rails vary."""

import yaml

OURS = {"shop": "corner"}
SHOP = {"apiVersion": "example.com/v1", "kind": "Shop"}
ORDERS = [{"apiVersion": "example.com/v1", "kind": "Order", "references": "object.spec.shop"}]


def labelled(kind="ConfigMap", api_version="v1", **selection):
    selector = {"matchLabels": {"shop": "${subject.metadata.name}"}}
    return {"apiVersion": api_version, "kind": kind, "labelSelector": selector, **selection}


def delete(name="maps", *selections, **step):
    return {"name": name, "delete": {"objects": list(selections) or [labelled()]}, **step}


def spec(*steps, subject=SHOP, **fields):
    return {"subject": subject, "steps": list(steps) or [delete()], **fields}


def as_file(policy_spec, name="test"):
    head = {"apiVersion": "teardown.dev/v1alpha1", "kind": "TeardownPolicy"}
    return yaml.safe_dump({**head, "metadata": {"name": name}, "spec": policy_spec})


def entries(*objs):
    return [
        {"apiVersion": obj["apiVersion"], "kind": obj["kind"]}
        | {key: obj["metadata"].get(key, "") for key in ("namespace", "name")}
        for obj in objs
    ]

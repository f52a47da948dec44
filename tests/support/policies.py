"""Short ways to write the policies that these tests vary."""

SHOP = {"apiVersion": "example.com/v1", "kind": "Shop"}
SLOW = ["example.com/slow"]
PAID = {"labelSelector": {"matchLabels": {"tier": "paid"}}}


def owned(kind="ConfigMap", **fields):
    """Selects the objects of a kind that are labelled with the subject's name."""
    version = "v1" if kind in ("ConfigMap", "Secret", "Pod", "Namespace") else "example.com/v1"
    labels = {"matchLabels": {"shop": "${subject.metadata.name}"}}
    selection = {"apiVersion": version, "kind": kind, "labelSelector": labels} | fields
    return {key: value for key, value in selection.items() if value is not None}


def delete(name, *objects, **step):
    return {"name": name, "delete": {"objects": list(objects) or [owned()]}, **step}


def spec(*steps, subject=None, **fields):
    return {"subject": SHOP | (subject or {}), "steps": list(steps) or [delete("maps")], **fields}


def shop(api, name="a", **fields):
    """A subject that has its finalizer."""
    return api.guarded(api.create("Shop", name, **fields))


def part(api, name, kind="ConfigMap", of="a", labels=None, **fields):
    return api.create(kind, name, labels={"shop": of, **(labels or {})}, **fields)


def untouched(api, *objects):
    return all(
        (live := api.get(each))
        and live["metadata"]["resourceVersion"] == each["metadata"]["resourceVersion"]
        for each in objects
    )


def steps_of(record):
    return {step["name"]: step for step in record["status"]["steps"]}


def caught_up(api, name="witness", **fields):
    """Returns once the controller has seen everything that happened to a Shop before now."""
    shop(api, name, **fields)

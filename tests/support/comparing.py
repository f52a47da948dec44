"""Compares restored objects with their originals, and reads what the commands report."""

import json

from tests.harness import eventually

KEPT_METADATA = ("name", "namespace", "labels", "annotations", "finalizers")


def essence(api, obj):
    """The live object of that name, without what the server allocates."""
    live = api.get(obj)
    assert live, f"there is no {obj['kind']} {obj['metadata']['name']}"
    metadata = {key: live["metadata"].get(key) for key in KEPT_METADATA}
    metadata["owners"] = [{**o, "uid": ""} for o in live["metadata"].get("ownerReferences", [])]
    for owner in live["metadata"].get("ownerReferences", []):
        current = api.get(owner["kind"], owner["name"], live["metadata"].get("namespace"))
        assert current["metadata"]["uid"] == owner["uid"]
    return {**live, "metadata": metadata, "status": None}


def essences(api, objects):
    return [essence(api, each) for each in objects]


def assert_restored(api, objects, originals):
    def check():
        assert essences(api, objects) == originals
        return True

    eventually(check, "the objects to equal their originals")
    api.made += [api.get(each) for each in objects]


def delete(teardown, *args, code=0, **options):
    result = teardown("delete", *args, "--yes", **options)
    assert result.returncode == code, result.stdout + result.stderr
    return result.stdout + result.stderr


def restore(teardown, *args, code=0):
    """For each outcome, the note of each object by its kind and name."""
    result = teardown("restore", *args, "--yes", "-o", "json")
    assert result.returncode == code, result.stderr
    return {
        outcome: {f"{each['kind']} {each['name']}": each["note"] for each in objects}
        for outcome, objects in json.loads(result.stdout).items()
    }

"""What an earlier release began and stored, this one finishes."""

from pathlib import Path

import yaml

from tests.harness import eventually
from tests.support.props import creation_refusal, end_job, reaches, thawed, the_job

STORED = Path(__file__).with_name("first-release.yaml")


def load(api):
    """Creates the stored objects again, and returns them by name. The server assigns new UIDs."""
    text, made = STORED.read_text().replace("before-upgrade", api.namespace), {}
    for position in range(text.count("\n---\n") + 1):
        doc = yaml.safe_load(text.split("\n---\n")[position])
        metadata = doc["metadata"]
        old_uid, was_terminating = metadata.pop("uid"), metadata.pop("deletionTimestamp", None)
        metadata.pop("deletionGracePeriodSeconds", None)
        if doc["kind"] == "Job":
            del doc["spec"]["selector"], doc["spec"]["template"]["metadata"], doc["status"]
        obj = made[doc["kind"], metadata["name"]] = api.create_doc(doc)
        new_uid = obj["metadata"]["uid"]
        text = text.replace(old_uid, new_uid)
        if own := [k for k, value in metadata.get("annotations", {}).items() if value == old_uid]:
            api.annotate(obj, dict.fromkeys(own, new_uid))
        if was_terminating:
            api.delete(obj)
    return made


def test_a_teardown_a_freeze_and_a_tracker_of_the_first_release_are_finished(api, start_controller):
    made = load(api)
    subject, job = made["Shop", "corner"], the_job(api)
    frozen = {"metadata": {"labels": {"shop": "corner"}}}
    eventually(lambda: creation_refusal(api, "Database", **frozen))
    start_controller()

    tracker = api.ready(made["ResourceTracker", "mesh"])
    api.delete(tracker)
    api.gone(tracker)
    api.gone(made["Order", "adopted"])
    assert api.get("Gateway", "shared")["spec"] == {"replicas": 1, "routes": [{"name": "other"}]}

    reaches(api, subject, freeze="Done", list="Done", backup="Running")
    assert creation_refusal(api, "Database", **frozen)
    assert the_job(api)["metadata"]["uid"] == job["metadata"]["uid"]
    assert api.exists(made["Database", "orders"])
    end_job(api, job)
    api.gone(subject)
    api.held(subject, "Completed")
    assert not api.exists(made["Database", "orders"])
    assert api.names("Region") == ["west"]
    thawed(api, "Database", **frozen)

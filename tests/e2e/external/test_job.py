"""`job`: one Job for each subject and step, run by the real Job controller."""

from tests.harness import ALL, condition, eventually
from tests.support.props import (
    CONTAINERS,
    JOB_SPEC,
    WAIT,
    call_off,
    end_job,
    policy,
    reaches,
    request,
    shop,
    the_job,
    uid,
)


def job(spec=JOB_SPEC, name="cloud", **fields):
    return {"name": name, "job": {"spec": spec, **fields}}


def made(jobs):
    return [change for change in jobs.history() if change.what == "added"]


def test_a_job_gets_the_subjects_identity_and_holds_it_until_it_succeeds(api, controller):
    env = [{"name": "TEARDOWN_SUBJECT_NAME", "value": "other"}, {"name": "OWN", "value": "1"}]
    main = CONTAINERS[0] | {"args": ["${subject.spec.bucket}"], "env": env}
    pod = {"containers": [main], "initContainers": [CONTAINERS[0] | {"name": "first"}]}
    policy(api, job({"template": {"spec": pod}}, name="b" * 63), name=f"a.{'a' * 61}")
    subject = shop(api, spec={"bucket": "photos"})
    api.delete(subject)
    created = the_job(api)
    pod = created["spec"]["template"]["spec"]
    identity = {
        "TEARDOWN_SUBJECT_API_VERSION": "example.com/v1",
        "TEARDOWN_SUBJECT_KIND": "Shop",
        "TEARDOWN_SUBJECT_NAMESPACE": api.namespace,
        "TEARDOWN_SUBJECT_NAME": "shop",
        "TEARDOWN_SUBJECT_UID": uid(subject),
    }
    for key, own in (("initContainers", {}), ("containers", {"OWN": "1"})):
        assert {each["name"]: each["value"] for each in pod[key][0]["env"]} == identity | own
    assert pod["containers"][0]["args"] == ["photos"]
    record = api.held(subject, "WaitingForObjects")
    eventually(lambda: created["metadata"]["name"] in api.record(subject)["status"]["message"])
    assert api.exists(subject)

    end_job(api, created)
    api.gone(subject)
    assert api.exists(created)
    api.held(subject, "Completed")
    api.delete(record)
    api.gone(created)


def test_a_job_runs_once_despite_a_lost_reply_restarts_and_a_ttl(
    api, start_controller, proxy, witness
):
    jobs = witness("Job")
    controller = start_controller(kubeconfig=proxy.kubeconfig)
    policy(api, job(JOB_SPEC | {"ttlSecondsAfterFinished": 0}), WAIT)
    subject, order = shop(api), api.create("Order", "open")
    lost = proxy.lose_reply(method="POST", path="/jobs$", times=1)
    api.delete(subject)
    lost.wait()
    created = the_job(api)
    reaches(api, subject, cloud="Running")
    controller.kill()
    end_job(api, created)
    finished = api.until(created, lambda each: condition(each, "Complete"))
    assert "ttlSecondsAfterFinished" not in finished["spec"], "it could vanish unseen"

    controller.start()
    api.until(created, lambda each: each["spec"].get("ttlSecondsAfterFinished") == 0)
    controller.kill()
    api.delete(created)  # as the TTL controller would
    controller.start()
    api.delete(order)
    api.gone(subject)
    assert len(made(jobs)) == 1


def test_a_failed_job_holds_says_where_its_logs_are_and_runs_again_once_deleted(api, controller):
    policy(api, job(JOB_SPEC | {"backoffLimit": 0}))
    subject = shop(api)
    api.delete(subject)
    failed = the_job(api)
    end_job(api, failed, "Failed")
    status = api.held(subject, "JobFailed")["status"]
    assert status["phase"] == "Blocked"
    assert "BackoffLimitExceeded" in status["message"]
    assert f"kubectl logs -n {api.namespace} job/{failed['metadata']['name']}" in status["message"]

    api.delete(failed)
    end_job(api, the_job(api, other_than=failed))
    api.gone(subject)


def test_a_terminating_namespace_says_what_to_do_and_doing_it_helps(api, controller):
    policy(api, job())
    doomed = api.new_namespace()
    subject = shop(api, namespace=doomed)
    api.delete("Namespace", doomed)
    api.delete(subject)
    message = api.held(subject, "JobFailed")["status"]["message"]
    assert f"namespace {doomed} is terminating" in message
    assert "set spec.steps[0].job.namespace of policy test" in message

    policy(api, job(namespace=api.namespace))
    end_job(api, the_job(api))
    api.gone(subject)


def test_a_job_that_cannot_be_made_holds_with_the_cause(api, controller):
    containers = {"template": {"spec": {"containers": "${subject.spec.containers}"}}}
    policy(api, job(containers, namespace="${subject.spec.place}"))
    cases = [
        ("no-such-namespace", CONTAINERS, "JobFailed", "no-such-namespace does not exist"),
        (api.namespace, ["text"], "InvalidSteps", "needs a list of containers"),
        (api.namespace, [{"name": "main"}], "Rejected", "image: Required value"),
    ]
    subjects = [
        shop(api, f"shop-{number}", spec={"place": place, "containers": containers})
        for number, (place, containers, _, _) in enumerate(cases)
    ]
    for subject in subjects:
        api.delete(subject)
    for subject, (_, _, reason, words) in zip(subjects, cases, strict=True):
        assert words in api.held(subject, reason)["status"]["message"]
    assert not api.list("Job", ALL)


def test_a_success_before_a_call_off_does_not_count_for_the_next_request(api, controller):
    policy(api, job(), WAIT, trigger="BeforeDelete")
    subject, order = shop(api), api.create("Order", "open")
    request(api, subject)
    first = the_job(api)
    end_job(api, first)
    reaches(api, subject, cloud="Done")
    call_off(api, subject)
    api.held(subject, "CalledOff")

    api.delete(order)
    request(api, subject)
    second = the_job(api, other_than=first)
    assert api.exists(subject)
    end_job(api, second)
    api.gone(subject)

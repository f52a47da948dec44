"""manifests/examples/statefulset.yaml: a StatefulSet's claims go with it, after its Pods."""

from controller.engine.install_files import manifests_dir
from tests.e2e.examples.scenes.statefulset import OPT_IN, stage, stateful_set
from tests.e2e.inventories.objects import intact
from tests.harness import eventually
from tests.support.props import refusal


def test_the_pods_go_and_then_the_claims(api, controller, witness):
    scene = stage(api)
    seen = witness("StatefulSet", "Pod", "PersistentVolumeClaim")
    api.example("statefulset.yaml")

    api.delete(api.guarded(scene.subject))
    api.gone(scene.subject)

    seen.assert_order(scene.goes[:2], scene.goes[2:])
    seen.assert_gone_in_order(scene.goes, scene.subject)
    assert api.names("Pod") == ["db-1-0"]
    assert api.names("PersistentVolumeClaim") == ["data-db-1-0", "data-db-2024"]


def test_a_pod_that_was_still_being_created_does_not_hold_its_claim(api, proxy, start_controller):
    subject, (pod,), (claim,) = stateful_set(api, "db", 1, labels=OPT_IN)
    start_controller(kubeconfig=proxy.kubeconfig)
    api.example("statefulset.yaml")

    with proxy.hold(method="DELETE", path="/persistentvolumeclaims/") as deletion:
        api.delete(api.guarded(subject))
        deletion.wait()
        late = api.create("Pod", "late", owner=subject, spec=pod["spec"])

    api.gone(subject)
    assert not any(map(api.exists, (late, claim)))


def test_cascade_orphan_is_refused_until_the_claims_are_safe(api, controller):
    subject, (pod,), (claim,) = stateful_set(api, "db", 1, labels=OPT_IN)
    api.apply((manifests_dir() / "orphan.yaml").read_text())
    api.example("statefulset.yaml")
    api.guarded(subject)
    options = {"propagation": "Orphan", "dryRun": ["All"]}
    assert "--cascade=orphan" in eventually(lambda: refusal(api.delete, subject, **options))

    api.annotate(subject, {"teardown.dev/orphan": subject["metadata"]["uid"]})
    api.delete(subject, propagation="Orphan")

    api.gone(subject)
    assert intact(api, pod)
    assert intact(api, claim)


def test_pods_that_were_orphaned_without_that_refusal_keep_their_claims(api, controller):
    missed, (pod,), (claim,) = stateful_set(api, "missed", 1, labels=OPT_IN)
    api.example("statefulset.yaml")
    api.guarded(missed)
    controller.stop()
    api.delete(missed, propagation="Orphan")
    api.until(missed, lambda each: "orphan" not in each["metadata"]["finalizers"])
    controller.start()

    api.held(missed, "WaitingForObjects")
    api.label(missed, dict.fromkeys(OPT_IN))
    api.gone(missed)

    assert not [each for each in (pod, claim) if "deletionTimestamp" in api.get(each)["metadata"]]

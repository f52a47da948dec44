"""What the commands do about objects that cannot be read, or that change after the plan."""

import pytest

from controller.graph.cascade import DeleteRequest
from controller.graph.objects import Read
from controller.kube.errors import ApiError, ForbiddenError
from controller.ops.delete.garbage_collection import retained
from controller.ops.fix.consequences import taken_along, unseen_data_loss
from controller.ops.plan.draft import ServerAnswers
from controller.ops.plan.harms import HARMS, harms_of
from controller.ops.plan.others import deployed_since
from tests.unit.graph.building import graph_of, item, names, obj
from tests.unit.graph.workloads import bound_claim, pods_of, workload
from tests.unit.ops.plan.test_planning import application, from_file, named, plan_of

BROKEN = ApiError(500, "InternalError", "etcdserver: request timed out")


@pytest.mark.parametrize(
    ("kind", "error", "allowed", "is_refused"),
    [
        ("Deployment", BROKEN, (), True),
        ("PersistentVolumeClaim", BROKEN, ("breaks",), True),
        ("Deployment", BROKEN, HARMS, False),
        ("Deployment", ForbiddenError(403, "Forbidden", "no"), (), False),
        ("Shop", BROKEN, (), False),
    ],
)
def test_a_failing_api_server_does_not_make_a_deletion_look_harmless(
    kind, error, allowed, is_refused
):
    settings, hidden = obj("ConfigMap", "settings"), item(obj(kind, "hidden")).resource
    graph = graph_of(settings)
    graph.note_failed(Read(hidden, "shop"), error)

    refusals = plan_of(graph, named(settings), allowed=frozenset(allowed)).refusals

    assert [str(hidden) in each.message for each in refusals] == [True] * is_refused


@pytest.mark.parametrize("step", [1, -1])
def test_a_refusal_in_one_namespace_does_not_hide_a_failure_in_another(step):
    graph, secrets = graph_of(), item(obj("Secret", "hidden")).resource
    for namespace, error in [("a", ForbiddenError(403, "Forbidden", "no")), ("b", BROKEN)][::step]:
        graph.note_failed(Read(secrets, namespace), error)

    assert graph.unread[secrets] is BROKEN


@pytest.mark.parametrize(("kind", "harms"), [("PersistentVolumeClaim", ["data-loss"]), ("Job", [])])
def test_fix_needs_consent_if_the_server_fails_to_list_claims(kind, harms):
    shop = obj("Shop", "a")
    graph = graph_of(shop)
    graph.note_failed(Read(item(obj(kind, "hidden")).resource, "shop"), BROKEN)

    assert [each.harm for each in unseen_data_loss(graph, item(shop))] == harms


@pytest.mark.parametrize(("policy", "harms"), [("Delete", ["data-loss"]), ("Retain", [])])
def test_a_stateful_set_that_deletes_claims_which_cannot_be_listed_loses_data(policy, harms):
    database = workload("db", kind="StatefulSet")
    database["spec"]["persistentVolumeClaimRetentionPolicy"] = {"whenDeleted": policy}
    graph, claims = graph_of(database), item(obj("PersistentVolumeClaim", "hidden")).resource
    graph.note_failed(Read(claims, "shop"), ForbiddenError(403, "Forbidden", "no"))

    assert [each.harm for each in harms_of(plan_of(graph, named(database)))] == harms


def test_fix_saves_what_the_steps_of_an_approved_subject_delete():
    shop, other, home = obj("Shop", "a"), obj("Shop", "b"), obj("Namespace", "data")
    database = obj("Database", "db", namespace="data")
    graph = graph_of(shop, other, home, database, obj("Secret", "key", owners=[other]))
    answers, step = ServerAnswers(), item(home)
    answers.previews.by_steps[step.meta.uid] = DeleteRequest(step)
    answers.previews.subject_of[step.meta.uid] = item(shop).meta.uid
    plan = plan_of(graph, named(shop, other), answers)

    by_steps, edges = taken_along(plan, [item(shop).meta.uid])

    assert names(by_steps) == ["Namespace/data"]
    assert names(edge.dependent for edge in edges) == ["Database/db"]


def test_a_volume_or_a_snapshots_content_may_be_retained_after_the_plan():
    content = "VolumeSnapshotContent.snapshot.storage.k8s.io"
    documents = [
        *(bound_claim(policy.lower(), policy)[1] for policy in ("Delete", "Retain")),
        *(obj(content, p, namespace="", spec={"deletionPolicy": p}) for p in ("Delete", "Retain")),
        obj("ConfigMap", "other"),
    ]
    assert names(retained(graph_of(*documents), map(item, documents))) == [
        "PersistentVolume/pv-retain",
        "VolumeSnapshotContent/Retain",
    ]


def test_what_a_gitops_tool_deploys_after_the_plan_is_a_harm_unless_its_object_was_named():
    web, late, settings = workload("web"), workload("late"), obj("ConfigMap", "settings")
    before = application(web)
    after = application(web, late, settings) | {"metadata": before["metadata"]}
    new = [late, settings, *pods_of(web)]

    def harmed(target):
        plan = plan_of(graph_of(before, web), target)
        edges = deployed_since(graph_of(after, web, *new), plan, [*map(item, new)])
        return names(edge.dependent for edge in edges)

    assert harmed(from_file(before)) == ["Deployment/late"]
    assert harmed(named(before)) == []

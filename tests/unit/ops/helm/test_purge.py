"""Which claims `--purge` takes for the release's own, as a function of an object graph."""

from controller.graph.relations.helm import ReleaseName
from controller.ops.helm.purge import purged
from controller.ops.plan.targets.object_set import ObjectSet
from tests.unit.graph.building import graph_of, item, names, obj

LABELS = {"app": "db"}
SPEC = {
    "selector": {"matchLabels": LABELS},
    "volumeClaimTemplates": [{"metadata": {"name": "data"}}],
}


def purge(members, *others):
    target = ObjectSet("release", [*map(item, members)])
    return purged(graph_of(*members, *others), target, ReleaseName("shop", "shop"), [], [])


def test_a_crd_of_the_release_does_not_make_the_claims_of_its_users_the_releases():
    crd = obj("CustomResourceDefinition", "databases.example.com")
    database = obj("Database", "orders", namespace="team")
    stateful_set = obj("StatefulSet", "db", namespace="team", owners=[database], spec=SPEC)
    claim = obj("PersistentVolumeClaim", "data-db-0", namespace="team", labels=LABELS)

    assert purge([crd], database, stateful_set, claim).claims == []
    own = purge([crd, database], stateful_set, claim).claims
    assert names(own) == ["PersistentVolumeClaim/data-db-0"]


def test_a_name_alone_does_not_make_a_claim_a_stateful_sets():
    stateful_set = obj("StatefulSet", "db", spec=SPEC)
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-0"}}]
    pod = obj("Pod", "db-0", owners=[stateful_set], spec={"volumes": volumes})
    made_by_hand = obj("PersistentVolumeClaim", "data-db-0")
    scaled_down = obj("PersistentVolumeClaim", "data-db-1", labels=LABELS)
    backup = obj("PersistentVolumeClaim", "data-db-20260101")

    result = purge([stateful_set], pod, made_by_hand, scaled_down, backup)

    assert sorted(each.meta.name for each in result.claims) == ["data-db-0", "data-db-1"]
    assert [each.item.meta.name for each in result.kept] == ["data-db-20260101"]

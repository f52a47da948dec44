"""One small policy, and a subject with a dependent, for tests that are about something else."""

from tests.harness import eventually, rule

SLOW = "example.com/slow"
RULES = [
    rule("get list watch patch", "shops", "example.com"),
    rule("get list watch delete", "databases", "example.com"),
]


def spec(kind="Shop", **more):
    owned = {"matchLabels": {"owner": "${subject.metadata.name}"}}
    databases = {"apiVersion": "example.com/v1", "kind": "Database", "labelSelector": owned}
    return {
        "subject": {"apiVersion": "example.com/v1", "kind": kind},
        "steps": [{"name": "databases", "delete": {"objects": [databases]}}],
        **more,
    }


def guarded_subject(api, name, kind="Shop", *, slow=False):
    database = api.create("Database", name, labels={"owner": name}, finalizers=[SLOW] * slow)
    return api.guarded(api.create(kind, name)), database


def tear_down_a_shop(api, name):
    shop, database = guarded_subject(api, name)
    api.delete(shop)
    api.gone(shop)
    assert not api.exists(database)


def grant_to_the_installed_controller(api, namespace="kube-teardown"):
    """Aggregates the policy's role into the controller's, and returns the account's token."""
    labels = {"teardown.dev/aggregate-to-controller": "true"}
    api.create("ClusterRole", "shops", labels=labels, rules=RULES)
    user = f"system:serviceaccount:{namespace}:kube-teardown"
    eventually(lambda: api.allowed(user, "delete", "databases", "example.com"))
    return api.token_for("kube-teardown", namespace)

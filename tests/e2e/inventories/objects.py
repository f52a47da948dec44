"""Builds inventories, and the objects and rights that they involve."""

from tests.harness import eventually, rule

RBAC = "rbac.authorization.k8s.io"
DEPENDS_ON = "config.kubernetes.io/depends-on"
SYNC_WAVE = "argocd.argoproj.io/sync-wave"
HOLD = ["example.com/hold"]
SHOP = {"apiVersion": "example.com/v1", "kind": "Shop"}
OWN_LIST = {"entries": "object.spec.resources"}
IN_ORDER = {"from": {"apiVersion": "example.com/v1", "kind": "Order"}, **OWN_LIST}


def entry(obj):
    return {
        "group": obj["apiVersion"].rpartition("/")[0],
        "kind": obj["kind"],
        "namespace": obj["metadata"].get("namespace", ""),
        "name": obj["metadata"]["name"],
    }


def listing(*objs):
    """A spec that lists these objects, or ready-made entries."""
    return {"resources": [entry(obj) if "metadata" in obj else obj for obj in objs]}


def depends_on(*objs):
    def spell(group, kind, namespace, name):
        return f"{group}/{f'namespaces/{namespace}/' if namespace else ''}{kind}/{name}"

    return {DEPENDS_ON: ", ".join(spell(**entry(obj)) for obj in objs)}


def deleting(inventory=OWN_LIST, **selection):
    """A policy under which a Shop takes an inventory with it."""
    step = {"name": "all", "delete": {"objects": [{"inventory": inventory, **selection}]}}
    return {"subject": SHOP, "steps": [step]}


def doomed_shop(api, *objs, name="shop", **fields):
    shop = api.guarded(api.create("Shop", name, spec=listing(*objs), **fields))
    api.delete(shop)
    return shop


def deployment(api, name, **fields):
    labels = {"app": name}
    pod = {"metadata": {"labels": labels}, "spec": {"containers": [{"name": "c", "image": "i"}]}}
    spec = {"replicas": 0, "selector": {"matchLabels": labels}, "template": pod}
    return api.create("Deployment", name, spec=spec, **fields)


def intact(api, obj):
    live = api.current(obj)
    return live is not None and "deletionTimestamp" not in live["metadata"]


def says(api, subject, words):
    """Waits until the message of the subject's record has these words."""

    def check():
        record = api.record(subject)
        assert record, "no record"
        assert words in record["status"]["message"], record["status"]
        return True

    eventually(check, f"the record to say {words!r}")


def waiting_for(api, subject, obj):
    """Waits until the record says that the teardown waits for this terminating object."""
    says(api, subject, f"/{obj['metadata']['name']}")
    api.terminating(obj)


def make_admin(api, namespace, account):
    api.grant(f"system:serviceaccount:{namespace}:{account}", [rule("*", "*", "*")])


def bind_tenant(api, name, account, *, namespace=None, account_namespace=None, **fields):
    """A Role and a RoleBinding that give the account everything in one namespace."""
    namespace = namespace or api.namespace
    home = account_namespace or namespace
    role = api.create("Role", name, namespace=namespace, rules=[rule("*", "*", "*")], **fields)
    binding = api.create(
        "RoleBinding",
        name,
        namespace=namespace,
        roleRef={"apiGroup": RBAC, "kind": "Role", "name": name},
        subjects=[{"kind": "ServiceAccount", "namespace": home, "name": account}],
        **fields,
    )
    user = f"system:serviceaccount:{home}:{account}"
    eventually(lambda: api.allowed(user, "delete", "configmaps", namespace=namespace))
    return role, binding

"""What the tests of ResourceTracker share."""

from tests.harness import condition, eventually

STATUS = r"/resourcetrackers/[^/]+/status$"


def labelled(value="a", kind="ConfigMap", **more):
    version = "v1" if kind in ("ConfigMap", "Secret", "Namespace") else "example.com/v1"
    selector = {"matchLabels": {"shop": value}}
    return {
        "apiVersion": version,
        "kind": kind,
        "allNamespaces": True,
        "labelSelector": selector,
    } | more


def change(obj, merge=None, **lists):
    """`routes=item` adds the item to /spec/routes."""
    target = {key: obj[key] for key in ("apiVersion", "kind")}
    target |= {key: obj["metadata"][key] for key in ("namespace", "name") if key in obj["metadata"]}
    add = [{"path": f"/spec/{name}", "item": item} for name, item in lists.items()]
    return {"target": target, "add": add} | ({"merge": merge} if merge else {})


def track(api, name="a", *, wait=True, labels=None, **spec):
    tracker = api.create("ResourceTracker", name, labels=labels or {}, spec=spec)
    return api.ready(tracker) if wait else tracker


def remove(api, tracker, **options):
    api.delete(tracker, **options)
    api.gone(tracker)


def owners(obj):
    return [owner["name"] for owner in obj["metadata"].get("ownerReferences", [])]


def owned_by(api, obj, *names):
    return api.until(obj, lambda live: owners(live) == list(names), what=f"be owned by {names}")


def says(api, tracker, text):
    """Waits until the Ready condition's message holds the text, and returns the tracker."""
    return api.until(tracker, lambda live: text in condition(live).get("message", ""))


def event(api, obj, reason):
    return eventually(lambda: [e for e in api.events(obj) if e["reason"] == reason])[0]


def is_real(request):
    return "dryRun" not in request.query

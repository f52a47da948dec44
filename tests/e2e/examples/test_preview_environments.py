from tests.e2e.examples.scenes.preview_environments import TOKEN, dns_provider, stage
from tests.harness import eventually


def test_a_preview_expires_is_emptied_in_order_and_loses_its_dns_record(api, controller, witness):
    scene = stage(api)
    name = scene.subject["metadata"]["name"]
    seen = witness(*{obj["kind"] for obj in [scene.subject, *scene.goes]})
    api.example("preview-environments.yaml", edits=scene.edits | {"notice: 1h": "notice: 1s"})
    api.until(scene.subject, lambda live: "teardown.dev/expires-at" in str(live["metadata"]))
    assert all(map(api.exists, scene.goes))

    api.annotate(scene.subject, {"teardown.dev/ttl": "1s"})
    api.gone(scene.subject)

    custom, pod, claim, *credentials = scene.goes
    seen.assert_order(custom, pod, [claim, *credentials], scene.subject)
    seen.assert_untouched(*scene.stays)
    (request,) = (sent for sent in dns_provider().seen if sent.path.endswith(f"/records/{name}"))
    assert (request.method, request.headers["Authorization"]) == ("DELETE", TOKEN)
    eventually(lambda: {"Expiring", "Expired"} <= {e["reason"] for e in api.events(scene.subject)})

from functools import cache

from tests.e2e.examples.scenes import Scene
from tests.e2e.examples.scenes.namespace import contents
from tests.e2e.external.server import Server

TOKEN = "Bearer dns-token"


@cache
def dns_provider():
    """One for the whole process, since a scene has no end at which to stop it."""
    return Server()


def stage(api, real=False, guest=None):
    name = api.new_namespace(labels={"teardown.dev/preview": "true"})
    api.create("Secret", "dns-token", stringData={"authorization": TOKEN})
    return Scene(
        api.get("Namespace", name),
        goes=contents(api, name),
        stays=contents(api, api.namespace),
        edits={
            "https://dns.example.com": dns_provider().url,
            "{namespace: kube-teardown,": f"{{namespace: {api.namespace},",
        },
    )

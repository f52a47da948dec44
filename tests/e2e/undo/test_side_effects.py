"""After an unknown finalizer, `delete` looks in the server's history for what else went."""

import re

from tests.support.comparing import restore
from tests.support.staging import OTHER, Running


def test_what_a_finalizer_deletes_is_named_and_saved_apart(api, teardown):
    elsewhere = api.new_namespace()
    shop = api.create("Shop", "a", finalizers=[OTHER])
    keys = api.create("Secret", "keys", namespace=elsewhere, stringData={"a": "hunter2"})
    api.delete(api.create("ConfigMap", "earlier"))

    with Running(api, "delete", "shop", "a", "-n", api.namespace, "--yes") as command:
        api.terminating(shop)
        api.delete(keys)
        api.drop_finalizer(shop)
        assert command.ends() == 0

    assert "earlier" not in command.output
    file = re.search(rf"Secret {elsewhere}/keys; `teardown restore -f (\S+)`", command.output)[1]
    restore(teardown, "--last")
    assert api.exists("Shop", "a")
    assert not api.exists("Secret", "keys", namespace=elsewhere)
    restore(teardown, "-f", file)
    assert api.get("Secret", "keys", namespace=elsewhere)["data"] == keys["data"]


def test_it_looks_only_after_an_unknown_finalizer_and_says_what_it_cannot_see(api, teardown, proxy):
    words = "-n", api.namespace, "--yes", "--kubeconfig", proxy.kubeconfig
    api.create("Shop", "plain")
    assert teardown("delete", "shop", "plain", *words).returncode == 0
    assert not proxy.seen(path="/serviceaccounts$", watch=True)

    shop = api.create("Shop", "a", finalizers=[OTHER])
    with Running(api, "delete", "shop", "a", *words) as command:
        api.terminating(shop)
        proxy.fail(403, path="/secrets$")
        api.drop_finalizer(shop)
        assert command.ends() == 0
    assert proxy.seen(path="/serviceaccounts$", watch=True)
    assert "has also deleted secrets (you may not list them)" in command.output
    lists = proxy.seen(path="/(shops|serviceaccounts)$", query="Exact")
    created = int(shop["metadata"]["resourceVersion"])
    earlier = [each for each in lists if int(each.query["resourceVersion"]) < created]
    assert earlier == [], "it has searched the time before its own deletion"

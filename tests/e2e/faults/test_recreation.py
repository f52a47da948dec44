"""A dependent that keeps coming back is named, is not fought at full speed, and is not leaked."""

from tests.e2e.faults.shop import assert_no_storm, open_shop, policy


def test_a_recreated_dependent_holds_the_subject_until_it_stays_away(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(policy())
    shop, _ = open_shop(api)

    def recreate(_):
        if not api.exists("Database", "shop"):
            api.create("Database", "shop", labels={"shop": "shop"})

    # Ahead of each list, so that the other party wins every race.
    rival = proxy.before(recreate, method="GET", path="/databases$", watch=False)
    proxy.clear()
    api.delete(shop)
    message = api.held(shop, "Contended")["status"]["message"]
    assert f"keeps recreating objects such as Database {api.namespace}/shop" in message
    # Each return starts a search for kept dependents. The first pause lasts only about as long as
    # a lull, so the count may include a return or two more.
    assert_no_storm(proxy, budget=160)
    assert api.exists(shop)

    rival.remove()
    api.gone(shop)
    assert api.names("Database") == []

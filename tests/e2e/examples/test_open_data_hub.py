"""manifests/examples/open-data-hub.yaml, as it is shipped."""

from tests.e2e.examples.scenes.open_data_hub import (
    MESH,
    ORIGINAL_PROVIDER,
    ORIGINAL_VOLUME,
    install,
    mesh_lists,
    prepare,
    provider,
    volume,
)


def lists_of(*namespaces):
    volumes, providers = map(volume, namespaces), map(provider, namespaces)
    return [ORIGINAL_VOLUME, *volumes], [ORIGINAL_PROVIDER, *providers]


def test_one_of_two_installs_goes_whole_and_can_be_installed_again(
    api, controller, witness, real_crds
):
    prepare(api, real_crds)
    api.example("open-data-hub.yaml")
    # One name ends in the other, so that a loose comparison would take both.
    here, there = api.namespace, api.new_namespace(f"x{api.namespace}")
    first, second = install(api, here), install(api, there)
    for each in (first, second):
        api.guarded(each.kfdef)
        api.ready(each.tracker)
    seen = witness("KfDef", "ResourceTracker", "OAuthClient", "ConfigMap", "Secret")

    api.delete(first.kfdef)
    api.gone(first.kfdef)

    seen.assert_gone_in_order(first.owned, [first.tracker], first.kfdef)
    seen.assert_gone_in_order(first.client, first.kfdef)
    seen.assert_untouched(second.kfdef, second.client, *second.owned)
    assert api.exists(second.tracker)
    assert mesh_lists(api) == lists_of(there)

    again = install(api, here)
    api.guarded(again.kfdef)
    api.delete(second.kfdef)
    api.gone(second.kfdef)
    assert mesh_lists(api) == lists_of(here)
    assert all(map(api.exists, [again.tracker, again.client, *again.owned]))


def test_the_kfdef_waits_for_a_slow_object_and_needs_no_mesh(api, controller):
    prepare(api)
    api.example("open-data-hub.yaml")
    odh = install(api, api.namespace)
    api.patch(odh.owned[0], {"metadata": {"finalizers": ["example.com/slow"]}})
    api.delete(*MESH)
    api.guarded(odh.kfdef)
    api.ready(odh.tracker)

    api.delete(odh.kfdef)
    record, tracker = api.held(odh.kfdef, "WaitingForObjects"), odh.tracker["metadata"]["name"]
    api.until(record, lambda live: tracker in live["status"]["message"])
    api.drop_finalizer(odh.owned[0])
    api.gone(odh.kfdef)

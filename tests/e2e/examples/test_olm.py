from tests.e2e.examples.scenes import olm, olm_install_plans
from tests.harness import finalizers
from tests.support.policies import untouched


def test_the_four_kinds_go_in_order_and_nothing_else_does(api, controller, witness, real_crds):
    scene = olm.stage(api, real_crds)
    elsewhere = scene.stays[0]["metadata"]["labels"]["olm.owner.namespace"]
    copy = olm.version(api, namespace=elsewhere, labels={"olm.copiedFrom": api.namespace})
    history = witness(*(each["kind"] for each in (scene.subject, *scene.goes)))
    api.example("olm.yaml")
    api.delete(api.guarded(scene.subject))
    history.wait(scene.subject, "gone")
    *webhooks, binding, role = scene.goes
    history.assert_gone_in_order(webhooks, binding, role, scene.subject)

    assert untouched(api, copy)
    api.delete(copy)
    assert not api.exists(copy)
    assert untouched(api, *scene.stays)


def test_objects_relabelled_to_a_successor_stay_even_in_a_race(api, proxy, start_controller):
    scene = olm.stage(api)
    start_controller(kubeconfig=proxy.kubeconfig)
    api.example("olm.yaml")
    by_path = {api.path(each): each for each in scene.goes}
    upgraded = []

    def upgrade(request):
        upgraded.append(api.label(by_path[request.path], {"olm.owner": "etcd.v2"}))

    proxy.before(upgrade, method="DELETE")
    api.delete(api.guarded(scene.subject))
    api.gone(scene.subject)
    assert len(upgraded) == 4
    assert untouched(api, *upgraded)


def test_an_install_plan_that_lists_only_this_version_goes_with_it(api, controller, real_crds):
    scene = olm_install_plans.stage(api, real_crds)
    api.example("olm.yaml")
    api.example("olm-install-plans.yaml")
    api.delete(api.guarded(scene.subject, policy="olm-install-plans"))
    api.gone(scene.subject)
    assert not api.exists(scene.goes[0])
    assert untouched(api, *scene.stays)


def test_a_version_with_olms_own_finalizer_goes_while_the_controller_is_down(api, controller):
    scene, theirs = olm.stage(api), "operators.coreos.com/csv-cleanup"
    api.example("olm.yaml")
    # OLM adds its finalizer to a version that exists already, so ours may come first.
    ours = finalizers(api.guarded(scene.subject))
    api.patch(scene.subject, {"metadata": {"finalizers": [*ours, theirs]}})
    api.unguarded(scene.subject)

    controller.stop()
    api.delete(scene.subject)
    api.drop_finalizer(scene.subject, theirs)
    assert not api.exists(scene.subject)

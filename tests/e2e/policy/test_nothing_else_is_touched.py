"""Promise 1."""

import pytest

from tests.harness import eventually
from tests.support.policies import SLOW, delete, owned, part, shop, spec, steps_of, untouched

FROM_SPEC = {"matchLabels": {"shop": "${subject.spec.id}"}}


def test_only_the_selected_objects_go(api, controller):
    api.policy(spec(delete("maps", owned(where="object.?data.size.orValue('') != 'big'"))))
    subject, mine = shop(api), part(api, "mine")
    others = [
        part(api, "other-shop", of="b"),
        part(api, "mine", namespace=api.new_namespace()),
        part(api, "mine", "Secret"),
        part(api, "big", data={"size": "big"}),
        api.create("ConfigMap", "unlabelled"),
    ]
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(mine)
    assert untouched(api, *others)


def test_an_empty_or_unusable_value_never_widens_a_selection(api, controller):
    api.policy(spec(delete("maps", owned(labelSelector=FROM_SPEC))))
    maps = [part(api, "a"), part(api, "b", of="b"), part(api, "empty", of="")]
    causes = {
        "empty": ({"id": ""}, "empty string"),
        "missing": ({"other": 1}, "no field or key 'id'"),
        "comma": ({"id": "a,shop=b"}, "a label value has only"),
        "set": ({"id": "a) or (b"}, "a label value has only"),
        "nul": ({"id": "a\0b"}, "a label value has only"),
        "list": ({"id": ["a"]}, "yields a list"),
    }
    subjects = {name: shop(api, name, spec=body) for name, (body, _) in causes.items()}
    for subject in subjects.values():
        api.delete(subject)
    for name, subject in subjects.items():
        message = api.held(subject, "InvalidExpression")["status"]["message"]
        assert "spec.steps[0].delete.objects[0].labelSelector.matchLabels.shop" in message
        assert causes[name][1] in message
    assert untouched(api, *maps)

    api.patch(subjects["empty"], {"spec": {"id": "a"}})
    api.gone(subjects["empty"])
    assert not api.exists(maps[0])
    assert untouched(api, *maps[1:])


@pytest.mark.parametrize("field", ["name", "namespace"])
def test_a_slash_never_becomes_a_second_path_segment(api, proxy, start_controller, field):
    start_controller(kubeconfig=proxy.kubeconfig)
    selection = {"apiVersion": "v1", "kind": "ConfigMap", "name": "x", field: "${subject.spec.id}"}
    api.policy(spec(delete("maps", selection)))
    values = ["../secrets/x", "", "..", "x%2Fy"]
    subjects = [shop(api, f"s{n}", spec={"id": value}) for n, value in enumerate(values)]
    for subject in subjects:
        api.delete(subject)
    for subject in subjects:
        assert f".{field}: " in api.held(subject, "InvalidExpression")["status"]["message"]
    assert not proxy.seen(path="configmaps|secrets")


def test_an_object_replaced_under_its_name_is_not_deleted(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    subject, old = shop(api), part(api, "map")
    with proxy.hold(method="DELETE", path="configmaps/map") as request:
        api.delete(subject)
        request.wait()
        api.delete(old)
        new = part(api, "map", of="b")
    api.gone(subject)
    assert untouched(api, new)


@pytest.mark.parametrize(
    "change",
    [
        {"metadata": {"labels": {"shop": "b"}}},
        {"metadata": {"annotations": {"teardown.dev/keep": "true"}}},
        {"data": {"size": "big"}},
    ],
    ids=["relabelled", "kept", "content"],
)
def test_an_object_that_changes_as_it_is_deleted_is_judged_again(
    api, proxy, start_controller, change
):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec(delete("maps", owned(where="object.?data.size.orValue('') != 'big'"))))
    subject, target = shop(api), part(api, "map")
    with proxy.hold(method="DELETE", path="configmaps/map") as request:
        api.delete(subject)
        request.wait()
        proxy.pause_watches(path="configmaps")
        target = api.patch(target, change)
    api.gone(subject)
    assert untouched(api, target)
    assert len(proxy.seen(method="DELETE")) == 1


def test_a_subject_never_selects_itself(api, controller):
    api.policy(
        spec(delete("shops", owned("Shop")), subject={"when": "subject.metadata.name == 'a'"})
    )
    subject, child = shop(api, labels={"shop": "a"}), part(api, "child", "Shop")
    api.delete(subject)
    api.gone(subject)
    assert not api.exists(child)


def test_keep_marks_are_spared_and_reported(api, controller):
    api.policy(spec())
    marks = {
        "teardown.dev/keep": "true",
        "helm.sh/resource-policy": "keep",
        "cli-utils.sigs.k8s.io/on-remove": "keep",
        "client.lifecycle.config.k8s.io/deletion": "detach",
        "kustomize.toolkit.fluxcd.io/prune": "disabled",
        "kapp.k14s.io/delete-strategy": "orphan",
        "argocd.argoproj.io/sync-options": "Prune=false, Delete=false",
    }
    kept = [part(api, f"kept-{n}", annotations=dict([m])) for n, m in enumerate(marks.items())]
    subject, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(subject)
    step = steps_of(api.held(subject, "WaitingForObjects"))["maps"]
    assert (step["remaining"], step["kept"]) == (1, len(marks))
    assert step["keptObjects"][1]["note"] == "helm.sh/resource-policy: keep"
    api.drop_finalizer(slow)
    api.gone(subject)
    assert untouched(api, *kept)


def test_a_step_over_the_limit_touches_nothing(api, controller):
    api.policy(spec(limits={"objects": 2}))
    subject, maps = shop(api), [part(api, f"m{n}") for n in range(3)]
    api.delete(subject)
    assert "selects 3 objects" in api.held(subject, "LimitExceeded")["status"]["message"]
    assert untouched(api, *maps)
    api.policy(spec(limits={"objects": 3}))
    api.gone(subject)
    assert api.names("ConfigMap", labels="shop") == []


def test_a_successors_objects_survive_a_stale_view_of_its_predecessor(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    old, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(old)
    api.held(old, "WaitingForObjects")
    with proxy.pause_watches(path="shops"):
        api.drop_finalizer(old, "teardown.dev/test")
        new = api.create("Shop", "a")
        proxy.clear()
        its_map = part(api, "successors")
        eventually(lambda: proxy.seen(method="GET", path="shops/a$"))
    api.guarded(new)
    api.held(old, "Abandoned")
    api.drop_finalizer(slow)
    assert untouched(api, its_map)
    assert not proxy.seen(method="DELETE")


def test_a_released_subject_is_never_reconciled_again(api, proxy, start_controller):
    start_controller(kubeconfig=proxy.kubeconfig)
    api.policy(spec())
    api.policy(spec(subject={"kind": "Order"}), name="orders")
    old, slow = shop(api), part(api, "slow", finalizers=SLOW)
    api.delete(old)
    api.terminating(slow)
    with proxy.pause_watches(path="shops"):
        api.drop_finalizer(slow)
        api.gone(old)
        new, its_map = api.create("Shop", "a"), part(api, "successors")
        # Another teardown through the same cache shows that the new object has been seen.
        order = api.guarded(api.create("Order", "o"))
        part(api, "orders", of="o")
        api.delete(order)
        api.gone(order)
    api.guarded(new)
    assert untouched(api, its_map)

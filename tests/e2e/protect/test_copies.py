"""Lock labels on objects that a controller owns, where an operator may have copied them."""

import json
from itertools import product

from controller.engine.install_files import manifests_dir
from controller.graph import locks
from controller.graph.locks import Refuses
from controller.kube.decoding import meta_of
from controller.kube.objects import GroupKind
from tests.e2e.in_use.shops import POD
from tests.harness import eventually
from tests.support.props import refusal

COLLECTOR = "system:serviceaccount:kube-system:generic-garbage-collector"
APP = {"app": "x"}
SPECS = {
    "Order": {},
    "Pod": POD,
    "Job": {"suspend": True, "template": {"spec": POD | {"restartPolicy": "Never"}}},
    "ReplicaSet": {
        "replicas": 0,
        "selector": {"matchLabels": APP},
        "template": {"metadata": {"labels": APP}, "spec": POD},
    },
}


def controlled_by(owner, controller=True):
    reference = {key: owner[key] for key in ("apiVersion", "kind")}
    reference |= {key: owner["metadata"][key] for key in ("name", "uid")}
    return {"ownerReferences": [reference | {"controller": controller}]}


def dry_delete(api, obj):
    return refusal(api.delete, obj, dryRun=["All"])


def test_the_rule_and_the_commands_agree_on_what_a_label_stops(api):
    api.apply((manifests_dir() / "protect.yaml").read_text())
    owner = api.create("Shop", "owner", labels={locks.PROTECTED: "true"})
    eventually(lambda: dry_delete(api, owner))
    holder = api.create("Shop", "holder", labels={locks.HOLDS_PROTECTED: "true"})
    eventually(lambda: dry_delete(api, holder))
    collector = api.as_user(COLLECTOR)
    lock = locks.Lock("secrets", api.namespace, "below")
    markings = [lambda meta: locks.protecting(meta, ""), lambda meta: locks.recording(meta, [lock])]

    cases = product(SPECS, markings, (True, False), ("own", "copied"))
    for number, (kind, marking, controlled, marks) in enumerate(cases):
        metadata = controlled_by(owner, controlled)
        obj = api.create(kind, f"case-{number}", metadata=metadata, spec=SPECS[kind])
        source = meta_of(obj if marks == "own" else api.create("Shop", f"source-{number}"))
        obj = api.patch(obj, marking(source))
        wanted = Refuses.EVERY_DELETE
        if controlled and marks == "copied":
            wanted = Refuses.DIRECT_DELETE if kind == "Order" else Refuses.NOTHING

        by_rule = bool(dry_delete(api, obj)), bool(dry_delete(collector, obj))
        assert by_rule == (wanted > Refuses.NOTHING, wanted > Refuses.DIRECT_DELETE), obj
        assert locks.refuses(meta_of(obj), GroupKind.of(obj["apiVersion"], kind)) is wanted, obj


def test_an_operator_can_replace_the_pods_to_which_it_copies_a_lock(api, teardown):
    def succeeds(*words):
        result = teardown(*words, "-n", api.namespace)
        assert result.returncode == 0, result.stderr
        return result.stdout

    app = api.create("Shop", "app")
    succeeds("protect", "shop/app")
    copied = {key: api.get(app)["metadata"][key] for key in ("labels", "annotations")}
    first, second, third, order = (
        api.create(kind, name, metadata=controlled_by(app) | copied, spec=SPECS[kind])
        for kind, name in (("Pod", "first"), ("Pod", "second"), ("Pod", "third"), ("Order", "a"))
    )

    listed = json.loads(succeeds("protect", "-o", "json"))
    assert [each["object"]["name"] for each in listed["protected"]] == ["app"]
    assert [each["object"]["name"] for each in listed["exposed"]] == ["a"]
    api.delete(first)
    succeeds("delete", "pod/second", "--yes")
    assert not api.exists(second)
    succeeds("protect", "pod/third")
    assert "is protected" in dry_delete(api, third)

    # The copies stay behind, and must not keep the App from going.
    succeeds("unprotect", "shop/app", "pod/third")
    succeeds("delete", "shop/app", "--yes")
    api.gone(order)

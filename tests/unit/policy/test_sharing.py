"""The shortcuts to what other subjects select agree with trying every search."""

import random

import pytest

from controller.engine.actions import ACTIONS
from controller.kube.objects import CRD, NAMESPACE, Meta, ObjectRef, Resource
from controller.policy.policy import Policy
from controller.policy.possible_sharers import PossibleSharers
from controller.policy.progress import digests_of
from controller.policy.search import Search
from controller.policy.selection import Scope
from controller.policy.selector import Requirement, Selector
from controller.policy.sharing import OtherSubject, SharingIndex, SubjectSearch
from tests.support.policies import owned, spec

MAPS = Resource("", "v1", "ConfigMap", "configmaps", True)
REGIONS = Resource("example.com", "v1", "Region", "regions", False)
SHOPS = Resource("example.com", "v1", "Shop", "shops", True)
NAMESPACES = Resource("", "v1", "Namespace", "namespaces", False)
WORDS = ["a", "b", "c"]


def some_key(rng, resource):
    return rng.choice(WORDS) if resource.namespaced else "", rng.choice(WORDS)


def some_search(rng):
    resource = rng.choice([MAPS, REGIONS])
    if rng.random() < 0.3:
        return Search(resource, keys=frozenset(some_key(rng, resource) for _ in range(3)))
    namespace, name = (rng.choice([part, ""]) for part in some_key(rng, resource))
    labels = tuple((key, rng.choice(WORDS)) for key in "xy" if rng.random() < 0.4)
    selector = Selector(tuple(Requirement(key, "In", (value,)) for key, value in labels))
    return Search(resource, None, namespace, name, selector=selector, distinguishing=labels)


@pytest.mark.parametrize("seed", range(5))
def test_a_look_up_finds_exactly_the_searches_that_admit_an_object(seed):
    rng, index, subjects = random.Random(seed), SharingIndex(), {}
    for _ in range(400):
        uid = str(rng.randrange(12))
        subject = OtherSubject(ObjectRef("", "Shop", "", uid), uid, Scope({}), "")
        subjects[uid] = [SubjectSearch(subject, some_search(rng)) for _ in range(rng.randrange(3))]
        index.put(uid, subjects[uid])
        assert (uid in index) == bool(subjects[uid])

        resource = rng.choice([MAPS, REGIONS])
        namespace, name = some_key(rng, resource)
        labels = {key: rng.choice(WORDS) for key in "xy" if rng.random() < 0.8}
        meta = Meta(name, namespace, "object", raw_labels=labels)
        admitting = {
            id(each)
            for searches in subjects.values()
            for each in searches
            if each.search.resource == resource and each.search.admits(meta)
        }
        assert set(map(id, index.selecting(resource, meta))) == admitting

        containers = [ObjectRef(*CRD, "", str(resource))]
        containers += [ObjectRef(*NAMESPACE, "", namespace)] if namespace else []
        for container in containers:
            assert admitting <= {
                id(each)
                for area, searches in index.inside(container)
                if area.resource == resource and area.namespace in ("", namespace)
                for each in searches
            }


def policy_of(*objects, **options):
    step = {"name": "s", "delete": {"objects": list(objects), **options}}
    return Policy.parse({"metadata": {"name": "p"}, "spec": spec(step)}, ACTIONS)


def some_selection(rng, resource, subjects):
    fields = ["name", "uid", *(["namespace"] * subjects.namespaced)]
    templates = [f"${{subject.metadata.{field}}}" for field in fields]
    templates += ["a", templates[0] + "a", "a" + templates[0], templates[0] + templates[-1]]
    selection = {"apiVersion": resource.api_version, "kind": resource.kind, "all": True}
    if rng.random() < 0.5:
        selection["name"] = rng.choice(templates)
    labels = {key: rng.choice(templates) for key in "xy" if rng.random() < 0.4}
    selection |= {"labelSelector": {"matchLabels": labels}} if labels else {}
    if resource.namespaced:
        places = [{"allNamespaces": True}, {"namespace": rng.choice(templates)}]
        selection |= rng.choice([*places, *([{}] * 2 * (subjects != REGIONS))])
    return selection


@pytest.mark.parametrize("subjects", [SHOPS, REGIONS, NAMESPACES], ids=str)
def test_no_subject_that_selects_an_object_is_ruled_out(subjects):
    rng, words, sharers, ruled_out = random.Random(1), ["a", "b", "aa", "ab", "ba"], 0, 0
    keys = [(ns, name) for ns in (words[:2] if subjects.namespaced else [""]) for name in words[:2]]
    metas = [Meta(name, ns, uid) for (ns, name), uid in zip(keys, words[1:], strict=False)]
    for _ in range(150):
        resource = rng.choice([MAPS, REGIONS])
        (step,) = policy_of(*(some_selection(rng, resource, subjects) for _ in range(2))).steps
        possible = PossibleSharers(step, subjects)
        searches = [
            (subject, each.bind(resource, Scope.of(subjects, subject, None)))
            for subject in metas
            for each in step.selections
        ]
        for _ in range(40):
            labels = {key: rng.choice(words) for key in "xy" if rng.random() < 0.9}
            meta = Meta(rng.choice(words), rng.choice(words) * resource.namespaced, "", "")
            meta.raw_labels, asking = labels, rng.choice([*metas, None])
            place = possible.namespace(resource, meta, asking)
            ruled_out += place is None
            for subject, search in searches:
                if subject is not asking and search.admits(meta):
                    sharers += 1
                    assert place in ("", subject.namespace)
                    if meta.namespace:
                        around = possible.namespace(NAMESPACES, Meta(meta.namespace), asking)
                        assert around in ("", subject.namespace)
    assert min(sharers, ruled_out) > 500


def test_an_object_with_the_subjects_name_is_shared_only_with_a_successor():
    possible = PossibleSharers(policy_of(owned()).steps[0], SHOPS)
    meta = Meta("part", "retail", raw_labels={"shop": "corner"})
    assert possible.namespace(MAPS, meta, Meta("corner", "retail", "uid")) is None
    assert possible.namespace(MAPS, meta, None) == "retail"


@pytest.mark.parametrize(
    ("options", "stored"),
    [
        ({}, "5f1e0c09b3aab321"),
        ({"ifShared": "Delete"}, "5f1e0c09b3aab321"),
        ({"ifShared": "Keep"}, "3741f9ee9f3c7b45"),
    ],
)
def test_a_step_has_the_digest_that_version_0_1_stored(options, stored):
    assert digests_of(policy_of(owned(), **options))["s"].step == stored

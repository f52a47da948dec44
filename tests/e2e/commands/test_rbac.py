"""`teardown rbac` knows kinds as a real server does."""

import json

import yaml

from controller.kube.objects import GroupKind
from controller.policy.files.known_kinds import BUILT_IN
from tests.harness.kinds import definition
from tests.unit.cli.test_rbac import ITSELF, policy, rbac, verbs


def test_an_irregular_plural_comes_from_a_crd_in_the_file_or_from_the_cluster(api, teardown):
    crd, text = definition("Goose", plural="geese"), policy(kind="Goose")
    api.install_crd(crd)

    assert "gooses for Goose" in rbac(text)[1]
    assert list(verbs(rbac(f"{text}---\n{yaml.dump(crd)}")[0])) == [("geese",), *ITSELF]
    discovered = teardown("rbac", "-f", "-", "--discover", "-o", "json", stdin=text)
    assert list(verbs(api.apply(json.loads(discovered.stdout)))) == [("geese",), *ITSELF]
    assert discovered.stderr == ""


def test_the_built_in_kinds_are_as_the_server_has_them(api):
    # The group of an earlier test's CRD may still be listed, and no longer be served.
    known, groups = {kind.group for kind in BUILT_IN}, api.request("GET", "/apis")["groups"]
    versions = [g["preferredVersion"]["groupVersion"] for g in groups if g["name"] in known]
    served = {
        GroupKind.of(version, each["kind"]): (each["name"], each["namespaced"])
        for version in ("v1", *versions)
        for each in api.request("GET", f"/api{'s' * ('/' in version)}/{version}")["resources"]
        if "delete" in each["verbs"]
    }

    shared = served.keys() & BUILT_IN.keys()
    assert len(shared) > 40
    assert {k: (BUILT_IN[k].plural, BUILT_IN[k].namespaced) for k in shared} == {
        kind: served[kind] for kind in shared
    }

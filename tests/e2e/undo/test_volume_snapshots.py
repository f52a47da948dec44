"""The data of a VolumeSnapshot is guarded like a volume's. No snapshot controller runs here."""

import pytest

from tests.harness.kinds import definition
from tests.harness.objects import unique
from tests.support.comparing import delete, restore

GROUP = "snapshot.storage.k8s.io"
SNAPSHOT, CONTENT = "VolumeSnapshot", "VolumeSnapshotContent"


@pytest.fixture
def taken(api):
    for kind in (SNAPSHOT, CONTENT):
        crd = definition(kind, group=GROUP, namespaced=kind == SNAPSHOT)
        crd["metadata"]["annotations"] = {"api-approved.kubernetes.io": "unapproved, a test"}
        api.install_crd(crd)

    def taken(name, namespace, *, imported=False):
        content = unique(name)
        asks = (
            {"volumeSnapshotContentName": content}
            if imported
            else {"persistentVolumeClaimName": "a"}
        )
        status = {"boundVolumeSnapshotContentName": content}
        made = api.create(SNAPSHOT, name, namespace=namespace, spec={"source": asks}, status=status)
        spec = {
            "deletionPolicy": "Delete",
            "driver": "disks.example.com",
            "source": {"snapshotHandle": f"snap-{name}"} if imported else {"volumeHandle": "disk"},
            "volumeSnapshotRef": {k: made["metadata"][k] for k in ("namespace", "name", "uid")},
        }
        return api.create(CONTENT, content, spec=spec, status={"snapshotHandle": f"snap-{name}"})

    return taken


def test_it_is_retained_and_bound_again_and_never_taken_anew(api, teardown, taken):
    name = api.new_namespace()
    dynamic, lost = taken("nightly", name), taken("lost", name)
    imported, bystander = taken("imported", name, imported=True), taken("other", api.namespace)

    assert f"bound to {SNAPSHOT} {name}/nightly" in delete(teardown, "namespace", name, code=4)
    assert teardown("plan", f"{SNAPSHOT}/lost", "-n", name, "--strict").returncode == 0
    delete(teardown, "namespace", name, "--keep-volumes")
    policies = [api.get(c)["spec"]["deletionPolicy"] for c in (dynamic, imported, bystander)]
    assert policies == ["Retain", "Retain", "Delete"]
    api.delete(lost)

    assert list(restore(teardown, "--last", code=1)["lost"]) == [f"{SNAPSHOT} lost"]

    assert api.names(SNAPSHOT, name) == ["imported", "nightly"]
    for snapshot in api.list(SNAPSHOT, name):
        own = snapshot["metadata"]["name"]
        (content,) = snapshot["spec"]["source"].values()
        spec = api.get(CONTENT, content)["spec"]
        assert spec["source"] == {"snapshotHandle": f"snap-{own}"}
        assert spec["volumeSnapshotRef"] == {"namespace": name, "name": own}
        assert spec["deletionPolicy"] == "Delete"
    assert (api.exists(dynamic), api.exists(imported)) == (False, True)

"""`--purge`: a StatefulSet's claims, the objects of hooks, and the Namespace."""

from tests.harness import eventually, rule
from tests.support.charts import (
    KEEP,
    RECORD,
    config_map,
    deployment,
    hook,
    new_crd,
    rewrite_record,
    stateful_set,
)


def names(objects):
    return {each["name"] for each in objects}


def reasons(report):
    return {each["name"]: each["note"] for each in report["kept"]}


def with_claims(api):
    eventually(lambda: len(api.names("PersistentVolumeClaim")) == len(api.names("Pod")) == 2)


def test_nothing_is_left_but_data_goes_only_with_consent(api, helm, on_release):
    helm.install("shop", stateful_set("db"), config_map("first", annotations=hook("pre-install")))
    helm.install(
        "shop",
        stateful_set("db"),
        config_map("upgrade", annotations=hook("pre-upgrade")),
        config_map("before", annotations=hook("pre-delete")),
        config_map("after", annotations=hook("post-delete")),
    )
    with_claims(api)
    volume = api.create(
        "PersistentVolume",
        api.namespace,
        spec={
            "accessModes": ["ReadWriteOnce"],
            "capacity": {"storage": "1Gi"},
            "csi": {"driver": "disk.example.com", "volumeHandle": "a"},
            "persistentVolumeReclaimPolicy": "Delete",
            "claimRef": {"namespace": api.namespace, "name": "data-db-0"},
        },
    )
    api.patch("PersistentVolumeClaim", "data-db-0", {"spec": {"volumeName": api.namespace}})

    command = f"`teardown delete pvc data-db-0 data-db-1 -n {api.namespace}`"
    assert any(command in warning for warning in on_release("plan")["warnings"])
    assert on_release("delete", "--purge", "--yes", code=4)["deleted"] == []
    report = on_release("delete", "--purge", "--yes", "--keep-volumes")

    expected = {"db", "data-db-0", "data-db-1", "first", "upgrade", RECORD, api.namespace}
    assert expected <= names(report["deleted"])
    assert not api.exists("Namespace", api.namespace)
    assert api.get(volume)["spec"]["persistentVolumeReclaimPolicy"] == "Retain"


def test_what_others_use_stays_and_so_does_its_namespace(api, helm, on_release):
    helm.install(
        "shop",
        stateful_set("db"),
        config_map("marked", annotations=hook("pre-install") | KEEP),
        config_map("before", annotations=hook("pre-delete")),
    )
    with_claims(api)
    backup = deployment("backup")
    volumes = [{"name": "data", "persistentVolumeClaim": {"claimName": "data-db-1"}}]
    backup["spec"]["template"]["spec"]["volumes"] = volumes
    api.create("Deployment", "backup", spec=backup["spec"] | {"replicas": 0})

    api.annotate("StatefulSet", "db", {"teardown.dev/keep": "true"})
    assert "StatefulSet" not in str(layers := on_release("plan", "--purge")["layers"])
    assert "PersistentVolumeClaim" not in str(layers)
    api.annotate("StatefulSet", "db", {"teardown.dev/keep": None})
    # After Helm's own uninstall, only the record says what the claims were of.
    helm("uninstall", "shop", "--keep-history", "--no-hooks")
    eventually(lambda: not api.names("Pod"))
    kept = reasons(on_release("delete", "--purge", "--yes"))

    assert kept.keys() == {"data-db-1", "marked", api.namespace}
    assert kept["data-db-1"] == f"it is used by Deployment {api.namespace}/backup"
    assert api.names("PersistentVolumeClaim") == ["data-db-1"]


def test_a_delete_hook_goes_even_if_the_namespace_stays(api, helm, on_release):
    helm.install("shop", config_map("before", annotations=hook("pre-delete")))
    api.create("ConfigMap", "by-hand")

    kept = reasons(on_release("delete", "--purge", "--yes"))

    assert kept == {api.namespace: f"it also holds ConfigMap {api.namespace}/by-hand"}
    assert not api.exists("ConfigMap", "before")


def test_a_release_without_a_record_is_found_by_its_annotations(api, helm, on_release, teardown):
    elsewhere = api.new_namespace()
    helm.install("shop", stateful_set("db"), config_map("abroad", namespace=elsewhere))
    helm.install("shop", config_map("namesake"), namespace=elsewhere)
    with_claims(api)
    api.delete("Secret", RECORD)
    user = api.service_account("user", [rule("get delete", "namespaces")])
    api.grant(
        user.user, [rule("*", "*", g) for g in ("", "apps", "batch")], namespace=api.namespace
    )
    # The user's own account and role are in the Namespace, unless they are part of the release.
    ours = {"meta.helm.sh/release-name": "shop", "meta.helm.sh/release-namespace": api.namespace}
    for kind in ("ServiceAccount", "Role", "RoleBinding"):
        for each in api.list(kind):
            api.annotate(each, ours if each["metadata"]["name"] != "default" else {})

    limited = on_release("plan", "--purge", "--kubeconfig", user.kubeconfig)
    assert "cannot be listed" in reasons(limited)[api.namespace]
    assert teardown("plan", "--helm", "shoq", "--purge", "-n", api.namespace).returncode == 1
    assert "does not exist" in on_release("delete", "--yes", code=1)
    report = on_release("delete", "--purge", "--yes")

    assert {"db", "data-db-0", "abroad", api.namespace} <= names(report["deleted"])
    assert api.exists("ConfigMap", "namesake", namespace=elsewhere)


def test_a_marked_namespace_stays_even_if_it_would_go_after_the_hooks(api, helm, on_release):
    helm.install("shop", config_map("after", annotations=hook("post-delete")))
    storage = api.new_namespace()
    rewrite_record(api, lambda _: None, to=storage)
    api.annotate("Namespace", api.namespace, {"teardown.dev/keep": "true"})

    report = on_release(
        "delete", "--purge", "--storage-namespace", storage, "--trust-hooks", "--yes"
    )

    assert reasons(report) == {api.namespace: "teardown.dev/keep: true"}
    assert "deletionTimestamp" not in api.get("Namespace", api.namespace)["metadata"]


def test_what_a_hook_left_before_helm_was_interrupted_goes(api, helm, on_release):
    def interrupt(release):
        release["info"]["status"] = "uninstalling"
        release["hooks"][0]["last_run"]["phase"] = "Succeeded"

    helm.install("shop", config_map("before", annotations=hook("pre-delete")))
    rewrite_record(api, interrupt)
    api.create("ConfigMap", "before", annotations=hook("pre-delete"))
    api.create("ConfigMap", "by-hand")

    assert "before" in names(on_release("delete", "--purge", "--yes")["deleted"])
    assert not api.exists("ConfigMap", "before")


def test_with_crds_leaves_a_crd_that_an_upgrade_took_out_of_the_chart(api, helm, on_release):
    crd = new_crd("Retired")
    crd["metadata"]["annotations"] = KEEP
    helm.install("shop", config_map("settings"), crd)
    helm.install("shop", config_map("settings"))

    kept = reasons(on_release("delete", "--with-crds", "--yes"))

    assert kept == {crd["metadata"]["name"]: "only a superseded revision has it"}
    assert api.exists(crd)


def test_an_object_of_a_superseded_revision_is_named_and_goes_only_with_purge(
    api, helm, on_release
):
    helm.install("shop", config_map("settings"), config_map("old"))
    annotations = api.get("ConfigMap", "old")["metadata"]["annotations"]
    helm.install("shop", config_map("settings"))
    api.create("ConfigMap", "old", annotations=annotations)

    assert "only a superseded revision" in reasons(on_release("plan"))["old"]
    assert "old" in names(on_release("delete", "--purge", "--yes")["deleted"])

"""Each command line goes through the real `kubectl delete` and through ours, on equal objects.

The same objects must go, `-o name` must print the same, and both must succeed or both fail. The
deliberate differences are those of docs/delete.md, and each has its outcome spelt out here.
"""

import json
import os
import shlex
import threading
from contextlib import closing
from functools import partial
from http.server import SimpleHTTPRequestHandler, ThreadingHTTPServer
from typing import NamedTuple

import pytest
import yaml
from click.testing import CliRunner

from controller.cli.main import main
from tests.harness import ALL, Api, eventually, rule
from tests.harness.cleanup import unswept
from tests.harness.objects import unique
from tests.harness.processes import run

CONTAINERS = {"containers": [{"name": "a", "image": "a"}]}
WEB = {"app": "web"}
# Their controllers find nothing to create or adopt, so that every object has a known name.
WORKLOAD = {
    "replicas": 0,
    "selector": {"matchLabels": {"app": "idle"}},
    "template": {"metadata": {"labels": {"app": "idle"}}, "spec": CONTAINERS},
}
# Each of the last three owns the next. No kubelet runs, so a Pod on a node stays terminating.
OBJECTS = {
    "one ConfigMap a": {"labels": WEB},
    "one ConfigMap b": {"labels": WEB | {"tier": "front"}},
    "one ConfigMap c": {"labels": {"app": "db"}},
    "one Secret a": {"labels": WEB},
    "one Service a": {"spec": {"clusterIP": "None"}},
    "one Shop a": {},
    "one Shop held": {"finalizers": ["example.com/held"]},
    "two ConfigMap a": {"labels": WEB},
    "two Shop b": {},
    "two Pod placed": {"spec": CONTAINERS | {"nodeName": "gone"}},
    "- Region north": {},
    "one Deployment web": {"labels": WEB, "spec": WORKLOAD | {"paused": True}},
    "one ReplicaSet web-1": {"labels": WEB, "spec": WORKLOAD},
    "one Pod web-1-a": {"labels": WEB, "spec": CONTAINERS},
}
OWNERS = {"one ReplicaSet web-1": "one Deployment web", "one Pod web-1-a": "one ReplicaSet web-1"}

# The context's namespace is {one}.
SUCCEED = """
configmap a
cm/a secret/a
cm,secret a
cm b a
ConfigMaps a -n {two}
cm a -n={two}
cm a -n{two} --namespace {one}
deployments.v1.apps web
shops.example a
region north -n {two}
region north -A
cm absent --ignore-not-found
cm a absent --ignore-not-found=true
cm -l app=web
cm,secrets -l=app=web,tier!=front
cm --selector 'app in (web,db),!tier'
cm -l app=none
cm -Al app=web
cm -l app=web --all-namespaces=false
cm --field-selector metadata.name=b
pods --field-selector status.phase=Pending -l app=web
shops --field-selector metadata.name!=held -A
cm --all
pods --all
secret,svc --all=true
all --all
all -l app=web
all,cm --all --cascade=orphan
deploy web --cascade=orphan
deploy web --cascade=false
deploy web --cascade=foreground
--cascade deploy web
shop held --wait=false
--wait cm a
pod placed -n {two} --force
pod placed -n {two} --grace-period=0 --force=true
pod placed -n {two} --now --wait=false
pod placed -n {two} --grace-period=0 --wait=false
pod placed -n {two} --grace-period 7 --wait=false
cm a --dry-run=client
cm -l app=web --dry-run=server
cm a --dry-run=none --interactive=false
cm a --timeout=1m --request-timeout=40 --disable-compression
-f a.yaml
-f a.yaml -n {two}
-f=a.yaml,b.json
-f list.yaml -l app=web
-f two.yaml -A
-f two.yaml --all
-f tree
-Rf tree
-f tree --recursive=false
-f 'tree/*.json'
-f 'tree/[^a].*'
-f -
-f windows.yaml
-f stale.yaml
-f absent.yaml --ignore-not-found
-f {url}/a.yaml
-k overlay
cm a --context elsewhere
cm a --user nobody --token {token}
cm a --kubeconfig empty -s {server} --certificate-authority {authority} --token {token} -n {two}
cm a --insecure-skip-tls-verify
cm a --as somebody --as-group system:masters
"""
FAIL = """
cm
cm absent
cm a --all
cm a -l app=web
cm a -A
cm/a b
cm --all -l app=web
cm --all --field-selector metadata.name=a
cm --field-selector data.x=y
cm --all=false
nokind a
all/a
cm a -f a.yaml
cm a --cascade=sideways
cm a --dry-run=maybe
cm a --now --grace-period=5
cm a --force --grace-period=5
shop held --timeout=1s
-f two.yaml -n {one}
-f a.yaml -A
-f nowhere.yaml
-f {url}/nowhere.yaml
-k overlay -f a.yaml
-k tree
cm a --token wrong-token
cm a --user nobody
cm a --cluster nowhere
cm a --user nobody --dry-run=server
"""
# For kubectl and then for us: whether it succeeds, and what it changes.
DIFFER = {
    "cm a absent": ((False, ["one ConfigMap a"]), (True, ["one ConfigMap a"])),
    "-f absent.yaml": ((False, []), (True, [])),
    "-f empty": ((True, []), (False, [])),
    "-f a.yaml -f broken.yaml": ((False, ["one ConfigMap a"]), (False, [])),
    "cm absent --dry-run=client": ((True, []), (False, [])),
    "regions --all -n {two}": ((True, ["- Region north"]), (False, [])),
    "-f a.yaml --field-selector metadata.name=b": ((True, ["one ConfigMap a"]), (False, [])),
    "cm a --cascade orphan": ((False, ["one ConfigMap a"]), (False, [])),
    "cm a -v 1": ((True, ["one ConfigMap a"]), (False, [])),
}


class Outcome(NamedTuple):
    succeeded: bool
    changes: dict
    names: list


def config_map(name, **metadata):
    return {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name, **metadata}}


class Scene:
    def __init__(self, api, directory, url):
        self.api, self.directory, plane = api, directory, api.plane
        self.places = {"one": api.namespace, "two": api.new_namespace(), "-": None}
        self.words = self.places | {"url": url, "token": plane.token}
        self.words |= {"server": plane.server, "authority": plane.ca_file}
        self.env = {
            "KUBECONFIG": str(directory / "kubeconfig"),
            "KUBECACHEDIR": str(directory / unique("cache")),
            "KUBERC": "off",
            "NO_PROXY": "127.0.0.1",
            "PATH": f"{plane.binaries.kubectl.parent}{os.pathsep}{os.environ['PATH']}",
        }
        for namespace in filter(None, self.places.values()):
            eventually(lambda n=namespace: api.exists("ServiceAccount", "default", n))
        self._write_files()

    def _write_files(self):
        one, two = self.places["one"], self.places["two"]
        reader = self.api.service_account("nobody", [rule("get list", "configmaps")])
        config = json.loads(self.api.plane.kubeconfig.read_text())
        context = config["contexts"][0]["context"]
        context["namespace"] = one
        config["contexts"] += [{"name": "elsewhere", "context": context | {"namespace": two}}]
        config["users"] += [{"name": "nobody", "user": {"token": reader.token}}]
        a, b, c = (json.dumps(config_map(name)) for name in "abc")
        secret = json.dumps(config_map("a") | {"kind": "Secret"})
        labelled = [config_map("a", labels=WEB), config_map("b")]
        both = "---\n---\n".join(yaml.safe_dump(config_map(name)) for name in "ab")
        for name, content in {
            "kubeconfig": json.dumps(config),
            "empty": "",
            "a.yaml": yaml.safe_dump(config_map("a")),
            "b.json": b,
            "two.yaml": json.dumps(config_map("a", namespace=two)),
            "list.yaml": yaml.safe_dump({"apiVersion": "v1", "kind": "List", "items": labelled}),
            "windows.yaml": f"# saved\n---\n{both}".replace("\n", "\r\n").encode("utf-16"),
            "stale.yaml": json.dumps(config_map("a", uid="another", resourceVersion="1")),
            "absent.yaml": json.dumps(config_map("absent")),
            "broken.yaml": "kind: [",
            "tree/a.yml": a,
            "tree/c.json": c,
            "tree/SHARED.YAML": secret,
            "tree/notes.txt": secret,
            "tree/.platform/b.yaml": b,
            "outside/secret.yaml": secret,
            "overlay/a.yaml": a,
            "overlay/kustomization.yaml": f"namespace: {two}\nresources: [a.yaml]",
        }.items():
            path = self.directory / name
            path.parent.mkdir(exist_ok=True, parents=True)
            path.write_bytes(content if isinstance(content, bytes) else content.encode())
        (self.directory / "tree" / "linked").symlink_to(self.directory / "outside")

    def live(self):
        places = {namespace: place for place, namespace in self.places.items()}
        found = {
            f"{places.get(meta.get('namespace'))} {kind} {meta['name']}": each
            for kind in {key.split()[1] for key in OBJECTS}
            for each in self.api.list(kind, None if kind == "Region" else ALL)
            for meta in [each["metadata"]]
        }
        return {key: found[key] for key in OBJECTS if key in found}

    def changes(self):
        """What has become of the objects, once the garbage collector has done its part."""

        def settled():
            live = self.live()
            for key, owner in OWNERS.items():
                is_owned = key in live and live[key]["metadata"].get("ownerReferences")
                assert not is_owned or owner in live
            return [live]

        (live,) = eventually(settled, "the garbage collector")
        return {key: fate for key in OBJECTS if (fate := _fate(key, live.get(key)))}

    def reset(self):
        api, live = self.api, self.live()
        is_broken = any(_fate(key, live.get(key)) for key in {*OWNERS, *OWNERS.values()})
        for key, fields in OBJECTS.items():
            place, kind, name = key.split()
            if _fate(key, live.get(key)) or (is_broken and name.startswith("web")):
                if key in live and "finalizers" in fields:
                    api.drop_finalizer(live[key])
                elif key in live:
                    self._remove(live[key])
                owner = live[OWNERS[key]] if key in OWNERS else None
                namespace = self.places[place]
                live[key] = api.create(kind, name, namespace=namespace, owner=owner, **fields)
        if is_broken:
            for key in OWNERS:  # The collector follows each kind with a watch of its own.
                api.seen_by_collector(live[key])

    def _remove(self, obj):
        self.api.delete(obj, propagation="Orphan", gracePeriodSeconds=0)
        self.api.gone(obj)

    def split(self, line):
        return [*shlex.split(line.format(**self.words)), "-o=name"]

    def teardown(self, *words, stdin=None):
        return CliRunner().invoke(main, words, stdin, self.env, catch_exceptions=False)

    def both(self, line):
        stdin, program = json.dumps(config_map("b")), [self.api.plane.binaries.kubectl]
        self.reset()
        theirs = run(
            program, self.api.plane, "delete", *self.split(line), stdin=stdin, env=self.env
        )
        names = [name for name in theirs.stdout.split() if "/" in name]
        names = [name for name in names if name != "configmap/kube-root-ca.crt"]
        expected = Outcome(theirs.returncode == 0, self.changes(), names)
        self.reset()
        ours = self.teardown("delete", *self.split(line), "--yes", stdin=stdin)
        print(theirs.stderr, ours.stderr)
        assert self.api.plane.token not in ours.output
        assert "wrong-token" not in ours.output
        outcome = Outcome(ours.exit_code == 0, self.changes(), ours.stdout.split())
        if "deployment.apps/web" in names and "--cascade=orphan" not in line:
            # kubectl lists each kind in turn, and the garbage collector may get to this one first.
            for each in (expected, outcome):
                each.names[:] = [name for name in each.names if name != "replicaset.apps/web-1"]
        return expected, outcome


def _fate(key, obj):
    if not obj:
        return "gone"
    if "deletionTimestamp" in obj["metadata"]:
        return f"terminating for {obj['metadata']['deletionGracePeriodSeconds']}s"
    return "orphaned" if key in OWNERS and not obj["metadata"].get("ownerReferences") else None


@pytest.fixture(scope="module")
def shared_scene(plane, tmp_path_factory):
    directory = tmp_path_factory.mktemp("manifests")
    handler = partial(SimpleHTTPRequestHandler, directory=directory)
    with closing(Api(plane)) as api, ThreadingHTTPServer(("127.0.0.1", 0), handler) as server:
        threading.Thread(target=server.serve_forever, daemon=True).start()
        yield Scene(api, directory, f"http://127.0.0.1:{server.server_port}")
        server.shutdown()
        plane.cleaner.clean(unswept(api))


@pytest.fixture
def scene(shared_scene, monkeypatch):
    monkeypatch.chdir(shared_scene.directory)
    return shared_scene


@pytest.mark.parametrize("line", SUCCEED.strip().splitlines())
def test_both_succeed(scene, snapshots, line):
    theirs, ours = scene.both(line)

    assert theirs.succeeded
    assert ours == theirs
    token = scene.api.plane.token.encode()
    assert not any(token in file.read_bytes() for file in snapshots.rglob("*") if file.is_file())


@pytest.mark.parametrize("line", FAIL.strip().splitlines())
def test_both_fail(scene, line):
    theirs, ours = scene.both(line)

    assert not theirs.succeeded
    assert ours == theirs


@pytest.mark.parametrize("line", DIFFER)
def test_a_deliberate_difference(scene, line):
    assert tuple((each.succeeded, [*each.changes]) for each in scene.both(line)) == DIFFER[line]


def test_a_missing_name_fails_as_for_kubectl_if_that_is_asked_for(scene):
    theirs, ours = scene.both("cm a absent --ignore-not-found=false")

    assert ours == theirs == (False, {"one ConfigMap a": "gone"}, ["configmap/a"])


@pytest.mark.parametrize("command", ["plan", "protect --dry-run", "unprotect --dry-run"])
def test_the_other_commands_mind_ignore_not_found(scene, command):
    scene.reset()

    def status(line):
        return scene.teardown(*command.split(), *line.split()).exit_code

    assert status("cm absent") == 1
    assert status("cm absent --ignore-not-found") == 0
    assert status("cm a absent --ignore-not-found") == 0
    assert status("cm a absent --ignore-not-found=false") == 1
    assert status("-f a.yaml,absent.yaml") == 0
    assert status("-f a.yaml,absent.yaml --ignore-not-found=false") == 1


def test_force_ends_a_pod_that_is_already_terminating(scene):
    scene.reset()
    pod = scene.live()["two Pod placed"]
    scene.api.delete(pod)

    result = scene.teardown("delete", *scene.split("pod placed -n {two} --force --yes"))

    assert (result.exit_code, scene.changes()) == (0, {"two Pod placed": "gone"})
    assert "may go on running" in result.stderr


def test_force_reaches_a_pod_that_would_go_along_with_its_owner(scene):
    api, namespace = scene.api, scene.api.new_namespace()
    owner = api.create("ReplicaSet", "web", namespace=namespace, spec=WORKLOAD)
    spec = CONTAINERS | {"nodeName": "gone"}
    pod = api.create("Pod", "web-a", namespace=namespace, owner=owner, spec=spec)

    result = scene.teardown(
        "delete", "all", "--all", "-n", namespace, "--force", "--yes", "--timeout=20s"
    )

    assert (result.exit_code, api.exists(pod)) == (0, False)


def test_all_names_what_stays_because_its_owner_is_kept(scene):
    api, namespace = scene.api, scene.api.new_namespace()
    kept = api.create(
        "ConfigMap", "kept", namespace=namespace, labels={"teardown.dev/keep": "true"}
    )
    plain = api.create("ConfigMap", "plain", namespace=namespace)
    for name, owner in (("stays", kept), ("goes", plain)):
        api.create("Secret", name, namespace=namespace, owner=owner)

    result = scene.teardown("delete", "cm,secrets", "--all", "-n", namespace, "--yes", "-o", "json")

    assert result.exit_code == 0
    assert {each["name"] for each in json.loads(result.stdout)["kept"]} == {"kept", "stays"}
    assert api.names("Secret", namespace) == ["stays"]


def test_orphaning_changes_the_plan_and_no_flag_stands_for_allow(scene):
    scene.reset()
    api, words = scene.api, ("deploy/web", "cm/mounted", "-o", "json")
    api.create("ConfigMap", "mounted")
    volumes = {"volumes": [{"name": "a", "configMap": {"name": "mounted"}}]}
    template = {"template": {"spec": volumes}}
    replicas = api.patch(scene.live()["one ReplicaSet web-1"], {"spec": template})

    def planned(*flags):
        plan = json.loads(scene.teardown("plan", *words, *flags).stdout)
        return [each["name"] for each in plan["goesAlong"]], [e["harm"] for e in plan["harms"]]

    assert planned() == (["web-1-a", "web-1"], [])
    assert planned("--cascade=orphan") == ([], ["breaks"])
    forced = scene.teardown("delete", *words, "--cascade=orphan", "--force", "--yes")
    assert (forced.exit_code, scene.changes()) == (4, {})
    assert scene.teardown("delete", *words, "--yes").exit_code == 0
    assert not api.exists(replicas)


def test_without_waiting_it_still_waits_between_layers(scene):
    scene.reset()

    words = "delete", "shop/held", "cm/c", "--wait=false", "--timeout=1s", "--yes"

    assert scene.teardown(*words).exit_code == 3
    assert scene.changes() == {"one Shop held": "terminating for 0s"}


def test_the_findings_of_a_scan_are_deleted_by_their_uids(scene):
    scene.reset()
    scan = scene.teardown("scan", "-n", scene.places["one"], "--cause", "Unused", "-o", "json")
    report = json.loads(scan.stdout)
    report["findings"] = [e for e in report["findings"] if e["object"]["name"] in ("b", "c")]
    assert len(report["findings"]) == 2
    scene.api.delete("ConfigMap", "c")
    scene.reset()

    result = scene.teardown("delete", "-f", "-", "--yes", stdin=json.dumps(report))

    assert (result.exit_code, scene.changes()) == (0, {"one ConfigMap b": "gone"})
    assert "has replaced the object that the scan found" in result.stdout
    nothing = json.dumps(report | {"findings": []})
    assert scene.teardown("delete", "-f", "-", "--yes", stdin=nothing).exit_code == 0


def test_an_object_that_stops_matching_the_field_selector_stays(scene, start_proxy):
    scene.reset()
    proxy, pod = start_proxy(scene.api.plane), scene.live()["one Pod web-1-a"]
    proxy.before(
        lambda _: scene.api.patch_status(pod, {"phase": "Running"}),
        method="DELETE",
        where=lambda request: "dryRun" not in request.query,
        times=1,
    )
    line = f"pods --field-selector status.phase=Pending -n {{one}} --kubeconfig {proxy.kubeconfig}"

    result = scene.teardown("delete", *scene.split(line), "--yes")

    assert (result.exit_code, scene.changes()) == (1, {})
    assert "has changed since the plan" in result.stderr
    scene.api.delete(pod)


def test_a_subject_is_not_orphaned_since_its_steps_would_still_run(scene):
    scene.reset()
    subject = scene.api.create("Shop", "guarded", finalizers=["teardown.dev/shops"])

    result = scene.teardown("delete", "shop/guarded", "--cascade=orphan", "--yes")

    assert (result.exit_code, "would not stop the policy" in result.stderr) == (1, True)
    assert "deletionTimestamp" not in scene.api.get(subject)["metadata"]
    scene.api.patch(subject, {"metadata": {"finalizers": None}})
    scene.api.delete(subject)


def test_a_namespace_is_emptied_in_order_but_need_not_be_waited_for(scene):
    api = scene.api
    namespace = api.new_namespace(finalizers=["example.com/held"])
    settings = api.create("ConfigMap", "settings", namespace=namespace)

    result = scene.teardown("delete", "ns", namespace, "--wait=false", "-o", "name", "--yes")

    assert (result.exit_code, result.stdout) == (0, f"namespace/{namespace}\n")
    assert not api.exists(settings)
    api.drop_finalizer(api.terminating("Namespace", namespace))


def test_protect_takes_the_same_targets_and_covers_what_they_own(scene):
    scene.reset()
    owned = scene.api.create("Secret", "owned", owner=scene.live()["one ConfigMap a"])

    output = scene.teardown("protect", "cm,secrets", "--all", "--dry-run").stdout
    scene.api.delete(owned)

    protected = [line.split()[1] for line in output.splitlines() if "would be protected" in line]
    assert sorted(each.partition("/")[2] for each in protected) == ["a", "a", "b", "c", "owned"]


def test_every_flag_of_kubectl_is_known(scene):
    program = [scene.api.plane.binaries.kubectl]
    helps = (run(program, scene.api.plane, *words) for words in (["delete", "-h"], ["options"]))
    lines = [line for each in helps for line in (each.stdout + each.stderr).splitlines()]
    theirs = {
        flag.rstrip(",")
        for line in lines
        if line.startswith("    -")
        for flag in line.partition("=")[0].split()
    }
    ours = {flag for each in main.get_command(None, "delete").params for flag in each.opts}

    assert len(theirs) > 40
    assert theirs - ours == set()

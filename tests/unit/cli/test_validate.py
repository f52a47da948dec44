"""`teardown validate`, and the reading of policy files that `plan` and `rbac` share with it."""

import json

import pytest
import yaml
from click.testing import CliRunner
from hypothesis import given, settings
from hypothesis import strategies as st

from controller.cli.main import main
from controller.engine.actions import ACTIONS
from controller.policy.files import documents
from controller.policy.files.reading import Contents
from tests.harness.kinds import definition

POLICY = """\
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: shop
spec:
  subject: {apiVersion: example.com/v1, kind: Shop}
  steps:
  - name: maps
    timeout: 10m
    delete:
      objects:
      - apiVersion: v1
        kind: ConfigMap
        labelSelector:
          matchLabels:
            example.com/shop: ${subject.metadata.name}
        where: >-
          object.metadata.name != 'café 🛒'
"""
DOC = yaml.safe_load(POLICY)
OTHER = {"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": "x"}}
SAVED = {
    "crlf": POLICY.replace("\n", "\r\n").encode(),
    "bom": POLICY.encode("utf-8-sig"),
    "utf-16": POLICY.replace("\n", "\r\n").encode("utf-16"),
    "utf-16 with no mark": POLICY.encode("utf-16-be"),
    "json": json.dumps(DOC).encode(),
    "json with tabs": json.dumps(DOC, indent="\t").encode("utf-8-sig"),
    "json stream": f"{json.dumps(OTHER)}\n{json.dumps(DOC, indent=2)}".encode(),
    "json stream with tabs around": f"\t{json.dumps(OTHER)}\n\t{json.dumps(DOC)}\n\t\n".encode(),
    "json and then yaml": f"{json.dumps(OTHER)}\n---\n{POLICY}".encode(),
    "a key like a comment": f"//: note\n---\n{POLICY}".encode(),
    "json values on one line": "".join(
        json.dumps(each, ensure_ascii=False) for each in (OTHER | {"data": {"a": "é🛒"}}, [], DOC)
    ).encode(),
    "an anchor used twice": f"{POLICY}status: [&a 1, &a 2, *a, !custom {{1: 2}}]\n".encode(),
    "a tag on a list": f"{POLICY}status: !!int []\n".encode(),
    "list": yaml.dump({"apiVersion": "v1", "kind": "List", "items": [OTHER, DOC]}).encode(),
    "empty documents": f"---\n# nothing\n---\n{POLICY}---\n...\n".encode(),
    "other kinds": f"{yaml.dump(OTHER)}---\n{POLICY}".encode(),
    "joined with cat": f"{yaml.dump(OTHER)}\ufeff---\n{POLICY}".encode(),
    "empty fields": f"{POLICY}  clusters:\n  timeout: ~\nstatus:\n".encode(),
    "anchors": POLICY.replace(
        "spec:\n  subject: {apiVersion: example.com/v1, kind: Shop}",
        "status: &base {apiVersion: example.com/v1, kind: Order}\n"
        "spec:\n  subject: {<<: *base, kind: Shop}",
    ).encode(),
}


def read(content):
    contents = Contents(ACTIONS)
    contents.add("f", content if isinstance(content, bytes) else content.encode())
    return contents


def validate(*args, stdin=None):
    return CliRunner().invoke(main, ["validate", *map(str, args)], stdin, catch_exceptions=False)


@pytest.mark.parametrize("way", SAVED)
def test_a_policy_reads_the_same_however_it_was_saved(way):
    contents = read(SAVED[way])

    assert contents.findings == []
    assert [each.spec for each in contents.policies] == [read(POLICY).policies[0].spec]


@pytest.mark.parametrize(
    ("old", "new", "line", "field", "words"),
    [
        ("labelSelector", "lableSelector", 14, ".lableSelector", "did you mean labelSelector?"),
        ("timeout: 10m", "onTimeout: hold", 9, ".onTimeout", "did you mean Hold?"),
        ("10m", "10 minutes", 9, ".timeout", "not a duration"),
        ("10m", "600", 9, ".timeout", "must be a duration"),
        ("timeout: 10m", "name: again", 9, "spec.steps[0].name", "already on line 8"),
        ("timeout: 10m", "after: [maps]", 9, ".after", "cycle"),
        ("${subject.metadata.name}", "true", 16, ".example.com/shop", "put it in quotes"),
        ("${subject.metadata.name}", "", 16, ".example.com/shop", "left blank"),
        ("timeout: 10m", "when:", 9, ".when", "left blank"),
        ("  steps:", "  inUseBy:\n  steps:", 7, "spec.inUseBy", "left blank"),
        ("${subject.", "${subjet.", 16, ".example.com/shop", "does not compile"),
        ("!=", "!!", 17, ".where", "does not compile"),
        ("kind: ConfigMap", "kind: configmaps", 13, ".kind", "did you mean ConfigMap?"),
        ("kind: ConfigMap", "kind: Deployment", 12, ".apiVersion", "group apps"),
        ("kind: ConfigMap", "kind: Node\n        namespace: a", 14, ".namespace", "cluster-scoped"),
        (", kind: Shop", "", 6, "spec.subject.kind", "required"),
        ("kind: TeardownPolicy", "kind: TearDownPolicy", 2, "kind", "mean TeardownPolicy?"),
        ("v1alpha1", "v1", 1, "apiVersion", "did you mean teardown.dev/v1alpha1?"),
        ("name: shop", "name: Shop", 4, "metadata.name", "DNS name"),
        ("  steps:", "steps:", 7, "steps", "indented"),
        ("    timeout", "\ttimeout", 9, "", "not tabs"),
        ("10m", "\x1b[2J", 9, "", "'\\x1b'"),
        ("timeout: ", "timeout:\xa0", 10, "", "line 9 has a no-break space"),
        ("apiVersion: teardown", "```yaml\napiVersion: teardown", 1, "", "Markdown fence"),
        ("10m", "*nowhere", 9, "", "undefined alias"),
        ("10m", "{{ .Values.timeout }}", 9, "", "template"),
    ],
)
def test_a_fault_is_reported_once_with_its_line_and_field(old, new, line, field, words):
    (finding,) = read(POLICY.replace(old, new)).errors

    assert finding.line == line
    assert finding.field.endswith(field)
    assert words in finding.message


def test_every_fault_of_every_file_is_reported_in_one_run(tmp_path):
    faulty = POLICY.replace("timeout", "timout").replace("!=", "!!") + "  mode: audit\n"
    (tmp_path / "a.yaml").write_text(faulty)
    (tmp_path / "b.yml").write_bytes(POLICY.replace("🛒", "").encode("cp1252"))
    (tmp_path / "c.json").write_text(json.dumps(DOC))
    (tmp_path / "._a.yaml").write_bytes(b"\x00\x05\x16")
    (tmp_path / "notes.txt").write_text("{")

    result = validate("-f", tmp_path, "-f", "-", "-f", tmp_path / "absent.yaml", stdin=POLICY)

    places = [line.split(": ")[0].rpartition("/")[2] for line in result.stderr.splitlines()]
    expected = ["a.yaml:9", "a.yaml:17", "a.yaml:19", "b.yml:18", "<stdin>:4", "absent.yaml"]
    assert places == [*expected, "Error"]
    assert (result.exit_code, result.stdout) == (1, "TeardownPolicy shop is valid\n")


def test_an_unfamiliar_built_in_kind_is_only_a_warning():
    result = validate("-f", "-", "-o", "json", stdin=POLICY.replace("ConfigMap", "ConfgMap"))

    report = json.loads(result.stdout)
    assert (result.exit_code, report["valid"]) == (0, True)
    assert [(f["severity"], f["line"]) for f in report["findings"]] == [("warning", 13)]
    assert "did you mean ConfigMap?" in report["findings"][0]["message"]


def findings_of(*docs):
    result = validate("-f", "-", "-o", "json", stdin=yaml.dump_all(docs))
    return [
        (f["severity"], f["field"], f["message"]) for f in json.loads(result.stdout)["findings"]
    ]


def selecting(kind, selection):
    steps = [{"name": "a", "delete": {"objects": [selection]}}]
    spec = {"adopt": [selection]} if kind == "ResourceTracker" else DOC["spec"] | {"steps": steps}
    return DOC | {"kind": kind, "spec": spec}


@pytest.mark.parametrize("kind", ["TeardownPolicy", "ResourceTracker"])
@pytest.mark.parametrize(
    ("group", "named", "meant"),
    [
        ("dask.org", "DaskClustr", "DaskCluster"),
        ("dask.org", "daskcluster", "DaskCluster"),
        ("dsak.org", "DaskCluster", "dask.org"),
        ("dask.org", "DaskCluster", None),
        ("dask.org", "Scheduler", None),
    ],
)
def test_a_kind_that_nearly_matches_a_crd_beside_it_is_warned_of(kind, group, named, meant):
    doc = selecting(kind, {"apiVersion": f"{group}/v1", "kind": named, "name": "a"})

    found = findings_of(doc, definition("DaskCluster", group="dask.org"))

    hints = [(severity, message.partition("; ")[2]) for severity, _, message in found]
    assert hints == ([("warning", f"did you mean {meant}?")] if meant else [])


@pytest.mark.parametrize("kind", ["TeardownPolicy", "ResourceTracker"])
def test_a_namespace_on_a_cluster_scoped_object_is_warned_of(kind):
    doc = selecting(kind, {"apiVersion": "v1", "kind": "Secret", "name": "a"})

    ((severity, field, message),) = findings_of(doc | {"metadata": {"name": "a", "namespace": "b"}})

    assert (severity, field) == ("warning", "metadata.namespace")
    assert f"a {kind} is cluster-scoped" in message


@pytest.mark.parametrize("comment", ["// why", "/* why */"])
@pytest.mark.parametrize("line", [1, 2, 3, 6])
def test_a_comment_in_json_is_named_as_the_cause(comment, line):
    lines = json.dumps(DOC, indent=2).split("\n")
    lines.insert(line - 1, comment)

    (finding,) = read("\n".join(lines)).errors

    assert finding.line == line
    assert finding.message.startswith("JSON cannot hold a comment")


def test_a_comment_in_a_later_json_value_does_not_become_part_of_a_value():
    (finding,) = read(f'{json.dumps(DOC)}\n{{"replicas": 1 // why\n}}').errors

    assert (finding.line, finding.message[:26]) == (2, "JSON cannot hold a comment")


def test_lines_are_counted_across_json_values():
    faulty = json.dumps(DOC, indent=2).replace('"timeout"', '"timout"')
    text = f"{json.dumps(OTHER, indent=2)}\n\n{json.dumps(OTHER)} {faulty}"

    (finding,) = read(text).errors

    assert "timout" in text.split("\n")[finding.line - 1]


def test_namesakes_are_warned_of_unless_the_subject_is_cluster_scoped():
    by_name = {"allNamespaces": True, "name": "${subject.metadata.name}"}
    doc = selecting("TeardownPolicy", {"apiVersion": "v1", "kind": "Secret", **by_name})

    ((severity, field, message),) = findings_of(doc, definition("Shop"))

    assert (severity, field) == ("warning", "spec.steps[0].delete.objects[0]")
    assert "same name in another namespace" in message
    assert findings_of(doc, definition("Shop", namespaced=False)) == []


@pytest.mark.parametrize("kind", ["TeardownPolicy", "ResourceTracker"])
def test_a_null_that_kubectl_apply_would_drop_is_warned_of(kind):
    target = {"apiVersion": "v1", "kind": "ConfigMap", "name": "b"}
    merge = {"data": {"stays": "x", "goes": None}, "list": [None]}
    if kind == "ResourceTracker":
        spec, field = {"changes": [{"target": target, "merge": merge}]}, "changes[0]"
    else:
        steps = [{"name": "undo", "patch": {"objects": [target], "merge": merge}}]
        spec, field = DOC["spec"] | {"steps": steps}, "steps[0].patch"
    document = json.dumps(DOC | {"kind": kind, "spec": spec})

    report = json.loads(validate("-f", "-", "-o", "json", stdin=document).stdout)

    (finding,) = report["findings"]
    assert (finding["severity"], finding["field"]) == ("warning", f"spec.{field}.merge.data.goes")
    assert report["valid"]
    assert "--server-side" in finding["message"]


@pytest.mark.parametrize("text", ["", yaml.dump(OTHER), "just words", "kind: List\nitems: []"])
def test_a_file_with_no_policy_is_not_called_valid(text):
    result = validate("-f", "-", stdin=text)

    assert result.exit_code == 1
    assert "no TeardownPolicy" in result.stderr


def test_a_tracker_is_checked_too():
    tracker = """
        apiVersion: teardown.dev/v1alpha1
        kind: ResourceTracker
        metadata: {name: shop.team-a}
        spec:
          adopt:
          - {apiVersion: v1, kind: ConfigMap, allNamespaces: true, name: a}
    """
    assert validate("-f", "-", stdin=tracker).stdout == "ResourceTracker shop.team-a is valid\n"
    narrows_nothing = validate("-f", "-", stdin=tracker.replace(", name: a", ""))
    assert "<stdin>:7: spec.adopt[0]: this selection narrows nothing" in narrows_nothing.stderr


def test_a_files_text_does_not_reach_the_terminal_as_control_characters():
    result = validate("-f", "-", stdin=f'{POLICY}  "\\e]0;title\\a": 1\n')

    assert "spec.\\x1b]0;title\\x07: no such field" in result.stderr


LAUGHS = "a0: &a0 [x, x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}, *a{n}]\n" for n in range(60))
TOWER = "a0: &a0 [x]\n" + "".join(f"a{n + 1}: &a{n + 1} [*a{n}]\n" for n in range(200))


@pytest.mark.parametrize(
    ("text", "words"),
    [
        (LAUGHS, "500,000 values"),
        (TOWER, "nested deeper"),
        ("[" * 1_000_000, "nested deeper"),
        ("a: &a [*a]", "nested deeper"),
        ("#" * (documents.MAX_BYTES + 1), "8 MiB"),
    ],
    ids=["aliases", "depth by aliases", "depth", "itself", "size"],
)
def test_a_file_past_a_limit_is_refused(text, words):
    (finding,) = read(text).errors

    assert words in finding.message


def _places(value, path=()):
    yield path
    if isinstance(value, dict | list):
        for key in value if isinstance(value, dict) else range(len(value)):
            yield from _places(value[key], (*path, key))


ANYTHING = st.recursive(
    st.none() | st.booleans() | st.integers() | st.sampled_from(["", "x", "${", "List", "a\n"]),
    lambda inner: (
        st.lists(inner, max_size=2)
        | st.dictionaries(st.sampled_from(["kind", "items", "name", "<<"]), inner, max_size=2)
    ),
    max_leaves=4,
)


@settings(derandomize=True, deadline=None, max_examples=300, database=None)
@given(st.sampled_from(list(_places(DOC))[1:]), ANYTHING)
def test_any_value_in_any_field_gives_a_policy_or_a_fault(path, value):
    doc = inner = json.loads(json.dumps(DOC))
    for key in path[:-1]:
        inner = inner[key]
    inner[path[-1]] = value

    contents = read(yaml.dump(doc))

    assert bool(contents.policies) != bool(contents.errors)
    assert all(each.line for each in contents.findings)


def test_it_points_out_a_step_that_deletes_claims():
    result = validate("-f", "-", stdin=POLICY.replace("ConfigMap", "PersistentVolumeClaim"))
    assert result.exit_code == 0
    assert "step maps deletes claims without asking" in result.stdout

"""Policies as the witness understands them. Nothing here comes from the controller's code.

Each part says the same thing twice: `spec` in the product's language, and a predicate in Python.
"""

from dataclasses import dataclass

API_VERSION, GROUP = "example.com/v1", "example.com"
SUBJECT, REFERRER, LIST_HOLDER, CLUSTER_SCOPED = "Shop", "Order", "Gateway", "Region"
DEPENDS_ON = "config.kubernetes.io/depends-on"
KEEP_MARKS = {
    "teardown.dev/keep": "true",
    "helm.sh/resource-policy": "keep",
    "cli-utils.sigs.k8s.io/on-remove": "keep",
    "client.lifecycle.config.k8s.io/deletion": "detach",
    "kustomize.toolkit.fluxcd.io/prune": "disabled",
    "kapp.k14s.io/delete-strategy": "orphan",
    "argocd.argoproj.io/sync-options": "Prune=false,Delete=false",
}
_NAME = "${subject.metadata.name}"


def key(obj):
    return obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def uid(obj):
    return obj["metadata"]["uid"]


def terminating(obj):
    return "deletionTimestamp" in obj["metadata"]


def is_kept(obj):
    return bool(KEEP_MARKS.items() & obj["metadata"].get("annotations", {}).items())


def address(kind, namespace, name):
    """How `depends-on` names an object."""
    return "/".join([GROUP, *(["namespaces", namespace] if namespace else []), kind, name])


def depends_on(obj, other):
    named = obj["metadata"].get("annotations", {}).get(DEPENDS_ON, "")
    return address(*key(other)) in named.split(",")


def uses(obj, subject):
    _, namespace, name = key(subject)
    return key(obj)[:2] == (REFERRER, namespace) and name in obj["spec"].get("uses", ())


@dataclass(frozen=True)
class Selection:
    by: str  # label, where, name; inventory (in the subject) or list (in another object)
    part: str  # tells this selection's objects from every other's
    kind: str = "Database"
    everywhere: bool = False

    @property
    def is_inventory(self):
        return self.by in ("inventory", "list")

    def spec(self):
        if self.by == "inventory":
            return {"inventory": {"entries": f"subject.spec.lists['{self.part}']"}}
        head = {"apiVersion": API_VERSION, "kind": self.kind}
        if self.by == "list":
            source = head | {"kind": LIST_HOLDER, "name": f"{_NAME}-{self.part}"}
            return {"inventory": {"from": source, "entries": "object.spec.entries"}}
        if self.everywhere:
            head["allNamespaces"] = True
        if self.by == "label":
            return head | {"labelSelector": {"matchLabels": {"owner": _NAME, "part": self.part}}}
        if self.by == "name":
            return head | {"name": f"{_NAME}-{self.part}"}
        owner = "object.spec.?owner.orValue('') == subject.metadata.name"
        return head | {"where": f"{owner} && object.spec.?part.orValue('') == '{self.part}'"}

    def bind(self, subject, objects):
        """A predicate for this subject. An inventory is read now, from `objects`, and stays."""
        _, namespace, name = key(subject)
        if self.is_inventory:
            if self.by == "list":
                entries = objects[LIST_HOLDER, namespace, f"{name}-{self.part}"]["spec"]["entries"]
            else:
                entries = subject["spec"]["lists"][self.part]
            listed = {(each["kind"], each.get("namespace", ""), each["name"]) for each in entries}
            return lambda obj: key(obj) in listed

        def selects(obj):
            kind, its_namespace, its_name = key(obj)
            if kind != self.kind or not (self.everywhere or its_namespace in ("", namespace)):
                return False
            if self.by == "name":
                return its_name == f"{name}-{self.part}"
            marks = obj["metadata"].get("labels", {}) if self.by == "label" else obj["spec"]
            return (marks.get("owner"), marks.get("part")) == (name, self.part)

        return selects


@dataclass(frozen=True)
class Step:
    name: str
    selections: tuple
    action: str = "delete"  # or waitFor, or until: a waitFor that `spec.done` also satisfies
    after: tuple | None = None
    optional: bool = False  # a subject may list it in `spec.skip`

    def spec(self):
        body = {"objects": [each.spec() for each in self.selections]}
        if self.action == "until":
            body["until"] = "object.spec.?done.orValue(false)"
        spec = {"name": self.name, "delete" if self.action == "delete" else "waitFor": body}
        if self.after is not None:
            spec["after"] = list(self.after)
        if self.optional:
            spec["when"] = f"!('{self.name}' in subject.spec.skip)"
        return spec

    def bind(self, subject, objects):
        """A predicate: whether the step selects an object."""
        if self.optional and self.name in subject["spec"]["skip"]:
            return lambda _: False
        predicates = [each.bind(subject, objects) for each in self.selections]
        return lambda obj: any(selects(obj) for selects in predicates)

    def waits_for(self, obj):
        """Whether a selected object keeps the step from finishing."""
        if self.action == "delete":
            return not is_kept(obj)
        return not (self.action == "until" and obj["spec"].get("done"))


@dataclass(frozen=True)
class Policy:
    """It governs the subjects that have its name as a label."""

    name: str
    steps: tuple = ()
    minds_use: bool = False
    by_expression: bool = False

    @property
    def finalizer(self):
        return f"teardown.dev/{self.name}"

    def spec(self):
        subject = {"apiVersion": API_VERSION, "kind": SUBJECT}
        if self.by_expression:
            subject["when"] = f"subject.metadata.?labels['{self.name}'].orValue('') == 'on'"
        else:
            subject["labelSelector"] = {"matchLabels": {self.name: "on"}}
        spec = {"subject": subject, "steps": [each.spec() for each in self.steps]}
        if self.minds_use:
            references = "object.spec.?uses.orValue([])"
            spec["inUseBy"] = [
                {"apiVersion": API_VERSION, "kind": REFERRER, "references": references}
            ]
        return spec

    def governs(self, subject):
        return subject["metadata"].get("labels", {}).get(self.name) == "on"

    def before(self, step):
        """The names of the steps that it directly follows."""
        position = self.steps.index(step)
        above = [each.name for each in self.steps[:position]]
        return above[-1:] if step.after is None else step.after

"""Policies as the witness understands them. Nothing here comes from the controller's code.

Each part says the same thing twice: `spec` in the product's language, and a predicate in Python.
"""

from dataclasses import dataclass

from tests.support.props import JOB_SPEC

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
REQUESTED, FINISHED = "teardown.dev/requested", "teardown.dev/finished"
DISPUTED = "disputed"
"""A label. A policy selects such objects too, except while it has been narrowed by an edit."""
TEAM = "team"
"""A label on shared objects. Every subject that has its value as `spec.team` selects them."""
EXPIRY_MARKS = [f"teardown.dev/{each}" for each in ("expires-at", "expires-after", "expiry-notice")]
APPROVED = "teardown.dev/approved"
DENY_ORPHAN = "teardown.dev/deny-orphan"
"""A label that comes with the finalizer."""
TIMEOUT_SECONDS, DELAY_SECONDS, NOTICE_SECONDS = 3, 1, 1
BREAKER_COUNT = 2
SNAPSHOT_NAMESPACE = "kube-teardown"
_NAME = "${subject.metadata.name}"


def key(obj):
    return obj["kind"], obj["metadata"].get("namespace", ""), obj["metadata"]["name"]


def uid(obj):
    return obj["metadata"]["uid"]


def terminating(obj):
    return "deletionTimestamp" in obj["metadata"]


def annotation(obj, name):
    return obj.get("metadata", {}).get("annotations", {}).get(name, "")


def is_requested(obj):
    return annotation(obj, REQUESTED) == uid(obj)


def is_disputed(obj):
    return DISPUTED in obj["metadata"].get("labels", {})


def team_of(obj):
    return obj["metadata"].get("labels", {}).get(TEAM)


def is_kept(obj):
    return bool(KEEP_MARKS.items() & obj["metadata"].get("annotations", {}).items())


def address(kind, namespace, name):
    """How `depends-on` names an object."""
    return "/".join([GROUP, *(["namespaces", namespace] if namespace else []), kind, name])


def depends_on(obj, other):
    return address(*key(other)) in annotation(obj, DEPENDS_ON).split(",")


def uses(obj, subject):
    _, namespace, name = key(subject)
    return key(obj)[:2] == (REFERRER, namespace) and name in obj["spec"].get("uses", ())


@dataclass(frozen=True)
class Selection:
    by: str  # label, where, name, team; inventory (in the subject) or list (in another object)
    part: str  # tells this selection's objects from every other's
    kind: str = "Database"
    everywhere: bool = False

    @property
    def is_inventory(self):
        return self.by in ("inventory", "list")

    def spec(self, *, narrowed):
        if self.by == "inventory":
            return {"inventory": {"entries": f"subject.spec.lists['{self.part}']"}}
        head = {"apiVersion": API_VERSION, "kind": self.kind}
        if self.by == "list":
            source = head | {"kind": LIST_HOLDER, "name": f"{_NAME}-{self.part}"}
            return {"inventory": {"from": source, "entries": "object.spec.entries"}}
        if self.everywhere:
            head["allNamespaces"] = True
        if self.by == "label":
            selector = {"matchLabels": {"owner": _NAME, "part": self.part}}
            if narrowed:
                selector["matchExpressions"] = [{"key": DISPUTED, "operator": "DoesNotExist"}]
            return head | {"labelSelector": selector}
        if self.by == TEAM:
            return head | {"labelSelector": {"matchLabels": {TEAM: "${subject.spec.team}"}}}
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
            if self.by == TEAM:
                return team_of(obj) == subject["spec"][TEAM]
            if self.by == "name":
                return its_name == f"{name}-{self.part}"
            marks = obj["metadata"].get("labels", {}) if self.by == "label" else obj["spec"]
            return (marks.get("owner"), marks.get("part")) == (name, self.part)

        return selects


@dataclass(frozen=True)
class Step:
    name: str
    selections: tuple
    action: str = "delete"  # job, http, waitFor, or until: a waitFor that `spec.done` satisfies
    after: tuple | None = None
    optional: bool = False  # a subject may list it in `spec.skip`
    times_out: bool = False  # it moves on after TIMEOUT_SECONDS
    url: str = ""  # for http; the subject's UID is appended to it

    @property
    def can_narrow(self):
        return self.action == "delete" and any(each.by == "label" for each in self.selections)

    def spec(self, *, narrowed):
        narrowed = narrowed and self.can_narrow
        body = {"objects": [each.spec(narrowed=narrowed) for each in self.selections]}
        if self.action == "job":
            body = {"spec": JOB_SPEC | {"template": self._pod_template()}}
        if self.action == "http":
            body = {"url": self.url + "/${subject.metadata.uid}"}
        if self.action == "until":
            body["until"] = "object.spec.?done.orValue(false)"
        spec = {"name": self.name, "waitFor" if self.action == "until" else self.action: body}
        if self.times_out:
            spec |= {"timeout": f"{TIMEOUT_SECONDS}s", "onTimeout": "Continue"}
        if self.after is not None:
            spec["after"] = list(self.after)
        if self.optional:
            spec["when"] = f"!('{self.name}' in subject.spec.skip)"
        return spec

    def _pod_template(self):
        return JOB_SPEC["template"] | {"metadata": {"labels": {"step": self.name}}}

    def is_skipped(self, subject):
        return self.optional and self.name in subject["spec"]["skip"]

    def bind(self, subject, objects):
        """A predicate: whether the step selects an object, in the policy's wide form."""
        if self.is_skipped(subject):
            return lambda _: False
        predicates = [each.bind(subject, objects) for each in self.selections]
        return lambda obj: any(selects(obj) for selects in predicates)

    def shares(self, subject, obj):
        """Whether it selects the object for the subject's team, even if the subject skips it."""
        return any(each.bind(subject, {})(obj) for each in self.selections if each.by == TEAM)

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
    before_delete: bool = False
    times_out: bool = False  # it releases after TIMEOUT_SECONDS
    saves: bool = False  # it has `snapshot`
    expires: bool = False  # it deletes a subject whose `spec.ttl` has passed
    has_breaker: bool = False  # it has `limits.subjects` and `delay`

    @property
    def finalizer(self):
        return f"teardown.dev/{self.name}"

    def spec(self, *, narrowed=False, paused=False):
        subject = {"apiVersion": API_VERSION, "kind": SUBJECT}
        if self.by_expression:
            subject["when"] = f"subject.metadata.?labels['{self.name}'].orValue('') == 'on'"
        else:
            subject["labelSelector"] = {"matchLabels": {self.name: "on"}}
        steps = [each.spec(narrowed=narrowed) for each in self.steps]
        spec = {"subject": subject, "steps": steps, "paused": paused}
        if self.before_delete:
            spec["trigger"] = "BeforeDelete"
        if self.times_out:
            spec |= {"timeout": f"{TIMEOUT_SECONDS}s", "onTimeout": "Release"}
        if self.saves:
            spec["snapshot"] = {}
        if self.expires:
            after = "${subject.spec.?ttl.orValue('1000h')}"
            spec["expire"] = {"after": after, "notice": f"{NOTICE_SECONDS}s"}
        if self.has_breaker:
            spec["delay"] = f"{DELAY_SECONDS}s"
            spec["limits"] = {"subjects": {"count": BREAKER_COUNT, "per": "24h"}}
        if self.minds_use:
            references = "object.spec.?uses.orValue([])"
            spec["inUseBy"] = [
                {"apiVersion": API_VERSION, "kind": REFERRER, "references": references}
            ]
        return spec

    def governs(self, subject):
        return subject["metadata"].get("labels", {}).get(self.name) == "on"

    def is_due(self, subject):
        """Whether its steps should run. Those of a BeforeDelete policy end with the DELETE."""
        if self.before_delete:
            return is_requested(subject) and not terminating(subject)
        return terminating(subject)

    def before(self, step):
        """The names of the steps that it directly follows."""
        position = self.steps.index(step)
        above = [each.name for each in self.steps[:position]]
        return above[-1:] if step.after is None else step.after

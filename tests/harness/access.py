"""Other identities: impersonated users, service accounts, and the RBAC that they are given."""

import copy
from dataclasses import dataclass
from pathlib import Path

from tests.harness.objects import Objects, unique
from tests.harness.waiting import eventually

RBAC = "rbac.authorization.k8s.io"


def rule(verbs, resources, groups=""):
    """An RBAC rule from words: rule("get list", "shops orders", "example.com")."""
    return {
        "verbs": verbs.split(),
        "resources": resources.split(),
        "apiGroups": groups.split() or [""],
    }


@dataclass(frozen=True)
class Account:
    name: str
    namespace: str
    user: str
    token: str
    kubeconfig: Path
    role: dict | None
    api: "Access"


class Access(Objects):
    def as_user(self, name, groups=()):
        groups = [("Impersonate-Group", group) for group in groups]
        return self._with([*self.headers, ("Impersonate-User", name), *groups])

    def service_account(self, name="tester", rules=(), *, namespace=None):
        """An account with a token, and `rules` granted throughout the cluster."""
        account = self.create("ServiceAccount", name, namespace=namespace)
        namespace = account["metadata"]["namespace"]
        user = f"system:serviceaccount:{namespace}:{name}"
        token = self.token_for(name, namespace)
        kubeconfig = self.plane.write_kubeconfig(self.plane.directory / unique(name), token)
        role = self.grant(user, rules) if rules else None
        api = self._with([("Authorization", f"Bearer {token}")])
        return Account(name, namespace, user, token, kubeconfig, role, api)

    def token_for(self, name, namespace=None):
        path = f"{self.path('ServiceAccount', name, namespace)}/token"
        return self.request("POST", path, {"spec": {}})["status"]["token"]

    def grant(self, user, rules, namespace=None):
        """Returns the role once it is in force. Patch or delete it to take the rights away."""
        kind, name = "Role" if namespace else "ClusterRole", unique("grant")
        role = self.create(kind, name, namespace=namespace, rules=list(rules))
        self.create(
            f"{kind}Binding",
            name,
            namespace=namespace,
            roleRef={"apiGroup": RBAC, "kind": kind, "name": name},
            subjects=[{"apiGroup": RBAC, "kind": "User", "name": user}],
        )
        for granted in filter(lambda r: "resources" in r, rules):
            asked = [granted[key][0] for key in ("verbs", "resources", "apiGroups")]
            named = granted.get("resourceNames", [None])[0]
            eventually(lambda a=asked, n=named: self.allowed(user, *a, namespace, n))
        return role

    def allowed(self, user, verb, resource, group="", namespace=None, name=None):
        resource, _, subresource = resource.partition("/")
        attributes = {"verb": verb, "resource": resource, "subresource": subresource}
        attributes |= {"group": group, "namespace": namespace, "name": name}
        review = {"spec": {"user": user, "resourceAttributes": attributes}}
        path = "/apis/authorization.k8s.io/v1/subjectaccessreviews"
        return self.request("POST", path, review)["status"]["allowed"]

    def _with(self, headers):
        other = copy.copy(self)
        other.headers = headers
        return other

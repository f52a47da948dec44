"""Whom the subject of a binding stands for, and what one rule of a role allows."""

from controller.kube.objects import Json

ACCOUNT_PREFIX = "system:serviceaccount:"


def account_user(namespace: str, name: str) -> str:
    return f"{ACCOUNT_PREFIX}{namespace}:{name}"


def subject_name(subject: Json, namespace: str) -> str:
    """The user or group that a subject of a binding in `namespace` names."""
    name: str = subject["name"]
    if subject["kind"] == "ServiceAccount":
        return account_user(subject.get("namespace") or namespace, name)
    return name


def rule_allows(rule: Json, verb: str, group: str, resource: str, name: str = "") -> bool:
    """`resource` is a plural, with its subresource if it has one, as in `services/status`."""
    asked = {"verbs": verb, "apiGroups": group, "resources": resource}
    return all({value, "*"} & set(rule.get(key) or ()) for key, value in asked.items()) and (
        name in (rule.get("resourceNames") or [name])
    )

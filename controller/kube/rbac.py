"""What one rule of a role allows."""

from controller.kube.objects import Json


def rule_allows(rule: Json, verb: str, group: str, resource: str, name: str = "") -> bool:
    """`resource` is a plural, with its subresource if it has one, as in `services/status`."""
    asked = {"verbs": verb, "apiGroups": group, "resources": resource}
    return all({value, "*"} & set(rule.get(key) or ()) for key, value in asked.items()) and (
        name in (rule.get("resourceNames") or [name])
    )

"""The names that appear in a container's variables and arguments, as `cache` does in `cache:6379`.

Such a name may be a coincidence, so the need is only likely.
"""

import re
from collections.abc import Iterator

from controller.graph.kinds import pod_spec
from controller.kube.objects import CONFIG_MAP, SECRET, SERVICE, GroupKind, Json, Key

CONFIGURATION_KINDS = (SECRET, CONFIG_MAP)

_HOST = r"[a-z][-a-z0-9]*(?:\.[a-z0-9][-a-z0-9]*)*"
_ADDRESS = re.compile(rf"(?:(?<=//)|(?<=@))({_HOST})(?![-\w@])|(?<![-\w./])({_HOST}):[0-9]+")
_WHOLE_VALUE = re.compile(rf"(?:--?[-\w.]+=)?({_HOST})")


def mentions_in(workload: Json, namespace: str) -> Iterator[tuple[GroupKind, Key, str]]:
    """What each name could be, and where it appears. The text around it may be confidential."""
    spec = pod_spec(workload)
    for container in (*(spec.get("initContainers") or ()), *(spec.get("containers") or ())):
        texts = [(each, "an argument") for each in (container.get("command") or ())[1:]]
        texts += ((each, "an argument") for each in container.get("args") or ())
        texts += ((e.get("value", ""), f"variable {e['name']}") for e in container.get("env") or ())
        for text, place in texts:
            hosts = [match[1] or match[2] for match in _ADDRESS.finditer(text)]
            if whole := _WHOLE_VALUE.fullmatch(text):
                hosts.append(whole[1])
                for kind in CONFIGURATION_KINDS:
                    yield kind, (namespace, whole[1]), f"named in {place}"
            for host in hosts:
                if key := _service_of(host, namespace):
                    yield SERVICE, key, f"named in {place}"


def _service_of(host: str, namespace: str) -> Key | None:
    """Cluster DNS knows `name`, `name.namespace`, and `[pod.]name.namespace.svc[.domain]`."""
    labels = host.split(".")
    if "svc" in labels[2:]:
        labels = labels[: labels.index("svc", 2)][-2:]
    return ([*labels, namespace][1], labels[0]) if len(labels) <= 2 else None

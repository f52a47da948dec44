"""What an object's own metadata says about why it exists. No I/O."""

import re

from controller.api import names
from controller.graph.keep import UNDELETABLE, has_our_mark
from controller.graph.kinds import ROOT_CA
from controller.graph.locks import is_protected
from controller.graph.relations import helm
from controller.kube.item import Item
from controller.kube.objects import Meta

_SYSTEM_NAMESPACE = re.compile("kube-(system|public|node-lease)|openshift(-.*)?")
_SYSTEM_NAME = re.compile("(system|kubeadm|eks):.*")
_SYSTEM_LABELS = ("kubernetes.io/bootstrapping", "addonmanager.kubernetes.io/mode")
# Something puts these into every namespace, whether or not it has a use for them.
_IN_EVERY_NAMESPACE = (ROOT_CA, "openshift-service-ca.crt", "istio-ca-root-cert")
# Programs find these through the API, by the label or annotation, so nothing names them.
_FOUND_BY_MARK = re.compile(
    r"grafana_\w+|loki_rule|jenkins\.io/credentials-type|argocd\.argoproj\.io/secret-type"
    r"|sealedsecrets\.bitnami\.com/sealed-secrets-key|tfstate|kubernetes\.io/service-account\.name"
    rf"|control-plane\.alpha\.kubernetes\.io/leader|([-.\w]+\.)?{re.escape(names.GROUP)}/.*"
)
_GITOPS = (
    "argocd.argoproj.io/tracking-id",
    "argocd.argoproj.io/instance",
    "kustomize.toolkit.fluxcd.io/name",
    "config.k8s.io/owning-inventory",
)


def is_exempt(item: Item) -> bool:
    """Whether the object is the system's own, or a person has said that it should stay."""
    meta = item.meta
    return (
        any(key in meta.labels for key in _SYSTEM_LABELS)
        or has_our_mark(meta)
        or is_protected(meta)
        or bool(_SYSTEM_NAME.fullmatch(meta.name))
        or item.ref in UNDELETABLE
    )


def is_in_system_namespace(meta: Meta) -> bool:
    return bool(_SYSTEM_NAMESPACE.fullmatch(meta.namespace))


def needs_no_referrer(meta: Meta) -> bool:
    """Whether a ConfigMap, Secret or claim serves its purpose without anything naming it."""
    return (
        meta.name in _IN_EVERY_NAMESPACE
        or helm.has_record_label(meta)
        or any(map(_FOUND_BY_MARK.fullmatch, (*meta.labels, *meta.annotations)))
    )


def is_synced_from_git(meta: Meta) -> bool:
    return any(key in meta.labels or key in meta.annotations for key in _GITOPS)

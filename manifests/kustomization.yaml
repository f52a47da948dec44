# `kubectl apply -k manifests`. `teardown manifests` prints these same files.
apiVersion: kustomize.config.k8s.io/v1beta1
kind: Kustomization
resources:
- namespace.yaml
- crds.yaml
- rbac.yaml
- controller.yaml
- guards.yaml
- orphan.yaml
- protect.yaml

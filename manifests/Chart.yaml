# This directory is also the Helm chart: its templates adjust the same files that kustomize reads.
apiVersion: v2
name: kube-teardown
description: Kubernetes deletion you can preview, explain and take back.
version: 0.2.0
appVersion: 0.2.0
kubeVersion: ">=1.30.0-0"

# The image that you built and pushed. Default: kube-teardown:<appVersion>.
image: ""
replicas: 2
# More flags for `teardown run`, such as [--workers=32].
args: []
# The policies that the main Deployment acts on. Default: all of them.
policySelector: ""
# More Deployments, as name: selector. Each policy must match exactly one selector.
shards: {}
# Merged into the container's resources, which controller.yaml has.
resources: {}
env: []
# Merged into the Pod's spec: imagePullSecrets, nodeSelector, tolerations, priorityClassName...
podSpec: {}
monitoring:
  # A ServiceMonitor and a PrometheusRule, which need the Prometheus Operator, and a dashboard.
  enabled: false
  # The labels by which your Prometheus picks them up.
  labels: {}

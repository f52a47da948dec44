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
# Added to the Pod's metadata.
podLabels: {}
podAnnotations: {}
# Policies to install, by name. Helm needs their CRD first, so add them with `helm upgrade`.
#   shop:
#     spec: {subject: ..., steps: ...}
#     rules: [...]   # what `teardown rbac` prints for it
#     labels: {}     # for policySelector and shards
# A value may instead be the text of a file with policies and their roles:
#   --set-file policies.olm=manifests/examples/olm.yaml
policies: {}
snapshots:
  # Lets policies with `snapshot` save: the controller may list, create and delete Secrets in
  # this namespace, by default the release's.
  enabled: false
  namespace: ""
trash:
  # Saves every deletion in the cluster for this long, such as 72h, in snapshots.namespace. The
  # controller may then read every object, Secrets included.
  ttl: ""
  size: 256Mi
  # Keeps the data of a volume for that long after its claim is deleted.
  volumes: false
monitoring:
  # A ServiceMonitor and a PrometheusRule, which need the Prometheus Operator, and a dashboard.
  enabled: false
  # The labels by which your Prometheus picks them up.
  labels: {}

apiVersion: apps/v1
kind: Deployment
metadata:
  name: kube-teardown
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  replicas: 2
  selector:
    matchLabels:
      app.kubernetes.io/name: kube-teardown
      teardown.dev/deployment: kube-teardown
  template:
    metadata:
      labels:
        app.kubernetes.io/name: kube-teardown
        teardown.dev/deployment: kube-teardown
    spec:
      serviceAccountName: kube-teardown
      nodeSelector:
        kubernetes.io/os: linux
      securityContext:
        runAsNonRoot: true
        seccompProfile:
          type: RuntimeDefault
      topologySpreadConstraints:
      - maxSkew: 1
        topologyKey: kubernetes.io/hostname
        whenUnsatisfiable: ScheduleAnyway
        labelSelector:
          matchLabels:
            teardown.dev/deployment: kube-teardown
      containers:
      - name: controller
        image: kube-teardown:0.2.0
        args: [run, --leader-elect]
        ports:
        - name: metrics
          containerPort: 8080
        # The event loop answers the probes, and is busy while a large cache fills.
        livenessProbe:
          httpGet: {path: /healthz, port: metrics}
          timeoutSeconds: 10
          failureThreshold: 6
        readinessProbe:
          httpGet: {path: /readyz, port: metrics}
          periodSeconds: 5
          timeoutSeconds: 5
        # No CPU limit: a throttled leader renews its lease late.
        resources:
          requests: {cpu: 100m, memory: 128Mi}
          limits: {memory: 1Gi}
        securityContext:
          allowPrivilegeEscalation: false
          readOnlyRootFilesystem: true
          capabilities:
            drop: [ALL]
        terminationMessagePolicy: FallbackToLogsOnError
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: kube-teardown
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  maxUnavailable: 1
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      teardown.dev/deployment: kube-teardown
---
apiVersion: v1
kind: Service
metadata:
  name: kube-teardown
  namespace: kube-teardown
  labels:
    app.kubernetes.io/name: kube-teardown
spec:
  clusterIP: None
  publishNotReadyAddresses: true # a replica in trouble is the one worth scraping
  selector:
    teardown.dev/deployment: kube-teardown
  ports:
  - name: metrics
    port: 8080
    targetPort: metrics

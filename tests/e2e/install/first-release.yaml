# What a cluster held when the first release's controller was killed: a teardown with a freeze, a
# pinned inventory and a running Job, and a tracker. Later releases must read it, so never edit it.
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  finalizers:
  - policy.teardown.dev/subjects
  name: shop
  uid: 175eb217-046f-444b-abab-840eda963149
spec:
  steps:
  - freeze:
      objects:
      - apiVersion: example.com/v1
        kind: Database
        labelSelector:
          matchLabels:
            shop: ${subject.metadata.name}
    name: freeze
  - delete:
      objects:
      - apiVersion: v1
        kind: ConfigMap
        name: ${subject.metadata.name}
    name: list
  - job:
      spec:
        template:
          spec:
            containers:
            - image: example.com/none
              name: main
            restartPolicy: Never
    name: backup
  - delete:
      objects:
      - apiVersion: example.com/v1
        kind: Database
        labelSelector:
          matchLabels:
            shop: ${subject.metadata.name}
    name: databases
  - delete:
      objects:
      - inventory:
          entries: 'object.data.regions.split('','').map(name, {''group'': ''example.com'', ''kind'':
            ''Region'', ''name'': name})'
          from:
            apiVersion: v1
            kind: ConfigMap
    name: regions
  subject:
    apiVersion: example.com/v1
    kind: Shop
status:
  conditions:
  - lastTransitionTime: '2026-12-26T07:39:28Z'
    message: it is in force
    observedGeneration: 1
    reason: Ready
    status: 'True'
    type: Ready
  kinds:
  - apiVersion: example.com/v1
    kind: Shop
  observedGeneration: 1
  subjects:
    guarded: 0
    held: 1
    unguarded: 0
---
apiVersion: example.com/v1
kind: Shop
metadata:
  deletionGracePeriodSeconds: 0
  deletionTimestamp: '2026-12-26T07:39:29Z'
  finalizers:
  - teardown.dev/shop
  name: corner
  namespace: before-upgrade
  uid: 3f4a07dc-f408-4390-a15d-4aaa471fb219
---
apiVersion: example.com/v1
kind: Region
metadata:
  name: east
  uid: 5c6b53bd-1b24-46f6-8028-0048180eb772
---
apiVersion: example.com/v1
kind: Region
metadata:
  name: west
  uid: 83cfbb0a-7023-431b-bc2e-e3d798c3b887
---
apiVersion: example.com/v1
kind: Database
metadata:
  labels:
    shop: corner
  name: orders
  namespace: before-upgrade
  uid: 5a2e7c44-0b91-45dd-b4d7-7b2e13838799
---
apiVersion: example.com/v1
kind: Gateway
metadata:
  name: shared
  namespace: before-upgrade
  uid: fa416391-8363-4676-bb6a-f62bb47e010a
spec:
  banner: mesh
  replicas: 3
  routes:
  - name: other
  - name: mesh
---
apiVersion: teardown.dev/v1alpha1
kind: ResourceTracker
metadata:
  finalizers:
  - tracker.teardown.dev/undo
  name: mesh
  uid: 0a4a605d-d8f4-470f-9e50-ac04822ed565
spec:
  adopt:
  - apiVersion: example.com/v1
    kind: Order
    labelSelector:
      matchLabels:
        app: mesh
    namespace: before-upgrade
  changes:
  - add:
    - item:
        name: mesh
      path: /spec/routes
    merge:
      spec:
        banner: mesh
        replicas: 3
    target:
      apiVersion: example.com/v1
      kind: Gateway
      name: shared
      namespace: before-upgrade
status:
  changes:
  - entry:
      change: 81dd8c93a292ceff
      edits:
      - action: Set
        path:
        - spec
        - banner
        value: '"mesh"'
      - action: Set
        original: '1'
        path:
        - spec
        - replicas
        value: '3'
      - action: Add
        added: true
        path:
        - spec
        - routes
        value: '{"name":"mesh"}'
      sequence: 1
      tracker: mesh
      uid: fa416391-8363-4676-bb6a-f62bb47e010a
    target:
      apiVersion: example.com/v1
      kind: Gateway
      name: shared
      namespace: before-upgrade
  conditions:
  - lastTransitionTime: '2026-12-26T07:39:29Z'
    message: it is in force
    observedGeneration: 1
    reason: Ready
    status: 'True'
    type: Ready
  kinds:
  - apiVersion: example.com/v1
    kind: Order
    namespace: before-upgrade
  observedGeneration: 1
  owned: 1
---
apiVersion: example.com/v1
kind: Order
metadata:
  annotations:
    adopted.teardown.dev/0a4a605d-d8f4-470f-9e50-ac04822ed565: d68e9211-b6cc-4024-8d12-6e6f0dcc7543
  labels:
    app: mesh
  name: adopted
  namespace: before-upgrade
  ownerReferences:
  - apiVersion: teardown.dev/v1alpha1
    kind: ResourceTracker
    name: mesh
    uid: 0a4a605d-d8f4-470f-9e50-ac04822ed565
  uid: d68e9211-b6cc-4024-8d12-6e6f0dcc7543
---
apiVersion: teardown.dev/v1alpha1
kind: Teardown
metadata:
  labels:
    teardown.dev/policy: shop
    teardown.dev/subject-uid: 3f4a07dc-f408-4390-a15d-4aaa471fb219
  name: shop.3f4a07dc-f408-4390-a15d-4aaa471fb219
  uid: bde731f4-b543-4777-b177-ad8ef0de1033
spec:
  inventories:
    b8738b56d2279ac4: /Td6WFoAAATm1rRGAgAhARAAAACocI6GAQAqW1siZXhhbXBsZS5jb20iLCJSZWdpb24iLCIiLHsiIjpbImVhc3QiXX1dXQAAmtlmY/pGCTUAAUMrrVBuVx+2830BAAAAAARZWg==
  policy: shop
  policyGeneration: 1
  steps:
  - freeze:
      objects:
      - apiVersion: example.com/v1
        kind: Database
        labelSelector:
          matchLabels:
            shop: ${subject.metadata.name}
    name: freeze
  - delete:
      objects:
      - apiVersion: v1
        kind: ConfigMap
        name: ${subject.metadata.name}
    name: list
  - job:
      spec:
        template:
          spec:
            containers:
            - image: example.com/none
              name: main
            restartPolicy: Never
    name: backup
  - delete:
      objects:
      - apiVersion: example.com/v1
        kind: Database
        labelSelector:
          matchLabels:
            shop: ${subject.metadata.name}
    name: databases
  - delete:
      objects:
      - inventory:
          entries: 'object.data.regions.split('','').map(name, {''group'': ''example.com'', ''kind'':
            ''Region'', ''name'': name})'
          from:
            apiVersion: v1
            kind: ConfigMap
    name: regions
  subject:
    apiVersion: example.com/v1
    kind: Shop
    name: corner
    namespace: before-upgrade
    uid: 3f4a07dc-f408-4390-a15d-4aaa471fb219
status:
  freezes:
  - name: shop-3679e376b289.freeze.teardown.dev
  message: 'step backup: waiting for Job before-upgrade/teardown-shop-backup-a9e13e5740e4 to succeed;
    see `kubectl describe -n before-upgrade job/teardown-shop-backup-a9e13e5740e4`'
  phase: Running
  reason: WaitingForObjects
  receipts:
    backup: a9e13e5740e4
    freeze: c07e2e61abc4
  startedAt: '2026-12-26T07:39:29.508Z'
  steps:
  - name: freeze
    remaining: 0
    startedAt: '2026-12-26T07:39:29.598Z'
    state: Done
  - name: list
    remaining: 0
    startedAt: '2026-12-26T07:39:30.969Z'
    state: Done
  - message: waiting for Job before-upgrade/teardown-shop-backup-a9e13e5740e4 to succeed; see `kubectl
      describe -n before-upgrade job/teardown-shop-backup-a9e13e5740e4`
    name: backup
    objects:
    - apiVersion: batch/v1
      kind: Job
      name: teardown-shop-backup-a9e13e5740e4
      namespace: before-upgrade
      note: not finished
    reason: WaitingForObjects
    remaining: 1
    startedAt: '2026-12-26T07:39:31.039Z'
    state: Running
  - name: databases
    remaining: 0
    state: Pending
  - name: regions
    remaining: 0
    state: Pending
---
apiVersion: batch/v1
kind: Job
metadata:
  name: teardown-shop-backup-a9e13e5740e4
  namespace: before-upgrade
  uid: 2fe27872-216f-4eff-ae24-b609e1a8ae99
  labels:
    app.kubernetes.io/managed-by: kube-teardown
    teardown.dev/policy: shop
    teardown.dev/subject-uid: 3f4a07dc-f408-4390-a15d-4aaa471fb219
  ownerReferences:
  - apiVersion: teardown.dev/v1alpha1
    kind: Teardown
    name: shop.3f4a07dc-f408-4390-a15d-4aaa471fb219
    uid: bde731f4-b543-4777-b177-ad8ef0de1033
spec:
  parallelism: 1
  completions: 1
  backoffLimit: 6
  selector:
    matchLabels:
      batch.kubernetes.io/controller-uid: 2fe27872-216f-4eff-ae24-b609e1a8ae99
  manualSelector: false
  template:
    metadata:
      labels:
        batch.kubernetes.io/controller-uid: 2fe27872-216f-4eff-ae24-b609e1a8ae99
        batch.kubernetes.io/job-name: teardown-shop-backup-a9e13e5740e4
        controller-uid: 2fe27872-216f-4eff-ae24-b609e1a8ae99
        job-name: teardown-shop-backup-a9e13e5740e4
    spec:
      containers:
      - name: main
        image: example.com/none
        env:
        - name: TEARDOWN_SUBJECT_API_VERSION
          value: example.com/v1
        - name: TEARDOWN_SUBJECT_KIND
          value: Shop
        - name: TEARDOWN_SUBJECT_NAMESPACE
          value: before-upgrade
        - name: TEARDOWN_SUBJECT_NAME
          value: corner
        - name: TEARDOWN_SUBJECT_UID
          value: 3f4a07dc-f408-4390-a15d-4aaa471fb219
        resources: {}
        terminationMessagePath: /dev/termination-log
        terminationMessagePolicy: File
        imagePullPolicy: Always
      restartPolicy: Never
      terminationGracePeriodSeconds: 30
      dnsPolicy: ClusterFirst
      securityContext: {}
      schedulerName: default-scheduler
  completionMode: NonIndexed
  suspend: false
  podReplacementPolicy: TerminatingOrFailed
status:
  startTime: '2026-12-26T07:39:31Z'
  active: 1
  terminating: 0
  uncountedTerminatedPods: {}
  ready: 0
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: shop-3679e376b289.freeze.teardown.dev
  uid: 211c0fd8-4892-4b25-ba1c-0659b7e8567d
  labels:
    app.kubernetes.io/managed-by: kube-teardown
    teardown.dev/policy: shop
    teardown.dev/subject-uid: 3f4a07dc-f408-4390-a15d-4aaa471fb219
  annotations:
    teardown.dev/digest: 92b2ddbe525fcc5d
  ownerReferences:
  - apiVersion: teardown.dev/v1alpha1
    kind: Teardown
    name: shop.3f4a07dc-f408-4390-a15d-4aaa471fb219
    uid: bde731f4-b543-4777-b177-ad8ef0de1033
spec:
  matchConstraints:
    namespaceSelector:
      matchExpressions:
      - key: kubernetes.io/metadata.name
        operator: In
        values:
        - before-upgrade
    objectSelector: {}
    resourceRules:
    - operations:
      - CREATE
      apiGroups:
      - example.com
      apiVersions:
      - '*'
      resources:
      - databases
      scope: '*'
    - resourceNames:
      - probe.shop-3679e376b289.freeze.teardown.dev
      operations:
      - CREATE
      apiGroups:
      - teardown.dev
      apiVersions:
      - '*'
      resources:
      - teardowns
      scope: '*'
    matchPolicy: Equivalent
  validations:
  - expression: '!(request.operation == ''CREATE'' && has(request.name) && request.name == "probe.shop-3679e376b289.freeze.teardown.dev")'
    reason: Forbidden
    messageExpression: '"in force 92b2ddbe525fcc5d"'
  - expression: '!(!(request.operation == ''CREATE'' && has(request.name) && request.name == "probe.shop-3679e376b289.freeze.teardown.dev")
      && (!(has(request.dryRun) && request.dryRun && has(request.name) && request.name.startsWith(''probe.'')
      && request.name.endsWith(''.teardown.dev'')) && request.resource.group == "example.com" && request.resource.resource
      == "databases" && (has(request.namespace) ? request.namespace : '''') == "before-upgrade" && (object.metadata.?labels[?"shop"].hasValue()
      && object.metadata.?labels[?"shop"].value() in ["corner"])))'
    reason: Forbidden
    messageExpression: '"Shop before-upgrade/corner is being torn down, and step freeze of TeardownPolicy
      shop refuses new objects like this one"'
  failurePolicy: Fail
status: {}
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: shop-3679e376b289.freeze.teardown.dev
  uid: b8365e0e-c7c1-4abe-a5c0-dffbcb82b724
  labels:
    app.kubernetes.io/managed-by: kube-teardown
    teardown.dev/policy: shop
    teardown.dev/subject-uid: 3f4a07dc-f408-4390-a15d-4aaa471fb219
  annotations:
    teardown.dev/digest: 92b2ddbe525fcc5d
  ownerReferences:
  - apiVersion: teardown.dev/v1alpha1
    kind: Teardown
    name: shop.3f4a07dc-f408-4390-a15d-4aaa471fb219
    uid: bde731f4-b543-4777-b177-ad8ef0de1033
spec:
  policyName: shop-3679e376b289.freeze.teardown.dev
  validationActions:
  - Deny

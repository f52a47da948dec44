# One object of each built-in kind that can be created, with the fields that the server fills in.
# None of the admission rules matches anything, and no Service has a backend that could be dialled.
- {apiVersion: v1, kind: Namespace, metadata: {name: all, labels: {team: a}}}
- {apiVersion: scheduling.k8s.io/v1, kind: PriorityClass, metadata: {name: high}, value: 1000, preemptionPolicy: Never}
- apiVersion: node.k8s.io/v1
  kind: RuntimeClass
  metadata: {name: boxed}
  handler: boxed
  overhead: {podFixed: {cpu: 10m}}
  scheduling: {nodeSelector: {boxed: "true"}, tolerations: [{key: boxed, operator: Exists}]}
- apiVersion: v1
  kind: LimitRange
  metadata: {name: defaults}
  spec: {limits: [{type: Container, default: {cpu: 200m}, defaultRequest: {cpu: 100m}}]}
- {apiVersion: v1, kind: ResourceQuota, metadata: {name: quota}, spec: {hard: {pods: "50"}}}
- {apiVersion: v1, kind: ServiceAccount, metadata: {name: app}, imagePullSecrets: [{name: registry}]}
- {apiVersion: v1, kind: ConfigMap, metadata: {name: menu}, immutable: true, data: {a: b}, binaryData: {c: AAE=}}
- {apiVersion: v1, kind: Secret, metadata: {name: keys}, immutable: true, stringData: {key: hunter2}}
- apiVersion: storage.k8s.io/v1
  kind: StorageClass
  metadata: {name: fast, annotations: {storageclass.kubernetes.io/is-default-class: "true"}}
  provisioner: disks.example.com
  allowVolumeExpansion: true
- {apiVersion: storage.k8s.io/v1, kind: VolumeAttributesClass, metadata: {name: gold}, driverName: disks.example.com, parameters: {iops: "9"}}
- {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: disks.example.com}, spec: {attachRequired: false}}
- {apiVersion: storage.k8s.io/v1, kind: CSIStorageCapacity, metadata: {name: room}, storageClassName: fast, capacity: 1Ti}
- apiVersion: v1
  kind: Node
  metadata: {name: worker}
  spec: {podCIDR: 127.99.0.0/24, providerID: "example://1", taints: [{key: a, effect: NoSchedule}]}
- {apiVersion: storage.k8s.io/v1, kind: CSINode, metadata: {name: worker}, spec: {drivers: [{name: disks.example.com, nodeID: one}]}}
- apiVersion: v1
  kind: PersistentVolume
  metadata: {name: disk}
  spec:
    accessModes: [ReadWriteOnce]
    capacity: {storage: 1Gi}
    storageClassName: fast
    csi: {driver: disks.example.com, volumeHandle: disk}
    persistentVolumeReclaimPolicy: Delete
    claimRef: {apiVersion: v1, kind: PersistentVolumeClaim, namespace: all, name: data}
- apiVersion: v1
  kind: PersistentVolumeClaim
  metadata: {name: data}
  spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, volumeName: disk}
- apiVersion: storage.k8s.io/v1
  kind: VolumeAttachment
  metadata: {name: attached}
  spec: {attacher: disks.example.com, nodeName: worker, source: {persistentVolumeName: disk}}
- {apiVersion: resource.k8s.io/v1, kind: DeviceClass, metadata: {name: gpu}, spec: {selectors: [{cel: {expression: "true"}}]}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceClaim
  metadata: {name: gpu}
  spec: &device {devices: {requests: [{name: one, exactly: {deviceClassName: gpu}}]}}
- {apiVersion: resource.k8s.io/v1, kind: ResourceClaimTemplate, metadata: {name: gpu}, spec: {spec: *device}}
- apiVersion: resource.k8s.io/v1
  kind: ResourceSlice
  metadata: {name: gpus}
  spec: {driver: gpu.example.com, nodeName: worker, pool: {name: worker, generation: 1, resourceSliceCount: 1}, devices: [{name: one}]}
- apiVersion: v1
  kind: Pod
  metadata: {name: bare, labels: {app: bare, track: stable, tenant: a}}
  spec:
    serviceAccountName: app
    priorityClassName: high
    runtimeClassName: boxed
    schedulingGates: [{name: example.com/later}]
    securityContext: {appArmorProfile: {type: RuntimeDefault}}
    containers: &containers [{name: main, image: example.com/none}]
    volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
    affinity:
      podAffinity:
        requiredDuringSchedulingIgnoredDuringExecution:
        - {topologyKey: zone, labelSelector: {matchLabels: {app: bare}}, matchLabelKeys: [track, absent, tenant]}
      podAntiAffinity:
        preferredDuringSchedulingIgnoredDuringExecution:
        - weight: 1
          podAffinityTerm:
            topologyKey: zone
            labelSelector: {matchExpressions: [{key: tenant, operator: Exists}]}
            matchLabelKeys: [track]
            mismatchLabelKeys: [tenant]
    topologySpreadConstraints:
    - {maxSkew: 1, topologyKey: zone, whenUnsatisfiable: DoNotSchedule, labelSelector: {matchLabels: {app: bare}}, matchLabelKeys: [track]}
- {apiVersion: v1, kind: PodTemplate, metadata: {name: template}, template: {spec: {containers: *containers}}}
- apiVersion: v1
  kind: ReplicationController
  metadata: {name: old}
  spec: {template: {metadata: {labels: {app: old}}, spec: {containers: *containers}}}
- apiVersion: apps/v1
  kind: Deployment
  metadata: {name: web, annotations: {deployment.kubernetes.io/revision: "1"}}
  spec: {selector: {matchLabels: {app: web}}, template: {metadata: {labels: {app: web}}, spec: {containers: *containers}}}
- apiVersion: apps/v1
  kind: ReplicaSet
  metadata: {name: set}
  spec: {selector: {matchLabels: {app: set}}, template: {metadata: {labels: {app: set}}, spec: {containers: *containers}}}
- apiVersion: apps/v1
  kind: DaemonSet
  metadata: {name: agent}
  spec: {selector: {matchLabels: {app: agent}}, template: {metadata: {labels: {app: agent}}, spec: {containers: *containers}}}
- apiVersion: apps/v1
  kind: StatefulSet
  metadata: {name: db}
  spec:
    replicas: 0
    serviceName: headless
    selector: {matchLabels: {app: db}}
    template: {metadata: {labels: {app: db}}, spec: {containers: *containers}}
    volumeClaimTemplates: [{metadata: {name: state}, spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}}}]
- {apiVersion: apps/v1, kind: ControllerRevision, metadata: {name: revision}, revision: 3, data: {a: b}}
- apiVersion: batch/v1
  kind: Job
  metadata: {name: once}
  spec: &job
    suspend: true
    completionMode: Indexed
    completions: 2
    backoffLimitPerIndex: 1
    template: {spec: {restartPolicy: Never, containers: *containers}}
- {apiVersion: batch/v1, kind: CronJob, metadata: {name: nightly}, spec: {schedule: "0 3 * * *", timeZone: Etc/UTC, jobTemplate: {spec: *job}}}
- apiVersion: autoscaling/v2
  kind: HorizontalPodAutoscaler
  metadata: {name: web}
  spec: {maxReplicas: 3, scaleTargetRef: {apiVersion: apps/v1, kind: Deployment, name: web}, behavior: {scaleDown: {selectPolicy: Disabled}}}
- {apiVersion: policy/v1, kind: PodDisruptionBudget, metadata: {name: web}, spec: {maxUnavailable: 1, selector: {matchLabels: {app: web}}}}
- apiVersion: v1
  kind: Service
  metadata: {name: public}
  spec:
    type: LoadBalancer
    externalTrafficPolicy: Local
    sessionAffinity: ClientIP
    ports: [{name: tcp, port: 53}, {name: udp, port: 53, protocol: UDP}]
- {apiVersion: v1, kind: Service, metadata: {name: headless}, spec: {clusterIP: None}}
- {apiVersion: v1, kind: Service, metadata: {name: alias}, spec: {type: ExternalName, externalName: example.com}}
- {apiVersion: v1, kind: Endpoints, metadata: {name: headless}, subsets: [{addresses: [{ip: 192.0.2.1}], ports: [{port: 80}]}]}
- {apiVersion: discovery.k8s.io/v1, kind: EndpointSlice, metadata: {name: own}, addressType: IPv4, endpoints: [{addresses: [192.0.2.1]}]}
- apiVersion: networking.k8s.io/v1
  kind: IngressClass
  metadata: {name: edge, annotations: {ingressclass.kubernetes.io/is-default-class: "true"}}
  spec: {controller: example.com/edge}
- {apiVersion: networking.k8s.io/v1, kind: Ingress, metadata: {name: web}, spec: {defaultBackend: {service: {name: public, port: {number: 53}}}}}
- {apiVersion: networking.k8s.io/v1, kind: NetworkPolicy, metadata: {name: closed}, spec: {podSelector: {}, ingress: [{ports: [{port: 80}]}]}}
- {apiVersion: networking.k8s.io/v1, kind: ServiceCIDR, metadata: {name: more}, spec: {cidrs: ["fd00:99::/120"]}}
- {apiVersion: networking.k8s.io/v1, kind: IPAddress, metadata: {name: 192.0.2.9}, spec: {parentRef: {group: example.com, resource: gateways, name: a}}}
- {apiVersion: coordination.k8s.io/v1, kind: Lease, metadata: {name: leader}, spec: {holderIdentity: a, leaseDurationSeconds: 15}}
- {apiVersion: rbac.authorization.k8s.io/v1, kind: Role, metadata: {name: reader}, rules: [{apiGroups: [""], resources: [pods], verbs: [get]}]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: RoleBinding
  metadata: {name: reader}
  roleRef: {kind: Role, name: reader}
  subjects: [{kind: ServiceAccount, name: app}]
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRole
  metadata: {name: sum}
  aggregationRule: {clusterRoleSelectors: [{matchLabels: {example.com/part: "true"}}]}
- apiVersion: rbac.authorization.k8s.io/v1
  kind: ClusterRoleBinding
  metadata: {name: sum}
  roleRef: {kind: ClusterRole, name: sum}
  subjects: [{kind: Group, name: readers}]
- apiVersion: flowcontrol.apiserver.k8s.io/v1
  kind: PriorityLevelConfiguration
  metadata: {name: slow}
  spec: {type: Limited, limited: {limitResponse: {type: Queue, queuing: {}}}}
- {apiVersion: flowcontrol.apiserver.k8s.io/v1, kind: FlowSchema, metadata: {name: slow}, spec: {priorityLevelConfiguration: {name: slow}}}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingWebhookConfiguration
  metadata: {name: checks}
  webhooks: &webhooks [{name: checks.example.com, sideEffects: None, admissionReviewVersions: [v1], clientConfig: {url: "https://127.0.0.1:1"}}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: MutatingWebhookConfiguration, metadata: {name: edits}, webhooks: *webhooks}
- apiVersion: admissionregistration.k8s.io/v1
  kind: ValidatingAdmissionPolicy
  metadata: {name: rule}
  spec:
    matchConstraints: &nothing {resourceRules: [{apiGroups: [none.example.com], apiVersions: [v1], resources: [things], operations: [CREATE]}]}
    validations: [{expression: "true"}]
- {apiVersion: admissionregistration.k8s.io/v1, kind: ValidatingAdmissionPolicyBinding, metadata: {name: rule}, spec: {policyName: rule, validationActions: [Deny]}}
- apiVersion: admissionregistration.k8s.io/v1beta1
  kind: MutatingAdmissionPolicy
  metadata: {name: rule}
  spec: {matchConstraints: *nothing, reinvocationPolicy: Never, mutations: [{patchType: JSONPatch, jsonPatch: {expression: "[JSONPatch{op: 'remove', path: '/a'}]"}}]}
- {apiVersion: admissionregistration.k8s.io/v1beta1, kind: MutatingAdmissionPolicyBinding, metadata: {name: rule}, spec: {policyName: rule}}
- apiVersion: apiregistration.k8s.io/v1
  kind: APIService
  metadata: {name: v9.local.example.com}
  spec: {group: local.example.com, version: v9, groupPriorityMinimum: 1, versionPriority: 1}
- apiVersion: apiextensions.k8s.io/v1
  kind: CustomResourceDefinition
  metadata: {name: widgets.example.com}
  spec:
    group: example.com
    scope: Namespaced
    names: {kind: Widget, plural: widgets}
    versions: [{name: v1, served: true, storage: true, schema: {openAPIV3Schema: {type: object}}}]

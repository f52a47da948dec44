# What the finalizers of well-known tools delete. With this, a plan shows those objects, a snapshot
# saves them, and keep marks and locks cover them. To add a tool, read its source, add an entry, and
# add a test to tests/unit/graph/test_known_finalizers.py.
#
# Selections and expressions are those of a policy (docs/policy.md), with the object that has the
# finalizer as `subject`. If an expression fails, the plan says that the finalizer may remove more.
# Tell one subject's objects from another's by `name`, `inventory` or `labelSelector` where you can:
# `where` is evaluated for every object that those leave.
#
# Several entries may share a finalizer, each with its own `when`. An entry with neither `objects`
# nor `outside` says that the finalizer deletes nothing.
#
#   tool                The name that messages use.
#   apiVersion, kinds   The subjects. Any version of the group matches.
#   finalizers          The tool deletes only if the subject has one of these.
#   gitOps              The subject deploys its objects, and creates them again while it exists.
#                       Only then is what the finalizer deletes the harm `others`.
#   mark                The label or annotation of each object that names its subject, up to any ':'.
#                       The plan quotes it where the subject cannot be looked up.
#   when                The entry is only about subjects of which this is true.
#   objects             What belongs to the subject. Here `kinds: All` may have `allNamespaces`.
#   deletesWhen         The finalizer deletes only if this is true of the subject.
#   leaves              The finalizer leaves each `object` of which this is true.
#   outside             What the finalizer destroys outside this cluster. It completes the sentence
#                       "The tool also deletes …".

- tool: Argo CD
  apiVersion: argoproj.io/v1alpha1
  kinds: [Application]
  finalizers: &argo-cd
  - resources-finalizer.argocd.argoproj.io
  - resources-finalizer.argocd.argoproj.io/background
  - resources-finalizer.argocd.argoproj.io/foreground
  gitOps: true
  mark: argocd.argoproj.io/tracking-id
  when: >-
    subject.spec.destination.?server.orValue('').startsWith('https://kubernetes.default.svc')
    || subject.spec.destination.?name.orValue('') == 'in-cluster'
  objects:
  - inventory: {entries: "object.?status.?resources.orValue([])"}
  # An object's own Delete option overrides the Application's.
  leaves: >-
    object.kind == 'CustomResourceDefinition'
    || object.metadata.?annotations['helm.sh/resource-policy'].orValue('') == 'keep'
    || (object.metadata.?annotations['argocd.argoproj.io/sync-options'].orValue('').split(',')
        + subject.spec.?syncPolicy.?syncOptions.orValue([]))
       .filter(option, option.trim().startsWith('Delete='))[?0].orValue('').trim() == 'Delete=false'
- tool: Argo CD
  apiVersion: argoproj.io/v1alpha1
  kinds: [Application]
  finalizers: *argo-cd
  gitOps: true
  when: >-
    !subject.spec.destination.?server.orValue('').startsWith('https://kubernetes.default.svc')
    && subject.spec.destination.?name.orValue('') != 'in-cluster'
  outside: all that it has deployed to another cluster
# On a project, this finalizer only waits for the project's Applications.
- tool: Argo CD
  apiVersion: argoproj.io/v1alpha1
  kinds: [AppProject]
  finalizers: [resources-finalizer.argocd.argoproj.io]

- tool: Flux
  apiVersion: kustomize.toolkit.fluxcd.io/v1
  kinds: [Kustomization]
  finalizers: [finalizers.fluxcd.io]
  gitOps: true
  mark: kustomize.toolkit.fluxcd.io/name
  when: "!has(subject.spec.kubeConfig) && !subject.spec.?suspend.orValue(false)"
  objects:
  - inventory:
      entries: object.?status.?inventory.?entries.orValue([])
      # An id is namespace_name_group_kind. In the name of a role or binding, __ stands for ':'.
      entry: >-
        [item.id.split('_')].map(part, {
          'namespace': part[0],
          'name': part.slice(1, size(part) - 2).join('_')
            .replace('__', part[size(part) - 2] == 'rbac.authorization.k8s.io' ? ':' : '__'),
          'group': part[size(part) - 2],
          'kind': part[size(part) - 1]
        })[0]
    where: >-
      object.metadata.?labels['kustomize.toolkit.fluxcd.io/name'].orValue('') == subject.metadata.name
      && object.metadata.?labels['kustomize.toolkit.fluxcd.io/namespace'].orValue('')
        == subject.metadata.namespace
  deletesWhen: &flux-prunes >-
    subject.spec.?deletionPolicy.orValue('MirrorPrune') == 'MirrorPrune'
    ? subject.spec.?prune.orValue(false) : subject.spec.deletionPolicy != 'Orphan'
  leaves: >-
    [object.metadata.labels, object.metadata.?annotations.orValue({})].exists(marks,
      marks[?'kustomize.toolkit.fluxcd.io/prune'].orValue('').lowerAscii() == 'disabled'
      || marks[?'kustomize.toolkit.fluxcd.io/reconcile'].orValue('').lowerAscii() == 'disabled'
      || marks[?'kustomize.toolkit.fluxcd.io/ssa'].orValue('').lowerAscii() == 'ignore')
- tool: Flux
  apiVersion: kustomize.toolkit.fluxcd.io/v1
  kinds: [Kustomization]
  finalizers: [finalizers.fluxcd.io]
  gitOps: true
  when: &flux-remote has(subject.spec.kubeConfig) && !subject.spec.?suspend.orValue(false)
  deletesWhen: *flux-prunes
  outside: all that it has deployed to another cluster
- tool: Flux
  apiVersion: helm.toolkit.fluxcd.io/v2
  kinds: [HelmRelease]
  finalizers: [finalizers.fluxcd.io]
  gitOps: true
  mark: helm.toolkit.fluxcd.io/name
  # Without a storage namespace, nothing has been installed.
  when: >-
    !has(subject.spec.kubeConfig) && !subject.spec.?suspend.orValue(false)
    && subject.?status.?storageNamespace.orValue('') != ''
  objects:
  # Flux labels the CRDs of a chart's crds/ too, but Helm neither annotates nor deletes those.
  - kinds: All
    allNamespaces: true
    labelSelector:
      matchLabels:
        helm.toolkit.fluxcd.io/name: ${subject.metadata.name}
        helm.toolkit.fluxcd.io/namespace: ${subject.metadata.namespace}
    where: "object.metadata.?annotations['meta.helm.sh/release-name'].hasValue()"
  - apiVersion: v1
    kind: Secret
    namespace: ${subject.status.storageNamespace}
    labelSelector:
      matchLabels:
        owner: helm
        name: ${subject.status.?history[?0].?name.orValue('')}
  - inventory:
      entries: "[object.status.?helmChart.orValue('')].filter(chart, chart != '')"
      entry: >-
        {'group': 'source.toolkit.fluxcd.io', 'kind': 'HelmChart',
         'namespace': item.split('/')[0], 'name': item.split('/')[1]}
  leaves: >-
    object.metadata.?annotations['helm.sh/resource-policy'].orValue('') == 'keep'
    || subject.spec.?uninstall.?keepHistory.orValue(false)
    && object.metadata.?labels['owner'].orValue('') == 'helm'
- tool: Flux
  apiVersion: helm.toolkit.fluxcd.io/v2
  kinds: [HelmRelease]
  finalizers: [finalizers.fluxcd.io]
  gitOps: true
  when: *flux-remote
  outside: the release that it has installed in another cluster
# A source's finalizer removes only the artifact that it has cached.
- tool: Flux
  apiVersion: source.toolkit.fluxcd.io/v1
  kinds: [Bucket, GitRepository, HelmChart, HelmRepository, OCIRepository]
  finalizers: [finalizers.fluxcd.io]

- tool: Config Sync
  apiVersion: configsync.gke.io/v1beta1
  kinds: [RepoSync, RootSync]
  finalizers: [configsync.gke.io/reconciler]
  gitOps: true
  objects:
  - inventory:
      from: {apiVersion: kpt.dev/v1alpha1, kind: ResourceGroup}
      entries: object.?spec.?resources.orValue([])
    where: >-
      object.metadata.?annotations['config.k8s.io/owning-inventory'].orValue('')
      == subject.metadata.namespace + '_' + subject.metadata.name
  deletesWhen: >-
    subject.metadata.?annotations['configsync.gke.io/deletion-propagation-policy'].orValue('')
    == 'Foreground'
  leaves: >-
    object.metadata.annotations[?'client.lifecycle.config.k8s.io/deletion'].orValue('') == 'detach'
    || object.metadata.annotations[?'cli-utils.sigs.k8s.io/on-remove'].orValue('') == 'keep'
    || object.kind == 'Namespace' && object.metadata.name in
      ['default', 'kube-system', 'kube-public', 'kube-node-lease', 'gatekeeper-system']

- tool: kapp-controller
  apiVersion: kappctrl.k14s.io/v1alpha1
  kinds: [App]
  finalizers: [finalizers.kapp-ctrl.k14s.io/delete]
  gitOps: true
  when: "!has(subject.spec.cluster)"
  objects:
  # Pods and claims inherit the label. The identity annotation names what kapp itself has created.
  - kinds: All
    allNamespaces: true
    labelSelector:
      matchLabels:
        kapp.k14s.io/app: ${subject.status.deploy.kapp.associatedResources.label.split('=')[1]}
    where: >-
      object.metadata.?annotations['kapp.k14s.io/owned-for-deletion'].hasValue()
      || object.metadata.?annotations['kapp.k14s.io/identity'].orValue('')
        .contains('/' + object.kind + '/' + object.metadata.name + ';')
  # It holds the label's value, without which a restored App would not know its objects.
  - {apiVersion: v1, kind: ConfigMap, name: "${subject.metadata.name}.app"}
  deletesWhen: &kapp-deletes "!subject.spec.?noopDelete.orValue(false)"
  leaves: object.metadata.?annotations['kapp.k14s.io/delete-strategy'].orValue('') == 'orphan'
- tool: kapp-controller
  apiVersion: kappctrl.k14s.io/v1alpha1
  kinds: [App]
  finalizers: [finalizers.kapp-ctrl.k14s.io/delete]
  gitOps: true
  when: has(subject.spec.cluster)
  deletesWhen: *kapp-deletes
  outside: all that it has deployed to another cluster

- tool: OLM
  apiVersion: operators.coreos.com/v1alpha1
  kinds: [ClusterServiceVersion]
  finalizers: [operators.coreos.com/csv-cleanup]
  objects:
  - apiVersion: rbac.authorization.k8s.io/v1
    kind: ClusterRole
    labelSelector: &olm-owned
      matchLabels:
        olm.owner: ${subject.metadata.name}
        olm.owner.namespace: ${subject.metadata.namespace}
        olm.owner.kind: ClusterServiceVersion
  - {apiVersion: rbac.authorization.k8s.io/v1, kind: ClusterRoleBinding, labelSelector: *olm-owned}
  - apiVersion: admissionregistration.k8s.io/v1
    kind: MutatingWebhookConfiguration
    labelSelector: *olm-owned
  - apiVersion: admissionregistration.k8s.io/v1
    kind: ValidatingWebhookConfiguration
    labelSelector: *olm-owned

- tool: The CSI snapshot controller
  apiVersion: snapshot.storage.k8s.io/v1
  kinds: [VolumeSnapshot]
  finalizers:
  - snapshot.storage.kubernetes.io/volumesnapshot-as-source-protection
  - snapshot.storage.kubernetes.io/volumesnapshot-bound-protection
  objects:
  - apiVersion: snapshot.storage.k8s.io/v1
    kind: VolumeSnapshotContent
    name: ${subject.?status.?boundVolumeSnapshotContentName.orValue('snapcontent-' + subject.metadata.uid)}
    where: object.spec.volumeSnapshotRef.?uid.orValue(subject.metadata.uid) == subject.metadata.uid
  leaves: object.spec.deletionPolicy != 'Delete'
- tool: The CSI snapshotter
  apiVersion: snapshot.storage.k8s.io/v1
  kinds: [VolumeSnapshotContent]
  finalizers: [snapshot.storage.kubernetes.io/volumesnapshotcontent-bound-protection]
  deletesWhen: subject.spec.deletionPolicy == 'Delete'
  outside: the snapshot in the storage system
- tool: The CSI provisioner
  apiVersion: v1
  kinds: [PersistentVolume]
  finalizers: [external-provisioner.volume.kubernetes.io/finalizer]
  deletesWhen: subject.spec.persistentVolumeReclaimPolicy == 'Delete'
  outside: the disk

- tool: The cloud's load balancer controller
  apiVersion: v1
  kinds: [Service]
  finalizers: [service.kubernetes.io/load-balancer-cleanup]
  outside: &load-balancer its load balancer, whose address may not be given to it again
- tool: The AWS Load Balancer Controller
  apiVersion: v1
  kinds: [Service]
  finalizers: [service.k8s.aws/resources]
  objects:
  - apiVersion: elbv2.k8s.aws/v1beta1
    kind: TargetGroupBinding
    labelSelector: {matchLabels: {service.k8s.aws/stack-name: "${subject.metadata.name}"}}
  outside: *load-balancer
- tool: The AWS Load Balancer Controller
  apiVersion: networking.k8s.io/v1
  kinds: [Ingress]
  finalizers: [ingress.k8s.aws/resources]
  objects:
  - apiVersion: elbv2.k8s.aws/v1beta1
    kind: TargetGroupBinding
    labelSelector: {matchLabels: {ingress.k8s.aws/stack-name: "${subject.metadata.name}"}}
  outside: *load-balancer

# Argo CD: an Application annotated teardown.dev/prune: "true" takes its resources with it, from
# the highest sync wave down and dependents first. One that deploys to another cluster is left out.
#
# As in Argo CD, CRDs and resources with the sync option Delete=false stay, PreDelete hooks run
# first, and Delete=confirm or Prune=confirm holds everything until the deletion is confirmed.
# Unlike Argo CD, this does not read the AppProject, and PostDelete hooks do not wait for it.
#
# A resource belongs to the Application that its tracking id names. If your Argo CD tracks by
# label, as it did by default before 3.0, also annotate the Application teardown.dev/tracking:
# label. That is not the default here, because Helm charts set the same label. If your Argo CD has
# an installationID, edit the step `delete` as its comment says, or it will skip everything.
#
# Turn off Argo CD's own pruning on deletion by leaving the finalizer
# resources-finalizer.argocd.argoproj.io off the Application. `argocd app delete` adds it unless
# it is given --cascade=false.
#
# Deleting Argo CD's own namespace deletes every Application, and must not destroy what they run.
# So an Application whose namespace is being deleted waits for a decision, even in a tenant's:
#
#   teardown release --all applications.argoproj.io -n NAMESPACE    # keep the resources
#   teardown approve applications.argoproj.io NAME -n NAMESPACE     # delete them
#
# Whoever can write an Application can write its status, so the steps run as the account
# argocd-application-controller of the Application's own namespace. In a tenant's namespace, bind
# that name to what the tenant may delete, with a RoleBinding (and Role) of the same name: the
# last two policies keep them when the whole namespace is deleted.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: kube-teardown-argo-cd
  labels:
    teardown.dev/aggregate-to-controller: "true"
  finalizers: # the role stays until these policies are gone
  - needed-by.teardown.dev/argo-cd
  - needed-by.teardown.dev/argo-cd-binding
  - needed-by.teardown.dev/argo-cd-role
rules:
- apiGroups: [rbac.authorization.k8s.io]
  resources: [clusterroles]
  resourceNames: [kube-teardown-argo-cd]
  verbs: [patch]
- apiGroups: [argoproj.io]
  resources: [applications]
  verbs: [get, list, watch, patch]
- apiGroups: [rbac.authorization.k8s.io]
  resources: [rolebindings, roles]
  verbs: [get, list, watch, patch]
- apiGroups: [""]
  resources: [serviceaccounts]
  resourceNames: [argocd-application-controller]
  verbs: [impersonate]
---
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: argo-cd
spec:
  subject:
    apiVersion: argoproj.io/v1alpha1
    kind: Application
    when: >-
      subject.metadata.?annotations['teardown.dev/prune'].orValue('') == 'true'
      && [subject.spec.destination.?server.orValue(''), subject.spec.destination.?name.orValue('')]
      in [['https://kubernetes.default.svc', ''], ['', 'in-cluster']]
  onNamespaceDeleted: Hold
  serviceAccount: {name: argocd-application-controller}
  steps:
  # Argo CD removes this finalizer when the hooks have succeeded.
  - name: pre-delete-hooks
    when: "'pre-delete-finalizer.argocd.argoproj.io' in subject.metadata.?finalizers.orValue([])"
    waitFor:
      objects:
      - inventory: &resources
          entries: object.?status.?resources.orValue([])
      until: "!('pre-delete-finalizer.argocd.argoproj.io' in subject.metadata.?finalizers.orValue([]))"
  - name: confirmation
    waitFor:
      objects:
      # Here and below, a resource's own sync option overrides the Application's.
      - inventory: *resources
        where: >-
          ['Delete=', 'Prune='].exists(key, (
            object.metadata.?annotations['argocd.argoproj.io/sync-options'].orValue('').split(',')
            + subject.spec.?syncPolicy.?syncOptions.orValue([])
          ).filter(option, option.trim().startsWith(key))[?0].orValue('').trim() == key + 'confirm')
      # The option may be in Git, and not yet on the live resource.
      - inventory:
          entries: >-
            object.?status.?resources.orValue([])
            .filter(r, r.?requiresDeletionConfirmation.orValue(false))
      # A confirmation from before the deletion was given for something else.
      until: >-
        has(subject.metadata.deletionTimestamp) && timestamp(subject.metadata.deletionTimestamp)
        <= timestamp(subject.metadata.?annotations['argocd.argoproj.io/deletion-approved']
          .orValue('1970-01-01T00:00:00Z'))
  - name: delete
    delete:
      # A Namespace stays while another opted-in Application lists it, or has resources in it.
      objects:
      - inventory: *resources
        # The first line counts a Namespace for each other Application, whichever one tracks it.
        # A tracking id is application:group/kind:namespace/name. A copy made elsewhere has the
        # original's, and a cluster-scoped object has any namespace.
        # Change 'argocd' if Argo CD is installed in another namespace. If argocd-cm has an
        # installationID, compare the annotation installation-id with that ID instead of with ''.
        where: >-
          object.kind == 'Namespace' && !has(subject.metadata.deletionTimestamp)
          || object.kind != 'CustomResourceDefinition'
          && object.metadata.?annotations['argocd.argoproj.io/installation-id'].orValue('') == ''
          && (
            object.metadata.?annotations['argocd.argoproj.io/sync-options'].orValue('').split(',')
            + subject.spec.?syncPolicy.?syncOptions.orValue([])
          ).filter(option, option.trim().startsWith('Delete='))[?0].orValue('').trim() != 'Delete=false'
          && [
            (subject.metadata.namespace == 'argocd' ? '' : subject.metadata.namespace + '_')
            + subject.metadata.name
          ].all(app, [
            object.metadata.?annotations['argocd.argoproj.io/tracking-id'].orValue('')
          ].all(id, id == ''
            ? subject.metadata.?annotations['teardown.dev/tracking'].orValue('') == 'label'
              && object.metadata.?labels['app.kubernetes.io/instance'].orValue('') == app
            : id.startsWith(app + ':') && id.contains('/' + object.kind + ':')
              && id.endsWith((has(object.metadata.namespace) ? ':' + object.metadata.namespace : '')
                + '/' + object.metadata.name)))
---
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: argo-cd-binding
spec:
  subject:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: RoleBinding
    when: subject.metadata.name == 'argocd-application-controller'
  inUseBy:
  - apiVersion: argoproj.io/v1alpha1
    kind: Application
    references: >-
      object.metadata.?annotations['teardown.dev/prune'].orValue('') == 'true'
      ? 'argocd-application-controller' : ''
---
apiVersion: teardown.dev/v1alpha1
kind: TeardownPolicy
metadata:
  name: argo-cd-role
spec:
  subject:
    apiVersion: rbac.authorization.k8s.io/v1
    kind: Role
    when: subject.metadata.name == 'argocd-application-controller'
  inUseBy:
  - apiVersion: argoproj.io/v1alpha1
    kind: Application
    references: >-
      object.metadata.?annotations['teardown.dev/prune'].orValue('') == 'true'
      ? 'argocd-application-controller' : ''

# Single deletions beside real products: 20 that break something, and 20 that do not. The labels
# are model-labelled, from how each product works, and were written before any of them was run.
# `breaks` is an object that the plan has to name. The user's objects are in beside.yaml.
argo-cd:
  - {delete: Secret argocd/argocd-redis, breaks: Deployment argocd/argocd-server, why: It is the password of Redis.}
  - {delete: AppProject argocd/team, breaks: Application argocd/guestbook, why: An Application does not sync without its project.}
  - {delete: StatefulSet argocd/argocd-application-controller, breaks: Application argocd/guestbook, why: Nothing else syncs it.}
  - {delete: ClusterRoleBinding argocd-application-controller, breaks: StatefulSet argocd/argocd-application-controller, why: It can deploy nothing.}
  - {delete: ConfigMap argocd/argocd-cm, breaks: Deployment argocd/argocd-server, why: It reads its settings through the API.}
  - {delete: Service argocd/argocd-metrics, why: Nothing scrapes it.}
  - {delete: NetworkPolicy argocd/argocd-redis-network-policy, why: Traffic still flows.}
  - {delete: AppProject argocd/retired, why: No Application is in it.}
  - {delete: ConfigMap shop/tuning, why: An Application names it only to ignore its differences.}
cert-manager:
  - {delete: Deployment cert-manager/cert-manager-webhook, breaks: ValidatingWebhookConfiguration cert-manager-webhook, why: Nothing answers it.}
  - {delete: ClusterIssuer letsencrypt, breaks: Certificate shop/web, why: It cannot be renewed.}
  - {delete: Secret shop/ca-key, breaks: Issuer shop/internal, why: It signs with that key.}
  - {delete: Secret cert-manager/dns-token, breaks: ClusterIssuer letsencrypt, why: It cannot solve challenges.}
  - {delete: ClusterRole cert-manager-controller-certificates, breaks: Deployment cert-manager/cert-manager, why: It cannot update Certificates.}
  - {delete: Secret shop/web-tls, why: cert-manager issues it again.}
  - {delete: ClusterRole cert-manager-view, why: It is bound to nobody.}
  - {delete: Certificate shop/retired, why: Nothing uses it.}
  - {delete: Service cert-manager/cert-manager, why: It serves only metrics.}
cloudnative-pg:
  - {delete: Deployment cnpg-system/cnpg-controller-manager, breaks: Cluster shop/db, why: Nothing fails it over.}
  - {delete: Secret shop/bucket, breaks: Cluster shop/db, why: It cannot archive its log.}
  - {delete: Cluster shop/db, breaks: Pooler shop/pool, why: It has no database.}
  - {delete: ClusterRole cnpg-database-viewer-role, why: It is bound to nobody.}
  - {delete: Pod shop/db-1, why: The operator makes it again.}
  - {delete: Service shop/db-rw, why: The operator makes it again.}
  - {delete: ScheduledBackup shop/nightly, why: Nothing needs it.}
longhorn:
  - {delete: Namespace longhorn-system, breaks: PersistentVolumeClaim shop/data, why: Its volume has no driver.}
  - {delete: DaemonSet longhorn-system/longhorn-csi-plugin, breaks: PersistentVolumeClaim shop/data, why: No node can mount it.}
  - {delete: PriorityClass longhorn-critical, breaks: DaemonSet longhorn-system/longhorn-manager, why: Its new Pods are refused.}
  - {delete: StorageClass longhorn, why: Its only claims are bound.}
  - {delete: ClusterRoleBinding longhorn-support-bundle, why: No workload has that account.}
  - {delete: PersistentVolumeClaim shop/scratch, why: Nothing mounts it.}
microservices-demo:
  - {delete: Deployment shop/redis-cart, breaks: Deployment shop/cartservice, why: It keeps the carts there.}
  - {delete: Service shop/productcatalogservice, breaks: Deployment shop/frontend, why: It calls that Service.}
  - {delete: ServiceAccount shop/checkoutservice, breaks: Deployment shop/checkoutservice, why: Its new Pods are refused.}
  - {delete: Service shop/frontend, breaks: Ingress shop/shop, why: It is the backend.}
  - {delete: Deployment shop/loadgenerator, why: Nothing calls it.}
  - {delete: Service shop/frontend-external, why: The Ingress uses the other Service.}
  - {delete: ConfigMap shop/migration, why: The only Job that mounts it has finished.}
  - {delete: Node one, why: Its Pods are made again on the other.}
  - {delete: ServiceAccount shop/default, why: Kubernetes makes it again.}

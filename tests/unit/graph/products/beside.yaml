# What a user, and the product's own operator, put beside each product. The owner of an object is
# named without a UID, which whoever loads it fills in.
argo-cd:
  - {apiVersion: v1, kind: Secret, metadata: {name: argocd-redis, namespace: argocd}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: tuning, namespace: shop}}
  - {apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: team, namespace: argocd}, spec: {sourceRepos: ["*"]}}
  - {apiVersion: argoproj.io/v1alpha1, kind: AppProject, metadata: {name: retired, namespace: argocd}, spec: {}}
  - apiVersion: argoproj.io/v1alpha1
    kind: Application
    metadata: {name: guestbook, namespace: argocd}
    spec:
      project: team
      source: {repoURL: "https://git.example.com/guestbook.git", path: .}
      destination: {name: in-cluster, namespace: shop}
      ignoreDifferences: [{kind: ConfigMap, name: tuning, namespace: shop, jsonPointers: [/data]}]
cert-manager:
  - {apiVersion: v1, kind: Secret, metadata: {name: dns-token, namespace: cert-manager}}
  - {apiVersion: v1, kind: Secret, metadata: {name: ca-key, namespace: shop}}
  - {apiVersion: v1, kind: Secret, metadata: {name: web-tls, namespace: shop}}
  - apiVersion: cert-manager.io/v1
    kind: ClusterIssuer
    metadata: {name: letsencrypt}
    spec:
      acme:
        server: https://acme.example.com/directory
        privateKeySecretRef: {name: acme-account}
        solvers: [{dns01: {cloudflare: {apiTokenSecretRef: {name: dns-token, key: token}}}}]
  - {apiVersion: cert-manager.io/v1, kind: Issuer, metadata: {name: internal, namespace: shop}, spec: {ca: {secretName: ca-key}}}
  - apiVersion: cert-manager.io/v1
    kind: Certificate
    metadata: {name: web, namespace: shop}
    spec: {secretName: web-tls, dnsNames: [shop.example.com], issuerRef: {kind: ClusterIssuer, name: letsencrypt}}
  - apiVersion: cert-manager.io/v1
    kind: Certificate
    metadata: {name: retired, namespace: shop}
    spec: {secretName: retired-tls, dnsNames: [old.example.com], issuerRef: {name: internal}}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: web, namespace: shop}
    spec:
      tls: [{secretName: web-tls}]
      defaultBackend: {service: {name: web, port: {number: 80}}}
cloudnative-pg:
  - {apiVersion: v1, kind: Secret, metadata: {name: bucket, namespace: shop}}
  - apiVersion: postgresql.cnpg.io/v1
    kind: Cluster
    metadata: {name: db, namespace: shop}
    spec:
      instances: 1
      storage: {size: 1Gi}
      backup:
        barmanObjectStore:
          destinationPath: s3://backups/db
          s3Credentials: {accessKeyId: {name: bucket, key: id}, secretAccessKey: {name: bucket, key: key}}
  - apiVersion: v1
    kind: Pod
    metadata:
      name: db-1
      namespace: shop
      labels: {cnpg.io/cluster: db}
      ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db, controller: true}]
    spec: {containers: [{name: postgres, image: postgresql}]}
  - apiVersion: v1
    kind: Service
    metadata:
      name: db-rw
      namespace: shop
      ownerReferences: [{apiVersion: postgresql.cnpg.io/v1, kind: Cluster, name: db, controller: true}]
    spec: {selector: {cnpg.io/cluster: db}, ports: [{port: 5432}]}
  - {apiVersion: postgresql.cnpg.io/v1, kind: Pooler, metadata: {name: pool, namespace: shop}, spec: {cluster: {name: db}, pgbouncer: {}}}
  - {apiVersion: postgresql.cnpg.io/v1, kind: ScheduledBackup, metadata: {name: nightly, namespace: shop}, spec: {cluster: {name: db}, schedule: "0 0 0 * * *"}}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec: {containers: [{name: web, image: web, env: [{name: DATABASE, value: "db-rw:5432"}]}]}
longhorn:
  - {apiVersion: storage.k8s.io/v1, kind: CSIDriver, metadata: {name: driver.longhorn.io}, spec: {}}
  - {apiVersion: storage.k8s.io/v1, kind: StorageClass, metadata: {name: longhorn}, provisioner: driver.longhorn.io}
  - apiVersion: apps/v1
    kind: DaemonSet
    metadata: {name: longhorn-csi-plugin, namespace: longhorn-system}
    spec:
      selector: {matchLabels: {app: longhorn-csi-plugin}}
      template:
        metadata: {labels: {app: longhorn-csi-plugin}}
        spec:
          serviceAccountName: longhorn-service-account
          containers:
            - {name: node-driver-registrar, image: longhornio/csi-node-driver-registrar}
            - {name: longhorn-csi-plugin, image: longhornio/longhorn-manager, args: [longhorn-manager, csi, --drivername=driver.longhorn.io]}
          volumes: [{name: socket-dir, hostPath: {path: /var/lib/kubelet/plugins/driver.longhorn.io}}]
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-data}
    spec:
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      storageClassName: longhorn
      persistentVolumeReclaimPolicy: Delete
      csi: {driver: driver.longhorn.io, volumeHandle: pvc-data}
      claimRef: {namespace: shop, name: data}
  - apiVersion: v1
    kind: PersistentVolume
    metadata: {name: pvc-scratch}
    spec:
      capacity: {storage: 1Gi}
      accessModes: [ReadWriteOnce]
      storageClassName: longhorn
      persistentVolumeReclaimPolicy: Delete
      csi: {driver: driver.longhorn.io, volumeHandle: pvc-scratch}
      claimRef: {namespace: shop, name: scratch}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: data, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: longhorn, volumeName: pvc-data}
  - apiVersion: v1
    kind: PersistentVolumeClaim
    metadata: {name: scratch, namespace: shop}
    spec: {accessModes: [ReadWriteOnce], resources: {requests: {storage: 1Gi}}, storageClassName: longhorn, volumeName: pvc-scratch}
  - apiVersion: longhorn.io/v1beta2
    kind: Volume
    metadata: {name: pvc-data, namespace: longhorn-system, finalizers: [longhorn.io]}
    spec: {size: "1073741824"}
  - apiVersion: apps/v1
    kind: Deployment
    metadata: {name: web, namespace: shop}
    spec:
      selector: {matchLabels: {app: web}}
      template:
        metadata: {labels: {app: web}}
        spec:
          containers: [{name: web, image: web}]
          volumes: [{name: data, persistentVolumeClaim: {claimName: data}}]
microservices-demo:
  - {apiVersion: v1, kind: Node, metadata: {name: one}}
  - {apiVersion: v1, kind: Node, metadata: {name: two}}
  - {apiVersion: v1, kind: ServiceAccount, metadata: {name: default, namespace: shop}}
  - {apiVersion: v1, kind: ConfigMap, metadata: {name: migration, namespace: shop}}
  - apiVersion: networking.k8s.io/v1
    kind: Ingress
    metadata: {name: shop, namespace: shop}
    spec: {defaultBackend: {service: {name: frontend, port: {number: 80}}}}
  - apiVersion: batch/v1
    kind: Job
    metadata: {name: migrate, namespace: shop}
    spec:
      template:
        spec:
          restartPolicy: Never
          containers: [{name: migrate, image: migrate}]
          volumes: [{name: scripts, configMap: {name: migration}}]
    status: {conditions: [{type: Complete, status: "True"}]}

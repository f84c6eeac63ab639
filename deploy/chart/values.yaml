# Set image.repository and enable at least one provider. docs/install.md is the guide.

image:
  # Required. No image is published: build deploy/Containerfile and push it to a registry of yours.
  repository: ""
  # Empty means the chart's appVersion.
  tag: ""
  # As sha256:..., in place of the tag.
  digest: ""
  pullPolicy: IfNotPresent
  # The names of Secrets.
  pullSecrets: []

log:
  # error, warn, info or debug.
  level: info
  # text or json.
  format: text

# One controller serves every enabled provider. Secrets and ConfigMaps are named, never created, and are in the
# release's namespace.
providers:
  aws:
    enabled: false
    # Empty means the one in the environment or the instance metadata.
    region: ""
    # An access key. Without it: IRSA, EKS Pod Identity or the instance's role.
    credentialsSecret:
      name: ""
      idKey: key_id
      secretKey: access_key
    # Tags for every new volume.
    extraTags: {}
    # The cluster's name, for the vendor's cluster-scoped IAM policy.
    k8sTagClusterId: ""
    # Every provider has the next three sections.
    csiDriver:
      # Made only if the cluster has none of that name, and kept on uninstall.
      create: true
      # Has kubelet label volumes by a mount option. Every node plugin of the driver must support that.
      seLinuxMount: false
    # Hawser's node plugin, in place of the vendor's. See also `node` below.
    node:
      enabled: false
      # 0 means the figure for the machine type.
      volumeLimit: 0
      nodeSelector: {}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: eks.amazonaws.com/compute-type, operator: NotIn, values: [auto, fargate, hybrid]}
    # An example class. Its volumes can grow, and are made in the zone of their first pod.
    storageClass:
      create: false
      name: hawser-aws
      default: false
      reclaimPolicy: Delete
      parameters: {type: gp3, encrypted: "true"}

  azure:
    enabled: false
    # azure.json, from a Secret or from a file on the nodes. With neither: the Secret kube-system/azure-cloud-provider.
    configSecret:
      name: ""
      key: cloud-config
    configHostPath: ""
    # Replaces the identity in azure.json. Needs the workload identity webhook.
    workloadIdentity:
      clientId: ""
      # Empty means the webhook's.
      tenantId: ""
    csiDriver:
      create: true
      seLinuxMount: false
    node:
      enabled: false
      volumeLimit: 0
      nodeSelector: {}
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
              - matchExpressions:
                  - {key: type, operator: NotIn, values: [virtual-kubelet]}
    storageClass:
      create: false
      name: hawser-azure
      default: false
      reclaimPolicy: Delete
      parameters: {skuName: Premium_LRS}

  # Its azure.json and identity are those under `azure`, which need not be enabled.
  azure-files:
    enabled: false
    # Where the controller may read and create Secrets, such as a storage account's key. ["*"] is every namespace.
    secretNamespaces: ["*"]
    # Lets the node plugin read any Secret in those namespaces, and so lets root on any of its nodes.
    # SMB volumes need it unless they name a node-stage Secret.
    nodeReadsSecrets: true
    # For the node plugin, outside Azure's public cloud. Empty means core.windows.net.
    storageSuffix: ""
    csiDriver:
      create: true
      seLinuxMount: false
    node:
      enabled: false
      volumeLimit: 0
      nodeSelector: {}
      affinity: {}
    storageClass:
      create: false
      name: hawser-azure-files
      default: false
      reclaimPolicy: Delete
      parameters: {skuName: Standard_LRS}

  cinder:
    enabled: false
    # The whole Secret is mounted at /etc/config, so cloud.conf can name its other keys as files.
    configSecret:
      name: cloud-config
      key: cloud.conf
    # For a ca-file that is elsewhere: a volume's source, such as {configMap: {name: ca}}, and the file's folder.
    ca:
      volume: {}
      mountPath: /etc/cacert
    # The vendor's --cluster and --with-topology.
    cluster: kubernetes
    withTopology: true
    # Where the controller may read the Secrets by which classes choose a named cloud. ["*"] is every namespace.
    secretNamespaces: []
    # Splits the node plugin into one DaemonSet for each entry, as NAME: {nodeSelector: {}, additionalTopology: {}}.
    clouds: {}
    csiDriver:
      create: true
      seLinuxMount: false
    node:
      enabled: false
      volumeLimit: 0
      nodeSelector: {}
      affinity: {}
    storageClass:
      create: false
      name: hawser-cinder
      default: false
      reclaimPolicy: Delete
      parameters: {}

  gce:
    enabled: false
    # A service account's key. Without it: the metadata server, and so Workload Identity.
    credentialsSecret:
      name: ""
      key: cloud-sa.json
    # The PD CSI driver's config file. Without it the metadata server gives the project and zone.
    configSecret:
      name: ""
      key: cloud-config
    # Labels for every new disk.
    extraLabels: {}
    csiDriver:
      create: true
      seLinuxMount: false
    node:
      enabled: false
      volumeLimit: 0
      nodeSelector: {}
      affinity: {}
    storageClass:
      create: false
      name: hawser-gce
      default: false
      reclaimPolicy: Delete
      parameters: {type: pd-balanced}

  rbd:
    enabled: false
    # Built with VARIANT=rbd, for the controller and this provider's node plugin.
    image:
      # Empty means image.repository.
      repository: ""
      # Empty means the plain image's tag, followed by -rbd.
      tag: ""
      digest: ""
    # ceph-csi's --drivername, --instanceid and --domainlabels.
    driverName: rbd.csi.ceph.com
    instanceId: default
    domainLabels: []
    # ceph-csi's --clustername, which goes into the metadata of new images.
    clusterName: ""
    # ceph-csi's list of clusters.
    configMap:
      name: ceph-csi-config
      key: config.json
    # A ceph.conf, which is optional.
    cephConfigMap:
      name: ""
      key: ceph.conf
    # Where the controller may read the Secrets that classes and volumes name. ["*"] is every namespace.
    secretNamespaces: ["*"]
    # The nodes' kernel modules. Empty if rbd is built in or already loaded.
    modulesHostPath: /lib/modules
    # The Secret, with userID and userKey, that the example class names.
    classSecretName: csi-rbd-secret
    csiDriver:
      create: true
      seLinuxMount: true
    node:
      enabled: false
      volumeLimit: 0
      nodeSelector: {}
      affinity: {}
    storageClass:
      create: false
      name: hawser-rbd
      default: false
      reclaimPolicy: Delete
      # Add clusterID and pool.
      parameters: {imageFeatures: "layering,deep-flatten"}

  vsphere:
    enabled: false
    # The whole Secret is mounted at /etc/cloud, so csi-vsphere.conf can name its other keys as files.
    configSecret:
      name: vsphere-config-secret
      key: csi-vsphere.conf
    # As for cinder.
    ca:
      volume: {}
      mountPath: /etc/vsphere-ca
    # Counts on 64 disks for each paravirtual SCSI controller, not 15.
    highDensity: false
    # Where the vendor's syncer runs and keeps its records.
    namespace: vmware-system-csi
    # False grants the rights to those records in every namespace, so that this one need not exist yet.
    namespacedRole: true
    csiDriver:
      create: true
      seLinuxMount: false
    node:
      enabled: false
      volumeLimit: 0
      nodeSelector: {}
      affinity: {}
    storageClass:
      create: false
      name: hawser-vsphere
      default: false
      reclaimPolicy: Delete
      parameters: {}

controller:
  # Each needs a node of its own.
  replicas: 2
  # If a vendor's controller acts at the first start, Hawser takes over only on `hawser upgrade apply`.
  awaitUpgrade: false
  # Tagged on new disks. Empty means the UID of kube-system.
  clusterId: ""
  # Where a vendor's controller may run, besides the release's namespace. ["*"] is anywhere.
  # Empty means the vendors' usual namespaces if Helm can check that against the cluster, else anywhere.
  sidecarNamespaces: []
  # See docs/failover.md.
  failover:
    # Taints a node out of service once it is not ready and its machine is off or gone.
    enabled: false
    # For RBD: fences and taints a node that has not been ready for this long, such as 2m. Empty means never.
    fenceAfter: ""
    maxNodes: 3
    # Holds a detach that Kubernetes forces, while the machine runs with the volume in use.
    holdForcedDetach: false
  # How long a released disk is kept before it is deleted, such as 7d. See docs/trash.md.
  holdFor: ""
  # The keys of the claim labels that are copied to disks as tags. See docs/tags.md.
  copyLabels: []
  serviceAccount:
    create: true
    # Empty means the release's full name.
    name: ""
    annotations: {}
  # With more than one replica, lets one be evicted at a time.
  podDisruptionBudget:
    enabled: true
  nodeSelector: {}
  # A podAntiAffinity here replaces the one that keeps replicas apart.
  affinity: {}
  podSecurityContext:
    runAsNonRoot: true
    runAsUser: 65532
    runAsGroup: 65532
    fsGroup: 65532
    seccompProfile: {type: RuntimeDefault}
  # `node` has all that follow, too.
  # The providers' start-up taints are tolerated as well.
  tolerations:
    - {key: CriticalAddonsOnly, operator: Exists}
  priorityClassName: system-cluster-critical
  hostNetwork: false
  # For health checks and metrics.
  port: 9820
  resources:
    requests: {cpu: 50m, memory: 64Mi}
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# Shared by the DaemonSets that providers.NAME.node.enabled turns on.
node:
  hostPaths:
    # kubelet's --root-dir.
    kubelet: /var/lib/kubelet
    dev: /dev
    sys: /sys
  # Lets an error name the process that keeps a volume busy.
  hostPID: true
  # Lets a node plugin change nothing but its own Node's start-up taints. Needs Kubernetes 1.30, and is left out before.
  admissionPolicy:
    enabled: true
  updateStrategy:
    type: RollingUpdate
    rollingUpdate: {maxUnavailable: 10%}
  tolerations:
    - operator: Exists
  priorityClassName: system-node-critical
  # azure-files and rbd are always on the host's network.
  hostNetwork: false
  # For health checks: this port for aws, and the next ones for azure, gce, azure-files, cinder, rbd and vsphere.
  port: 9821
  resources:
    requests: {cpu: 10m, memory: 32Mi}
    # Room for a filesystem repair, which may take 512 MiB.
    limits: {memory: 1Gi}
  podLabels: {}
  podAnnotations: {}
  extraArgs: []
  extraEnv: []
  extraVolumes: []
  extraVolumeMounts: []

# For the Prometheus Operator, which selects each by its labels.
monitoring:
  serviceMonitor:
    enabled: false
    labels: {}
    interval: 30s
  # The alerts in docs/metrics.md.
  prometheusRule:
    enabled: false
    labels: {}

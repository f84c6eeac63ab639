# Rendered from deploy/chart by `make manifests`. See docs/install.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hawser"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Its UID is the cluster's ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattributesclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, patch]
  # It creates them only for in-tree volumes, which the snapshot-controller refuses.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - hawser-ebs-csi-aws-com
      - hawser-disk-csi-azure-com
      - hawser-file-csi-azure-com
      - hawser-cinder-csi-openstack-org
      - hawser-pd-csi-storage-gke-io
      - hawser-rbd-csi-ceph-com
      - hawser-csi-vsphere-vmware-com
    verbs: [get, update]
  # The CSI sidecars' leases may be in any namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - ebs-csi-aws-com
      - external-attacher-leader-ebs-csi-aws-com
      - external-resizer-ebs-csi-aws-com
      - external-snapshotter-leader-ebs-csi-aws-com
      - disk-csi-azure-com
      - external-attacher-leader-disk-csi-azure-com
      - external-resizer-disk-csi-azure-com
      - external-snapshotter-leader-disk-csi-azure-com
      - file-csi-azure-com
      - external-attacher-leader-file-csi-azure-com
      - external-resizer-file-csi-azure-com
      - external-snapshotter-leader-file-csi-azure-com
      - cinder-csi-openstack-org
      - external-attacher-leader-cinder-csi-openstack-org
      - external-resizer-cinder-csi-openstack-org
      - external-snapshotter-leader-cinder-csi-openstack-org
      - pd-csi-storage-gke-io
      - external-attacher-leader-pd-csi-storage-gke-io
      - external-resizer-pd-csi-storage-gke-io
      - external-snapshotter-leader-pd-csi-storage-gke-io
      - rbd-csi-ceph-com
      - external-attacher-leader-rbd-csi-ceph-com
      - external-resizer-rbd-csi-ceph-com
      - external-snapshotter-leader-rbd-csi-ceph-com
      - csi-vsphere-vmware-com
      - external-attacher-leader-csi-vsphere-vmware-com
      - external-resizer-csi-vsphere-vmware-com
      - external-snapshotter-leader-csi-vsphere-vmware-com
    verbs: [get, list, update]
  # The vendor's record of which disk an in-tree volume's path stands for.
  - apiGroups: [cns.vmware.com]
    resources: [cnsvspherevolumemigrations]
    verbs: [list, create, delete]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser-azure-files-secrets
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get, create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser-rbd-secrets
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [secrets]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser-vsphere
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  # The vendor's record of which vCenter has a volume.
  - apiGroups: [cns.vmware.com]
    resources: [cnsvolumeinfoes]
    verbs: [create, delete]
  # The cluster's ID in vCenter, where the config file has none.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [vsphere-csi-cluster-id]
    verbs: [get]
  - apiGroups: [""]
    resources: [configmaps]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawser
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawser-azure-files-secrets
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser-azure-files-secrets}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawser-rbd-secrets
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser-rbd-secrets}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawser-vsphere
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser-vsphere}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hawser-azure-config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  # Azure's configuration, where it is not a file.
  - apiGroups: [""]
    resources: [secrets]
    resourceNames: [azure-cloud-provider]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hawser
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hawser-azure-config
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hawser-azure-config}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hawser
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hawser}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}

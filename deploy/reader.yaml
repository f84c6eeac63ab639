# Enough for `hawser why`, `status`, `audit` and `upgrade plan`, with no right to change anything.
#
#   kubectl apply -f deploy/reader.yaml
#   kubectl create clusterrolebinding hawser-reader --clusterrole hawser-reader --user NAME
#
# It reads no Secret. Where a class or a volume names one, as RBD's do, grant `get` on it with a Role in that Secret's
# namespace. Without that, the commands list it among what they could not read.
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser-reader
  labels:
    app.kubernetes.io/name: hawser
rules:
  - apiGroups: [""]
    resources: [events, nodes, persistentvolumeclaims, persistentvolumes, pods]
    verbs: [get, list]
  # Its UID is the cluster's ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [csidrivers, csinodes, storageclasses, volumeattachments, volumeattributesclasses]
    verbs: [get, list]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses, volumesnapshotcontents, volumesnapshots]
    verbs: [get, list]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [get, list]
  # For `upgrade plan`: the vendor's controller, and Hawser's own.
  - apiGroups: [apps]
    resources: [deployments, statefulsets]
    verbs: [get, list]
  # For `upgrade plan`: a review asks what Hawser's ServiceAccount may do, and is not stored.
  - apiGroups: [authorization.k8s.io]
    resources: [subjectaccessreviews]
    verbs: [create]
  # For vSphere: the cluster's ID in vCenter, and the disks behind in-tree volumes' paths.
  - apiGroups: [""]
    resources: [configmaps]
    resourceNames: [vsphere-csi-cluster-id]
    verbs: [get]
  - apiGroups: [cns.vmware.com]
    resources: [cnsvspherevolumemigrations]
    verbs: [list]

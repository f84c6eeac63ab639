# Snapshots in their volumes' pools, deleted with their VolumeSnapshots.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: standard
driver: rbd.csi.ceph.com
deletionPolicy: Delete
parameters:
  clusterID: ceph
  csi.storage.k8s.io/snapshotter-secret-name: csi-rbd-secret
  csi.storage.k8s.io/snapshotter-secret-namespace: kube-system

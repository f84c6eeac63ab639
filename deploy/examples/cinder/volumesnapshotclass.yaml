# Snapshots of volumes that may be attached, deleted with their VolumeSnapshots.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: standard
driver: cinder.csi.openstack.org
deletionPolicy: Delete
parameters:
  force-create: "true"

# Snapshots within their disks, deleted with their VolumeSnapshots.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: standard
driver: csi.vsphere.vmware.com
deletionPolicy: Delete

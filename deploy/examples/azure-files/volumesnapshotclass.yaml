# Snapshots, which stay with their share.
apiVersion: snapshot.storage.k8s.io/v1
kind: VolumeSnapshotClass
metadata:
  name: standard
driver: file.csi.azure.com
deletionPolicy: Delete
parameters:
  metadata: "purpose=backup"

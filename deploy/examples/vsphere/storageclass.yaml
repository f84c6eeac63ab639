# Thin virtual disks, each on a datastore that its first pod's node can reach.
# Add the parameter storagepolicyname, or datastoreurl, to narrow the choice.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
provisioner: csi.vsphere.vmware.com
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true

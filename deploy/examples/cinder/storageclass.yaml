# Volumes of the cloud's default type, each made in the zone of its first pod. Add the parameter `type` to choose another.
apiVersion: storage.k8s.io/v1
kind: StorageClass
metadata:
  name: standard
provisioner: cinder.csi.openstack.org
volumeBindingMode: WaitForFirstConsumer
allowVolumeExpansion: true

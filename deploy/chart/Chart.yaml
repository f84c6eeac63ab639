apiVersion: v2
name: hawser
description: One Kubernetes storage controller for cloud disks
type: application
version: 0.1.0
appVersion: 0.1.0
kubeVersion: ">=1.29.0-0"
keywords: [storage, csi, ebs, azure-disk, persistent-disk, vsphere, cinder, ceph, rbd, azure-files]

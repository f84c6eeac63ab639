# What the templates know of each provider. These are not settings.
#
#   name              The CSI driver's name.
#   startupTaint      The taint that the node plugin removes, if there is one.
#   vendorNamespaces  Where the vendor's own manifests put its controller, and so its leases.
#   csiDriver         As in the vendor's CSIDriver.
#   vendorNodeFields  More of it, which only the vendor's node plugin has a use for.
#   refreshesLimit    Whether the vendor's CSIDriver has kubelet ask again for a node's volume limit.
#   portOffset        Added to node.port, so that two node plugins can share a host's network.
#   hostDnsPolicy     Set where the node plugin must be on the host's network: the kernel's connections belong to the
#                     network namespace of whoever mapped or mounted, and have to outlive the pod.
#   hasNoDevices      Whether the node plugin can do without the host's /dev and /sys.
aws:
  name: ebs.csi.aws.com
  startupTaint: ebs.csi.aws.com/agent-not-ready
  vendorNamespaces: [kube-system]
  csiDriver: {attachRequired: true, podInfoOnMount: false, fsGroupPolicy: File}
  refreshesLimit: true
  portOffset: 0
azure:
  name: disk.csi.azure.com
  startupTaint: disk.csi.azure.com/agent-not-ready
  vendorNamespaces: [kube-system]
  csiDriver: {attachRequired: true, podInfoOnMount: false, fsGroupPolicy: File}
  portOffset: 1
azure-files:
  name: file.csi.azure.com
  startupTaint: file.csi.azure.com/agent-not-ready
  vendorNamespaces: [kube-system]
  csiDriver:
    attachRequired: false
    podInfoOnMount: true
    fsGroupPolicy: ReadWriteOnceWithFSType
    volumeLifecycleModes: [Persistent, Ephemeral]
  vendorNodeFields:
    requiresRepublish: true
    tokenRequests: [{audience: "api://AzureADTokenExchange", expirationSeconds: 3600}]
  portOffset: 3
  hostDnsPolicy: Default
  hasNoDevices: true
cinder:
  name: cinder.csi.openstack.org
  vendorNamespaces: [kube-system]
  csiDriver:
    attachRequired: true
    podInfoOnMount: true
    fsGroupPolicy: ReadWriteOnceWithFSType
    volumeLifecycleModes: [Persistent, Ephemeral]
  portOffset: 4
gce:
  name: pd.csi.storage.gke.io
  startupTaint: pd.csi.storage.gke.io/not-ready
  vendorNamespaces: [gce-pd-csi-driver]
  csiDriver: {attachRequired: true, podInfoOnMount: false, fsGroupPolicy: ReadWriteOnceWithFSType}
  portOffset: 2
rbd:
  name: rbd.csi.ceph.com
  vendorNamespaces: [ceph-csi-rbd, rook-ceph]
  csiDriver: {attachRequired: true, podInfoOnMount: false, fsGroupPolicy: File}
  portOffset: 5
  hostDnsPolicy: ClusterFirstWithHostNet
vsphere:
  name: csi.vsphere.vmware.com
  vendorNamespaces: [vmware-system-csi]
  csiDriver: {attachRequired: true, podInfoOnMount: false, fsGroupPolicy: ReadWriteOnceWithFSType}
  portOffset: 6

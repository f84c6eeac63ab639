# Rendered from deploy/chart by `make manifests`. See docs/install.md.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: csi.vsphere.vmware.com
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/resource-policy: keep
spec:
  attachRequired: true
  fsGroupPolicy: ReadWriteOnceWithFSType
  podInfoOnMount: false
  seLinuxMount: false

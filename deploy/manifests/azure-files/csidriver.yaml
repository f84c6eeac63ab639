# Rendered from deploy/chart by `make manifests`. See docs/install.md.
apiVersion: storage.k8s.io/v1
kind: CSIDriver
metadata:
  name: file.csi.azure.com
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
  annotations:
    helm.sh/resource-policy: keep
spec:
  attachRequired: false
  fsGroupPolicy: ReadWriteOnceWithFSType
  podInfoOnMount: true
  volumeLifecycleModes:
  - Persistent
  - Ephemeral
  requiresRepublish: true
  tokenRequests:
  - audience: api://AzureADTokenExchange
    expirationSeconds: 3600
  seLinuxMount: false

# Rendered from deploy/chart by `make manifests`. See docs/install.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: "hawser"
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [persistentvolumeclaims, nodes]
    verbs: [get, list, watch, patch]
  - apiGroups: [""]
    resources: [persistentvolumeclaims/status]
    verbs: [patch]
  - apiGroups: [""]
    resources: [persistentvolumes]
    verbs: [get, list, watch, create, patch, delete]
  - apiGroups: [""]
    resources: [events]
    verbs: [create, patch]
  # Its UID is the cluster's ID.
  - apiGroups: [""]
    resources: [namespaces]
    resourceNames: [kube-system]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [storageclasses, volumeattributesclasses]
    verbs: [list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get, list, watch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments]
    verbs: [get, list, watch, patch]
  - apiGroups: [storage.k8s.io]
    resources: [volumeattachments/status]
    verbs: [patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotclasses]
    verbs: [list, watch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshots]
    verbs: [get, list, watch, patch]
  # It creates them only for in-tree volumes, which the snapshot-controller refuses.
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents]
    verbs: [get, list, watch, create, patch]
  - apiGroups: [snapshot.storage.k8s.io]
    resources: [volumesnapshotcontents/status]
    verbs: [patch]
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - hawser-cinder-csi-openstack-org
    verbs: [get, update]
  # The CSI sidecars' leases may be in any namespace.
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    resourceNames:
      - cinder-csi-openstack-org
      - external-attacher-leader-cinder-csi-openstack-org
      - external-resizer-cinder-csi-openstack-org
      - external-snapshotter-leader-cinder-csi-openstack-org
    verbs: [get, list, update]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawser
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: Role
metadata:
  name: hawser
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [coordination.k8s.io]
    resources: [leases]
    verbs: [create]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: RoleBinding
metadata:
  name: hawser
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: Role, name: hawser}
subjects:
  - {kind: ServiceAccount, name: "hawser", namespace: "kube-system"}
---
apiVersion: policy/v1
kind: PodDisruptionBudget
metadata:
  name: hawser-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  maxUnavailable: 1
  # A replica that cannot start must not hold up a drain.
  unhealthyPodEvictionPolicy: AlwaysAllow
  selector:
    matchLabels:
      app.kubernetes.io/name: hawser
      app.kubernetes.io/instance: "hawser"
      app.kubernetes.io/component: controller
---
apiVersion: v1
kind: Service
metadata:
  name: hawser-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  # Each replica has metrics of its own.
  clusterIP: None
  selector:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/component: controller
  ports:
    - {name: http, port: 9820, targetPort: http}
---
apiVersion: apps/v1
kind: Deployment
metadata:
  name: hawser-controller
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: controller
spec:
  replicas: 2
  # An extra pod might find no node without a replica.
  strategy:
    type: RollingUpdate
    rollingUpdate: {maxSurge: 0, maxUnavailable: 1}
  selector:
    matchLabels:
      app.kubernetes.io/name: hawser
      app.kubernetes.io/instance: "hawser"
      app.kubernetes.io/component: controller
  template:
    metadata:
      labels:
        app.kubernetes.io/component: controller
        app.kubernetes.io/instance: hawser
        app.kubernetes.io/name: hawser
    spec:
      serviceAccountName: "hawser"
      enableServiceLinks: false
      priorityClassName: "system-cluster-critical"
      securityContext:
        fsGroup: 65532
        runAsGroup: 65532
        runAsNonRoot: true
        runAsUser: 65532
        seccompProfile:
          type: RuntimeDefault
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        podAntiAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            - topologyKey: kubernetes.io/hostname
              labelSelector:
                matchLabels:
                  app.kubernetes.io/name: hawser
                  app.kubernetes.io/instance: "hawser"
                  app.kubernetes.io/component: controller
          preferredDuringSchedulingIgnoredDuringExecution:
            - weight: 100
              podAffinityTerm:
                topologyKey: topology.kubernetes.io/zone
                labelSelector:
                  matchLabels:
                    app.kubernetes.io/name: hawser
                    app.kubernetes.io/instance: "hawser"
                    app.kubernetes.io/component: controller
      tolerations:
        # The controller needs no volume, and a node plugin asks it for the volume limit before removing its taint.
        - key: CriticalAddonsOnly
          operator: Exists
      containers:
        - name: hawser
          image: "registry.example/hawser:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - controller
            - --provider=cinder
            - --listen=[::]:9820
            - --lease-namespace=kube-system
            - --log-level=info
            - --log-format=text
            - --cinder-cloud-config=/etc/config/cloud.conf
            - --cinder-cluster=kubernetes
            - --cinder-with-topology=true
          ports:
            - {name: http, containerPort: 9820}
          startupProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 2
            timeoutSeconds: 2
            failureThreshold: 60
          livenessProbe:
            httpGet: {path: /healthz, port: http}
            periodSeconds: 10
            timeoutSeconds: 5
            failureThreshold: 6
          readinessProbe:
            httpGet: {path: /readyz, port: http}
            periodSeconds: 5
            timeoutSeconds: 5
          terminationMessagePolicy: FallbackToLogsOnError
          resources:
            requests:
              cpu: 50m
              memory: 64Mi
          securityContext:
            allowPrivilegeEscalation: false
            readOnlyRootFilesystem: true
            capabilities: {drop: [ALL]}
          volumeMounts:
            - mountPath: /etc/config
              name: cinder-config
              readOnly: true
      volumes:
        - name: cinder-config
          secret:
            secretName: cloud-config

# Rendered from deploy/chart by `make manifests`. See docs/install.md.
apiVersion: v1
kind: ServiceAccount
metadata:
  name: hawser-node
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata:
  name: hawser-node
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
rules:
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get]
  - apiGroups: [storage.k8s.io]
    resources: [csinodes]
    verbs: [get]
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata:
  name: hawser-node
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: hawser-node}
subjects:
  - {kind: ServiceAccount, name: "hawser-node", namespace: "kube-system"}
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hawser-node-vsphere
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: node
    hawser.dev/provider: vsphere
spec:
  updateStrategy:
    type: RollingUpdate
    rollingUpdate:
      maxUnavailable: 10%
  selector:
    matchLabels:
      app.kubernetes.io/component: node
      app.kubernetes.io/instance: hawser
      app.kubernetes.io/name: hawser
      hawser.dev/provider: vsphere
  template:
    metadata:
      labels:
        app.kubernetes.io/component: node
        app.kubernetes.io/instance: hawser
        app.kubernetes.io/name: hawser
        hawser.dev/provider: vsphere
    spec:
      serviceAccountName: hawser-node
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      hostPID: true
      # Lets a running format, repair or resize end.
      terminationGracePeriodSeconds: 300
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: hawser
          image: "registry.example/hawser:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - node
            - --provider=vsphere
            - --node-name=$(NODE_NAME)
            - "--kubelet-dir=/var/lib/kubelet"
            - --sys-dir=/host/sys
            - --listen=[::]:9827
            - --log-level=info
            - --log-format=text
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 9827}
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
            limits:
              memory: 1Gi
            requests:
              cpu: 10m
              memory: 32Mi
          securityContext:
            privileged: true
            runAsUser: 0
            runAsGroup: 0
            readOnlyRootFilesystem: true
          volumeMounts:
            - {name: kubelet, mountPath: "/var/lib/kubelet", mountPropagation: Bidirectional}
            # Not under /host: the node's mount table shows each device by the path used here.
            - {name: dev, mountPath: /dev}
            - {name: sys, mountPath: /host/sys}
            - {name: tmp, mountPath: /tmp}
      volumes:
        - name: dev
          hostPath: {path: "/dev", type: Directory}
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: sys
          hostPath: {path: "/sys", type: Directory}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}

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
  name: hawser-node-rbd
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: node
    hawser.dev/provider: rbd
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
      hawser.dev/provider: rbd
  template:
    metadata:
      labels:
        app.kubernetes.io/component: node
        app.kubernetes.io/instance: hawser
        app.kubernetes.io/name: hawser
        hawser.dev/provider: rbd
    spec:
      serviceAccountName: hawser-node
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      hostNetwork: true
      dnsPolicy: ClusterFirstWithHostNet
      hostPID: true
      # Lets a running format, repair or resize end.
      terminationGracePeriodSeconds: 300
      nodeSelector:
        kubernetes.io/os: linux
      tolerations:
        - operator: Exists
      containers:
        - name: hawser
          image: "registry.example/hawser:0.1.0-rbd"
          imagePullPolicy: IfNotPresent
          args:
            - node
            - --provider=rbd
            - --node-name=$(NODE_NAME)
            - "--kubelet-dir=/var/lib/kubelet"
            - --sys-dir=/host/sys
            - --listen=[::]:9826
            - --log-level=info
            - --log-format=text
            - --rbd-config=/etc/ceph-csi-config/config.json
            - --rbd-driver-name=rbd.csi.ceph.com
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 9826}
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
            - mountPath: /etc/ceph-csi-config
              name: rbd-config
              readOnly: true
            - mountPath: /sys
              name: sys
            - mountPath: /lib/modules
              name: modules
              readOnly: true
      volumes:
        - name: dev
          hostPath: {path: "/dev", type: Directory}
        - name: kubelet
          hostPath: {path: "/var/lib/kubelet", type: Directory}
        - name: sys
          hostPath: {path: "/sys", type: Directory}
        - name: tmp
          emptyDir: {medium: Memory, sizeLimit: 16Mi}
        - configMap:
            name: ceph-csi-config
          name: rbd-config
        - hostPath:
            path: /lib/modules
            type: Directory
          name: modules

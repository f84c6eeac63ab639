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
  # The patch removes start-up taints.
  - apiGroups: [""]
    resources: [nodes]
    verbs: [get, patch]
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
# RBAC cannot narrow a patch to one Node or one field, and the plugin's token is on every node.
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicy
metadata:
  name: hawser-node
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
spec:
  failurePolicy: Fail
  matchConstraints:
    resourceRules:
      - {apiGroups: [""], apiVersions: [v1], resources: [nodes], operations: [UPDATE]}
  matchConditions:
    - name: node-plugin
      expression: request.userInfo.username == "system:serviceaccount:kube-system:hawser-node"
  variables:
    - name: startupTaints
      expression: '["ebs.csi.aws.com/agent-not-ready"]'
    - name: before
      expression: oldObject.spec.?taints.orValue([])
    - name: after
      expression: object.spec.?taints.orValue([])
    # As maps, so that fields which Kubernetes adds later are compared too.
    - name: sections
      expression: >-
        [[dyn(oldObject.metadata), dyn(object.metadata)], [dyn(oldObject.spec), dyn(object.spec)]]
  validations:
    - expression: >-
        request.userInfo.?extra[?"authentication.kubernetes.io/node-name"].orValue([]) == [object.metadata.name]
      message: Hawser's node plugin may change only the Node that its pod runs on
      reason: Forbidden
    - expression: >-
        variables.sections.all(pair, pair.all(side, side.all(field,
          field in ["taints", "managedFields"] ||
          (field in pair[0] && field in pair[1] && pair[0][field] == pair[1][field]))))
      message: Hawser's node plugin may change only a Node's taints
      reason: Forbidden
    - expression: >-
        variables.after.all(taint, taint in variables.before) &&
        variables.before.all(taint, taint in variables.after || taint.key in variables.startupTaints)
      message: Hawser's node plugin may only remove its start-up taint
      reason: Forbidden
---
apiVersion: admissionregistration.k8s.io/v1
kind: ValidatingAdmissionPolicyBinding
metadata:
  name: hawser-node
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
spec:
  policyName: hawser-node
  validationActions: [Deny]
---
apiVersion: apps/v1
kind: DaemonSet
metadata:
  name: hawser-node-aws
  namespace: "kube-system"
  labels:
    app.kubernetes.io/name: hawser
    app.kubernetes.io/instance: "hawser"
    app.kubernetes.io/version: "0.1.0"
    app.kubernetes.io/component: node
    hawser.dev/provider: aws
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
      hawser.dev/provider: aws
  template:
    metadata:
      labels:
        app.kubernetes.io/component: node
        app.kubernetes.io/instance: hawser
        app.kubernetes.io/name: hawser
        hawser.dev/provider: aws
    spec:
      serviceAccountName: hawser-node
      enableServiceLinks: false
      priorityClassName: "system-node-critical"
      hostPID: true
      # Lets a running format, repair or resize end.
      terminationGracePeriodSeconds: 300
      nodeSelector:
        kubernetes.io/os: linux
      affinity:
        nodeAffinity:
          requiredDuringSchedulingIgnoredDuringExecution:
            nodeSelectorTerms:
            - matchExpressions:
              - key: eks.amazonaws.com/compute-type
                operator: NotIn
                values:
                - auto
                - fargate
                - hybrid
      tolerations:
        - {key: ebs.csi.aws.com/agent-not-ready, operator: Exists}
        - operator: Exists
      containers:
        - name: hawser
          image: "registry.example/hawser:0.1.0"
          imagePullPolicy: IfNotPresent
          args:
            - node
            - --provider=aws
            - --node-name=$(NODE_NAME)
            - "--kubelet-dir=/var/lib/kubelet"
            - --sys-dir=/host/sys
            - --listen=[::]:9821
            - --log-level=info
            - --log-format=text
          env:
            - name: NODE_NAME
              valueFrom:
                fieldRef: {fieldPath: spec.nodeName}
          ports:
            - {name: http, containerPort: 9821}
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

# kind fills in the pod subnet when it finds these words: would you kindly template this file
apiVersion: v1
kind: ServiceAccount
metadata: {name: pod-network, namespace: kube-system}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRole
metadata: {name: pod-network}
rules:
  - {apiGroups: [""], resources: [nodes], verbs: [list, watch]}
---
apiVersion: rbac.authorization.k8s.io/v1
kind: ClusterRoleBinding
metadata: {name: pod-network}
roleRef: {apiGroup: rbac.authorization.k8s.io, kind: ClusterRole, name: pod-network}
subjects:
  - {kind: ServiceAccount, name: pod-network, namespace: kube-system}
---
apiVersion: apps/v1
kind: DaemonSet
metadata: {name: pod-network, namespace: kube-system}
spec:
  selector:
    matchLabels: {app: pod-network}
  template:
    metadata:
      labels: {app: pod-network}
    spec:
      serviceAccountName: pod-network
      priorityClassName: system-node-critical
      hostNetwork: true
      terminationGracePeriodSeconds: 0
      tolerations: [{operator: Exists}]
      containers:
        # The node's /usr supplies the script and its tools.
        - name: pod-network
          image: docker.io/library/busybox:1.37.0
          command: [/usr/local/libexec/pod-network]
          env:
            - {name: POD_SUBNET, value: "{{ .PodSubnet }}"}
            - {name: NODE_NAME, valueFrom: {fieldRef: {fieldPath: spec.nodeName}}}
          securityContext:
            capabilities: {add: [NET_ADMIN]}
          volumeMounts:
            - {name: usr, mountPath: /usr, readOnly: true}
            - {name: cni, mountPath: /etc/cni/net.d}
      volumes:
        - {name: usr, hostPath: {path: /usr}}
        - {name: cni, hostPath: {path: /etc/cni/net.d}}

# The class of the flavours development and development-mp. Its name, worker classes, kinds and variables are those of
# Cluster API's quick start, so a Cluster that is written for one works with the other.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevClusterTemplate
metadata:
  name: quick-start-balancer
spec:
  template:
    spec:
      backend:
        docker: {}
---
apiVersion: controlplane.cluster.x-k8s.io/v1beta2
kind: KubeadmControlPlaneTemplate
metadata:
  name: quick-start-kubeadm
spec:
  template:
    spec:
      kubeadmConfigSpec:
        clusterConfiguration:
          # RSA keys take kubeadm seconds to make.
          encryptionAlgorithm: ECDSA-P256
          apiServer:
            # For `kind get kubeconfig`, which dials the published port.
            certSANs: [localhost, 127.0.0.1, host.docker.internal]
---
apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
kind: KubeadmConfigTemplate
metadata:
  name: quick-start-join
spec:
  template:
    spec:
      format: cloud-config
---
# No customImage here or in the pool: each node's image follows its Kubernetes version, through upgrades too.
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachineTemplate
metadata:
  name: quick-start-nodes
spec:
  template:
    spec:
      backend:
        docker: {}
---
apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
kind: DevMachinePoolTemplate
metadata:
  name: quick-start-pool
spec:
  template:
    spec:
      backend:
        docker: {}
---
apiVersion: cluster.x-k8s.io/v1beta2
kind: ClusterClass
metadata:
  name: quick-start
spec:
  infrastructure:
    templateRef:
      apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
      kind: DevClusterTemplate
      name: quick-start-balancer
  controlPlane:
    templateRef:
      apiVersion: controlplane.cluster.x-k8s.io/v1beta2
      kind: KubeadmControlPlaneTemplate
      name: quick-start-kubeadm
    machineInfrastructure: &nodes
      templateRef:
        apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
        kind: DevMachineTemplate
        name: quick-start-nodes
    healthCheck: &health
      checks:
        unhealthyNodeConditions:
        - {type: Ready, status: "False", timeoutSeconds: 300}
        - {type: Ready, status: Unknown, timeoutSeconds: 300}
  workers:
    machineDeployments:
    - class: default-worker
      bootstrap: &join
        templateRef:
          apiVersion: bootstrap.cluster.x-k8s.io/v1beta2
          kind: KubeadmConfigTemplate
          name: quick-start-join
      infrastructure: *nodes
      healthCheck: *health
    machinePools:
    - class: default-worker
      bootstrap: *join
      infrastructure:
        templateRef:
          apiVersion: infrastructure.cluster.x-k8s.io/v1beta2
          kind: DevMachinePoolTemplate
          name: quick-start-pool

  variables:
  - name: imageRepository
    required: true
    schema:
      openAPIV3Schema:
        description: Where the control plane's images come from. Empty leaves that to kubeadm.
        type: string
        default: ""
  - name: etcdImageTag
    required: true
    schema:
      openAPIV3Schema:
        description: The tag of etcd's image. Empty leaves that to kubeadm.
        type: string
        default: ""
  - name: coreDNSImageTag
    required: true
    schema:
      openAPIV3Schema:
        description: The tag of CoreDNS's image. Empty leaves that to kubeadm.
        type: string
        default: ""
  - name: podSecurityStandard
    required: false
    schema:
      openAPIV3Schema:
        description: The Pod Security levels of the namespaces that choose none, except kube-system.
        type: object
        properties:
          enabled:
            description: Whether to set these levels at all.
            type: boolean
            default: true
          enforce:
            description: A pod that falls short of this level is refused.
            type: string
            enum: &levels [privileged, baseline, restricted]
            default: baseline
          audit:
            description: A pod that falls short of this level is marked in the audit log.
            type: string
            enum: *levels
            default: restricted
          warn:
            description: A pod that falls short of this level earns its writer a warning.
            type: string
            enum: *levels
            default: restricted

  patches:
  - name: imageRepository
    enabledIf: "{{ if .imageRepository }}true{{ end }}"
    definitions:
    - selector: &control-plane
        apiVersion: controlplane.cluster.x-k8s.io/v1beta2
        kind: KubeadmControlPlaneTemplate
        matchResources: {controlPlane: true}
      jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/imageRepository
        valueFrom: {variable: imageRepository}
  - name: etcdImageTag
    enabledIf: "{{ if .etcdImageTag }}true{{ end }}"
    definitions:
    - selector: *control-plane
      jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/etcd
        valueFrom: {template: "local: {imageTag: {{ quote .etcdImageTag }} }"}
  - name: coreDNSImageTag
    enabledIf: "{{ if .coreDNSImageTag }}true{{ end }}"
    definitions:
    - selector: *control-plane
      jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/dns
        valueFrom: {template: "imageTag: {{ quote .coreDNSImageTag }}"}
  - name: podSecurityStandard
    enabledIf: "{{ with .podSecurityStandard }}{{ .enabled }}{{ end }}"
    definitions:
    - selector: *control-plane
      jsonPatches:
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/files
        valueFrom:
          template: |
            - path: /etc/kubernetes/admission/config.yaml
              content: |
                kind: AdmissionConfiguration
                apiVersion: apiserver.config.k8s.io/v1
                plugins:
                - name: PodSecurity
                  configuration:
                    kind: PodSecurityConfiguration
                    apiVersion: pod-security.admission.config.k8s.io/v1
                    defaults: {{ omit .podSecurityStandard "enabled" | toJson }}
                    exemptions: {namespaces: [kube-system]}
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/apiServer/extraVolumes
        value:
        - {name: admission, hostPath: /etc/kubernetes/admission, mountPath: /etc/kubernetes/admission, readOnly: true}
      - op: add
        path: /spec/template/spec/kubeadmConfigSpec/clusterConfiguration/apiServer/extraArgs
        value:
        - {name: admission-control-config-file, value: /etc/kubernetes/admission/config.yaml}

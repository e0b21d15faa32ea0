# The flavour development: a Cluster of the class quick-start, whose workers are a MachineDeployment.
apiVersion: cluster.x-k8s.io/v1beta2
kind: Cluster
metadata:
  name: "${CLUSTER_NAME}"
  labels:
    capdock/cni: builtin
    capdock/storage: builtin
    capdock/load-balancer: builtin
    capdock/single-node: builtin
    capdock/host-name: builtin
    capdock/host-images: builtin
spec:
  clusterNetwork:
    pods:
      cidrBlocks: ${POD_CIDR:=["10.244.0.0/16"]}
    services:
      cidrBlocks: ${SERVICE_CIDR:=["10.128.0.0/12"]}
    serviceDomain: "${SERVICE_DOMAIN:=cluster.local}"
  topology:
    classRef:
      name: quick-start
    version: "${KUBERNETES_VERSION}"
    controlPlane:
      replicas: ${CONTROL_PLANE_MACHINE_COUNT}
    workers:
      machineDeployments:
      - name: md-0
        class: default-worker
        replicas: ${WORKER_MACHINE_COUNT}
    variables:
    - name: podSecurityStandard
      value:
        enabled: ${POD_SECURITY_STANDARD_ENABLED:=true}

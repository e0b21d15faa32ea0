# shellcheck shell=bash disable=SC2034,SC2154 # Sourced by ../build.
# A Kubernetes node that can take the place of kindest/node.

config='"Entrypoint": ["/usr/local/bin/entrypoint", "/sbin/init"], "StopSignal": "SIGRTMIN+3"'

make_rootfs() {
  local packages=(
    systemd systemd-sysv procps kmod mount ca-certificates curl jq
    containerd runc containernetworking-plugins
    iproute2 netbase iptables nftables conntrack ethtool
    # For the images that the node holds.
    busybox-static catatonit etcd-server etcd-client
  )
  fetch_programs "$work/bin" "kubernetes-server=$version kubernetes-node=$version kubernetes-client=$version coredns" \
    kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy coredns
  # The namespaces keep the containerd that `assemble` runs apart from the host's, and end it with the build.
  debian "$1" --variant=minbase --include="${packages[*]}" --customize-hook="
    unshare --mount --net --pid --fork --kill-child bash '$work/recipes/node/enter' \"\$1\" '$work' 'v$version'"
}

# shellcheck shell=bash disable=SC2034,SC2154 # Sourced by ../build.
# A Kubernetes node that can take the place of kindest/node.

config='"Entrypoint": ["/usr/local/bin/entrypoint", "/sbin/init"], "StopSignal": "SIGRTMIN+3"'

make_rootfs() {
  local packages=(
    systemd systemd-sysv procps kmod mount ca-certificates curl jq
    containerd runc containernetworking-plugins
    iproute2 netbase iptables nftables conntrack ethtool
    # kindest/node has these for volumes and images.
    e2fsprogs nfs-common open-iscsi fuse-overlayfs pigz
    # For the images that the node holds.
    busybox-static catatonit etcd-server etcd-client
  )
  assemble_node "$1" /mnt/recipes/node/assemble "${packages[@]}"
}

# assemble_node TAR SCRIPT PACKAGE... installs the packages, and runs the script among them with Kubernetes at /mnt/bin.
assemble_node() {
  fetch_programs "$work/bin" "kubernetes-server=$version kubernetes-node=$version kubernetes-client=$version coredns" \
    kubeadm kubelet kubectl kube-apiserver kube-controller-manager kube-scheduler kube-proxy coredns
  # The namespaces keep the containerd that the script runs apart from the host's, and end it with the build.
  debian "$1" --variant=minbase --include="${*:3}" --customize-hook="
    unshare --mount --net --pid --fork --kill-child bash '$work/recipes/node/enter' \"\$1\" '$work' bash $2 'v$version'"
}

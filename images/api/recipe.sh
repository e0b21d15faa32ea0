# shellcheck shell=bash disable=SC2016,SC2034,SC2154 # Sourced by ../build; mmdebstrap's shell expands the hooks.
# The embedded management API: three programs, at the paths that they have in their upstream images.

config='"Cmd": ["kube-apiserver", "--version"]'

make_rootfs() {
  fetch_programs "$work/bin" "kubernetes-server=$version" kube-apiserver kube-controller-manager
  unpacked_debian "$1" etcd-server \
    --extract-hook="cp '$work'/bin/* \"\$1/usr/local/bin\"" \
    --extract-hook='ln -s /usr/bin/etcd "$1/usr/local/bin/etcd"'
}

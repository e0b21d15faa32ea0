# shellcheck shell=sh
# Functions on kubeadm's certificates, in a node.
set -eu

# show FILE... prints a line for each of those files and of kubeadm's that exists: its content in base64, and its path.
show() {
  pki=$(sed -n 's|.*--tls-cert-file=\(.*\)/apiserver\.crt.*|\1|p' /etc/kubernetes/manifests/kube-apiserver.yaml || true)
  for name in ca front-proxy-ca etcd/ca apiserver apiserver-kubelet-client apiserver-etcd-client front-proxy-client \
    etcd/server etcd/peer etcd/healthcheck-client; do
    set -- "$@" "${pki:-/etc/kubernetes/pki}/$name.crt"
  done
  for name in admin super-admin controller-manager scheduler; do
    set -- "$@" "/etc/kubernetes/$name.conf"
  done
  for file; do
    if [ -f "$file" ]; then printf '%s %s\n' "$(base64 -w0 "$file")" "$file"; fi
  done
}

# replace FILE SHA256 BASE64 leaves alone a file that has changed since it was read, as it may now be for another key.
replace() {
  file=$(readlink -f "$1")
  [ "$(sha256sum <"$file")" = "$2  -" ] || return 0
  cp -p "$file" "$file.renewed"
  printf %s "$3" | base64 -d >"$file.renewed"
  mv "$file.renewed" "$file"
  # The API server and etcd read their files again by themselves.
  case $1 in
    */controller-manager.conf) restart kube-controller-manager ;;
    */scheduler.conf) restart kube-scheduler ;;
    */kubelet.conf | */kubelet-client-current.pem) systemctl --no-block restart kubelet ;;
  esac
}

# The kubelet starts it again. Without containerd, or without a task, there is nothing to end.
restart() {
  pod='labels."io.kubernetes.pod.namespace"==kube-system,labels."io.kubernetes.container.name"=='$1
  for id in $(ctr --namespace k8s.io containers list --quiet "$pod" || true); do
    ctr --namespace k8s.io tasks kill "$id" || true
  done
}

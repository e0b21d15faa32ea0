# shellcheck shell=sh disable=SC2154 # The variables are set in the lines before.
# Makes a node that was copied live at its new address, among the other copies.
#
# $moves lists OLD=NEW for each address that has changed. $fenced lists every address of the original cluster, which
# may still run. $node is the name that the kubelet has had.
set -eu
export moves

# shellcheck disable=SC2016 # It is Perl.
readdress='
  BEGIN { %to = split /[ =]/, $ENV{moves} }
  s{\w+(\.\w+)+}{$to{$&} // $&}ge;
  s{\w*:[\w:]+}{$to{$&} // $&}ge'

# What still knows an old address reaches the copy. Nothing reaches the original, not even through a Service.
fence() {
  {
    echo '*nat'
    for move in $moves; do
      for chain in PREROUTING OUTPUT; do echo "-I $chain -d ${move%=*} -j DNAT --to-destination ${move#*=}"; done
    done | grep "$2"
    printf 'COMMIT\n*mangle\n'
    for address in $fenced; do echo "-I POSTROUTING -d $address -j DROP"; done | grep "$2"
    echo COMMIT
  } | "$1-restore" -w --noflush
}

# Before the kubelet starts, each time.
boot() {
  fence iptables '\.'
  case $moves in *:*) fence ip6tables : || echo 'This kernel filters no IPv6' ;; esac
  flags=/var/lib/kubelet/kubeadm-flags.env
  set --
  for file in /etc/kubernetes/*.conf /etc/kubernetes/manifests/* /etc/default/kubelet /var/lib/kubelet/config.yaml $flags \
    /kind/kubeadm.conf /var/lib/capdock/pod-network.sh /var/lib/capdock/network-policy/server; do
    if [ -f "$file" ]; then set -- "$@" "$file"; fi
  done
  perl -i -pe "$readdress" "$@"
  grep -q -e --hostname-override $flags || sed -i "s/=\"/&--hostname-override=$node /" $flags
}

flag() { sed -n "s/^ *- --$1=\([^,]*\).*/\1/p" /etc/kubernetes/manifests/etcd.yaml; }

etcd() {
  curl --silent --fail --noproxy '*' --max-time 5 --cacert "$authority" --cert "$certificate" --key "$key" \
    --data "$2" "$server/v3/$1"
}

rewrite() {
  objects=$(kubectl get configmaps --ignore-not-found --output yaml "$@")
  [ -z "$objects" ] || printf '%s\n' "$objects" | perl -pe "$readdress" | kubectl replace --validate=false --filename -
}

# Once, on each control-plane node: a node that joins later has no fence, and must be told true addresses.
finish() {
  server=$(flag advertise-client-urls) peer=$(flag initial-advertise-peer-urls)
  authority=$(flag trusted-ca-file) certificate=$(flag peer-cert-file) key=$(flag peer-key-file)
  until members=$(etcd cluster/member/list '{"linearizable": true}'); do sleep 0.2; done
  # Or else the Service `kubernetes` would lead to them for another 15 seconds.
  for move in $moves; do
    etcd kv/deleterange "{\"key\": \"$(printf %s "/registry/masterleases/${move%=*}" | base64 -w0)\"}" >/dev/null
  done
  # shellcheck disable=SC2016 # It is Perl.
  member=$(echo "$members" | perl -pe "$readdress" | peer=$peer perl -ne 'print $1 if /"ID":\s*"(\d+)"[^{}]*"\Q$ENV{peer}\E"/')
  etcd cluster/member/update "{\"ID\": \"$member\", \"peerURLs\": [\"$peer\"]}" >/dev/null

  export KUBECONFIG=/etc/kubernetes/admin.conf
  api=$(sed -n 's/^ *server: //p' $KUBECONFIG)
  until curl --silent --insecure --noproxy '*' --max-time 5 --output /dev/null "$api/readyz"; do sleep 0.5; done
  rewrite --namespace kube-system kube-proxy kubeadm-config
  rewrite --namespace kube-public cluster-info
  rm "$unfinished"
}

"$1"

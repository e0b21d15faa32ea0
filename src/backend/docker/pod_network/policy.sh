#!/usr/bin/env bash
# Enforces NetworkPolicy in one node, and needs no daemon for that. policy.jq makes the rules.
#
# As a CNI plugin, it holds a new pod back until its rules are in. Run by systemd, it follows the API.
set -euo pipefail
shopt -s nullglob inherit_errexit
PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin

home=/var/lib/capdock/network-policy
run=/run/capdock/network-policy
leases=/run/cni-ipam-state/capdock
policies=/apis/networking.k8s.io/v1/networkpolicies
mkdir -p $run/attached
cd $run

get() {
  curl --config $home/curlrc --url "$(<$home/server)$1" "${@:2}"
}

# Makes the rules match what the API says now. The caller holds the lock.
converge() {
  local attached=(attached/*)
  get $policies --max-time 20 --output policies.json
  if grep -q '"podSelector"' policies.json; then
    get /api/v1/pods --max-time 20 --output pods.json --next --config $home/curlrc \
      --url "$(<$home/server)/api/v1/namespaces" --max-time 20 --output namespaces.json --fail-early
    # A pod may be detached at any moment.
    cat /dev/null "${attached[@]}" >attached.json 2>/dev/null || true
    ip -json address >links.json
    jq --null-input --raw-output --from-file $home/policy.jq \
      --slurpfile policies policies.json --slurpfile pods pods.json --slurpfile namespaces namespaces.json \
      --slurpfile attached attached.json --slurpfile links links.json >rules.nft
    nft --file rules.nft
  elif [[ -e rules.nft ]]; then
    nft 'add table inet capdock-policy; delete table inet capdock-policy'
    rm rules.nft
  fi
  printf '%s\n' "${attached[@]}" >covered
}

# A pod's address is known here before the API has it. Pods that start together share one round.
attach() {
  local request record=attached/$CNI_CONTAINERID
  request=$(cat)
  jq --compact-output '($ENV.CNI_ARGS | split(";") | map(split("=") | {(.[0]): .[1]}) | add) as $pod
    | {namespace: $pod.K8S_POD_NAMESPACE, name: $pod.K8S_POD_NAME, addresses: [.prevResult.ips[].address | split("/")[0]]},
      .prevResult + {cniVersion}' <<<"$request" >"new.$$"
  head -n 1 "new.$$" >"record.$$"
  mv "record.$$" "$record"
  flock 9
  cp $leases/last_reserved_ip.* $home
  grep -qsFx "$record" covered || converge
  tail -n 1 "new.$$"
}

# watch PATH FILTER prints a line when what FILTER makes of an object changes. Its end is the agent's, which systemd
# starts again.
watch() {
  get "$1watch=true&timeoutSeconds=600" --no-buffer --max-time 620 | jq --null-input --unbuffered "
    foreach inputs as {\$type, \$object} ({};
      (if \$type == \"DELETED\" then null else \$object | $2 end) as \$now | (\$object.metadata.uid // \"\") as \$uid
      | .changed = (.seen[\$uid] != \$now) | .seen[\$uid] = \$now;
      select(.changed) | 1)" || true
  kill $$
}

follow() {
  local last follows_pods=false
  # Were the leases to start over at a boot, a pod could get an address that other nodes still know as another's.
  mkdir -p $leases
  for last in "$home"/last_reserved_ip.*; do [[ -e $leases/${last##*/} ]] || cp "$last" $leases; done
  rm -f news
  mkfifo news
  exec 3<>news
  flock 9
  converge
  watch "$policies?resourceVersion=$(jq --raw-output .metadata.resourceVersion policies.json)&" . >&3 9>&- &
  while flock --unlock 9; do
    if [[ -e rules.nft ]] && ! $follows_pods; then
      watch '/api/v1/pods?' 'if .status.podIP and (.spec.hostNetwork | not)
        then [.metadata.labels, .status.podIPs, (.status.phase | IN("Succeeded", "Failed"))] else null end' >&3 9>&- &
      watch '/api/v1/namespaces?' .metadata.labels >&3 9>&- &
      follows_pods=true
    fi
    # A minute's silence brings a round too, since anyone may remove the table.
    read -r -t 60 -u 3 || true
    # One round serves all that has gathered.
    read -r -t 0.05 -N 65536 -u 3 || true
    flock 9
    converge
  done
}

exec 9>>lock
case ${CNI_COMMAND:-} in
  '') follow ;;
  VERSION) echo '{"cniVersion": "0.3.1", "supportedVersions": ["0.3.1"]}' ;;
  DEL) rm -f "attached/$CNI_CONTAINERID" ;;
  ADD)
    exec 2>"errors.$$"
    trap 'code=$?
      ((code == 0)) || jq --raw-input --slurp "{code: 11, msg: (\"cannot apply the NetworkPolicies: \" + .)}" "errors.$$"
      rm -f {new,errors}.$$' EXIT
    attach
    ;;
esac

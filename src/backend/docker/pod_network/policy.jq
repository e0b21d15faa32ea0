# The nftables rules of one node, from the API's lists $policies, $pods and $namespaces, the node's $links, and the
# pods that are $attached to its network.
#
# Each direction has a chain. A connection that any policy allows returns from it. Any other of a selected pod is dropped.

def selects($labels):
  all(.matchLabels // {} | to_entries[]; $labels[.key] == .value)
  and all(.matchExpressions[]?;
    $labels[.key] as $value | any(.values[]?; . == $value) as $listed
    | {In: $listed, NotIn: ($listed | not), Exists: ($value != null), DoesNotExist: ($value == null)}[.operator]);

def nft_family: if contains(":") then "ip6" else "ip" end;

# nft would read an octet that begins with 0 as octal.
def range_text: if nft_family == "ip" then split("/") | (.[0] | split(".") | map(tonumber | tostring) | join(".")) + "/" + .[1] else . end;

# A match on these addresses, or nothing if none is of the family.
def among($family; $field): map(select(nft_family == $family)) | unique | select(length > 0) | "\($family) \($field) { \(join(", ")) }";

def addresses: [.[].addresses[]];

[$links[0][].addr_info[].local // empty] as $own
| ($namespaces[0].items | map({(.metadata.name): .metadata.labels}) | add) as $namespace_labels
| ($attached | addresses) as $leased
| [$pods[0].items[] | select(.spec.hostNetwork | not) | {
    namespace: .metadata.namespace,
    name: .metadata.name,
    labels: .metadata.labels,
    ports: [(.spec.containers[], (.spec.initContainers[]? | select(.restartPolicy == "Always"))).ports[]?],
    is_here: (.status.hostIP | IN($own[])),
    # The status lags: an address that this node has leased belongs to the pod that it was leased to.
    addresses: (if .status.phase | IN("Succeeded", "Failed") then [] else [.status.podIPs[]?.ip] - $leased end),
  }] as $listed
| INDEX($listed[]; "\(.namespace)/\(.name)") as $by_name
| ($listed + [$attached[] | ($by_name["\(.namespace)/\(.name)"] // {is_unlisted: true}) + . + {is_here: true}]) as $all

# The matches on the other end, one for each way to be a peer.
| def peers($namespace; $family; $field):
    if length == 0 then "" else .[] |
      if .ipBlock then
        .ipBlock | select(.cidr | nft_family == $family)
        | ["\($family) \($field) \(.cidr | range_text)", "\($family) \($field) != \(.except[]? | range_text)"] | join(" ")
      else
        . as {$namespaceSelector, $podSelector}
        | $all | map(select(
            . as $pod
            | (.is_unlisted | not)
              and (if $namespaceSelector then $namespaceSelector | selects($namespace_labels[$pod.namespace]) else .namespace == $namespace end)
              and ($podSelector | selects($pod.labels))))
        | addresses | among($family; $field)
      end
    end;

  # The matches on the port. A name stands for the number that each of the $servers gives it.
  def ports($servers; $family):
    if length == 0 then "" else .[] |
      . as {$protocol, $port, $endPort} | ($protocol | ascii_downcase) as $word
      | if $port == null then "meta l4proto \($word)"
        elif $port | type == "number" then "\($word) dport \([$port, $endPort // empty] | unique | map(tostring) | join("-"))"
        else
          [$servers[] | {addresses, number: (.ports[]? | select(.name == $port and .protocol == $protocol).containerPort)}]
          | group_by(.number)[] | "\(addresses | among($family; "daddr")) \($word) dport \(.[0].number)"
        end
    end;

  def chain($type; $own_field; $peer_field; $peer_key):
    ($type | ascii_downcase) as $name
    | [$policies[0].items[] | select(any(.spec.policyTypes[]; . == $type)) | .metadata.namespace as $namespace | .spec as $spec
        | ($all | map(select(.is_here and .namespace == $namespace))) as $neighbours
        | ($neighbours | map(select((.is_unlisted | not) and (.labels as $labels | $spec.podSelector | selects($labels))))) as $selected
        # Nothing is known of a pod that the API does not list, so it might be selected.
        | {$namespace, $selected, isolated: ($selected + ($neighbours | map(select(.is_unlisted)))), rules: [$spec[$name][]?]}
      ] as $applying
    | "  chain \($name) {",
      (("ip", "ip6") as $family
        | ($applying[] | . as {$namespace, $selected}
          | ($selected | addresses | among($family; $own_field)) as $subject
          | .rules[]
          | (.[$peer_key] | peers($namespace; $family; $peer_field)) as $peer
          | (.ports | ports(if $type == "Ingress" then $selected else $all end; $family)) as $port
          | "    \($subject) \($peer) \($port) return"),
          ([$applying[].isolated[]] | addresses | among($family; $own_field) | "    \(.) drop")),
      "  }";

  "add table inet capdock-policy",
  "delete table inet capdock-policy",
  "table inet capdock-policy {",
  chain("Egress"; "saddr"; "daddr"; "to"),
  chain("Ingress"; "daddr"; "saddr"; "from"),
  # After a Service's address has become a pod's, and before any source is masqueraded.
  "  chain leaving {",
  "    type filter hook postrouting priority srcnat - 5",
  "    ct state established,related accept",
  # A pod cannot shut out its node, which probes it, or itself.
  (("ip", "ip6") as $family | $own | among($family; "saddr") | "    \(.) accept"),
  ($all | map(select(.is_here)) | addresses[] | "    \(nft_family) saddr \(.) \(nft_family) daddr \(.) accept"),
  "    jump egress",
  "    jump ingress",
  "  }",
  # After IPVS has taken what is for a Service.
  "  chain for-the-node {",
  "    type filter hook input priority 110",
  "    ct state established,related accept",
  "    icmpv6 type { nd-neighbor-solicit, nd-neighbor-advert } accept",
  "    jump egress",
  "  }",
  "}"

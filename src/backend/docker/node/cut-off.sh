#!/bin/sh
# cut-off.sh begin|end drops every packet between a node and its network, or stops that. Safe to repeat.
#
# Unlike `docker network disconnect`, this keeps the node's address, and neither side is told.
set -eu

for iptables in iptables ip6tables; do
  # A kernel may lack IPv6.
  $iptables -w -t mangle -S >/dev/null 2>&1 || [ $iptables = iptables ] || continue
  for rule in 'PREROUTING -i eth+' 'POSTROUTING -o eth+'; do
    rule="$rule -m comment --comment capdock-fault -j DROP"
    # shellcheck disable=SC2086 # A rule is several words.
    if $iptables -w -t mangle -C $rule 2>/dev/null; then
      [ "$1" = begin ] || $iptables -w -t mangle -D $rule
    else
      [ "$1" = end ] || $iptables -w -t mangle -I $rule
    fi
  done
done

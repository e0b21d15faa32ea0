# shellcheck shell=sh disable=SC2154 # The variables are set in the lines before.
# Gives the host a name in /etc/hosts, which the engine writes anew at each start, and prints its addresses.
#
# $given is its address, if that is known. Otherwise the engine's resolver is asked, if $ask_engine is set. The last
# resort is the node's gateway, of each of the IP $versions.
set -eu

name=host.docker.internal
others=$(sed '/ # capdock$/d' /etc/hosts)
lines=
# The engine or the user may have named it there.
addresses=$(echo "$others" | sed -En "s/^([0-9a-f.:]+)[[:space:]]([^#]*[[:space:]])?$name([[:space:]].*)?\$/\1/p")
if [ -z "$addresses" ]; then
  addresses=$given
  if [ -n "$ask_engine" ]; then
    addresses=$(timeout 2 getent -s dns ahostsv4 $name. | sed -n '/^127\./d; 1s/ .*//p')
    # One lost answer changes nothing.
    [ -n "$addresses" ] || addresses=$(sed -n 's/ .* # capdock$//p' /etc/hosts)
  fi
  [ -n "$addresses" ] || addresses=$(for version in $versions; do
    ip "-$version" route show default | sed -n '1s/^default via \([^ ]*\).*/\1/p'
  done)
  lines=$(for address in $addresses; do printf '\n%s %s # capdock' "$address" $name; done)
fi
# It is a mount, and cannot be replaced.
[ "$(cat /etc/hosts)" = "$others$lines" ] || printf '%s\n' "$others$lines" >/etc/hosts
for address in $addresses; do echo "address $address"; done

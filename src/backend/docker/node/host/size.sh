# shellcheck shell=sh disable=SC2154 # The variables are set in the lines before.
# Makes the node look like a machine of $cpus processors and $kibibytes of memory. Either may be empty.
#
# The kubelet takes its capacity from these two files, and has no setting for it.
set -eu

own=/run/capdock-size
[ ! -e $own ] || exit 0
mkdir -p $own/proc

if [ -n "$cpus" ]; then
  echo "0-$((cpus - 1))" >$own/online
  mount --bind $own/online /sys/devices/system/cpu/online
fi
if [ -n "$kibibytes" ]; then
  # A pod with a user namespace may mount a /proc only if there is one of which nothing is hidden.
  mount -t proc proc $own/proc
  sed -E "s/^(MemTotal|MemFree|MemAvailable):.*/\1: $kibibytes kB/; s/^(Buffers|Cached):.*/\1: 0 kB/" \
    /proc/meminfo >$own/meminfo
  mount --bind $own/meminfo /proc/meminfo
fi

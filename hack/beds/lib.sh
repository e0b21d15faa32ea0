# shellcheck shell=bash
# What the test beds share. Each is a Debian system in a folder, which is made once and then kept.

shopt -s inherit_errexit
repository=$(cd "$(dirname "${BASH_SOURCE[0]}")/../.." && pwd)
beds=${CAPDOCK_BEDS:-/var/tmp/capdock-beds}
kubernetes=v1.34.3
# shellcheck source=images/lib/host.sh
source "$repository/images/lib/host.sh"

((EUID == 0)) || fail "a test bed needs root"
mkdir -p "$beds"

# debian_system FOLDER SUITE PACKAGE...
debian_system() {
  [[ ! -d $1 ]] || return 0
  require_mmdebstrap
  step "Installing Debian $2 into $1"
  rm -rf --one-file-system "$1.new"
  # A mirror of testing may lag by more than the week for which its index is valid. Signatures are still checked.
  mmdebstrap --quiet --variant=minbase --dpkgopt=force-unsafe-io --aptopt='Acquire::Check-Valid-Until "false"' \
    --include="${*:3}" "$2" "$1.new"
  mv "$1.new" "$1"
}

# within FOLDER COMMAND... replaces this shell by one that runs a command in that system, with a network and processes
# of its own. All that the command has started ends with it. The host's temporary files are at the same path.
within() {
  # shellcheck disable=SC2016 # The inner shell expands it.
  exec unshare --mount --net --uts --pid --fork --kill-child bash -euc '
    mount --rbind "$1" "$1" && cd "$1"
    mount -t proc proc proc
    mount -t tmpfs -o mode=755 tmpfs run
    mount -t sysfs sysfs sys
    for folder in /dev /sys/fs/cgroup "$2"; do mkdir -p ".$folder" && mount --rbind "$folder" ".$folder"; done
    # A process that is merely chrooted may not make a user namespace.
    pivot_root . mnt
    cd /
    PATH=/usr/sbin:/usr/bin && hash -r
    umount --lazy /mnt
    mount --make-rshared /
    ip link set lo up
    env -i PATH=$PATH HOME=/root "${@:3}"
    exit' within "$1" "${TMPDIR:-/tmp}" "${@:2}"
}

# archive RECIPE NAME prints the path of an image's archive, which is built again whenever a recipe has changed.
archive() {
  local recipes=$beds/recipes digest file
  rm -rf "$recipes"
  cp -R "$repository/images" "$recipes"
  cp -R "$repository/hack/beds/kind-node" "$recipes"
  digest=$(find "$recipes"/{lib,"$1","${1#kind-}"} -type f | sort | xargs cat | cksum | cut -d ' ' -f 1)
  file=$beds/$1.$digest.tar
  if [[ ! -f $file ]]; then
    rm -f "$beds/$1".*.tar
    "$recipes/build" "$1" "$2" "${kubernetes#v}" >"$file.new" 2>"$beds/build.log" || fail "see $beds/build.log"
    mv "$file.new" "$file"
  fi
  echo "$file"
}

# archives node|kind-node prints the paths of all the images that the journeys need, with capdock's node or one like kind's.
archives() (
  exec 9>"$beds/lock" && flock 9
  step "Building the images, unless they are in $beds"
  if [[ $1 == node ]]; then archive node "capdock/node:$kubernetes"; else archive "$1" "kindest/node:$kubernetes"; fi
  archive api "capdock/api:$kubernetes"
  for name in load-balancer registry; do archive "$name" "capdock/$name:v1"; done
)

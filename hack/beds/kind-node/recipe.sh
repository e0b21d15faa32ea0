# shellcheck shell=bash disable=SC2034,SC2154 # Sourced by images/build.
# A node that behaves as kindest/node does: kind's own entrypoint, units and containerd configuration, from Debian's
# source package, around containerd 2 and capdock's stand-ins for the pods' images.

# shellcheck source=images/node/recipe.sh
source "$recipes/node/recipe.sh"
labels=

# kind's nodes run containerd 2, which Debian has only in testing. A mirror of that may lag by more than the week for
# which its index is valid.
fetch_from_debian() (
  mkdir -p "$1/lists/partial" && cd "$1" || exit
  mmdebstrap --variant=extract --include=containerd,runc --aptopt='Acquire::Check-Valid-Until "false"' testing programs
  mirror=$(grep -Eom 1 'https?://[^ ]+' programs/etc/apt/sources.list)
  echo "deb-src $mirror $debian_suite main" >sources.list
  apt=(apt-get -qq -o "Dir::State::Lists=$1/lists" -o "Dir::Cache=$1" -o Dir::State::Status=/dev/null
    -o "Dir::Etc::SourceList=$1/sources.list" -o Dir::Etc::SourceParts=/dev/null
    -o Dir::Etc::Trusted=/usr/share/keyrings/debian-archive-keyring.gpg -o APT::Sandbox::User=root)
  "${apt[@]}" update
  "${apt[@]}" source --download-only --only-source kind
  mkdir kind
  tar -C kind --strip-components=1 -xf kind_*.orig.tar.*z
)

make_rootfs() {
  step "Fetching kind's files and containerd from Debian"
  fetch_from_debian "$work/debian"
  assemble_node "$1" /mnt/recipes/kind-node/assemble \
    systemd systemd-sysv procps kmod mount ca-certificates curl jq libseccomp2 containernetworking-plugins \
    iproute2 netbase iptables nftables conntrack ethtool busybox-static catatonit etcd-server etcd-client
}

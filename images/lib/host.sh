# shellcheck shell=bash
# The tools of the building host. Nothing is installed on it: what is missing goes into a cache folder.

debian_suite=trixie
cache=${XDG_CACHE_HOME:-${HOME:-/var/tmp}/.cache}/capdock

step() { echo "==> $*" >&2; }

fail() {
  echo "!!! $*" >&2
  exit 1
}

# Puts mmdebstrap on PATH. It is a Perl script, so its package works wherever it is unpacked.
require_mmdebstrap() {
  PATH=$PATH:/usr/sbin:/sbin:$cache/mmdebstrap/usr/bin
  if command -v mmdebstrap >/dev/null; then return; fi
  command -v apt-get >/dev/null || fail "mmdebstrap is not installed; install it, with apt and Debian's archive keyring"

  step "Unpacking mmdebstrap into $cache"
  mkdir -p "$cache"
  local scratch
  scratch=$(mktemp -d "$cache/download.XXXXXX")
  if download_package mmdebstrap "$scratch" >&2; then
    dpkg-deb --extract "$scratch"/mmdebstrap_*.deb "$scratch/unpacked"
    # A parallel build may have got there first.
    mv -T "$scratch/unpacked" "$cache/mmdebstrap" || true
  fi
  rm -rf "$scratch"
  command -v mmdebstrap >/dev/null || fail "mmdebstrap could not be downloaded; run: sudo apt-get install mmdebstrap"
}

# download_package NAME DIR. The host's package lists may be empty or stale; private ones need no root.
download_package() (
  cd "$2" && mkdir -p lists/partial || exit
  apt-get -qq download "$1" && exit
  local private=(-o "Dir::State::Lists=$2/lists" -o "Dir::Cache=$2")
  apt-get -qq "${private[@]}" update || true # One broken third-party source is no obstacle.
  apt-get -qq "${private[@]}" download "$1"
)

conda() {
  local client
  client=$(type -P micromamba || type -P mamba) ||
    fail "micromamba is not installed; install it, so that Kubernetes can be fetched from conda-forge"
  "$client" "$@" --override-channels -c conda-forge
}

kubernetes_versions() {
  conda search kubernetes-server --json | sed -n 's/^ *"version": "\([0-9.]*\)".*/\1/p' | sort -uV
}

# fetch_programs DIR "PACKAGE..." PROGRAM... copies programs of conda-forge's packages into DIR.
fetch_programs() {
  local into=$1 packages program
  read -ra packages <<<"$2"
  step "Fetching ${packages[*]} from conda-forge"
  conda create --quiet --yes --prefix "$into.env" "${packages[@]}"
  mkdir -p "$into"
  for program in "${@:3}"; do install -m 755 "$into.env/bin/$program" "$into"; done
  rm -rf "$into.env"
}

# debian TAR OPTION... makes a root file system with no documentation.
debian() {
  local unwanted excludes=()
  for unwanted in man info locale 'doc/*'; do excludes+=("--dpkgopt=path-exclude=/usr/share/$unwanted/*"); done
  step "Installing Debian $debian_suite packages"
  TMPDIR=$(dirname "$1") mmdebstrap --format=tar --skip=output/dev "${excludes[@]}" \
    --dpkgopt='path-include=/usr/share/doc/*/copyright' --dpkgopt=force-unsafe-io "${@:2}" "$debian_suite" "$1"
}

# unpacked_debian TAR PACKAGE,... OPTION... only unpacks the packages, and adds BusyBox's commands. That takes seconds.
unpacked_debian() {
  # shellcheck disable=SC2016 # mmdebstrap's shell expands the hook.
  debian "$1" --variant=extract --include="base-files,busybox-static,$2" --extract-hook='
    for applet in $("$1/usr/bin/busybox" --list); do
      [ -e "$1/usr/bin/$applet" ] || ln -sf busybox "$1/usr/bin/$applet"
    done
    mkdir -p "$1/usr/local/bin"
    printf "root:x:0:0::/root:/bin/sh\nnobody:x:65534:65534::/:/bin/false\n" >"$1/etc/passwd"
    printf "root:x:0:\nnogroup:x:65534:\n" >"$1/etc/group"' "${@:3}"
}

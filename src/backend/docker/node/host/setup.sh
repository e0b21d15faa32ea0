# shellcheck shell=sh
# Functions that set a node up, and undo that. Each is safe to repeat, also in a node that runs pods.
set -eu

hosts=/etc/containerd/certs.d
config=/etc/containerd/config.toml
units=/etc/systemd/system
authorities=/usr/local/share/ca-certificates
mark='# capdock keeps this file for as long as it has this line.'
restart=

# put FILE TEXT sets $changed, unless the file has that text already.
put() {
  [ ! -f "$1" ] || [ "$(cat "$1")" != "$2" ] || return 0
  mkdir -p "${1%/*}"
  printf '%s\n' "$2" >"$1.new"
  mv "$1.new" "$1"
  changed=1
}

# at_boot NAME SCRIPT runs the script now, and before the kubelet at each boot.
at_boot() {
  put "/usr/local/sbin/capdock-$1" "$2"
  put "$units/capdock-$1.service" "[Unit]
Before=kubelet.service

[Service]
Type=oneshot
ExecStart=/bin/sh /usr/local/sbin/capdock-$1"
  link=$units/multi-user.target.wants/capdock-$1.service
  [ -L "$link" ] || ln -s "../capdock-$1.service" "$link"
  sh "/usr/local/sbin/capdock-$1"
}

forget_host_name() {
  [ -e /usr/local/sbin/capdock-host-name ] || return 0
  others=$(sed '/ # capdock$/d' /etc/hosts)
  printf '%s\n' "$others" >/etc/hosts
  rm -f $units/multi-user.target.wants/capdock-host-name.service $units/capdock-host-name.service \
    /usr/local/sbin/capdock-host-name
}

# trust PEM... makes these the node's only CAs besides its image's and its user's. containerd reads them once.
trust() {
  wanted=$(printf '%s' "$*" | sha256sum) record=/etc/capdock-authorities
  if [ ! -e $record ] && [ $# = 0 ] || grep -qsxF "$wanted" $record; then return; fi
  rm -f $authorities/capdock-*.crt
  find /etc/ssl/certs -xtype l -delete
  number=0
  for pem; do
    put "$authorities/capdock-$((number += 1)).crt" "$pem"
  done
  update-ca-certificates >/dev/null 2>&1 || echo "problem update-ca-certificates fails"
  put $record "$wanted"
  restart=1
}

# containerd_file FILE TEXT is for a file that containerd's unit reads.
containerd_file() {
  changed=
  put "$1" "$2"
  [ -z "$changed" ] || restart=1
}

# registries [NAME HOSTS_TOML]... makes these the only ones of capdock's. The user's own files stay, and win.
registries() {
  folder=$hosts
  while [ ! -e "$folder" ]; do folder=${folder%/*}; done
  if [ "$(stat --format %m "$folder")" != / ]; then
    [ $# = 0 ] || echo "problem $folder is mounted from the host, so capdock writes no hosts.toml there"
    return
  fi
  for file in "$hosts"/*/hosts.toml; do
    name=${file%/*}
    if grep -qsxF "$mark" "$file" && ! printf '%s\n' "$@" | grep -qxF "${name##*/}"; then
      rm "$file"
      rmdir --ignore-fail-on-non-empty "$name"
    fi
  done
  # Only then is it worth asking containerd, which takes a moment.
  if [ $# != 0 ] && grep -q '^[^#]*\.registry[] .]' $config && ! reads_hosts; then
    echo "problem $config sets up registries in its own way. Give it config_path = \"$hosts\""
  fi
  while [ $# != 0 ]; do
    if [ -z "$(ls -A "$hosts/$1" 2>/dev/null)" ] || grep -qsxF "$mark" "$hosts/$1/hosts.toml"; then
      put "$hosts/$1/hosts.toml" "$mark
$2"
    else
      echo "problem $hosts/$1 is not capdock's, and is left as it is"
    fi
    shift 2
  done
}

reads_hosts() {
  { cat /run/containerd-config.toml || true; containerd config dump; } 2>/dev/null | grep -q "^[^#]*config_path.*$hosts"
}

# Containers outlive containerd.
finish() {
  [ -z "$restart" ] || { systemctl daemon-reload && systemctl restart containerd; }
}

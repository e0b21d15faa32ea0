#!/bin/sh
# introduce.sh HOST URL, in a node: containerd is to pull the images of HOST from URL.
set -eu

hosts=/etc/containerd/certs.d
config=/etc/containerd/config.toml

mkdir -p "$hosts/$1"
printf 'server = "%s"\n\n[host."%s"]\n' "$2" "$2" >"$hosts/$1/hosts.toml.new"
mv "$hosts/$1/hosts.toml.new" "$hosts/$1/hosts.toml"

# containerd reads that folder at each pull if its configuration names it, as it does by default from 2.2 on.
if containerd config dump 2>/dev/null | grep -q "config_path.*$hosts"; then exit; fi
if grep -q '^[^#]*\(\[plugins.*\.registry *\]\|\.registry\.mirrors\)' $config; then
  echo "$config sets up registries in its own way. Give it config_path = \"$hosts\"" >&2
  exit 1
fi
printf '\n[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "%s"\n' $hosts >>$config
# Containers outlive it.
systemctl restart containerd

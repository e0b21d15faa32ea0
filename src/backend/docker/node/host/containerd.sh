#!/bin/sh
# Starts the containerd of kind's image so that it reads /etc/containerd/certs.d. Before 2.2 it does not by default, and
# since then its default is a list, which its transfer service takes for one path.
#
# The setting cannot stand in config.toml: containerd would not start once a manifest has appended its own.
set -eu

config=/etc/containerd/config.toml
own_way='^[^#]*(\.registry *\]|\.registry\.mirrors|\.registry\.configs.*\.tls|imports *=)'
if grep -Eqs "$own_way" $config /etc/containerd/conf.d/*.toml; then
  rm -f /run/containerd-config.toml
else
  {
    cat $config
    printf '\n[plugins."io.containerd.grpc.v1.cri".registry]\nconfig_path = "/etc/containerd/certs.d"\n'
  } >/run/containerd-config.toml
  config=/run/containerd-config.toml
fi
exec /usr/local/bin/containerd --config $config

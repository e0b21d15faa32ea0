#!/bin/sh
# fit.sh <share-resolver, in a node of kind's image: makes up for what the engine does not give it. Safe to repeat.
set -eu

# Without CAP_SYS_RESOURCE no OOM score can be lowered, and containerd would fail each pod for that.
setting=restrict_oom_score_adj config=/etc/containerd/config.toml
if ! (echo -999 >/proc/self/oom_score_adj) 2>/dev/null && grep -q "$setting = false" $config; then
  sed -i "s/$setting = false/$setting = true/" $config
  systemctl restart containerd
fi

# On cgroup v1, systemd mounts the controllers that the host has left out, after the entrypoint has made the kubelet's
# groups in the others. kubeadm has systemd read this file.
if [ ! -e /sys/fs/cgroup/cgroup.controllers ]; then
  mkdir -p /etc/systemd/system/kubelet.service.d
  cat >/etc/systemd/system/kubelet.service.d/90-capdock.conf <<'END'
[Service]
ExecStartPre=-/bin/sh -c 'for hierarchy in /sys/fs/cgroup/*/; do mkdir -p $${hierarchy}kubelet.slice; done'
END
fi

# The entrypoint has moved the node's name server, and rewritten Docker's iptables rules to match. With its nftables
# backend, Docker has no such rules.
if [ -n "$(ss --no-header --listening --udp src 127.0.0.11)" ] && ! iptables-save -t nat | grep -q DOCKER_OUTPUT; then
  cat >/usr/local/sbin/capdock-share-resolver
  cat >/etc/systemd/system/capdock-resolver.service <<END
[Unit]
Description=Docker's resolver
Before=containerd.service

[Service]
Type=oneshot
ExecStart=/bin/sh /usr/local/sbin/capdock-share-resolver $(sed -n 's/^nameserver //p' /etc/resolv.conf | head -n 1)

[Install]
WantedBy=multi-user.target
END
  systemctl --quiet enable --now capdock-resolver.service
fi

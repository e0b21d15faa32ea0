#!/bin/sh
# fit.sh <share-resolver, in a node of kind's image: makes up for what the engine does not give it. Safe to repeat.
set -eu

# Without CAP_SYS_RESOURCE no OOM score can be lowered, and containerd would fail each pod for that.
setting=restrict_oom_score_adj config=/etc/containerd/config.toml
if ! (echo -999 >/proc/self/oom_score_adj) 2>/dev/null && grep -q "$setting = false" $config; then
  sed -i "s/$setting = false/$setting = true/" $config
  systemctl restart containerd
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

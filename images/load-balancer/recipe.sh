# shellcheck shell=bash disable=SC2034,SC2154 # Sourced by ../build.
# HAProxy, with the entrypoint and the configuration path of kindest/haproxy.

config='"Entrypoint": ["haproxy", "-W", "-db", "-f", "/usr/local/etc/haproxy/haproxy.cfg"], "StopSignal": "SIGUSR1"'

make_rootfs() {
  unpacked_debian "$1" haproxy \
    --extract-hook="install -Dm 644 -t \"\$1/usr/local/etc/haproxy\" '$work/recipes/load-balancer/haproxy.cfg'"
}

# shellcheck shell=bash disable=SC2034,SC2154 # Sourced by ../build.
# A container registry, with the port and the storage path of the upstream image.

config='"Entrypoint": ["docker-registry", "serve", "/etc/registry.yml"], "ExposedPorts": {"5000/tcp": {}}'

make_rootfs() {
  unpacked_debian "$1" docker-registry \
    --extract-hook="install -m 644 -t \"\$1/etc\" '$work/recipes/registry/registry.yml'"
}

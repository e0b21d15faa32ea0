# shellcheck shell=bash disable=SC2034 # Sourced by ../build.
# Perl, which is all that the relay between this machine and the engine's networks needs.

config='"Cmd": ["perl", "--version"]'

make_rootfs() {
  unpacked_debian "$1" perl-base
}

# shellcheck shell=bash disable=SC2034,SC2154 # Sourced by ../build.
# The Linux binary that CAPDOCK_BINARY names, with this host's CA certificates and whichever of its libraries the
# binary needs. No package is fetched, and there is no shell.

config='"Entrypoint": ["/usr/local/bin/capdock"], "User": "65532:65532"'

binary=$(realpath -e "${CAPDOCK_BINARY:-}" 2>/dev/null) || fail "set CAPDOCK_BINARY to the path of a capdock for Linux"
# The ELF header's magic number, and its machine.
case $(od -An -tx1 -N4 "$binary" | tr -d ' '):$(od -An -tx1 -j18 -N2 "$binary" | tr -d ' ') in
  7f454c46:3e00) architecture=amd64 ;;
  7f454c46:b700) architecture=arm64 ;;
  *) fail "$binary is not a Linux program for amd64 or arm64" ;;
esac

# Prints the paths of the loader and the libraries, or nothing for a static binary.
libraries() {
  local listed libc
  # A dynamic program names its loader near its start.
  [[ $(head -c 4096 "$binary" | tr -d '\0') == */ld-* ]] || return 0
  listed=$(ldd "$binary") && [[ $listed != *"not found"* ]] ||
    fail "this host lacks libraries that $binary needs; build the image where it runs, or link it statically"
  grep -o '/[^ ]*' <<<"$listed"
  # Before version 2.34, glibc loads these only when it resolves a name.
  libc=$(grep -o '/[^ ]*/libc\.so\.6' <<<"$listed") || return 0
  find "$(dirname "$libc")/" -maxdepth 1 \( -name libnss_dns.so.2 -o -name libnss_files.so.2 -o -name libresolv.so.2 \)
}

make_rootfs() {
  local root=$work/root file
  # A link, which tar follows, spares a copy.
  add() { mkdir -p "$root$(dirname "$2")" && ln -sf "$1" "$root$2"; }

  step "Packing the binary"
  add "$binary" /usr/local/bin/capdock
  libraries >"$work/libraries"
  while read -r file; do add "$file" "$file"; done <"$work/libraries"
  for file in /etc/ssl/cert.pem /etc/ssl/ca-bundle.pem /etc/pki/tls/certs/ca-bundle.crt /etc/ssl/certs/ca-certificates.crt; do
    if [[ -r $file ]]; then add "$file" /etc/ssl/certs/ca-certificates.crt; fi
  done
  tar -C "$root" --dereference --hard-dereference --owner=0 --group=0 --numeric-owner --mode=a+rX,go-w -cf "$1" .
}

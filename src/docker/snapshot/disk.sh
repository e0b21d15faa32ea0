#!/bin/sh
# VERB ARCHIVE DISK IMAGE copies the folder DISK to or from ARCHIVE.tar. IMAGE is that folder as the node's image has it.
#
# Docker's own archives drop the extended attributes by which overlayfs knows an opaque folder, so GNU tar does the work.
set -eu
umask 077
verb=$1 archive=$2 disk=$3 image=$4
staged=.restoring

faithful_tar() {
  tar --directory "$disk" --file "$archive.tar" --numeric-owner \
    --xattrs --xattrs-include='*' --xattrs-exclude=security.selinux "$@"
}

# A blob is named after its content, so one that the image has need not be saved. kind's image has hundreds of megabytes.
inherited_blobs() (
  cd "$disk"
  for blob in ./lib/containerd/*.content/blobs/*/*; do
    if [ -f "$blob" ] && [ ! -L "$blob" ] && [ -f "$image/$blob" ]; then echo "$blob"; fi
  done
)

restore() {
  if [ -s "$archive.inherited" ]; then
    (cd "$image" && xargs cp --archive --parents --target-directory "$disk") <"$archive.inherited"
  fi
  faithful_tar --extract --blocking-factor=256 --same-permissions --warning=no-timestamp
}

case $verb in
  save)
    inherited_blobs >"$archive.inherited"
    # etcd keeps 64 MB of zeros ready for its next log.
    faithful_tar --create --sparse --blocking-factor=256 --warning=no-file-ignored \
      --anchored --exclude-from="$archive.inherited" --exclude='./lib/etcd/member/wal/*.tmp' --exclude=./$staged .
    ;;
  # Prints the checksum and the size, once the archive would survive a power cut.
  sum)
    sync "$archive.tar" "$archive.inherited" "${archive%/*}"
    echo "$(cksum <"$archive.inherited") $(cksum <"$archive.tar")"
    ;;
  restore) restore ;;
  stage)
    disk=$disk/$staged
    rm -rf "$disk"
    mkdir "$disk"
    trap 'rm -rf "$disk"' EXIT
    restore
    trap - EXIT
    ;;
  swap)
    cd "$disk"
    [ -d $staged ]
    find . -mindepth 1 -maxdepth 1 ! -name $staged -exec rm -rf {} +
    find $staged -mindepth 1 -maxdepth 1 -exec mv --target-directory . {} +
    rmdir $staged
    ;;
esac

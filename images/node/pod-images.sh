# shellcheck shell=bash disable=SC2154 # Sourced by assemble.
# Stand-ins for the images that kubeadm runs. Each function adds files to the folder `layer`.

# Copies files of this system, at the same paths.
add() { cp --dereference --parents --target-directory "$layer" "$@"; }

# Copies the shared libraries that programs need.
add_libraries() {
  local library
  for library in $(ldd "$@" 2>/dev/null | sed -n 's|^\t[^/]*\(/[^ ]*\) (.*|\1|p' | sort -u); do add "$library"; done
}

add_debian_programs() {
  add "$@"
  add_libraries "$@"
}

add_fetched_program() {
  install -D -t "$layer/usr/local/bin" "$programs/$1"
  # Some need only the loader, and ldd calls them static.
  add_libraries "$programs/$1" /usr/bin/true
  chroot "$layer" "/usr/local/bin/$1" --version >&2
}

add_shell() {
  local applet
  add /usr/bin/busybox
  for applet in $(busybox --list); do [[ -e $layer/usr/bin/$applet ]] || ln -s busybox "$layer/usr/bin/$applet"; done
}

# add_launcher NAME PATH puts a script where the pod expects the program.
add_launcher() {
  add_shell
  install -D "$recipe/launchers/$1" "$layer$2"
}

# pod_image NAME writes the archive of the image's stand-in to standard output.
pod_image() {
  local name=$1 component scratch layer config
  component=$(basename "${name%:*}")
  scratch=$(mktemp -d)
  layer=$scratch/root
  mkdir -p "$layer"/{etc,usr/{bin,sbin,lib,lib64}}
  mkdir -m 1777 "$layer/tmp"
  ln -s -t "$layer" usr/{bin,sbin,lib,lib64}
  add /etc/passwd /etc/group

  case $component in
    pause)
      add_debian_programs /usr/bin/catatonit
      config='"Entrypoint": ["catatonit", "-P"], "User": "65535:65535"'
      ;;
    busybox)
      add_shell
      config='"Cmd": ["sh"]'
      ;;
    etcd)
      add_debian_programs /usr/bin/etcd /usr/bin/etcdctl
      add_launcher etcd /usr/local/bin/etcd
      config='"Cmd": ["etcd"]'
      ;;
    coredns)
      add_fetched_program coredns
      add_launcher coredns /coredns
      config='"Entrypoint": ["/coredns"]'
      ;;
    kube-proxy)
      add_fetched_program kube-proxy
      mv "$layer/usr/local/bin/kube-proxy" "$layer/usr/bin"
      add_debian_programs /usr/sbin/{xtables-nft-multi,xtables-legacy-multi,nft,conntrack} /usr/lib/*/xtables/*
      add /etc/protocols /usr/local/libexec/select-iptables
      add_launcher kube-proxy /usr/local/bin/kube-proxy
      config='"Cmd": ["kube-proxy"]'
      ;;
    *)
      add_fetched_program "$component"
      config="\"Cmd\": [\"$component\"]"
      ;;
  esac

  # The upper layer repeats what a container is likely to change. `share_pod_images` says why.
  tar -C "$layer" -cf "$scratch/programs.tar" .
  (cd "$layer" && find . -type d -o -path './etc/*') | tar -C "$layer" -cf "$scratch/folders.tar" --no-recursion -T -
  write_archive "$name" "$config" "$scratch" programs.tar folders.tar
  rm -r "$scratch"
}

# import_pod_images NAME... puts the stand-ins into containerd's store, and then removes the system's own etcd.
import_pod_images() {
  local image
  containerd --log-level error &
  until ctr version &>/dev/null; do
    kill -0 $!
    sleep 0.1
  done
  for image; do pod_image "$image" | ctr --namespace k8s.io images import -; done
  kill $!
  wait
  rm /usr/bin/etcd*
}

# Docker copies the image's /var into every node's volume. The bulk stays behind in the layer that all nodes share:
# everything, or with an argument whatever has at least so many megabytes.
#
# Each pod image's layer of folders does go into the volume. Overlayfs copies a folder up from the highest layer that has
# it, and holds the rename lock of the host's file system meanwhile. Where Docker's storage is fuse-overlayfs, which may
# be waiting for that same lock, reading from the node's root at that moment would deadlock the host.
share_pod_images() {
  local store=/var/lib/containerd shared=/usr/share/containerd path target
  for path in "$store"/*.content/blobs/*/* "$store"/*.overlayfs/snapshots/*/fs; do
    if [[ -d $path && ! -L $path/bin ]] || (($(du -sm "$path" | cut -f 1) < ${1:-0})); then continue; fi
    target=$shared${path#"$store"}
    mkdir -p "${target%/*}"
    mv "$path" "$target"
    ln -s "$target" "$path"
  done
}

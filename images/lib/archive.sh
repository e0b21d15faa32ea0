# shellcheck shell=bash
# The archive format that both `docker load` and `ctr images import` read.

sha256() {
  # OpenSSL uses the processor's SHA instructions, which is several times faster.
  if command -v openssl >/dev/null; then openssl dgst -sha256 -r "$1"; else sha256sum "$1"; fi | cut -d ' ' -f 1
}

# write_archive NAME CONFIG DIR LAYER... writes an image to standard output. CONFIG holds members of the image's `config`
# object. The layers are tar files in DIR, the lowest first. The architecture is this host's, unless `architecture` is set,
# and `labels` replaces those by which capdock knows its own images.
write_archive() {
  local name=$1 config=$2 dir=$3 file files='' digests='' architecture=${architecture:-$(uname -m)}
  local own_labels='"capdock.image-format": "1"'
  shift 3
  # Podman would put a name that has no registry under localhost/.
  [[ ${name%%/*} == *[.:]* ]] || name=docker.io/$name
  for file in "$@"; do
    files+="${files:+, }\"$file\""
    digests+="${digests:+, }\"sha256:$(sha256 "$dir/$file")\""
  done
  case $architecture in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
  esac

  cat >"$dir/config.json" <<JSON
{
  "created": "$(date -u +%FT%TZ)",
  "architecture": "$architecture",
  "os": "linux",
  "config": {
    "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
    "Labels": {${labels-$own_labels}},
    $config
  },
  "rootfs": {"type": "layers", "diff_ids": [$digests]}
}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [$files]}]" >"$dir/manifest.json"
  tar -C "$dir" -cf - manifest.json config.json "$@"
}

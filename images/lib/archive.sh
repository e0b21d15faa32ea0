# shellcheck shell=bash
# The archive format that both `docker load` and `ctr images import` read.

# write_archive NAME CONFIG DIR writes an image whose only layer is DIR/layer.tar to standard output. CONFIG holds
# members of the image's `config` object.
write_archive() {
  local name=$1 config=$2 dir=$3 digest architecture
  # OpenSSL uses the processor's SHA instructions, which is several times faster.
  if command -v openssl >/dev/null; then
    digest=$(openssl dgst -sha256 -r "$dir/layer.tar")
  else
    digest=$(sha256sum "$dir/layer.tar")
  fi
  case $(uname -m) in
    x86_64) architecture=amd64 ;;
    aarch64) architecture=arm64 ;;
    *) architecture=$(uname -m) ;;
  esac

  cat >"$dir/config.json" <<JSON
{
  "created": "$(date -u +%FT%TZ)",
  "architecture": "$architecture",
  "os": "linux",
  "config": {
    "Env": ["PATH=/usr/local/sbin:/usr/local/bin:/usr/sbin:/usr/bin:/sbin:/bin"],
    "Labels": {"capdock.image-format": "1"},
    $config
  },
  "rootfs": {"type": "layers", "diff_ids": ["sha256:${digest%% *}"]}
}
JSON
  echo "[{\"Config\": \"config.json\", \"RepoTags\": [\"$name\"], \"Layers\": [\"layer.tar\"]}]" >"$dir/manifest.json"
  tar -C "$dir" -cf - manifest.json config.json layer.tar
}

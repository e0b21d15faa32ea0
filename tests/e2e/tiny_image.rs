//! Images of one page, made with no registry.

use std::path::Path;

use aws_lc_rs::digest::{SHA256, digest};

use crate::support::*;

/// The root file system of an image whose `/www/index.html` holds `page`.
pub struct TinyImage(Vec<u8>);

impl TinyImage {
    pub fn new(page: &str) -> Self {
        let mut layer = tar::Builder::new(Vec::new());
        add(&mut layer, "www/index.html", page.as_bytes());
        Self(layer.into_inner().unwrap())
    }

    /// It is removed from Docker when the guard is dropped.
    pub async fn import(&self, home: &Home, name: &str) -> InDocker {
        let file = tempfile::NamedTempFile::new_in(home.scratch("")).unwrap();
        std::fs::write(&file, &self.0).unwrap();
        docker(&["import", file.path().to_str().unwrap(), name]).await;
        InDocker(name.to_owned())
    }

    /// The path of each of its parts in a registry, and that part.
    pub fn in_registry(&self, repository: &str, tag: &str) -> Vec<(String, Vec<u8>)> {
        let mut files = Vec::new();
        let manifest = self.manifest(|kind, content| {
            files.push((format!("/v2/{repository}/blobs/{}", id(content)), content.to_vec()));
            descriptor(kind, content)
        });
        let under = |reference| (format!("/v2/{repository}/manifests/{reference}"), manifest.clone().into());
        files.into_iter().chain([tag.to_owned(), id(manifest.as_bytes())].map(under)).collect()
    }

    /// `blob` stores a part of some kind, and describes it.
    fn manifest(&self, mut blob: impl FnMut(&str, &[u8]) -> Value) -> String {
        let architecture = if cfg!(target_arch = "aarch64") { "arm64" } else { "amd64" };
        let rootfs = json!({"type": "layers", "diff_ids": [id(&self.0)]});
        let config = json!({"os": "linux", "architecture": architecture, "rootfs": rootfs}).to_string();
        let (config, layer) = (blob("config.v1+json", config.as_bytes()), blob("layer.v1.tar", &self.0));
        json!({"schemaVersion": 2, "config": config, "layers": [layer]}).to_string()
    }

    /// As Docker's containerd store saves a multi-platform image: its index also lists one that was never pulled.
    pub fn save(&self, path: &Path, name: &str) {
        let mut archive = tar::Builder::new(std::fs::File::create(path).unwrap());
        let mut blob = |kind: &str, content: &[u8]| {
            add(&mut archive, &format!("blobs/{}", id(content).replace(':', "/")), content);
            descriptor(kind, content)
        };
        let manifest = self.manifest(&mut blob);
        let manifests = [descriptor("manifest.v1+json", b"absent"), blob("manifest.v1+json", manifest.as_bytes())];
        let index = json!({"schemaVersion": 2, "manifests": manifests}).to_string();
        let mut index = blob("index.v1+json", index.as_bytes());
        index["annotations"] = json!({"io.containerd.image.name": name});
        add(&mut archive, "index.json", json!({"schemaVersion": 2, "manifests": [index]}).to_string().as_bytes());
        add(&mut archive, "oci-layout", br#"{"imageLayoutVersion": "1.0.0"}"#);
        archive.finish().unwrap();
    }
}

pub struct InDocker(String);

impl Drop for InDocker {
    fn drop(&mut self) {
        let _ = std::process::Command::new("docker").args(["image", "rm", &self.0]).output();
    }
}

fn add(archive: &mut tar::Builder<impl std::io::Write>, path: &str, content: &[u8]) {
    let mut header = tar::Header::new_gnu();
    header.set_size(content.len() as u64);
    header.set_mode(0o755);
    header.set_uid(0);
    header.set_gid(0);
    archive.append_data(&mut header, path, content).unwrap();
}

pub fn id(content: &[u8]) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, content)))
}

fn descriptor(kind: &str, content: &[u8]) -> Value {
    json!({"mediaType": format!("application/vnd.oci.image.{kind}"), "digest": id(content), "size": content.len()})
}

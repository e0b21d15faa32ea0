use std::fs::File;
use std::io::Write;

use aws_lc_rs::digest::{SHA256, digest};
use flate2::write::GzEncoder;
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::Delivery;
use super::archive::{Archive, scratch_file};
use super::layout::{self, native_architecture};

struct Draft(tar::Builder<Vec<u8>>);

impl Draft {
    fn new() -> Self {
        Self(tar::Builder::new(Vec::new()))
    }

    fn file(&mut self, path: &str, content: &str) {
        let mut header = tar::Header::new_gnu();
        header.set_size(content.len() as u64);
        self.0.append_data(&mut header, path, content.as_bytes()).unwrap();
    }

    /// Gives its descriptor.
    fn blob(&mut self, content: &str) -> Value {
        self.file(&format!("blobs/{}", id(content).replace(':', "/")), content);
        json!({"digest": id(content)})
    }

    fn manifest(&mut self, os: &str, architecture: &str) -> Value {
        let (config, layer) = (self.blob(&config(os, architecture)), self.blob(architecture));
        self.blob(&json!({"config": config, "layers": [layer]}).to_string())
    }

    /// As Docker's containerd store writes it.
    fn index(mut self, manifests: &[Value]) -> Vec<u8> {
        let mut index = self.blob(&json!({"manifests": manifests}).to_string());
        index["annotations"] = json!({"io.containerd.image.name": "docker.io/library/app:1"});
        self.file("index.json", &json!({"manifests": [index]}).to_string());
        self.0.into_inner().unwrap()
    }
}

fn id(content: &str) -> String {
    format!("sha256:{}", hex::encode(digest(&SHA256, content.as_bytes())))
}

fn config(os: &str, architecture: &str) -> String {
    json!({"os": os, "architecture": architecture}).to_string()
}

fn file(bytes: &[u8]) -> File {
    let mut file = scratch_file().unwrap();
    file.write_all(bytes).unwrap();
    file
}

fn read(bytes: &[u8]) -> Result<Vec<(Vec<String>, String)>, String> {
    let images = Archive::open(file(bytes)).and_then(|archive| layout::images(&archive));
    Ok(images.map_err(|error| error.to_string())?.into_iter().map(|image| (image.names, image.id)).collect())
}

/// Two layers, of which the second is a link to the first.
fn classic() -> Vec<u8> {
    let mut draft = Draft::new();
    draft.file("./c.json", &config("linux", native_architecture()));
    draft.file("a/layer.tar", &"x".repeat(2_500_001));
    let mut link = tar::Header::new_gnu();
    link.set_entry_type(tar::EntryType::Symlink);
    link.set_size(0);
    draft.0.append_link(&mut link, "b/layer.tar", "../a/layer.tar").unwrap();
    let listed = json!([{"Config": "c.json", "RepoTags": ["app:1"], "Layers": ["a/layer.tar", "b/layer.tar"]}]);
    draft.file("manifest.json", &listed.to_string());
    draft.0.into_inner().unwrap()
}

#[test]
fn of_an_index_that_lists_more_than_it_holds_the_native_platform_is_taken() {
    let mut draft = Draft::new();
    let never_pulled = json!({"digest": id("absent")});
    let others = [draft.manifest("unknown", "unknown"), draft.manifest("linux", "mips")];
    let native = draft.manifest("linux", native_architecture());

    let images = read(&draft.index(&[[never_pulled].as_slice(), &others, &[native]].concat()));

    let name = "docker.io/library/app:1".to_owned();
    assert_eq!(images, Ok(vec![(vec![name], id(&config("linux", native_architecture())))]));
}

#[test]
fn another_architecture_is_taken_if_it_is_the_only_one() {
    let mut draft = Draft::new();
    let manifests = [draft.manifest("unknown", "unknown"), draft.manifest("linux", "mips")];

    assert_eq!(read(&draft.index(&manifests)).unwrap()[0].1, id(&config("linux", "mips")));
}

#[tokio::test]
async fn a_node_is_sent_a_whole_archive_with_the_same_id_and_each_layer_once() {
    let archive = Archive::open(file(&classic())).unwrap();
    let image = layout::images(&archive).unwrap().remove(0);

    let chunks: Vec<_> = layout::pack(&archive, &[("a:1", &image), ("b:2", &image)]).try_collect().await.unwrap();

    let (packed, named) = (chunks.concat(), |name: &str| (vec![name.to_owned()], image.id.clone()));
    assert_eq!(read(&packed), Ok(vec![named("a:1"), named("b:2")]));
    assert_eq!(packed.iter().filter(|byte| **byte == b'x').count() / 1000, 2500);
}

#[test]
fn an_archive_may_be_compressed() {
    let mut compressed = GzEncoder::new(Vec::new(), flate2::Compression::fast());
    compressed.write_all(&classic()).unwrap();

    assert_eq!(read(&compressed.finish().unwrap()).unwrap()[0].0, ["app:1"]);
}

#[test]
fn what_is_no_whole_image_is_refused_with_the_reason() {
    let cases = [
        (b"text ".repeat(200), "no tar file"),
        (Vec::new(), "neither manifest.json nor index.json"),
        (classic()[..5000].to_vec(), "cut short"),
        (Draft::new().index(&[json!({"digest": id("absent")})]), "lacks the content"),
    ];
    for (bytes, reason) in cases {
        let error = read(&bytes).unwrap_err();
        assert!(error.contains(reason), "{error}");
    }
}

#[test]
fn a_delivery_fails_for_one_node_and_names_only_that() {
    let delivery = Delivery(vec![("a".into(), Ok(Vec::new())), ("b".into(), Err("b is stopped".into()))]);

    assert_eq!(delivery.complete().unwrap_err().to_string(), "the images were not loaded into b:\n  b is stopped");
}

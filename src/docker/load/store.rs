//! The images in one node's containerd.

use std::collections::HashMap;

use serde_json::Value;

use crate::docker::containers::{Container, Containers};
use crate::docker::error::Result;
use crate::docker::exec::Input;
use crate::host::bounded::try_join_all;

/// `ctr` does not read which snapshotter the kubelet's containers use. `--all-platforms` admits an image that the
/// host would have to emulate. Podman loses the last words of a command that leaves some of its input unread.
const IMPORT: &str = r#"
snapshotter=$(sed -n 's/^ *snapshotter *= *"\(..*\)".*/\1/p' /etc/containerd/config.toml | head -n 1)
ctr --namespace=k8s.io images import --all-platforms --snapshotter="${snapshotter:-overlayfs}" - && exit
code=$?
cat >/dev/null
exit $code"#;

#[derive(Clone, Copy)]
pub(crate) struct Store<'a> {
    pub(crate) containers: &'a Containers,
    pub(crate) node: &'a Container,
}

impl Store<'_> {
    /// The ID behind each of the names that the node knows. One that stands for an index has none.
    pub(crate) async fn ids(self, names: &[&str]) -> Result<HashMap<String, String>> {
        let table = self.ctr("list images", &["images", "list"]).await?;
        let id = async |(name, manifest): (String, String)| {
            let manifest = self.ctr("read a manifest", &["content", "get", &manifest]).await?;
            let manifest: Value = serde_json::from_str(&manifest).unwrap_or_default();
            Result::<_>::Ok(manifest["config"]["digest"].as_str().map(|id| (name, id.to_owned())))
        };
        let wanted: Vec<_> = manifests(&table).into_iter().filter(|(name, _)| names.contains(&name.as_str())).collect();
        Ok(try_join_all(wanted.into_iter().map(id)).await?.into_iter().flatten().collect())
    }

    /// The archive must hold all that it mentions.
    pub(crate) async fn import(self, archive: Input<'_>) -> Result<()> {
        self.containers.exec(self.node, "import an image", &["sh", "-c", IMPORT]).pipe(archive).await.map(drop)
    }

    pub(crate) async fn export(self, names: &[&str]) -> Result<Input<'static>> {
        let argv = [&["ctr", "--namespace=k8s.io", "images", "export", "--all-platforms", "-"], names].concat();
        self.containers.exec(self.node, "export an image", &argv).stream().await
    }

    async fn ctr(self, action: &str, arguments: &[&str]) -> Result<String> {
        self.containers.exec(self.node, action, &[&["ctr", "--namespace=k8s.io"], arguments].concat()).run().await
    }
}

/// The name and the digest in each row of `ctr images list`.
fn manifests(table: &str) -> Vec<(String, String)> {
    let row = |line: &str| {
        let mut columns = line.split_whitespace();
        Some((columns.next()?.to_owned(), columns.nth(1)?.to_owned()))
    };
    table.lines().skip(1).filter_map(row).collect()
}

//! What a container can tell of its past. None of it is redacted yet.

use std::io::Read;
use std::path::{Component, PathBuf};
use std::pin::pin;

use bollard::query_parameters::DownloadFromContainerOptionsBuilder;
use futures::TryStreamExt;
use serde_json::{Value, json};

use super::Error;
use super::containers::{Container, Containers};
use super::engine::{Engine, is_not_found};
use super::error::Result;
use super::inventory::Item;

const MAX_LINES: usize = 20_000;
const MAX_FOLDER_MIB: usize = 256;
const POD_LOGS: &str = "/var/log/pods";

pub(crate) struct Records {
    containers: Containers,
    container: Container,
}

impl Records {
    pub(crate) fn of(engine: &Engine, container: &Item) -> Self {
        Self { containers: Containers::new(engine), container: container.container() }
    }

    /// Not its whole configuration, whose environment may hold passwords.
    pub(crate) async fn state(&self) -> Result<Value> {
        let inspected = self.containers.inspect(&self.container).await?;
        let (image, labels) = inspected.config.map(|config| (config.image, config.labels)).unwrap_or_default();
        Ok(json!({
            "Image": image,
            "Labels": labels,
            "State": inspected.state,
            "RestartCount": inspected.restart_count,
            "Mounts": inspected.mounts,
            "NetworkSettings": inspected.network_settings,
        }))
    }

    pub(crate) async fn console(&self) -> Result<String> {
        self.containers.console_tail(&self.container, MAX_LINES).await
    }

    /// The systemd journal of a node that runs.
    pub(crate) async fn journal(&self) -> Result<String> {
        let argv = ["journalctl", "--no-pager", "--output", "short-iso-precise", "--lines", &MAX_LINES.to_string()];
        self.containers.exec(&self.container, "read the journal", &argv).run().await
    }

    /// Each command of a node's bootstrap, and its output. The node need not run.
    pub(crate) async fn bootstrap(&self) -> Result<String> {
        let files = self.folder(&bootstrap_directory()).await?;
        let named = |name| files.iter().find(|(path, _)| path == name).map_or("", |(_, text)| text);
        Ok([named("output"), named("current")].concat())
    }

    /// The logs of a node's pods, as `<namespace>_<pod>_<UID>/<container>/<run>.log`. The node need not run.
    pub(crate) async fn pod_logs(&self) -> Result<Vec<(PathBuf, String)>> {
        let mut files = self.folder(POD_LOGS).await?;
        files.retain(|(path, _)| path.extension().is_some_and(|ending| ending == "log"));
        Ok(files)
    }

    /// The regular files, by paths that stay within the folder. None if it does not exist.
    async fn folder(&self, folder: &str) -> Result<Vec<(PathBuf, String)>> {
        let download = async {
            let options = DownloadFromContainerOptionsBuilder::new().path(folder).build();
            let mut chunks = pin!(self.containers.docker.download_from_container(&self.container.id, Some(options)));
            let mut archive = Vec::new();
            while let Some(chunk) = chunks.try_next().await? {
                archive.extend_from_slice(&chunk);
                if archive.len() > MAX_FOLDER_MIB << 20 {
                    return Err(std::io::Error::other(format!("it is larger than {MAX_FOLDER_MIB} MiB")).into());
                }
            }
            Ok(unpack(&archive)?)
        };
        match download.await {
            Err(error) if is_not_found(&error) => Ok(Vec::new()),
            files => files.map_err(|cause| Error::Docker { action: format!("read {folder}"), cause }),
        }
    }
}

fn unpack(archive: &[u8]) -> std::io::Result<Vec<(PathBuf, String)>> {
    let mut files = Vec::new();
    for entry in tar::Archive::new(archive).entries()? {
        let (mut entry, mut content) = (entry?, Vec::new());
        let path: PathBuf =
            entry.path()?.components().filter(|it| matches!(it, Component::Normal(_))).skip(1).collect();
        if entry.header().entry_type().is_file() {
            entry.read_to_end(&mut content)?;
            files.push((path, String::from_utf8_lossy(&content).into_owned()));
        }
    }
    Ok(files)
}

pub(crate) fn bootstrap_directory() -> String {
    format!("{STATE_DIR}/bootstrap")
}

/// On the node's volume, so it survives a restart.
pub(crate) const STATE_DIR: &str = "/var/lib/capdock";

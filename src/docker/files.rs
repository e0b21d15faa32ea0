//! The files of a container, whether it runs or not.

use std::collections::BTreeMap;
use std::io::Read;

use bollard::errors::Error as DockerError;
use bollard::query_parameters::{DownloadFromContainerOptionsBuilder, UploadToContainerOptionsBuilder};
use futures::TryStreamExt;

use super::containers::{Container, Containers};
use super::engine::is_not_found;
use super::error::{Result, failed_to};

impl Containers {
    /// Needs no program in the container, but cannot reach a tmpfs.
    pub(crate) async fn write_file(&self, container: &Container, path: &str, content: &str) -> Result<()> {
        self.write_files(container, &[(path.to_owned(), content)], 0o644).await
    }

    /// Like [`Self::write_file`], for several pairs of a path and its content.
    pub(crate) async fn write_files(&self, container: &Container, files: &[(String, &str)], mode: u32) -> Result<()> {
        let upload = async {
            let mut archive = tar::Builder::new(Vec::new());
            for (path, content) in files {
                let mut header = tar::Header::new_gnu();
                header.set_size(content.len() as u64);
                header.set_mode(mode);
                archive.append_data(&mut header, path.trim_start_matches('/'), content.as_bytes())?;
            }
            let body = bollard::body_full(archive.into_inner()?.into());
            let options = UploadToContainerOptionsBuilder::new().path("/").build();
            self.docker.upload_to_container(&container.id, Some(options), body).await
        };
        let paths = files.iter().map(|(path, _)| path.as_str()).collect::<Vec<_>>().join(", ");
        upload.await.map_err(failed_to(format!("write {paths} in {}", container.name)))
    }

    /// Asks the running container, which is quicker than the engine's own way.
    pub(crate) async fn has_file(&self, container: &Container, path: &str) -> Result<bool> {
        let argv = ["sh", "-c", r#"[ ! -e "$1" ] || echo there"#, "has", path];
        Ok(!self.exec(container, &format!("look for {path}"), &argv).run().await?.is_empty())
    }

    /// Only for files that are known to be small.
    pub(crate) async fn read_file(&self, container: &Container, path: &str) -> Result<Option<String>> {
        Ok(self.read_files(container, path).await?.into_values().next())
    }

    /// The same for all files at or below a path, each by what follows the folder that the path is in.
    pub(crate) async fn read_files(&self, container: &Container, path: &str) -> Result<BTreeMap<String, String>> {
        let download = async {
            let options = DownloadFromContainerOptionsBuilder::new().path(path).build();
            let chunks: Vec<_> =
                self.docker.download_from_container(&container.id, Some(options)).try_collect().await?;
            let mut files = BTreeMap::new();
            for file in tar::Archive::new(chunks.concat().as_slice()).entries()? {
                let (mut file, mut content) = (file?, Vec::new());
                file.read_to_end(&mut content)?;
                let name = file.path()?.to_string_lossy().into_owned();
                files.insert(name, String::from_utf8_lossy(&content).into_owned());
            }
            Ok::<_, DockerError>(files)
        };
        match download.await {
            Err(error) if is_not_found(&error) => Ok(BTreeMap::new()),
            outcome => outcome.map_err(failed_to(format!("read {path} in {}", container.name))),
        }
    }
}

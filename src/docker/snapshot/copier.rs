//! A short-lived container that copies between a node's disk and a snapshot's volume, while the node cannot.

use bollard::container::AttachContainerResults;
use bollard::models::{ContainerCreateBody, HostConfig, Mount};
use bollard::query_parameters::AttachContainerOptionsBuilder;
use serde::{Deserialize, Serialize};

use super::blueprint::{Blueprint, DISK, volume_mount};
use super::{Disks, Error, Result, volume_name};
use crate::docker::Error as DockerError;
use crate::docker::containers::{Container, Containers};
use crate::docker::error::failed_to;

const SCRIPT: &str = include_str!("disk.sh");
pub(super) const STORE: &str = "/snapshot";
/// Where the copier's root appears without its mounts, so that the image's own `/var` can be read.
const BARE_ROOT: &str = "/mnt";

/// What `cksum` says of each of a disk's files in the snapshot: a CRC and a size.
#[derive(Clone, Debug, PartialEq, Eq, Serialize, Deserialize)]
pub(super) struct Checksum(String);

impl Checksum {
    pub(super) fn bytes(&self) -> u64 {
        self.0.split_whitespace().skip(1).step_by(2).filter_map(|size| size.parse::<u64>().ok()).sum()
    }
}

#[derive(Clone, Copy, PartialEq)]
pub(super) enum Direction {
    FromDisk,
    ToDisk,
}

/// What a copier is for.
pub(super) struct CopyJob<'a> {
    pub(super) snapshot: &'a str,
    /// The ID of the cluster whose disk it is.
    pub(super) cluster: &'a str,
    /// The name of the archive in the snapshot.
    pub(super) archive: &'a str,
    pub(super) node: &'a Blueprint,
    /// The node's image, which has the tools.
    pub(super) image: &'a str,
    /// The name of the volume: the node's own, or the cluster's storage.
    pub(super) disk: &'a str,
    pub(super) direction: Direction,
}

pub(super) struct Copier {
    containers: Containers,
    container: Container,
    archive: String,
    /// The copier ends and removes itself when its input closes, as it does however this process ends.
    _lifeline: AttachContainerResults,
}

impl Copier {
    pub(super) async fn start(disks: &Disks, job: CopyJob<'_>) -> Result<Self> {
        let (containers, archive) = (disks.containers.clone(), job.archive.to_owned());
        let name = format!("{}-{archive}-{}", volume_name(job.snapshot), job.cluster);
        let container = containers.create(&name, request(disks, &job)).await?;
        let options = AttachContainerOptionsBuilder::new().stream(true).stdin(true).stdout(true).build();
        let attached = containers.docker.attach_container(&container.id, Some(options)).await;
        let lifeline = attached.map_err(failed_to(format!("attach to {name}")))?;
        containers.start(&container).await?;
        Ok(Self { containers, container, archive, _lifeline: lifeline })
    }

    /// Nothing may write to the disk meanwhile.
    pub(super) async fn save(&self) -> Result<()> {
        Ok(self.run("save").await.map(drop)?)
    }

    pub(super) async fn checksum(&self) -> Result<Checksum> {
        Ok(Checksum(self.run("sum").await?.trim().to_owned()))
    }

    /// For a disk that is empty.
    pub(super) async fn restore(&self, expected: &Checksum) -> Result<()> {
        self.unpack("restore", expected).await
    }

    /// For a disk that is in use: the files wait in a folder of their own until [`Self::swap`].
    pub(super) async fn stage(&self, expected: &Checksum) -> Result<()> {
        self.unpack("stage", expected).await
    }

    pub(super) async fn swap(&self) -> Result<()> {
        Ok(self.run("swap").await.map(drop)?)
    }

    async fn unpack(&self, verb: &str, expected: &Checksum) -> Result<()> {
        match self.checksum().await {
            Ok(found) if found == *expected => Ok(self.run(verb).await.map(drop)?),
            Ok(_) | Err(Error::Docker(DockerError::Command { .. })) => Err(Error::Damaged(self.archive.clone())),
            Err(other) => Err(other),
        }
    }

    async fn run(&self, verb: &str) -> Result<String, DockerError> {
        let (archive, original) = (format!("{STORE}/{}", self.archive), format!("{BARE_ROOT}{DISK}"));
        let script = format!("[ -d {original} ] || mount --bind / {BARE_ROOT} || exit\n{SCRIPT}");
        let argv = ["sh", "-c", &script, "disk", verb, &archive, DISK, &original];
        self.containers.exec(&self.container, &format!("{verb} the disk"), &argv).run().await
    }
}

fn request(disks: &Disks, job: &CopyJob<'_>) -> ContainerCreateBody {
    let mount = |name: &str, path, source_in: Direction| Mount {
        read_only: Some(job.direction == source_in),
        ..volume_mount(Some(name), path)
    };
    let mounts =
        vec![mount(job.disk, DISK, Direction::FromDisk), mount(&volume_name(job.snapshot), STORE, Direction::ToDisk)];
    ContainerCreateBody {
        image: Some(job.image.to_owned()),
        entrypoint: Some(vec!["cat".to_owned()]),
        user: Some("0".to_owned()),
        open_stdin: Some(true),
        stdin_once: Some(true),
        attach_stdin: Some(true),
        labels: Some(disks.labels().into()),
        host_config: Some(HostConfig {
            mounts: Some(mounts),
            network_mode: Some("none".to_owned()),
            auto_remove: Some(true),
            // For the bind mount, and for the attributes under `trusted.`.
            cap_add: Some(vec!["SYS_ADMIN".to_owned()]),
            security_opt: Some(vec!["apparmor=unconfined".to_owned(), "label=disable".to_owned()]),
            userns_mode: job.node.host_config.userns_mode.clone(),
            ..Default::default()
        }),
        ..Default::default()
    }
}

#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests {
    use std::fs;
    use std::os::unix::fs::MetadataExt;
    use std::path::Path;
    use std::process::Command;

    use super::*;

    const BLOBS: &str = "lib/containerd/io.containerd.content.v1.content/blobs/sha256";

    fn put(path: &Path, content: &[u8]) {
        fs::create_dir_all(path.parent().unwrap()).unwrap();
        fs::write(path, content).unwrap();
    }

    #[test]
    fn a_disk_comes_back_whole_though_the_images_blobs_are_not_saved() {
        let root = tempfile::tempdir().unwrap();
        let [disk, image, copy, archive] = ["disk", "image", "copy", "archive"].map(|name| root.path().join(name));
        let run = |verb: &str, disk: &Path| {
            let ran = Command::new("sh").args(["-c", SCRIPT, "disk", verb]).args([&archive, disk, &image]).output();
            let ran = ran.unwrap();
            assert!(ran.status.success(), "{verb}: {}", String::from_utf8_lossy(&ran.stderr));
            Checksum(String::from_utf8(ran.stdout).unwrap())
        };
        let big = vec![7; 1 << 20];
        put(&image.join(BLOBS).join("shipped"), &big);
        put(&image.join(BLOBS).join("since-removed"), &big);
        put(&disk.join(BLOBS).join("shipped"), &big);
        put(&disk.join(BLOBS).join("loaded"), b"mine");
        put(&disk.join("lib/etcd/member/wal/0.tmp"), &big);
        put(&disk.join("a file"), b"linked");
        fs::hard_link(disk.join("a file"), disk.join("link")).unwrap();
        fs::create_dir(&copy).unwrap();

        run("save", &disk);
        let sum = run("sum", &disk);
        run("restore", &copy);

        assert!((1..big.len() as u64).contains(&sum.bytes()), "{sum:?}");
        assert_eq!(fs::read(copy.join(BLOBS).join("shipped")).unwrap(), big);
        assert_eq!(fs::read(copy.join(BLOBS).join("loaded")).unwrap(), b"mine");
        assert!(!copy.join(BLOBS).join("since-removed").exists());
        assert_eq!(fs::metadata(copy.join("link")).unwrap().nlink(), 2);
        assert_eq!(fs::metadata(archive.with_extension("tar")).unwrap().mode() & 0o777, 0o600);

        put(&disk.join("a file"), b"changed");
        put(&disk.join(".later/file"), b"later");
        run("stage", &disk);
        assert_eq!(fs::read(disk.join("a file")).unwrap(), b"changed");
        run("swap", &disk);
        assert_eq!(fs::read(disk.join("a file")).unwrap(), b"linked");
        assert!(!disk.join(".later").exists() && !disk.join(".restoring").exists());

        fs::write(archive.with_extension("inherited"), "").unwrap();
        assert_ne!(run("sum", &disk), sum);
    }
}

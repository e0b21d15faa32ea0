//! Keeps the logs of failed machines in the home, where they outlive the container and the Machine.

use std::path::{Path, PathBuf};
use std::sync::LazyLock;
use std::time::Duration;
use std::{fs, io};

use regex::Regex;

use crate::docker::containers::{Container, Containers, Life};
use crate::docker::error::Result;
use crate::docker::label;
use crate::docker::records;
use crate::host::file;
use crate::render;
use crate::render::redact::redact;

/// The cluster's name follows. Format 1 has none.
const HEADING: &str = "capdock machine logs, format 2, of cluster ";
const MAX_FILES: usize = 20;
const MAX_SECTION_BYTES: usize = 256 << 10;
const LINES: usize = 1000;
/// A node that hangs must not hold up its own removal.
const SECTION_DEADLINE: Duration = Duration::from_secs(5);

pub(super) struct Evidence {
    folder: PathBuf,
}

impl Evidence {
    pub(super) fn new(folder: PathBuf) -> Self {
        Self { folder }
    }

    /// Saves what can be had, and gives the file. Failing to do so stops nothing.
    pub(super) async fn keep(&self, containers: &Containers, node: &Container) -> Option<PathBuf> {
        let namespace = node.label(label::NAMESPACE).unwrap_or_default();
        let path = self.folder.join(format!("{namespace}.{}.{:.12}.log", node.name, node.id));
        // What was saved while it ran is more than a stopped container gives.
        if node.life != Life::Running && path.exists() {
            return Some(path);
        }
        let (output, journal, console) = tokio::join!(
            section("bootstrap", bootstrap_output(containers, node)),
            section("journal", journal(containers, node)),
            section("console", containers.console_tail(node, LINES)),
        );
        let cluster = node.label(label::KIND_CLUSTER).unwrap_or_default();
        let text = format!("{HEADING}{cluster}\n{output}{journal}{console}");
        let stored = store(&self.folder, &path, &text);
        stored.inspect_err(|error| tracing::warn!("cannot write {}: {error}", path.display())).ok().map(|()| path)
    }
}

/// The name of the cluster, if the saved text has it.
pub(crate) fn cluster_of(text: &str) -> Option<&str> {
    text.strip_prefix(HEADING)?.lines().next()
}

async fn section(title: &str, content: impl Future<Output = Result<String>>) -> String {
    let text = match tokio::time::timeout(SECTION_DEADLINE, content).await {
        Ok(Ok(text)) => text,
        Ok(Err(error)) => error.to_string(),
        Err(_) => "the node did not answer".to_owned(),
    };
    let tail = text.split_at(text.ceil_char_boundary(text.len().saturating_sub(MAX_SECTION_BYTES))).1;
    format!("\n==== {title} ====\n{}\n", redact(tail.trim_end()))
}

async fn bootstrap_output(containers: &Containers, node: &Container) -> Result<String> {
    let directory = records::bootstrap_directory();
    if node.life != Life::Running {
        return Ok(containers.read_file(node, &format!("{directory}/result")).await?.unwrap_or_default());
    }
    let script = format!("cd {directory} && cat output current | tail -c {MAX_SECTION_BYTES}");
    containers.exec(node, "read the bootstrap's output", &["sh", "-c", &script]).run().await
}

async fn journal(containers: &Containers, node: &Container) -> Result<String> {
    containers.exec(node, "read the journal", &["journalctl", "--no-pager", "--lines", &LINES.to_string()]).run().await
}

/// Whether the file has a name that [`Evidence::keep`] gives. The user may keep others beside it.
pub(crate) fn is_failure_log(path: &Path) -> bool {
    static NAME: LazyLock<Regex> = LazyLock::new(|| render::regex(r"^[a-z0-9-]*\.[\w.-]+\.[0-9a-f]{12}\.log$"));
    path.file_name().and_then(|name| name.to_str()).is_some_and(|name| NAME.is_match(name))
}

/// Writes the file, and removes the oldest ones beyond the bound.
fn store(folder: &Path, path: &Path, text: &str) -> io::Result<()> {
    file::create_folder(folder)?;
    file::replace(path, text.as_bytes())?;

    let others = fs::read_dir(folder)?.flatten().filter(|entry| entry.path() != path && is_failure_log(&entry.path()));
    let mut others: Vec<_> =
        others.filter_map(|entry| Some((entry.metadata().ok()?.modified().ok()?, entry.path()))).collect();
    others.sort();
    for (_, old) in others.iter().rev().skip(MAX_FILES - 1) {
        // Another machine's failure may have removed it first.
        let _ = fs::remove_file(old);
    }
    Ok(())
}

#[cfg(test)]
mod tests {
    use std::time::SystemTime;

    use super::*;

    #[test]
    fn only_the_newest_logs_are_kept() {
        let folder = tempfile::tempdir().unwrap();
        let path = |number: usize| folder.path().join(format!("default.node.{number:012}.log"));
        let notes = folder.path().join("notes.log");
        fs::File::create(&notes).unwrap().set_modified(SystemTime::UNIX_EPOCH).unwrap();

        for number in 0..MAX_FILES + 2 {
            store(folder.path(), &path(number), "text").unwrap();
            let written = SystemTime::UNIX_EPOCH + Duration::from_secs(number as u64);
            fs::File::open(path(number)).unwrap().set_modified(written).unwrap();
        }

        assert_eq!(fs::read_dir(folder.path()).unwrap().count(), MAX_FILES + 1);
        assert!(!path(1).exists() && path(2).exists() && notes.exists());
    }
}

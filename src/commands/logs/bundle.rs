//! The files that have been collected, and the one way by which they reach the disk.

use std::collections::BTreeMap;
use std::error::Error;
use std::path::{Path, PathBuf};
use std::time::Duration;

use jiff::Timestamp;
use parking_lot::Mutex;
use serde_json::Value;

use super::{Saved, folder};
use crate::client::secrets::{ConfigMaps, Filter, Secrets};
use crate::home::Result;
use crate::host::VERSION;
use crate::render::yaml;

/// The version of the layout.
const FORMAT: u32 = 1;
/// A node that hangs must not hold up the rest.
const DEADLINE: Duration = Duration::from_secs(45);
const MAX_LOG_BYTES: usize = 8 << 20;

enum Content {
    Log(String),
    Object(Value),
}

#[derive(Default)]
pub(super) struct Bundle {
    files: Mutex<BTreeMap<PathBuf, Content>>,
    gaps: Mutex<Vec<String>>,
    secrets: Mutex<Secrets>,
}

impl Bundle {
    /// Notes a gap if it fails or takes too long.
    pub(super) async fn attempt<T, E: Error>(&self, what: &str, work: impl Future<Output = Result<T, E>>) -> Option<T> {
        match tokio::time::timeout(DEADLINE, work).await {
            Ok(Ok(outcome)) => return Some(outcome),
            Ok(Err(error)) => self.lacks(what, &explain(&error)),
            Err(_) => self.lacks(what, &format!("no answer within {} s", DEADLINE.as_secs())),
        }
        None
    }

    pub(super) fn lacks(&self, what: &str, why: &str) {
        self.gaps.lock().push(format!("{what}: {why}"));
    }

    pub(super) async fn log<E: Error>(&self, path: PathBuf, text: impl Future<Output = Result<String, E>>) {
        if let Some(text) = self.attempt(&path.to_string_lossy(), text).await {
            self.add_log(path, &text);
        }
    }

    pub(super) fn add_log(&self, path: PathBuf, text: &str) {
        self.files.lock().insert(path, Content::Log(tail(text, MAX_LOG_BYTES)));
    }

    pub(super) fn add_object(&self, path: PathBuf, mut object: Value) {
        self.withhold(&mut object);
        self.files.lock().insert(path, Content::Object(object));
    }

    /// Keeps an object's secrets out of it, and out of every file.
    pub(super) fn withhold(&self, object: &mut Value) {
        self.secrets.lock().take_from(object, ConfigMaps::Withheld);
    }

    pub(super) fn write(self, folder: &Path, heading: &str) -> Result<Saved> {
        let filter = Filter::from(self.secrets.into_inner());
        let mut gaps: Vec<_> = self.gaps.into_inner().iter().map(|gap| filter.text(gap)).collect();
        gaps.sort();
        let missing: String = gaps.iter().map(|gap| format!("\nMissing: {gap}")).collect();
        let summary =
            format!("capdock {VERSION} logs, format {FORMAT}, {:.0}\n\n{heading}\n{missing}\n", Timestamp::now());

        let mut files = self.files.into_inner();
        files.insert("summary.txt".into(), Content::Log(summary));
        let text = |content| match content {
            Content::Log(text) => filter.text(&text),
            Content::Object(mut object) => {
                filter.object(&mut object);
                yaml::write(&object)
            }
        };
        let files: BTreeMap<_, _> = files.into_iter().map(|(path, content)| (path, text(content))).collect();
        folder::write(folder, &files)?;
        Ok(Saved { files: files.len(), gaps })
    }
}

/// The error's first line, and its deepest cause.
fn explain(error: &dyn Error) -> String {
    let text = error.to_string().lines().next().unwrap_or_default().to_owned();
    let cause = std::iter::successors(error.source(), |&cause| cause.source()).last().map(ToString::to_string);
    cause.filter(|cause| !text.contains(cause)).map_or(text.clone(), |cause| format!("{text}: {cause}"))
}

/// Whole lines only, since half a secret would not be recognised.
fn tail(text: &str, limit: usize) -> String {
    let Some(excess) = text.len().checked_sub(limit + 1) else { return text.to_owned() };
    let kept = text.split_at(text.ceil_char_boundary(excess)).1.split_once('\n').unwrap_or_default().1;
    format!("[earlier lines are left out]\n{kept}")
}

#[cfg(test)]
mod tests {
    use std::{fs, io};

    use serde_json::json;

    use super::*;

    #[test]
    fn a_long_log_keeps_its_last_whole_lines() {
        assert_eq!(tail("one\ntwo\n", 8), "one\ntwo\n");
        assert_eq!(tail("one\ntwö\nthree\n", 8), "[earlier lines are left out]\nthree\n");
    }

    #[tokio::test(start_paused = true)]
    async fn a_source_that_fails_or_hangs_is_noted_and_a_secret_learnt_late_is_still_removed() {
        let (bundle, folder) = (Bundle::default(), tempfile::tempdir().unwrap());
        bundle.log("a/good.log".into(), async { io::Result::Ok("saw correct-horse".to_owned()) }).await;
        bundle.log("bad.log".into(), async { Err(io::Error::other("no correct-horse")) }).await;
        bundle.log("slow.log".into(), std::future::pending::<io::Result<String>>()).await;
        bundle.withhold(&mut json!({"password": "correct-horse"}));

        let saved = bundle.write(folder.path(), "Cluster demo").unwrap();

        assert_eq!(saved.gaps, ["bad.log: no <redacted>", "slow.log: no answer within 45 s"]);
        let read = |path| fs::read_to_string(folder.path().join(path)).unwrap();
        assert_eq!(read("a/good.log"), "saw <redacted>");
        assert!(read("summary.txt").contains("\nMissing: slow.log"));
    }
}

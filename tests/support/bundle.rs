//! What `capdock logs` has saved.

use std::collections::BTreeMap;
use std::fs;
use std::path::Path;

use super::Namespace;

/// The text of each file, by its path in the folder.
pub struct Bundle(BTreeMap<String, String>);

impl Bundle {
    pub async fn save(ns: &Namespace, cluster: &str) -> Self {
        let folder = tempfile::tempdir().unwrap();
        ns.home().capdock(&["logs", cluster, folder.path().to_str().unwrap(), "-n", ns.name()]).await;
        Self::read(folder.path())
    }

    pub fn read(folder: &Path) -> Self {
        let (mut files, mut unread) = (BTreeMap::new(), vec![folder.to_owned()]);
        while let Some(path) = unread.pop() {
            if path.is_dir() {
                unread.extend(fs::read_dir(path).unwrap().map(|entry| entry.unwrap().path()));
            } else {
                let name = path.strip_prefix(folder).unwrap().display().to_string();
                files.insert(name, fs::read_to_string(path).unwrap());
            }
        }
        Self(files)
    }

    /// The first whose path begins like this.
    #[track_caller]
    pub fn file(&self, beginning: &str) -> &str {
        let found = self.0.iter().find(|(path, _)| path.starts_with(beginning));
        found.unwrap_or_else(|| panic!("no {beginning} among {:?}\n{}", self.0.keys(), self.0["summary.txt"])).1
    }

    #[track_caller]
    pub fn assert_free_of(&self, secret: &str) {
        let leaks: Vec<_> = self.0.iter().filter(|(_, text)| text.contains(secret)).map(|(path, _)| path).collect();
        assert!(leaks.is_empty(), "{secret} is in {leaks:?}");
    }
}

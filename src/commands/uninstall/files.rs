//! Removing a home's files one by one, since the user may keep others among them.

use crate::backend::docker::is_failure_log;
use crate::backend::memory;
use crate::client::{snapshots, throwaway};
use crate::home::{Entry, Home, HomeLock, ManagementApi, Result, Settings, clear};
use crate::host::file::is_draft;

/// Removes capdock's files, and each directory that this empties. Without `settings` the home has only its lock.
pub(super) fn erase(home: &Home, settings: Option<&Settings>, _lock: HomeLock) -> Result<()> {
    for entry in Entry::ALL {
        let path = home.entry(entry);
        match (entry, settings.map(|settings| &settings.api)) {
            (Entry::Lock, _) => home.remove(entry)?,
            (_, None) | (Entry::Credentials, Some(ManagementApi::External { .. })) => {}
            (Entry::Kubeconfig, _) if home.check_kubeconfig_is_own().is_err() => {}
            (Entry::Memory, _) => {
                memory::FOLDERS.iter().try_for_each(|folder| clear(&path.join(folder), memory::is_own_file))?;
                clear(&path, |_| false)?;
            }
            (Entry::Failures, _) => clear(&path, |file| is_failure_log(file) || is_draft(file))?,
            (Entry::ImageCache, _) => clear(&path, crate::docker::image_cache::is_own_file)?,
            (Entry::Snapshots, _) => snapshots::erase(home).and_then(|()| clear(&path, |_| false))?,
            (Entry::Throwaways, _) => throwaway::erase(home).and_then(|()| clear(&path, |_| false))?,
            _ if path.is_dir() => {}
            _ => home.remove(entry)?,
        }
    }
    clear(home.path(), |_| false)
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;
    use crate::host::Progress;

    const OURS: [(&str, &str); 10] = [
        ("kubeconfig", "clusters: [{name: capdock}]"),
        ("daemon.log", ""),
        ("memory/clusters/default.a.jsonl", "{\"version\":1}\n"),
        ("memory/clusters/default.a.draft", ""),
        ("memory/history/default.a.jsonl", "{\"version\":1,\"event\":\"x\"}\n"),
        ("failures/default.a-1.0123456789ab.log", "capdock machine logs, format 1"),
        ("image-cache/v1-name-0123456789ab", ""),
        ("snapshots/default.a/lock", ""),
        ("snapshots/default.a/latest.json", "{\"format\": 1}"),
        ("snapshots/default.a/0123456789ab/Cluster_default_a.yaml", "{}"),
    ];

    struct Silent;

    impl Progress for Silent {
        fn step(&self, _: &str) {}
        fn note(&self, _: &str) {}
    }

    async fn erase_with(home: &Home, settings: &Settings, others: &[&str]) {
        home.store_settings(settings).unwrap();
        for (file, text) in OURS.into_iter().chain(others.iter().map(|&file| (file, "mine"))) {
            fs::create_dir_all(home.path().join(file).parent().unwrap()).unwrap();
            fs::write(home.path().join(file), text).unwrap();
        }
        erase(home, Some(settings), home.lock(&Silent).await.unwrap()).unwrap();
    }

    #[tokio::test]
    async fn a_home_that_holds_only_its_own_files_goes_whole() {
        let (home, _guard) = Home::temporary();
        erase_with(&home, &Settings::example(), &["credentials.json"]).await;
        assert!(!home.path().exists());
    }

    #[tokio::test]
    async fn the_users_files_stay_wherever_they_are() {
        let (home, _guard) = Home::temporary();
        let settings = Settings { api: ManagementApi::External { context: "kind".into() }, ..Settings::example() };
        let theirs = [
            "notes.txt",
            "credentials.json",
            "daemon.log.1/notes.txt",
            "memory/dump.txt",
            "memory/history/my.chat.jsonl",
            "failures/build.log",
            "snapshots/db.sql",
            "snapshots/v1.2/db.json",
            "snapshots/v1.2/lock",
            "snapshots/default.a/notes.json",
            "snapshots/default.a/0123456789ab/notes.yaml",
        ];

        erase_with(&home, &settings, &theirs).await;

        for file in theirs {
            assert_eq!(fs::read_to_string(home.path().join(file)).ok().as_deref(), Some("mine"), "{file}");
        }
        assert!(OURS.iter().all(|(file, _)| !home.path().join(file).exists()) && !home.was_used());
    }
}

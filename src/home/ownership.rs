//! Whether a folder is a home, and which installation it holds.
//!
//! The settings are written before any other file, and removed after them. So files that bear a home's names without
//! its settings are somebody else's. Settings that are lost come back from their copy or, in a home that has none yet,
//! from the embedded API.

use super::{Entry, Error, Home, Result, Settings, embedded, kubeconfigs};
use crate::docker::engine::Engine;

impl Home {
    /// `None` before the first `init` and after `uninstall`.
    pub(crate) fn settings(&self) -> Result<Option<Settings>> {
        match self.load(Entry::Settings) {
            Ok(None) => match self.settings_copy()? {
                None if self.embedded_id().is_some() => Err(Error::SettingsLost(self.entry(Entry::Settings))),
                copy => Ok(copy),
            },
            Err(Error::DamagedFile { .. }) if self.settings_copy()?.is_none() && self.embedded_id().is_none() => {
                Err(self.in_use(&self.names_taken()))
            }
            loaded => loaded,
        }
    }

    /// Like [`Self::settings`], but finds again those that are damaged or lost. It writes nothing.
    pub(crate) async fn recovered_settings(&self) -> Result<Option<Settings>> {
        match self.settings() {
            Err(Error::DamagedFile { .. } | Error::SettingsLost(_)) => {
                match (self.settings_copy()?, self.embedded_id()) {
                    (None, Some(id)) => embedded::settings_of(&Engine::connect().await?, id).await.map(Some),
                    (copy, _) => Ok(copy),
                }
            }
            found => found,
        }
    }

    /// Writes the settings and their copy, where they differ. The caller holds the home's lock.
    pub(crate) fn store_settings(&self, settings: &Settings) -> Result<()> {
        for entry in [Entry::SettingsCopy, Entry::Settings] {
            if self.load::<Settings>(entry).ok().flatten().as_ref() != Some(settings) {
                self.store(entry, settings)?;
            }
        }
        Ok(())
    }

    fn settings_copy(&self) -> Result<Option<Settings>> {
        match self.load(Entry::SettingsCopy) {
            Err(Error::DamagedFile { .. }) => Ok(None),
            loaded => loaded,
        }
    }

    fn embedded_id(&self) -> Option<String> {
        self.has_lock().then(|| embedded::home_id(self))?
    }

    /// Nothing is ever written to the lock.
    fn has_lock(&self) -> bool {
        self.entry(Entry::Lock).symlink_metadata().is_ok_and(|lock| lock.is_file() && lock.len() == 0)
    }

    /// Whether any command has worked here. If not, files that bear the names of ours are somebody else's.
    pub(crate) fn was_used(&self) -> bool {
        self.has_lock() || !matches!(self.settings(), Ok(None) | Err(Error::FolderInUse { .. }))
    }

    /// Fails unless the folder is a home already, or can become one without harm to what it holds.
    pub(crate) fn check_own(&self) -> Result<()> {
        let is_new = || match self.settings() {
            Err(Error::DamagedFile { .. } | Error::SettingsLost(_)) => Ok(false),
            found => found.map(|settings| settings.is_none()),
        };
        let taken = if is_new()? { self.names_taken() } else { Vec::new() };
        // Another command may have set up the home meanwhile.
        if !taken.is_empty() && is_new()? { Err(self.in_use(&taken)) } else { Ok(()) }
    }

    fn names_taken(&self) -> Vec<&'static str> {
        // A first `init` that fails early leaves only the lock.
        let entries = Entry::ALL.into_iter().filter(|&entry| entry != Entry::Lock || !self.has_lock());
        entries.filter(|&entry| self.entry(entry).symlink_metadata().is_ok()).map(Entry::name).collect()
    }

    fn in_use(&self, names: &[&str]) -> Error {
        Error::FolderInUse { home: self.path().into(), names: names.join(", "), was_home: self.has_lock() }
    }

    /// Fails if a tool has added another cluster to the home's kubeconfig, as kind does when `$KUBECONFIG` names it.
    pub(crate) fn check_kubeconfig_is_own(&self) -> Result<()> {
        let path = self.kubeconfig_path();
        let clusters = kubeconfigs::read(&path).unwrap_or_default().clusters;
        let names: Vec<_> = clusters.into_iter().map(|cluster| cluster.name).collect();
        if names.len() > 1 { Err(Error::SharedKubeconfig { path, clusters: names.join(", ") }) } else { Ok(()) }
    }
}

#[cfg(test)]
mod tests {
    use std::fs;

    use super::*;

    #[test]
    fn a_new_home_refuses_each_of_its_names_as_a_file_a_folder_or_a_link() {
        let makers: [fn(&std::path::Path); 3] = [
            |path| fs::write(path, "{}").unwrap(),
            |path| fs::create_dir(path).unwrap(),
            |path| std::os::unix::fs::symlink("nowhere", path).unwrap(),
        ];
        for (entry, make) in Entry::ALL.into_iter().flat_map(|entry| makers.map(|make| (entry, make))) {
            let (home, _guard) = Home::temporary();
            fs::write(home.path().join("notes.txt"), "mine").unwrap();
            home.check_own().unwrap();

            make(&home.entry(entry));

            let refusal = home.check_own().unwrap_err().to_string();
            assert!(refusal.contains(entry.name()) && !refusal.contains("remove it"), "{refusal}");
        }
    }

    #[test]
    fn the_lock_of_a_failed_init_makes_no_other_file_ours() {
        let (home, _guard) = Home::temporary();
        home.open(Entry::Lock).unwrap();
        home.check_own().unwrap();

        fs::write(home.kubeconfig_path(), "mine").unwrap();

        assert!(matches!(home.check_own(), Err(Error::FolderInUse { names, .. }) if names == "kubeconfig"));
    }

    #[tokio::test]
    async fn settings_that_are_damaged_or_removed_come_back_from_their_copy() {
        let (home, _guard) = Home::temporary();
        let without_id =
            serde_json::json!({"format": 1, "id": "", "api": {"type": "embedded", "port": 1}, "network": "a"});
        for damage in [&b""[..], b"{\n  \"format\": 1,\n  \"", b"\xff\xfe", b"{}", without_id.to_string().as_bytes()] {
            home.store_settings(&Settings::example()).unwrap();
            home.write(Entry::Kubeconfig, b"ours").unwrap();

            home.write(Entry::Settings, damage).unwrap();

            assert!(matches!(home.settings(), Err(Error::DamagedFile { .. })));
            home.check_own().unwrap();
            assert_eq!(home.recovered_settings().await.unwrap(), Some(Settings::example()));
            home.remove(Entry::Settings).unwrap();
            assert_eq!(home.settings().unwrap(), Some(Settings::example()));
        }
    }

    #[test]
    fn a_kubeconfig_with_a_second_cluster_is_not_the_homes_alone() {
        let (home, _guard) = Home::temporary();
        let with =
            |clusters: &str| home.write(Entry::Kubeconfig, format!("clusters: [{clusters}]").as_bytes()).unwrap();

        with("{name: capdock}");
        home.check_kubeconfig_is_own().unwrap();
        with("{name: capdock}, {name: kind-kind}");
        assert!(home.check_kubeconfig_is_own().unwrap_err().to_string().contains("capdock, kind-kind"));
    }
}

//! A clusterctl provider repository: one Deployment for each provider, under the names of the provider that it replaces.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Names, Options, components};
use crate::api::provider::Provider;
use crate::home::error::OnFile;
use crate::home::{self, Error, Result};
use crate::host::{VERSION, digest};
use crate::install::inventory::UPSTREAM_VERSION;
use crate::render::yaml;

const CONTRACT: &str = "v1beta2";
/// The version of the stand-in for cert-manager, which no real release has.
const CERT_MANAGER_VERSION: &str = "v0.0.1";

macro_rules! template {
    ($file:literal) => {
        ($file, include_str!(concat!("../../../templates/", $file)))
    };
}

const TEMPLATES: [(&str, &str); 5] = [
    template!("cluster-template.yaml"),
    template!("cluster-template-development.yaml"),
    template!("cluster-template-development-mp.yaml"),
    template!("cluster-template-in-memory.yaml"),
    template!("clusterclass-quick-start.yaml"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    /// All files side by side, as a release's assets are.
    Release,
    /// `<provider>/<version>/`, which clusterctl demands of a repository on disk, and a `clusterctl.yaml` that names them.
    Local,
}

/// Writes the repository into `directory`, and returns its files. It replaces an earlier one whose files nobody has
/// changed, and other files only with `force`.
pub(crate) fn write(options: &Options, layout: Layout, directory: &Path, force: bool) -> Result<Vec<PathBuf>> {
    let root = std::path::absolute(directory).on_file("find", directory)?;
    let files: Vec<_> =
        files(options, layout, &root).into_iter().map(|(file, text)| (directory.join(file), text)).collect();
    if !force && let Some((path, _)) = files.iter().find(|(path, text)| !may_replace(path, text)) {
        return Err(Error::ForeignFile { path: path.clone() });
    }
    for (path, text) in &files {
        let folder = path.parent().unwrap_or(directory);
        fs::create_dir_all(folder).on_file("create", folder)?;
        fs::write(path, stamped(text)).on_file("write", path)?;
    }
    Ok(files.into_iter().map(|(path, _)| path).collect())
}

/// The first line tells a later run that the rest is as capdock wrote it.
fn stamped(text: &str) -> String {
    format!("# Written by `capdock generate provider`. Digest: {}\n{text}", digest(&text))
}

fn may_replace(path: &Path, text: &str) -> bool {
    match fs::read_to_string(path) {
        Ok(found) => found == text || found.split_once('\n').is_some_and(|(_, rest)| found == stamped(rest)),
        Err(_) => path.symlink_metadata().is_err(),
    }
}

/// By their paths below `root`, which is absolute.
pub(super) fn files(options: &Options, layout: Layout, root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut entries) = (BTreeMap::new(), Vec::new());
    for provider in options.daemon.providers().iter() {
        let upstream = provider.upstream();
        let folder = match layout {
            Layout::Release => PathBuf::new(),
            Layout::Local => Path::new(upstream.label).join(UPSTREAM_VERSION),
        };
        let file = folder.join(upstream.components_file);
        entries.push(json!({"name": upstream.name, "type": upstream.type_, "url": root.join(&file).to_string_lossy()}));
        files.insert(file, components_of(provider, options));
        files.insert(folder.join("metadata.yaml"), metadata());
        if provider == Provider::Docker {
            files.extend(TEMPLATES.map(|(name, text)| (folder.join(name), text.to_owned())));
        }
    }
    // In a folder of its own, so that nobody applies it over a real cert-manager along with the components.
    let stand_in = Path::new("cert-manager").join(CERT_MANAGER_VERSION).join("cert-manager.yaml");
    if let Layout::Local = layout {
        let cert_manager = json!({"url": root.join(&stand_in).to_string_lossy(), "version": CERT_MANAGER_VERSION});
        let configuration = json!({"providers": entries, "cert-manager": cert_manager});
        files.insert("clusterctl.yaml".into(), yaml::write(&configuration));
    }
    files.insert(stand_in, cert_manager_stand_in());
    files
}

/// capdock needs no cert-manager, but clusterctl downloads one unless it can create an object of each of these kinds.
fn cert_manager_stand_in() -> String {
    let crd = |kind: &str| {
        let plural = format!("{}s", kind.to_lowercase());
        let description = "A stand-in that lets clusterctl go on without cert-manager. Nothing acts on it.";
        let schema =
            json!({"type": "object", "description": description, "x-kubernetes-preserve-unknown-fields": true});
        json!({
            "apiVersion": "apiextensions.k8s.io/v1",
            "kind": "CustomResourceDefinition",
            "metadata": {"name": format!("{plural}.cert-manager.io")},
            "spec": {
                "group": "cert-manager.io",
                "scope": "Namespaced",
                "names": {"kind": kind, "plural": plural},
                "versions": [{"name": "v1", "served": true, "storage": true, "schema": {"openAPIV3Schema": schema}}],
            },
        })
    };
    yaml::write_all(&["Issuer", "Certificate"].map(crd))
}

/// It has no variables, so kubectl can apply it as it is.
fn components_of(provider: Provider, options: &Options) -> String {
    let daemon = home::DaemonOptions { controllers: Some(provider.into()), ..options.daemon.clone() };
    yaml::write_all(&components(&Options { daemon, ..options.clone() }, Names::upstream(provider)))
}

/// clusterctl looks up the version in the repository's URL, which is upstream's or, in a release, capdock's own.
fn metadata() -> String {
    let versions = [UPSTREAM_VERSION, VERSION].map(|version| semver::Version::parse(version.trim_start_matches('v')));
    let series =
        |version: semver::Version| json!({"major": version.major, "minor": version.minor, "contract": CONTRACT});
    let series: Vec<_> = versions.into_iter().flatten().map(series).collect();
    yaml::write(
        &json!({"apiVersion": "clusterctl.cluster.x-k8s.io/v1alpha3", "kind": "Metadata", "releaseSeries": series}),
    )
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::home;

    #[test]
    fn a_repository_replaces_its_own_files_and_the_users_only_by_force() {
        let directory = tempfile::tempdir().unwrap();
        let daemon = home::DaemonOptions { controllers: Some(Provider::KubeadmBootstrap.into()), ..Default::default() };
        let write = |image: &str, force| {
            let options = Options { image: image.into(), daemon: daemon.clone(), ..Default::default() };
            write(&options, Layout::Local, directory.path(), force)
        };
        let (config, mine) = (directory.path().join("clusterctl.yaml"), "GITHUB_TOKEN: mine\n");
        let read = || fs::read_to_string(&config).unwrap();

        fs::write(&config, mine).unwrap();
        assert!(write("a:v1", false).unwrap_err().to_string().contains("clusterctl.yaml is in the way"));
        assert_eq!((read().as_str(), fs::read_dir(directory.path()).unwrap().count()), (mine, 1));

        write("a:v1", true).unwrap();
        write("a:v2", false).unwrap();
        assert!(yaml::read_one(&read()).unwrap()["providers"].is_array());

        fs::write(&config, read() + mine).unwrap();
        assert!(write("a:v3", false).is_err() && read().ends_with(mine));
    }
}

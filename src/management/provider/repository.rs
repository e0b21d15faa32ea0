//! A clusterctl provider repository: one Deployment for each share, under the names of the provider that it replaces.

use std::collections::BTreeMap;
use std::fs;
use std::path::{Path, PathBuf};

use serde_json::json;

use super::{Names, Options, components};
use crate::api::share::Share;
use crate::management::error::OnFile;
use crate::management::install::inventory::UPSTREAM_VERSION;
use crate::management::{Result, VERSION, daemon};
use crate::render::yaml;

const CONTRACT: &str = "v1beta2";

macro_rules! template {
    ($file:literal) => {
        ($file, include_str!(concat!("../../../templates/", $file)))
    };
}

/// All but the in-memory flavour, which a pod cannot serve.
const TEMPLATES: [(&str, &str); 4] = [
    template!("cluster-template.yaml"),
    template!("cluster-template-development.yaml"),
    template!("cluster-template-development-mp.yaml"),
    template!("clusterclass-quick-start.yaml"),
];

#[derive(Clone, Copy, Debug)]
pub(crate) enum Layout {
    /// All files side by side, as a release's assets are.
    Release,
    /// `<provider>/<version>/`, which clusterctl demands of a repository on disk, and a `clusterctl.yaml` that names them.
    Local,
}

/// Writes the repository into `directory`, over an earlier one if need be, and returns its files.
pub(crate) fn write(options: &Options, layout: Layout, directory: &Path) -> Result<Vec<PathBuf>> {
    let root = std::path::absolute(directory).on_file("find", directory)?;
    let mut written = Vec::new();
    for (file, text) in files(options, layout, &root) {
        let path = directory.join(file);
        let folder = path.parent().unwrap_or(directory);
        fs::create_dir_all(folder).on_file("create", folder)?;
        fs::write(&path, text).on_file("write", &path)?;
        written.push(path);
    }
    Ok(written)
}

/// By their paths below `root`, which is absolute.
pub(super) fn files(options: &Options, layout: Layout, root: &Path) -> BTreeMap<PathBuf, String> {
    let (mut files, mut providers) = (BTreeMap::new(), Vec::new());
    for share in options.daemon.shares().iter() {
        let provider = share.provider();
        let folder = match layout {
            Layout::Release => PathBuf::new(),
            Layout::Local => Path::new(provider.label).join(UPSTREAM_VERSION),
        };
        let file = folder.join(provider.components_file);
        providers
            .push(json!({"name": provider.name, "type": provider.type_, "url": root.join(&file).to_string_lossy()}));
        files.insert(file, components_of(share, options));
        files.insert(folder.join("metadata.yaml"), metadata());
        if share == Share::Docker {
            files.extend(TEMPLATES.map(|(name, text)| (folder.join(name), text.to_owned())));
        }
    }
    if let Layout::Local = layout {
        files.insert("clusterctl.yaml".into(), yaml::write(&json!({"providers": providers})));
    }
    files
}

/// It has no variables, so kubectl can apply it as it is.
fn components_of(share: Share, options: &Options) -> String {
    let daemon = daemon::Options { controllers: Some(share.into()), ..options.daemon.clone() };
    yaml::write_all(&components(&Options { daemon, ..options.clone() }, Names::upstream(share)))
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

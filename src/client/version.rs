//! Kubernetes versions as people write them.

use crate::api::version::Version;
use crate::docker::image::DEFAULT_KUBERNETES_VERSION;

/// For each release, the newest patch whose node image capdock can build.
const NEWEST: [&str; 4] = ["v1.31.4", "v1.32.3", "v1.33.4", DEFAULT_KUBERNETES_VERSION];

#[derive(Debug, thiserror::Error)]
#[error("expected a Kubernetes version such as {DEFAULT_KUBERNETES_VERSION}, or a release from 1.31 to 1.34")]
pub(crate) struct Unknown;

/// The full form of `v1.34.3`, `1.34.3`, `v1.34` or `1.34`.
pub(crate) fn complete(text: &str) -> Result<String, Unknown> {
    let release = format!("v{}.", text.strip_prefix('v').unwrap_or(text));
    let newest = NEWEST.into_iter().find(|full| full.strip_prefix(&release).is_some_and(|patch| !patch.contains('.')));
    newest.unwrap_or(text).parse::<Version>().map(|version| version.to_string()).map_err(|_| Unknown)
}

/// Like [`complete`], but a release stays one, such as `v1.34`: what it means depends on the cluster.
pub(crate) fn as_asked(text: &str) -> Result<String, Unknown> {
    let full = complete(text)?;
    Ok(if is_release(text) { format!("v{}", text.trim_start_matches('v')) } else { full })
}

pub(crate) fn is_release(text: &str) -> bool {
    text.matches('.').count() == 1
}

/// What a release means: the first of the versions that are `present` to be of it, or else its `newest` patch.
pub(crate) fn meeting<'a>(newest: &Version, present: impl IntoIterator<Item = Option<&'a str>>) -> Version {
    let mut present = present.into_iter().filter_map(|text| text?.parse::<Version>().ok());
    present.find(|it| it.release() == newest.release()).unwrap_or_else(|| newest.clone())
}

/// Where the kinds that ask for a Kubernetes version have it.
pub(crate) fn pointer(kind: &str) -> Option<&'static str> {
    match kind {
        "Cluster" => Some("/spec/topology/version"),
        "KubeadmControlPlane" | "Machine" => Some("/spec/version"),
        "MachineDeployment" | "MachineSet" | "MachinePool" => Some("/spec/template/spec/version"),
        _ => None,
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_release_means_its_newest_known_patch() {
        for (text, full) in [("1.33", "v1.33.4"), ("v1.33", "v1.33.4"), ("1.33.1", "v1.33.1"), ("v1.40.0", "v1.40.0")] {
            assert_eq!(complete(text).unwrap(), full);
        }
        for text in ["", "1", "1.3", "1.40", "latest", "vv1.33"] {
            assert!(complete(text).is_err(), "{text}");
        }
    }
}

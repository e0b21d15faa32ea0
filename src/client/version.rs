//! Kubernetes versions as people write them.

use crate::api::version::Version;
use crate::docker::image::{Release, known_releases, newest_published};

#[derive(Debug, thiserror::Error)]
#[error("expected a Kubernetes version such as v1.34.3, or a release from {}", known_releases())]
pub(crate) struct Unknown;

/// The full form of `v1.34.3`, `1.34.3`, `v1.34` or `1.34`. For a release, `images` knows what suits the engine.
pub(crate) fn complete(text: &str) -> Result<String, Unknown> {
    let newest = release(text).and_then(|release| newest_published(Some(release)));
    newest.or_else(|| text.parse().ok()).map(String::from).ok_or(Unknown)
}

/// The newest that is known, for where there is no engine to ask.
pub(crate) fn newest() -> String {
    newest_published(None).map(String::from).unwrap_or_default()
}

/// `None` for a full version, too.
pub(crate) fn release(text: &str) -> Option<Release> {
    is_release(text).then(|| Version::from_short(text).ok())?.map(|version| version.release())
}

/// Like [`complete`], but a release stays one, such as `v1.34`: what it means depends on the cluster.
pub(crate) fn as_asked(text: &str) -> Result<String, Unknown> {
    let full = complete(text)?;
    Ok(if is_release(text) { format!("v{}", text.trim_start_matches('v')) } else { full })
}

pub(crate) fn is_release(text: &str) -> bool {
    text.matches('.').count() == 1
}

/// Whether a full version is of the release that was `asked`.
pub(crate) fn meets(present: &str, asked: &str) -> bool {
    present.parse::<Version>().is_ok_and(|present| Some(present.release()) == release(asked))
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
        for (text, full) in [("1.33", "v1.33.12"), ("v1.36", "v1.36.4"), ("1.33.1", "v1.33.1"), ("v1.40.0", "v1.40.0")]
        {
            assert_eq!(complete(text).unwrap(), full);
        }
        for text in ["", "1", "1.3", "1.40", "latest", "vv1.33"] {
            assert!(complete(text).is_err(), "{text}");
        }
    }
}

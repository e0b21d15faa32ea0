//! Kubernetes versions as people write them.

use super::Refusal;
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

/// The version in the tag of a node image such as `kindest/node:v1.34.3@sha256:...`.
pub(crate) fn of_image(image: &str) -> Option<String> {
    let (_, tag) = image.split('@').next()?.rsplit_once(':')?;
    tag.parse::<Version>().ok().map(String::from)
}

/// The version of the nodes that are made from an image: that of its tag, or else the one that was `asked`.
pub(crate) fn for_image(image: &str, asked: Option<&str>) -> Result<String, Refusal> {
    match (of_image(image), asked) {
        (Some(tagged), Some(asked)) if tagged != asked && !meets(&tagged, asked) => {
            Err(Refusal::OtherImageVersion { image: image.into(), asked: asked.into() })
        }
        (Some(tagged), _) => Ok(tagged),
        (None, Some(asked)) if !is_release(asked) => Ok(asked.to_owned()),
        (None, _) => Err(Refusal::UnknownImageVersion(image.into())),
    }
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
    fn an_image_gives_the_version_or_needs_one() {
        let cases = [
            ("kindest/node:v1.34.3@sha256:0a", None, Some("v1.34.3")),
            ("localhost:5001/node:v1.34.3", Some("v1.34"), Some("v1.34.3")),
            ("kindest/node:v1.34.3", Some("v1.33.4"), None),
            ("node:dev", Some("v1.35.0-rc.1"), Some("v1.35.0-rc.1")),
            ("node:dev", Some("v1.34"), None),
            ("localhost:5001/node", None, None),
        ];
        for (image, asked, expected) in cases {
            assert_eq!(for_image(image, asked).ok().as_deref(), expected, "{image}");
        }
    }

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

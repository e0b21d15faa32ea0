//! The image of a node, and its version where the user has left that open.

use super::versions::{Release, Stock, newest_published};
use super::{Chosen, ImageError, ImageRole, Images, OnStep, PullError, Recipe, catalog, is_own, offline};
use crate::api::version::Version;

impl Images {
    pub(crate) async fn node(
        &self,
        version: &str,
        custom: Option<&str>,
        progress: OnStep<'_>,
    ) -> Result<Chosen, ImageError> {
        // The maker of any other image may have told its kubelet to start all the same.
        let is_plain = custom.is_none_or(|image| image.is_empty() || ImageRole::of(image) == Some(ImageRole::Node));
        let in_image = custom.and_then(|image| catalog::split(image).1).unwrap_or(version);
        let bare = Stock { cgroup_v1: self.engine.facts().cgroup_v1, ..Stock::default() };
        if is_plain && in_image.parse().is_ok_and(|version| !bare.can_run(&version)) {
            return Err(self.with_alternatives(ImageError::CgroupV1(in_image.into()), in_image, !offline()).await);
        }
        match self.choose(&Recipe::Node(version.into()), custom, progress).await {
            Err(error @ ImageError::Unobtainable { .. }) => {
                let may_pull = matches!(error, ImageError::Unobtainable { pull: PullError::Absent, .. });
                Err(self.with_alternatives(error, in_image, may_pull).await)
            }
            chosen => chosen,
        }
    }

    /// What a release means on this engine, or no version at all. It pulls nothing.
    pub(crate) async fn likely_version(&self, release: Option<Release>) -> Result<Option<Version>, ImageError> {
        Ok(self.stock(!offline()).await?.choose(release).or_else(|| newest_published(release)))
    }

    /// The same, but sure, since it gets the image: if no registry has that, it is one that is here or can be built.
    pub(crate) async fn settle_version(
        &self,
        release: Option<Release>,
        progress: OnStep<'_>,
    ) -> Result<Option<Version>, ImageError> {
        let Some(likely) = self.likely_version(release).await? else { return Ok(None) };
        let Err(error) = self.node(&likely.to_string(), None, progress).await else { return Ok(Some(likely)) };
        match self.stock(false).await?.choose(release) {
            Some(other) if matches!(error, ImageError::NoNode { .. }) && other != likely => {
                self.node(&other.to_string(), None, progress).await.map(|_| Some(other))
            }
            _ => Err(error),
        }
    }

    /// What a release means to a build. `None` if there are no packages of it.
    pub(crate) fn buildable_version(release: Option<Release>) -> Option<Version> {
        Stock::default().choose(release)
    }

    pub(super) async fn with_alternatives(&self, cause: ImageError, wanted: &str, may_pull: bool) -> ImageError {
        match self.stock(may_pull).await {
            Ok(stock) => ImageError::NoNode {
                cause: cause.into(),
                alternatives: stock.alternatives(wanted.parse().ok().as_ref()),
            },
            Err(_) => cause,
        }
    }

    async fn stock(&self, may_pull: bool) -> Result<Stock, ImageError> {
        let mut stock = Stock { may_pull, cgroup_v1: self.engine.facts().cgroup_v1, ..Stock::default() };
        for image in self.list().await?.iter().filter(|image| image.role == ImageRole::Node) {
            let version = catalog::split(&image.name).1.and_then(|tag| tag.parse().ok());
            if is_own(&image.name) { stock.own.extend(version) } else { stock.kinds.extend(version) }
        }
        Ok(stock)
    }
}

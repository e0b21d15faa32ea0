//! Choosing, pulling and building images.
//!
//! Every need is met by the first of: capdock's own image, if it is here; the upstream image, if it is here or can be
//! pulled; capdock's own, built from Debian and conda-forge packages.

mod builder;
mod catalog;
mod daemon;
mod node;
mod pull;
mod versions;

use bollard::{errors::Error as DockerError, models::ImageSummary, query_parameters::ListImagesOptions};
use serde::Serialize;

pub(crate) use self::catalog::{ApiImages, ImageRole, Program, Recipe, UPSTREAM_LOAD_BALANCER_TAG, is_own};
pub(crate) use self::daemon::{name as daemon_name, require_linux_binary};
pub(crate) use self::versions::{Release, known_releases, newest_published};
use self::{builder::BuildError, pull::PullError};
use super::engine::{Engine, is_not_found};
use super::podman::as_in_docker;
use crate::api::loaded_images::is_reference;
use crate::host::{FileLock, lock};

/// Is told, in a line, of each slow step as it begins.
pub(crate) type OnStep<'a> = &'a (dyn Fn(&str) + Send + Sync);

#[derive(Debug, thiserror::Error)]
pub(crate) enum ImageError {
    #[error("Docker could not {action}: {cause}")]
    Docker { action: String, cause: DockerError },
    #[error("could not take the lock on the image {image}: {cause}")]
    Lock { image: String, cause: std::io::Error },
    #[error(
        "the image {image} is not in Docker, and {pull}. Get it with `{}` or `docker load`",
        if is_own(image) { "capdock image build" } else { "docker pull" }
    )]
    Custom { image: String, pull: PullError },
    #[error("the image {upstream} is not in Docker, and {pull}. {own} cannot be built in its place: {build}")]
    Unobtainable { upstream: String, pull: PullError, own: String, build: BuildError },
    #[error(
        "the image {image} is not in Docker, and {pull}. Try again, or get it with `docker pull`. \
         CAPDOCK_OFFLINE=1 does without registries"
    )]
    Delayed { image: String, pull: PullError },
    #[error("{cause}\nThese versions would work: {alternatives}")]
    NoNode { cause: Box<Self>, alternatives: String },
    #[error("the kubelet of Kubernetes {0} does not start on cgroup v1, which the engine has")]
    CgroupV1(String),
    #[error("{image} cannot be built: {build}")]
    Unbuildable { image: String, build: BuildError },
    #[error(
        "the daemon's image is made of the running binary, and this one is not for Linux. Name the image of this \
         release with --image, or leave the daemon on the host"
    )]
    NoLinuxBinary,
    #[error("cannot read capdock's own binary: {0}")]
    OwnBinary(std::io::Error),
}

impl ImageError {
    /// Whether only the user can help.
    pub(crate) fn is_permanent(&self) -> bool {
        !matches!(self, Self::Docker { .. } | Self::Delayed { .. })
    }
}

/// An image that is in Docker now.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Chosen {
    pub(crate) name: String,
    /// The image that the user asked for, if it could not be had.
    pub(crate) stands_in_for: Option<String>,
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Listed {
    pub(crate) name: String,
    pub(crate) role: ImageRole,
    pub(crate) size_bytes: u64,
    pub(crate) created: jiff::Timestamp,
}

/// Whether the user has said that no container registry is to be tried.
pub(crate) fn offline() -> bool {
    std::env::var_os("CAPDOCK_OFFLINE").is_some_and(|value| !value.is_empty() && value != "0" && value != "false")
}

#[derive(Clone, Debug)]
pub(crate) struct Images {
    engine: Engine,
}

/// Whose images meet a need.
enum Source {
    Own,
    Upstream,
}

impl Images {
    pub(crate) fn new(engine: Engine) -> Self {
        Self { engine }
    }

    pub(crate) async fn load_balancer(&self, custom: Option<&str>, progress: OnStep<'_>) -> Result<Chosen, ImageError> {
        self.choose(&Recipe::LoadBalancer, custom, progress).await
    }

    pub(crate) async fn registry(&self, progress: OnStep<'_>) -> Result<Chosen, ImageError> {
        self.choose(&Recipe::Registry, None, progress).await
    }

    /// Every node image has Perl, so whoever has one needs no further image. kind leaves its own without a tag.
    pub(crate) async fn relay(&self, progress: OnStep<'_>) -> Result<String, ImageError> {
        let mut here: Vec<_> =
            self.all().await?.into_iter().flat_map(|it| [it.repo_tags, it.repo_digests]).flatten().collect();
        let role = |name: &str| ImageRole::of(&as_in_docker(name));
        here.retain(|name| matches!(role(name), Some(ImageRole::Relay | ImageRole::Node)));
        match here.into_iter().max_by_key(|name| (role(name), !name.contains('@'))) {
            Some(name) => Ok(name),
            None => Ok(self.choose(&Recipe::Relay, None, progress).await?.name),
        }
    }

    pub(crate) async fn api(&self, progress: OnStep<'_>) -> Result<ApiImages, ImageError> {
        Ok(match self.obtain(&Recipe::Api, progress).await? {
            Source::Own => ApiImages::own(),
            Source::Upstream => ApiImages::upstream(),
        })
    }

    /// Builds capdock's own image, even if there is one already, and returns its name.
    pub(crate) async fn build(&self, recipe: &Recipe, progress: OnStep<'_>) -> Result<String, ImageError> {
        let image = recipe.image();
        let _lock = lock_build(&image, progress).await?;
        match (builder::build(&self.engine, recipe, progress).await, recipe) {
            (Ok(()), _) => Ok(image),
            (Err(build @ BuildError::UnknownVersion), Recipe::Node(version)) => {
                Err(self.with_alternatives(ImageError::Unbuildable { image, build }, version, false).await)
            }
            (Err(build), _) => Err(ImageError::Unbuildable { image, build }),
        }
    }

    async fn all(&self) -> Result<Vec<ImageSummary>, ImageError> {
        let images = self.engine.docker().list_images(None::<ListImagesOptions>).await;
        images.map_err(|cause| ImageError::Docker { action: "list images".into(), cause })
    }

    /// The images in Docker that capdock would use, by role and name.
    pub(crate) async fn list(&self) -> Result<Vec<Listed>, ImageError> {
        let mut listed = Vec::new();
        for image in self.all().await? {
            let size_bytes = u64::try_from(image.size).unwrap_or_default();
            let created = jiff::Timestamp::from_second(image.created).unwrap_or_default();
            let known = |name: String| Some(Listed { role: ImageRole::of(&name)?, name, size_bytes, created });
            listed.extend(image.repo_tags.iter().map(|name| as_in_docker(name)).filter_map(known));
        }
        listed.sort_by(|a, b| (a.role, &a.name).cmp(&(b.role, &b.name)));
        Ok(listed)
    }

    async fn choose(&self, recipe: &Recipe, custom: Option<&str>, progress: OnStep<'_>) -> Result<Chosen, ImageError> {
        let Some(custom) = custom.filter(|custom| !custom.is_empty()) else {
            let name = match self.obtain(recipe, progress).await? {
                Source::Own => recipe.image(),
                Source::Upstream => recipe.upstream_images().concat(),
            };
            return Ok(Chosen { name, stands_in_for: None });
        };
        let Err(pull) = self.fetch(custom, progress).await? else {
            return Ok(Chosen { name: custom.into(), stands_in_for: None });
        };
        let Some(stand_in) = Recipe::standing_in_for(custom) else {
            return Err(ImageError::Custom { image: custom.into(), pull });
        };
        self.build_instead(&stand_in, custom, pull, progress).await?;
        Ok(Chosen { name: stand_in.image(), stands_in_for: (!is_own(custom)).then(|| custom.into()) })
    }

    async fn obtain(&self, recipe: &Recipe, progress: OnStep<'_>) -> Result<Source, ImageError> {
        if self.has(&recipe.image()).await? {
            return Ok(Source::Own);
        }
        for upstream in recipe.upstream_images() {
            if let Err(pull) = self.fetch(&upstream, progress).await? {
                self.build_instead(recipe, &upstream, pull, progress).await?;
                return Ok(Source::Own);
            }
        }
        Ok(Source::Upstream)
    }

    /// Pulls an image unless it is here. The inner error leaves room for another choice; the outer one does not.
    async fn fetch(&self, image: &str, progress: OnStep<'_>) -> Result<Result<(), PullError>, ImageError> {
        if self.has(image).await? {
            return Ok(Ok(()));
        }
        match pull::pull(&self.engine, image, progress).await {
            Err(pull @ PullError::Interrupted(_)) => Err(ImageError::Delayed { image: image.into(), pull }),
            pulled => Ok(pulled),
        }
    }

    /// Makes sure of capdock's own image. Of several callers, in any process, one builds and the others wait.
    async fn build_instead(
        &self,
        recipe: &Recipe,
        upstream: &str,
        pull: PullError,
        progress: OnStep<'_>,
    ) -> Result<(), ImageError> {
        let own = recipe.image();
        let _lock = lock_build(&own, progress).await?;
        if self.has(&own).await? {
            return Ok(());
        }
        let built = builder::build(&self.engine, recipe, progress).await;
        built.map_err(|build| ImageError::Unobtainable { upstream: upstream.into(), pull, own, build })
    }

    async fn has(&self, image: &str) -> Result<bool, ImageError> {
        Ok(self.id_of(image).await?.is_some())
    }

    /// `None` if Docker lacks the image.
    pub(crate) async fn id_of(&self, image: &str) -> Result<Option<String>, ImageError> {
        // The name becomes part of a URL, and the engine's answer to a malformed one is not "no such image".
        if !is_reference(image) {
            return Ok(None);
        }
        match self.engine.docker().inspect_image(image).await {
            Ok(found) => Ok(found.id),
            Err(error) if is_not_found(&error) => Ok(None),
            Err(DockerError::DockerResponseServerError { status_code: 400, .. }) => Ok(None),
            Err(cause) => Err(ImageError::Docker { action: format!("inspect the image {image}"), cause }),
        }
    }
}

/// The right to build one image, among all of this user's capdock processes.
async fn lock_build(image: &str, progress: OnStep<'_>) -> Result<FileLock, ImageError> {
    let waiting = || progress(&format!("Waiting for another build of {image}"));
    let taken = FileLock::take(lock::Target::File(&lock::of_user(image)), waiting).await;
    taken.map_err(|cause| ImageError::Lock { image: image.into(), cause })
}

//! Getting images before a cluster needs them, where the user can watch.

use std::collections::BTreeSet;

use kube::Client;

use super::manifest::{Manifest, Origins};
use super::resolver::Resolver;
use super::view::Backend;
use super::{Error, Result, version};
use crate::api::core::Cluster;
use crate::api::version::Version;
use crate::docker::engine::Engine;
use crate::docker::image::{ApiImages, Images, Listed, Recipe};
use crate::host::Progress;
use crate::object::{Dynamic, Object};
use crate::topology;

/// An image that a cluster's machines will ask for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(crate) enum Need {
    Node { version: String, custom: Option<String> },
    LoadBalancer,
}

impl Need {
    /// For Machines of this version, made from this infrastructure object or template.
    pub(crate) fn node(version: &str, infrastructure: &Dynamic) -> Option<Self> {
        let Backend::Docker(settings) = infrastructure.backend() else { return None };
        let custom = settings["customImage"].as_str().filter(|image| !image.is_empty()).map(str::to_owned);
        Some(Self::Node { version: version.to_owned(), custom })
    }

    pub(crate) fn custom_image(&self) -> Option<&str> {
        match self {
            Self::Node { custom, .. } => custom.as_deref(),
            Self::LoadBalancer => None,
        }
    }

    /// As far as the manifest and the class tell. The daemon gets the rest.
    pub(crate) async fn of(manifest: &Manifest, client: Option<&Client>) -> Result<BTreeSet<Self>> {
        let mut needs = Self::among(&manifest.others);
        if let Ok(cluster) = manifest.cluster.typed() {
            needs.extend(Self::of_topology(Resolver { files: &manifest.others, client }, &cluster).await?);
        }
        Ok(needs)
    }

    /// Nothing if the class is missing or does not render: those who can say more about that will.
    pub(crate) async fn of_topology(resolver: Resolver<'_>, cluster: &Cluster) -> Result<BTreeSet<Self>> {
        let blueprint = match resolver.blueprint(cluster.clone(), cluster.to_string()).await {
            Err(Error::Manifest(_) | Error::Malformed(_)) => None,
            found => found?,
        };
        // An external patch may well choose the image.
        let rendered = blueprint.and_then(|it| topology::render(&it, "").ok()).filter(|it| it.skipped.is_empty());
        let objects = rendered.into_iter().flat_map(|it| it.changes).filter_map(|change| change.after);
        Ok(Self::among(&objects.collect::<Vec<_>>()))
    }

    fn among(objects: &[Dynamic]) -> BTreeSet<Self> {
        // The pool of an in-memory cluster is simulated, though it can only name the Docker backend.
        if objects.iter().any(|object| object.kind() == "DevCluster" && object.backend() == Backend::InMemory) {
            return BTreeSet::new();
        }
        let need = |object: &Dynamic| match (object.kind(), object.backend()) {
            ("DockerCluster" | "DevCluster", Backend::Docker(settings)) => {
                settings["loadBalancer"].is_null().then_some(Self::LoadBalancer)
            }
            _ => {
                let wanted = object.infrastructure_ref()?;
                Self::node(object.version()?, objects.iter().find(|other| other.is(&wanted))?)
            }
        };
        objects.iter().filter_map(need).collect()
    }
}

pub(crate) async fn ensure(needs: &BTreeSet<Need>, progress: &dyn Progress) -> Result<()> {
    if needs.is_empty() {
        return Ok(());
    }
    let images = Images::new(Engine::connect().await?);
    let step = |doing: &str| progress.step(doing);
    for need in needs {
        let chosen = match need {
            Need::Node { version, custom } => images.node(version, custom.as_deref(), &step).await?,
            Need::LoadBalancer => images.load_balancer(None, &step).await?,
        };
        if let Some(wanted) = chosen.stands_in_for {
            progress.note(&format!("{} stands in for {wanted}, which cannot be pulled", chosen.name));
        }
    }
    Ok(())
}

/// The full version for one that was `asked` in part or not at all, as far as can be told without a pull.
pub(crate) async fn likely_version(asked: Option<&str>) -> String {
    let release = asked.map(version::release);
    let likely = async { Images::new(Engine::connect().await.ok()?).likely_version(release.flatten()).await.ok()? };
    match release {
        Some(None) => in_full(asked, None),
        _ => in_full(asked, likely.await),
    }
}

/// The same, but for sure. That may take a pull or a build.
pub(crate) async fn settle_version(asked: Option<&str>, progress: &dyn Progress) -> Result<String> {
    let release = asked.map(version::release);
    if release == Some(None) {
        return Ok(in_full(asked, None));
    }
    let images = Images::new(Engine::connect().await?);
    Ok(in_full(asked, images.settle_version(release.flatten(), &|doing| progress.step(doing)).await?))
}

fn in_full(asked: Option<&str>, chosen: Option<Version>) -> String {
    let as_written = |asked: &str| version::complete(asked).unwrap_or_else(|_| asked.to_owned());
    chosen.map(String::from).or(asked.map(as_written)).unwrap_or_else(version::newest)
}

/// Gives each object whose file names only a release the patch that suits the engine: the likely one, or with
/// `settling` the sure one.
pub(crate) async fn choose_patches<'a>(
    objects: impl IntoIterator<Item = &'a mut Dynamic>,
    origins: &Origins,
    settling: Option<&dyn Progress>,
) -> Result<()> {
    for object in objects.into_iter().filter(|object| origins.gives_only_a_release(object)) {
        if let Some(field) = version::pointer(object.kind()).and_then(|pointer| object.body.pointer_mut(pointer))
            && let Some((release, _)) = field.as_str().and_then(|full| full.rsplit_once('.'))
        {
            *field = match settling {
                Some(progress) => settle_version(Some(release), progress).await?.into(),
                None => likely_version(Some(release)).await.into(),
            };
        }
    }
    Ok(())
}

/// Each of the versions, or else the one that stands for none.
fn or_default(versions: &[String]) -> impl Iterator<Item = Option<&str>> {
    versions.iter().map(|version| Some(version.as_str())).chain(versions.is_empty().then_some(None))
}

/// Pulls or builds all that `up` needs for these Kubernetes versions, unless it is there. Returns the names.
pub(crate) async fn obtain(versions: &[String], registry: bool, progress: &dyn Progress) -> Result<Vec<String>> {
    let images = Images::new(Engine::connect().await?);
    let step = |doing: &str| progress.step(doing);
    let mut names = Vec::new();
    for asked in or_default(versions) {
        names.push(images.node(&settle_version(asked, progress).await?, None, &step).await?.name);
    }
    names.push(images.load_balancer(None, &step).await?.name);
    if registry {
        names.push(images.registry(&step).await?.name);
    }
    let ApiImages { etcd, api_server, controller_manager } = images.api(&step).await?;
    names.extend([etcd.image, api_server.image, controller_manager.image]);
    names.dedup();
    Ok(names)
}

/// Builds capdock's own images for the same, whatever is there. Returns the names.
pub(crate) async fn rebuild(versions: &[String], registry: bool, progress: &dyn Progress) -> Result<Vec<String>> {
    let images = Images::new(Engine::connect().await?);
    let mut names = Vec::new();
    let others = [Recipe::LoadBalancer, Recipe::Api].into_iter().chain(registry.then_some(Recipe::Registry));
    let node = |asked: Option<&str>| match asked.map(version::release) {
        Some(None) => Recipe::Node(in_full(asked, None)),
        release => Recipe::Node(in_full(asked, Images::buildable_version(release.flatten()))),
    };
    for recipe in or_default(versions).map(node).chain(others) {
        names.push(images.build(&recipe, &|doing| progress.step(doing)).await?);
    }
    Ok(names)
}

/// Makes sure of the image of this binary, and returns its name.
pub(crate) async fn daemon(progress: &dyn Progress) -> Result<String> {
    Ok(Images::new(Engine::connect().await?).daemon(&|doing| progress.step(doing)).await?)
}

pub(crate) async fn list() -> Result<Vec<Listed>> {
    Ok(Images::new(Engine::connect().await?).list().await?)
}

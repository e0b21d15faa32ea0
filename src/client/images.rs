//! Getting images before a cluster needs them, where the user can watch.

use std::collections::{BTreeMap, BTreeSet};

use kube::Client;

use super::manifest::{Manifest, Origins};
use super::resolver::Resolver;
use super::view::Backend;
use super::{Error, Result, version};
use crate::api::core::Cluster;
use crate::api::version::Version;
use crate::docker::engine::Engine;
use crate::docker::image::{ApiImages, Images, Listed, Recipe, Release};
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

/// How much of a Kubernetes version the user has given.
#[derive(Clone, Copy)]
enum Asked<'a> {
    Nothing,
    Release(Release, &'a str),
    Full(&'a str),
}

impl<'a> Asked<'a> {
    fn of(text: Option<&'a str>) -> Self {
        text.map_or(Self::Nothing, |text| version::release(text).map_or(Self::Full(text), |it| Self::Release(it, text)))
    }

    fn release(self) -> Option<Release> {
        if let Self::Release(release, _) = self { Some(release) } else { None }
    }

    /// A full version is what it is. Otherwise it is the one that was `chosen`, or else the newest known.
    fn in_full(self, chosen: Option<Version>) -> String {
        match (self, chosen) {
            (Self::Nothing | Self::Release(..), Some(chosen)) => chosen.into(),
            (Self::Nothing, None) => version::newest(),
            (Self::Release(_, text) | Self::Full(text), _) => {
                version::complete(text).unwrap_or_else(|_| text.to_owned())
            }
        }
    }
}

/// The full version for one that was `asked` in part or not at all, as far as can be told without a pull.
pub(crate) async fn likely_version(asked: Option<&str>) -> String {
    let asked = Asked::of(asked);
    let likely = async { Images::new(Engine::connect().await.ok()?).likely_version(asked.release()).await.ok()? };
    asked.in_full(if matches!(asked, Asked::Full(_)) { None } else { likely.await })
}

/// The same, but for sure. That may take a pull or a build.
pub(crate) async fn settle_version(asked: Option<&str>, progress: &dyn Progress) -> Result<String> {
    let asked = Asked::of(asked);
    if let Asked::Full(_) = asked {
        return Ok(asked.in_full(None));
    }
    let images = Images::new(Engine::connect().await?);
    Ok(asked.in_full(images.settle_version(asked.release(), &|doing| progress.step(doing)).await?))
}

/// Gives each object whose file names only a release the patch that suits the engine: the likely one, or with
/// `settling` the sure one. The engine is asked once for each release.
pub(crate) async fn choose_patches<'a>(
    objects: impl IntoIterator<Item = &'a mut Dynamic>,
    origins: &Origins,
    settling: Option<&dyn Progress>,
) -> Result<()> {
    let mut fields = BTreeMap::<String, Vec<_>>::new();
    for object in objects.into_iter().filter(|object| origins.gives_only_a_release(object)) {
        if let Some(field) = version::pointer(object.kind()).and_then(|pointer| object.body.pointer_mut(pointer))
            && let Some((release, _)) = field.as_str().and_then(|full| full.rsplit_once('.'))
        {
            fields.entry(release.to_owned()).or_default().push(field);
        }
    }
    for (release, fields) in fields {
        let chosen = match settling {
            Some(progress) => settle_version(Some(&release), progress).await?,
            None => likely_version(Some(&release)).await,
        };
        fields.into_iter().for_each(|field| *field = chosen.as_str().into());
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
    let node = |asked: Asked<'_>| Recipe::Node(asked.in_full(Images::buildable_version(asked.release())));
    for recipe in or_default(versions).map(Asked::of).map(node).chain(others) {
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

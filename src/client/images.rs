//! Getting images before a cluster needs them, where the user can watch.

use std::collections::BTreeSet;

use kube::Client;

use super::manifest::Manifest;
use super::resolver::Resolver;
use super::view::Backend;
use super::{Error, Result};
use crate::api::core::Cluster;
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

/// Pulls or builds all that `up` needs for these Kubernetes versions, unless it is there. Returns the names.
pub(crate) async fn obtain(versions: &[String], registry: bool, progress: &dyn Progress) -> Result<Vec<String>> {
    let images = Images::new(Engine::connect().await?);
    let step = |doing: &str| progress.step(doing);
    let mut names = Vec::new();
    for version in versions {
        names.push(images.node(version, None, &step).await?.name);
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
    for recipe in versions.iter().cloned().map(Recipe::Node).chain(others) {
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

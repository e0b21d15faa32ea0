//! Getting images before a cluster needs them, where the user can watch.

use std::collections::BTreeSet;

use super::Result;
use super::manifest::Manifest;
use super::view::{Backend, Object};
use crate::backend::docker::engine::Engine;
use crate::backend::docker::image::{ApiImages, Images, Listed, Recipe};
use crate::management::Progress;

/// An image that a cluster's machines will ask for.
#[derive(Clone, Debug, PartialEq, Eq, PartialOrd, Ord)]
pub(super) enum Need {
    Node { version: String, custom: Option<String> },
    LoadBalancer,
}

impl Need {
    /// For Machines of this version, made from this infrastructure object or template.
    pub(super) fn node(version: &str, infrastructure: &Object) -> Option<Self> {
        let Backend::Docker(settings) = infrastructure.backend() else { return None };
        let custom = settings["customImage"].as_str().filter(|image| !image.is_empty()).map(str::to_owned);
        Some(Self::Node { version: version.to_owned(), custom })
    }

    /// As far as the manifest tells. The daemon gets the rest.
    pub(super) fn of(manifest: &Manifest) -> BTreeSet<Self> {
        let node = |maker: &Object| Self::node(maker.version()?, manifest.follow(maker.infrastructure_ref())?);
        let balancer = match manifest.follow(manifest.cluster.infrastructure_ref()).map(Object::backend) {
            Some(Backend::Docker(settings)) if settings["loadBalancer"].is_null() => Some(Self::LoadBalancer),
            _ => None,
        };
        manifest.others.iter().filter_map(node).chain(balancer).collect()
    }
}

pub(super) async fn ensure(needs: &BTreeSet<Need>, progress: &dyn Progress) -> Result<()> {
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
pub(crate) async fn obtain(versions: &[String], progress: &dyn Progress) -> Result<Vec<String>> {
    let images = Images::new(Engine::connect().await?);
    let step = |doing: &str| progress.step(doing);
    let mut names = Vec::new();
    for version in versions {
        names.push(images.node(version, None, &step).await?.name);
    }
    names.push(images.load_balancer(None, &step).await?.name);
    let ApiImages { etcd, api_server, controller_manager } = images.api(&step).await?;
    names.extend([etcd.image, api_server.image, controller_manager.image]);
    names.dedup();
    Ok(names)
}

/// Builds capdock's own images for the same, whatever is there. Returns the names.
pub(crate) async fn rebuild(versions: &[String], progress: &dyn Progress) -> Result<Vec<String>> {
    let images = Images::new(Engine::connect().await?);
    let mut names = Vec::new();
    for recipe in versions.iter().cloned().map(Recipe::Node).chain([Recipe::LoadBalancer, Recipe::Api]) {
        names.push(images.build(&recipe, &|doing| progress.step(doing)).await?);
    }
    Ok(names)
}

pub(crate) async fn list() -> Result<Vec<Listed>> {
    Ok(Images::new(Engine::connect().await?).list().await?)
}

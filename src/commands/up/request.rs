//! What `up` is asked for, and the manifest that comes of it.

use kube::Client;
use serde::{Deserialize, Serialize};

use super::reshape;
use crate::api::keys::annotation::UNFINISHED;
use crate::api::record::Record;
use crate::api::version::Version;
use crate::client::images::{self, Need};
use crate::client::kind::KindConfig;
use crate::client::manifest::Manifest;
use crate::client::resolver::Resolver;
use crate::client::template::{Features, Flavor, Shape};
use crate::client::view::View;
use crate::client::{ClusterName, Observer, Result, request, upgrade, version};
use crate::host::Progress;
use crate::object::Object;

/// The shape of a cluster whose objects may not all have been written yet.
#[derive(Serialize, Deserialize)]
pub(super) struct Unfinished {
    pub(super) shape: Shape,
}

impl Record for Unfinished {
    const ANNOTATION: &str = UNFINISHED;
    const VERSION: u64 = 1;
}

pub(crate) enum Request {
    /// A cluster from a flavour, or a change to one that exists.
    Shaped { cluster: ClusterName, shape: Shape },
    /// `builtin_network` allows capdock's pod network, if the manifest brings none.
    Manifest { manifest: Box<Manifest>, builtin_network: bool, features: Features },
    /// `shape` has only the version and the features.
    Kind { cluster: ClusterName, config: Box<KindConfig>, shape: Shape },
}

impl Request {
    pub(crate) fn cluster(&self) -> ClusterName {
        match self {
            Self::Shaped { cluster, .. } | Self::Kind { cluster, .. } => cluster.clone(),
            Self::Manifest { manifest, .. } => manifest.name(),
        }
    }

    pub(super) fn is_in_memory(&self) -> bool {
        match self {
            Self::Shaped { shape, .. } | Self::Kind { shape, .. } => shape.flavor == Some(Flavor::InMemory),
            Self::Manifest { manifest, .. } => manifest.is_in_memory(),
        }
    }

    pub(super) fn features(&self) -> &Features {
        match self {
            Self::Shaped { shape, .. } | Self::Kind { shape, .. } => &shape.features,
            Self::Manifest { features, .. } => features,
        }
    }

    /// Whether it changes some fields of the `existing` cluster, where any other writes all of the objects.
    pub(super) fn reshapes(&self, existing: Option<&View>) -> bool {
        matches!(self, Self::Shaped { .. })
            && existing.is_some_and(|view| view.cluster.annotation(UNFINISHED).is_none())
    }

    /// Takes what it leaves out from the `up` that was cut short, if there was one.
    pub(super) fn resumed(mut self, existing: Option<&View>) -> Result<Self> {
        if let (Self::Shaped { cluster, shape }, Some(view)) = (&mut self, existing)
            && let Some(Unfinished { shape: earlier }) = Unfinished::of(&view.cluster.metadata)?
        {
            let flavor = Some(earlier.flavor.unwrap_or_default());
            reshape::check_flavor(cluster, shape.flavor, flavor)?;
            *shape = shape.clone().or(Shape { flavor, ..earlier });
        }
        Ok(self)
    }

    /// Gives it a full version: that of the `existing` cluster if that meets it, or else one that suits the engine.
    pub(super) async fn with_version(mut self, existing: Option<&View>, observer: &dyn Observer) -> Result<Self> {
        let is_in_memory = self.is_in_memory() || existing.is_some_and(View::is_in_memory);
        let reshapes = self.reshapes(existing);
        let (Self::Shaped { shape, .. } | Self::Kind { shape, .. }) = &mut self else { return Ok(self) };
        let (asked, present) = (shape.kubernetes_version.as_deref(), existing.and_then(View::version));
        let kept = present.filter(|present| asked.is_none_or(|asked| version::meets(present, asked)));
        // Each part of a cluster that is reshaped may keep a patch of its own.
        if reshapes && (asked.is_none() || kept.is_some()) {
            return Ok(self);
        }
        // No image is got for a step that is about to be refused.
        let next = present.and_then(|it| it.parse::<Version>().ok()).map(|it| it.next_release());
        let is_odd_step = next.is_some() && next != asked.and_then(version::release);
        shape.kubernetes_version = Some(match kept {
            Some(present) => present.to_owned(),
            None if is_in_memory || is_odd_step => images::likely_version(asked).await,
            None => images::settle_version(asked, observer).await?,
        });
        Ok(self)
    }

    /// Fails if a cluster could not be made of this request, or the `existing` one changed to it. Gets its images.
    pub(super) async fn prepare(
        &self,
        client: Option<&Client>,
        existing: Option<&View>,
        observer: &dyn Observer,
    ) -> Result<Manifest> {
        let mut manifest = self.manifest(client, existing).await?;
        manifest.check_names()?;
        let mut needs = Need::of(&manifest, client).await?;
        let is_usual = |need: &Need| matches!(need, Need::Node { custom: None, .. });
        let settling = (existing.is_none() && needs.iter().any(is_usual)).then_some(observer as &dyn Progress);
        let names_a_release = manifest.objects().any(|object| manifest.origins.gives_only_a_release(object));

        let Manifest { cluster, others, origins } = &mut manifest;
        images::choose_patches(others.iter_mut().chain([&mut *cluster]), origins, settling).await?;
        if let Some(refusal) = existing.and_then(|view| upgrade::fit(view, others.iter_mut().chain([cluster]), origins))
        {
            return Err(refusal.into());
        }
        let objects: Vec<_> = manifest.objects().cloned().collect();
        Resolver { files: &objects, client }.check_references(&objects, &manifest.origins).await?;
        // Only now is its patch known, and with that its image.
        if names_a_release {
            needs = Need::of(&manifest, client).await?;
        }
        images::ensure(&needs, observer).await?;
        Ok(manifest)
    }

    async fn manifest(&self, client: Option<&Client>, existing: Option<&View>) -> Result<Manifest> {
        let present = existing.map(|view| &view.cluster);
        match self {
            Self::Shaped { cluster, shape } => without_installed_class(shape.manifest(cluster, present)?, client).await,
            Self::Kind { cluster, config, shape } => {
                let documents = config.convert(cluster, shape, present)?.documents;
                let manifest = Manifest::of(config.file(), &documents, cluster)?;
                existing.map_or(Ok(()), |view| super::from_kind::check_change(view, &manifest))?;
                Ok(manifest)
            }
            Self::Manifest { manifest, features, .. } => {
                let mut manifest = Manifest::clone(manifest);
                let labels = &mut manifest.cluster.metadata.labels;
                features.write_to(labels.get_or_insert_default(), present);
                labels.take_if(|labels| labels.is_empty());
                Ok(manifest)
            }
        }
    }
}

/// A flavour brings its class only to a namespace that has none of that name: others may have changed and use it.
async fn without_installed_class(mut manifest: Manifest, client: Option<&Client>) -> Result<Manifest> {
    if let (Some(client), Some(class)) = (client, manifest.class())
        && request::fetch(client, class.namespace(), &class.to_reference()).await?.is_some()
    {
        manifest.take_shared();
    }
    Ok(manifest)
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::status::Step;
    use crate::client::view::fixture::settled;

    struct Silent;

    impl Progress for Silent {
        fn step(&self, _: &str) {}
        fn note(&self, _: &str) {}
    }

    impl Observer for Silent {
        fn cluster(&self, _: &ClusterName, _: Option<&str>, _: &[Step]) {}
    }

    #[tokio::test]
    async fn an_unfinished_cluster_keeps_its_version_though_its_record_has_none_or_only_the_release() {
        let mut view = settled();
        for recorded in [None, Some("v1.33".to_owned())] {
            let record = Unfinished { shape: Shape { kubernetes_version: recorded, ..Shape::default() } };
            view.cluster.set_annotation(UNFINISHED, record.to_annotation());
            let request = Request::Shaped { cluster: view.name(), shape: Shape::default() };

            let request = request.resumed(Some(&view)).unwrap().with_version(Some(&view), &Silent).await.unwrap();

            let manifest = request.manifest(None, Some(&view)).await.unwrap();
            assert_eq!(manifest.others.iter().filter_map(|it| it.version()).collect::<Vec<_>>(), ["v1.33.4"; 2]);
        }
    }
}

//! The part of `up` that links a cluster to its host.

mod mount;
mod ports;
mod proxy;
mod wishes;

use serde_json::json;

pub(crate) use self::mount::parse as parse_mount;
pub(crate) use self::wishes::Wishes;
use super::{Refusal, Request};
use crate::api::host::{HostLinks, Port};
use crate::api::keys::annotation;
use crate::api::record::Record;
use crate::backend::docker::registry::{Registries, Registry};
use crate::management::clusters::manifest::Manifest;
use crate::management::clusters::template::Flavor;
use crate::management::clusters::view::{Backend, Object, View};
use crate::management::clusters::{Result, Session, submit};
use crate::management::{Management, Progress};

/// What a cluster is about to have of its host. The host is ready for it.
#[derive(Default)]
pub(super) struct Links {
    /// `None` leaves the Cluster without the annotation.
    record: Option<HostLinks>,
    proxy_secret: Option<Object>,
    pub(super) registry: Option<Registry>,
}

/// Fails if the cluster could not have what is wished. Changes nothing, and needs no management API.
pub(super) fn plan(request: &Request, wishes: &Wishes, existing: Option<&View>) -> Result<Option<HostLinks>> {
    if !has_containers(request, existing) {
        wishes.expect_none(request.cluster())?;
        return Ok(None);
    }
    let current = existing.map(|view| HostLinks::of(&view.cluster.metadata)).transpose()?.flatten();
    let written = match request {
        Request::Manifest { manifest, .. } => HostLinks::of(&manifest.cluster.metadata)?,
        Request::Shaped { .. } => None,
    };
    // A cluster that kubectl made goes on taking its proxy from the daemon.
    if existing.is_some() && current.is_none() && written.is_none() && *wishes == Wishes::default() {
        return Ok(None);
    }
    let current = current.unwrap_or_default();
    let wanted = wishes.over(written, &current)?;
    if let Some(view) = existing {
        check_fit(view, wishes)?;
        if !view.machines.is_empty() && wanted.mounts != current.mounts {
            return Err(Refusal::OtherMounts(view.name()).into());
        }
    }
    ports::check_free(&wanted.publish, &current.publish)?;
    Ok(Some(wanted))
}

/// As far as can be told before the cluster exists.
fn has_containers(request: &Request, existing: Option<&View>) -> bool {
    match (existing.and_then(|view| view.infrastructure.as_ref()), request) {
        (Some(infrastructure), _) => matches!(infrastructure.backend(), Backend::Docker(_)),
        (None, Request::Shaped { shape, .. }) => shape.flavor != Some(Flavor::InMemory),
        (None, Request::Manifest { manifest, .. }) => {
            let infrastructure = manifest.follow(manifest.cluster.infrastructure_ref());
            !manifest.is_in_memory() && infrastructure.is_none_or(|it| it.backend() != Backend::Foreign)
        }
    }
}

/// Fails if the cluster's infrastructure passes over a wish. What a class makes is known only afterwards.
pub(super) fn check_fit(view: &View, wishes: &Wishes) -> Result<(), Refusal> {
    let publishes = wishes.publish.as_ref().is_some_and(|ports| !ports.is_empty());
    match &view.infrastructure {
        Some(site) if !matches!(site.backend(), Backend::Docker(_)) => wishes.expect_none(view.name()),
        Some(site) if publishes && site.annotation(annotation::MANAGED_BY).is_some() => {
            Err(Refusal::NoBalancer(view.name()))
        }
        _ => Ok(()),
    }
}

pub(super) async fn prepare(
    management: &Management,
    request: &Request,
    wishes: &Wishes,
    existing: Option<&View>,
    progress: &dyn Progress,
) -> Result<Links> {
    let Some(mut record) = plan(request, wishes, existing)? else { return Ok(Links::default()) };
    let Management { engine, settings, .. } = management;
    if let Some(view) = existing {
        ports::check_change(engine, view, &record.publish).await?;
    }
    let proxy_secret = match &wishes.proxy {
        Some(proxy) => proxy::secret(management, &request.cluster(), proxy, &mut record, existing, progress).await?,
        None => None,
    };
    let mut registry = None;
    if let Some(choice) = &mut record.registry {
        let registries = Registries::new(engine, &settings.id, &settings.network);
        let started = registry.insert(registries.start(choice, &|doing| progress.step(doing)).await?);
        // By its name, it stays the cluster's registry after a move to another home.
        choice.container = Some(started.container.clone());
    }
    Ok(Links { record: Some(record), proxy_secret, registry })
}

impl Links {
    pub(super) fn ports(&self) -> Vec<Port> {
        self.record.iter().flat_map(|record| record.publish.clone()).collect()
    }

    pub(super) fn add_to(&self, manifest: &mut Manifest) {
        if let Some(record) = &self.record {
            let annotations = manifest.cluster.metadata.annotations.get_or_insert_default();
            annotations.insert(HostLinks::ANNOTATION.to_owned(), record.to_annotation());
        }
        manifest.others.splice(..0, self.proxy_secret.clone());
    }

    /// For a cluster that gets no manifest.
    pub(super) async fn write(&self, session: &Session<'_>, view: &View) -> Result<()> {
        if let Some(mut secret) = self.proxy_secret.clone() {
            secret.metadata.owner_references = Some(vec![super::apply::as_owner(&view.cluster)]);
            if let Err(refusals) = submit::apply(session.client, &secret).await? {
                submit::refuse(refusals.iter().map(|refusal| format!("{secret}: {}", refusal.message)).collect())?;
            }
        }
        let text = self.record.as_ref().map(Record::to_annotation);
        if text.is_none() || view.cluster.annotation(HostLinks::ANNOTATION) == text.as_deref() {
            return Ok(());
        }
        view.cluster.merge(session.client, &json!({"metadata": {"annotations": {HostLinks::ANNOTATION: text}}})).await
    }
}

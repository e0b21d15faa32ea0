//! The part of `up` that gives a cluster its host options.

mod ca;
mod flags;
mod mount;
mod ports;
mod proxy;

use serde_json::json;

pub(crate) use self::ca::read as read_ca;
pub(crate) use self::flags::HostFlags;
pub(crate) use self::mount::parse as parse_mount;
use super::Request;
use crate::api::host::{HostOptions, Port};
use crate::api::keys::annotation;
use crate::api::record::Record;
use crate::client::manifest::Manifest;
use crate::client::request::Requests;
use crate::client::template::Flavor;
use crate::client::view::{Backend, View};
use crate::client::{Refusal, Result, Session, submit};
use crate::docker::registry::{Registries, Registry};
use crate::home::Management;
use crate::host::Progress;
use crate::object::{Dynamic, Object};

/// What a cluster is about to have of its host. The host is ready for it.
#[derive(Default)]
pub(super) struct PreparedHost {
    /// `None` leaves the Cluster without the annotation.
    record: Option<HostOptions>,
    proxy_secret: Option<Dynamic>,
    pub(super) registry: Option<Registry>,
}

/// Fails if the cluster could not have what the flags ask for. Changes nothing, and needs no management API.
pub(super) fn plan(request: &Request, flags: &HostFlags, existing: Option<&View>) -> Result<Option<HostOptions>> {
    if !has_containers(request, existing) {
        flags.expect_none(request.cluster())?;
        return Ok(None);
    }
    let current = existing.map(|view| HostOptions::of(&view.cluster.metadata)).transpose()?.flatten();
    let written = match request {
        Request::Manifest { manifest, .. } => HostOptions::of(&manifest.cluster.metadata)?,
        Request::Shaped { .. } | Request::Kind { .. } => None,
    };
    // A cluster that kubectl made goes on taking its proxy from the daemon.
    if existing.is_some() && current.is_none() && written.is_none() && *flags == HostFlags::default() {
        return Ok(None);
    }
    let current = current.unwrap_or_default();
    let wanted = flags.over(written, &current)?;
    if let Some(view) = existing {
        check_fit(view, flags)?;
        if !view.machines.is_empty() && wanted.mounts != current.mounts {
            return Err(Refusal::OtherMounts(view.name()).into());
        }
    }
    ports::check_free(&wanted.publish, &current.publish)?;
    Ok(Some(wanted))
}

/// Whether the cluster's machines are containers, as far as can be told before it exists.
fn has_containers(request: &Request, existing: Option<&View>) -> bool {
    match (existing.and_then(|view| view.infrastructure.as_ref()), request) {
        (Some(infrastructure), _) => matches!(infrastructure.backend(), Backend::Docker(_)),
        (None, Request::Shaped { shape, .. } | Request::Kind { shape, .. }) => shape.flavor != Some(Flavor::InMemory),
        (None, Request::Manifest { manifest, .. }) => {
            let infrastructure = manifest.follow(manifest.cluster.infrastructure_ref());
            !manifest.is_in_memory() && infrastructure.is_none_or(|it| it.backend() != Backend::Foreign)
        }
    }
}

/// Fails if the cluster's infrastructure passes over a flag. What a class makes is known only afterwards.
pub(super) fn check_fit(view: &View, flags: &HostFlags) -> Result<(), Refusal> {
    let publishes = flags.publish.as_ref().is_some_and(|ports| !ports.is_empty());
    match &view.infrastructure {
        Some(infra_cluster) if !matches!(infra_cluster.backend(), Backend::Docker(_)) => flags.expect_none(view.name()),
        Some(infra_cluster) if publishes && infra_cluster.annotation(annotation::MANAGED_BY).is_some() => {
            Err(Refusal::NoBalancer(view.name()))
        }
        _ => Ok(()),
    }
}

pub(super) async fn prepare(
    management: &Management,
    request: &Request,
    flags: &HostFlags,
    existing: Option<&View>,
    progress: &dyn Progress,
) -> Result<PreparedHost> {
    let Some(mut record) = plan(request, flags, existing)? else { return Ok(PreparedHost::default()) };
    let Management { engine, settings, .. } = management;
    record.node_size.check_within(engine.facts().cpus, engine.facts().memory_bytes).map_err(Refusal::HostOptions)?;
    if let Some(view) = existing {
        ports::check_change(engine, view, &record.publish).await?;
        let current = HostOptions::of(&view.cluster.metadata)?.unwrap_or_default();
        if !view.machines.is_empty() && record.node_size != current.node_size {
            progress.note("Only new nodes get this size. `capdock rollout restart` replaces the others");
        }
    }
    if let (Some(host), Some(_), false) = (&engine.facts().host, &flags.mounts, engine.facts().is_here) {
        progress.note(&format!("The nodes mount those paths of {host}, where the engine runs, and not this machine's"));
    }
    let proxy_secret = match &flags.proxy {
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
    Ok(PreparedHost { record: Some(record), proxy_secret, registry })
}

impl PreparedHost {
    pub(super) fn ports(&self) -> Vec<Port> {
        self.record.iter().flat_map(|record| record.publish.clone()).collect()
    }

    pub(super) fn add_to(&self, manifest: &mut Manifest) {
        if let Some(record) = &self.record {
            let annotations = manifest.cluster.metadata.annotations.get_or_insert_default();
            annotations.insert(HostOptions::ANNOTATION.to_owned(), record.to_annotation());
        }
        manifest.others.splice(..0, self.proxy_secret.clone());
    }

    /// For a cluster that gets no manifest.
    pub(super) async fn write(&self, session: &Session<'_>, view: &View) -> Result<()> {
        if let Some(mut secret) = self.proxy_secret.clone() {
            secret.metadata.owner_references = Some(vec![view.cluster.as_owner()]);
            if let Err(refusals) = submit::apply(session.client, &secret).await? {
                submit::refuse(refusals.iter().map(|refusal| format!("{secret}: {}", refusal.message)).collect())?;
            }
        }
        let text = self.record.as_ref().map(Record::to_annotation);
        if text.is_none() || view.cluster.annotation(HostOptions::ANNOTATION) == text.as_deref() {
            return Ok(());
        }
        view.cluster.merge(session.client, &json!({"metadata": {"annotations": {HostOptions::ANNOTATION: text}}})).await
    }
}

//! Whose a graph's machines are. The objects are only their description.

use kube::Client;

use super::{Error, Graph, Result};
use crate::api::core::Machine;
use crate::api::identity::ClusterRef;
use crate::backend::memory::Memory;
use crate::client::view::Backend;
use crate::docker::engine::Engine;
use crate::docker::handover::{self, NOBODY};
use crate::home::{Entry, Home};
use crate::install;
use crate::object::{Dynamic, Object};

/// The ID under which an API's daemon claims containers. If it has published none, the first to serve a cluster gets it.
pub(crate) async fn owner(client: &Client) -> Result<String> {
    Ok(install::owner(client).await?.map_or_else(|| NOBODY.to_owned(), |owner| owner.id))
}

impl Graph {
    /// Fails if a daemon elsewhere could not serve the machines. `home` is that daemon's, where it is known.
    pub(crate) fn check_portable(&self, heir: &str, home: Option<&Home>) -> Result<()> {
        for (cluster, infrastructure) in self.infrastructures() {
            let name = cluster.name();
            let has_machines = self.objects().any(|it| it.is_a::<Machine>() && it.cluster_name() == Some(name));
            let is_at_home = |home: &Home| Memory::holds(home.entry(Entry::Memory), cluster.namespace(), name);
            match (infrastructure.backend(), infrastructure.cluster_id(&cluster.metadata)) {
                (Backend::InMemory, _) if !home.is_some_and(is_at_home) => {
                    return Err(Error::InMemory(name.into()).into());
                }
                (Backend::Docker(_), None) if has_machines && heir != NOBODY => {
                    return Err(Error::ForeignContainers(name.into()).into());
                }
                _ => {}
            }
        }
        Ok(())
    }

    /// Each cluster that runs on Docker, with who owns its containers if there are any.
    pub(crate) async fn holders(&self) -> Result<Vec<(ClusterRef, Option<String>)>> {
        let mut holders = Vec::new();
        if let Some((engine, clusters)) = self.on_docker().await? {
            for cluster in clusters {
                let holder = handover::holder(&engine, &cluster).await?;
                holders.push((cluster, holder));
            }
        }
        Ok(holders)
    }

    /// Fails unless the containers are here, and belong to nobody or to one of `entitled`.
    pub(crate) async fn check_claims(&self, entitled: &[&str], hint: &'static str) -> Result<()> {
        for (ClusterRef { name, .. }, holder) in self.holders().await? {
            let holder = holder.ok_or_else(|| Error::NoContainers(name.clone()))?;
            if holder != NOBODY && !entitled.contains(&holder.as_str()) {
                return Err(Error::Claimed { cluster: name, holder, hint }.into());
            }
        }
        Ok(())
    }

    pub(crate) async fn hand_over(&self, heir: &str) -> Result<()> {
        if let Some((engine, clusters)) = self.on_docker().await? {
            for cluster in clusters {
                handover::hand_over(&engine, &cluster, heir).await?;
            }
        }
        Ok(())
    }

    /// `None` if no cluster runs on Docker, which then need not be there.
    async fn on_docker(&self) -> Result<Option<(Engine, Vec<ClusterRef>)>> {
        let reference = |(cluster, infrastructure): (&Dynamic, &Dynamic)| {
            let id = infrastructure.cluster_id(&cluster.metadata)?;
            let reference = ClusterRef { namespace: cluster.namespace().into(), name: cluster.name().into(), id };
            matches!(infrastructure.backend(), Backend::Docker(_)).then_some(reference)
        };
        let clusters: Vec<_> = self.infrastructures().filter_map(reference).collect();
        Ok(if clusters.is_empty() { None } else { Some((Engine::connect().await?, clusters)) })
    }

    /// Each Cluster with its infra cluster.
    fn infrastructures(&self) -> impl Iterator<Item = (&Dynamic, &Dynamic)> {
        self.clusters().filter_map(|cluster| {
            let reference = cluster.infrastructure_ref()?;
            Some((cluster, self.objects().find(|it| it.namespace() == cluster.namespace() && it.is(&reference))?))
        })
    }
}

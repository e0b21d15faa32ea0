//! Giving a cluster's containers to another owner.
//!
//! A volume's labels cannot change, so the claim is replaced. A stand-in with the new owner is made first, and counts
//! whenever the claim itself is missing. So the cluster has one owner at every instant, the old one or the new.

use super::containers::Containers;
use super::engine::Engine;
use super::error::Result;
use super::ownership::{self, claim_name, create_claim, find_claim, stand_in_name};
use crate::api::identity::ClusterRef;
use crate::docker::label;

/// The owner of a cluster that has left one daemon, and that the next to serve it may take. Nobody removes it meanwhile.
pub(crate) const NOBODY: &str = "";

/// Who owns the cluster. `None` if this engine has nothing of it.
pub(crate) async fn holder(engine: &Engine, cluster: &ClusterRef) -> Result<Option<String>> {
    holder_in(&Containers::new(engine), cluster).await
}

pub(crate) async fn holder_in(containers: &Containers, cluster: &ClusterRef) -> Result<Option<String>> {
    let holder = match find_claim(containers, cluster.id.as_str()).await? {
        Some(mut claim) => claim.labels.remove(label::CLAIMED_BY),
        None => {
            let members = ownership::members(containers, cluster).await?;
            members.into_iter().find_map(|mut container| container.labels.remove(label::CREATED_BY))
        }
    };
    Ok(holder)
}

/// Makes `heir` the owner, whoever it was. Can be repeated after an interruption.
pub(crate) async fn hand_over(engine: &Engine, cluster: &ClusterRef, heir: &str) -> Result<()> {
    replace_claim(&Containers::new(engine), cluster, heir).await
}

pub(crate) async fn replace_claim(containers: &Containers, cluster: &ClusterRef, heir: &str) -> Result<()> {
    let (name, stand_in) = (claim_name(cluster.id.as_str()), stand_in_name(cluster.id.as_str()));
    if let Some(interrupted) = containers.volume(&stand_in).await? {
        // If the claim is still there, this leaves it as it is.
        let owner = interrupted.labels.get(label::CLAIMED_BY).map_or(NOBODY, String::as_str);
        create_claim(containers, &name, owner, cluster).await?;
        containers.remove_volume(&interrupted.name).await?;
    }

    let old = containers.volume(&name).await?;
    if old.as_ref().is_some_and(|claim| ownership::grants(claim, heir, cluster)) {
        return Ok(());
    }
    let stand_in = create_claim(containers, &stand_in, heir, cluster).await?;
    if let Some(old) = old {
        containers.remove_volume(&old.name).await?;
    }
    create_claim(containers, &name, heir, cluster).await?;
    containers.remove_volume(&stand_in.name).await
}

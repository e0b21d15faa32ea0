//! The config of a MachinePool. Hosts join with its data at any time, so that follows the spec and its token rotates.

use std::time::Duration;

use jiff::{SignedDuration, Timestamp};
use k8s_openapi::api::core::v1::Secret;

use super::obstacle::{Halt, Obstacle};
use super::recipe::Ingredients;
use super::{Configs, displace, join_token, joining_host, report_data, write};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::core::{Cluster, Machine, MachinePool};
use crate::api::init_record;
use crate::contract;
use crate::controllers::kubeadm::certificates::{self, Purpose};
use crate::controllers::kubeadm::documents::KubeadmApi;
use crate::object::Object;
use crate::pki::Sensitive;
use crate::runtime::{Error, Pass, Result};
use crate::workload::Workload;
use crate::workload::tokens::{Standing, Token};

/// The cluster's Secrets are not watched. Scaling the pool brings a check at once.
const CHECK_EVERY: Duration = Duration::from_secs(60);

impl Configs {
    pub(super) async fn serve_pool(
        &self,
        config: &mut KubeadmConfig,
        pool: &MachinePool,
        pass: &Pass,
    ) -> Result<(), Halt> {
        let cluster = contract::cluster(pass, &pool.spec.cluster_name).await?.ok_or(Obstacle::NoInfrastructure)?;
        if config.is_deleting() || pool.is_deleting() || cluster.is_deleting() {
            return Ok(());
        }
        let name = config.name().to_owned();
        let stored = pass.get::<Secret>(&name).await?;
        let is_named = pool.spec.template.spec.bootstrap.data_secret_name.as_ref() == Some(&name);
        if let Some(other) = stored.as_ref().filter(|secret| !is_named && !secret.is_controlled_by(config)) {
            return Err(displace(pass, other).await);
        }
        if stored.is_none() && !init_record::is_up(&cluster) {
            return Err(Obstacle::NotUp.into());
        }

        let data = self.pool_data(config, pool, &cluster, stored.is_some(), pass).await?;
        let format = config.spec.format.unwrap_or_default().to_string();
        let mut wanted = contract::secrets::new(cluster.name(), &name, [("value", data.expose()), ("format", &format)]);
        match stored {
            Some(mut secret) => {
                certificates::adopt(pass, &mut secret, config.as_controller()).await?;
                pass.edit(&mut secret, |secret| secret.data = wanted.data).await?;
            }
            None => {
                wanted.set_owner(config.as_controller());
                pass.create(wanted).await?;
            }
        }
        report_data(config, name);
        Ok(())
    }

    async fn pool_data(
        &self,
        config: &mut KubeadmConfig,
        pool: &MachinePool,
        cluster: &Cluster,
        has_data: bool,
        pass: &Pass,
    ) -> Result<Sensitive, Halt> {
        let version = pool.spec.template.spec.version.as_deref().ok_or(Obstacle::NoPoolVersion)?;
        let api = KubeadmApi::for_version(version)?;
        if config.spec.join_configuration.control_plane.is_some() {
            return Err(Obstacle::PoolJoinsControlPlane.into());
        }
        let ca = certificates::pair(pass, cluster.name(), Purpose::Cluster).await??;
        let host = joining_host(pass, cluster, &config.spec, &ca.public).await?;

        let discovery = &config.spec.join_configuration.discovery;
        if discovery.file.is_none() {
            let is_new = !has_data || discovery.bootstrap_token.token.is_none();
            let token = join_token(&mut config.spec, cluster, &ca.public)?;
            match self.workloads.connect(pass, cluster).await? {
                Ok(workload) => tend_token(config, &token, is_new, pool, self.token_lifetime, &workload, pass).await?,
                // The data stays good through an outage, whose end wakes the pass.
                Err(_) if !is_new => {}
                Err(why) => return Err(why.into()),
            }
        }
        Ok(write(Ingredients { spec: &config.spec, host, api }.join(None))?)
    }
}

#[derive(Debug, PartialEq)]
enum Care {
    Register,
    Extend,
    Replace,
}

/// A host that has just read the data still has half the lifetime to join.
fn is_due(standing: Standing, now: Timestamp, lifetime: SignedDuration) -> bool {
    match standing {
        Standing::Absent => true,
        Standing::Expires(at) => at.duration_since(now) < lifetime / 2,
        Standing::Unmanaged => false,
    }
}

/// For a token that is due. One that a host may hold and has yet to use is kept alive instead of replaced.
fn care(standing: Standing, is_awaited: bool) -> Care {
    match (standing, is_awaited) {
        (_, false) => Care::Replace,
        (Standing::Absent, true) => Care::Register,
        (Standing::Expires(_) | Standing::Unmanaged, true) => Care::Extend,
    }
}

async fn tend_token(
    config: &mut KubeadmConfig,
    token: &Token,
    is_new: bool,
    pool: &MachinePool,
    lifetime: SignedDuration,
    workload: &Workload,
    pass: &Pass,
) -> Result<()> {
    const ACTION: &str = "renew the join token";
    let (client, expiry, failed) = (workload.client(), pass.now() + lifetime, |cause| Error::api(ACTION, cause));
    pass.wake_after(CHECK_EVERY.min(lifetime.unsigned_abs() / 4));
    let standing = pass.outside(ACTION, token.standing(&client)).await?.map_err(failed)?;
    if !is_due(standing, pass.now(), lifetime) {
        return Ok(());
    }

    let care = care(standing, is_new || is_joining(pool, pass).await?);
    let token = if care == Care::Replace { Token::generate(&mut rand::rng()) } else { token.clone() };
    // The token is on record before it is used, so that no crash can leave one that nobody renews.
    config.spec.join_configuration.discovery.bootstrap_token.token = Some(Sensitive::new(token.expose()));
    pass.save(config).await?;
    match care {
        Care::Extend => pass.outside(ACTION, token.extend(&client, expiry)).await?.map_err(failed),
        Care::Register | Care::Replace => pass.outside(ACTION, token.register(&client, expiry)).await?.map_err(failed),
    }
}

async fn is_joining(pool: &MachinePool, pass: &Pass) -> Result<bool> {
    let machines = pass.ignoring_status().members::<Machine>(&pool.spec.cluster_name).await?;
    let desired = usize::try_from(pool.spec.replicas.unwrap_or(1)).unwrap_or(0);
    Ok(pool.status.node_refs.len() < desired
        || machines.iter().any(|machine| machine.is_controlled_by(pool) && machine.node_name().is_none()))
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_token_is_replaced_at_half_its_life_unless_a_host_still_needs_it() {
        let now = Timestamp::UNIX_EPOCH;
        let left = |minutes| Standing::Expires(now + SignedDuration::from_mins(minutes));
        let cases = [
            (left(8), false, None),
            (left(7), false, Some(Care::Replace)),
            (left(7), true, Some(Care::Extend)),
            (left(-60), true, Some(Care::Extend)),
            (Standing::Absent, false, Some(Care::Replace)),
            (Standing::Absent, true, Some(Care::Register)),
            (Standing::Unmanaged, false, None),
        ];
        for (standing, is_awaited, want) in cases {
            assert_eq!(
                is_due(standing, now, SignedDuration::from_mins(15)).then(|| care(standing, is_awaited)),
                want,
                "{standing:?}"
            );
        }
    }
}

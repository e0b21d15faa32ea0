//! DockerMachinePool and DevMachinePool.
//!
//! A pool only creates and deletes infra machines. The MachinePool controller gives each a Machine, and from then on
//! it is made, bootstrapped, drained and removed like any other.

mod kinds;
pub(super) mod member;
mod observe;
pub(super) mod order;
mod plan;
mod status;
mod template;

use std::marker::PhantomData;

pub(super) use self::kinds::InfraPool;
use self::member::PoolMachine;
use self::observe::Observed;
use self::plan::Plan;
use self::template::PoolTemplate;
pub(crate) use self::template::rollout_reasons;
use crate::api::condition::{Condition, name_some, types};
use crate::api::core::{MachineNamingSpec, MachinePool};
use crate::api::keys::{finalizer, label};
use crate::api::naming::{self, MAX_LABEL_LENGTH, Owner};
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};

pub(super) struct Pools<K>(pub(super) PhantomData<K>);

impl<K: InfraPool> Controller for Pools<K> {
    type Object = K;
    const NAME: &'static str = K::CONTROLLER;
    const FINALIZER: Option<&'static str> = Some(finalizer::INFRA_MACHINE_POOL);

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        if object.is_deleting() {
            return wind_down(object, pass).await;
        }
        let mut seen = match Observed::of(object, pass).await? {
            Ok(seen) => seen,
            Err(wait) => {
                status::wait(object, &wait);
                return Ok(Outcome::Idle);
            }
        };
        status::report(object, &seen);
        adopt(object, &mut seen, pass).await?;

        if seen.plan(object) != Plan::default()
            && let Some(fresh) = confirm(object, &seen, pass).await?
        {
            apply(object, &fresh, pass).await?;
        }
        Ok(Outcome::Idle)
    }
}

/// Takes over the members that have lost their owner, or that the MachinePool's earlier infrastructure pool made.
/// The references of the others are kept up to date.
async fn adopt<K: InfraPool>(object: &K, seen: &mut Observed<K>, pass: &Pass) -> Result<()> {
    let ours = object.as_owner();
    for PoolMachine { host, .. } in &mut seen.members {
        pass.edit(host, |host| {
            host.retain_owners(|owner| owner.kind != ours.kind || owner.uid == ours.uid);
            host.set_owner(ours.clone());
        })
        .await?;
    }
    Ok(())
}

/// What the API server has now: the cache may lack a member whose creation went unanswered, or show one as serving
/// that is on its way out. `None` if nothing may be made, or if the pass has missed a change, which will wake it.
async fn confirm<K: InfraPool>(object: &K, seen: &Observed<K>, pass: &Pass) -> Result<Option<Observed<K>>> {
    if !contract::may_grow(pass, object, &seen.pool.spec.cluster_name).await? {
        return Ok(None);
    }
    Ok(Observed::of(object, &pass.live()).await?.ok())
}

async fn apply<K: InfraPool>(object: &K, seen: &Observed<K>, pass: &Pass) -> Result<()> {
    let plan = seen.plan(object);
    for member in &seen.members {
        if let Some(why) = plan.remove.get(member.host.name()) {
            member.remove(pass).await?;
            pass.note("SuccessfulDelete", format!("Deleted machine {}: {why}", member.host.name()));
        }
    }
    let template = PoolTemplate::of(&seen.pool, object);
    for (made, domain) in plan.create.iter().take(contract::batch_size(seen.members.len())).enumerate() {
        let size = pass.ignoring_status().get::<MachinePool>(seen.pool.name()).await?.map(|pool| pool.spec.replicas);
        if size != Some(seen.pool.spec.replicas)
            || !contract::may_extend_batch(pass, object, &seen.pool.spec.cluster_name, made).await?
        {
            break;
        }
        let mut host = template.new_machine(object, domain.as_deref(), seen.backend);
        host.metadata_mut().name = Some(new_name(&seen.pool)?);
        host.metadata_mut().finalizers = Some(vec![finalizer::INFRA_MACHINE.to_owned()]);
        host.set_label(label::CLUSTER_NAME, &seen.pool.spec.cluster_name);
        host.set_label(label::POOL_NAME, label::value_for(seen.pool.name()));
        host.set_owner(object.as_owner());
        let host = pass.create(host).await?;
        pass.note("SuccessfulCreate", format!("Created machine {}", host.name()));
    }
    Ok(())
}

/// A container is called `<cluster>-<name>`, or just `<name>` if that begins with the Cluster's, which may be too
/// long to leave room for more.
fn new_name(pool: &MachinePool) -> Result<String> {
    let (cluster, random) = (&pool.spec.cluster_name, naming::random_suffix());
    let usual = format!("worker-{random}");
    if cluster.len() + usual.len() < MAX_LABEL_LENGTH {
        return Ok(usual);
    }
    naming::machine_name(&MachineNamingSpec::default(), Owner::MachineSet(cluster), cluster, &random)
        .map_err(Error::other)
}

/// Needs neither the MachinePool nor the Cluster.
async fn wind_down<K: InfraPool>(object: &mut K, pass: &Pass) -> Result<Outcome> {
    let mut left = member::owned_by(object, pass).await?;
    if left.is_empty() {
        left = member::owned_by(object, &pass.live()).await?;
    }
    if !contract::is_orphaning(object) {
        for member in &left {
            member.remove(pass).await?;
        }
    }
    let names = name_some("machine", left.iter().map(|member| member.host.name()));
    let awaited = format!("Waiting for {names} to be deleted");
    object.report().conditions.extend([
        Condition::no(types::READY, types::DELETING).because("The pool is being deleted"),
        Condition::flag(types::DELETING, true).because(if left.is_empty() { String::new() } else { awaited }),
    ]);
    Ok(if left.is_empty() { Outcome::Released } else { Outcome::Idle })
}

#[cfg(test)]
mod tests {
    use super::*;

    #[test]
    fn a_containers_name_fits_a_host_name_for_any_cluster_that_admission_accepts() {
        for length in 1..=naming::MAX_DOCKER_CLUSTER_NAME_LENGTH {
            let (cluster, mut pool) = ("c".repeat(length), MachinePool::default());
            pool.spec.cluster_name.clone_from(&cluster);
            let name = new_name(&pool).unwrap();
            let container = if name.starts_with(&cluster) { name } else { format!("{cluster}-{name}") };
            assert!(container.len() <= MAX_LABEL_LENGTH, "{container}");
        }
    }
}

//! Removing a cluster's load balancer, once its last machine has gone.

use kube::api::ObjectMeta;

use super::plan::LOAD_BALANCER_AVAILABLE;
use super::{report, serve};
use crate::api::condition::{Condition, name_some, types};
use crate::api::core::{Cluster, Machine};
use crate::api::identity::ClusterId;
use crate::contract;
use crate::controllers::infrastructure::kinds::InfraCluster;
use crate::controllers::infrastructure::members::{self, AnyInfraCluster, AnyInfraMachine};
use crate::controllers::infrastructure::{Context, ask};
use crate::docker::Removal;
use crate::object::Object;
use crate::runtime::{Outcome, Pass, Reader, Result};

pub(super) async fn delete(context: &Context, object: &mut impl InfraCluster, pass: &Pass) -> Result<Outcome> {
    let Some(name) = &contract::cluster_name(object.metadata()).map(str::to_owned) else {
        return Ok(Outcome::Released);
    };
    let cluster = pass.ignoring_status().get::<Cluster>(name).await?;
    // An object that was restored has no status, and one that has outlived its Cluster has nothing else.
    let own = object.to_reference();
    let records = cluster.as_ref().filter(|it| it.spec.infrastructure_ref.as_ref() == Some(&own)).map(Object::metadata);
    let recorded = ClusterId::of(records.unwrap_or(&ObjectMeta::default()), Some(object.metadata()));
    let Some(infra_cluster) =
        AnyInfraCluster::of(object).or_else(|| Some(AnyInfraCluster::new(object, name, recorded?)))
    else {
        return Ok(Outcome::Released);
    };

    let mut awaited = Awaited::read(pass, name).await?;
    if awaited.is_empty() {
        awaited = Awaited::read(&pass.live(), name).await?;
    }
    if !awaited.is_empty() {
        let lives_on = cluster.as_ref().filter(|cluster| !cluster.is_deleting()).map(Object::name);
        object.status_mut().conditions.set(awaited.explain(lives_on));
        if let Some(cluster) = cluster {
            serve(context, object, pass, &cluster, &infra_cluster).await?;
        }
        return Ok(Outcome::Idle);
    }

    object
        .status_mut()
        .conditions
        .set(Condition::yes(types::DELETING, "Deleting").because("Removing the load balancer"));
    report(object, Condition::no(LOAD_BALANCER_AVAILABLE, "Deleting"));
    let backend = context.backends.get(infra_cluster.backend);
    let removal = ask(pass, "remove the load balancer", backend.remove_cluster(pass, &infra_cluster.cluster)).await?;
    Ok(if removal == Removal::Gone { Outcome::Released } else { Outcome::Idle })
}

/// What must be gone before the load balancer may go.
struct Awaited {
    machines: Vec<Machine>,
    infra_machines: Vec<AnyInfraMachine>,
}

impl Awaited {
    async fn read(reader: &Reader, cluster_name: &str) -> Result<Self> {
        let reader = reader.ignoring_status();
        Ok(Self {
            machines: reader.members(cluster_name).await?,
            infra_machines: members::infra_machines(&reader, cluster_name).await?,
        })
    }

    fn is_empty(&self) -> bool {
        self.machines.is_empty() && self.infra_machines.is_empty()
    }

    fn explain(&self, live_cluster: Option<&str>) -> Condition {
        let who = match self.infra_machines.first() {
            Some(first) if self.machines.is_empty() => {
                name_some(&first.kind, self.infra_machines.iter().map(|it| &it.name))
            }
            _ => name_some("Machine", self.machines.iter().map(Object::name)),
        };
        let mut message = format!("Waiting for {who} to be deleted");
        if let Some(cluster) = live_cluster {
            message += &format!(
                ". Cluster {cluster} is not being deleted, so the load balancer keeps serving. To finish, delete the Cluster"
            );
        }
        Condition::yes(types::DELETING, "WaitingForMachinesDeletion").because(message)
    }
}

//! Keeps the init record: the lock that lets one Machine run `kubeadm init`, and the verdict on its attempt.
//!
//! A KubeadmConfig takes the lock with [`claim`]. The controller here gives the verdict. It is keyed by the Cluster,
//! so it works with or without a control-plane object, and after the holder has vanished.

mod observe;
mod plan;

use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use serde_json::json;

use self::observe::observe;
pub(super) use self::plan::Held;
use self::plan::{Bid, Fate, Step};
use crate::api::bootstrap::{JoinConfiguration, KubeadmConfigSpec};
use crate::api::core::{Cluster, ContractVersionedObjectReference, Machine};
use crate::api::init_record::{Attempt, InfraMachine, InitRecord};
use crate::api::keys::{annotation, label};
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::workload::Workloads;

/// Nothing announces that a new API server has begun to answer.
const ASK_EVERY: Duration = Duration::from_millis(250);
const ANSWER_WITHIN: Duration = Duration::from_secs(2);
/// The last question decides whether a cluster is thrown away, so it gets time to be answered.
const LAST_ANSWER_WITHIN: Duration = Duration::from_secs(10);

/// The ConfigMap, by namespace and name, that `kubeadm init` uploads once the control plane runs.
const FIRST_SIGN: (&str, &str) = ("kube-system", "kubeadm-config");
/// The one that it uploads a moment later. A node that tries to join before that loses five seconds.
const OPEN_TO_JOIN: (&str, &str) = ("kube-public", "cluster-info");

pub(super) struct InitRecords {
    pub(super) workloads: Workloads,
}

impl Controller for InitRecords {
    type Object = Cluster;
    const NAME: &'static str = "kubeadminit";
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, cluster: &mut Cluster, pass: &Pass) -> Result<Outcome> {
        let is_final = matches!(InitRecord::of(&cluster.metadata), Ok(Some(InitRecord::Up)));
        if is_final || cluster.is_deleting() {
            return Ok(Outcome::Idle);
        }
        let mut step = plan::next(&observe(pass, cluster).await?);
        if matches!(step, Step::Conclude(..)) {
            // The cache may have missed a success.
            step = plan::next(&observe(&pass.live(), cluster).await?);
        }
        apply(pass, &self.workloads, cluster, step).await?;
        Ok(Outcome::Idle)
    }
}

async fn apply(pass: &Pass, workloads: &Workloads, cluster: &mut Cluster, step: Step) -> Result<()> {
    let record = match step {
        Step::Keep => return Ok(()),
        Step::Record(record) => record,
        Step::Watch if serves(pass, workloads, cluster, OPEN_TO_JOIN, ANSWER_WITHIN).await? => InitRecord::Up,
        Step::Watch => {
            pass.wake_after(ASK_EVERY);
            return Ok(());
        }
        Step::Conclude(..) if serves(pass, workloads, cluster, FIRST_SIGN, LAST_ANSWER_WITHIN).await? => InitRecord::Up,
        Step::Conclude(attempt, why) => attempt.abandon(&why, pass.now()),
    };
    pass.edit(cluster, |cluster| record.write_to(&mut cluster.metadata)).await?;
    if let InitRecord::Abandoned { attempt, error, .. } = record {
        let message = format!("Attempt {} to initialise the control plane is abandoned: {error}", attempt.number);
        pass.note_on(cluster, "InitAbandoned", message);
    }
    Ok(())
}

async fn serves(
    pass: &Pass,
    workloads: &Workloads,
    cluster: &Cluster,
    (namespace, name): (&str, &str),
    limit: Duration,
) -> Result<bool> {
    let client = match workloads.dial(pass, cluster).await {
        Ok(client) => client,
        // Without a usable kubeconfig, nobody has used the cluster. Any other error says nothing about it.
        Err(Error::Other(_)) => return Ok(false),
        Err(error) => return Err(error),
    };
    let config_maps = Api::<ConfigMap>::namespaced(client, namespace);
    let answer = pass.outside_within(limit, "read a ConfigMap", config_maps.get(name)).await;
    Ok(matches!(answer, Ok(Ok(_))))
}

/// Gives up on `machine` as the first one, and tells whether it may be deleted as such.
/// It may not if the control plane turns out to be up.
pub(super) async fn abandon(
    pass: &Pass,
    workloads: &Workloads,
    cluster: &Cluster,
    machine: &Machine,
    why: &str,
) -> Result<bool> {
    let live = pass.live();
    let Some(mut cluster) = live.get::<Cluster>(cluster.name()).await? else { return Ok(false) };
    let mut seen = observe(&live, &cluster).await?;
    for candidate in &mut seen.machines {
        if candidate.uid == machine.uid() && candidate.fate == Fate::Open {
            candidate.fate = Fate::Doomed(why.to_owned());
        }
    }
    apply(pass, workloads, &mut cluster, plan::next(&seen)).await?;
    Ok(match InitRecord::of(&cluster.metadata).map_err(Error::other)? {
        Some(InitRecord::Up) => false,
        Some(InitRecord::Initialising(attempt)) => attempt.machine_uid != machine.uid(),
        Some(InitRecord::Abandoned { .. }) | None => true,
    })
}

/// The right to take the lock, or the knowledge of holding it. Init data may be published once it is confirmed.
#[must_use]
pub(super) struct Claim(Option<Attempt>);

impl Claim {
    /// Fails with a conflict if the Cluster has changed since the claim was judged.
    pub(super) async fn confirm(self, pass: &Pass, cluster: &Cluster) -> Result<()> {
        let Some(record) = self.0.map(InitRecord::Initialising) else { return Ok(()) };
        pass.edit(&mut cluster.clone(), |cluster| record.write_to(&mut cluster.metadata)).await
    }
}

/// Asks whether `machine` may run `kubeadm init` with `spec`.
pub(super) async fn claim(
    pass: &Pass,
    cluster: &Cluster,
    machine: &Machine,
    spec: &KubeadmConfigSpec,
) -> Result<Result<Claim, Held>> {
    let seen = observe(pass, cluster).await?;
    let infrastructure = contract::find(pass, &machine.spec.infrastructure_ref).await?;
    let template = infrastructure.as_ref().and_then(|it| it.object.annotation(annotation::CLONED_FROM_NAME));
    let hash = spec_hash(machine.spec.version.as_deref().unwrap_or_default(), spec, template.unwrap_or_default());
    Ok(match plan::bid(&seen, machine.uid(), &hash) {
        Bid::Holds => Ok(Claim(None)),
        Bid::Wait(held) => Err(held),
        Bid::Take { predecessor: Some(old), .. } if still_exists(pass, &old).await? => Err(Held::ByInfrastructure(old)),
        Bid::Take { attempt, .. } => Ok(Claim(Some(attempt))),
    })
}

/// An infra machine goes only after its container, so once the API server says that it is gone, so is its kubeadm.
async fn still_exists(pass: &Pass, old: &InfraMachine) -> Result<bool> {
    let InfraMachine { api_group, kind, name, uid } = old.clone();
    let reference = ContractVersionedObjectReference { api_group, kind, name };
    let found = contract::find_for_deletion(&pass.live(), &reference).await?;
    Ok(found.is_some_and(|found| found.object.uid() == uid))
}

/// Stands for all that a user could correct after a failed attempt.
pub(super) fn spec_hash(version: &str, spec: &KubeadmConfigSpec, infrastructure_template: &str) -> String {
    let mut spec = KubeadmConfigSpec { join_configuration: JoinConfiguration::default(), ..spec.clone() };
    // It is filled in when the data is written.
    spec.cluster_configuration.control_plane_endpoint = None;
    format!("{:08x}", label::fnv1a(json!([version, spec, infrastructure_template]).to_string().as_bytes()))
}

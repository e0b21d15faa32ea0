//! Managed topologies: makes a Cluster's objects from its ClusterClass, and takes them through upgrades.
//!
//! This is a Cluster's second controller. Of the status it keeps `TopologyReconciled` and the two upgrade plans.

mod apply;
mod forecast;
mod hooks;
mod observe;
mod preview;
mod status;
mod sweep;
mod timeouts;

use std::collections::HashMap;

use parking_lot::Mutex;
use serde_json::json;

use self::forecast::Agreements;
pub(crate) use self::preview::{Preview, preview};
use crate::api::admission;
use crate::api::condition::{Condition, types};
use crate::api::core::{Cluster, ClusterClass};
use crate::api::keys::{annotation, label};
use crate::extension::{Caller, Extensions};
use crate::object::{Key, Object};
use crate::runtime::{Controller, Error, Outcome, Pass, Result};
use crate::topology::{self, Blueprint, Current, Desired, Draft, MANAGER, Versions, upgrade};

#[derive(Default)]
pub(super) struct TopologyController {
    extensions: Extensions,
    agreements: Mutex<HashMap<Key, Agreements>>,
}

impl Controller for TopologyController {
    type Object = Cluster;
    const NAME: &'static str = "topology";
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, cluster: &mut Cluster, pass: &Pass) -> Result<Outcome> {
        if cluster.spec.topology.is_none() {
            return Ok(Outcome::Idle);
        }
        let class = observe::class(pass, cluster).await?;
        let class = class.as_ref();
        let outcome = match cluster.is_deleting() {
            true => self.release(cluster, class, pass).await.map(Some),
            false => self.converge(cluster, class, pass).await,
        };
        status::record(cluster, &outcome);

        // Whatever holds the rest back: a new timeout may be all that a blocked drain waits for.
        let timeouts = timeouts::enforce(cluster, class, pass).await;
        outcome.and(timeouts).map(|()| Outcome::Idle)
    }

    fn paused(&self, cluster: &mut Cluster, cause: &str) {
        if cluster.spec.topology.is_some() {
            cluster.status.conditions.set(Condition::no(types::TOPOLOGY_RECONCILED, types::PAUSED).because(cause));
        }
    }

    fn forget(&self, cluster: &Key) {
        self.agreements.lock().remove(cluster);
    }
}

impl TopologyController {
    /// Gives `TopologyReconciled`, or `None` if the pass has nothing new to say and will be woken.
    async fn converge(
        &self,
        cluster: &mut Cluster,
        class: Option<&ClusterClass>,
        pass: &Pass,
    ) -> Result<Option<Condition>> {
        let class = class.ok_or_else(|| observe::missing_class(cluster))?;
        if !class.is_reconciled() {
            return Ok(status::awaiting(cluster, class));
        }
        *cluster = completed(cluster.clone(), class)?;
        let blueprint = observe::blueprint(pass, cluster.clone(), class.clone(), &[]).await?;
        let current = observe::current(pass, &blueprint).await?;
        apply::link_all(cluster, &current);

        let caller = self.extensions.of(pass).await?;
        if let Some(blocked) = hooks::before_creation(&caller, cluster).await? {
            return Ok(Some(Condition::no(types::TOPOLOGY_RECONCILED, "ClusterCreating").because(blocked.to_string())));
        }
        let mut standing = observe::standing(pass, cluster, &blueprint, &current).await?;
        let route = hooks::route(&caller, &blueprint, &standing).await?;
        route.write_to(&mut cluster.status);
        let (versions, blocked) = hooks::advance(&caller, cluster, &mut standing, &route).await?;

        let desired = desire(&caller, &blueprint, &current, &versions).await?;
        let mut agreements = self.agreements.lock().remove(&cluster.key()).unwrap_or_default();
        let applied = apply::all(pass, cluster, desired, &mut agreements).await;
        self.agreements.lock().insert(cluster.key(), agreements);
        if !applied? {
            return Ok(None);
        }
        sweep::templates(pass, cluster, &blueprint).await?;
        hooks::after_initialization(&caller, cluster).await?;
        Ok(Some(upgrade::condition(&standing, &route, &versions, blocked.map(|it| it.to_string()))))
    }

    /// Lets the Cluster's own controller begin to delete. That needs neither the class nor its templates.
    async fn release(&self, cluster: &mut Cluster, class: Option<&ClusterClass>, pass: &Pass) -> Result<Condition> {
        let deleting = Condition::no(types::TOPOLOGY_RECONCILED, types::DELETING);
        if cluster.annotation(annotation::OK_TO_DELETE).is_none() {
            if let Some(class) = class {
                // What a half-finished creation has left is deleted in order too, once the Cluster refers to it.
                apply::link_all(cluster, &observe::unlinked(&pass.live(), cluster, class).await?);
            }
            if let Some(blocked) = hooks::before_deletion(&self.extensions.of(pass).await?, cluster).await? {
                return Ok(deleting.because(blocked.to_string()));
            }
        }
        Ok(deleting.because("The Cluster is being deleted"))
    }
}

/// Admission has done most of this, unless the class came late or has changed since.
fn completed(mut cluster: Cluster, class: &ClusterClass) -> Result<Cluster> {
    admission::topology::default_variables(&mut cluster, class);
    let refusals = admission::topology::refusals(&cluster, None, class);
    if !refusals.is_empty() {
        let lines: String = refusals.iter().map(|refusal| format!("\n* {refusal}")).collect();
        return Err(Error::other(format!("The Cluster does not fit ClusterClass {}:{lines}", class.name())));
    }
    cluster.set_label(label::CLUSTER_NAME, cluster.name().to_owned());
    cluster.set_label(label::TOPOLOGY_OWNED, "");
    Ok(cluster)
}

async fn desire(caller: &Caller<'_>, blueprint: &Blueprint, current: &Current, versions: &Versions) -> Result<Desired> {
    // Names stay the same from one attempt to the next, and change with the user's correction of a failed one.
    let (cluster, class) = (&blueprint.cluster, &blueprint.class);
    let seed = json!([cluster.uid(), cluster.spec.topology, class.uid(), class.metadata.generation]).to_string();

    let (draft, mut patcher) = Draft::new(blueprint, current, versions, &seed)?;
    while let Some(call) = patcher.advance().map_err(topology::Error::from)? {
        let answer = caller.ask_json(call.hook.name(), &call.extension, call.request.clone(), &call.settings).await?;
        patcher.answer(&call, &answer).map_err(topology::Error::from)?;
    }
    Ok(draft.finish(patcher.finish())?)
}

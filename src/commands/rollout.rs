//! Restarting, holding and following the replacement of Machines.

use std::str::FromStr;

use jiff::Timestamp;
use k8s_openapi::apimachinery::pkg::apis::meta::v1::Time;
use kube::Client;
use serde_json::{Value, json};

use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{Cluster, MachineDeployment, MachinePool};
use crate::api::keys::{annotation, label};
use crate::api::naming;
use crate::client::request::Requests;
use crate::client::status::{self, Goal};
use crate::client::view::{MachineOwner, View};
use crate::client::{ClusterName, Error, Refusal, Result, Session, request};
use crate::host::Progress;
use crate::object::{Object, Reference};

/// What a rollout command acts on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    /// Its control plane and all its MachineDeployments and MachinePools.
    Cluster(String),
    One(Reference),
}

/// `KIND/NAME`, with kubectl's spellings of the kind, or the name of a cluster.
impl FromStr for Target {
    type Err = String;

    fn from_str(text: &str) -> Result<Self, String> {
        let (kind, name) = text.split_once('/').unwrap_or(("cluster", text));
        if !naming::is_subdomain(name) {
            return Err(format!("{name:?} is not the name of an object"));
        }

        let lower_case = kind.to_lowercase();
        match lower_case.split('.').next().unwrap_or_default().trim_end_matches('s') {
            "cluster" | "cl" => Ok(Self::Cluster(name.to_owned())),
            "machinedeployment" | "md" => Ok(Self::One(Reference::to::<MachineDeployment>(name))),
            "machinepool" | "mp" => Ok(Self::One(Reference::to::<MachinePool>(name))),
            "kubeadmcontrolplane" | "kcp" => Ok(Self::One(Reference::to::<KubeadmControlPlane>(name))),
            _ => Err(format!(
                "the kind must be cluster, machinedeployment, machinepool or kubeadmcontrolplane, not {kind}"
            )),
        }
    }
}

/// A target that has been found.
pub(crate) struct Rollout {
    view: View,
    only: Option<Reference>,
}

impl Rollout {
    pub(crate) async fn find(client: &Client, namespace: &str, target: Target) -> Result<Self> {
        let (name, only) = match target {
            Target::Cluster(name) => (name, None),
            Target::One(reference) => {
                let owner = request::fetch(client, namespace, &reference).await?;
                let Some(cluster) = owner.as_ref().and_then(|owner| owner.label(label::CLUSTER_NAME)) else {
                    return Err(Error::NotFound {
                        what: format!(
                            "{} {} in a cluster of the namespace {namespace}",
                            reference.kind, reference.name
                        ),
                        hint: "`capdock describe cluster NAME` shows a cluster's objects.".to_owned(),
                    });
                };
                (cluster.to_owned(), Some(reference))
            }
        };
        Ok(Self { view: View::load(client, &ClusterName { namespace: namespace.to_owned(), name }).await?, only })
    }

    /// The control plane first.
    pub(crate) fn owners(&self) -> impl Iterator<Item = &MachineOwner> {
        let pools = self.view.pools.iter().map(|pool| &pool.machine_pool);
        let all = self.view.control_plane.iter().chain(&self.view.deployments).chain(pools);
        all.filter(|owner| self.only.as_ref().is_none_or(|only| owner.is(only)))
    }

    /// Waits until every Machine is up to date and ready.
    pub(crate) async fn finish(&self, session: &Session<'_>) -> Result<()> {
        let goal = Goal { expects_network: false, only: self.only.clone() };
        session.until_settled(&self.view.name(), &goal).await.map(drop)
    }

    /// Has every Machine that exists now replaced, but those of pools. Returns the owners of those Machines.
    pub(crate) async fn restart(&self, client: &Client, progress: &dyn Progress) -> Result<Vec<&MachineOwner>> {
        let (pools, owners): (Vec<_>, Vec<_>) = self.owners().partition(|owner| owner.as_pool().is_some());
        for pool in pools {
            if self.only.is_some() {
                return Err(Refusal::PoolRestart(pool.to_string()).into());
            }
            progress.note(&format!("{pool} is left as it is: only its provider replaces a pool's machines"));
        }
        let held = owners.iter().find(|owner| owner.is_paused()).map(|owner| status::held(&self.view, owner));
        if let Some(failure) = status::paused(&self.view).or(held) {
            return Err(failure.into());
        }
        // The API keeps whole seconds, so only the next one is later than every Machine. It is written once it has
        // come, so that `rollout status` never sees a restart that is not yet due.
        let now = Timestamp::now();
        let after = Timestamp::from_second(now.as_second() + 1).unwrap_or(now);
        tokio::time::sleep(now.duration_until(after).unsigned_abs()).await;

        let (cluster, mut edited) = (&self.view.cluster, self.view.cluster.clone());
        for owner in &owners {
            if restart_in_topology(&mut edited, owner, after).is_none() {
                owner.merge(client, &json!({"spec": {"rollout": {"after": after}}})).await?;
            }
        }
        if edited != *cluster {
            cluster.change_to(client, &edited).await?;
        }
        Ok(owners)
    }

    pub(crate) async fn pause(&self, client: &Client) -> Result<()> {
        self.merge(client, |owner| match owner {
            MachineOwner::Deployment(_) => json!({"spec": {"paused": true}}),
            _ => json!({"metadata": {"annotations": {annotation::PAUSED: "true"}}}),
        })
        .await
    }

    pub(crate) async fn resume(&self, client: &Client) -> Result<()> {
        let metadata = json!({"annotations": {annotation::PAUSED: null}});
        self.merge(client, |owner| match owner {
            MachineOwner::Deployment(_) => json!({"metadata": metadata, "spec": {"paused": null}}),
            _ => json!({"metadata": metadata}),
        })
        .await
    }

    async fn merge(&self, client: &Client, patch: impl Fn(&MachineOwner) -> Value) -> Result<()> {
        for owner in self.owners() {
            owner.merge(client, &patch(owner)).await?;
        }
        Ok(())
    }
}

/// Edits the Cluster, whose topology would undo an edit of the owner. `None` if no topology makes the owner.
fn restart_in_topology(cluster: &mut Cluster, owner: &MachineOwner, after: Timestamp) -> Option<()> {
    let topology = owner.label(label::TOPOLOGY_OWNED).and(cluster.spec.topology.as_mut())?;
    let Some(deployment) = owner.as_deployment() else {
        topology.control_plane.rollout.after = Some(Time(after));
        return Some(());
    };
    let name = owner.label(label::TOPOLOGY_DEPLOYMENT_NAME)?;
    let rollout = &mut topology.workers.machine_deployments.iter_mut().find(|entry| entry.name == name)?.rollout;
    // An entry's `rollout` replaces the class's as a whole, so a strategy of the class must come along.
    let usual = json!({"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}});
    let strategy = deployment.spec.rollout.strategy.clone().filter(|strategy| json!(strategy) != usual);
    rollout.strategy = strategy.or(rollout.strategy.take());
    rollout.after = Some(Time(after));
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;
    use crate::client::view::fixture::{edit, settled};

    #[test]
    fn a_restart_goes_through_the_topology_and_keeps_the_strategy_of_the_class() {
        let (View { mut cluster, mut deployments, .. }, after) = (settled(), Timestamp::UNIX_EPOCH);
        let workers = &mut deployments[0];
        edit(
            &mut cluster,
            json!({"spec": {"topology": {"workers": {"machineDeployments": [{"name": "a"}, {"name": "b"}]}}}}),
        );
        assert_eq!(restart_in_topology(&mut cluster, workers, after), None);

        let labels = [(label::TOPOLOGY_OWNED, ""), (label::TOPOLOGY_DEPLOYMENT_NAME, "b")];
        workers.metadata_mut().labels = Some(labels.map(|(key, value)| (key.into(), value.into())).into());
        edit(workers, json!({"spec": {"rollout": {"strategy": {"type": "OnDelete"}}}}));
        restart_in_topology(&mut cluster, workers, after).unwrap();
        let entries = cluster.spec.topology.unwrap().workers.machine_deployments;
        let rollouts: Vec<_> = entries.iter().map(|entry| json!(entry.rollout)).collect();
        assert_eq!(rollouts, [json!({}), json!({"after": after, "strategy": {"type": "OnDelete"}})]);
    }

    #[test]
    fn a_target_is_spelt_as_for_kubectl_or_is_a_cluster() {
        let kind = |text: &str| match text.parse() {
            Ok(Target::Cluster(name)) => format!("Cluster {name}"),
            Ok(Target::One(Reference { kind, name, .. })) => format!("{kind} {name}"),
            Err(_) => "refused".to_owned(),
        };
        let cases = [
            ("demo", "Cluster demo"),
            ("clusters/demo", "Cluster demo"),
            ("md/a", "MachineDeployment a"),
            ("MachineDeployment/a", "MachineDeployment a"),
            ("machinedeployments.cluster.x-k8s.io/a", "MachineDeployment a"),
            ("mp/a", "MachinePool a"),
            ("kcp/a", "KubeadmControlPlane a"),
            ("deployment/a", "refused"),
            ("md/", "refused"),
            ("md/a/b", "refused"),
        ];
        for (text, expected) in cases {
            assert_eq!(kind(text), expected, "{text}");
        }
    }
}

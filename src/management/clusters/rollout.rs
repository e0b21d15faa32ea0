//! Restarting, holding and following the replacement of Machines.

use std::str::FromStr;

use jiff::Timestamp;
use kube::Client;
use serde_json::{Value, json};

use super::status::{self, Goal};
use super::view::{Object, Reference, View};
use super::{ClusterName, Error, Result, Session};
use crate::api::keys::{annotation, label};
use crate::api::naming;

const DEPLOYMENT: &str = "MachineDeployment";

/// What a rollout command acts on.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum Target {
    /// Its control plane and all its MachineDeployments.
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
        let one = |group: &str, kind: &str| {
            Self::One(Reference { group: group.into(), kind: kind.into(), name: name.into() })
        };
        let lower_case = kind.to_lowercase();
        match lower_case.split('.').next().unwrap_or_default().trim_end_matches('s') {
            "cluster" | "cl" => Ok(Self::Cluster(name.to_owned())),
            "machinedeployment" | "md" => Ok(one("cluster.x-k8s.io", DEPLOYMENT)),
            "kubeadmcontrolplane" | "kcp" => Ok(one("controlplane.cluster.x-k8s.io", "KubeadmControlPlane")),
            _ => Err(format!("the kind must be cluster, machinedeployment or kubeadmcontrolplane, not {kind}")),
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
                let owner = Object::fetch(client, namespace, &reference).await?;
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
    pub(crate) fn owners(&self) -> impl Iterator<Item = &Object> {
        let all = self.view.control_plane.iter().chain(&self.view.deployments);
        all.filter(|owner| self.only.as_ref().is_none_or(|only| owner.is(only)))
    }

    /// Waits until every Machine is up to date and ready.
    pub(crate) async fn finish(&self, session: &Session<'_>) -> Result<()> {
        let goal = Goal { expects_network: false, only: self.only.clone() };
        session.until_settled(&self.view.name(), &goal).await.map(drop)
    }

    /// Has every Machine that exists now replaced.
    pub(crate) async fn restart(&self, client: &Client) -> Result<()> {
        let held = self.owners().find(|owner| owner.is_paused()).map(|owner| status::held(&self.view, owner));
        if let Some(failure) = status::paused(&self.view).or(held) {
            return Err(failure.into());
        }
        // The API keeps whole seconds, so only the next one is later than every Machine. It is written once it has
        // come, so that `rollout status` never sees a restart that is not yet due.
        let now = Timestamp::now();
        let after = Timestamp::from_second(now.as_second() + 1).unwrap_or(now);
        tokio::time::sleep(now.duration_until(after).unsigned_abs()).await;
        self.merge(client, |_| json!({"spec": {"rollout": {"after": after}}})).await
    }

    pub(crate) async fn pause(&self, client: &Client) -> Result<()> {
        self.merge(client, |owner| match owner.kind() {
            DEPLOYMENT => json!({"spec": {"paused": true}}),
            _ => json!({"metadata": {"annotations": {annotation::PAUSED: "true"}}}),
        })
        .await
    }

    pub(crate) async fn resume(&self, client: &Client) -> Result<()> {
        let metadata = json!({"annotations": {annotation::PAUSED: null}});
        self.merge(client, |owner| match owner.kind() {
            DEPLOYMENT => json!({"metadata": metadata, "spec": {"paused": null}}),
            _ => json!({"metadata": metadata}),
        })
        .await
    }

    async fn merge(&self, client: &Client, patch: impl Fn(&Object) -> Value) -> Result<()> {
        for owner in self.owners() {
            owner.merge(client, &patch(owner)).await?;
        }
        Ok(())
    }
}

#[cfg(test)]
mod tests {
    use super::*;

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

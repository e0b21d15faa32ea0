//! Deleting a cluster, and all that was made for it.

use super::kubeconfig::Contexts;
use super::request::Requests;
use super::sweep::sweep;
use super::view::{MachineOwner, View};
use super::{ClusterName, Result, Session, list, snapshots, status};
use crate::api::condition::types;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::Machine;
use crate::api::keys::{annotation, finalizer};
use crate::docker::containers::Containers;
use crate::docker::ownership;
use crate::home::{Management, ManagementApi};
use crate::object::Object;

/// What a deletion works with.
pub(crate) struct Deleter<'a> {
    pub(crate) session: &'a Session<'a>,
    pub(crate) management: &'a Management,
    pub(crate) contexts: &'a Contexts,
}

impl Deleter<'_> {
    /// Deletes a cluster and its contexts, and waits.
    pub(crate) async fn delete(&self, cluster: &ClusterName) -> Result<()> {
        let view = View::find(self.session.client, cluster).await?;
        if let Some(view) = &view {
            self.session.observer.step(&format!("Deleting cluster {cluster}"));
            self.begin(view).await?;
        }
        self.finish(cluster, view.as_ref()).await
    }

    pub(crate) async fn begin(&self, view: &View) -> Result<()> {
        let client = self.session.client;
        if snapshots::copy::is_unfinished(view) {
            return snapshots::copy::discard(self.management, view).await;
        }
        // A pause may be a move's. Asking now would delete the cluster whenever someone resumes it.
        if let Some(paused) = status::paused(view) {
            return Err(paused.into());
        }
        self.contexts.reclaim_for_removal(client, view).await;
        view.cluster.delete(client).await.map(drop)
    }

    pub(crate) async fn finish(&self, cluster: &ClusterName, going: Option<&View>) -> Result<()> {
        let session = self.session;
        if let Some(view) = going {
            // The daemon removes whatever this leaves.
            tokio::join!(session.until_gone(view), self.remove_containers(view)).0?;
        }
        // With no Cluster, these are what an interrupted `down` has left.
        let swept = sweep(session, cluster).await?;
        let removed = self.contexts.remove(cluster).await?;
        if going.is_none() && !swept && removed.is_empty() {
            return Err(list::not_found(session.client, cluster).await);
        }
        snapshots::outlive(session.home, cluster, session.observer).await;
        if let Some(view) = going {
            snapshots::copy::release_images(session, self.management, view).await;
        }
        Ok(())
    }

    /// Removes all at once what the daemon would remove in turn. The objects still go in their order.
    async fn remove_containers(&self, view: &View) -> Result<()> {
        let Management { engine, settings, .. } = self.management;
        // Any other management API may run in this very cluster.
        let is_safe = matches!(settings.api, ManagementApi::Embedded { .. }) && needs_no_node(view);
        let Some(cluster) = view.in_docker().filter(|_| is_safe) else { return Ok(()) };
        let containers = Containers::new(engine);
        let members = ownership::members(&containers, &cluster).await?;
        let doomed = ownership::owned(&containers, &settings.id, members).await?;
        Ok(ownership::remove_all(&containers, &doomed).await.map(drop)?)
    }
}

/// Whether the deletion waits for nobody who might still want to reach the cluster: no hook, pause or finalizer.
fn needs_no_node(view: &View) -> bool {
    let is_kubeadms =
        |plane: &MachineOwner| plane.as_control_plane().is_some_and(|it| it.is_a::<KubeadmControlPlane>());
    let mut hosts =
        view.machines.iter().filter_map(|member| member.infrastructure.as_ref()).chain(&view.infrastructure);
    let mut owners = view.groups().map(|group| group.owner).chain(&view.sets);
    // A class may have extensions with a `BeforeClusterDelete` hook.
    view.cluster.spec.topology.is_none()
        && view.control_plane.as_ref().is_none_or(is_kubeadms)
        && goes_freely(&view.cluster)
        && view.machines.iter().all(|member| goes_freely(&member.machine) && has_no_evidence(&member.machine))
        && hosts.all(goes_freely)
        && owners.all(goes_freely)
}

/// The daemon saves the logs of a machine that has failed, before it removes that.
fn has_no_evidence(machine: &Machine) -> bool {
    machine.status.conditions.is_true(types::READY) && machine.annotation(annotation::REMEDIATE_MACHINE).is_none()
}

fn goes_freely(object: &impl Object) -> bool {
    use finalizer::*;
    let ours = [CLUSTER, MACHINE, MACHINE_SET, MACHINE_DEPLOYMENT, KUBEADM_CONTROL_PLANE, INFRA_CLUSTER, INFRA_MACHINE];
    let is_hook = |key: &String| key.starts_with(annotation::PRE_TERMINATE_HOOK) && key != annotation::KCP_CLEANUP_HOOK;
    !object.has_paused_annotation()
        && !object.annotations().keys().any(is_hook)
        && object.metadata().finalizers.iter().flatten().all(|it| ours.contains(&it.as_str()))
}

#[cfg(test)]
mod tests {
    use serde_json::json;

    use super::*;
    use crate::client::view::fixture::{edit, settled};

    #[test]
    fn containers_go_at_once_only_if_nobody_else_has_a_say_in_the_deletion() {
        let cases = [
            (json!({"finalizers": [finalizer::MACHINE], "annotations": {annotation::KCP_CLEANUP_HOOK: ""}}), true),
            (json!({"annotations": {annotation::REMEDIATE_MACHINE: ""}}), false),
            (json!({"finalizers": ["example.com/backup"]}), false),
            (json!({"annotations": {format!("{}/backup", annotation::PRE_TERMINATE_HOOK): ""}}), false),
            (json!({"annotations": {annotation::PAUSED: ""}}), false),
        ];
        for (metadata, expected) in cases {
            let mut view = settled();
            edit(&mut view.machines[1].machine, json!({"metadata": metadata}));
            assert_eq!(needs_no_node(&view), expected, "{metadata}");
        }
    }
}

//! Keeps up what a Cluster's nodes and pods have of their host: its name, its images, mirrors and CAs.
//!
//! A new node is set up before its bootstrap. This mends that, follows changes, and links each node to this daemon.

mod corefile;

use std::marker::PhantomData;
use std::net::IpAddr;
use std::time::Duration;

use k8s_openapi::api::core::v1::ConfigMap;
use kube::Api;
use kube::api::PostParams;

use super::kinds::InfraCluster;
use super::members;
use super::{Context, ask, node_options, ready_unless, report};
use crate::api::core::Cluster;
use crate::api::feature::Feature;
use crate::api::host::HOST_READY;
use crate::backend::HostReport;
use crate::object::Object;
use crate::runtime::{Controller, Error, Outcome, Pass, Result};

/// kubeadm adds CoreDNS last, and no watch tells of that. Its pods should start with the host's name.
const AWAIT_COREDNS_FOR: Duration = Duration::from_secs(60);
const COREDNS_POLL: Duration = Duration::from_millis(250);

pub(super) struct Hosts<K>(pub(super) Context, pub(super) PhantomData<K>);

impl<K: InfraCluster> Controller for Hosts<K> {
    type Object = K;
    const NAME: &'static str = K::HOST_CONTROLLER;
    const FINALIZER: Option<&'static str> = None;
    const OWNS_STATUS: bool = false;

    async fn reconcile(&self, object: &mut K, pass: &Pass) -> Result<Outcome> {
        let Some((infra_cluster, cluster)) = members::with_pods(pass, object).await? else { return Ok(Outcome::Idle) };
        // Other conditions tell of options that cannot be read.
        let Ok(options) = node_options::read(pass, &cluster, Vec::new()).await else { return Ok(Outcome::Idle) };
        // The condition is there for as long as there may be something to undo.
        if !options.needs_host() && object.status().conditions.get(HOST_READY).is_none() {
            return Ok(Outcome::Idle);
        }
        let machines = members::infra_machines(&pass.ignoring_status(), cluster.name()).await?;
        let booted: Vec<_> = machines.into_iter().filter(|it| it.has_booted).map(|it| it.name).collect();
        if booted.is_empty() {
            return Ok(Outcome::Idle);
        }

        let keeping =
            self.0.backends.get(infra_cluster.backend).keep_host(pass, &infra_cluster.cluster, &options, &booted);
        let HostReport { hindrance, addresses } = match ask(pass, "set the nodes up for their host", keeping).await {
            Ok(kept) => kept,
            Err(error) => return report(object, HOST_READY, Err(error)),
        };
        object.status_mut().conditions.set(ready_unless(HOST_READY, hindrance.clone()));

        let is_named = options.features.contains(&Feature::HostName);
        // With no node running, nothing is known of the host's address.
        let has_told = (!is_named || !addresses.is_empty()) && self.tell_coredns(pass, &cluster, &addresses).await?;
        if has_told && hindrance.is_none() && !options.needs_host() {
            object.status_mut().conditions.remove(HOST_READY);
        }
        Ok(Outcome::Idle)
    }
}

impl<K> Hosts<K> {
    /// Says whether the cluster could be reached.
    async fn tell_coredns(&self, pass: &Pass, cluster: &Cluster, addresses: &[IpAddr]) -> Result<bool> {
        let Ok(workload) = self.0.workloads.connect(pass, cluster).await? else { return Ok(false) };
        let maps = Api::<ConfigMap>::namespaced(workload.client(), "kube-system");
        let edit = async {
            let Some(mut map) = maps.get_opt("coredns").await? else { return Ok(false) };
            if let Some(text) = map.data.as_mut().and_then(|data| data.get_mut("Corefile"))
                && let Some(edited) = corefile::naming_host(text, addresses)
            {
                *text = edited;
                maps.replace("coredns", &PostParams::default(), &map).await?;
            }
            Ok(true)
        };
        let action = "give the host a name in the Corefile";
        let has_coredns = pass.outside(action, edit).await?.map_err(|cause| Error::api(action, cause))?;
        if !has_coredns && pass.now() < workload.connected_since() + AWAIT_COREDNS_FOR {
            pass.wake_after(COREDNS_POLL);
        }
        Ok(true)
    }
}

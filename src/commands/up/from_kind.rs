//! Applying a configuration of kind's to the cluster that an earlier form of it made.

use serde_json::{Value, json};

use super::reshape;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::Cluster;
use crate::api::keys::label;
use crate::api::node_setup::KUBE_PROXY_FILE;
use crate::client::manifest::Manifest;
use crate::client::request::Requests;
use crate::client::template::{Flavor, nodes};
use crate::client::view::{MachineOwner, View};
use crate::client::{Refusal, Result, Session};
use crate::object::{Dynamic, Object};
use crate::render::yaml;

/// Fails for a change to what only `kubeadm init` reads, which no new node would bring about.
pub(super) fn check_change(view: &View, manifest: &Manifest) -> Result<(), Refusal> {
    reshape::check_flavor(&view.name(), Some(Flavor::Default), Some(reshape::flavor_of(view)))?;
    let wanted: Cluster = manifest.cluster.read().unwrap_or_default();
    let present_plane = view.control_plane.as_ref().and_then(MachineOwner::as_control_plane);
    let wanted_plane = manifest.follow(manifest.cluster.control_plane_ref());
    let what = if wanted.spec.cluster_network != view.cluster.spec.cluster_network {
        "subnets and DNS domain"
    } else if wanted.label(label::CNI) != view.cluster.label(label::CNI) {
        "pod network"
    } else if view.came_up() && present_plane.and_then(kube_proxy) != wanted_plane.and_then(kube_proxy) {
        "kube-proxy"
    } else {
        return Ok(());
    };
    Err(Refusal::Fixed { cluster: view.name(), what })
}

/// Without the feature gates: few are kube-proxy's, and the other components can take new ones.
fn kube_proxy(control_plane: &Dynamic) -> Option<Value> {
    let files = control_plane.read::<KubeadmControlPlane>()?.spec.kubeadm_config_spec.files;
    let mut settings = yaml::read_one(&files.into_iter().find(|file| file.path == KUBE_PROXY_FILE)?.content?).ok()?;
    settings.as_object_mut()?.remove("featureGates");
    Some(settings)
}

/// The groups of workers that the configuration had, and has no more.
pub(super) fn dropped_workers<'a>(view: &'a View, manifest: &Manifest) -> Vec<&'a MachineOwner> {
    let names = (0..).map(|position| nodes::deployment_name(view.cluster.name(), position));
    let present = names.map_while(|name| view.deployments.iter().find(|deployment| deployment.name() == name));
    present.filter(|it| it.replicas() != Some(0) && manifest.follow(Some(it.to_reference())).is_none()).collect()
}

pub(super) async fn scale_to_zero(session: &Session<'_>, deployments: Vec<&MachineOwner>) -> Result<()> {
    for deployment in deployments {
        session.observer.step(&format!("Scaling {deployment} to 0"));
        deployment.merge(session.client, &json!({"spec": {"replicas": 0}})).await?;
    }
    Ok(())
}

//! The image, the feature gates and the features of a cluster that exists, where `up` gets no manifest.

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use serde_json::json;

use crate::api::control_plane::KubeadmControlPlane;
use crate::api::feature::Feature;
use crate::client::images::Need;
use crate::client::request::Requests;
use crate::client::template::nodes::GATES_ARGUMENT;
use crate::client::template::{Features, Shape};
use crate::client::view::{MachineOwner, View};
use crate::client::{Refusal, Result, Session, request};
use crate::object::{Dynamic, Object};

/// The flags that made a cluster may be given again. Other ones take other templates, and so a manifest.
pub(super) async fn expect_same_nodes(session: &Session<'_>, view: &View, shape: &Shape) -> Result<()> {
    let refuse = |flag| Err(Refusal::OtherNodes { cluster: view.name(), flag }.into());
    let plane = view.control_plane.as_ref();
    if let Some(image) = &shape.image {
        let template = match plane.and_then(MachineOwner::infrastructure_ref) {
            Some(reference) => request::fetch(session.client, view.cluster.namespace(), &reference).await?,
            None => None,
        };
        if template.and_then(|it| Need::node("", &it)).as_ref().and_then(Need::custom_image) != Some(image) {
            return refuse("--image");
        }
    }
    let kubeadm = plane.and_then(MachineOwner::as_control_plane).and_then(Dynamic::read::<KubeadmControlPlane>);
    let flags = kubeadm.unwrap_or_default().spec.kubeadm_config_spec.cluster_configuration.api_server.extra_args;
    let present = || flags.iter().filter(|flag| flag.name == GATES_ARGUMENT).flat_map(|flag| flag.value.split(','));
    let is_present = |(gate, is_on): (&String, &bool)| present().any(|it| it == format!("{gate}={is_on}"));
    if shape.feature_gates.iter().all(is_present) { Ok(()) } else { refuse("--feature-gates") }
}

/// The Cluster's metadata once it has these features.
fn with(view: &View, features: &Features) -> ObjectMeta {
    let mut metadata = view.cluster.metadata.clone();
    features.write_to(metadata.labels.get_or_insert_default(), None);
    metadata
}

pub(super) fn check_features(view: &View, features: &Features) -> Result<(), Refusal> {
    features.check(&with(view, features), view.is_in_memory())
}

pub(super) async fn set_features(session: &Session<'_>, view: &View, features: &Features) -> Result<()> {
    let mut labels = with(view, features).labels.unwrap_or_default();
    labels.retain(|key, value| view.cluster.label(key) != Some(value));
    let changed = json!({"metadata": {"labels": labels}});
    if labels.is_empty() { Ok(()) } else { view.cluster.merge(session.client, &changed).await }
}

/// A container gets its volumes as it is made.
pub(super) fn note_what_needs_new_nodes(session: &Session<'_>, view: &View, features: &Features) {
    let is_new = Feature::Storage.is_on(&with(view, features)) && !Feature::Storage.is_on(&view.cluster.metadata);
    if is_new && !view.machines.is_empty() {
        session.observer.note(&format!(
            "Only new nodes get the storage. `capdock rollout restart {}` replaces the others",
            view.name().arguments()
        ));
    }
}

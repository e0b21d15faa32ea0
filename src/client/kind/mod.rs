//! A configuration of kind's, as the default flavour with that configuration's nodes and network.

mod config;
mod containerd;
mod findings;
mod kubeadm;
mod network;
mod nodes;
mod patches;
#[cfg(test)]
mod tests;

use serde_json::{Value, json};

use self::config::{Config, Node, Role};
use self::findings::Findings;
use self::kubeadm::Kubeadm;
use super::input::{self, Document, Origin};
use super::template::Shape;
use super::{ClusterName, Result, version};
use crate::api::core::Cluster;
use crate::api::feature;
use crate::api::host::Port;
use crate::api::keys::label;
use crate::api::version::Version;
use crate::render::yaml;

const API_VERSION: &str = "kind.x-k8s.io/v1alpha4";

#[derive(Clone, Debug)]
pub(crate) struct KindConfig {
    config: Config,
    origin: Origin,
    /// The position of the first control-plane node.
    first: usize,
}

pub(crate) struct Converted {
    pub(crate) documents: Vec<Value>,
    /// To publish. They are not in the documents, since flags may add to them.
    pub(crate) ports: Vec<Port>,
    pub(crate) notes: Vec<String>,
}

/// Whether a document is meant for kind, in any of its versions.
pub(crate) fn is_config(document: &Value) -> bool {
    let group = document["apiVersion"].as_str().and_then(|version| version.split('/').next());
    matches!(group, Some("kind.x-k8s.io" | "kind.sigs.k8s.io"))
}

impl KindConfig {
    /// `None` unless the documents are one configuration of kind's.
    pub(crate) fn among(documents: &[Document]) -> Result<Option<Self>, input::Error> {
        let [Document { value, origin }] = documents else { return Ok(None) };
        if !is_config(value) {
            return Ok(None);
        }
        let mut findings = Findings::new(origin);
        let mut config = read(value.clone()).map_err(|(field, why)| findings.refuse(&field, why)).unwrap_or_default();
        if config.nodes.is_empty() {
            config.nodes.push(Node::default());
        }
        let first = config.nodes.iter().position(|node| node.role == Role::ControlPlane);
        let first = findings.accept("nodes", first.ok_or("needs a control-plane node")).unwrap_or_default();
        findings.verdict().map(|_| Some(Self { config, origin: origin.clone(), first }))
    }

    pub(crate) fn name(&self) -> Option<&str> {
        Some(self.config.name.0.as_str()).filter(|name| !name.is_empty())
    }

    pub(crate) fn file(&self) -> &str {
        self.origin.file()
    }

    /// Takes over what the flags say of the nodes and the network, and gives the shape the version of the nodes' image.
    pub(crate) fn absorb(&mut self, shape: &mut Shape, no_cni: bool) -> Result<()> {
        self.config.networking.disable_default_cni |= no_cni;
        if let Some(image) = shape.image.take() {
            self.config.nodes.iter_mut().for_each(|node| node.image.clone_from(&image));
        }
        self.config.feature_gates.append(&mut shape.feature_gates);
        let image = &self.config.nodes[self.first].image;
        if !image.is_empty() {
            shape.kubernetes_version = Some(version::for_image(image, shape.kubernetes_version.as_deref())?);
        }
        Ok(())
    }

    /// `shape` has been absorbed, and gives the version and the features.
    pub(crate) fn convert(
        &self,
        cluster: &ClusterName,
        shape: &Shape,
        existing: Option<&Cluster>,
    ) -> Result<Converted> {
        let Self { config, origin, first } = self;
        let mut findings = Findings::new(origin);
        let release = Version::from_short(&shape.full_version()).map(|it| it.release()).unwrap_or_default();
        let (mut nodes, subnets) =
            nodes::of(&Kubeadm { config, cluster: &cluster.name, release }, *first, &mut findings);
        nodes.add_feature_gates(&config.feature_gates);
        let mut ports = network::ports(config, &mut findings);
        ports.extend(network::publish_api(&config.networking, &mut nodes.control_plane.bootstrap, &mut findings));

        let mut documents = nodes.objects(shape.documents(cluster, existing)?);
        let mut changes = json!({"spec": {"clusterNetwork": subnets.cluster_network()}});
        if config.networking.disable_default_cni {
            changes["metadata"]["labels"][label::CNI] = feature::OFF.into();
        }
        documents.iter_mut().take(1).for_each(|cluster| json_patch::merge(cluster, &changes));
        Ok(Converted { documents, ports, notes: findings.verdict()? })
    }
}

/// The error is a field, and what is wrong with it.
fn read(mut document: Value) -> Result<Config, (String, String)> {
    for (field, wanted) in [("apiVersion", API_VERSION), ("kind", "Cluster")] {
        if document.as_object_mut().and_then(|fields| fields.remove(field)).is_none_or(|found| found != wanted) {
            return Err((field.to_owned(), format!("must be {wanted}")));
        }
    }
    // A key with no value is left out, except that a label may well be empty.
    let nodes = document.get_mut("nodes").and_then(Value::as_array_mut).into_iter().flatten();
    let labels = nodes.filter_map(|node| node.get_mut("labels")?.as_object_mut()).flat_map(|it| it.values_mut());
    labels.filter(|value| value.is_null()).for_each(|value| *value = "".into());
    yaml::drop_nulls(&mut document);
    serde_path_to_error::deserialize(document).map_err(|error| (error.path().to_string(), error.inner().to_string()))
}

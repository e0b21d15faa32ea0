//! What a machine must do to initialise or join its cluster, whichever format will tell it.

use k8s_openapi::api::core::v1::Taint;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::bootstrap::{ClusterConfiguration, Encoding, KubeadmConfigSpec, User};
use crate::api::core::Cluster;
use crate::api::keys::taint;
use crate::controllers::kubeadm::certificates::{Pair, Purpose};
use crate::controllers::kubeadm::documents::{self, KubeadmApi};
use crate::object::Object;
use crate::pki::Sensitive;
use crate::render::yaml;

/// Exists once kubeadm has succeeded. Infrastructure providers know this path.
pub(super) const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";

/// A config, with all that it refers to at hand.
pub(super) struct Ingredients<'a> {
    pub(super) spec: &'a KubeadmConfigSpec,
    pub(super) host: Host,
    pub(super) api: KubeadmApi,
}

pub(super) struct Recipe<'a> {
    pub(super) spec: &'a KubeadmConfigSpec,
    /// Its files begin with the certificates.
    pub(super) host: Host,
    pub(super) verb: Verb,
    /// The text of kubeadm's configuration file.
    pub(super) documents: Sensitive,
}

#[derive(Clone, Copy)]
pub(super) enum Verb {
    Init,
    Join,
}

/// The spec's files and users, with their content and passwords filled in.
pub(super) struct Host {
    pub(super) files: Vec<HostFile>,
    pub(super) users: Vec<User>,
}

/// A file, in the shape of an entry of cloud-init's `write_files`.
#[derive(Debug, Serialize)]
pub(super) struct HostFile {
    pub(super) path: String,
    pub(super) owner: Option<String>,
    pub(super) permissions: Option<String>,
    pub(super) encoding: Option<Encoding>,
    pub(super) append: Option<bool>,
    pub(super) content: Sensitive,
}

impl HostFile {
    /// A plain file that belongs to root.
    pub(super) fn roots(path: &str, permissions: &str, content: &str) -> Self {
        Self {
            path: path.to_owned(),
            owner: Some("root:root".to_owned()),
            permissions: Some(permissions.to_owned()),
            encoding: None,
            append: None,
            content: Sensitive::new(content),
        }
    }
}

impl<'a> Ingredients<'a> {
    /// For the first control-plane machine.
    pub(super) fn init(self, cluster: &Cluster, version: &str, certificates: &[Pair]) -> Recipe<'a> {
        let network = &cluster.spec.cluster_network;
        let subnets = |blocks: &[String]| (!blocks.is_empty()).then(|| blocks.join(","));
        let mut settings = documents::cluster_configuration(self.api, &self.spec.cluster_configuration);
        let facts = json!({
            "clusterName": cluster.name(),
            "kubernetesVersion": version,
            "networking": {
                "dnsDomain": network.service_domain,
                "podSubnet": subnets(&network.pods.cidr_blocks),
                "serviceSubnet": subnets(&network.services.cidr_blocks),
            },
        });
        json_patch::merge(&mut settings, &facts);
        let documents = documents::init_documents(self.api, settings, &self.spec.init_configuration);
        self.recipe(certificates, Verb::Init, yaml::write_all(&documents))
    }

    /// For a further control-plane machine, which gets the certificates, or for a worker.
    pub(super) fn join(self, certificates: Option<&[Pair]>) -> Recipe<'a> {
        let mut join = self.spec.join_configuration.clone();
        if certificates.is_some() {
            join.control_plane.get_or_insert_default();
        } else {
            // Keeps pods off the Node until it has its Machine's labels.
            let taints = join.node_registration.taints.get_or_insert_default();
            if !taints.iter().any(|other| other.key == taint::UNINITIALIZED) {
                taints.push(Taint {
                    key: taint::UNINITIALIZED.into(),
                    effect: "NoSchedule".into(),
                    ..Taint::default()
                });
            }
        }
        let document = yaml::write(&documents::join_configuration(self.api, &join));
        self.recipe(certificates.unwrap_or_default(), Verb::Join, document)
    }

    fn recipe(self, certificates: &[Pair], verb: Verb, documents: String) -> Recipe<'a> {
        let Self { spec, host, .. } = self;
        let certificates = certificates.iter().flat_map(|pair| certificate_files(pair, &spec.cluster_configuration));
        let host = Host { files: certificates.chain(host.files).collect(), ..host };
        Recipe { spec, host, verb, documents: Sensitive::new(documents) }
    }
}

impl Recipe<'_> {
    /// The command line, given where the documents are written.
    pub(super) fn kubeadm(&self, documents: &str) -> String {
        let verb = match self.verb {
            Verb::Init => "init",
            Verb::Join => "join",
        };
        let verbosity = self.spec.verbosity.map(|level| format!(" --v {level}")).unwrap_or_default();
        format!("kubeadm {verb} --config {documents}{verbosity}")
    }
}

fn certificate_files(pair: &Pair, config: &ClusterConfiguration) -> impl Iterator<Item = HostFile> + use<> {
    let directory = config.certificates_dir.as_deref().unwrap_or("/etc/kubernetes/pki").trim_end_matches('/');
    let usual = |public: &str, private: &str| (format!("{directory}/{public}"), Some(format!("{directory}/{private}")));
    let (public, private) = match (pair.purpose, &config.etcd.external) {
        (Purpose::Cluster, _) => usual("ca.crt", "ca.key"),
        (Purpose::FrontProxy, _) => usual("front-proxy-ca.crt", "front-proxy-ca.key"),
        (Purpose::ServiceAccount, _) => usual("sa.pub", "sa.key"),
        (Purpose::Etcd, None) => usual("etcd/ca.crt", "etcd/ca.key"),
        (Purpose::Etcd, Some(external)) => (external.ca_file.clone(), None),
        (Purpose::EtcdClient, None) => usual("apiserver-etcd-client.crt", "apiserver-etcd-client.key"),
        (Purpose::EtcdClient, Some(external)) => (external.cert_file.clone(), Some(external.key_file.clone())),
    };
    let key = private.zip(pair.private.as_ref()).map(|(path, key)| HostFile::roots(&path, "0600", key.expose()));
    std::iter::once(HostFile::roots(&public, "0640", &pair.public)).chain(key)
}

/// An object without the fields that were left unset.
pub(super) fn without_nulls(mut object: Value) -> Value {
    if let Value::Object(fields) = &mut object {
        fields.retain(|_, value| !value.is_null());
    }
    object
}

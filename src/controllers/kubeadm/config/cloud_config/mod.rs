//! Bootstrap data in cloud-init's format.
//!
//! It is built as values and then written as YAML, so no text of a user's can change its structure.

mod modules;

use k8s_openapi::api::core::v1::Taint;
use serde::Serialize;
use serde_json::{Value, json};

use crate::api::bootstrap::{ClusterConfiguration, Encoding, KubeadmConfigSpec, User};
use crate::api::core::Cluster;
use crate::api::keys::taint;
use crate::controllers::kubeadm::certificates::{Pair, Purpose};
use crate::controllers::kubeadm::documents::{self, KubeadmApi};
use crate::pki::Sensitive;
use crate::render::yaml;
use crate::runtime::Object;

const HEADER: &str = "## template: jinja\n#cloud-config\n";

// Infrastructure providers know these paths.
const INIT_CONFIG: &str = "/run/kubeadm/kubeadm.yaml";
const JOIN_CONFIG: &str = "/run/kubeadm/kubeadm-join-config.yaml";
const PLACEHOLDER: &str = "/run/cluster-api/placeholder";
const SENTINEL: &str = "/run/cluster-api/bootstrap-success.complete";

/// A config, with all that it refers to at hand.
pub(super) struct CloudConfig<'a> {
    pub(super) spec: &'a KubeadmConfigSpec,
    pub(super) host: Host,
    pub(super) api: KubeadmApi,
}

/// The spec's files and users, with their content and passwords filled in.
pub(super) struct Host {
    pub(super) files: Vec<HostFile>,
    pub(super) users: Vec<User>,
}

/// An entry of `write_files`.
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

impl CloudConfig<'_> {
    /// For the first control-plane machine.
    pub(super) fn init(self, cluster: &Cluster, version: &str, certificates: &[Pair]) -> Sensitive {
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
        self.write(certificates, "init", HostFile::roots(INIT_CONFIG, "0640", &yaml::write_all(&documents)))
    }

    /// For a further control-plane machine, which gets the certificates, or for a worker.
    pub(super) fn join(self, certificates: Option<&[Pair]>) -> Sensitive {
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
        self.write(certificates.unwrap_or_default(), "join", HostFile::roots(JOIN_CONFIG, "0640", &document))
    }

    fn write(self, certificates: &[Pair], verb: &str, kubeadm_config: HostFile) -> Sensitive {
        let Self { spec, host, .. } = self;
        let verbosity = spec.verbosity.map(|level| format!(" --v {level}")).unwrap_or_default();
        let kubeadm =
            format!("kubeadm {verb} --config {}{verbosity} && echo success > {SENTINEL}", kubeadm_config.path);
        let commands = spec.pre_kubeadm_commands.iter().chain([&kubeadm]).chain(&spec.post_kubeadm_commands);
        let placeholder = HostFile::roots(PLACEHOLDER, "0640", "This file makes its directory exist.\n");
        let files = certificates
            .iter()
            .flat_map(|pair| certificate_files(pair, &spec.cluster_configuration))
            .chain(host.files)
            .chain([kubeadm_config, placeholder]);

        // One at a time, because a runner without cloud-init follows the order of the document.
        let modules = [
            ("write_files", files.map(|file| without_nulls(json!(file))).collect()),
            ("bootcmd", json!(spec.boot_commands)),
            ("runcmd", commands.map(String::as_str).collect()),
            ("ntp", json!(spec.ntp)),
            ("users", host.users.iter().map(modules::user).collect()),
            ("disk_setup", spec.disk_setup.partitions.iter().map(modules::disk).collect()),
            ("fs_setup", spec.disk_setup.filesystems.iter().map(modules::filesystem).collect()),
            ("mounts", json!(spec.mounts)),
        ];
        let used = modules.into_iter().filter(|(_, settings)| ![json!([]), json!({})].contains(settings));
        let text: String = used.map(|(module, settings)| yaml::write(&json!({ module: settings }))).collect();
        Sensitive::new(format!("{HEADER}{text}"))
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

#[cfg(test)]
mod tests;

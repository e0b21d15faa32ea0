//! The objects that kubeadm leaves in a cluster.

use jiff::Timestamp;
use serde_json::{Value, json};

use super::World;
use crate::backend::memory::store::{Json, Key, Kind, Store};
use crate::render::yaml;

pub(super) const SYSTEM: &str = "kube-system";

const RBAC: &str = "rbac.authorization.k8s.io";
const DEFAULT_ETCD_TAG: &str = "3.5.21-0";
const DEFAULT_COREDNS_TAG: &str = "v1.12.0";
const COREFILE: &str = "\
.:53 {
    errors
    health
    ready
    kubernetes cluster.local in-addr.arpa ip6.arpa {
       pods insecure
       fallthrough in-addr.arpa ip6.arpa
    }
    forward . /etc/resolv.conf
    cache 30
}
";

impl World {
    /// What a joining control-plane machine is configured by, or null.
    pub(crate) fn cluster_configuration(&self) -> Value {
        configuration(&self.store)
    }
}

fn configuration(store: &Store) -> Value {
    let stored = store.get(&Kind::ConfigMap.at(SYSTEM, "kubeadm-config"));
    stored.and_then(|map| yaml::read_one(map["data"]["ClusterConfiguration"].text()).ok()).unwrap_or_default()
}

pub(super) fn initialize(store: &mut Store, configuration: &Value, now: Timestamp) {
    let mut install = |key: Key, object| drop(store.install(&key, object, now));
    for namespace in ["default", "kube-node-lease", "kube-public", SYSTEM] {
        install(Kind::Namespace.named(namespace), json!({"status": {"phase": "Active"}}));
    }
    let data = json!({"ClusterConfiguration": yaml::write(configuration)});
    install(Kind::ConfigMap.at(SYSTEM, "kubeadm-config"), json!({"data": data}));
    install(Kind::ConfigMap.at("kube-public", "cluster-info"), json!({}));

    let rule = json!({"apiGroups": [""], "resources": ["nodes"], "verbs": ["get"]});
    install(Kind::ClusterRole.named("kubeadm:get-nodes"), json!({"rules": [rule]}));
    for (name, role, group) in [
        ("kubeadm:get-nodes", "kubeadm:get-nodes", "system:bootstrappers:kubeadm:default-node-token"),
        ("kubeadm:cluster-admins", "cluster-admin", "kubeadm:cluster-admins"),
    ] {
        let binding = json!({
            "roleRef": {"apiGroup": RBAC, "kind": "ClusterRole", "name": role},
            "subjects": [{"apiGroup": RBAC, "kind": "Group", "name": group}],
        });
        install(Kind::ClusterRoleBinding.named(name), binding);
    }

    let proxy = format!("{}/kube-proxy:{}", repository(configuration), tag(configuration["kubernetesVersion"].text()));
    let proxy = json!({"containers": [{"name": "kube-proxy", "image": proxy}]});
    install(Kind::DaemonSet.at(SYSTEM, "kube-proxy"), add_on("kube-proxy", proxy));

    let dns = json!({
        "containers": [{"name": "coredns", "image": coredns_image(configuration)}],
        "volumes": [{
            "name": "config-volume",
            "configMap": {"name": "coredns", "items": [{"key": "Corefile", "path": "Corefile"}]},
        }],
    });
    install(Kind::ConfigMap.at(SYSTEM, "coredns"), json!({"data": {"Corefile": COREFILE}}));
    install(Kind::Deployment.at(SYSTEM, "coredns"), add_on("kube-dns", dns));
}

fn add_on(app: &str, pod: Value) -> Value {
    let labels = json!({"k8s-app": app});
    json!({
        "metadata": {"labels": labels},
        "spec": {"selector": {"matchLabels": labels}, "template": {"metadata": {"labels": labels}, "spec": pod}},
    })
}

pub(super) fn start_etcd(store: &mut Store, node: &str, now: Timestamp) {
    let configuration = configuration(store);
    let etcd = &configuration["etcd"]["local"];
    let repository = etcd["imageRepository"].as_str().unwrap_or(repository(&configuration));
    let image = format!("{repository}/etcd:{}", etcd["imageTag"].as_str().unwrap_or(DEFAULT_ETCD_TAG));
    start_static_pod(store, "etcd", node, &image, now);
}

/// Starts the components in the version that `kubeadm-config` names, as kubeadm does, and returns that.
pub(super) fn start_control_plane(store: &mut Store, node: &str, own_version: &str, now: Timestamp) -> String {
    let configuration = configuration(store);
    let version = configuration["kubernetesVersion"].as_str().unwrap_or(own_version);
    for component in ["kube-apiserver", "kube-controller-manager", "kube-scheduler"] {
        let image = format!("{}/{component}:{}", repository(&configuration), tag(version));
        start_static_pod(store, component, node, &image, now);
    }
    version.to_owned()
}

pub(super) fn static_pod_key(component: &str, node: &str) -> Key {
    Kind::Pod.at(SYSTEM, &format!("{component}-{node}"))
}

fn start_static_pod(store: &mut Store, component: &str, node: &str, image: &str, now: Timestamp) {
    let pod = json!({
        "metadata": {
            "labels": {"component": component, "tier": "control-plane"},
            "annotations": {"kubernetes.io/config.mirror": component, "kubernetes.io/config.source": "file"},
        },
        "spec": {"nodeName": node, "hostNetwork": true, "containers": [{"name": component, "image": image}]},
        "status": {"phase": "Pending"},
    });
    store.install(&static_pod_key(component, node), pod, now);
}

fn coredns_image(configuration: &Value) -> String {
    let dns = &configuration["dns"];
    let repository = dns["imageRepository"].as_str().unwrap_or(repository(configuration));
    let name = if repository == "registry.k8s.io" { "coredns/coredns" } else { "coredns" };
    format!("{repository}/{name}:{}", dns["imageTag"].as_str().unwrap_or(DEFAULT_COREDNS_TAG))
}

fn repository(configuration: &Value) -> &str {
    configuration["imageRepository"].as_str().unwrap_or("registry.k8s.io")
}

fn tag(version: &str) -> String {
    version.replace('+', "_")
}

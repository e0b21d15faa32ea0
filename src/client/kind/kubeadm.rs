//! From the documents that kind would give kubeadm to Cluster API's settings for them.

use serde::de::DeserializeOwned;
use serde_json::{Map, Value, json};

use super::config::{Config, IpFamily, Node};
use super::findings::Findings;
use super::network::{self, Subnets};
use super::patches::{self, CLUSTER, INIT, JOIN, KUBE_PROXY, KUBELET, Patch, Patched};
use crate::api::bootstrap::{Arg, ClusterConfiguration, InitConfiguration, JoinConfiguration, KubeadmConfigSpec};
use crate::api::duration;
use crate::api::node_setup::{IPV4_THEN_IPV6, IPV6_THEN_IPV4, KUBELET_ARGUMENTS};
use crate::client::input;
use crate::client::template::nodes::{GATES_ARGUMENT, file, prepend_to};
use crate::render::yaml;

const SKIP_KUBE_PROXY: &str = "addon/kube-proxy";
const PROXY_MODES: [&str; 3] = ["iptables", "ipvs", "nftables"];
const KUBELET_DROP_INS: &str = "/etc/capdock/kubelet.conf.d";
const FIRST_WITH_DROP_INS: (u64, u64) = (1, 30);
const OURS: &str = "capdock sets this itself";
const SECONDS_IN_A_DAY: u64 = 24 * 60 * 60;

/// Makes the settings of one configuration.
pub(super) struct Kubeadm<'a> {
    pub(super) config: &'a Config,
    pub(super) cluster: &'a str,
    pub(super) release: (u64, u64),
}

/// What only the first control-plane node decides.
pub(super) struct ClusterSettings {
    pub(super) configuration: ClusterConfiguration,
    pub(super) subnets: Subnets,
    /// How long the control plane may take to start, where v1beta3 has it.
    pub(super) start_limit: Option<i32>,
}

impl Kubeadm<'_> {
    pub(super) fn cluster(&self, patches: &[&Patch], findings: &mut Findings<'_>) -> ClusterSettings {
        let networking = &self.config.networking;
        let subnets = Subnets::of(networking, findings);
        let mut names = vec!["localhost", "127.0.0.1"];
        names.extend(Some(networking.api_server_address.as_str()).filter(|it| !it.is_empty() && !names.contains(it)));
        let runtime: Vec<_> = self.config.runtime_config.iter().map(|(api, value)| format!("{api}={value}")).collect();
        let mut base = json!({
            "clusterName": self.cluster,
            "apiServer": {"certSANs": names, "extraArgs": {"runtime-config": runtime.join(",")}},
            "controllerManager": {"extraArgs": {"enable-hostpath-provisioner": "true"}},
            "scheduler": {"extraArgs": {}},
            "networking": {"podSubnet": subnets.pods.join(","), "serviceSubnet": subnets.services.join(",")},
        });
        if networking.ip_family == IpFamily::Ipv6 {
            base["controllerManager"]["extraArgs"]["bind-address"] = "::".into();
            base["scheduler"]["extraArgs"]["bind-address"] = "::1".into();
        }

        let mut document = Patched::new(CLUSTER, base, patches.iter().copied(), findings);
        if document.take("clusterName").is_some_and(|name| name != self.cluster) {
            document.refuse("clusterName", "it is the cluster's name", findings);
        }
        refuse_any(&mut document, &["controlPlaneEndpoint", "kubernetesVersion"], findings);
        if document.value["apiServer"]["extraArgs"]["runtime-config"] == "" {
            document.take("apiServer.extraArgs.runtime-config");
        }
        let subnets = subnets.patched(&mut document, findings);
        let start_limit = take_duration(&mut document, "apiServer.timeoutForControlPlane", 1, findings);
        for period in ["certificateValidityPeriod", "caCertificateValidityPeriod"] {
            if let Some(days) = take_duration(&mut document, period, SECONDS_IN_A_DAY, findings) {
                document.value[format!("{period}Days")] = days.into();
            }
        }
        ClusterSettings { configuration: typed(document, findings), subnets, start_limit }
    }

    /// `None` if the cluster is to have none.
    pub(super) fn kube_proxy(&self, patches: &[&Patch], findings: &mut Findings<'_>) -> Option<Value> {
        let mode = match self.config.networking.kube_proxy_mode.as_str() {
            "none" => return None,
            "" => PROXY_MODES[0],
            mode => mode,
        };
        if !PROXY_MODES.contains(&mode) {
            findings.refuse("networking.kubeProxyMode", "must be iptables, ipvs, nftables or none");
        }
        let base = json!({"mode": mode, "iptables": {"minSyncPeriod": "1s"}, "conntrack": {"maxPerCore": 0}});
        Some(Patched::new(KUBE_PROXY, base, patches.iter().copied(), findings).value)
    }

    pub(super) fn init(&self, node: &Node, patches: &[&Patch], findings: &mut Findings<'_>) -> InitConfiguration {
        let base = json!({"localAPIEndpoint": self.endpoint(), "skipPhases": []});
        let mut init: InitConfiguration = typed(self.node_document(INIT, base, node, patches, findings), findings);
        if self.config.networking.kube_proxy_mode == "none" && !skips_kube_proxy(&init) {
            init.skip_phases.push(SKIP_KUBE_PROXY.to_owned());
        }
        init
    }

    pub(super) fn join(&self, node: &Node, patches: &[&Patch], findings: &mut Findings<'_>) -> JoinConfiguration {
        let mut base = json!({"skipPhases": []});
        if node.role == super::config::Role::ControlPlane {
            base["controlPlane"] = json!({"localAPIEndpoint": self.endpoint()});
        }
        let mut document = self.node_document(JOIN, base, node, patches, findings);
        if let Some(seconds) = take_duration(&mut document, "discovery.timeout", 1, findings) {
            json_patch::merge(&mut document.value, &json!({"timeouts": {"discoverySeconds": seconds}}));
        }
        refuse_any(&mut document, &["discovery.bootstrapToken", "discovery.file"], findings);
        typed(document, findings)
    }

    fn endpoint(&self) -> Value {
        if network::prefers_ipv6(&self.config.networking) { json!({"advertiseAddress": "::"}) } else { json!({}) }
    }

    /// What an InitConfiguration and a JoinConfiguration have in common.
    fn node_document(
        &self,
        kind: &'static str,
        mut base: Value,
        node: &Node,
        patches: &[&Patch],
        findings: &mut Findings<'_>,
    ) -> Patched {
        let networking = &self.config.networking;
        base["nodeRegistration"]["kubeletExtraArgs"] = match networking.ip_family {
            IpFamily::Ipv4 => json!({"node-labels": ""}),
            IpFamily::Ipv6 => json!({"node-labels": "", "node-ip": "::"}),
            IpFamily::Dual if network::prefers_ipv6(networking) => {
                json!({"node-labels": "", "node-ip": IPV6_THEN_IPV4})
            }
            IpFamily::Dual => json!({"node-labels": "", "node-ip": IPV4_THEN_IPV6}),
        };
        let mut document = Patched::new(kind, base, patches.iter().copied(), findings);

        let argument = |name: &str| format!("nodeRegistration.kubeletExtraArgs.{name}");
        let own = document.take(&argument("node-labels")).map(as_text);
        let labels = node.labels.iter().map(|(key, value)| format!("{key}={value}")).chain(own);
        let labels: Vec<_> = labels.filter(|label| !label.is_empty()).collect();
        if !labels.is_empty() {
            let arguments = json!({"kubeletExtraArgs": {"node-labels": labels.join(",")}});
            json_patch::merge(&mut document.value, &json!({"nodeRegistration": arguments}));
        }
        for (name, fixed) in KUBELET_ARGUMENTS {
            if document.take(&argument(name)).map(as_text).is_some_and(|own| own != fixed) {
                document.refuse(&argument(name), OURS, findings);
            }
        }
        refuse_any(&mut document, &["nodeRegistration.name", &argument("provider-id")], findings);
        for port in ["localAPIEndpoint.bindPort", "controlPlane.localAPIEndpoint.bindPort"] {
            if document.take(port).is_some_and(|port| port != network::API_PORT) {
                document.refuse(port, "the load balancer expects 6443. Use networking.apiServerPort", findings);
            }
        }
        let timeouts = document.value["timeouts"].as_object().into_iter().flat_map(Map::keys);
        for name in timeouts.cloned().collect::<Vec<_>>() {
            if let Some(seconds) = take_duration(&mut document, &format!("timeouts.{name}"), 1, findings) {
                document.value["timeouts"][format!("{name}Seconds")] = seconds.into();
            }
        }
        document
    }

    /// Gives a node's kubelet a drop-in file with what the patches change.
    pub(super) fn configure_kubelet(
        &self,
        spec: &mut KubeadmConfigSpec,
        patches: &[&Patch],
        findings: &mut Findings<'_>,
    ) {
        let no_eviction = json!({"nodefs.available": "0%", "nodefs.inodesFree": "0%", "imagefs.available": "0%"});
        let fixed = json!({
            "cgroupDriver": "systemd",
            "cgroupRoot": "/kubelet",
            "failSwapOn": false,
            "imageGCHighThresholdPercent": 100,
            "evictionHard": no_eviction,
        });
        let mut document = Patched::new(KUBELET, fixed.clone(), patches.iter().copied(), findings);
        for (name, fixed) in fixed.as_object().into_iter().flatten() {
            if document.take(name).is_some_and(|own| own != *fixed) {
                document.refuse(name, OURS, findings);
            }
        }
        // They go into the flag, where the cluster's gates are, since that wins over a file.
        let gates = document.take("featureGates").unwrap_or_default();
        let gates = || gates.as_object().into_iter().flatten().map(|(gate, is_on)| format!("{gate}={is_on}"));
        let first_field = document.value.as_object().and_then(|fields| fields.keys().next());
        if let Some(field) = first_field.filter(|_| self.release < FIRST_WITH_DROP_INS) {
            document.refuse(field, "needs Kubernetes v1.30 or later", findings);
        }

        let has_file = first_field.is_some();
        let (init, join) = (&mut spec.init_configuration, &mut spec.join_configuration);
        let of_init = (join.control_plane.is_some()).then_some(&mut init.node_registration.kubelet_extra_args);
        for arguments in of_init.into_iter().chain([&mut join.node_registration.kubelet_extra_args]) {
            prepend_to(arguments, GATES_ARGUMENT, gates());
            arguments.extend(has_file.then(|| Arg { name: "config-dir".into(), value: KUBELET_DROP_INS.into() }));
        }
        if has_file {
            json_patch::merge(
                &mut document.value,
                &json!({"apiVersion": "kubelet.config.k8s.io/v1beta1", "kind": KUBELET}),
            );
            spec.files.push(file(&format!("{KUBELET_DROP_INS}/50-kind.conf"), yaml::write(&document.value)));
        }
    }
}

pub(super) fn skips_kube_proxy(init: &InitConfiguration) -> bool {
    init.skip_phases.iter().any(|phase| phase == SKIP_KUBE_PROXY || phase == "addon")
}

/// A flag's value may be written as a number or a boolean.
fn as_text(value: Value) -> String {
    if let Value::String(text) = value { text } else { value.to_string() }
}

fn refuse_any(document: &mut Patched, paths: &[&str], findings: &mut Findings<'_>) {
    for path in paths {
        if document.take(path).is_some() {
            document.refuse(path, OURS, findings);
        }
    }
}

/// Cluster API counts in whole seconds or days, where kubeadm has a duration.
fn take_duration(document: &mut Patched, path: &str, unit: u64, findings: &mut Findings<'_>) -> Option<i32> {
    let written = document.take(path)?;
    let seconds = written.as_str().and_then(|text| duration::parse(text).ok()).map(|duration| duration.as_secs());
    let count = seconds.filter(|seconds| seconds % unit == 0).and_then(|seconds| (seconds / unit).try_into().ok());
    if count.is_none() {
        let wanted = if unit == 1 { "a duration such as 4m" } else { "whole days, such as 48h" };
        document.refuse(path, format!("must be {wanted}"), findings);
    }
    count
}

/// What is left of a document has the fields of Cluster API's type for it.
fn typed<T: DeserializeOwned + Default>(mut document: Patched, findings: &mut Findings<'_>) -> T {
    patches::arguments_as_lists(&mut document.value);
    yaml::drop_nulls(&mut document.value);
    let (initial, rest) = document.kind.split_at(1);
    let field = format!("{}{rest}", initial.to_lowercase());
    let config = json!({
        "apiVersion": "bootstrap.cluster.x-k8s.io/v1beta2",
        "kind": "KubeadmConfig",
        "metadata": {"name": "kind"},
        "spec": {&field: document.value},
    });
    let mistakes = input::mistakes(&config);
    for mistake in &mistakes {
        let path = mistake.field.trim_start_matches(&format!("spec.{field}."));
        document.refuse(path, &mistake.problem, findings);
    }
    match serde_path_to_error::deserialize(&document.value) {
        Ok(settings) => return settings,
        Err(error) if mistakes.is_empty() => document.refuse(&error.path().to_string(), error.inner(), findings),
        Err(_) => {}
    }
    T::default()
}

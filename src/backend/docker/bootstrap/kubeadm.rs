//! Fits kubeadm's configuration to a node that is a container.

use std::net::IpAddr;

use serde_json::{Map, Value, json};

use super::patches;
use crate::api::node_setup::{IPV4_THEN_IPV6, IPV6_THEN_IPV4, KUBELET_ARGUMENTS};
use crate::backend::docker::node::CONTAINERD_SOCKET;
use crate::render::yaml;

const CONFIG_FILES: [&str; 3] =
    ["/run/kubeadm/kubeadm.yaml", "/run/kubeadm/kubeadm-join-config.yaml", "/etc/kubeadm.yml"];

/// Checks of the host, which a container neither sees in full nor can change.
const IGNORED_CHECKS: [&str; 4] =
    ["FileContent--proc-sys-net-bridge-bridge-nf-call-iptables", "NumCPU", "Swap", "SystemVerification"];

/// Where the older API and the newer set how long a control plane may take to start.
const START_LIMITS: [&str; 2] = ["/apiServer/timeoutForControlPlane", "/timeouts/controlPlaneComponentHealthCheck"];

#[derive(Debug, PartialEq)]
pub(super) struct Adapted {
    pub(super) content: String,
    pub(super) needs_patches: bool,
}

/// `None` for any other file, and for one that kubeadm will refuse by itself.
pub(super) fn adapt(path: &str, content: &[u8], rootless: bool) -> Option<Adapted> {
    let mut documents = read(path, content)?;
    let is = |document: &Value, kind: &str| document["kind"] == kind;
    let limit_is_set = documents.iter().any(|document| START_LIMITS.iter().any(|at| document.pointer(at).is_some()));

    let own = documents.iter_mut().find(|d| is(d, "InitConfiguration") || is(d, "JoinConfiguration"))?;
    let initialises = is(own, "InitConfiguration");
    let needs_patches = patches::refer(own, limit_is_set);
    let arguments_are_a_map = own["apiVersion"] == "kubeadm.k8s.io/v1beta3";
    let registration = child(own.as_object_mut()?, "nodeRegistration", json!({})).as_object_mut()?;
    child(registration, "criSocket", json!(format!("unix://{CONTAINERD_SOCKET}")));
    set_kubelet_arguments(registration, arguments_are_a_map)?;
    if rootless {
        add_feature_gate(registration, "KubeletInUserNamespace=true")?;
    }
    ignore_checks(registration)?;
    // kubeadm would insist on its own pause image, which kind's nodes lack and do not use. The kubelet still pulls
    // whatever a pod needs.
    if registration.get("imagePullPolicy").is_none_or(|policy| policy != "Always") {
        registration.insert("imagePullPolicy".into(), "Never".into());
    }

    if initialises {
        spare_the_hosts_sysctls(&mut documents, rootless)?;
    }
    Some(Adapted { content: yaml::write_all(&documents), needs_patches })
}

/// Otherwise kube-proxy sets sysctls that are the whole host's, and exits when it may not.
fn spare_the_hosts_sysctls(documents: &mut Vec<Value>, rootless: bool) -> Option<()> {
    const KIND: &str = "KubeProxyConfiguration";
    if documents.iter().all(|document| document["kind"] != KIND) {
        documents.push(json!({"apiVersion": "kubeproxy.config.k8s.io/v1alpha1", "kind": KIND}));
    }
    let proxy = documents.iter_mut().find(|document| document["kind"] == KIND)?.as_object_mut()?;
    let conntrack = child(proxy, "conntrack", json!({})).as_object_mut()?;
    child(conntrack, "maxPerCore", json!(0));
    for timeout in ["tcpEstablishedTimeout", "tcpCloseWaitTimeout"].into_iter().filter(|_| rootless) {
        child(conntrack, timeout, json!("0s"));
    }
    Some(())
}

/// The configuration of a `kubeadm init` with these settings for kube-proxy, unless it has its own.
pub(super) fn with_kube_proxy(path: &str, content: &[u8], settings: &Value) -> Option<String> {
    let documents = read(path, content)?;
    let has = |kind: &str| documents.iter().any(|document| document["kind"] == kind);
    (has("InitConfiguration") && !has("KubeProxyConfiguration"))
        .then(|| yaml::write_all(documents.iter().chain([settings])))
}

/// The configuration with the node's addresses, if its kubelet asks for one of each family.
pub(super) fn with_addresses(path: &str, content: &[u8], addresses: &[IpAddr]) -> Option<String> {
    let mut documents = read(path, content)?;
    let flag = match documents.iter_mut().find_map(|it| it.pointer_mut("/nodeRegistration/kubeletExtraArgs"))? {
        Value::Array(flags) => flags.iter_mut().find(|flag| flag["name"] == "node-ip")?.get_mut("value")?,
        flags => flags.get_mut("node-ip")?,
    };
    let (v4, v6) = (addresses.iter().find(|it| it.is_ipv4())?, addresses.iter().find(|it| it.is_ipv6())?);
    *flag = match flag.as_str()? {
        IPV4_THEN_IPV6 => format!("{v4},{v6}").into(),
        IPV6_THEN_IPV4 => format!("{v6},{v4}").into(),
        _ => return None,
    };
    Some(yaml::write_all(&documents))
}

/// The configuration with certificates that last `days`, unless it says how long. Before v1beta4 it cannot.
pub(super) fn with_validity(path: &str, content: &[u8], days: u32) -> Option<String> {
    let mut documents = read(path, content)?;
    let has_place = |it: &Value| it["kind"] == "ClusterConfiguration" && it["apiVersion"] == "kubeadm.k8s.io/v1beta4";
    let cluster = documents.iter_mut().find(|it| has_place(it))?.as_object_mut()?;
    child(cluster, "certificateValidityPeriod", json!(format!("{}h", days * 24)));
    Some(yaml::write_all(&documents))
}

fn read(path: &str, content: &[u8]) -> Option<Vec<Value>> {
    yaml::read(str::from_utf8(content).ok().filter(|_| CONFIG_FILES.contains(&path))?).ok()
}

/// The field, which is given `default` if it is unset or empty.
fn child<'a>(parent: &'a mut Map<String, Value>, name: &str, default: Value) -> &'a mut Value {
    let field = parent.entry(name).or_insert(Value::Null);
    if field.is_null() || *field == "" {
        *field = default;
    }
    field
}

fn set_kubelet_arguments(registration: &mut Map<String, Value>, as_map: bool) -> Option<()> {
    if as_map {
        let arguments = child(registration, "kubeletExtraArgs", json!({})).as_object_mut()?;
        arguments.extend(KUBELET_ARGUMENTS.map(|(name, value)| (name.to_owned(), json!(value))));
    } else {
        let arguments = child(registration, "kubeletExtraArgs", json!([])).as_array_mut()?;
        arguments.retain(|argument| KUBELET_ARGUMENTS.iter().all(|(name, _)| argument["name"] != *name));
        arguments.extend(KUBELET_ARGUMENTS.map(|(name, value)| json!({"name": name, "value": value})));
    }
    Some(())
}

/// The user's own gates come later, and so win.
fn add_feature_gate(registration: &mut Map<String, Value>, gate: &str) -> Option<()> {
    const NAME: &str = "feature-gates";
    match registration.get_mut("kubeletExtraArgs")? {
        Value::Array(arguments) => arguments.insert(0, json!({"name": NAME, "value": gate})),
        arguments => {
            let own = arguments[NAME].as_str().filter(|own| !own.is_empty());
            arguments[NAME] = own.map_or(gate.to_owned(), |own| format!("{gate},{own}")).into();
        }
    }
    Some(())
}

fn ignore_checks(registration: &mut Map<String, Value>) -> Option<()> {
    let ignored = child(registration, "ignorePreflightErrors", json!([])).as_array_mut()?;
    // kubeadm refuses a list that has both `all` and a single check.
    if !ignored.iter().filter_map(Value::as_str).any(|check| check.eq_ignore_ascii_case("all")) {
        ignored.extend(IGNORED_CHECKS.map(Value::from));
    }
    Some(())
}

#[cfg(test)]
mod tests {
    use super::*;

    fn adapted(text: &str) -> Vec<Value> {
        yaml::read(&adapt(CONFIG_FILES[0], text.as_bytes(), false).unwrap().content).unwrap()
    }

    #[test]
    fn an_init_gains_the_kubelet_arguments_and_a_kube_proxy_configuration() {
        let documents = adapted(
            "---\nkind: ClusterConfiguration\n---\napiVersion: kubeadm.k8s.io/v1beta4\nkind: InitConfiguration\n\
             nodeRegistration: {kubeletExtraArgs: [{name: fail-swap-on, value: 'true'}, {name: v, value: '2'}]}",
        );

        let registration = &documents[1]["nodeRegistration"];
        let arguments = registration["kubeletExtraArgs"].as_array().unwrap();
        assert_eq!(arguments.len(), KUBELET_ARGUMENTS.len() + 1);
        assert!(arguments.contains(&json!({"name": "v", "value": "2"})));
        assert!(arguments.contains(&json!({"name": "fail-swap-on", "value": "false"})));
        assert_eq!(registration["criSocket"], "unix:///run/containerd/containerd.sock");
        assert_eq!(documents[2]["conntrack"]["maxPerCore"], 0);
    }

    #[test]
    fn a_join_of_the_older_api_keeps_its_socket_and_its_choice_to_ignore_all_checks() {
        let documents = adapted(
            "apiVersion: kubeadm.k8s.io/v1beta3\nkind: JoinConfiguration\n\
             nodeRegistration: {criSocket: unix:///own.sock, ignorePreflightErrors: [all]}",
        );

        let [join] = documents.as_slice() else { panic!("{documents:?}") };
        assert_eq!(join["nodeRegistration"]["kubeletExtraArgs"]["cgroup-root"], "/kubelet");
        assert_eq!(join["nodeRegistration"]["criSocket"], "unix:///own.sock");
        assert_eq!(join["nodeRegistration"]["ignorePreflightErrors"], json!(["all"]));
    }

    #[test]
    fn only_a_control_plane_is_patched_and_never_against_the_users_settings() {
        for (text, directory) in [
            ("kind: InitConfiguration", Some("/run/kubeadm/capdock-patches")),
            ("kind: JoinConfiguration\ncontrolPlane: {}", Some("/run/kubeadm/capdock-patches")),
            ("kind: JoinConfiguration", None),
            ("kind: InitConfiguration\npatches: {directory: /own}", Some("/own")),
            ("kind: InitConfiguration\ntimeouts: {controlPlaneComponentHealthCheck: 9m}", None),
            ("kind: InitConfiguration\n---\napiServer: {timeoutForControlPlane: 9m}", None),
        ] {
            assert_eq!(adapted(text)[0]["patches"]["directory"].as_str(), directory, "{text}");
            let needs_patches = adapt(CONFIG_FILES[0], text.as_bytes(), false).unwrap().needs_patches;
            assert_eq!(needs_patches, directory.is_some_and(|directory| directory != "/own"), "{text}");
        }
    }

    #[test]
    fn kubeadm_pulls_nothing_unless_it_is_always_to() {
        for (own, expected) in [("null", "Never"), ("IfNotPresent", "Never"), ("Always", "Always")] {
            let text = format!("kind: JoinConfiguration\nnodeRegistration: {{imagePullPolicy: {own}}}");
            assert_eq!(adapted(&text)[0]["nodeRegistration"]["imagePullPolicy"], expected);
        }
    }

    #[test]
    fn on_a_rootless_engine_the_kubelet_and_kube_proxy_leave_the_hosts_settings_alone() {
        let rootless = |version: &str, arguments: &str| {
            let text = format!(
                "apiVersion: kubeadm.k8s.io/{version}\nkind: InitConfiguration\n\
                 nodeRegistration: {{kubeletExtraArgs: {arguments}}}"
            );
            yaml::read(&adapt(CONFIG_FILES[0], text.as_bytes(), true).unwrap().content).unwrap()
        };
        let (older, newer) = (rootless("v1beta3", "{feature-gates: A=true}"), rootless("v1beta4", "[]"));

        assert_eq!(
            older[0]["nodeRegistration"]["kubeletExtraArgs"]["feature-gates"],
            "KubeletInUserNamespace=true,A=true"
        );
        assert_eq!(newer[0]["nodeRegistration"]["kubeletExtraArgs"][0]["value"], "KubeletInUserNamespace=true");
        assert_eq!(newer[1]["conntrack"]["tcpEstablishedTimeout"], "0s");
    }

    #[test]
    fn only_an_init_gets_the_settings_for_kube_proxy_and_they_still_spare_the_host() {
        let settings = json!({"kind": "KubeProxyConfiguration", "mode": "ipvs"});
        let with_settings = |text: &str| with_kube_proxy(CONFIG_FILES[0], text.as_bytes(), &settings);

        let documents = adapted(&with_settings("kind: InitConfiguration").unwrap());

        let [_, proxy] = documents.as_slice() else { panic!("{documents:?}") };
        assert_eq!((&proxy["mode"], &proxy["conntrack"]), (&json!("ipvs"), &json!({"maxPerCore": 0})));
        assert_eq!(with_settings("kind: JoinConfiguration"), None);
    }

    #[test]
    fn a_kubelet_that_asks_for_both_families_gets_the_nodes_addresses_in_its_order() {
        let addresses = ["172.30.0.3", "fd00::3"].map(|address| address.parse().unwrap());
        for (arguments, expected) in [
            ("[{name: node-ip, value: '0.0.0.0,::'}]", Some("172.30.0.3,fd00::3")),
            ("{node-ip: '::,0.0.0.0'}", Some("fd00::3,172.30.0.3")),
            ("{node-ip: '::'}", None),
        ] {
            let text = format!("nodeRegistration: {{kubeletExtraArgs: {arguments}}}");
            let changed = with_addresses(CONFIG_FILES[1], text.as_bytes(), &addresses);
            assert_eq!(changed.map(|text| text.contains(expected.unwrap())), expected.map(|_| true), "{arguments}");
        }
    }

    #[test]
    fn other_files_are_left_alone() {
        assert_eq!(adapt("/etc/own.yaml", b"kind: InitConfiguration", false), None);
        assert_eq!(adapt(CONFIG_FILES[1], b"[not, a, configuration]", false), None);
    }

    #[test]
    fn certificates_get_a_validity_where_kubeadm_takes_one_and_the_user_gave_none() {
        for (version, own, expected) in [
            ("v1beta4", "", Some("48h")),
            ("v1beta4", "certificateValidityPeriod: 1h", Some("1h")),
            ("v1beta3", "", None),
        ] {
            let text = format!("apiVersion: kubeadm.k8s.io/{version}\nkind: ClusterConfiguration\n{own}");
            let document = with_validity(CONFIG_FILES[0], text.as_bytes(), 2).map(|it| yaml::read_one(&it).unwrap());
            assert_eq!(document.unwrap_or_default()["certificateValidityPeriod"].as_str(), expected, "{text}");
        }
    }
}

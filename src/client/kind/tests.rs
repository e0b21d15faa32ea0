use super::*;
use crate::api::feature::Feature;
use crate::api::node_setup::{ContainerdPatches, KUBE_PROXY_FILE};
use crate::client::input::Source;
use crate::client::manifest::Manifest;
use crate::client::resolver::Resolver;

const HEADER: &str = "kind: Cluster\napiVersion: kind.x-k8s.io/v1alpha4\n";
const INGRESS: &str = r#"
nodes:
- role: control-plane
  labels: {tier: 1, empty: }
  kubeadmConfigPatches:
  - |
    kind: InitConfiguration
    nodeRegistration:
      kubeletExtraArgs:
        node-labels: "ingress-ready=true"
  extraPortMappings:
  - {containerPort: 80, hostPort: 8080, protocol: TCP}
  - {containerPort: 443, hostPort: 443, listenAddress: "::"}
"#;

fn demo() -> ClusterName {
    ClusterName { namespace: "default".into(), name: "demo".into() }
}

fn convert_for(version: &str, text: &str) -> Result<Converted> {
    let documents = input::documents([Source::new("kind.yaml", &format!("{HEADER}{text}"))])?;
    let mut config = KindConfig::among(&documents)?.unwrap();
    let mut shape = Shape::default();
    config.absorb(&mut shape, false)?;
    shape.kubernetes_version.get_or_insert(version.to_owned());
    config.convert(&demo(), &shape, None)
}

fn convert(text: &str) -> Converted {
    convert_for("v1.34.3", text).unwrap()
}

impl Converted {
    fn all(&self, kind: &str) -> Vec<&Value> {
        self.documents.iter().filter(|document| document["kind"] == kind).collect()
    }

    /// The control plane's settings for kubeadm.
    fn kubeadm(&self) -> &Value {
        &self.all("KubeadmControlPlane")[0]["spec"]["kubeadmConfigSpec"]
    }

    fn file(&self, path: &str) -> &str {
        let file = self.kubeadm()["files"].as_array().unwrap().iter().find(|file| file["path"] == path);
        file.unwrap_or_else(|| panic!("no {path}"))["content"].as_str().unwrap()
    }
}

fn flags(list: &Value) -> Vec<String> {
    let text = |value: &Value| value.as_str().unwrap().to_owned();
    list.as_array().into_iter().flatten().map(|flag| text(&flag["name"]) + "=" + &text(&flag["value"])).collect()
}

#[tokio::test]
async fn an_empty_configuration_is_one_node_with_every_feature_and_kinds_ranges() {
    let converted = convert("");
    let manifest = Manifest::of("kind.yaml", &converted.documents, &demo()).unwrap();
    let objects: Vec<_> = manifest.objects().cloned().collect();

    Resolver { files: &objects, client: None }.check_references(&objects, &manifest.origins).await.unwrap();
    assert!(Feature::ALL.iter().all(|feature| feature.is_on(&manifest.cluster.metadata)));
    assert_eq!(manifest.cluster.body["spec"]["clusterNetwork"]["services"]["cidrBlocks"], json!(["10.96.0.0/16"]));
    let replicas = ["KubeadmControlPlane", "MachineDeployment"].map(|kind| &converted.all(kind)[0]["spec"]["replicas"]);
    assert_eq!(replicas, [1, 0]);
}

#[test]
fn the_only_nodes_labels_also_reach_its_successor_and_its_ports_are_on_loopback_unless_they_say() {
    let converted = convert(INGRESS);
    for configuration in ["initConfiguration", "joinConfiguration"] {
        let found = flags(&converted.kubeadm()[configuration]["nodeRegistration"]["kubeletExtraArgs"]);
        assert_eq!(found, ["node-labels=empty=,tier=1,ingress-ready=true"]);
    }
    assert_eq!(Port::list(&converted.ports).unwrap(), "127.0.0.1:8080:80,[::]:443:443");
    assert_eq!(convert(&INGRESS.replace('\n', " # why\r\n").replace("| # why", "|")).documents, converted.documents);
}

#[test]
fn workers_that_are_alike_share_a_deployment() {
    let converted = convert(
        "nodes:\n- {role: worker}\n- {image: 'kindest/node:v1.33.4'}\n- {role: worker, labels: {a: b}}\n- {role: worker}\n\
         - {role: worker, image: 'kindest/node:v1.32.3', extraMounts: [{hostPath: data, containerPath: /data}]}",
    );
    let summary = |it: &&Value| {
        json!([it["metadata"]["name"], it["spec"]["replicas"], it["spec"]["template"]["spec"]["version"]])
    };
    assert_eq!(
        converted.all("MachineDeployment").iter().map(summary).collect::<Value>(),
        json!([["demo-md-0", 2, "v1.33.4"], ["demo-md-1", 1, "v1.33.4"], ["demo-md-2", 1, "v1.32.3"]])
    );
    let mount =
        &converted.all("DevMachineTemplate")[2]["spec"]["template"]["spec"]["backend"]["docker"]["extraMounts"][0];
    assert_eq!(mount["hostPath"], json!(std::env::current_dir().unwrap().join("data")));
}

#[test]
fn patches_apply_in_kinds_order_and_in_either_of_kubeadms_versions() {
    let converted = convert(
        r#"
featureGates: {A: true}
runtimeConfig: {api/alpha: true}
kubeadmConfigPatches:
- |
  kind: ClusterConfiguration
  metadata: {name: config}
  networking: {serviceSubnet: 10.0.0.0/16, dnsDomain: example.test}
  apiServer: {certSANs: [one], timeoutForControlPlane: 2m, extraArgs: {v: 1, audit: "yes"}}
  ---
  kind: KubeProxyConfiguration
  mode: ipvs
kubeadmConfigPatchesJSON6902:
- {group: kubeadm.k8s.io, version: v1beta4, kind: ClusterConfiguration, patch: '[{op: add, path: /apiServer/extraArgs/-, value: {name: x, value: "1"}}]'}
nodes:
- kubeadmConfigPatches:
  - '{kind: ClusterConfiguration, apiServer: {certSANs: [two], extraArgs: [{name: v, value: "2"}, {name: audit}]}}'
  - '{kind: KubeletConfiguration, maxPods: 7, featureGates: {A: false}}'
- role: worker
"#,
    );
    let (kubeadm, worker) =
        (converted.kubeadm(), &converted.all("KubeadmConfigTemplate")[0]["spec"]["template"]["spec"]);
    let server = &kubeadm["clusterConfiguration"]["apiServer"];

    assert_eq!(flags(&server["extraArgs"]), ["runtime-config=api/alpha=true", "v=2", "x=1", "feature-gates=A=true"]);
    assert_eq!(server["certSANs"], json!(["localhost", "127.0.0.1", "one", "two"]));
    assert_eq!(kubeadm["joinConfiguration"]["timeouts"], json!({"controlPlaneComponentHealthCheckSeconds": 120}));
    let network = &converted.documents[0]["spec"]["clusterNetwork"];
    assert_eq!(
        json!([network["services"]["cidrBlocks"], network["serviceDomain"]]),
        json!([["10.0.0.0/16"], "example.test"])
    );
    let proxy = yaml::read_one(converted.file(KUBE_PROXY_FILE)).unwrap();
    assert_eq!(json!([proxy["mode"], proxy["featureGates"]]), json!(["ipvs", {"A": true}]));
    assert!(worker["files"][0]["content"].as_str().unwrap().contains("maxPods: 7"));
    assert_eq!(
        flags(&worker["joinConfiguration"]["nodeRegistration"]["kubeletExtraArgs"]),
        ["config-dir=/etc/capdock/kubelet.conf.d", "feature-gates=A=true,A=false"]
    );
}

#[test]
fn of_a_patch_in_two_versions_the_one_counts_that_kind_would_use() {
    let text = "kubeadmConfigPatches:\n\
        - '{apiVersion: kubeadm.k8s.io/v1beta3, kind: ClusterConfiguration, scheduler: {extraArgs: {old: a}}}'\n\
        - '{apiVersion: kubeadm.k8s.io/v1beta4, kind: ClusterConfiguration, scheduler: {extraArgs: [{name: new, value: b}]}}'\n\
        - '{apiVersion: kubeadm.k8s.io/v1beta2, kind: ClusterConfiguration, scheduler: {extraArgs: {gone: c}}}'";
    for (version, expected) in [("v1.35.0", "old=a"), ("v1.36.0", "new=b")] {
        let converted = convert_for(version, text).unwrap();
        assert_eq!(flags(&converted.kubeadm()["clusterConfiguration"]["scheduler"]["extraArgs"]), [expected]);
        assert_eq!(
            converted.notes,
            ["kind.yaml:6: kubeadmConfigPatches[2]: has no effect, as in kind: kubeadm.k8s.io/v1beta2 is not in use"]
        );
    }
}

#[test]
fn the_network_can_be_left_to_others_and_be_of_both_families() {
    let converted = convert(
        "networking: {ipFamily: dual, disableDefaultCNI: true, kubeProxyMode: none, apiServerAddress: 0.0.0.0, apiServerPort: 7443}",
    );
    let (cluster, init) = (&converted.documents[0], &converted.kubeadm()["initConfiguration"]);

    assert_eq!(cluster["metadata"]["labels"][label::CNI], "none");
    assert_eq!(cluster["spec"]["clusterNetwork"]["pods"]["cidrBlocks"], json!(["10.244.0.0/16", "fd00:10:244::/56"]));
    assert_eq!(flags(&init["nodeRegistration"]["kubeletExtraArgs"]), ["node-ip=0.0.0.0,::"]);
    assert_eq!(init["skipPhases"], json!(["addon/kube-proxy"]));
    assert_eq!(converted.kubeadm()["clusterConfiguration"]["apiServer"]["certSANs"][2], "0.0.0.0");
    assert_eq!(Port::list(&converted.ports).unwrap(), "0.0.0.0:7443:16443");
}

#[test]
fn mirrors_become_files_of_hosts_and_the_rest_stays_a_patch() {
    let converted = convert(
        r#"
containerdConfigPatches:
- |
  [plugins."io.containerd.grpc.v1.cri".registry.mirrors."docker.io"]
    endpoint = ["https://z.test/v2/hub", "http://a.test:5000"]
- |
  [plugins."io.containerd.grpc.v1.cri".registry.configs."z.test".tls]
    insecure_skip_verify = true
  [plugins."io.containerd.grpc.v1.cri"]
    enable_cdi = true
"#,
    );
    let text = converted.file("/etc/containerd/certs.d/docker.io/hosts.toml");
    let capabilities = json!(["pull", "resolve"]);
    let hosts = json!({
        "https://z.test/v2/hub": {"capabilities": capabilities, "override_path": true, "skip_verify": true},
        "http://a.test:5000": {"capabilities": capabilities},
    });
    assert_eq!(toml::from_str::<Value>(text).unwrap()["host"], hosts);
    assert!(text.find("z.test") < text.find("a.test"));
    let patches = converted.file(ContainerdPatches::FILE);
    assert!(
        patches.contains("enable_cdi") && patches.contains("config_path") && !patches.contains("mirrors"),
        "{patches}"
    );
}

#[test]
fn what_cannot_be_honoured_is_refused_by_name() {
    let mapping = |fields: &str| format!("nodes: [{{extraPortMappings: [{{{fields}}}]}}]");
    let patch = |patch: &str| format!("kubeadmConfigPatches: ['{{kind: InitConfiguration}}', '{{{patch}}}']");
    let port = |host: u16| format!("extraPortMappings: [{{containerPort: 80, hostPort: {host}}}]");
    let cases = [
        ("nodes: [{rol: worker}]".to_owned(), "nodes[0].rol: unknown field"),
        ("nodes: [{role: worker}]".to_owned(), "nodes: needs a control-plane node"),
        ("nodes: [{}, {}]".to_owned(), "nodes: has 2 control-plane nodes"),
        ("nodes: [{}, {}, {image: other}]".to_owned(), "nodes[2].image: differs from nodes[0]"),
        ("nodes: [{}, {}, {labels: {a: b}}]".to_owned(), "nodes[2]: has other labels or patches than nodes[1]"),
        ("nodes: [{labels: {a: 'b,c=d'}}]".to_owned(), "nodes[0].labels: "),
        (
            "nodes: [{}, {role: worker, extraMounts: [{propagation: Bidirectional}]}]".to_owned(),
            "nodes[1].extraMounts[0].propagation: ",
        ),
        (mapping("containerPort: 53, hostPort: 53, protocol: udp"), "nodes[0].extraPortMappings[0].protocol: only TCP"),
        (mapping("containerPort: 80"), "nodes[0].extraPortMappings[0].hostPort: "),
        (
            format!("nodes: [{{{}}}, {{role: worker, {}}}]", port(80), port(81)),
            "nodes[1].extraPortMappings[0].containerPort: ",
        ),
        ("networking: {podSubnet: 'fd00::/56'}".to_owned(), "networking.podSubnet: "),
        ("networking: {kubeProxyMode: userspace}".to_owned(), "networking.kubeProxyMode: "),
        ("networking: {dnsSearch: ['a; reboot']}".to_owned(), "networking.dnsSearch: "),
        ("containerdConfigPatches: ['[a']".to_owned(), "containerdConfigPatches[0]: is not TOML"),
        (
            patch("kind: ClusterConfiguration, apiServr: {}"),
            "kubeadmConfigPatches[1]: ClusterConfiguration.apiServr: unknown field; did",
        ),
        (
            patch("kind: ClusterConfiguration, controlPlaneEndpoint: a"),
            "kubeadmConfigPatches[1]: ClusterConfiguration.controlPlaneEndpoint: ",
        ),
        (
            patch("kind: InitConfiguration, nodeRegistration: {name: a}"),
            "kubeadmConfigPatches[1]: InitConfiguration.nodeRegistration.name: ",
        ),
        (
            patch("kind: KubeletConfiguration, failSwapOn: true"),
            "kubeadmConfigPatches[1]: KubeletConfiguration.failSwapOn: ",
        ),
        (
            "kubeadmConfigPatchesJSON6902: [{kind: InitConfiguration, patch: '[{op: remove, path: /none}]'}]"
                .to_owned(),
            "kubeadmConfigPatchesJSON6902[0]: ",
        ),
    ];
    for (text, expected) in cases {
        let error = convert_for("v1.34.3", &text).err().unwrap_or_else(|| panic!("{text}")).to_string();
        assert!(
            error.starts_with(&format!("kind.yaml:3: {expected}")) && error.lines().count() == 1,
            "{text}\n{error}"
        );
    }
}

#[test]
fn a_patch_of_any_shape_is_taken_or_refused_without_a_panic() {
    let fields = ["apiServer", "networking", "nodeRegistration", "timeouts", "discovery", "featureGates", "etcd"];
    for kind in ["Cluster", "Init", "Join", "Kubelet", "KubeProxy"] {
        for (field, value) in fields.iter().flat_map(|field| ["null", "1", "[a]", "{a: [b]}"].map(|it| (field, it))) {
            let text = format!("kubeadmConfigPatches: ['{{kind: {kind}Configuration, {field}: {value}}}']");
            match convert_for("v1.34.3", &text) {
                Ok(converted) => drop(Manifest::of("kind.yaml", &converted.documents, &demo()).unwrap()),
                Err(error) => {
                    assert!(error.to_string().starts_with("kind.yaml:3: kubeadmConfigPatches[0]: "), "{error}")
                }
            }
        }
    }
}

//! The backend as its clients meet it: through TLS, with a real Kubernetes client.

mod api;
mod machines;
mod pods;
mod restarts;

use base64::prelude::{BASE64_STANDARD, Engine};
use k8s_openapi::api::core::v1::{Node, Pod, Secret};
use kube::api::PostParams;
use kube::config::KubeConfigOptions;
use kube::{Api, Client, Config};
use serde::de::DeserializeOwned;
use serde_json::{Value, json};
use tempfile::TempDir;

use super::world::Event;
use super::*;
use crate::api::identity::ClusterId;
use crate::backend::Ranges;
use crate::pki::{Authority, Certificate, KeyAlgorithm, Kubeconfig};
use crate::render::yaml;

const TOKEN: &str = "abcdef.0123456789abcdef";

struct Lab {
    directory: TempDir,
    memory: Arc<Memory>,
    balancer: BalancerSpec,
    ca: Authority,
}

impl Lab {
    fn new() -> Self {
        let directory = TempDir::new().unwrap();
        let balancer = BalancerSpec {
            cluster: ClusterRef { namespace: "ns".into(), name: "lab".into(), id: ClusterId::random() },
            ranges: Ranges::default(),
            host: None,
            port: None,
            published: None,
            container: Default::default(),
            template: None,
            members: Vec::new(),
            ports: Vec::new(),
            nodes: Vec::new(),
            may_create: true,
            fault: None,
        };
        let memory = Memory::open(directory.path().into());
        memory.balance(&balancer).unwrap();
        Self { directory, memory, balancer, ca: authority() }
    }

    /// With the control-plane machine `cp-1`, a bootstrap token, and the worker `worker-1`.
    async fn running() -> Self {
        let lab = Self::new();
        lab.init("cp-1", None);
        lab.add_token("2999-01-01T00:00:00Z").await;
        lab.join("worker-1", None);
        lab
    }

    fn cluster(&self) -> Arc<Cluster> {
        self.memory.find_exact(&self.balancer.cluster).unwrap().unwrap()
    }

    fn write<T>(&self, change: impl FnOnce(&mut World, Timestamp) -> T) -> T {
        self.cluster().write(change).unwrap()
    }

    fn init(&self, name: &str, fault: Option<MachineFault>) {
        self.boot(name, fault, &["kubeadm init --config /run/kubeadm.yaml"]);
    }

    fn join(&self, name: &str, fault: Option<MachineFault>) {
        self.boot(name, fault, &["kubeadm join --config /run/kubeadm.yaml"]);
    }

    /// A machine whose name starts with `cp` belongs to the control plane.
    fn boot(&self, name: &str, fault: Option<MachineFault>, commands: &[&str]) {
        let control_plane = name.starts_with("cp");
        let spec = MachineSpec {
            id: MachineRef { namespace: "ns".into(), cluster: "lab".into(), name: name.into() },
            uid: name.into(),
            owner: name.into(),
            cluster_id: self.balancer.cluster.id.clone(),
            role: if control_plane { Role::ControlPlane } else { Role::Worker },
            version: Some("v1.33.4".into()),
            failure_domain: None,
            pool_label: None,
            ranges: Ranges::default(),
            container: Default::default(),
            timings: Default::default(),
            is_stopped: false,
            fault: None,
        };
        self.write(|world, now| world.add_machine(name, |address| new_machine(&spec, address, now), now));
        self.write(|world, now| {
            let cluster_configuration = world.cluster_configuration();
            let reader = Reader { name, control_plane, delays: Delays::default(), cluster_configuration };
            let script = reader.read(&self.bootstrap_data(commands));
            world.set_fault(name, fault, now);
            world.start_bootstrap(name, script.actions, script.credentials, now);
        });
    }

    fn bootstrap_data(&self, commands: &[&str]) -> BootstrapData {
        let hash = Certificate::from_pem(self.ca.cert()).unwrap().public_key_hash();
        let kubeadm = yaml::write_all(&[
            json!({"kind": "ClusterConfiguration", "kubernetesVersion": "v1.33.4"}),
            json!({"kind": "JoinConfiguration", "discovery": {"bootstrapToken": {"token": TOKEN, "caCertHashes": [hash]}}}),
        ]);
        let mut files = vec![json!({"path": "/run/kubeadm.yaml", "content": kubeadm})];
        for ca in ["ca", "etcd/ca"] {
            files.push(json!({"path": format!("/etc/kubernetes/pki/{ca}.crt"), "content": self.ca.cert()}));
            files.push(json!({"path": format!("/etc/kubernetes/pki/{ca}.key"), "content": self.ca.key().expose()}));
        }
        let value = format!("write_files: {}\nruncmd: {}\n", json!(files), json!(commands)).into_bytes();
        BootstrapData { format: "cloud-config".into(), value }
    }

    async fn add_token(&self, expiration: &str) {
        let (id, secret) = TOKEN.split_once('.').unwrap();
        let token = typed(json!({
            "metadata": {"name": format!("bootstrap-token-{id}")},
            "type": "bootstrap.kubernetes.io/token",
            "data": {"token-id": BASE64_STANDARD.encode(id)},
            "stringData": {
                "token-secret": secret,
                "expiration": expiration,
                "usage-bootstrap-authentication": "true",
                "usage-bootstrap-signing": "true",
            },
        }));
        let secrets = Api::<Secret>::namespaced(self.client().await, "kube-system");
        secrets.create(&PostParams::default(), &token).await.unwrap();
    }

    fn set_fault(&self, name: &str, fault: Option<MachineFault>) {
        self.write(|world, now| world.set_fault(name, fault, now));
    }

    fn bootstrap(&self, name: &str) -> Bootstrap {
        self.write(|world, _| world.machine(name).unwrap().state(name).bootstrap)
    }

    /// The machines to which `event` happened, in order.
    fn history(&self, event: Event) -> Vec<String> {
        let records = self.write(|world, _| world.history().to_vec());
        records.into_iter().filter(|record| record.event == event).map(|record| record.machine).collect()
    }

    async fn client(&self) -> Client {
        self.client_signed_by(&self.ca).await
    }

    async fn client_signed_by(&self, issuer: &Authority) -> Client {
        let server = format!("https://127.0.0.1:{}", self.write(|world, _| world.cluster.port));
        let text = Kubeconfig::admin("lab", &server, issuer).unwrap().to_yaml();
        let kubeconfig = kube::config::Kubeconfig::from_yaml(text.expose()).unwrap();
        let mut config = Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        config.root_cert = Some(vec![pem::parse(self.ca.cert()).unwrap().into_contents()]);
        (config.default_retry, config.proxy_url) = (false, None);
        config.try_into().unwrap()
    }

    async fn nodes(&self) -> Api<Node> {
        Api::all(self.client().await)
    }

    async fn pods(&self) -> Api<Pod> {
        Api::namespaced(self.client().await, "default")
    }
}

fn authority() -> Authority {
    Authority::generate("kubernetes", KeyAlgorithm::EcdsaP256, 1).unwrap()
}

fn typed<T: DeserializeOwned>(value: Value) -> T {
    serde_json::from_value(value).unwrap()
}

/// The `Status` with which a request was refused.
fn refusal<T: std::fmt::Debug>(result: kube::Result<T>) -> kube::core::Status {
    match result {
        Err(kube::Error::Api(status)) => *status,
        other => panic!("expected a refusal, got {other:?}"),
    }
}

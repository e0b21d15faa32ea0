//! Another project's bootstrap and control-plane providers, reduced to what the contract asks of them.

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use rcgen::{CertificateParams, DnType, ExtendedKeyUsagePurpose, KeyPair};

use super::authority::Authority;
use crate::support::{Cluster, Namespace, Object, Value, json};

const CONTROL_PLANE: &str = "ToyControlPlane";
const CONFIG: &str = "ToyConfig";
const TEMPLATE: &str = "ToyConfigTemplate";
const VERSION: &str = "v1alpha1";

/// It makes the one cluster that is named after its contract.
pub struct Toy<'a> {
    ns: &'a Namespace,
    contract: &'static str,
    cluster: Cluster,
    ca: Authority,
}

impl<'a> Toy<'a> {
    pub fn new(ns: &'a Namespace, contract: &'static str) -> Self {
        Self { ns, contract, cluster: Cluster::in_memory(contract).workers(1), ca: Authority::lasting_days(365) }
    }

    /// Takes a cluster from before the provider is installed to after it is deleted.
    pub async fn live_a_clusters_life(&self) {
        let (ns, name) = (self.ns, self.cluster.name());
        let cluster =
            self.cluster.clone().with("Cluster", json!({"spec": {"controlPlaneRef": self.to(CONTROL_PLANE)}}));
        let bootstrap = json!({"spec": {"template": {"spec": {"bootstrap": {"configRef": self.to(TEMPLATE)}}}}});
        let mut manifest = cluster.with("MachineDeployment", bootstrap).objects();
        manifest.retain(|object| !object.kind().starts_with("Kubeadm"));
        ns.apply_all(&manifest).await;
        let has_endpoint = |cluster: &Value| cluster["spec"]["controlPlaneEndpoint"]["port"].is_u64();
        let endpoint = ns.wait_until("Cluster", name, "has an endpoint", has_endpoint).await["spec"].clone();

        self.install().await;
        self.create(CONTROL_PLANE, json!({"replicas": 1, "version": "v1.34.3"})).await;
        self.create(TEMPLATE, json!({"template": {"spec": {}}})).await;
        self.wait_until_owned(CONTROL_PLANE, "Cluster").await;
        self.write_kubeconfig(&endpoint["controlPlaneEndpoint"]).await;
        self.start_control_plane().await;
        self.start_worker().await;

        ns.wait_for_machines(&self.cluster, 2).await;
        let counted = |cluster: &Value| cluster["status"]["controlPlane"]["upToDateReplicas"] == 1;
        ns.wait_until("Cluster", name, "counts its control plane", counted).await;
        ns.wait_for_condition("Cluster", name, "Available").await;

        ns.delete("Cluster", name).await;
        ns.wait_for("the control plane to be deleted", async || self.list(CONTROL_PLANE).await.is_empty()).await;
        ns.delete("Machine", name).await;
        ns.wait_until_gone("Cluster", name).await;
        assert_eq!(self.list(CONFIG).await, [Value::Null; 0]);
    }

    async fn install(&self) {
        for kind in [CONTROL_PLANE, CONFIG, TEMPLATE] {
            let plural = self.resource(kind).plural;
            let name = format!("{plural}.{}", self.group());
            let schema = json!({"openAPIV3Schema": {"type": "object", "x-kubernetes-preserve-unknown-fields": true}});
            let crd = json!({
                "kind": "CustomResourceDefinition",
                "metadata": {"name": name, "labels": {format!("cluster.x-k8s.io/{}", self.contract): VERSION}},
                "spec": {
                    "group": self.group(), "scope": "Namespaced", "names": {"kind": kind, "plural": plural},
                    "versions": [{"name": VERSION, "served": true, "storage": true, "schema": schema}],
                },
            });
            self.ns.create(&crd).await;
            self.ns.wait_for_condition("CustomResourceDefinition", &name, "Established").await;
        }
    }

    async fn start_control_plane(&self) {
        let (ns, name) = (self.ns, self.cluster.name());
        self.create(CONFIG, json!({})).await;
        let host = json!({"kind": "DevMachine", "metadata": {"name": name}, "spec": {"backend": {"inMemory": {}}}});
        ns.apply(&host).await;
        // Each provider writes core objects in the version that it was built with.
        let refer = |group: &str, version: &str, kind: &str| match self.contract {
            "v1beta1" => json!({"apiVersion": format!("{group}/{version}"), "kind": kind, "name": name}),
            _ => json!({"apiGroup": group, "kind": kind, "name": name}),
        };
        let plane = self.list(CONTROL_PLANE).await.remove(0);
        let owner = json!({
            "apiVersion": plane["apiVersion"], "kind": CONTROL_PLANE, "name": name, "uid": plane.uid(), "controller": true,
        });
        let machine = json!({
            "apiVersion": format!("cluster.x-k8s.io/{}", self.contract),
            "kind": "Machine",
            "metadata": {"name": name, "labels": {"cluster.x-k8s.io/control-plane": ""}, "ownerReferences": [owner]},
            "spec": {
                "clusterName": name,
                "version": "v1.34.3",
                "bootstrap": {"configRef": refer(&self.group(), VERSION, CONFIG)},
                "infrastructureRef": refer("infrastructure.cluster.x-k8s.io", self.contract, "DevMachine"),
            },
        });
        ns.apply(&machine).await;

        self.wait_until_owned(CONFIG, "Machine").await;
        let mut files = vec![json!({"path": "/run/init.yaml", "content": "kind: ClusterConfiguration"})];
        for ca in ["ca", "etcd/ca"] {
            files.push(json!({"path": format!("/etc/kubernetes/pki/{ca}.crt"), "content": self.ca.cert}));
            files.push(json!({"path": format!("/etc/kubernetes/pki/{ca}.key"), "content": self.ca.key}));
        }
        let commands = ["kubeadm init --config /run/init.yaml"];
        self.provide_data(name, &format!("write_files: {}\nruncmd: {}", json!(files), json!(commands))).await;

        ns.wait_for_condition("DevMachine", name, "Ready").await;
        let status = match self.contract {
            "v1beta1" => json!({"initialized": true, "ready": true, "updatedReplicas": 1, "unavailableReplicas": 0}),
            _ => json!({"initialization": {"controlPlaneInitialized": true}, "upToDateReplicas": 1}),
        };
        self.report(CONTROL_PLANE, name, json!({"replicas": 1, "version": "v1.34.3"})).await;
        self.report(CONTROL_PLANE, name, status).await;
    }

    async fn start_worker(&self) {
        let cloned = async || self.list(CONFIG).await.into_iter().find(|config| config.name() != self.cluster.name());
        let config = self.ns.wait_for("a config made from the template", cloned).await;
        self.provide_data(config.name(), "runcmd: [toy-agent]").await;
    }

    async fn provide_data(&self, config: &str, cloud_config: &str) {
        self.write_secret(config, &format!("#cloud-config\n{cloud_config}\n")).await;
        let status = match self.contract {
            "v1beta1" => json!({"dataSecretName": config, "ready": true}),
            _ => json!({"dataSecretName": config, "initialization": {"dataSecretCreated": true}}),
        };
        self.report(CONFIG, config, status).await;
    }

    async fn write_kubeconfig(&self, endpoint: &Value) {
        let (key, mut params) = (KeyPair::generate().unwrap(), CertificateParams::default());
        params.distinguished_name.push(DnType::OrganizationName, "system:masters");
        params.extended_key_usages = vec![ExtendedKeyUsagePurpose::ClientAuth];
        let cert = params.signed_by(&key, &self.ca.issuer()).unwrap().pem();
        let [ca, cert, key] = [&self.ca.cert, &cert, &key.serialize_pem()].map(|pem| BASE64_STANDARD.encode(pem));
        let server = format!("https://{}:{}", endpoint.text("/host"), endpoint["port"]);
        let kubeconfig = json!({
            "clusters": [{"name": "toy", "cluster": {"server": server, "certificate-authority-data": ca}}],
            "users": [{"name": "toy", "user": {"client-certificate-data": cert, "client-key-data": key}}],
            "contexts": [{"name": "toy", "context": {"cluster": "toy", "user": "toy"}}],
            "current-context": "toy",
        });
        self.write_secret(&format!("{}-kubeconfig", self.cluster.name()), &kubeconfig.to_string()).await;
    }

    async fn write_secret(&self, name: &str, value: &str) {
        let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/cluster-name": self.cluster.name()}});
        self.ns.create(&json!({"kind": "Secret", "metadata": metadata, "stringData": {"value": value}})).await;
    }

    async fn wait_until_owned(&self, kind: &str, owner: &str) {
        let is_owned = |object: &Value| {
            let mut owners = object.items("/metadata/ownerReferences").iter();
            object.name() == self.cluster.name() && owners.any(|reference| reference["kind"] == owner)
        };
        let what = format!("the {kind} to be owned by its {owner}");
        self.ns.wait_for(&what, async || self.list(kind).await.iter().any(is_owned)).await;
    }

    async fn create(&self, kind: &str, spec: Value) {
        let (api_version, metadata) = (self.resource(kind).api_version, json!({"name": self.cluster.name()}));
        self.ns.apply(&json!({"apiVersion": api_version, "kind": kind, "metadata": metadata, "spec": spec})).await;
    }

    async fn report(&self, kind: &str, name: &str, status: Value) {
        self.api(kind).patch(name, &PatchParams::default(), &Patch::Merge(json!({"status": status}))).await.unwrap();
    }

    async fn list(&self, kind: &str) -> Vec<Value> {
        self.api(kind).list(&Default::default()).await.unwrap().iter().map(|object| json!(object)).collect()
    }

    fn to(&self, kind: &str) -> Value {
        json!({"apiGroup": self.group(), "kind": kind, "name": self.cluster.name()})
    }

    fn api(&self, kind: &str) -> Api<DynamicObject> {
        Api::namespaced_with(self.ns.client(), self.ns.name(), &self.resource(kind))
    }

    fn resource(&self, kind: &str) -> ApiResource {
        ApiResource::from_gvk(&GroupVersionKind::gvk(&self.group(), VERSION, kind))
    }

    fn group(&self) -> String {
        format!("{}.toy.example.com", self.contract)
    }
}

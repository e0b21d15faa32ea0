//! The daemon as a Deployment runs it. Here its replicas are processes of this host, behind an ExternalName Service.

use std::net::SocketAddr;
use std::process::Stdio;

use base64::prelude::{BASE64_STANDARD, Engine};
use kube::Api;
use kube::api::{ApiResource, DynamicObject, GroupVersionKind, Patch, PatchParams};
use rustix::process::Signal;
use tokio::process::Child;

use super::authority::Authority;
use super::{LEASES, SYSTEM, get, holders, wait_for_holders};
use crate::support::{Cluster, Home, Namespace, Object, Value, free_address, json, send_signal};

const ALL: &str = "core,kubeadm,docker";
const SERVICE: &str = "hooks";
const SECRET: &str = "capdock-webhook-ca";
const CONFIGURATIONS: [&str; 2] = ["MutatingWebhookConfiguration", "ValidatingWebhookConfiguration"];

struct Replica {
    process: Child,
    diagnostics: SocketAddr,
}

impl Replica {
    async fn start(ns: &Namespace, name: &str, webhooks: SocketAddr, controllers: &str) -> Self {
        let (home, diagnostics) = (ns.home(), free_address("127.0.0.1"));
        let mut command = home.command(&["daemon", "pod", "--webhook-service", SERVICE]);
        command.args([format!("--webhook-address={webhooks}"), format!("--diagnostics-address={diagnostics}")]);
        command
            .args(["--controllers", controllers])
            .env_remove("CAPDOCK_HOME")
            .env_remove("HOME")
            .env("TMPDIR", home.scratch(""));
        command.env("CAPDOCK_DAEMON_KUBECONFIG", home.path().join("kubeconfig"));
        command.env("POD_NAME", name).env("POD_NAMESPACE", ns.name());
        command.env("NODE_NAME", format!("capdock-{}-apiserver", home.id()));
        if !controllers.contains("docker") {
            command.env("DOCKER_HOST", format!("unix://{}", home.scratch("absent.sock").display()));
        }
        let replica = Self { process: command.stdin(Stdio::null()).spawn().unwrap(), diagnostics };
        ns.wait_for(&format!("{name} to be ready"), async || get(diagnostics, "/readyz").await.is_some()).await;
        replica
    }

    fn signal(&self, which: Signal) {
        send_signal(self.process.id().unwrap().try_into().unwrap(), which);
    }
}

/// Leaves the API as a provider's manifests would: every webhook behind a Service, and no CA anywhere.
async fn lead_webhooks_to_a_service(ns: &Namespace) -> SocketAddr {
    let url = ns.get(CONFIGURATIONS[0], LEASES[0]).await.text("/webhooks/0/clientConfig/url").to_owned();
    let host = url.parse::<http::Uri>().unwrap().host().unwrap().to_owned();
    let address = free_address(&host.replace("host.docker.internal", "127.0.0.1"));
    let spec = json!({"type": "ExternalName", "externalName": host});
    ns.create(&json!({"kind": "Service", "metadata": {"name": SERVICE}, "spec": spec})).await;
    let service = |config: &Value| {
        let path = config.text("/url").parse::<http::Uri>().unwrap().path().to_owned();
        json!({"namespace": ns.name(), "name": SERVICE, "port": address.port(), "path": path})
    };

    for kind in CONFIGURATIONS {
        for mut configuration in ns.list(kind).await {
            for webhook in configuration["webhooks"].as_array_mut().unwrap() {
                webhook["clientConfig"] = json!({"service": service(&webhook["clientConfig"])});
            }
            ns.patch(kind, configuration.name(), json!({"webhooks": configuration["webhooks"]})).await;
        }
    }
    for crd in ns.list("CustomResourceDefinition").await {
        let Some(config) = crd.pointer("/spec/conversion/webhook/clientConfig") else { continue };
        let config = json!({"url": null, "caBundle": null, "service": service(config)});
        ns.patch(crd.kind(), crd.name(), json!({"spec": {"conversion": {"webhook": {"clientConfig": config}}}})).await;
    }
    address
}

/// A dry run that needs conversion and both kinds of admission.
async fn webhooks_answer(ns: &Namespace) -> kube::Result<()> {
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk("cluster.x-k8s.io", "v1beta1", "Cluster"));
    let infra_cluster =
        json!({"apiVersion": "infrastructure.cluster.x-k8s.io/v1beta1", "kind": "DevCluster", "name": "probe"});
    let probe = DynamicObject::new("probe", &resource).data(json!({"spec": {"infrastructureRef": infra_cluster}}));
    let clusters = Api::<DynamicObject>::namespaced_with(ns.client(), ns.name(), &resource);
    clusters.patch("probe", &PatchParams::apply("test").dry_run(), &Patch::Apply(probe)).await.map(drop)
}

async fn wait_until_webhooks_answer(ns: &Namespace) {
    ns.wait_for_none("the webhooks", async || Vec::from_iter(webhooks_answer(ns).await.err())).await;
}

#[tokio::test]
#[ignore = "make soak"]
async fn replicas_need_no_home_renew_their_ca_and_take_over_from_each_other() {
    let home = Home::private(&[]).await;
    let ns = home.namespace().await;
    wait_for_holders(&ns, [&home.id(); 4].map(String::as_str)).await;
    home.capdock(&["daemon", "stop"]).await;
    let served = lead_webhooks_to_a_service(&ns).await;
    let aside = || free_address("127.0.0.1");

    let mut first = Replica::start(&ns, "first", aside(), ALL).await;
    wait_for_holders(&ns, ["first"; 4]).await;
    let second = Replica::start(&ns, "second", served, "core,kubeadm").await;

    wait_until_webhooks_answer(&ns).await;
    let owner = ns.within(SYSTEM).get("Lease", "capdock-docker").await.annotation("capdock/owner").unwrap().to_owned();
    assert!(
        owner.contains(&format!("\"{}\"", home.id())) && owner.contains(home.settings().text("/network")),
        "{owner}"
    );
    an_in_memory_cluster_is_refused_and_can_be_deleted(&ns).await;
    a_ca_that_is_replaced_by_an_expiring_one_is_renewed_without_a_gap(&ns).await;
    assert_eq!(holders(&ns).await, ["first"; 4]);

    first.signal(Signal::TERM);
    assert!(first.process.wait().await.unwrap().success());
    assert!(!holders(&ns).await.contains(&"first".to_owned()));
    wait_for_holders(&ns, ["second", "second", "second", ""]).await;

    let third = Replica::start(&ns, "third", aside(), ALL).await;
    wait_for_holders(&ns, ["second", "second", "second", "third"]).await;
    second.signal(Signal::KILL);
    wait_for_holders(&ns, ["third"; 4]).await;
    assert!(get(third.diagnostics, "/metrics").await.unwrap().contains(r#"capdock_leader{share="core"} 1"#));
}

async fn an_in_memory_cluster_is_refused_and_can_be_deleted(ns: &Namespace) {
    ns.apply_all(&Cluster::in_memory("simulated").objects()[..2]).await;
    let says_why = |infra_cluster: &Value| infra_cluster.message("LoadBalancerAvailable").contains("--in-memory-host");
    ns.wait_until("DevCluster", "simulated", "says why it is refused", says_why).await;

    ns.delete("Cluster", "simulated").await;
    ns.wait_until_gone("Cluster", "simulated").await;
}

async fn a_ca_that_is_replaced_by_an_expiring_one_is_renewed_without_a_gap(ns: &Namespace) {
    let decoded = |text: &str| String::from_utf8(BASE64_STANDARD.decode(text).unwrap()).unwrap();
    let expiring = Authority::lasting_days(1);

    ns.patch("Secret", SECRET, json!({"stringData": {"tls.crt": expiring.cert, "tls.key": expiring.key}})).await;

    let is_renewed_and_trusted = async || {
        webhooks_answer(ns).await.unwrap();
        let ca = decoded(ns.get("Secret", SECRET).await.text("/data/tls.crt"));
        let hooks = ns.get(CONFIGURATIONS[1], LEASES[3]).await;
        (ca != expiring.cert && decoded(hooks.text("/webhooks/0/clientConfig/caBundle")).contains(&ca)).then_some(ca)
    };
    let ca = ns.wait_for("the renewed CA to be trusted", is_renewed_and_trusted).await;

    // Once the earlier CA is withdrawn, only a certificate from the new one gets through.
    let mut hooks = ns.get(CONFIGURATIONS[1], LEASES[0]).await;
    for webhook in hooks["webhooks"].as_array_mut().unwrap() {
        webhook["clientConfig"]["caBundle"] = BASE64_STANDARD.encode(&ca).into();
    }
    ns.patch(CONFIGURATIONS[1], LEASES[0], json!({"webhooks": hooks["webhooks"]})).await;
    wait_until_webhooks_answer(ns).await;
}

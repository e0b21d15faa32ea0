//! A certificate that capdock cannot use, or will not renew, is named in a condition.

use rcgen::{CertificateParams, KeyPair};

use crate::support::*;

#[tokio::test]
async fn a_ca_with_the_wrong_key_and_a_validity_that_runs_out_are_each_reported() {
    let ns = Namespace::shared().await;
    let [key, other] = [(); 2].map(|()| KeyPair::generate().unwrap());
    let cert = CertificateParams::default().self_signed(&key).unwrap().pem();
    let pair = |key: &KeyPair| json!({"tls.crt": cert, "tls.key": key.serialize_pem()});
    let metadata = json!({"name": "a-ca", "labels": {"cluster.x-k8s.io/cluster-name": "a"}});
    ns.create(&json!({"kind": "Secret", "metadata": metadata, "stringData": pair(&other)})).await;
    let brief = json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration": {"certificateValidityPeriodDays": 9}}}});
    let cluster = Cluster::in_memory("a").with("KubeadmControlPlane", brief);

    ns.apply_all(&cluster.objects()).await;
    let blames_the_key = |plane: &Value| plane.message("CertificatesAvailable").contains("key does not belong");
    ns.wait_until("KubeadmControlPlane", &cluster.control_plane(), "blames the key", blames_the_key).await;

    ns.patch("Secret", "a-ca", json!({"stringData": pair(&key)})).await;
    let machines = ns.wait_for_machines(&cluster, 1).await;
    let is_expiring = |host: &Value| host.reason("CertificatesValid") == "Expiring";
    let host =
        ns.wait_until("DevMachine", machines[0].text("/spec/infrastructureRef/name"), "warns", is_expiring).await;
    assert_says(host.message("CertificatesValid"), &["apiserver.crt expires at", "certificatesExpiryDays"]);
    ns.wait_for_condition("Cluster", "a", "Available").await;
}

//! Adoption, Secrets and owner references.

use base64::prelude::{BASE64_STANDARD, Engine};

use super::*;

fn controller_kind(object: &Value) -> &str {
    let mut owners = object.items("/metadata/ownerReferences").iter();
    owners.find(|owner| owner["controller"] == true).map_or("", |owner| owner.text("/kind"))
}

#[tokio::test]
async fn adding_a_control_plane_to_a_cluster_adopts_its_hand_made_machine() {
    let plane = Plane { ns: Namespace::shared().await, cluster: cluster(1) };
    let (ns, objects) = (&plane.ns, plane.objects());
    let of_kind = |kind| objects.iter().find(|object| object.kind() == kind).unwrap().clone();
    let mut bare = of_kind("Cluster");
    bare["spec"].as_object_mut().unwrap().remove("controlPlaneRef");
    let reference = |group, kind| json!({"apiGroup": format!("{group}.cluster.x-k8s.io"), "kind": kind, "name": "own"});
    let machine = json!({
        "clusterName": plane.cluster.name(),
        "version": of_kind(KCP)["spec"]["version"],
        "bootstrap": {"configRef": reference("bootstrap", "KubeadmConfig")},
        "infrastructureRef": reference("infrastructure", "DevMachine"),
    });
    let metadata = json!({"name": "own", "labels": {"cluster.x-k8s.io/control-plane": ""}});
    let own = |kind, spec: &Value| json!({"kind": kind, "metadata": metadata, "spec": spec});
    ns.apply_all(&[
        bare,
        of_kind("DevCluster"),
        own("KubeadmConfig", &of_kind(KCP)["spec"]["kubeadmConfigSpec"]),
        own("DevMachine", &json!({"backend": {"inMemory": {}}})),
        own("Machine", &machine),
    ])
    .await;
    ns.wait_for_condition("Machine", "own", "NodeReady").await;

    ns.apply_all(&objects).await;

    let machines = plane.settles().await;
    assert_eq!((machines[0].name(), controller_kind(&machines[0])), ("own", KCP));
    let secrets = ns.select("Secret", &plane.cluster.selector()).await;
    let controllers: Vec<_> = secrets.iter().map(|secret| (secret.name(), controller_kind(secret))).collect();
    let ours = ["plane-ca", "plane-etcd", "plane-kubeconfig", "plane-proxy", "plane-sa"].map(|name| (name, KCP));
    assert_eq!(controllers, [&[("own", "KubeadmConfig")], ours.as_slice()].concat());
    ns.goes_quiet().await;
    assert_eq!(plane.history("machine-created"), ["own"]);
}

#[tokio::test]
async fn an_external_etcd_needs_its_secrets_and_allows_an_even_count() {
    let external =
        json!({"endpoints": ["https://etcd.test:2379"], "caFile": "/e/ca", "certFile": "/e/crt", "keyFile": "/e/key"});
    let spec = json!({"kubeadmConfigSpec": {"clusterConfiguration": {"etcd": {"external": external}}}});
    let plane = Plane::apply(cluster(2).with(KCP, json!({"spec": spec}))).await;
    plane.wait_until("it asks for them", |plane| plane.message("CertificatesAvailable").contains("plane-etcd")).await;

    let pair = rcgen::generate_simple_self_signed(["etcd.test".to_owned()]).unwrap();
    let data = json!({"tls.crt": pair.cert.pem(), "tls.key": pair.signing_key.serialize_pem()});
    for name in ["plane-etcd", "plane-apiserver-etcd-client"] {
        plane.ns.create(&json!({"kind": "Secret", "metadata": {"name": name}, "stringData": data})).await;
    }

    let available = |plane: &Value| plane.is("Available") && plane["status"]["availableReplicas"] == 2;
    assert_eq!(plane.wait_until("both are available", available).await.reason("EtcdClusterHealthy"), "HealthUnknown");
    assert!(plane.machines().await.iter().all(|machine| machine.condition("EtcdMemberHealthy").is_null()));
}

#[tokio::test]
async fn a_supplied_ca_is_used_and_the_kubeconfig_is_kept_valid_but_a_deleted_ca_blocks_scaling() {
    let plane = Plane { ns: Namespace::shared().await, cluster: cluster(1) };
    let (ns, key) = (&plane.ns, rcgen::KeyPair::generate().unwrap());
    let mut params = rcgen::CertificateParams::default();
    params.is_ca = rcgen::IsCa::Ca(rcgen::BasicConstraints::Unconstrained);
    params.not_after = time::OffsetDateTime::now_utc() + time::Duration::days(30);
    let expiring = params.self_signed(&key).unwrap().pem();
    let data = json!({"tls.crt": expiring, "tls.key": key.serialize_pem()});
    let supplied = ns.create(&json!({"kind": "Secret", "metadata": {"name": "plane-ca"}, "stringData": data})).await;
    ns.apply_all(&plane.objects()).await;
    plane.settles().await;
    assert_eq!(ns.get("Secret", "plane-ca").await, supplied);

    let stored = BASE64_STANDARD.decode(ns.get("Secret", "plane-kubeconfig").await.text("/data/value")).unwrap();
    let mut kubeconfig: Value = serde_saphyr::from_str(&String::from_utf8(stored).unwrap()).unwrap();
    kubeconfig["users"][0]["user"]["client-certificate-data"] = BASE64_STANDARD.encode(expiring).into();
    let old = ns.patch("Secret", "plane-kubeconfig", json!({"stringData": {"value": kubeconfig.to_string()}})).await;
    ns.wait_until("Secret", "plane-kubeconfig", "is renewed", |secret| secret["data"] != old["data"]).await;
    ns.delete("Secret", "plane-kubeconfig").await;
    ns.wait_until("Secret", "plane-kubeconfig", "is new", |secret| secret.uid() != old.uid()).await;
    assert_eq!(ns.workload(&plane.cluster).await.list("Node").await.len(), 1);

    ns.delete("Secret", "plane-proxy").await;
    plane.wait_until("it misses it", |plane| plane.message("CertificatesAvailable").contains("plane-proxy")).await;
    plane.edit(json!({"replicas": 3})).await;
    plane.wait_until("it waits", |plane| plane.message("ScalingUp").contains("certificates")).await;
    assert_eq!((ns.find("Secret", "plane-proxy").await, plane.machines().await.len()), (None, 1));
}

#[tokio::test]
async fn stripped_owner_references_are_restored_unless_the_control_plane_is_deleted_with_cascade_orphan() {
    let plane = Plane::running(cluster(1)).await;
    let machine = plane.names().await.remove(0);
    for (kind, name) in [("Machine", machine.as_str()), ("Secret", "plane-ca"), ("Secret", "plane-kubeconfig")] {
        plane.ns.patch(kind, name, json!({"metadata": {"ownerReferences": null}})).await;
        plane.ns.wait_until(kind, name, "its owner", |object| controller_kind(object) == KCP).await;
    }

    plane.ns.delete_with(KCP, &plane.cluster.control_plane(), &kube::api::DeleteParams::orphan()).await;
    plane.ns.wait_until_gone(KCP, &plane.cluster.control_plane()).await;

    assert!(!plane.ns.get("Machine", &machine).await.is_deleting());
    plane.ns.delete("Machine", &machine).await;
    plane.ns.wait_until_gone("Machine", &machine).await;
}

#[tokio::test]
async fn a_new_coredns_gets_a_migrated_corefile_and_the_old_one_is_kept() {
    let dns = |tag| json!({"kubeadmConfigSpec": {"clusterConfiguration": {"dns": {"imageTag": tag}}}});
    let plane = Plane::running(cluster(1).with(KCP, json!({"spec": dns("1.6.7")}))).await;
    let system = plane.ns.workload(&plane.cluster).await.within("kube-system");
    let before = system.get("ConfigMap", "coredns").await["data"]["Corefile"].take();

    plane.edit(dns("v1.12.1")).await;

    let pod = async || system.get("Deployment", "coredns").await["spec"]["template"]["spec"].take();
    plane.ns.wait_for("the new image", async || pod().await.text("/containers/0/image").ends_with(":v1.12.1")).await;
    assert_eq!(pod().await["volumes"][0]["configMap"]["items"], json!([{"key": "Corefile", "path": "Corefile"}]));
    let data = system.get("ConfigMap", "coredns").await["data"].take();
    assert_eq!(data["Corefile-backup"], before);
    assert_says(data.text("/Corefile"), &["max_concurrent 1000"]);
}

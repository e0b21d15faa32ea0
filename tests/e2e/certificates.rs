//! A cluster outlives its certificates.
//!
//! The clock stays as it is. `openssl`, in the nodes, signs the certificates again with an earlier end.

use base64::prelude::{BASE64_STANDARD, Engine};
use x509_parser::pem::parse_x509_pem;

use crate::containers;
use crate::quick_start::current_context;
use crate::support::*;
use crate::workload::{pause_image, perl_pod, wait_for_nodes};

/// Takes the days that are left, and the key of the cluster's CA, which a worker lacks.
const AGE: &str = r#"
set -eu
days=$1
printf %s "$2" >/tmp/ca.key
cd /etc/kubernetes
sign() { openssl x509 -days "$days" -CA "pki/$1.crt" -CAkey "${2:-pki/$1.key}"; }
age() { sign "$2" <"$1" >/tmp/aged && cat /tmp/aged >"$1"; }
kubelet=/var/lib/kubelet/pki/kubelet-client-current.pem
{ sign ca /tmp/ca.key <$kubelet; openssl pkey -in $kubelet; } >/tmp/aged
cat /tmp/aged >$kubelet
[ -e admin.conf ] || exit 0
for name in apiserver apiserver-kubelet-client; do age pki/$name.crt ca; done
for name in apiserver-etcd-client etcd/server etcd/peer etcd/healthcheck-client; do age pki/$name.crt etcd/ca; done
age pki/front-proxy-client.crt front-proxy-ca
for file in admin.conf controller-manager.conf scheduler.conf; do
  data=$(sed -n 's/.*client-certificate-data: //p' $file | base64 -d | sign ca | base64 -w0)
  sed -i "s|\(client-certificate-data: \).*|\1$data|" $file
done
"#;

/// Also gives the daemon's kubeconfig a certificate that ends with the others.
async fn age(home: &Home, management: &Objects, cluster: &str, nodes: &[String; 2], days: &str) {
    home.capdock(&["daemon", "stop"]).await;
    let key = containers::read(&nodes[0], "/etc/kubernetes/pki/ca.key").await.unwrap();
    for node in nodes {
        docker(&["exec", node, "sh", "-c", AGE, "age", days, &key]).await;
    }
    let aged = BASE64_STANDARD.encode(containers::read(&nodes[0], "/etc/kubernetes/admin.conf").await.unwrap());
    management.patch("Secret", &format!("{cluster}-kubeconfig"), json!({"data": {"value": aged}})).await;
}

async fn years_left(node: &str) -> i64 {
    let text = containers::read(node, "/etc/kubernetes/pki/apiserver.crt").await.unwrap();
    let pem = parse_x509_pem(text.as_bytes()).unwrap().1;
    pem.parse_x509().unwrap().validity().time_to_expiration().map_or(0, |left| left.whole_days() / 365)
}

/// That takes the controller manager, the scheduler and each kubelet.
async fn assert_runs_a_pod_on_each_node(ns: &Namespace, workload: &Objects, name: &str) {
    let mut pod = perl_pod(&pause_image(workload.list("Node").await[0].name()).await, &["sleep"]);
    pod["tolerations"] = json!([{"operator": "Exists"}]);
    let template = json!({"metadata": {"labels": {"app": name}}, "spec": pod});
    let spec = json!({"selector": {"matchLabels": {"app": name}}, "template": template});
    workload.create(&json!({"kind": "DaemonSet", "metadata": {"name": name}, "spec": spec})).await;
    ns.wait_for("two ready pods", async || workload.get("DaemonSet", name).await["status"]["numberReady"] == 2).await;
    wait_for_nodes(ns, workload, 2).await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_certificates_last_long_and_are_renewed_in_place_before_and_after_their_end() {
    let (home, cluster) = (Home::empty(), Cluster::docker("aged"));
    let name = cluster.name();
    home.capdock(&["up", name]).await;
    let ns = containers::namespace(&home).await;
    let (management, workload) = (ns.within("default"), current_context(&home).await);
    let (plane, worker) = (
        management.select("Machine", "cluster.x-k8s.io/control-plane"),
        management.select("Machine", "!cluster.x-k8s.io/control-plane"),
    );
    let machines = [plane.await.remove(0), worker.await.remove(0)];
    let nodes = machines.each_ref().map(|machine| containers::of_machine(machine).to_owned());
    assert_eq!(years_left(&nodes[0]).await, 9);

    age(&home, &management, name, &nodes, "20").await;
    home.start_daemon().await;
    ns.wait_for("the renewal", async || years_left(&nodes[0]).await == 9).await;
    for component in ["kube-controller-manager", "kube-scheduler"] {
        let (system, pod) = (workload.within("kube-system"), format!("{component}-{}", nodes[0]));
        let has_restarted =
            async || system.get("Pod", &pod).await["status"]["containerStatuses"][0]["restartCount"] != 0;
        ns.wait_for(&format!("{component} to read its new certificate"), has_restarted).await;
    }

    age(&home, &management, name, &nodes, "0").await;
    docker(&["kill", &nodes[0], &nodes[1]]).await;
    home.capdock(&["start", name]).await;

    assert_runs_a_pod_on_each_node(&ns, &workload, "afterwards").await;
    assert_eq!(years_left(&nodes[0]).await, 9);
    for machine in &machines {
        assert!(!management.get("Machine", machine.name()).await.is_deleting());
    }
}

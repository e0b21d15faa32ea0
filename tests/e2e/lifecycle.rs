//! The life of a highly available cluster. One cluster serves every stage, because making it takes the longest.

use std::{collections::BTreeSet, time::Duration};

use tokio::task::JoinHandle;
use tokio_util::sync::CancellationToken;

use crate::{
    containers::{self, Footprint},
    support::*,
    workload::{run_server, wait_for_nodes, wait_for_output},
};

/// The Makefile provides both images.
const OLD: &str = "v1.33.4";
const NEW: &str = "v1.34.3";

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_cluster_is_created_upgraded_healed_and_deleted_though_the_daemon_is_killed() {
    let ns = containers::namespace(&Home::shared().await).await;
    let cluster = Cluster::docker("life").version(OLD).control_planes(3).workers(1);

    create(&ns, &cluster).await;
    let writer = Writer::start(ns.workload(&cluster).await);
    upgrade(&ns, &cluster).await;
    heal(&ns, &cluster).await;
    writer.assert_nothing_lost().await;
    delete(&ns, &cluster).await;
}

async fn create(ns: &Namespace, cluster: &Cluster) {
    ns.apply_all(&cluster.objects()).await;
    ns.wait_for("a second control-plane machine", async || ns.control_plane_machines(cluster).await.len() > 1).await;
    crash_daemon(ns).await;
    settle(ns, cluster, "the cluster to be created", |_| true).await;
}

async fn upgrade(ns: &Namespace, cluster: &Cluster) {
    ns.patch("KubeadmControlPlane", &cluster.control_plane(), json!({"spec": {"version": NEW}})).await;
    // The workers wait for the control plane by themselves.
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"template": {"spec": {"version": NEW}}}}))
        .await;
    ns.wait_for("an old machine to be leaving", async || ns.machines(cluster).await.iter().any(Value::is_deleting))
        .await;
    crash_daemon(ns).await;

    settle(ns, cluster, "the upgrade", |machine| machine.text("/status/nodeInfo/kubeletVersion") == NEW).await;

    let workload = ns.workload(cluster).await;
    let worker = ns.worker_machines(cluster).await.remove(0);
    run_server(ns, &workload, "client", worker.text("/status/nodeRef/name")).await;
    wait_for_output(ns, &workload, "client", "getent hosts kubernetes.default.svc.cluster.local", "10.128.0.1").await;
}

async fn heal(ns: &Namespace, cluster: &Cluster) {
    let silent = json!({"type": "Ready", "status": "Unknown", "timeoutSeconds": 30});
    let check = json!({
        "clusterName": cluster.name(),
        "selector": {"matchLabels": {"cluster.x-k8s.io/cluster-name": cluster.name()}},
        "checks": {"unhealthyNodeConditions": [silent]},
    });
    ns.apply(&json!({"kind": "MachineHealthCheck", "metadata": {"name": cluster.name()}, "spec": check})).await;
    let worker = containers::of_machine(&ns.worker_machines(cluster).await[0]).to_owned();
    let leader = etcd_leader(ns, cluster).await;

    docker(&["rm", "--force", "--volumes", &worker, &leader]).await;

    let was_spared = |machine: &Value| ![worker.as_str(), leader.as_str()].contains(&containers::of_machine(machine));
    settle(ns, cluster, "the lost machines to be replaced", was_spared).await;
}

async fn delete(ns: &Namespace, cluster: &Cluster) {
    let footprint = Footprint::of(cluster.name()).await;
    ns.delete("Cluster", cluster.name()).await;
    ns.wait_for("a machine to go", async || ns.machines(cluster).await.len() < cluster.size()).await;
    crash_daemon(ns).await;
    ns.wait_until_gone("Cluster", cluster.name()).await;
    footprint.assert_gone().await;
}

async fn crash_daemon(ns: &Namespace) {
    ns.home().kill_daemon().await;
    ns.home().start_daemon().await;
}

/// Waits until the cluster has its size in Machines that all pass `check`, and expects etcd to match them.
async fn settle(ns: &Namespace, cluster: &Cluster, what: &str, check: impl Fn(&Value) -> bool) {
    let is_settled = |machine: &Value| machine.is("Ready") && !machine.is_deleting() && check(machine);
    ns.wait_for(what, async || {
        let machines = ns.machines(cluster).await;
        machines.len() == cluster.size() && machines.iter().all(is_settled)
    })
    .await;
    ns.wait_for_condition("KubeadmControlPlane", &cluster.control_plane(), "EtcdClusterHealthy").await;
    wait_for_nodes(ns, &ns.workload(cluster).await, cluster.size()).await;

    let machines = ns.control_plane_machines(cluster).await;
    let nodes: BTreeSet<_> = machines.iter().map(containers::of_machine).collect();
    let roster = etcd(nodes.first().unwrap(), "cluster/member/list").await;
    assert_eq!(roster.items("/members").len(), 3, "{roster}");
    assert_eq!(roster.items("/members").iter().map(|member| member.text("/name")).collect::<BTreeSet<_>>(), nodes);
}

async fn etcd_leader(ns: &Namespace, cluster: &Cluster) -> String {
    let machines = ns.control_plane_machines(cluster).await;
    let node = containers::of_machine(&machines[0]);
    let (status, roster) = (etcd(node, "maintenance/status").await, etcd(node, "cluster/member/list").await);
    roster.items("/members").iter().find(|member| member["ID"] == status["leader"]).unwrap().text("/name").into()
}

/// Asks the etcd member on a node, with no help from capdock.
async fn etcd(node: &str, call: &str) -> Value {
    let request = format!(
        "cd /etc/kubernetes/pki/etcd && curl --silent --show-error --fail --data {{}} \
         --cacert ca.crt --cert healthcheck-client.crt --key healthcheck-client.key https://127.0.0.1:2379/v3/{call}"
    );
    serde_json::from_str(&docker(&["exec", node, "sh", "-c", &request]).await).unwrap()
}

/// A client that keeps creating ConfigMaps through the load balancer.
struct Writer {
    workload: Objects,
    stop: CancellationToken,
    acknowledged: JoinHandle<BTreeSet<String>>,
}

impl Writer {
    const PAUSE: Duration = Duration::from_millis(250);
    /// A request to a node that has vanished is never answered.
    const DEADLINE: Duration = Duration::from_secs(5);

    fn start(workload: Objects) -> Self {
        let stop = CancellationToken::new();
        let acknowledged = tokio::spawn(Self::write(workload.clone(), stop.clone()));
        Self { workload, stop, acknowledged }
    }

    async fn write(workload: Objects, stop: CancellationToken) -> BTreeSet<String> {
        let mut acknowledged = BTreeSet::new();
        let entry = json!({"kind": "ConfigMap", "metadata": {"generateName": "entry-"}});
        while stop.run_until_cancelled(tokio::time::sleep(Self::PAUSE)).await.is_some() {
            if let Ok(Ok(created)) = tokio::time::timeout(Self::DEADLINE, workload.try_create(&entry)).await {
                acknowledged.insert(created.name().to_owned());
            }
        }
        acknowledged
    }

    async fn assert_nothing_lost(self) {
        self.stop.cancel();
        let acknowledged = self.acknowledged.await.unwrap();
        let stored: BTreeSet<_> =
            self.workload.list("ConfigMap").await.iter().map(|entry| entry.name().into()).collect();
        assert!(!acknowledged.is_empty(), "no write was acknowledged");
        assert_eq!(acknowledged.difference(&stored).collect::<Vec<_>>(), [""; 0]);
    }
}

//! A CI job with a kind cluster, and the daemon in that cluster.

use crate::containers;
use crate::kind_cluster::Kind;
use crate::support::*;

const SOCKET: &str = "/var/run/docker.sock";
const NAMESPACE: &str = "capdock-system";
/// Passes through the webhooks of all four providers.
const DRY_RUN: &str = "capdock generate cluster probe | kubectl apply --dry-run=server -f -";

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_daemon_in_kind_makes_a_cluster() {
    let kind = Kind::create(&Home::empty(), &[SOCKET]).await;

    kind.sh("capdock init --in-cluster").await;
    let status = status(&kind).await;
    assert_eq!((&status["pid"], &status["running"]), (&Value::Null, &json!(true)));
    let cluster = kind.create_workload_cluster().await;

    kind.assert_a_pod_can_use_the_kubeconfig_of(&cluster).await;
    assert!(kind.sh("capdock get clusters").await.contains(&cluster));
    kind.delete_workload_cluster(&cluster).await;
    an_in_memory_cluster_outlasts_the_pod(&kind).await;
    assert_nothing_was_forbidden(&kind).await;
}

async fn an_in_memory_cluster_outlasts_the_pod(kind: &Kind) {
    let machines = async || kind.sh("kubectl get machines --output name").await;
    // `up` makes the new cluster's context the current one.
    let back_to_kind = format!("kubectl config use-context {}", kind.sh("kubectl config current-context").await.trim());
    kind.sh(&format!("capdock up simulated --flavor in-memory --workers 1 && {back_to_kind}")).await;
    let before = machines().await;

    kind.sh(&format!("capdock daemon stop && capdock up simulated --workers 2 && {back_to_kind}")).await;

    assert_says(&machines().await, &before.lines().collect::<Vec<_>>());
    kind.sh("capdock down simulated").await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_two_replicas_in_kind_lose_nothing_with_their_leader() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[SOCKET]).await;
    kind.sh("capdock init --in-cluster --replicas 2").await;
    assert_eq!(status(&kind).await["inCluster"]["readyReplicas"], 2);
    let cluster = kind.create_workload_cluster().await;

    the_leader_dies_in_a_rollout(&home, &kind, &cluster).await;

    kind.delete_workload_cluster(&cluster).await;
    assert_nothing_was_forbidden(&kind).await;
}

async fn the_leader_dies_in_a_rollout(home: &Home, kind: &Kind, cluster: &str) {
    let ns = containers::namespace(home).await;
    let (default, system) = (ns.within("default"), ns.within(NAMESPACE));
    let machines = async || default.list("Machine").await.iter().map(|it| it.name().to_owned()).collect::<Vec<_>>();
    kind.sh(&format!("capdock get kubeconfig {cluster} >guest && kubectl --kubeconfig guest create configmap kept"))
        .await;
    let old = machines().await;

    kind.sh(&format!("capdock rollout restart kubeadmcontrolplane/{cluster}-control-plane")).await;
    ns.wait_for("the new machine's container", async || containers::of_cluster(cluster).await.len() == 3).await;
    let new: Vec<_> = machines().await.into_iter().filter(|name| !old.contains(name)).collect();
    let leader = async || {
        let lease = system.get("Lease", "capdock-kubeadm-control-plane").await;
        let pods = system.list("Pod").await;
        pods.into_iter().find(|pod| lease.text("/spec/holderIdentity").ends_with(pod.name()))
    };
    let victim = leader().await.expect("a pod leads");
    kill(kind, &victim).await;

    ns.wait_for("the rollout to end", async || machines().await == new).await;
    assert_ne!(leader().await.expect("a pod leads").name(), victim.name());
    kind.sh(&format!("kubectl wait --for=condition=Available --timeout=10m cluster/{cluster}")).await;
    assert_eq!(containers::of_cluster(cluster).await, [new[0].clone(), format!("{cluster}-lb")]);
    kind.sh("kubectl --kubeconfig guest get configmap kept").await;
}

/// Frozen first, so that it neither frees its leases nor comes back under the name that holds them.
async fn kill(kind: &Kind, pod: &Value) {
    let container = pod.text("/status/containerStatuses/0/containerID").trim_start_matches("containerd://");
    let node = pod.text("/spec/nodeName");
    docker(&["exec", node, "ctr", "--namespace=k8s.io", "tasks", "kill", "--signal=SIGSTOP", container]).await;
    kind.sh(&format!("kubectl --namespace {NAMESPACE} delete pod {} --force --grace-period=0", pod.name())).await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_the_repositorys_four_deployments_make_a_cluster_on_kind() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[SOCKET]).await;

    kind.sh(&format!("kind load docker-image --name {} $(capdock image build --daemon)", kind.name())).await;
    kind.sh("capdock generate provider --repository providers").await;
    kind.sh("cat providers/*-components.yaml | kubectl apply -f -").await;
    kind.sh("kubectl wait --for=condition=Available --timeout=10m deployments -A -l cluster.x-k8s.io/provider").await;
    // A Service reaches a ready pod a moment later.
    kind.sh(&format!("timeout 10m sh -c 'until {DRY_RUN}; do sleep 1; done'")).await;

    // A class, a pool and an add-on, for the rights that those need.
    let cluster = Cluster::docker("shares").name().to_owned();
    let add_on = json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": "added"}});
    let default = kind.objects("default").await;
    let data = json!({"namespace.json": add_on.to_string()});
    default.create(&json!({"kind": "ConfigMap", "metadata": {"name": "add-on"}, "data": data})).await;
    let set = json!({
        "clusterSelector": {"matchLabels": {"capdock/cni": "builtin"}},
        "resources": [{"kind": "ConfigMap", "name": "add-on"}],
    });
    default.create(&json!({"kind": "ClusterResourceSet", "metadata": {"name": "add-on"}, "spec": set})).await;
    kind.sh("kubectl apply -f providers/clusterclass-quick-start.yaml").await;
    let template = "providers/cluster-template-development-mp.yaml";
    kind.sh(&format!("capdock generate cluster {cluster} --from {template} --workers 1 | kubectl apply -f -")).await;

    kind.sh(&format!("kubectl wait --for=condition=Available --timeout=10m cluster/{cluster}")).await;
    kind.sh("kubectl wait --for=condition=ResourcesApplied --timeout=10m clusterresourceset/add-on").await;
    assert_eq!(containers::of_cluster(&cluster).await.len(), 3);
    kind.delete_workload_cluster(&cluster).await;
    assert_nothing_was_forbidden(&kind).await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_a_daemon_moves_into_kind_and_back_and_explains_what_stops_it() {
    let home = Home::empty();
    let kind = Kind::create(&home, &[]).await;
    kind.sh("capdock init --infrastructure docker").await;
    let on_host = home.daemon_pid().await;

    let refusal = kind.try_sh("capdock init --in-cluster").await.failure();
    assert!(refusal.contains(&format!("containerPath: {SOCKET}")), "{refusal}");
    assert_eq!(home.daemon_pid().await, on_host);
    kind.sh(DRY_RUN).await;

    // HAProxy takes none of the daemon's arguments, and prints its usage. Only the end of that is shown.
    let images: Value = serde_json::from_str(&kind.sh("capdock image list -o json").await).unwrap();
    let wrong = images.items("").iter().find(|image| image["role"] == "load-balancer").unwrap().text("/name");
    let failure =
        kind.try_sh(&format!("capdock init --in-cluster --controllers core,kubeadm --image {wrong}")).await.failure();
    assert!(failure.contains("keeps exiting") && failure.contains("-sf/-st"), "{failure}");

    kind.sh("capdock init --in-cluster").await;
    assert_eq!(home.daemon_pid().await, None);
    let system = kind.objects(NAMESPACE).await;
    let generation =
        async || system.get("Deployment", "capdock-controller-manager").await["metadata"]["generation"].clone();
    let before = generation().await;
    kind.sh("capdock init").await;
    assert_eq!(generation().await, before);

    kind.sh("capdock daemon stop").await;
    assert_eq!((status(&kind).await["running"].clone(), system.list("Pod").await), (json!(false), Vec::new()));
    kind.sh("capdock daemon start").await;
    assert_eq!(status(&kind).await["running"], true);

    kind.sh("capdock init --on-host --controllers core,kubeadm,docker").await;
    assert!(home.daemon_pid().await.is_some() && system.list("Deployment").await.is_empty());
    kind.sh(DRY_RUN).await;

    kind.sh("capdock init --in-cluster --controllers core && capdock uninstall").await;
    assert!(
        !kind.sh("kubectl get namespaces,clusterroles,clusterrolebindings --output name").await.contains("capdock")
    );
}

async fn status(kind: &Kind) -> Value {
    serde_json::from_str(&kind.sh("capdock daemon status -o json").await).unwrap()
}

/// A controller that lacks a right may get by without it, and only say so.
async fn assert_nothing_was_forbidden(kind: &Kind) {
    let pods = kind.sh("kubectl get pods -A -l app.kubernetes.io/name=capdock -o json").await;
    let pods: Value = serde_json::from_str(&pods).unwrap();
    assert!(!pods.items("/items").is_empty());
    for pod in pods.items("/items") {
        let log =
            kind.sh(&format!("kubectl --namespace {} logs {}", pod.text("/metadata/namespace"), pod.name())).await;
        assert!(!log.contains("system:serviceaccount:") && !log.contains("panicked at"), "{}:\n{log}", pod.name());
    }
}

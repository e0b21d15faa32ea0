use k8s_openapi::api::policy::v1::PodDisruptionBudget;
use kube::api::{DeleteParams, EvictParams};

use super::super::store::Json;
use super::*;

async fn run_pod(pods: &Api<Pod>, name: &str, finalizers: &[&str]) -> Value {
    let pod = json!({
        "metadata": {"name": name, "labels": {"app": "web"}, "finalizers": finalizers},
        "spec": {"containers": [{"name": "web", "image": "web"}]},
    });
    pods.create(&PostParams::default(), &typed(pod)).await.unwrap();
    json!(pods.get(name).await.unwrap())
}

#[tokio::test]
async fn a_pod_runs_on_a_node_that_it_fits_and_otherwise_waits_for_one() {
    let lab = Lab::running().await;
    let pods = lab.pods().await;
    let pod = run_pod(&pods, "a", &[]).await;
    assert_eq!((pod["spec"]["nodeName"].text(), pod.condition("Ready")), ("worker-1", "True"));

    lab.nodes().await.cordon("worker-1").await.unwrap();
    assert_eq!(run_pod(&pods, "b", &[]).await["status"]["phase"], "Pending");
    lab.join("worker-2", None);
    assert_eq!(json!(pods.get("b").await.unwrap())["status"]["phase"], "Running");
}

#[tokio::test]
async fn a_budget_lets_pods_go_until_it_is_used_up() {
    let lab = Lab::running().await;
    let pods = lab.pods().await;
    run_pod(&pods, "a", &[]).await;
    run_pod(&pods, "b", &[]).await;
    let budget =
        json!({"metadata": {"name": "web"}, "spec": {"minAvailable": 1, "selector": {"matchLabels": {"app": "web"}}}});
    let budgets = Api::<PodDisruptionBudget>::namespaced(lab.client().await, "default");
    budgets.create(&PostParams::default(), &typed(budget)).await.unwrap();
    assert_eq!(json!(budgets.get("web").await.unwrap())["status"]["disruptionsAllowed"], 1);

    pods.evict("a", &EvictParams::default()).await.unwrap();
    assert_eq!(pods.get_opt("a").await.unwrap(), None);
    let refused = refusal(pods.evict("b", &EvictParams::default()).await);
    assert_eq!(refused.code, 429);
    assert_eq!(
        refused.details.unwrap().causes[0].message,
        "The disruption budget web needs 1 healthy pods and has 1 currently"
    );
}

#[tokio::test]
async fn an_evicted_pod_with_a_finalizer_ends_and_stays() {
    let lab = Lab::running().await;
    let pods = lab.pods().await;
    run_pod(&pods, "held", &["test/hold"]).await;
    pods.evict("held", &EvictParams::default()).await.unwrap();
    let pod = json!(pods.get("held").await.unwrap());
    assert!(pod.is_deleting());
    assert_eq!((pod["status"]["phase"].text(), pod.condition("DisruptionTarget")), ("Succeeded", "True"));
}

#[tokio::test]
async fn a_pod_on_a_lost_machine_terminates_until_its_node_is_deleted() {
    let lab = Lab::running().await;
    let pods = lab.pods().await;
    run_pod(&pods, "stranded", &[]).await;
    lab.set_fault("worker-1", Some(MachineFault::Lost));
    pods.evict("stranded", &EvictParams::default()).await.unwrap();
    assert!(json!(pods.get("stranded").await.unwrap()).is_deleting());

    lab.nodes().await.delete("worker-1", &DeleteParams::default()).await.unwrap();
    assert_eq!(pods.get_opt("stranded").await.unwrap(), None);
}

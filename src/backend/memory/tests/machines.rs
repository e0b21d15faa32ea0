use http_body_util::{BodyExt, Full};
use hyper_util::rt::TokioIo;
use tokio_rustls::TlsConnector;

use super::*;
use crate::pki::tls;

/// Calls the etcd member of a Node, through its pod.
async fn etcd(lab: &Lab, node: &str, path: &str, arguments: Value) -> Value {
    let pods = Api::<Pod>::namespaced(lab.client().await, "kube-system");
    let mut forward = pods.portforward(&format!("etcd-{node}"), &[2379]).await.unwrap();
    let config = tls::client(lab.ca.cert(), Some(&lab.ca.issue_client("test", None, 1).unwrap())).unwrap();
    let connecting =
        TlsConnector::from(config).connect("localhost".try_into().unwrap(), forward.take_stream(2379).unwrap());
    let (mut sender, connection) =
        hyper::client::conn::http1::handshake(TokioIo::new(connecting.await.unwrap())).await.unwrap();
    tokio::spawn(connection);
    let request = http::Request::post(format!("/v3/{path}")).body(Full::new(bytes::Bytes::from(arguments.to_string())));
    let reply = sender.send_request(request.unwrap()).await.unwrap().collect().await.unwrap();
    serde_json::from_slice(&reply.to_bytes()).unwrap()
}

async fn members(lab: &Lab) -> Vec<Value> {
    typed(etcd(lab, "cp-1", "cluster/member/list", json!({})).await["members"].take())
}

fn fails_with(lab: &Lab, name: &str, text: &str) -> bool {
    matches!(lab.bootstrap(name), Bootstrap::Failed(why) if why.contains(text))
}

#[tokio::test]
async fn a_join_waits_for_its_token() {
    let lab = Lab::new();
    lab.init("cp-1", None);
    lab.join("worker-1", None);
    assert_eq!(lab.bootstrap("worker-1"), Bootstrap::Running);

    lab.add_token("2999-01-01T00:00:00Z").await;
    assert_eq!(lab.bootstrap("worker-1"), Bootstrap::Completed);
    let node = lab.nodes().await.get("worker-1").await.unwrap();
    assert_eq!(node.spec.unwrap().provider_id.unwrap(), "in-memory://worker-1");
}

#[tokio::test]
async fn a_join_with_an_expired_token_times_out() {
    let lab = Lab::new();
    lab.init("cp-1", None);
    lab.add_token("2020-01-01T00:00:00Z").await;
    lab.join("worker-1", None);
    lab.write(|world, _| world.settle(world.deadline().unwrap()));
    assert!(fails_with(&lab, "worker-1", "has expired"));
}

#[tokio::test]
async fn a_failing_command_ends_the_bootstrap_before_kubeadm() {
    let lab = Lab::new();
    lab.boot("cp-1", None, &["true", "exit 3", "kubeadm init --config /run/kubeadm.yaml"]);
    assert!(fails_with(&lab, "cp-1", "`exit 3` exited with 3"));
    assert!(lab.history(Event::InitStarted).is_empty());
}

#[tokio::test]
async fn only_the_first_inits_fail_and_a_running_control_plane_is_never_replaced() {
    let lab = Lab::new();
    for name in ["cp-1", "cp-2", "cp-3", "cp-4"] {
        lab.init(name, Some(MachineFault::FailFirstInits(2)));
    }
    assert_eq!(lab.history(Event::InitStarted).len(), 4);
    assert_eq!(lab.history(Event::InitSucceeded), ["cp-3"]);
    assert!(fails_with(&lab, "cp-4", "split the cluster"));
}

#[tokio::test]
async fn a_failed_join_leaves_a_learner_that_blocks_the_next_until_it_is_removed() {
    let lab = Lab::running().await;
    lab.join("cp-2", Some(MachineFault::FailJoin));
    lab.join("cp-3", None);
    let learner = members(&lab).await.remove(1);
    assert_eq!((&learner["name"], &learner["isLearner"]), (&Value::Null, &json!(true)));
    assert_eq!(lab.bootstrap("cp-3"), Bootstrap::Running);

    etcd(&lab, "cp-1", "cluster/member/remove", json!({"ID": learner["ID"]})).await;
    assert_eq!(members(&lab).await.iter().map(|member| &member["name"]).collect::<Vec<_>>(), ["cp-1", "cp-3"]);
}

#[tokio::test]
async fn a_join_fails_if_its_learner_is_removed_under_it() {
    let lab = Lab::running().await;
    lab.join("cp-2", Some(MachineFault::HoldJoin));
    etcd(&lab, "cp-1", "cluster/member/remove", json!({"ID": members(&lab).await[1]["ID"]})).await;
    lab.set_fault("cp-2", None);
    assert!(fails_with(&lab, "cp-2", "learner was removed"));
}

#[tokio::test]
async fn leadership_moves_on_request_and_the_api_goes_with_the_quorum() {
    let lab = Lab::running().await;
    lab.join("cp-2", None);
    lab.join("cp-3", None);
    let target = json!({"targetID": members(&lab).await[2]["ID"]});
    assert_eq!(etcd(&lab, "cp-2", "maintenance/transfer-leadership", target.clone()).await["code"], 9);
    etcd(&lab, "cp-1", "maintenance/transfer-leadership", target.clone()).await;
    assert_eq!(etcd(&lab, "cp-2", "maintenance/status", json!({})).await["leader"], target["targetID"]);

    lab.set_fault("cp-3", Some(MachineFault::Lost));
    let silent = lab.nodes().await.get("cp-3").await.unwrap().status.unwrap().conditions.unwrap();
    assert!(silent.iter().all(|condition| condition.status == "Unknown"));
    assert_eq!(lab.history(Event::LeaderMoved), ["cp-1", "cp-3", "cp-1"]);

    lab.set_fault("cp-2", Some(MachineFault::Lost));
    assert!(lab.nodes().await.get("cp-1").await.is_err());
    assert_eq!(lab.history(Event::QuorumLost), ["cp-2"]);
}

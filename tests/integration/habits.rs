//! What a daily user of kind or kubectl expects of the command line.

use std::process::Stdio;

use kube::config::{KubeConfigOptions, Kubeconfig};
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, BufReader};

use crate::cli::{MANAGEMENT_CONTEXT, User};
use crate::support::*;

const SMALL: &str = "--flavor in-memory --workers 0";

#[tokio::test]
async fn the_only_cluster_needs_no_name_and_kubectl_ends_where_it_began() {
    let home = Home::private(&[]).await;
    let run = async |line: &str| home.run(&line.split(' ').collect::<Vec<_>>()).await;
    let own = json!({"current-context": "work", "contexts": [{"name": "work", "context": {"cluster": "work"}}]});
    std::fs::write(home.user_kubeconfig(), own.to_string()).unwrap();
    let config = || Kubeconfig::read_from(home.user_kubeconfig()).unwrap();
    assert_says(&run("down").await.failure(), &["there are no clusters"]);

    let up = run(&format!("up demo -n team {SMALL} --quiet -o json")).await;
    assert_eq!(up.stderr, "");
    let expected = json!({
        "namespace": "team", "name": "demo", "nodesReady": true, "kubeconfig": home.user_kubeconfig(),
        "context": "capdock-team/demo", "managementContext": MANAGEMENT_CONTEXT, "registry": null, "ports": [],
    });
    assert_eq!(serde_json::from_str::<Value>(&up.success()).unwrap(), expected);
    let management = KubeConfigOptions { context: Some(MANAGEMENT_CONTEXT.into()), ..Default::default() };
    let management = kube::Config::from_custom_kubeconfig(config(), &management).await.unwrap();
    let management = Objects::new(management.try_into().unwrap(), "team");

    run("up --workers 1").await.success();
    assert_eq!(management.list("Machine").await.len(), 2);
    let logs = format!("logs {}", home.scratch("logs").display());
    for line in ["describe", "status", "get kubeconfig", "rollout status", &logs, "stop", "start"] {
        assert_says(&run(line).await.success(), &["demo"]);
    }

    assert_eq!(run(&format!("create cluster {SMALL} --keep-context -q")).await.success(), "");
    assert_eq!(config().current_context.unwrap(), "capdock-team/demo");
    for line in ["down", "delete cluster", "stop", "rollout restart", "snapshot restore", "describe"] {
        assert_says(&run(line).await.failure(), &["clusters capdock, demo -n team", "Name the one"]);
    }
    run("export kubeconfig --name capdock").await.success();
    assert_eq!(config().current_context.unwrap(), "capdock-capdock");

    run("down -n team").await.success();
    assert_says(&run("delete cluster").await.success(), &["capdock is deleted", "context is work again"]);
    run("delete cluster --name capdock").await.success();
    run("down --all").await.success();
    assert_eq!(config().contexts.len(), 2);
    run("uninstall").await.success();
    assert_eq!((config().current_context.unwrap(), config().contexts.len()), ("work".to_owned(), 1));
}

#[tokio::test]
async fn get_narrows_to_a_cluster_prints_for_programs_and_follows_its_health() {
    let user = User::new().await;
    let mut watch = user.command("get clusters demo -w").stdout(Stdio::piped()).stderr(Stdio::null()).spawn().unwrap();
    let mut rows = BufReader::new(watch.stdout.take().unwrap()).lines();
    let mut seen = Vec::new();
    let mut statuses_until = async |last: &str| {
        while seen.last().is_none_or(|status| status != last) {
            seen.push(rows.next_line().await.unwrap().unwrap().split_whitespace().nth(1).unwrap().to_owned());
        }
        std::mem::take(&mut seen)
    };

    user.run("up demo --flavor in-memory").await.success();
    let creation = statuses_until("Healthy").await;
    assert!(creation.iter().all(|it| ["STATUS", "Progressing", "Healthy"].contains(&it.as_str())), "{creation:?}");
    user.run(&format!("up other {SMALL}")).await.success();

    assert_eq!(user.run("get clusters -o name").await.success(), "demo\nother\n");
    let names = user.run("get machines demo -o name").await.success();
    let [plane, worker] = names.lines().collect::<Vec<_>>()[..] else { panic!("{names}") };
    assert_eq!(user.run("get nodes --name demo").await.success(), names);
    let yaml: Value = serde_saphyr::from_str(&user.run("get machines --name other -o yaml").await.success()).unwrap();
    assert_eq!((yaml.items("").len(), &yaml), (1, &user.json("get machines other -o json").await));
    assert_says(&user.run("get machines dmeo").await.failure(), &["Did you mean `demo"]);
    for line in ["get clusters", "get machines", "describe demo"] {
        let text = user.run(line).await.success();
        assert!(text.lines().all(|line| line.chars().count() <= 80), "{text}");
    }

    user.ns.annotate("DevMachine", worker, FAULT, Some("lost")).await;
    statuses_until("Degraded").await;
    assert_says(user.json("get clusters demo -o json").await[0].text("/problem"), &[worker]);
    user.ns.annotate("DevMachine", plane, FAULT, Some("lost")).await;
    statuses_until("Failed").await;
    user.run("down demo").await.success();
    statuses_until("Deleted").await;

    send_signal(watch.id().unwrap().try_into().unwrap(), Signal::INT);
    assert_eq!(watch.wait().await.unwrap().code(), Some(0));
}

#[tokio::test]
async fn get_services_lists_the_load_balancers_with_their_local_addresses() {
    let user = User::new().await;
    user.run(&format!("up demo {SMALL}")).await.success();
    let workload = Objects::connect(Kubeconfig::read_from(user.kubeconfig()).unwrap()).await;
    let ports = json!([{"name": "web", "port": 80}, {"name": "dns", "port": 53, "protocol": "UDP"}]);
    for (name, type_) in [("inner", "ClusterIP"), ("new", "LoadBalancer"), ("shop", "LoadBalancer")] {
        let spec = json!({"type": type_, "ports": ports});
        workload.create(&json!({"kind": "Service", "metadata": {"name": name}, "spec": spec})).await;
    }
    let message = "8080/TCP at 127.0.0.1:1, 80/TCP at 127.0.0.1:12345, 53/UDP at 127.0.0.1:12346";
    let published = json!({
        "type": "capdock/Published", "status": "True", "reason": "Published", "message": message,
        "lastTransitionTime": "2026-01-01T00:00:00Z",
    });
    let status = json!({"conditions": [published], "loadBalancer": {"ingress": [{"ip": "172.30.0.9"}]}});
    workload.patch_status("Service", "shop", json!({"status": status})).await;

    let expected = [
        "NAMESPACE   NAME   EXTERNAL-IP   PORT     LOCAL",
        "default     new    <pending>     80/TCP   <none>",
        "default     new    <pending>     53/UDP   <none>",
        "default     shop   172.30.0.9    80/TCP   127.0.0.1:12345",
        "default     shop   172.30.0.9    53/UDP   127.0.0.1:12346",
    ];
    assert_eq!(user.run("get services").await.success().lines().collect::<Vec<_>>(), expected);
    let shop = &user.json("get services demo -o json").await[1];
    assert_eq!(shop["addresses"], json!(["172.30.0.9"]));
    assert_eq!(shop["ports"][1], json!({"port": 53, "protocol": "UDP", "local": "127.0.0.1:12346"}));

    user.run("stop").await.success();
    assert_says(&user.run("get services").await.failure(), &["capdock start demo"]);
}

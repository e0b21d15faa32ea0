//! What the Docker backend does with a machine's settings and its cloud-config. No Kubernetes runs in these nodes.

use std::io::Write;

use base64::prelude::{BASE64_STANDARD, Engine};

use crate::{containers, support::*};

const HAPROXY_CONFIG: &str = "/usr/local/etc/haproxy/haproxy.cfg";

/// A Cluster with no control plane, and its DockerCluster.
async fn create_cluster(ns: &Namespace, name: &str, spec: Value) {
    let reference = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DockerCluster", "name": name});
    ns.apply(&json!({"kind": "DockerCluster", "metadata": {"name": name}, "spec": spec})).await;
    ns.apply(&json!({"kind": "Cluster", "metadata": {"name": name}, "spec": {"infrastructureRef": reference}})).await;
}

/// A control-plane Machine that brings its own bootstrap data. Its container has the name that is returned.
async fn create_machine(ns: &Namespace, cluster: &str, suffix: &str, spec: Value, cloud_config: &str) -> String {
    let name = format!("{cluster}-{suffix}");
    let metadata = json!({"name": name, "labels": {"cluster.x-k8s.io/control-plane": ""}});
    let machine = json!({
        "clusterName": cluster,
        "version": "v1.34.3",
        "failureDomain": "north",
        "bootstrap": {"dataSecretName": name},
        "infrastructureRef": {"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DockerMachine", "name": name},
    });
    ns.apply(&json!({"kind": "Secret", "metadata": metadata, "stringData": {"value": cloud_config}})).await;
    ns.apply(&json!({"kind": "DockerMachine", "metadata": metadata, "spec": spec})).await;
    ns.apply(&json!({"kind": "Machine", "metadata": metadata, "spec": machine})).await;
    name
}

async fn delete_cluster(ns: &Namespace, name: &str) {
    ns.delete("Cluster", name).await;
    ns.wait_until_gone("Cluster", name).await;
}

fn unique(prefix: &str) -> String {
    Cluster::docker(prefix).name().to_owned()
}

async fn failure(ns: &Namespace, kind: &str, name: &str, condition: &str) -> String {
    let failed = ns.wait_until(kind, name, "to fail", |object| object.reason(condition) == "Failed").await;
    failed.message(condition).to_owned()
}

async fn shell(node: &str, script: &str) -> String {
    docker(&["exec", node, "sh", "-c", script]).await.trim_end().to_owned()
}

/// Reads it from outside, as the balancer's image may have no shell.
async fn wait_for_haproxy_config(ns: &Namespace, cluster: &str, check: impl Fn(&str) -> bool) {
    let source = format!("{cluster}-lb:{HAPROXY_CONFIG}");
    ns.wait_for("the balancer's configuration", async || check(&docker(&["cp", &source, "-"]).await)).await;
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_node_gets_its_mounts_images_users_files_and_commands() {
    let home = Home::shared().await;
    let (ns, cluster) = (containers::namespace(&home).await, unique("cloud"));
    let folder = tempfile::tempdir().unwrap();
    std::fs::write(folder.path().join("greeting"), "from the host").unwrap();
    let mut packer = flate2::write::GzEncoder::new(Vec::new(), flate2::Compression::fast());
    packer.write_all(b"unpacked").unwrap();
    let packed = BASE64_STANDARD.encode(packer.finish().unwrap());
    let cloud_config = format!(
        r#"## template: jinja
#cloud-config
write_files:
- {{path: /run/new/packed, encoding: gzip+base64, content: {packed}, owner: "kim:staff", permissions: "0600"}}
bootcmd: [echo boot >/var/log/order]
runcmd: ['echo {{{{ ds.meta_data.local_hostname }}}} >>/var/log/order']
ntp: {{enabled: true}}
users:
- {{name: kim, gecos: "Kim's $HOME", groups: "ops, staff", sudo: ALL=(ALL) ALL, ssh_authorized_keys: [ssh-ed25519 AAAA]}}
"#
    );
    create_cluster(&ns, &cluster, json!({})).await;
    ns.wait_for_condition("DockerCluster", &cluster, "Ready").await;
    let image = docker(&["inspect", "--format", "{{.Config.Image}}", &format!("{cluster}-lb")]).await.trim().to_owned();
    let mounts = json!([{"hostPath": folder.path(), "containerPath": "/shared", "readOnly": true}]);

    let spec = json!({"extraMounts": mounts, "preLoadImages": [image]});
    let node = create_machine(&ns, &cluster, "a", spec, &cloud_config).await;

    let machine = ns.wait_for_condition("DockerMachine", &node, "Ready").await;
    assert_eq!(machine.text("/status/failureDomain"), "north");
    assert_eq!(shell(&node, "cat /var/log/order").await, format!("boot\n{node}"));
    assert_eq!(shell(&node, "cd /run/new; stat -c '%U:%G %a' packed; cat packed").await, "kim:staff 600\nunpacked");
    assert_eq!(
        shell(&node, "getent passwd kim | cut -d: -f5; id -Gn kim | xargs -n1 | sort").await,
        "Kim's $HOME\nkim\nops\nstaff"
    );
    assert_eq!(
        shell(&node, "cat ~kim/.ssh/authorized_keys /etc/sudoers.d/90-*").await,
        "ssh-ed25519 AAAA\nkim ALL=(ALL) ALL"
    );
    assert_eq!(
        shell(&node, "cat /shared/greeting; touch /shared/x 2>/dev/null || echo ', read-only'").await,
        "from the host, read-only"
    );
    assert!(shell(&node, "ctr -n k8s.io images list -q").await.contains(&image));
    let names_ntp =
        |event: &Value| event.text("/reason") == "ModulesSkipped" && event.text("/message").ends_with("ntp");
    ns.wait_for("a warning about ntp", async || ns.list("Event").await.iter().any(names_ntp)).await;
    wait_for_haproxy_config(&ns, &cluster, |config| config.contains(&format!("server {node} "))).await;

    docker(&["kill", &node]).await;
    let stopped = ns.wait_until("DockerMachine", &node, "to notice", |it| it.is_false("ContainerProvisioned")).await;
    assert!(stopped.is("BootstrapCompleted"));
    // It may come back while the daemon is down.
    wait_for_haproxy_config(&ns, &cluster, |config| config.contains(&format!("server {node} "))).await;
    docker(&["start", &node]).await;
    let restarted = ns.wait_for_condition("DockerMachine", &node, "Ready").await;
    assert_eq!(restarted["status"]["addresses"], machine["status"]["addresses"]);
    assert_eq!(shell(&node, "cat /var/log/order").await, format!("boot\n{node}"), "it ran once");

    delete_cluster(&ns, &cluster).await;
    assert_eq!(containers::of_cluster(&cluster).await, [""; 0]);
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_machine_that_cannot_work_says_why_and_its_logs_outlive_it() {
    let home = Home::shared().await;
    let (ns, cluster) = (containers::namespace(&home).await, unique("broken"));
    create_cluster(&ns, &cluster, json!({})).await;

    let long = create_machine(&ns, &cluster, &"x".repeat(60), json!({}), "{}").await;
    let absent = create_machine(&ns, &cluster, "absent", json!({"preLoadImages": ["localhost/absent:1"]}), "{}").await;
    let commands = "runcmd: [echo first, echo abcdef.0123456789abcdef; sleep 900]";
    let slow = create_machine(&ns, &cluster, "slow", json!({"bootstrapTimeout": "5s"}), commands).await;

    assert!(failure(&ns, "DockerMachine", &long, "ContainerProvisioned").await.contains("too long for a host name"));
    assert!(failure(&ns, "DockerMachine", &absent, "PreLoadedImagesReady").await.contains("localhost/absent:1"));
    let message = failure(&ns, "DockerMachine", &slow, "BootstrapCompleted").await;
    assert!(message.contains("bootstrapTimeout of 5s") && message.contains("sleep 900"), "{message}");
    assert!(!containers::of_cluster(&cluster).await.contains(&long));

    delete_cluster(&ns, &cluster).await;
    let logs = std::fs::read_to_string(message.rsplit_once("kept in ").unwrap().1).unwrap();
    assert!(logs.contains("\nfirst\n") && logs.contains("Multi-User System"), "{logs}");
    assert!(!(message + &logs).contains("0123456789abcdef"));
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_bootstrap_that_ended_in_a_node_that_stopped_while_the_daemon_was_down_is_known_to_have_completed() {
    let home = Home::shared().await;
    let (ns, cluster) = (containers::namespace(&home).await, unique("unseen"));
    create_cluster(&ns, &cluster, json!({})).await;
    let node = create_machine(&ns, &cluster, "a", json!({}), "runcmd: ['until [ -e /go ]; do sleep 0.1; done']").await;
    ns.wait_until("DockerMachine", &node, "to bootstrap", |it| it.reason("BootstrapCompleted") == "NotReady").await;

    home.kill_daemon().await;
    shell(&node, "touch /go; flock /var/lib/capdock/bootstrap/lock true").await;
    docker(&["kill", &node]).await;
    home.start_daemon().await;

    let machine = ns.wait_until("DockerMachine", &node, "to notice", |it| it.is_false("ContainerProvisioned")).await;
    assert!(machine.is("BootstrapCompleted"), "{machine:#}");
    delete_cluster(&ns, &cluster).await;
}

#[tokio::test]
#[ignore = "runs real containers"]
async fn a_custom_balancer_configuration_is_loaded_or_its_rejection_reported() {
    let home = Home::shared().await;
    let (ns, cluster) = (containers::namespace(&home).await, unique("custom"));
    let template = async |lines: &str| {
        let value = format!(
            "global\n  maxconn 100000\nfrontend own\n  mode http\n  timeout client 5s\n  \
             bind *:{{{{ .FrontendControlPlanePort }}}}\n  bind :::9443;\n  {lines}"
        );
        let metadata = json!({"name": "haproxy", "labels": {"cluster.x-k8s.io/cluster-name": cluster}});
        ns.apply(&json!({"kind": "ConfigMap", "metadata": metadata, "data": {"value": value}})).await;
    };
    template("no-such-keyword").await;
    let spec = json!({"controlPlaneEndpoint": {"port": 7443}, "loadBalancer": {"customHAProxyConfigTemplateRef": {"name": "haproxy"}}});
    create_cluster(&ns, &cluster, spec).await;

    let message = failure(&ns, "DockerCluster", &cluster, "LoadBalancerAvailable").await;
    assert!(message.contains("no-such-keyword"), "{message}");

    template("http-request return status 418").await;
    let before = ns.wait_for_condition("DockerCluster", &cluster, "Ready").await;
    let recorded = ns.get("Cluster", &cluster).await;
    let published = recorded.annotation("capdock/published-endpoint").unwrap();
    ns.wait_for("the custom answer", async || status_line(published).is_some_and(|line| line.contains("418"))).await;

    let address = async || {
        docker(&[
            "inspect",
            "--format",
            "{{range .NetworkSettings.Networks}}{{.IPAddress}}{{end}}",
            &format!("{cluster}-lb"),
        ])
        .await
    };
    docker(&["rm", "--force", &format!("{cluster}-lb")]).await;
    ns.wait_for("a new balancer at the old port", async || {
        status_line(published).is_some_and(|line| line.contains("418"))
    })
    .await;
    assert_eq!(address().await.trim(), before.text("/spec/controlPlaneEndpoint/host"));
    delete_cluster(&ns, &cluster).await;
}

fn status_line(address: &str) -> Option<String> {
    let mut stream = std::net::TcpStream::connect(address).ok()?;
    stream.write_all(b"GET / HTTP/1.0\r\n\r\n").ok()?;
    std::io::BufRead::lines(std::io::BufReader::new(stream)).next()?.ok()
}

#[tokio::test]
#[ignore = "runs real containers"]
async fn a_name_that_is_taken_is_refused_until_its_holder_goes_and_the_holder_is_never_removed() {
    let home = Home::shared().await;
    let [first, second, third] =
        [containers::namespace(&home).await, containers::namespace(&home).await, containers::namespace(&home).await];
    let cluster = unique("twin");
    create_cluster(&first, &cluster, json!({})).await;
    first.wait_for_condition("DockerCluster", &cluster, "Ready").await;

    for ns in [&second, &third] {
        create_cluster(ns, &cluster, json!({})).await;
        let message = failure(ns, "DockerCluster", &cluster, "LoadBalancerAvailable").await;
        assert!(
            message.contains(first.name()) && message.contains(&format!("docker rm -fv {cluster}-lb")),
            "{message}"
        );
    }
    let holder = async || docker(&["inspect", "--format", "{{.Id}}", &format!("{cluster}-lb")]).await;
    let before = holder().await;
    delete_cluster(&second, &cluster).await;
    assert_eq!(holder().await, before);

    delete_cluster(&first, &cluster).await;
    third.wait_for_condition("DockerCluster", &cluster, "Ready").await;
    delete_cluster(&third, &cluster).await;
    assert!(!docker(&["volume", "ls", "--format", "{{.Labels}}"]).await.contains(&cluster), "a claim is left");
}

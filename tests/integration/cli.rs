//! The command line, as a user or a script meets it.

use std::path::{Path, PathBuf};
use std::process::Stdio;

use futures::future::join_all;
use kube::config::Kubeconfig;
use rustix::process::Signal;
use tokio::io::{AsyncBufReadExt, AsyncReadExt, AsyncWriteExt, BufReader};
use tokio::process::{Child, ChildStderr, Command};

use crate::support::*;

const UP: &str = "up demo --flavor in-memory";
pub const MANAGEMENT_CONTEXT: &str = "capdock-management";
const HOOK: &str = "pre-terminate.delete.hook.machine.cluster.x-k8s.io/backup";

/// Someone with a namespace and a kubeconfig of their own.
pub struct User {
    pub ns: Namespace,
    folder: tempfile::TempDir,
}

impl User {
    pub async fn new() -> Self {
        Self::within(Namespace::shared().await)
    }

    fn within(ns: Namespace) -> Self {
        Self { ns, folder: tempfile::tempdir().unwrap() }
    }

    pub fn kubeconfig(&self) -> PathBuf {
        self.folder.path().join("config")
    }

    pub fn command(&self, line: &str) -> Command {
        let mut command = self.ns.home().command(&line.split_whitespace().collect::<Vec<_>>());
        command.args(["--namespace", self.ns.name()]).env("KUBECONFIG", self.kubeconfig()).current_dir(&self.folder);
        command
    }

    pub async fn run(&self, line: &str) -> Finished {
        finish(&mut self.command(line)).await
    }

    pub async fn json(&self, line: &str) -> Value {
        serde_json::from_str(&self.run(line).await.success()).unwrap()
    }

    fn start(&self, line: &str) -> Running {
        let mut child = self.command(line).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
        Running { stderr: BufReader::new(child.stderr.take().unwrap()), child }
    }

    /// Saves objects as `cluster.yaml`.
    pub fn save(&self, objects: &[Value]) {
        let documents: Vec<_> = objects.iter().map(Value::to_string).collect();
        std::fs::write(self.folder.path().join("cluster.yaml"), documents.join("\n---\n")).unwrap();
    }

    /// Those of clusters. The management API's stays until `uninstall`.
    pub fn contexts(&self) -> Vec<String> {
        let config = Kubeconfig::read_from(self.kubeconfig()).unwrap_or_default();
        config.contexts.into_iter().map(|context| context.name).filter(|name| name != MANAGEMENT_CONTEXT).collect()
    }

    /// The names of the Machines whose role is this.
    pub async fn machines(&self, role: &str) -> Vec<String> {
        let machines = self.json("get machines -o json").await;
        machines.items("").iter().filter(|it| it["role"] == role).map(|it| it.text("/name").to_owned()).collect()
    }

    async fn assert_nothing_is_left(&self) {
        let left: Vec<_> = self.ns.everything().await.iter().map(|it| format!("{} {}", it.kind(), it.name())).collect();
        assert_eq!((left, self.contexts()), (vec![], vec![]));
    }
}

struct Running {
    child: Child,
    stderr: BufReader<ChildStderr>,
}

impl Running {
    async fn until_it_says(&mut self, words: &str) {
        let mut said = String::new();
        while !said.contains(words) {
            assert_ne!(self.stderr.read_line(&mut said).await.unwrap(), 0, "it never said {words:?}:\n{said}");
        }
    }

    fn signal(&self, signal: Signal) {
        send_signal(self.child.id().unwrap().try_into().unwrap(), signal);
    }

    /// Returns the rest of what it says.
    async fn exits_with(mut self, code: i32) -> String {
        let mut said = String::new();
        self.stderr.read_to_string(&mut said).await.unwrap();
        assert_eq!(self.child.wait().await.unwrap().code(), Some(code), "{said}");
        said
    }
}

async fn nodes(kubeconfig: Kubeconfig) -> Vec<Value> {
    Objects::connect(kubeconfig).await.list("Node").await
}

pub async fn nodes_in(kubeconfig: &Path) -> Vec<Value> {
    nodes(Kubeconfig::read_from(kubeconfig).unwrap()).await
}

#[tokio::test]
async fn up_gives_ready_nodes_and_a_context_and_down_takes_all_of_it_away() {
    let user = User::new().await;

    assert_eq!(user.json("get clusters -o json").await, json!([]));
    let up = user.run(UP).await;
    assert_says(&up.stderr, &["demo-control-plane-", "demo-md-0-", ": ready"]);
    assert!(!up.stderr.contains('\x1b'), "{}", up.stderr);
    assert_says(&up.success(), &["is ready", "kubectl get nodes", "capdock down demo -n"]);
    let found = nodes_in(&user.kubeconfig()).await;
    assert!(found.len() == 2 && found.iter().all(|node| node.is("Ready")), "{found:?}");

    let printed = user.run("get kubeconfig demo").await.success();
    assert_eq!(nodes(Kubeconfig::from_yaml(&printed).unwrap()).await.len(), 2);
    let tree = user.run("describe cluster demo").await.success();
    assert_says(&tree, &["Cluster/demo", "└─Machine/demo-md-0-", "Ready=True", "waiting for nothing"]);
    assert_says(&user.run("get clusters").await.success(), &["NAME", "demo   Healthy"]);
    assert_json_has_the_promised_fields(&user).await;
    // The current context is the workload cluster's, which has no Cluster API.
    let mistaken = user.run(&format!("get machines --kubeconfig {}", user.kubeconfig().display())).await.failure();
    assert_says(&mistaken, &["serves no kind Machine"]);

    assert_says(&user.run("down demo").await.success(), &["is deleted"]);
    user.assert_nothing_is_left().await;
}

/// For a cluster `demo` with the defaults.
async fn assert_json_has_the_promised_fields(user: &User) {
    let clusters = user.json("get clusters -o json").await;
    let one = json!({"ready": 1, "desired": 1});
    let version = user.ns.get("KubeadmControlPlane", "demo-control-plane").await["spec"]["version"].take();
    let expected = json!([{
        "namespace": user.ns.name(), "name": "demo", "phase": "Provisioned", "paused": false, "available": true,
        "version": version, "controlPlanes": one, "workers": one, "created": clusters[0].text("/created"),
        "class": null, "status": "Healthy", "problem": null,
    }]);
    assert_eq!(clusters, expected);

    let machine = &user.json("get machines -o json").await[0];
    let expected = json!({
        "namespace": user.ns.name(), "name": machine.text("/name"), "cluster": "demo", "role": "control-plane",
        "phase": "Running", "ready": true, "version": "v1.34.3", "node": machine.text("/name"),
        "address": machine.text("/address"), "created": machine.text("/created"),
    });
    assert_eq!(*machine, expected);
}

#[tokio::test]
async fn up_again_changes_only_what_it_is_told_and_upgrades_the_control_plane_first() {
    let user = User::new().await;
    user.run(&format!("{UP} --kubernetes-version 1.33 --workers 0")).await.success();
    let control_planes = user.machines("control-plane").await;

    user.run("up demo --workers 1").await.success();
    assert_eq!((user.machines("control-plane").await, user.machines("worker").await.len()), (control_planes, 1));

    assert_says(&user.run("up demo --kubernetes-version v1.35.0").await.failure(), &["Upgrade to v1.34 first"]);
    assert_says(&user.run("up demo --kubernetes-version v1.32.3").await.failure(), &["cannot go back"]);
    assert_says(&user.run("up demo --flavor default").await.failure(), &["another flavour"]);

    user.run("up demo --kubernetes-version v1.34.3").await.success();
    let found = nodes_in(&user.kubeconfig()).await;
    let versions: Vec<_> = found.iter().map(|node| node.text("/status/nodeInfo/kubeletVersion")).collect();
    assert_eq!(versions, ["v1.34.3"; 2]);
    let history = user.ns.history(&Cluster::in_memory("demo"));
    let roles: Vec<_> = history.of("machine-created").iter().skip(2).map(|it| it.contains("control-plane")).collect();
    assert_eq!(roles, [true, false]);

    assert_says(&user.run("up demo --control-planes 3 --workers 0").await.success(), &["no workers"]);
    assert_eq!((user.machines("control-plane").await.len(), user.machines("worker").await.len()), (3, 0));
}

#[tokio::test]
async fn an_up_that_is_interrupted_or_times_out_is_resumed_by_up_and_cleaned_by_down() {
    let user = User::new().await;
    user.save(&Cluster::in_memory("demo").workers(1).with_worker_machines(with_fault("hold-bootstrap")).objects());

    let mut up = user.start("up -f cluster.yaml");
    up.until_it_says(": ready").await;
    up.signal(Signal::INT);
    assert_says(&up.exits_with(1).await, &["interrupted", "capdock down"]);
    assert_says(&user.run("up demo --timeout 1s").await.failure(), &["timed out after 1s, waiting for "]);

    let worker = user.ns.wait_for("the worker", async || user.machines("worker").await.pop()).await;
    user.ns.annotate("DevMachine", &worker, FAULT, None).await;
    user.run("up demo").await.success();
    assert_eq!(nodes_in(&user.kubeconfig()).await.len(), 2);

    let mut up = user.start("up other --flavor in-memory --workers 0");
    up.until_it_says("other-control-plane-").await;
    up.signal(Signal::KILL);
    user.run("down --all").await.success();
    user.assert_nothing_is_left().await;
}

#[tokio::test]
async fn up_makes_the_objects_that_an_earlier_up_did_not_get_to() {
    let user = User::new().await;
    let manifest = user.run("generate cluster demo --flavor in-memory").await.success();
    let mut cluster = serde_saphyr::from_multiple::<Value>(&manifest).unwrap().remove(0);
    let record = json!({"version": 1, "shape": {"flavor": "in-memory", "workers": 0}});
    cluster["metadata"]["annotations"] = json!({"capdock/unfinished": record.to_string()});
    user.ns.apply(&cluster).await;

    user.run("up demo").await.success();

    assert_eq!(user.ns.get("MachineDeployment", "demo-md-0").await["spec"]["replicas"], 0);
    assert_eq!(user.ns.get("Cluster", "demo").await.annotation("capdock/unfinished"), None);
}

#[tokio::test]
async fn up_restarts_a_daemon_that_dies_while_it_waits() {
    let user = User::within(Home::private(&[]).await.namespace().await);
    user.save(&Cluster::in_memory("demo").with_control_plane_machines(with_fault("hold-bootstrap")).objects());
    let mut up = user.start("up -f cluster.yaml");
    up.until_it_says("running kubeadm").await;

    let daemon = user.ns.home().daemon_pid().await.unwrap();
    send_signal(daemon, Signal::KILL);
    user.ns.annotate("DevMachine", &user.machines("control-plane").await[0], FAULT, None).await;

    assert_says(&up.exits_with(0).await, &["The daemon has stopped"]);
    assert_says(&user.ns.home().capdock(&["uninstall", "--force"]).await, &["demo is deleted"]);
}

#[tokio::test]
async fn up_takes_a_manifest_from_a_pipe_and_down_removes_only_what_it_created() {
    let user = User::new().await;
    let config_map = |name: &str| json!({"apiVersion": "v1", "kind": "ConfigMap", "metadata": {"name": name}});
    user.ns.create(&config_map("mine")).await;
    let manifest = user.run("generate cluster demo --flavor in-memory --workers 0").await.success();
    let manifest = manifest.replace("capdock/cni: builtin", "team: a");
    let manifest = format!("{manifest}---\n{}\n---\n{}\n", config_map("mine"), config_map("brought"));

    let mut up = user
        .command("up --no-cni -f -")
        .stdin(Stdio::piped())
        .stdout(Stdio::null())
        .stderr(Stdio::null())
        .spawn()
        .unwrap();
    up.stdin.take().unwrap().write_all(manifest.replace('\n', "\r\n").as_bytes()).await.unwrap();
    assert!(up.wait().await.unwrap().success());
    user.ns.get("ConfigMap", "brought").await;
    assert_eq!(user.ns.get("Cluster", "demo").await.label("capdock/cni"), None);

    user.run("down demo").await.success();
    user.assert_nothing_is_left().await;
    assert!(user.ns.find("ConfigMap", "brought").await.is_none() && user.ns.find("ConfigMap", "mine").await.is_some());
}

#[tokio::test]
async fn a_wrong_manifest_is_explained_and_nothing_of_it_is_created() {
    let user = User::new().await;
    let with = |kind, patch| Cluster::in_memory("demo").with(kind, patch).objects();
    let and = |extra| [Cluster::in_memory("demo").objects(), vec![extra]].concat();
    let cases = [
        (with("KubeadmControlPlane", json!({"spec": {"replicas": 2}})), "KubeadmControlPlane demo-cp: spec.replicas: "),
        (
            with("MachineDeployment", json!({"spec": {"replica": 2}})),
            "spec.replica: unknown field; did you mean replicas?",
        ),
        (with("Cluster", json!({"spec": {"infrastructureRef": {"name": "typo"}}})), "refers to DevCluster typo"),
        (with("KubeadmConfigTemplate", json!({"apiVersion": "bootstrap.cluster.x-k8s.io/v9"})), "v9 is not served"),
        (and(json!({"apiVersion": "v1", "kind": "Secrett", "metadata": {"name": "s"}})), "did you mean Secret?"),
        (and(json!({"apiVersion": "v1", "kind": "Secret", "metadata": {"name": "s"}, "dat": {}})), "Secret s: dat: "),
        (with("Cluster", json!({"metadata": {"namespace": "elsewhere"}})), "namespace elsewhere"),
    ];
    for (objects, cause) in cases {
        user.save(&objects);
        assert_says(&user.run("up -f cluster.yaml").await.failure(), &[cause]);
        user.assert_nothing_is_left().await;
    }
}

#[tokio::test]
async fn a_failing_command_ends_up_with_the_command_and_the_mended_manifest_comes_up() {
    let user = User::new().await;
    let failing = json!({"spec": {"kubeadmConfigSpec": {"preKubeadmCommands": ["exit 7"]}}});
    let cluster = Cluster::in_memory("demo").with("Cluster", json!({"metadata": {"labels": null}}));
    user.save(&cluster.clone().with("KubeadmControlPlane", failing).objects());

    assert_says(&user.run("up -f cluster.yaml").await.failure(), &["exit 7", "capdock down demo"]);
    assert_says(&user.run("get kubeconfig demo").await.failure(), &["not up"]);
    assert_eq!(user.contexts().len(), 0);

    user.save(&cluster.objects());
    user.run("up -f cluster.yaml").await.success();
    assert_eq!(user.ns.get("Cluster", "demo").await.label("capdock/cni"), Some("builtin"));
}

#[tokio::test]
async fn a_worker_that_fails_ends_up_and_shows_in_describe() {
    let user = User::new().await;
    let failing = json!({"spec": {"template": {"spec": {"postKubeadmCommands": ["exit 3"]}}}});
    user.save(&Cluster::in_memory("demo").workers(1).with("KubeadmConfigTemplate", failing).objects());

    assert_says(&user.run("up -f cluster.yaml").await.failure(), &["failed to bootstrap", "exit 3"]);
    assert_says(&user.run("describe cluster demo").await.success(), &["failed to bootstrap", "exit 3"]);
}

#[tokio::test]
async fn a_lost_control_plane_ends_up_and_describe_gives_the_choices() {
    let user = User::new().await;
    user.run(&format!("{UP} --workers 0")).await.success();

    user.ns.annotate("DevMachine", &user.machines("control-plane").await[0], FAULT, Some("lost")).await;
    let lost = |plane: &Value| plane.message("Available").contains("data is lost");
    let plane = user.ns.wait_until("KubeadmControlPlane", "demo-control-plane", "lost", lost).await;

    let choices: Vec<_> = plane.message("Available").lines().chain(["is lost"]).collect();
    assert_says(&user.run("up demo").await.failure(), &choices);
    assert_says(&user.run("describe cluster demo").await.success(), &choices);
    user.run("down demo").await.success();
}

#[tokio::test]
async fn what_cannot_work_is_refused_before_anything_is_set_up() {
    let home = Home::empty();
    let long = "a".repeat(63);
    let cases: [(&[&str], &str); 4] = [
        (&["up", &long], "host name"),
        (&["up", "My_Cluster"], "lower-case"),
        (&["up", "-f", "missing.yaml"], "cannot read missing.yaml"),
        (&["describe", "cluster", "demo"], "capdock up"),
    ];
    for (arguments, cause) in cases {
        assert_says(&home.run(arguments).await.failure(), &[cause]);
    }
    let no_docker = format!("unix://{}", home.scratch("docker.sock").display());
    assert_says(
        &finish(home.command(&["up"]).env("DOCKER_HOST", no_docker)).await.failure(),
        &["Docker is not running"],
    );
    assert_eq!(home.run(&["up", "--control-planes", "2"]).await.code, Some(2));
    assert_eq!(home.capdock(&["get", "clusters", "-o", "json"]).await, "[]\n");
    home.capdock(&["down", "--all"]).await;

    std::fs::write(home.user_kubeconfig(), "clusters: [").unwrap();
    assert_says(&home.run(&["up"]).await.failure(), &["user.kubeconfig", "left untouched"]);
    assert_eq!(std::fs::read_to_string(home.user_kubeconfig()).unwrap(), "clusters: [");
    assert!(!home.path().join("settings.json").exists());
}

#[tokio::test]
async fn a_closed_pipe_is_no_failure() {
    let (reader, writer) = std::io::pipe().unwrap();
    drop(reader);
    let home = Home::empty();
    for arguments in [&["generate", "crds"][..], &["completion", "bash"], &["--help"]] {
        let closed = || writer.try_clone().unwrap();
        let status = home.command(arguments).stdout(closed()).stderr(closed()).status().await.unwrap();
        assert_eq!(status.code(), Some(0), "{arguments:?}");
    }
}

#[tokio::test]
async fn down_suggests_a_name_refuses_a_paused_cluster_and_says_what_holds_it() {
    let user = User::new().await;
    user.run("up staging --flavor in-memory --workers 0").await.success();
    assert_says(&user.run("down stagin").await.failure(), &["Did you mean `staging -n"]);

    user.ns.patch("Cluster", "staging", json!({"spec": {"paused": true}})).await;
    assert_says(&user.run("down staging").await.failure(), &["is paused", "To resume it"]);
    assert_says(&user.run("up staging --workers 2").await.failure(), &["is paused"]);
    assert!(!user.ns.patch("Cluster", "staging", json!({"spec": {"paused": false}})).await.is_deleting());

    let machine = &user.machines("control-plane").await[0];
    user.ns.annotate("Machine", machine, HOOK, Some("")).await;
    let mut down = user.start("down staging");
    down.until_it_says(HOOK).await;
    down.signal(Signal::INT);
    down.exits_with(1).await;
    assert_says(&user.run("up staging").await.failure(), &["is being deleted"]);

    user.ns.annotate("Machine", machine, HOOK, None).await;
    user.ns.wait_until_gone("Cluster", "staging").await;
    user.run("down staging").await.success();
    user.assert_nothing_is_left().await;
}

#[tokio::test]
async fn rollout_restarts_pauses_and_resumes() {
    let user = User::new().await;
    user.run(UP).await.success();
    let (planes, workers) = (user.machines("control-plane").await, user.machines("worker").await);

    user.run("rollout restart machinedeployment/demo-md-0").await.success();
    user.run("rollout status md/demo-md-0").await.success();
    assert_eq!(user.machines("control-plane").await, planes);
    let restarted = user.machines("worker").await;
    assert!(restarted.len() == 1 && restarted != workers, "{restarted:?}");

    user.run("rollout pause demo").await.success();
    assert_says(&user.run("rollout restart demo").await.failure(), &["is paused", "capdock rollout resume"]);
    assert_eq!(user.ns.get("MachineDeployment", "demo-md-0").await["spec"]["paused"], true);
    user.ns.wait_for_condition("KubeadmControlPlane", "demo-control-plane", "Paused").await;

    user.run("rollout resume demo").await.success();
    assert_says(&user.run("rollout status demo").await.success(), &["demo-control-plane is rolled out"]);
    assert_eq!(user.ns.get("MachineDeployment", "demo-md-0").await["spec"]["paused"], Value::Null);
    user.ns.wait_until("KubeadmControlPlane", "demo-control-plane", "resumed", |plane| plane.is_false("Paused")).await;
    assert_says(&user.run("rollout status kcp/other").await.failure(), &["no KubeadmControlPlane other"]);
}

#[tokio::test]
async fn parallel_jobs_share_a_kubeconfig_and_leave_it_as_it_was() {
    let user = User::new().await;
    let own = json!({
        "apiVersion": "v1", "kind": "Config", "x-note": "kept",
        "contexts": [{"name": "work", "context": {"cluster": "work", "user": "work"}}],
    });
    let real = user.folder.path().join("dotfiles");
    std::fs::write(&real, format!("\u{feff}{own:#}").replace('\n', "\r\n")).unwrap();
    std::os::unix::fs::symlink(&real, user.kubeconfig()).unwrap();
    // Each name twice: jobs also race for one cluster.
    let names = || (0..4).map(|job| format!("job-{}", job / 2));

    for up in
        join_all(names().map(async |name| user.run(&format!("up {name} --flavor in-memory --workers 0")).await)).await
    {
        up.success();
    }
    assert_eq!(user.contexts().len(), 3);
    for down in join_all(names().step_by(2).map(async |name| user.run(&format!("down {name}")).await)).await {
        down.success();
    }

    assert!(user.kubeconfig().is_symlink());
    let left = jobs::without_management(&real);
    assert_eq!((&left["contexts"], &left["x-note"], left.items("/users")), (&own["contexts"], &own["x-note"], &[][..]));
}

//! A test's own namespace, and waiting for things to happen in it.

use std::collections::BTreeMap;
use std::fmt::Debug;
use std::ops::Deref;
use std::time::Duration;

use base64::prelude::{BASE64_STANDARD, Engine};
use futures::future::join_all;
use kube::api::DeleteParams;
use kube::config::{KubeConfigOptions, Kubeconfig};
use serde_json::{Value, json};
use tokio::time::{Instant, sleep};

use super::{Cluster, Home, Object, Objects, kinds, object};

/// Generous, since it only decides how soon a test that hangs says so. `CAPDOCK_TEST_PATIENCE` overrides it, in seconds.
const PATIENCE: Duration = Duration::from_secs(180);
const FIRST_POLL: Duration = Duration::from_millis(50);
const SLOWEST_POLL: Duration = Duration::from_millis(500);

/// How long nothing may be written for a namespace to count as quiet.
const QUIET: Duration = Duration::from_secs(2);

const LOG_TAIL: usize = 40;

/// A namespace of the management API, with the methods of [`Objects`].
///
/// Dropping it deletes it, and fails the test if the daemon has panicked.
pub struct Namespace {
    home: Home,
    objects: Objects,
    patience: Duration,
}

/// What a check of [`Namespace::wait_for`] may return: `true` or `Some` ends the wait.
pub trait Outcome {
    type Found;

    fn found(self) -> Option<Self::Found>;
}

impl Outcome for bool {
    type Found = ();

    fn found(self) -> Option<()> {
        self.then_some(())
    }
}

impl<T> Outcome for Option<T> {
    type Found = T;

    fn found(self) -> Self {
        self
    }
}

impl Namespace {
    /// A new namespace in the shared home.
    pub async fn shared() -> Self {
        Home::shared().await.namespace().await
    }

    pub(super) async fn create_in(home: Home) -> Self {
        let objects = Objects::new(home.client().await, &format!("test-{:08x}", rand::random::<u32>()));
        objects.create(&json!({"kind": "Namespace", "metadata": {"name": objects.name()}})).await;
        let seconds = std::env::var("CAPDOCK_TEST_PATIENCE").ok().map(|text| text.parse().expect("a number"));
        Self { home, objects, patience: seconds.map_or(PATIENCE, Duration::from_secs) }
    }

    /// Changes how long each wait may take, as real machines need.
    pub fn with_patience(mut self, patience: Duration) -> Self {
        self.patience = patience;
        self
    }

    pub fn home(&self) -> &Home {
        &self.home
    }

    /// Repeats `check` until it succeeds. If it never does, the test fails with the state of the namespace.
    pub async fn wait_for<O: Outcome>(&self, what: &str, mut check: impl AsyncFnMut() -> O) -> O::Found {
        let deadline = Instant::now() + self.patience;
        let mut pause = FIRST_POLL;
        loop {
            if let Some(found) = check().await.found() {
                return found;
            }
            if Instant::now() > deadline {
                panic!("gave up waiting for {what}\n\n{}", self.report().await);
            }
            sleep(pause).await;
            pause = SLOWEST_POLL.min(pause * 5 / 4);
        }
    }

    /// Repeats `look` until it finds no fault. If it never does, the test fails with the last that it found.
    pub async fn wait_for_none<F: Debug>(&self, what: &str, mut look: impl AsyncFnMut() -> Vec<F>) {
        let deadline = Instant::now() + self.patience;
        loop {
            let faults = look().await;
            if faults.is_empty() {
                return;
            }
            assert!(Instant::now() < deadline, "gave up waiting for {what}: {faults:#?}\n\n{}", self.report().await);
            sleep(SLOWEST_POLL).await;
        }
    }

    /// Waits until an object exists and passes `check`, and returns it.
    pub async fn wait_until(&self, kind: &str, name: &str, what: &str, check: impl Fn(&Value) -> bool) -> Value {
        self.wait_for(&format!("{kind} {name}: {what}"), async || self.find(kind, name).await.filter(&check)).await
    }

    /// Waits until a condition is true of the object's current generation.
    pub async fn wait_for_condition(&self, kind: &str, name: &str, condition: &str) -> Value {
        self.wait_until(kind, name, condition, |object| {
            let observed = &object.condition(condition)["observedGeneration"];
            object.is(condition) && (observed.is_null() || *observed == object["metadata"]["generation"])
        })
        .await
    }

    pub async fn wait_until_gone(&self, kind: &str, name: &str) {
        self.wait_for(&format!("{kind} {name} to go"), async || self.find(kind, name).await.is_none()).await;
    }

    /// Waits until a cluster has exactly `count` Machines, all Running, and returns them.
    pub async fn wait_for_machines(&self, cluster: &Cluster, count: usize) -> Vec<Value> {
        self.wait_for(&format!("{count} running Machines in {}", cluster.name()), async || {
            let machines = self.machines(cluster).await;
            let running = |machine: &Value| machine.phase() == "Running" && !machine.is_deleting();
            (machines.len() == count && machines.iter().all(running)).then_some(machines)
        })
        .await
    }

    /// Applies a cluster, waits until it is Available with all its Machines, and returns those.
    pub async fn create_running(&self, cluster: &Cluster) -> Vec<Value> {
        self.apply_all(&cluster.objects()).await;
        self.wait_for_condition("Cluster", cluster.name(), "Available").await;
        self.wait_for_machines(cluster, cluster.size()).await
    }

    pub async fn machines(&self, cluster: &Cluster) -> Vec<Value> {
        self.select("Machine", &cluster.selector()).await
    }

    pub async fn control_plane_machines(&self, cluster: &Cluster) -> Vec<Value> {
        self.select("Machine", &format!("{},cluster.x-k8s.io/control-plane", cluster.selector())).await
    }

    pub async fn worker_machines(&self, cluster: &Cluster) -> Vec<Value> {
        self.select("Machine", &format!("{},!cluster.x-k8s.io/control-plane", cluster.selector())).await
    }

    /// The `default` namespace of a workload cluster, reached at its published port.
    pub async fn workload(&self, cluster: &Cluster) -> Objects {
        let secret = self.wait_until("Secret", &format!("{}-kubeconfig", cluster.name()), "exists", |_| true).await;
        let text = String::from_utf8(BASE64_STANDARD.decode(secret.text("/data/value")).unwrap()).unwrap();
        let kubeconfig = Kubeconfig::from_yaml(&text).unwrap();
        let mut config = kube::Config::from_custom_kubeconfig(kubeconfig, &KubeConfigOptions::default()).await.unwrap();
        if let Some(published) = self.get("Cluster", cluster.name()).await.annotation("capdock/published-endpoint") {
            config.tls_server_name = config.cluster_url.host().map(|host| host.trim_matches(['[', ']']).to_owned());
            config.cluster_url = format!("https://{published}").parse().unwrap();
        }
        // A blocked eviction answers 429, and the test should see that.
        config.default_retry = false;
        Objects::new(config.try_into().unwrap(), "default")
    }

    /// Every Cluster API object and Secret in the namespace.
    pub async fn everything(&self) -> Vec<Value> {
        let lists = kinds::CLUSTER_API.into_iter().chain(["Secret"]).map(|kind| self.list(kind));
        join_all(lists).await.concat()
    }

    /// Pauses these Clusters, which are all that the namespace has, and waits until their objects say so.
    pub async fn pause(&self, clusters: &[&str]) {
        for name in clusters {
            self.patch("Cluster", name, json!({"spec": {"paused": true}})).await;
        }
        let has_paused = |it: &Value| it.label("cluster.x-k8s.io/cluster-name").is_none() || !it.is_false("Paused");
        self.wait_for("everything to pause", async || self.everything().await.iter().all(has_paused)).await;
    }

    /// Waits until the controllers have stopped changing objects in the namespace.
    pub async fn goes_quiet(&self) {
        let versions = async || -> BTreeMap<String, String> {
            let version =
                |o: &Value| (format!("{}/{}", o.kind(), o.name()), o.text("/metadata/resourceVersion").into());
            self.everything().await.iter().map(version).collect()
        };
        let deadline = Instant::now() + self.patience;
        let mut before = versions().await;
        loop {
            sleep(QUIET).await;
            let after = versions().await;
            if after == before {
                return;
            }
            if Instant::now() > deadline {
                let busy: Vec<_> = after.keys().filter(|&key| after.get(key) != before.get(key)).collect();
                panic!("still being written: {busy:?}\n\n{}", self.report().await);
            }
            before = after;
        }
    }

    /// The objects' conditions, and the end of what the daemon logged about them.
    pub async fn report(&self) -> String {
        let lists = join_all(kinds::CLUSTER_API.map(|kind| self.try_select(kind, ""))).await;
        let objects: Vec<String> = lists.iter().flatten().flatten().map(object::describe).collect();
        let log = self.home.daemon_log();
        let relevant = |line: &&str| line.contains(self.name()) || !line.contains("test-");
        let lines: Vec<&str> = log.lines().filter(relevant).collect();
        let tail = &lines[lines.len().saturating_sub(LOG_TAIL)..];
        format!("namespace {}:\n{}\n\nthe daemon's log:\n{}", self.name(), objects.join("\n"), tail.join("\n"))
    }
}

impl Deref for Namespace {
    type Target = Objects;

    fn deref(&self) -> &Objects {
        &self.objects
    }
}

impl Drop for Namespace {
    fn drop(&mut self) {
        // Left alone, its clusters would keep the daemon busy for the tests that follow.
        let (home, name) = (self.home.clone(), self.name().to_owned());
        let delete = async move {
            if home.path().join("kubeconfig").exists() {
                let namespaces = Objects::new(home.client().await, "").api("Namespace");
                let _ = namespaces.delete(&name, &DeleteParams::background()).await;
            }
        };
        // The test's own runtime is busy with this very call.
        let runtime = || tokio::runtime::Builder::new_current_thread().enable_all().build().unwrap();
        let _ = std::thread::spawn(move || runtime().block_on(delete)).join();

        if !std::thread::panicking() {
            self.home.assert_no_panic();
        }
    }
}

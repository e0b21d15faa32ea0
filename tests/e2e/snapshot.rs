//! Going back to a snapshot.

use std::net::TcpListener;
use std::process::Stdio;

use rustix::process::Signal;

use crate::containers::{self, Footprint};
use crate::quick_start::current_context;
use crate::support::*;
use crate::workload::wait_for_nodes;

const MOUNT_OVERLAY: &str = "mount -t overlay -o index=off,lowerdir=lower,upperdir=upper,workdir=work overlay merged";

#[tokio::test]
#[ignore = "runs real nodes"]
async fn a_cluster_goes_back_to_its_snapshot_after_it_was_scaled_and_after_it_was_deleted() {
    let lab = Lab::up("snap").await;
    let (home, name) = (lab.ns.home(), lab.name.as_str());
    lab.workload.create(&json!({"kind": "Namespace", "metadata": {"name": "kept"}})).await;
    // The overlay's upper layer gets a whiteout and an opaque folder, as those of containerd do.
    lab.sh(&format!(
        "echo first | tee /var/note /root/note && chown 12:13 /var/note && ln /var/note /var/link && rm /etc/issue &&
         mkdir /var/layers && cd /var/layers && mkdir -p lower/emptied upper work merged &&
         touch lower/removed lower/emptied/old && {MOUNT_OVERLAY} &&
         rm -r merged/removed merged/emptied && mkdir merged/emptied && umount merged"
    ))
    .await;
    let machines = lab.machines().await;
    let is_as_saved = async || {
        assert!(!lab.workload.get("Namespace", "kept").await.is_deleting());
        wait_for_nodes(&lab.ns, &lab.workload, 1).await;
        let files = "cat /var/note /root/note; stat -c '%u:%g %h' /var/link; ls /etc/issue /var/later 2>/dev/null";
        let found = lab.sh(&format!("{files}; cd /var/layers && {MOUNT_OVERLAY} && find merged")).await;
        assert_eq!(found, "first\nfirst\n12:13 2\nmerged\nmerged/emptied");
        assert_eq!(lab.machines().await, machines);
        assert_eq!(containers::of_cluster(name).await.len(), 2);
    };

    home.capdock(&["snapshot", "save", name, "first"]).await;
    assert!(home.run(&["snapshot", "save", name, "first"]).await.failure().contains("--force"));
    lab.workload.delete("Namespace", "kept").await;
    lab.sh("echo second | tee /var/note /root/note /var/later").await;
    home.capdock(&["up", name, "--workers", "1"]).await;
    home.capdock(&["snapshot", "restore", name, "first"]).await;
    // Only once they have settled could the controllers be said to replace nothing.
    home.capdock(&["up", name]).await;
    is_as_saved().await;

    let footprint = Footprint::of(name).await;
    home.capdock(&["down", name]).await;
    assert!(home.run(&["uninstall"]).await.failure().contains("snapshot"));
    let namesake = lab.create_namesake().await;
    assert_says(
        &home.run(&["snapshot", "restore", name, "first"]).await.failure(),
        &["another of its name", "--force"],
    );
    assert_eq!(lab.ns.within("default").get("Cluster", name).await.uid(), namesake.uid());
    assert_eq!(containers::of_cluster(name).await.len(), 1);
    home.capdock(&["snapshot", "restore", name, "first", "--force"]).await;
    is_as_saved().await;
    assert_eq!(current_context(home).await.list("Node").await.len(), 1);

    home.capdock(&["snapshot", "delete", name, "first"]).await;
    home.capdock(&["down", name]).await;
    footprint.assert_gone().await;
    assert_eq!(lab.in_docker().await, [""; 0]);
}

#[tokio::test]
#[ignore = "runs real nodes"]
async fn soak_interruptions_damage_and_a_taken_port_lose_nothing() {
    let lab = Lab::up("snap-cut").await;
    let (home, name) = (lab.ns.home(), lab.name.as_str());
    let (save, restore) = (["snapshot", "save", name], ["snapshot", "restore", name]);
    let node = async |field: &str| docker(&["inspect", "--format", field, &lab.node]).await;
    let is_frozen = async || node("{{.State.Paused}}").await == "true";
    let machines = lab.machines().await;

    lab.interrupt(&save, Signal::INT, &is_frozen).await;
    assert!(!is_frozen().await);
    lab.interrupt(&save, Signal::KILL, &is_frozen).await;
    home.capdock(&["start", name]).await;
    assert!(!is_frozen().await);
    assert_eq!(home.capdock(&["snapshot", "list", "-o", "json"]).await, "[]\n");
    lab.sh("echo saved >/var/note").await;
    home.capdock(&save).await;
    assert_eq!(lab.in_docker().await.len(), 3, "one volume and two images");

    lab.sh("echo later >/var/note").await;
    let management = lab.ns.within("default");
    let is_staged = async || containers::of_cluster(name).await.iter().any(|it| it.ends_with(".restoring"));
    lab.interrupt(&restore, Signal::KILL, is_staged).await;
    lab.interrupt(&restore, Signal::KILL, async || management.list("Machine").await.is_empty()).await;
    home.capdock(&restore).await;
    assert_eq!((lab.sh("cat /var/note").await, lab.machines().await), ("saved".to_owned(), machines));
    assert_eq!(containers::of_cluster(name).await.len(), 2);

    let (volume, id) = (lab.in_docker().await.remove(0), node("{{.Id}}").await);
    let (mount, image) = (format!("{volume}:/saved"), node("{{.Image}}").await);
    let edit = async |script| {
        docker(&["run", "--pull=never", "--rm", "-v", &mount, "--entrypoint", "sh", &image, "-c", script]).await
    };
    edit("truncate -s +1 /saved/*.tar").await;
    assert!(home.run(&restore).await.failure().contains("is damaged"));
    assert_eq!((node("{{.Id}}").await, containers::of_cluster(name).await.len()), (id, 2));
    edit("truncate -s -1 /saved/*.tar").await;

    let published = docker(&["port", &format!("{name}-lb"), "6443"]).await;
    home.capdock(&["down", name]).await;
    let _squatter = TcpListener::bind(&published).unwrap();
    assert!(home.run(&restore).await.failure().contains(&published));
    assert_eq!(containers::of_cluster(name).await, [""; 0]);

    let id = home.id();
    home.capdock(&["uninstall", "--force"]).await;
    assert_eq!(snapshots_in_docker(&id).await, [""; 0]);
}

/// A cluster of one node, in a home of its own.
struct Lab {
    ns: Namespace,
    name: String,
    node: String,
    /// Through the kubeconfig that `up` wrote first.
    workload: Objects,
}

impl Lab {
    async fn up(prefix: &str) -> Self {
        let (home, name) = (Home::empty(), Cluster::docker(prefix).name().to_owned());
        home.capdock(&["up", &name, "--workers", "0"]).await;
        let workload = current_context(&home).await;
        let node = workload.list("Node").await[0].name().to_owned();
        Self { ns: containers::namespace(&home).await, name, node, workload }
    }

    /// Another cluster of the name, with only a load balancer.
    async fn create_namesake(&self) -> Value {
        let (objects, metadata) = (self.ns.within("default"), json!({"name": self.name}));
        let infra_cluster =
            json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DockerCluster", "name": self.name});
        objects.create(&json!({"kind": "DockerCluster", "metadata": metadata, "spec": {}})).await;
        let cluster = json!({"kind": "Cluster", "metadata": metadata, "spec": {"infrastructureRef": infra_cluster}});
        let cluster = objects.create(&cluster).await;
        self.ns
            .wait_for("its load balancer", async || objects.get("DockerCluster", &self.name).await.is("Ready"))
            .await;
        cluster
    }

    async fn sh(&self, script: &str) -> String {
        docker(&["exec", &self.node, "sh", "-c", script]).await
    }

    /// The name, the container and the Node of each.
    async fn machines(&self) -> Vec<[String; 3]> {
        let fields = ["/metadata/name", "/spec/providerID", "/status/nodeRef/name"];
        let machines = self.ns.within("default").list("Machine").await;
        machines.iter().map(|machine| fields.map(|field| machine.text(field).to_owned())).collect()
    }

    async fn in_docker(&self) -> Vec<String> {
        snapshots_in_docker(&self.ns.home().id()).await
    }

    /// Signals a command as soon as it has come far enough, and waits for its end.
    async fn interrupt(&self, args: &[&str], signal: Signal, is_far_enough: impl AsyncFn() -> bool) {
        let mut command = self.ns.home().command(args).stdout(Stdio::null()).spawn().unwrap();
        while !is_far_enough().await {
            assert_eq!(command.try_wait().unwrap(), None, "{args:?} ended first");
        }
        send_signal(command.id().unwrap().try_into().unwrap(), signal);
        assert!(!command.wait().await.unwrap().success());
    }
}

/// A home's snapshot volumes, and then its copiers and images.
async fn snapshots_in_docker(home: &str) -> Vec<String> {
    let label = format!("label=capdock.snapshot-of={home}");
    let listed = [
        docker(&["volume", "ls", "--quiet", "--filter", &label]).await,
        docker(&["ps", "--all", "--quiet", "--filter", &label]).await,
        docker(&["images", "--quiet", &format!("capdock-snapshot-{home}/*/*")]).await,
    ];
    listed.iter().flat_map(|names| names.lines()).map(str::to_owned).collect()
}

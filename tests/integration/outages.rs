//! A disk that fills, and an engine that goes away.

use std::io::{self, ErrorKind};
use std::path::{Path, PathBuf};
use std::{fs, process};

use tokio::io::{AsyncReadExt, AsyncWriteExt};
use tokio::net::{UnixListener, UnixStream};
use tokio::task::{JoinHandle, JoinSet};

use crate::support::*;

const NO_SPACE: &str = "No space left on device";
const LOST: &str = "the connection to Docker is lost";

/// A small file system under a home. Mounting takes root, or sudo without a password.
struct Disk(Home);

impl Disk {
    fn under(home: &Home) -> Self {
        fs::create_dir(home.path()).unwrap();
        assert!(as_root(&["mount", "-t", "tmpfs", "-o", "size=8m", "tmpfs"], home.path()), "cannot mount a tmpfs");
        Self(home.clone())
    }

    fn fill(&self) {
        let outcome = fs::write(self.0.path().join("filler"), vec![0; 9 << 20]);
        assert_eq!(outcome.unwrap_err().kind(), ErrorKind::StorageFull);
    }

    fn free(&self) {
        let _ = fs::remove_file(self.0.path().join("filler"));
    }
}

impl Drop for Disk {
    fn drop(&mut self) {
        self.free();
        let _ = self.0.command(&["uninstall", "--force"]).as_std_mut().output();
        as_root(&["umount", "--lazy"], self.0.path());
    }
}

fn as_root(words: &[&str], path: &Path) -> bool {
    let runner: &[_] = if rustix::process::geteuid().is_root() { &["env"] } else { &["sudo", "-n"] };
    process::Command::new(runner[0]).args(&runner[1..]).args(words).arg(path).status().unwrap().success()
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_full_disk_is_named_harms_no_kubeconfig_and_is_forgotten_once_there_is_room() {
    let home = Home::empty();
    let (disk, kubeconfig) = (Disk::under(&home), home.path().join("user.kubeconfig"));
    let up = async |flags: &[&str]| {
        finish(home.command(&["up", "--flavor", "in-memory"]).args(flags).env("KUBECONFIG", &kubeconfig)).await
    };

    disk.fill();
    assert_says(&up(&["first"]).await.failure(), &[NO_SPACE]);
    disk.free();
    up(&["first"]).await.success();

    // It fills its blocks, so that it cannot grow without a new one.
    let own = format!("x-note: {}\n", "x".repeat((64 << 10) - 9));
    fs::write(&kubeconfig, &own).unwrap();
    disk.fill();
    assert_says(&up(&["first"]).await.failure(), &[NO_SPACE, "Free some space"]);
    // A file with a second name is written in place.
    fs::hard_link(&kubeconfig, home.path().join("twin")).unwrap();
    assert_says(&up(&["first"]).await.failure(), &[NO_SPACE]);
    assert_eq!(fs::read_to_string(&kubeconfig).unwrap(), own);
    up(&["second", "--timeout", "1s"]).await.failure();
    let is_named = async || home.capdock(&["describe", "cluster", "second"]).await.contains(NO_SPACE);
    home.namespace().await.wait_for("the cluster to name the full disk", is_named).await;
    disk.free();
    up(&["second"]).await.success();

    home.capdock(&["daemon", "stop"]).await;
    disk.fill();
    assert_says(&up(&["first"]).await.failure(), &[NO_SPACE]);
    disk.free();
    up(&["first"]).await.success();
}

/// A way to the engine that can be cut. Dropping it ends every connection.
struct Line {
    socket: PathBuf,
    relay: JoinHandle<()>,
}

impl Line {
    /// It also hangs up on each request that holds the words `fatal`.
    async fn open(socket: &Path, fatal: Option<&'static str>) -> Self {
        let engine = docker(&["context", "inspect", "--format", "{{.Endpoints.docker.Host}}"]).await;
        let engine = PathBuf::from(engine.strip_prefix("unix://").expect("the engine has a socket"));
        let listener = UnixListener::bind(socket).unwrap();
        let relay = tokio::spawn(async move {
            let mut connections = JoinSet::new();
            while let Ok((client, _)) = listener.accept().await {
                connections.spawn(relay(client, UnixStream::connect(&engine).await.unwrap(), fatal));
            }
        });
        Self { socket: socket.to_owned(), relay }
    }
}

impl Drop for Line {
    fn drop(&mut self) {
        self.relay.abort();
        let _ = fs::remove_file(&self.socket);
    }
}

async fn relay(client: UnixStream, engine: UnixStream, fatal: Option<&str>) -> io::Result<()> {
    let ((mut requests, mut to_client), (mut answers, mut to_engine)) = (client.into_split(), engine.into_split());
    let forth = async {
        let mut buffer = vec![0; 64 << 10];
        loop {
            let length = requests.read(&mut buffer).await?;
            if length == 0 {
                return to_engine.shutdown().await;
            }
            if fatal.is_some_and(|fatal| String::from_utf8_lossy(&buffer[..length]).contains(fatal)) {
                return Err(ErrorKind::ConnectionAborted.into());
            }
            to_engine.write_all(&buffer[..length]).await?;
        }
    };
    let back = async {
        tokio::io::copy(&mut answers, &mut to_client).await?;
        to_client.shutdown().await
    };
    tokio::try_join!(forth, back).map(drop)
}

#[tokio::test]
#[ignore = "make soak"]
async fn a_lost_engine_is_named_and_the_same_daemon_carries_on_when_it_is_back() {
    let home = Home::empty();
    let socket = home.scratch("docker.sock");
    let run = async |arguments: &[&str]| {
        finish(home.command(arguments).env("DOCKER_HOST", format!("unix://{}", socket.display()))).await
    };

    let line = Line::open(&socket, Some("/containers/create")).await;
    assert_says(&run(&["init", "--embedded"]).await.failure(), &[LOST]);
    drop(line);
    let line = Line::open(&socket, None).await;
    run(&["init", "--embedded"]).await.success();
    let (ns, daemon) = (home.namespace().await, home.daemon_pid().await);

    // The webhooks are lost with the engine, so the objects come first. A change of metadata needs no webhook.
    let paused = |value: Option<&str>| json!({"metadata": {"annotations": {"cluster.x-k8s.io/paused": value}}});
    let cluster = Cluster::docker("cut-off").with("Cluster", json!({"spec": {"controlPlaneRef": null}}));
    let kind = cluster.infrastructure_kind();
    let cluster = cluster.with(kind, paused(Some("true")));
    for object in cluster.objects().iter().filter(|object| ["Cluster", kind].contains(&object.kind())) {
        ns.apply(object).await;
    }
    drop(line);
    assert_says(&run(&["up"]).await.failure(), &["Docker is not running"]);
    ns.patch(kind, cluster.name(), paused(None)).await;
    let says_so = |object: &Value| object.message("LoadBalancerAvailable").contains(LOST);
    ns.wait_until(kind, cluster.name(), "cut off", says_so).await;

    let _line = Line::open(&socket, None).await;
    ns.wait_for_condition(kind, cluster.name(), "Ready").await;
    run(&["down", cluster.name(), "-n", ns.name()]).await.success();
    assert_eq!(home.daemon_pid().await, daemon);
}

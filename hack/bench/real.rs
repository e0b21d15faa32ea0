//! A cluster of one control-plane node and one worker, in each way that users get one.

use std::time::{Duration, Instant};

use crate::figures::{Figure, Samples};
use crate::nodes::{Size, until_dns_answers};
use crate::support::*;
use crate::watch::until;
use crate::{kind, memory, script};

pub async fn measure(samples: &mut Samples) {
    let (created, deleted) = kind::measure(Size::USUAL).await;
    samples.time(Figure::Kind, created);
    samples.time(Figure::KindsDeletion, deleted);

    let (home, name) = (&Home::empty(), &Cluster::docker("bench").name().to_owned());
    samples.time(Figure::UpFromNothing, to_dns(home, name, &["up", name]).await);
    samples.amount(Figure::WholeMemory, memory::of_daemon(home).await + memory::of_embedded_api(home).await);
    samples.time(Figure::Down, to_end(home, &["down", name]).await);
    samples.time(Figure::Up, to_dns(home, name, &["up", name]).await);
    snapshots(samples, home, name).await;

    samples.time(Figure::Script, script::measure().await);
    stock_manifest(samples, &home.namespace().await).await;
}

async fn snapshots(samples: &mut Samples, home: &Home, name: &str) {
    home.capdock(&["snapshot", "save", name]).await;
    samples.time(Figure::Restore, to_dns(home, name, &["snapshot", "restore", name]).await);
    home.capdock(&["down", name]).await;
    samples.time(Figure::Copy, to_dns(home, name, &["up", name, "--from", name]).await);
    home.capdock(&["down", name]).await;

    home.capdock(&["with", "--from", name, "--spares=1", "--", "true"]).await;
    let clusters = home.namespace().await.within("default");
    until(&clusters, "Cluster", 1, |cluster| cluster.is("Available") && !cluster.is_deleting()).await;
    home.capdock(&["start", clusters.list("Cluster").await[0].name()]).await;
    let (began, mut with) = (Instant::now(), home.command(&["with", "--quiet", "--from", name, "--", "echo"]));
    let mut with = with.stdout(std::process::Stdio::piped()).spawn().unwrap();
    tokio::io::AsyncReadExt::read_u8(with.stdout.as_mut().unwrap()).await.unwrap();
    samples.time(Figure::Spare, began.elapsed());
    assert!(with.wait().await.unwrap().success());
}

async fn stock_manifest(samples: &mut Samples, ns: &Namespace) {
    let stock = json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration":
        {"encryptionAlgorithm": null, "apiServer": {"certSANs": ["localhost"]}}}}});
    let cluster = Cluster::docker("bench").workers(1).with("KubeadmControlPlane", stock);
    let began = Instant::now();
    ns.apply_all(&cluster.objects()).await;
    until(ns, "Machine", 2, |machine| machine.is("NodeReady")).await;
    samples.time(Figure::QuickStart, began.elapsed());

    until(ns, "Cluster", 1, |cluster| cluster.is("Available")).await;
    until_dns_answers(cluster.name()).await;
    let began = Instant::now();
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 2}})).await;
    until(ns, "Machine", 3, |machine| machine.is("NodeReady")).await;
    samples.time(Figure::OneMoreWorker, began.elapsed());
}

pub async fn to_end(home: &Home, arguments: &[&str]) -> Duration {
    let began = Instant::now();
    home.capdock(arguments).await;
    began.elapsed()
}

/// The command has waited for that already, and is checked as kind is.
pub async fn to_dns(home: &Home, cluster: &str, arguments: &[&str]) -> Duration {
    let began = Instant::now();
    home.capdock(arguments).await;
    until_dns_answers(cluster).await;
    began.elapsed()
}

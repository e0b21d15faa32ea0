//! Clusters of containers.

use std::collections::BTreeSet;
use std::process::Stdio;
use std::time::{Duration, Instant};

use tokio::io::{AsyncBufReadExt, BufReader};

use crate::figures::{Figure, Samples};
use crate::support::*;
use crate::watch::until;

pub async fn measure(samples: &mut Samples) {
    let home = Home::empty();
    for (to_nodes, to_end) in [(Figure::UpFromNothing, Figure::UpFromNothingToItsEnd), (Figure::Up, Figure::UpToItsEnd)]
    {
        let name = Cluster::docker("bench").name().to_owned();
        let (nodes_were_ready, ended) = up(&home, &name).await;
        samples.time(to_nodes, nodes_were_ready);
        samples.time(to_end, ended);
        home.capdock(&["down", &name]).await;
    }

    let ns = home.namespace().await;
    let stock = json!({"spec": {"kubeadmConfigSpec": {"clusterConfiguration":
        {"encryptionAlgorithm": null, "apiServer": {"certSANs": ["localhost"]}}}}});
    let cluster = Cluster::docker("bench").workers(1).with("KubeadmControlPlane", stock);
    let began = Instant::now();
    ns.apply_all(&cluster.objects()).await;
    until(&ns, "Machine", 2, |machine| machine.is("NodeReady")).await;
    samples.time(Figure::QuickStart, began.elapsed());

    until(&ns, "Cluster", 1, |cluster| cluster.is("Available")).await;
    let began = Instant::now();
    ns.patch("MachineDeployment", &cluster.deployment(), json!({"spec": {"replicas": 2}})).await;
    until(&ns, "Machine", 3, |machine| machine.is("NodeReady")).await;
    samples.time(Figure::OneMoreWorker, began.elapsed());

    let began = Instant::now();
    ns.delete("Cluster", cluster.name()).await;
    until(&ns, "Cluster", 0, |_| false).await;
    samples.time(Figure::Deletion, began.elapsed());
}

/// When `up` told of the second Ready Node, and when it ended. From nothing there is no API yet to watch.
async fn up(home: &Home, name: &str) -> (Duration, Duration) {
    let began = Instant::now();
    let mut command = home.command(&["up", name]).stdout(Stdio::null()).stderr(Stdio::piped()).spawn().unwrap();
    let mut lines = BufReader::new(command.stderr.take().unwrap()).lines();
    let (mut said, mut ready, mut nodes_were_ready) = (String::new(), BTreeSet::new(), None);
    while let Some(line) = lines.next_line().await.unwrap() {
        let step = line.split_once("] ").and_then(|(_time, news)| news.split_once(": "));
        if let Some((machine, "waiting for its health checks" | "ready")) = step
            && ready.insert(machine.to_owned())
            && ready.len() == 2
        {
            nodes_were_ready = Some(began.elapsed());
        }
        said += &(line + "\n");
    }
    assert!(command.wait().await.unwrap().success(), "{said}");
    (nodes_were_ready.unwrap_or_else(|| panic!("no two Nodes were Ready:\n{said}")), began.elapsed())
}

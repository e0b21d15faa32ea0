//! Clusters of containers.

use std::time::Instant;

use crate::figures::{Figure, Samples};
use crate::support::*;
use crate::watch::until;

pub async fn measure(samples: &mut Samples) {
    let home = Home::empty();
    for figure in [Figure::UpFromNothing, Figure::Up] {
        let name = Cluster::docker("bench").name().to_owned();
        let began = Instant::now();
        home.capdock(&["up", &name]).await;
        samples.time(figure, began.elapsed());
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

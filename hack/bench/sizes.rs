//! A smaller and a larger cluster, the everyday commands on each, and an upgrade.

use crate::figures::{Figure, Samples};
use crate::kind;
use crate::nodes::{Size, VERSION};
use crate::real::{to_dns, to_end};
use crate::support::*;

const PREVIOUS_VERSION: &str = "v1.33.4";

pub async fn measure(samples: &mut Samples) {
    let (home, name) = (&Home::private(&[]).await, &Cluster::docker("bench").name().to_owned());
    for (size, peer, figure) in
        [(Size::ONE, Figure::KindOfOne, Figure::UpOfOne), (Size::LARGE, Figure::KindOfFive, Figure::UpOfFive)]
    {
        samples.time(peer, kind::measure(size).await.0);
        let [planes, workers] = [size.control_planes, size.workers].map(|count| count.to_string());
        samples
            .time(figure, to_dns(home, name, &["up", name, "--control-planes", &planes, "--workers", &workers]).await);
        everyday(samples, home, name, figure == Figure::UpOfFive).await;
    }

    home.capdock(&["up", name, "--kubernetes-version", PREVIOUS_VERSION]).await;
    samples.time(Figure::Upgrade, to_dns(home, name, &["up", name, "--kubernetes-version", VERSION]).await);
}

/// Ends with the cluster's deletion.
async fn everyday(samples: &mut Samples, home: &Home, name: &str, is_large: bool) {
    let machines = home.capdock(&["get", "machines", "-o", "name"]).await;
    let (machine, logs) = (machines.lines().next().unwrap(), home.scratch(&format!("logs-{is_large}")));
    let commands: [(&str, &[&str]); 11] = [
        ("get machines", &[]),
        ("get kubeconfig", &[name]),
        ("describe", &[name]),
        ("shell", &[machine, "--", "true"]),
        ("up", &[name]),
        ("logs", &[name, logs.to_str().unwrap()]),
        ("snapshot save", &[name]),
        ("snapshot delete", &[name]),
        ("stop", &[name]),
        ("start", &[name]),
        ("down", &[name]),
    ];
    for (command, rest) in commands {
        let arguments: Vec<_> = command.split(' ').chain(rest.iter().copied()).collect();
        samples.time(Figure::Everyday(command, is_large), to_end(home, &arguments).await);
    }
}

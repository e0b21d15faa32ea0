//! Memory, in MiB.

use tokio::process::Command;

use crate::support::{Home, docker, finish};

/// Its resident set.
pub async fn of_daemon(home: &Home) -> f64 {
    let pid = home.daemon_pid().await.unwrap().to_string();
    let kibibytes = finish(Command::new("ps").args(["-o", "rss=", "-p", &pid])).await.success();
    kibibytes.trim().parse::<f64>().unwrap() / 1024.0
}

/// What `docker stats` says of its containers and of the relay.
pub async fn of_embedded_api(home: &Home) -> f64 {
    let stats = docker(&["stats", "--no-stream", "--format", "{{.Name}} {{.MemUsage}}"]).await;
    let prefix = format!("capdock-{}-", home.id());
    let in_mebibytes = |usage: &str| {
        let units = [("KiB", 1.0 / 1024.0), ("MiB", 1.0), ("GiB", 1024.0)];
        units.into_iter().find_map(|(unit, size)| Some(usage.strip_suffix(unit)?.parse::<f64>().ok()? * size)).unwrap()
    };
    stats
        .lines()
        .filter(|line| line.starts_with(&prefix))
        .map(|line| in_mebibytes(line.split(' ').nth(1).unwrap()))
        .sum()
}

//! Giving a running HAProxy a new configuration, with no shell in its container.

use std::collections::BTreeSet;
use std::time::Duration;

use super::{CONFIG_PATH, MAX_CONNECTIONS};
use crate::backend::docker::Docker;
use crate::backend::docker::launch::Halt;
use crate::docker::Error;
use crate::docker::containers::{Container, Containers};
use crate::docker::error::Result;

const CANDIDATE_PATH: &str = "/usr/local/etc/haproxy/candidate.cfg";
const SIGNALS: usize = 4;
const PATIENCE: Duration = Duration::from_secs(2);
const POLL: Duration = Duration::from_millis(25);

/// The last configuration that a balancer was offered.
pub(in crate::backend::docker) struct Offered {
    text: String,
    fate: Fate,
}

enum Fate {
    /// The container was started with it, and HAProxy has not been seen to run.
    Starting,
    Loaded,
    Rejected(String),
}

/// Writes the configuration of a balancer that is about to start.
pub(super) async fn start_with(docker: &Docker, balancer: &Container, text: String) -> Result<()> {
    let last = docker.known(&balancer.id, |known| known.balancer_config.clone());
    let mut last = last.lock().await;
    *last = None;
    docker.containers.write_file(balancer, CONFIG_PATH, &text).await?;
    *last = Some(Offered { text, fate: Fate::Starting });
    Ok(())
}

/// Returns once HAProxy runs with `text`. If it rejects a custom one, it keeps the configuration that it has.
pub(super) async fn offer(docker: &Docker, balancer: &Container, text: String, is_custom: bool) -> Result<(), Halt> {
    let containers = &docker.containers;
    let last = docker.known(&balancer.id, |known| known.balancer_config.clone());
    let mut last = last.lock().await;
    // Taken out meanwhile, because after an interruption nobody knows what HAProxy runs with.
    let fate = match last.take().filter(|offered| offered.text == text).map(|offered| offered.fate) {
        Some(Fate::Starting) if watch_processes(containers, balancer, has_worker).await?.is_some() => Fate::Loaded,
        Some(fate @ (Fate::Loaded | Fate::Rejected(_))) => fate,
        _ if is_custom && let Some(why) = check(containers, balancer, &text).await? => Fate::Rejected(why),
        _ => load(containers, balancer, &text).await.map(|()| Fate::Loaded)?,
    };
    match &last.insert(Offered { text, fate }).fate {
        Fate::Rejected(why) => Err(Halt::failed(why)),
        Fate::Starting | Fate::Loaded => Ok(()),
    }
}

fn has_worker(processes: &BTreeSet<String>) -> bool {
    processes.len() > 1
}

/// What HAProxy has against the text. A reload would tell that only to its log.
async fn check(containers: &Containers, balancer: &Container, text: &str) -> Result<Option<String>> {
    const INVALID: i64 = 1;
    containers.write_file(balancer, CANDIDATE_PATH, text).await?;
    let argv = ["haproxy", "-c", "-n", MAX_CONNECTIONS, "-f", CANDIDATE_PATH];
    match containers.exec(balancer, "check the configuration", &argv).run().await {
        Err(Error::Command { code: INVALID, output, .. }) => {
            Ok(Some(format!("HAProxy rejects the configuration:\n{}", alerts(&output))))
        }
        checked => checked.map(|_| None),
    }
}

/// The reload is confirmed by a new worker process, because HAProxy drops a signal that comes while it starts or
/// reloads, and what it logs depends on its version and on the template.
async fn load(containers: &Containers, balancer: &Container, text: &str) -> Result<(), Halt> {
    let before = watch_processes(containers, balancer, has_worker).await?.unwrap_or_default();
    containers.write_file(balancer, CONFIG_PATH, text).await?;
    for _ in 0..SIGNALS {
        containers.signal(balancer, "SIGHUP").await?;
        if watch_processes(containers, balancer, |now| !now.is_subset(&before)).await?.is_some() {
            return Ok(());
        }
    }
    let console = containers.console_tail(balancer, 5).await?;
    Err(Halt::failed(format!("HAProxy does not load the configuration:\n{}", alerts(&console))))
}

async fn watch_processes(
    containers: &Containers,
    balancer: &Container,
    until: impl Fn(&BTreeSet<String>) -> bool,
) -> Result<Option<BTreeSet<String>>> {
    let deadline = tokio::time::Instant::now() + PATIENCE;
    loop {
        let processes = containers.process_ids(balancer).await?;
        if until(&processes) {
            return Ok(Some(processes));
        }
        if tokio::time::Instant::now() > deadline {
            return Ok(None);
        }
        tokio::time::sleep(POLL).await;
    }
}

/// The alerts, without the process IDs that would make each message a new one.
fn alerts(output: &str) -> String {
    let alerts = output.lines().filter(|line| line.starts_with("[ALERT]"));
    let texts: Vec<_> = alerts.map(|line| line.split_once(" : ").map_or(line, |(_, text)| text)).collect();
    if texts.is_empty() { output.to_owned() } else { texts.join("\n") }
}

//! Runs bootstrap data in a node, which has no cloud-init.
//!
//! The script runs detached, and the node keeps the record, so the daemon can stop and start at any point.

mod containerd;
mod kubeadm;
mod patches;
mod report;
mod script;
#[cfg(test)]
#[cfg(target_os = "linux")]
mod tests;

use std::time::Duration;

use super::Docker;
use crate::api::duration;
use crate::api::infrastructure::DockerMachineBackendSpec;
use crate::api::node_setup::{ContainerdPatches, KUBE_PROXY_FILE};
use crate::backend::cloud_config::{Action, CloudConfig, Command};
use crate::backend::{Bootstrap, BootstrapData};
use crate::docker::Error;
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::error::Result;
use crate::docker::exec::Exec;
use crate::docker::records::bootstrap_directory;
use crate::render::redact::redact;
use crate::render::yaml;
use crate::runtime::Pass;

const RUNNER: &str = include_str!("runner.sh");
/// With no `bootstrapTimeout`, for how long a bootstrap may show no progress.
const LONGEST_QUIET: Duration = Duration::from_secs(300);
/// When it boots at a new address, kind's image discards the API server's certificate, and makes one from this file.
const KEEP_CLUSTER_CONFIGURATION: &str = "[ ! -e /etc/kubernetes/admin.conf ] || [ ! -d /kind ] || \
    kubectl --kubeconfig /etc/kubernetes/admin.conf --namespace kube-system --request-timeout 20s \
    get configmap kubeadm-config --output 'jsonpath={.data.ClusterConfiguration}' >/kind/kubeadm.conf || true";
/// A connection to the engine can break without a sign.
const LONGEST_WAIT: Duration = Duration::from_secs(30);
const LOOK_AGAIN_AFTER: Duration = Duration::from_millis(200);

fn runner<'a>(containers: &'a Containers, node: &'a Container, action: &'a str, verb: &str, more: &[&str]) -> Exec<'a> {
    containers.exec(node, action, &[&["sh", "-c", RUNNER, "runner", verb, &bootstrap_directory()], more].concat())
}

/// Starts the bootstrap unless it has been started. Says what is wrong, if the data or the settings cannot be run.
pub(super) async fn start(
    docker: &Docker,
    pass: &Pass,
    node: &Container,
    settings: &DockerMachineBackendSpec,
    data: &BootstrapData,
    certificate_days: Option<u32>,
) -> Result<Option<String>> {
    let timeout = match settings.bootstrap_timeout.as_deref().map(duration::parse).transpose() {
        Ok(timeout) => timeout.filter(|timeout| !timeout.is_zero()),
        Err(error) => return Ok(Some(format!("bootstrapTimeout: {error}"))),
    };
    let mut config = match CloudConfig::parse(data, &node.name) {
        Ok(config) => config,
        Err(error) => return Ok(Some(redact(&error.to_string()))),
    };
    if !config.skipped.is_empty() {
        let modules = config.skipped.join(", ");
        pass.warn("ModulesSkipped", format!("These parts of the bootstrap data are not run in a container: {modules}"));
    }

    if let Err(problem) = complete_kubeadm(&mut config, node, certificate_days) {
        return Ok(Some(problem));
    }
    if let Some(patches) = content_of(&config, ContainerdPatches::FILE) {
        let reading = docker.containers.exec(node, "read containerd's configuration", &["cat", containerd::CONFIG]);
        match containerd::actions(&reading.run().await?, patches) {
            // First, since the data's own commands may edit the file further.
            Ok(actions) => drop(config.actions.splice(..0, actions)),
            Err(problem) => return Ok(Some(problem)),
        }
    }
    if !node.has_own_image() {
        config.actions.push(Action::Run(Command::Shell(KEEP_CLUSTER_CONFIGURATION.into())));
    }
    let script = script::translate(&config.actions, docker.engine.facts().rootless);
    if script.contains('\0') {
        return Ok(Some("a command, path or user in the bootstrap data has a NUL character".to_owned()));
    }
    let limits = timeout.map_or([0, LONGEST_QUIET.as_secs()], |timeout| [timeout.as_secs().max(1), 0]);
    let (size, [seconds, quiet]) = (script.len().to_string(), limits.map(|limit| limit.to_string()));
    runner(&docker.containers, node, "start the bootstrap", "start", &[&size, &seconds, &quiet]).send(script).await?;
    Ok(None)
}

fn content_of<'a>(config: &'a CloudConfig, path: &str) -> Option<&'a [u8]> {
    config.actions.iter().find_map(|action| match action {
        Action::Write(file) if file.path == path => Some(file.content.as_slice()),
        _ => None,
    })
}

/// Adds to kubeadm's configuration what the bootstrap provider could not know, or had no field for.
fn complete_kubeadm(config: &mut CloudConfig, node: &Container, certificate_days: Option<u32>) -> Result<(), String> {
    let kube_proxy = content_of(config, KUBE_PROXY_FILE).map(|text| yaml::read_one(&String::from_utf8_lossy(text)));
    let kube_proxy = kube_proxy.transpose().map_err(|error| format!("{KUBE_PROXY_FILE}: {error}"))?;
    for action in &mut config.actions {
        let Action::Write(file) = action else { continue };
        let mut change = |changed: &dyn Fn(&str, &[u8]) -> Option<String>| {
            if let Some(content) = changed(&file.path, &file.content) {
                file.content = content.into_bytes();
            }
        };
        change(&|path, content| kubeadm::with_validity(path, content, certificate_days?));
        change(&|path, content| kubeadm::with_kube_proxy(path, content, kube_proxy.as_ref()?));
        change(&|path, content| kubeadm::with_addresses(path, content, &node.addresses));
    }
    Ok(())
}

/// While the bootstrap runs, its end wakes the pass.
pub(super) async fn observe(docker: &Docker, pass: &Pass, node: &Container) -> Result<Bootstrap> {
    if let Some(outcome) = docker.known(&node.id, |known| known.bootstrap_outcome.clone()) {
        return Ok(outcome);
    }
    let report = match node.life {
        // A command costs a tenth of a second of the processors that kubeadm needs.
        Life::Running if docker.bootstrap_ends.is_running(&node.id, pass.waker()) => return Ok(Bootstrap::Running),
        Life::Running if !node.is_paused => {
            Some(runner(&docker.containers, node, "check the bootstrap", "status", &[]).run().await?)
        }
        // It may have finished, and then stopped, while the daemon was down.
        _ => docker.containers.read_file(node, &format!("{}/result", bootstrap_directory())).await?,
    };
    let Some(report) = report else { return Ok(Bootstrap::Unknown) };
    let mut state = report::parse(&report).ok_or_else(|| Error::UnknownRecord(node.name.clone()))?;

    if let Bootstrap::Failed(message) = &mut state {
        message.push_str(crate::docker::inotify::advice_for(&docker.containers, node).await);
        if let Some(path) = docker.evidence.keep(&docker.containers, node).await {
            message.push_str(&format!("\nThe node's logs are kept in {}", path.display()));
        }
    }
    match state {
        Bootstrap::Running => wake_at_the_end(docker, pass, node),
        Bootstrap::Completed | Bootstrap::Failed(_) => {
            docker.known(&node.id, |known| known.bootstrap_outcome = Some(state.clone()))
        }
        Bootstrap::NotStarted | Bootstrap::Unknown => {}
    }
    Ok(state)
}

fn wake_at_the_end(docker: &Docker, pass: &Pass, node: &Container) {
    let wait = || {
        let (containers, node) = (docker.containers.clone(), node.clone());
        // However the wait ends, the next look tells what happened.
        async move {
            let waiting = runner(&containers, &node, "wait for the bootstrap", "wait", &[]).run();
            drop(tokio::time::timeout(LONGEST_WAIT, waiting).await);
        }
    };
    if docker.bootstrap_ends.poll(&node.id, pass.waker(), wait).is_some() {
        pass.wake_after(LOOK_AGAIN_AFTER);
    }
}

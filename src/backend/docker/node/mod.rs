//! A machine's container, from its creation to its removal.
//!
//! Inside a node this backend uses only what kind's image and capdock's both have: `sh`, coreutils, `flock`,
//! `setsid`, `getent`, `groupadd`, `useradd`, `grep`, `sed`, `containerd`, `ctr`, `systemctl`, `journalctl`, `ip`,
//! `ss`, `iptables`, `kubectl`, `perl`, `find`, `mount`, `umount`, `update-ca-certificates` and the paths below.

pub(super) mod certificates;
mod config;
pub(super) mod host;
mod images;
mod labels;
mod loaded_images;
pub(super) mod outage;
mod proxy;

pub(super) use self::images::Stocked;
use super::events::Topic;
use super::launch::{Halt, log_image_step};
use super::{Docker, bootstrap};
use crate::api::fault::Outage;
use crate::backend::{
    Bootstrap, BootstrapData, Host, LogRetention, MachineRef, MachineSpec, MachineState, NodeOptions, Progress, Step,
};
use crate::docker::boot::{self, BootError};
use crate::docker::containers::{Container, Containers, Life};
use crate::docker::error::Result;
use crate::docker::ownership::{self};
use crate::docker::{Removal, label};
use crate::runtime::Pass;

pub(super) const STEPS: [Step; 3] = [Step::Container, Step::CGroups, Step::PreLoadedImages];
pub(super) const API_PORT: u16 = 6443;
pub(super) const CONTAINERD_SOCKET: &str = "/run/containerd/containerd.sock";
pub(super) const CNI_CONFIG: &str = "/etc/cni/net.d/10-capdock.conflist";

/// The limit of a Node's `kubernetes.io/hostname` label. The kernel's is one more.
const MAX_HOST_NAME: usize = crate::api::naming::MAX_LABEL_LENGTH;

pub(super) fn name(machine: &MachineSpec) -> String {
    crate::api::naming::container_name(&machine.id.cluster, &machine.owner)
}

fn job_key(machine: &MachineRef) -> String {
    format!("{}/{}/{}", machine.namespace, machine.cluster, machine.name)
}

async fn find(docker: &Docker, pass: &Pass, name: &str) -> Result<Option<Container>> {
    docker.wakers.subscribe(Topic::Container(name.to_owned()), pass.waker());
    docker.containers.named(name).await
}

pub(super) async fn boot(docker: &Docker, pass: &Pass, machine: &MachineSpec, options: &NodeOptions) -> Result<()> {
    match launch(docker, pass, machine, options).await {
        Ok(node) => drop(booted(docker, pass, &node, options)),
        Err(Halt::At(_)) => {}
        Err(Halt::Error(error)) => return Err(error),
    }
    Ok(())
}

fn booted(docker: &Docker, pass: &Pass, node: &Container, options: &NodeOptions) -> Result<(), Progress> {
    let first_setup = docker.boots.poll(pass, &node.id, "Booting", || {
        let set_up = host::after_boot(docker, node, options);
        let is_cgroup_v1 = docker.engine.facts().cgroup_v1;
        let (containers, node) = (docker.containers.clone(), node.clone());
        async move {
            boot::wait(containers.clone(), node.clone()).await?;
            fit(&containers, &node, is_cgroup_v1).await.map_err(BootError::Engine)?;
            Ok(set_up.await.map_err(BootError::Engine)?)
        }
    })?;
    host::remember(docker, first_setup);
    Ok(())
}

/// Makes up for what the engine does not give a node. capdock's own image does most of that as it boots.
async fn fit(containers: &Containers, node: &Container, is_cgroup_v1: bool) -> Result<()> {
    const SHARE_RESOLVER: &str = include_str!("../../../../images/node/rootfs/usr/local/libexec/share-resolver");
    let parts = [(is_cgroup_v1, include_str!("cgroups.sh")), (!node.has_own_image(), include_str!("fit.sh"))];
    let script: String = parts.into_iter().filter_map(|(is_needed, part)| is_needed.then_some(part)).collect();
    if script.is_empty() {
        return Ok(());
    }
    let fitting = containers.exec(node, "fit the node to the engine", &["sh", "-c", &script]);
    fitting.send(SHARE_RESOLVER.to_owned()).await.map(drop)
}

pub(super) async fn provision(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
    options: &NodeOptions,
) -> Result<MachineState> {
    let node = match launch(docker, pass, machine, options).await {
        Ok(node) => node,
        Err(Halt::At(progress)) => {
            return Ok(MachineState { steps: vec![(Step::Container, progress)], ..Default::default() });
        }
        Err(Halt::Error(error)) => return Err(error),
    };
    let halted = |step, progress| {
        let mut state = MachineState { host: Host::Starting, ..running(machine, &node) };
        state.steps = state.steps.into_iter().take_while(|(done, _)| *done != step).chain([(step, progress)]).collect();
        Ok(state)
    };

    if let Err(progress) = booted(docker, pass, &node, options) {
        return halted(Step::CGroups, progress);
    }
    // The cluster's condition tells if this fails.
    host::link(docker, pass, &node, options);
    if let Err(progress) = images::stock(docker, pass, &node, images::Wanted::new(machine, options)) {
        return halted(Step::PreLoadedImages, progress);
    }
    Ok(running(machine, &node))
}

/// Gives the container once it runs.
async fn launch(docker: &Docker, pass: &Pass, machine: &MachineSpec, options: &NodeOptions) -> Result<Container, Halt> {
    let name = name(machine);
    if name.len() > MAX_HOST_NAME {
        return Err(Halt::failed(format!(
            "{name} is too long for a host name: it has {} characters. Shorten the Cluster's or the Machine's name \
             to make it {MAX_HOST_NAME}",
            name.len()
        )));
    }
    let node = match find(docker, pass, &name).await? {
        // One from an earlier machine of the name may have been bootstrapped.
        Some(node) if node.is_node_of(machine) && node.label(label::MACHINE_UID) == Some(&machine.uid) => node,
        Some(other) => return Err(Halt::failed(ownership::refusal(&name, &docker.home_id, &[&other]))),
        None => create(docker, pass, machine, options, &name).await?,
    };
    match node.life {
        Life::Running => Ok(node),
        // Nothing is lost with it: a bootstrap starts only once the provider ID is on record.
        Life::NeverStarted | Life::Stopped => Err(docker.start_or_discard(pass, &node).await?.into()),
    }
}

async fn create(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
    options: &NodeOptions,
    name: &str,
) -> Result<Container, Halt> {
    let custom = machine.container.custom_image.clone().filter(|image| !image.is_empty());
    if machine.version.is_none() && custom.is_none() {
        return Err(Halt::failed("no image can be chosen. Set the Machine's spec.version, or a customImage"));
    }
    let facts = docker.engine.facts();
    options.size.check_within(facts.cpus, facts.memory_bytes).map_err(Halt::failed)?;
    let image = docker.image(pass, &job_key(&machine.id), || {
        let (images, version) = (docker.images.clone(), machine.version.clone().unwrap_or_default());
        async move { images.node(&version, custom.as_deref(), &log_image_step).await }
    })?;
    if let Some(refusal) = ownership::claim(&docker.containers, &docker.home_id, &machine.cluster()).await? {
        return Err(Halt::failed(refusal));
    }
    let config = config::for_node(docker, machine, options, name, &image).await?;
    let created = docker.create(pass, &job_key(&machine.id), name, config).await?;
    host::before_start(docker, &created, options).await?;
    Ok(created)
}

fn running(machine: &MachineSpec, node: &Container) -> MachineState {
    MachineState {
        host: Host::Up,
        is_gone: false,
        bootstrap: Bootstrap::NotStarted,
        steps: STEPS.iter().map(|&step| (step, Progress::Done)).collect(),
        host_name: Some(node.name.clone()),
        addresses: node.addresses_of(machine.ranges.family()).collect(),
    }
}

pub(super) async fn observe(docker: &Docker, pass: &Pass, machine: &MachineSpec) -> Result<MachineState> {
    let name = name(machine);
    let lost = |why, bootstrap| MachineState { host: Host::Lost(why), bootstrap, ..Default::default() };
    let Some(node) = find(docker, pass, &name).await?.filter(|node| node.is_node_of(machine)) else {
        return Ok(MachineState { is_gone: true, ..lost(format!("the container {name} is gone"), Bootstrap::Unknown) });
    };
    docker.keep_over_restarts(&node).await?;
    let bootstrap = bootstrap::observe(docker, pass, &node).await?;
    Ok(match node.life {
        Life::Running => MachineState { bootstrap, ..running(machine, &node) },
        Life::NeverStarted | Life::Stopped => {
            docker.known(&node.id, |known| known.certificates = None);
            if machine.fault.as_deref() == Some(Outage::Kill.name()) {
                return Ok(lost(format!("the fault `kill` has ended the container {name}"), bootstrap));
            }
            let advice = crate::docker::inotify::advice_for(&docker.containers, &node).await;
            lost(format!("the container {name} is stopped{advice}"), bootstrap)
        }
    })
}

pub(super) async fn bootstrap(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
    data: &BootstrapData,
    certificate_days: Option<u32>,
) -> Result<MachineState> {
    let found = find(docker, pass, &name(machine)).await?;
    if let Some(node) = found.filter(|node| node.is_node_of(machine) && node.life == Life::Running)
        && let Some(problem) = bootstrap::start(docker, pass, &node, &machine.container, data, certificate_days).await?
    {
        return Ok(MachineState { bootstrap: Bootstrap::Failed(problem), ..running(machine, &node) });
    }
    observe(docker, pass, machine).await
}

pub(super) async fn remove(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineRef,
    retention: LogRetention,
) -> Result<Removal> {
    docker.wakers.subscribe(Topic::Cluster(machine.cluster.clone()), pass.waker());
    docker.image_choices.forget(&job_key(machine));
    let nodes = labels::nodes_of(&docker.containers, &docker.home_id, machine).await?;
    for node in &nodes {
        docker.forget(&node.id);
        if retention == LogRetention::Keep
            && let Some(path) = docker.evidence.keep(&docker.containers, node).await
        {
            pass.note("LogsKept", format!("The logs of {} are in {}", node.name, path.display()));
        }
    }
    ownership::remove_all(&docker.containers, &nodes).await
}

//! Killing, freezing and cutting off a node, and undoing that.

use super::{find, name};
use crate::api::fault::Outage;
use crate::backend::MachineSpec;
use crate::backend::docker::Docker;
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::docker::ownership;
use crate::runtime::Pass;

const CUT_OFF: &str = include_str!("cut-off.sh");
const SUBJECT: &str = "cut off";

async fn own_node(docker: &Docker, pass: &Pass, machine: &MachineSpec) -> Result<Option<Container>> {
    let found = find(docker, pass, &name(machine)).await?.filter(|node| node.is_node_of(machine));
    Ok(ownership::owned(&docker.containers, &docker.home_id, Vec::from_iter(found)).await?.pop())
}

/// An event of the engine brings another pass if someone starts or thaws the container.
pub(in crate::backend::docker) async fn begin(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
    outage: Outage,
) -> Result<Option<String>> {
    let Some(node) = own_node(docker, pass, machine).await? else {
        return Ok((outage != Outage::Lost).then(|| "this home has no container of the machine".to_owned()));
    };
    match outage {
        Outage::Lost => drop(docker.containers.remove(&node).await?),
        Outage::Kill if node.life == Life::Running => {
            docker.containers.signal_through_engine(&node, "SIGKILL").await?;
        }
        Outage::Kill => {}
        Outage::Freeze if node.is_paused => {}
        _ if !node.is_active() => return Ok(Some(format!("the container {} does not run", node.name))),
        Outage::Freeze => docker.containers.pause(&node).await?,
        Outage::CutOff => return docker.keep_up(pass, &node, (SUBJECT, ""), cut_off(docker, &node, "begin")).await,
    }
    Ok(None)
}

pub(in crate::backend::docker) async fn end(
    docker: &Docker,
    pass: &Pass,
    machine: &MachineSpec,
    outage: Outage,
) -> Result<()> {
    let Some(node) = own_node(docker, pass, machine).await? else { return Ok(()) };
    match outage {
        // In a cluster that is stopped, it starts with the others.
        Outage::Kill if node.life != Life::Running && !machine.is_stopped => docker.containers.start(&node).await,
        Outage::Freeze if node.is_paused => docker.containers.unpause(&node).await,
        // The rules end with the container's run.
        Outage::CutOff if node.life == Life::Running => {
            docker.known(&node.id, |known| known.setups.remove(SUBJECT));
            cut_off(docker, &node, "end").await
        }
        Outage::Kill | Outage::Freeze | Outage::CutOff | Outage::Lost => Ok(()),
    }
}

async fn cut_off(docker: &Docker, node: &Container, verb: &str) -> Result<()> {
    let action = format!("{verb} the fault");
    docker.containers.exec(node, &action, &["sh", "-c", CUT_OFF, "cut-off", verb]).run().await.map(drop)
}

//! Running a shell, or any command, in a machine.

use crate::api::core::Machine;
use crate::client::view::View;
use crate::client::{Refusal, Result, machine};
use crate::docker::containers::{Containers, Life};
use crate::docker::exec::Interactive;
use crate::docker::{label, power};
use crate::home::Management;
use crate::object::Object;

/// Starts the command, or else a shell. With `terminal`, it gets one of that kind.
pub(crate) async fn open(
    management: &Management,
    machine: &Machine,
    command: &[String],
    terminal: Option<&str>,
) -> Result<Interactive> {
    let refusal = |why: &str| {
        Err(Refusal::Machine { machine: machine.name().into(), wish: "run a command".into(), why: why.into() }.into())
    };
    let view = View::load(&management.client, &machine::cluster_of(machine)).await?;
    let Some(cluster) = view.in_docker() else { return refusal("it is no container") };

    let containers = Containers::new(&management.engine);
    let members = power::originals(&containers, &cluster).await?;
    let node = members.iter().find(|it| it.label(label::MACHINE) == Some(&machine.spec.infrastructure_ref.name));
    let argv: Vec<_> = if command.is_empty() { vec!["bash"] } else { command.iter().map(String::as_str).collect() };
    match node {
        None => refusal("it has no container"),
        Some(node) if node.life != Life::Running => refusal("its container is stopped"),
        Some(node) if node.is_paused => refusal("its container is frozen"),
        Some(node) => Ok(containers.exec(node, "run the command", &argv).interact(terminal).await?),
    }
}

//! Keeps in place what has been set up in a running node.
//!
//! A restart or a new link to the network loses routes and rules, and anyone may remove them. So a setup is safe to
//! repeat, and is repeated.

use std::net::IpAddr;
use std::time::{Duration, Instant};

use super::Docker;
use crate::docker::containers::{Container, Life};
use crate::docker::error::Result;
use crate::runtime::Pass;

/// No event tells of a change within a node.
const REPEAT_AFTER: Duration = Duration::from_secs(60);
const BOOT_POLL: Duration = Duration::from_secs(1);

/// The last run of a setup that succeeded.
#[derive(Clone)]
pub(super) struct Setup {
    wanted: String,
    endpoint_id: String,
    /// The addresses that the container can be given again.
    pinned: Vec<IpAddr>,
    at: Instant,
}

impl Docker {
    /// Runs `set_up`, unless it has just brought about `wanted`. Gives what keeps it from running, if anything does.
    pub(super) async fn keep_up(
        &self,
        pass: &Pass,
        node: &Container,
        (subject, wanted): (&'static str, &str),
        set_up: impl Future<Output = Result<()>>,
    ) -> Result<Option<String>> {
        if !takes_commands(node) {
            return Ok(None);
        }
        let last = self.known(&node.id, |known| known.setups.get(subject).cloned());
        let Some(endpoint_id) = node.endpoint_id.clone() else {
            return Ok(Some(off_network(node, &last.map(|last| last.pinned).unwrap_or_default())));
        };
        let age =
            last.filter(|last| last.endpoint_id == endpoint_id && last.wanted == wanted).map(|it| it.at.elapsed());
        if let Some(left) = age.and_then(|age| REPEAT_AFTER.checked_sub(age)) {
            pass.wake_after(left);
            return Ok(None);
        }

        let attempt = async {
            if !self.has_booted(node, &endpoint_id).await? {
                pass.wake_after(BOOT_POLL);
                return Ok(Some(format!("Waiting for {} to boot", node.name)));
            }
            self.known(&node.id, |known| known.setups.remove(subject));
            set_up.await?;
            self.note_setup(node, (subject, wanted));
            pass.wake_after(REPEAT_AFTER);
            Ok(None)
        };
        match attempt.await {
            // It was stopped or removed meanwhile, and Docker's event brings another pass.
            Err(_) if self.containers.named(&node.name).await?.is_none_or(|it| !takes_commands(&it)) => Ok(None),
            outcome => outcome,
        }
    }

    /// Spares the node another run of a setup that has just brought about `wanted`.
    pub(super) fn note_setup(&self, node: &Container, (subject, wanted): (&'static str, &str)) {
        let Some(endpoint_id) = node.endpoint_id.clone() else { return };
        let pinned = if node.is_pinned { node.addresses.clone() } else { Vec::new() };
        let setup = Setup { wanted: wanted.into(), endpoint_id, pinned, at: Instant::now() };
        self.known(&node.id, |known| known.setups.insert(subject, setup));
    }

    async fn has_booted(&self, node: &Container, endpoint_id: &str) -> Result<bool> {
        // Each start brings a new endpoint.
        if self.known(&node.id, |known| known.setups.values().any(|setup| setup.endpoint_id == endpoint_id)) {
            return Ok(true);
        }
        // systemd starts these only once it has arranged the cgroups, which a command that comes sooner can upset.
        Ok(self.containers.runs(node, "containerd").await? || self.containers.runs(node, "systemd-journal").await?)
    }
}

fn takes_commands(node: &Container) -> bool {
    node.life == Life::Running && !node.is_paused
}

/// A control plane's certificates and etcd members hold on to its address, so the advice names it.
fn off_network(node: &Container, former: &[IpAddr]) -> String {
    let (name, network) = (&node.name, node.network.as_deref().unwrap_or_default());
    let flag = |address: &IpAddr| format!("--ip{} {address} ", if address.is_ipv4() { "" } else { "6" });
    let flags: String = former.iter().map(flag).collect();
    format!("{name} is not on its network. Run `docker network connect {flags}{network} {name}`")
}

/// The first error among the outcomes for several nodes, or else the first hindrance.
pub(super) fn worst(outcomes: Vec<Result<Option<String>>>) -> Result<Option<String>> {
    Ok(outcomes.into_iter().collect::<Result<Vec<_>>>()?.into_iter().flatten().next())
}

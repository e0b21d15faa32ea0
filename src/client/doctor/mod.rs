//! Whether this machine can run clusters, and what to do if not. Nothing here changes anything.

pub(crate) mod judge;
pub(crate) mod observe;
#[cfg(test)]
mod tests;

use std::fmt;

use serde::Serialize;

use self::observe::Host;
use crate::docker::engine::Engine;
use crate::home::Home;
use crate::host::Progress;

/// The JSON of this type is part of the command line's promise.
#[derive(Clone, Debug, PartialEq, Serialize)]
pub(crate) struct Finding {
    pub(crate) check: &'static str,
    pub(crate) status: Status,
    pub(crate) message: String,
    /// A shell command. Every warning and failure has one.
    pub(crate) fix: Option<String>,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq, Serialize)]
#[serde(rename_all = "lowercase")]
pub(crate) enum Status {
    Ok,
    /// It does not apply, or cannot be seen from here.
    Skipped,
    /// Clusters may fail.
    Warning,
    /// Clusters will fail.
    Failure,
}

/// The failures that keep `up` from making a cluster.
#[derive(Debug, thiserror::Error)]
#[error("this machine cannot run the cluster{}\n`capdock doctor` shows every check.", .0.iter().map(|it| format!("\n{it}")).collect::<String>())]
pub(crate) struct Unfit(Vec<Finding>);

impl fmt::Display for Finding {
    fn fmt(&self, f: &mut fmt::Formatter<'_>) -> fmt::Result {
        f.write_str(&self.message)?;
        self.fix.iter().try_for_each(|fix| write!(f, ". To fix it: {fix}"))
    }
}

/// The checks that take milliseconds. A failure stops only a cluster that has no node yet, since shrinking one that
/// has may be the cure.
pub(crate) async fn before_up(home: &Home, cluster: &str, progress: &dyn Progress) -> Result<(), Unfit> {
    // `up` tells of this itself, after any mistake in its input.
    let Ok(engine) = Engine::connect().await else { return Ok(()) };
    let host = Host::read(home, &engine).await;
    let is_new = !host.clusters.contains(cluster);
    let (failures, others): (Vec<_>, Vec<_>) =
        judge::host(&host).into_iter().partition(|finding| is_new && finding.status == Status::Failure);
    for finding in others.iter().filter(|finding| finding.fix.is_some()) {
        progress.note(&format!("Warning: {finding}"));
    }
    if failures.is_empty() { Ok(()) } else { Err(Unfit(failures)) }
}

//! Why objects could not be moved, saved or restored. The first line says what happened, and the last what to do.

use std::path::PathBuf;

use crate::api::keys::annotation::MOVED_TO;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("there is no Cluster in {place}, so nothing was moved\n{hint}")]
    Nothing { place: String, hint: &'static str },
    #[error("the objects are still changing:\n  {}\nTry again when that is over.", .0.join("\n  "))]
    Unsettled(Vec<String>),
    #[error("the source and the target are the same management cluster")]
    SameApi,
    #[error("another move of namespace {0} is running\nWait until it has ended.")]
    Busy(String),
    #[error("the management API does not serve {}\nInstall the same providers in it first.", .0.join(", "))]
    Unserved(Vec<String>),
    #[error(
        "the target already has other objects of these names:\n  {}\nDelete them there or, but for a Cluster's own, make them equal.",
        .0.join("\n  ")
    )]
    Taken(Vec<String>),
    #[error(
        "{} holds a save of cluster {cluster}, which is not among these and would be lost\n\
         Choose another directory, or pass --force to replace it.",
        path.display()
    )]
    OtherBackup { path: PathBuf, cluster: String },
    #[error("{} cannot be restored: {why}", path.display())]
    Damaged { path: PathBuf, why: String },

    #[error(
        "cluster {0} is in memory: its machines exist only in the home whose daemon made them\n\
         Create it anew in the other home, or keep it in a namespace that does not move."
    )]
    InMemory(String),
    #[error("capdock did not make the containers of cluster {0}, and would not adopt them\nCreate the cluster anew.")]
    ForeignContainers(String),
    #[error("this Docker engine has no container of cluster {0}\nRun the command where the cluster runs.")]
    NoContainers(String),
    #[error("the containers of cluster {cluster} belong to another installation of capdock ({holder})\n{hint}")]
    Claimed { cluster: String, holder: String, hint: &'static str },

    #[error("timed out waiting for {0}")]
    TimedOut(String),
    #[error("{0} is being deleted, so it cannot be created again yet")]
    StillDeleting(String),
    #[error("{0} changed while it was being copied")]
    Changed(String),
    #[error("{missing} of {expected} objects did not arrive, such as {example}")]
    Incomplete { expected: usize, missing: usize, example: String },
    #[error("the source still has {0}")]
    LeftBehind(String),
    #[error(
        "{0} has been handed over to another management cluster, and that move has not ended\n\
         Run that move again. If its target is gone for good, remove the annotation {MOVED_TO} here, and lift the pause."
    )]
    MovedElsewhere(String),
}

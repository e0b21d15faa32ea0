//! Why a snapshot command failed. The first line says what happened, and the last what to do.

use std::path::PathBuf;

use super::{Source, Tag};
use crate::client::{self, ClusterName};

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error("{0:?} is not the name of a cluster")]
    BadName(String),
    #[error("cluster {cluster} has no snapshot {tag}\n{hint}")]
    NotFound { cluster: ClusterName, tag: Tag, hint: String },
    #[error("cluster {0} has a snapshot {1} already\nChoose another tag, or pass --force to replace it.")]
    Exists(ClusterName, Tag),
    #[error("{} is damaged: {why}", path.display())]
    Damaged { path: PathBuf, why: String },

    #[error("cluster {0} is in memory, and snapshots are for clusters of containers")]
    InMemory(ClusterName),
    #[error("cluster {0} runs on another provider's infrastructure, and snapshots are for clusters of containers")]
    Foreign(ClusterName),
    #[error("cluster {0} has not come up yet\n`capdock up {args}` waits for it.", args = .0.arguments())]
    NotUp(ClusterName),
    #[error("cluster {0} is its own management cluster, so a restore would destroy the API that it needs")]
    SelfHosted(ClusterName),
    #[error(
        "Machine {0} has no container that this home owns, so the cluster cannot be saved whole\n\
         If the container was removed, replace the Machine."
    )]
    NoContainer(String),
    #[error("cluster {0} is paused for an unfinished {1}\nRun that command again first.")]
    Unfinished(ClusterName, String),

    #[error(
        "cluster {0} is not the one that was saved, but another of its name\n\
         Delete it with `capdock down {args}`, or pass --force to destroy it.",
        args = .0.arguments()
    )]
    Another(ClusterName),
    #[error(
        "objects that are no part of the cluster have the names of saved ones:\n  {}\n\
         Delete them, or pass --force to overwrite them.",
        .0.join("\n  ")
    )]
    Displaced(Vec<String>),

    #[error(
        "objects have the names that parts of the copy need:\n  {}\nDelete them, or give the copy another name.",
        .0.join("\n  ")
    )]
    Taken(Vec<String>),
    #[error(
        "the snapshot was imported, so its cluster's addresses are not this home's\n\
         `capdock up {args} --from {0}` starts a copy of it.",
        args = .0.cluster.arguments()
    )]
    Imported(Source),
    #[error("{} exists already\nChoose another name, or pass --force to replace a file.", .0.display())]
    FileExists(PathBuf),
    #[error("cannot import {}, and nothing was changed: {why}", path.display())]
    NotImported { path: PathBuf, why: String },

    #[error("snapshot {0} is saved, but the cluster has not answered since")]
    SavedButSilent(Tag, #[source] Box<client::Error>),
    #[error("cannot restore snapshot {0}, and nothing was changed")]
    NotRestored(Tag, #[source] Box<client::Error>),
    #[error("{0}\nThe restore is unfinished, and the cluster may be paused. The same command starts it over.")]
    HalfRestored(Box<client::Error>),
}

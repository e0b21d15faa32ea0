//! What a command refuses to do, and what the user can do about it.

use std::net::SocketAddr;
use std::path::PathBuf;

use super::ClusterName;
use crate::api::feature::Feature;
use crate::api::version::Version;

#[derive(Debug, PartialEq, thiserror::Error)]
pub(crate) enum Refusal {
    #[error("cluster {0} exists with another flavour\nRemove it with `capdock down {args}`, or choose another name.", args = .0.arguments())]
    OtherFlavor(ClusterName),
    #[error("cluster {0} has no control plane object to change\nEdit its Machines with kubectl.")]
    NoControlPlane(ClusterName),
    #[error(
        "cluster {cluster} has {deployments} MachineDeployments and {pools} MachinePools, so --workers does not say which to scale\nEdit the manifest, and run `capdock up -f`."
    )]
    NotOneGroup { cluster: ClusterName, deployments: usize, pools: usize },
    #[error(
        "{0} cannot be restarted: a pool's provider replaces its machines\nDelete its Machines with kubectl, and new ones come."
    )]
    PoolRestart(String),
    #[error("{owner} runs {from}, and kubeadm cannot go back to {to}\nFor an older release, create another cluster.")]
    Downgrade { owner: String, from: Box<Version>, to: Box<Version> },
    #[error("{place}: {refusal}\nTo apply the rest of the file, correct its versions.")]
    InFile { place: String, refusal: Box<Refusal> },
    #[error(
        "{object} exists, and {whose}\nGive the new cluster or its objects other names, or delete that one with kubectl."
    )]
    Taken { object: String, whose: String },
    #[error("{owner} runs {from}, and kubeadm cannot skip a release on the way to {to}\nUpgrade to v{}.{} first.", from.major(), from.minor() + 1)]
    Leap { owner: String, from: Box<Version>, to: Box<Version> },
    #[error(
        "{template} fixes the image at {image}, so a new version would not reach the nodes\nChange both in the manifest, with a new name for the template, and run `capdock up -f`."
    )]
    FixedImage { template: String, image: String },
    #[error("the tag of {0} does not say which Kubernetes it has\nGive that in full, with --kubernetes-version.")]
    UnknownImageVersion(String),
    #[error("the image {image} is not of Kubernetes {asked}\nLeave out --kubernetes-version, or give another --image.")]
    OtherImageVersion { image: String, asked: String },
    #[error("{0} goes only with the default flavour or a configuration of kind's\nSet it in the manifest instead.")]
    OnlyDefaultFlavor(&'static str),
    #[error(
        "cluster {cluster} exists, and {flag} would replace its nodes\nTo do that, give the flag to `capdock generate cluster {args}`, and its output to `capdock up -f`.",
        args = cluster.arguments()
    )]
    OtherNodes { cluster: ClusterName, flag: &'static str },
    #[error("cluster {cluster} exists, and its {what} cannot change\nRemove it with `capdock down {args}`, or choose another name.", args = cluster.arguments())]
    Fixed { cluster: ClusterName, what: &'static str },
    #[error("the cluster cannot have {feature}: {why}\nLeave it out of --enable.")]
    NoFeature { feature: Feature, why: &'static str },
    #[error("the machines of cluster {cluster} are not containers of capdock's, so it cannot take {option}")]
    NoContainers { cluster: ClusterName, option: &'static str },
    #[error(
        "the endpoint of cluster {0} is managed by someone else, so it has no load balancer to publish ports\nLeave out --publish."
    )]
    NoBalancer(ClusterName),
    #[error("Machine {machine} cannot {wish}: {why}")]
    Machine { machine: String, wish: String, why: String },
    #[error("cluster {0} exists already\nRemove it with `capdock down {args}`, or choose another name.", args = .0.arguments())]
    Exists(ClusterName),
    #[error("{0}")]
    HostOptions(String),
    #[error("cannot publish {address}: {why}\nChoose another port of the host.")]
    Unpublishable { address: SocketAddr, why: &'static str },
    #[error(
        "the ports of cluster {0} cannot change: on a network that capdock did not make, a new load balancer might get another address\nLeave out --publish, or create the cluster anew."
    )]
    FixedPorts(ClusterName),
    #[error(
        "cluster {0} exists with other mounts, and a node's are fixed\nLeave out --mount, or create the cluster anew."
    )]
    OtherMounts(ClusterName),

    #[error(
        "{home} is a copy of the home in {original}, which still uses this installation: uninstall that one, or just \
         delete the copy"
    )]
    CopiedHome { home: PathBuf, original: PathBuf },
    #[error("clusters still exist: {0}. Delete them with `capdock down --all`, or pass --force to delete them too")]
    ClustersExist(String),
    #[error(
        "clusters on other infrastructure depend on this home's controllers: {0}. Delete or move them, or pass --force \
         to leave them as they are, with their CRDs and without controllers"
    )]
    ForeignClustersExist(String),
    #[error(
        "the management API {api}, but the machines of these clusters still exist: {clusters}. Pass --force to remove them"
    )]
    MachinesExist { api: &'static str, clusters: String },
    #[error("these would go with capdock's CRDs: {0}. Delete them, or pass --force to delete them too")]
    ObjectsExist(String),
    #[error(
        "snapshots of these clusters still exist: {0}. Delete them with `capdock snapshot delete NAME --all`, or pass \
         --force to delete them too"
    )]
    SnapshotsExist(String),
}

//! Why the daemon cannot run in a cluster.

use crate::docker::load::LoadError;

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(
        "the embedded API runs no pods, so the daemon cannot run in it. Name a cluster with --kubeconfig or \
         --context, in a new home or after `capdock uninstall`"
    )]
    EmbeddedApi,
    #[error(
        "no node of this cluster has the Docker socket, which the daemon needs to make machines. Keep it on this \
         machine with --on-host, or create the cluster again with `kind create cluster --config kind.yaml` and this kind.yaml:

kind: Cluster
apiVersion: kind.x-k8s.io/v1alpha4
nodes:
- role: control-plane
  extraMounts:
  - hostPath: /var/run/docker.sock
    containerPath: /var/run/docker.sock"
    )]
    NoSocketInKind,
    #[error(
        "no node of this cluster has the Docker socket, which the daemon needs to make machines. Keep it on this \
         machine with --on-host, or give the cluster's machines a DevMachineTemplate with this in \
         spec.template.spec.backend.docker, or a DockerMachineTemplate with it in spec.template.spec:

extraMounts:
- hostPath: /var/run/docker.sock
  containerPath: /var/run/docker.sock"
    )]
    NoSocketInMachines,
    #[error(
        "no node of this cluster is a running container of this Docker engine, so the daemon's image cannot be loaded \
         there. Push the image that `capdock image build --daemon` makes to a registry, and name it with --image"
    )]
    NoContainers,
    #[error(
        "a pod serves its probes and metrics on ports 9440 and 8080, and nowhere else: pass --diagnostics-address \"\""
    )]
    DiagnosticsAddress,
    #[error(
        "the Deployment capdock-system/capdock-controller-manager comes from another home, or from `generate \
         provider`. Keep using that, or delete it first"
    )]
    NotOurs,
    #[error("this home's daemon runs in the cluster: pass --on-host to bring it back to this machine")]
    Deployed,
    #[error("the daemon's Deployment does not come up: {0}")]
    Rollout(String),
    #[error(transparent)]
    Load(#[from] LoadError),
}

impl From<Error> for crate::home::Error {
    fn from(error: Error) -> Self {
        Self::Other(error.into())
    }
}

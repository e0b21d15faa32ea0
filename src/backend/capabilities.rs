//! How the backends differ, as far as a controller's plan depends on it.

/// The backend that an infrastructure object chooses.
#[derive(Clone, Copy, Debug, Default, PartialEq, Eq)]
pub(crate) enum BackendName {
    #[default]
    Docker,
    InMemory,
}

#[derive(Clone, Copy, Debug, PartialEq, Eq)]
pub(crate) struct Capabilities {
    /// A machine takes long enough to boot that it should begin before its bootstrap data exists.
    pub(crate) boots_ahead: bool,
    /// A machine is made from an image and runs pods, so it needs images, mounts, a pod network and a registry.
    pub(crate) runs_pods: bool,
    /// A kubelet registers each Node. So the Node lacks its provider ID at first, and sends heartbeats.
    pub(crate) runs_kubelets: bool,
    /// The load balancer must be told of the machines behind it, takes a template, and can publish further ports.
    pub(crate) configures_balancer: bool,
    /// It knows faults of the bootstrap and of the cluster's API, besides each `Outage`.
    pub(crate) simulates_faults: bool,
}

impl BackendName {
    pub(crate) const fn capabilities(self) -> Capabilities {
        match self {
            Self::Docker => Capabilities {
                boots_ahead: true,
                runs_pods: true,
                runs_kubelets: true,
                configures_balancer: true,
                simulates_faults: false,
            },
            Self::InMemory => Capabilities {
                boots_ahead: false,
                runs_pods: false,
                runs_kubelets: false,
                configures_balancer: false,
                simulates_faults: true,
            },
        }
    }
}

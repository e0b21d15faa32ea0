//! What a machine's pass reads.

use k8s_openapi::api::apps::v1::{DaemonSet, Deployment};
use k8s_openapi::api::core::v1::Secret;
use kube::api::{Api, ListParams};

use super::plan::{Life, Observed, Wait};
use crate::api::core::{Cluster, Machine, MachinePool};
use crate::api::keys::label;
use crate::api::power::Power;
use crate::backend::{Backend, BootstrapData, MachineRef, MachineSpec, Role};
use crate::contract;
use crate::controllers::infrastructure::kinds::InfraMachine;
use crate::controllers::infrastructure::members::{self, AnyInfraCluster};
use crate::controllers::infrastructure::pool::member;
use crate::controllers::infrastructure::pool::order::Order;
use crate::controllers::infrastructure::{Context, FAULT, ask};
use crate::object::Object;
use crate::runtime::{Error, Pass, Result};
use crate::workload::Unreachable;

/// The objects around an infrastructure machine. Any of them may be gone.
pub(super) struct Parents {
    pub(super) machine: Option<Machine>,
    /// It holds the bootstrap data of its Machines.
    pool: Option<MachinePool>,
    pub(super) cluster: Option<Cluster>,
    pub(super) infra_cluster: Option<AnyInfraCluster>,
}

/// `spec` is `None` while the machine's cluster has no ID.
pub(super) async fn observe(
    backend: &dyn Backend,
    pass: &Pass,
    parents: &Parents,
    object: &impl InfraMachine,
    spec: Option<&MachineSpec>,
) -> Result<Observed> {
    let capabilities = object.backend().capabilities();
    let role = parents.machine.as_ref().map_or(Role::Worker, role);
    let life = match spec {
        Some(spec) if object.provider_id().is_some() => {
            Life::Provisioned(ask(pass, "look at the machine", backend.observe_machine(pass, spec)).await?)
        }
        Some(spec) => {
            let obstacle = parents.wait(object);
            let could_boot = capabilities.boots_ahead && obstacle.as_ref().is_some_and(Wait::is_for_bootstrap_data);
            let control_plane_is_booting =
                could_boot && role == Role::Worker && control_plane_is_booting(pass, &spec.id.cluster).await?;
            Life::Unprovisioned { obstacle, control_plane_is_booting }
        }
        None if object.provider_id().is_some() => Life::Unknown,
        None => Life::Unprovisioned { obstacle: Some(Wait::Infrastructure), control_plane_is_booting: false },
    };
    Ok(Observed { capabilities, role, power: parents.power(), is_deleting: object.is_deleting(), life })
}

async fn control_plane_is_booting(pass: &Pass, cluster_name: &str) -> Result<bool> {
    let control_plane = pass.ignoring_status().only([contract::CONTROL_PLANE]);
    Ok(members::infra_machines(&control_plane, cluster_name).await?.iter().any(|other| !other.has_booted))
}

fn role(machine: &Machine) -> Role {
    if contract::is_control_plane(machine) { Role::ControlPlane } else { Role::Worker }
}

/// `None` for one that no Machine has ever owned, for which nothing has been made.
pub(super) fn identify(object: &impl Object) -> Option<MachineRef> {
    let (key, cluster) = (object.key(), object.label(label::CLUSTER_NAME)?.to_owned());
    Some(MachineRef { namespace: key.namespace, cluster, name: key.name })
}

impl Parents {
    pub(super) async fn read(pass: &Pass, object: &impl InfraMachine) -> Result<Self> {
        let machine = contract::machine_of(pass, object).await?;
        let pool = match &machine {
            Some(machine) => contract::resolve_owner(&pass.ignoring_scale(), machine).await?,
            None => None,
        };
        let name = machine.as_ref().map(|machine| machine.spec.cluster_name.as_str());
        let cluster = contract::cluster(pass, name.or(object.label(label::CLUSTER_NAME)).unwrap_or_default()).await?;
        let infra_cluster = match &cluster {
            Some(cluster) => AnyInfraCluster::find(pass, cluster).await?,
            None => None,
        };
        Ok(Self { machine, pool, cluster, infra_cluster })
    }

    pub(super) fn spec(&self, object: &impl InfraMachine) -> Option<MachineSpec> {
        let machine = self.machine.as_ref()?;
        let order = Order::of(object, Some(machine));
        let settings = object.settings();
        let with_v = |version: &str| format!("v{}", version.trim_start_matches('v'));
        Some(MachineSpec {
            id: identify(object)?,
            uid: object.uid().to_owned(),
            owner: machine.name().to_owned(),
            cluster_id: self.infra_cluster.as_ref()?.cluster.id.clone(),
            role: role(machine),
            version: order.version.map(with_v),
            failure_domain: order.failure_domain.map(str::to_owned),
            pool_label: member::container_label(object),
            ranges: members::ranges(self.cluster.as_ref()?),
            container: settings.docker.unwrap_or_default(),
            timings: settings.in_memory.unwrap_or_default(),
            is_stopped: self.power() == Power::Stopped,
            fault: object.annotation(FAULT).map(str::to_owned),
        })
    }

    fn power(&self) -> Power {
        self.cluster.as_ref().map_or(Power::On, |cluster| Power::of(&cluster.metadata))
    }

    fn wait(&self, object: &impl InfraMachine) -> Option<Wait> {
        let (Some(machine), Some(cluster), Some(infra_cluster)) = (&self.machine, &self.cluster, &self.infra_cluster)
        else {
            return Some(Wait::Infrastructure);
        };
        let reached = &cluster.status.initialization;
        if self.is_ending() {
            Some(Wait::Deletion)
        } else if infra_cluster.backend != object.backend() {
            Some(Wait::OtherBackend)
        } else if reached.infrastructure_provisioned != Some(true) {
            Some(Wait::Infrastructure)
        } else if self.secret_name().is_some() {
            None
        } else if role(machine) == Role::Worker && reached.control_plane_initialized != Some(true) {
            Some(Wait::ControlPlane)
        } else {
            Some(Wait::BootstrapData)
        }
    }

    fn secret_name(&self) -> Option<&str> {
        let spec = self.pool.as_ref().map_or(&self.machine.as_ref()?.spec, |pool| &pool.spec.template.spec);
        spec.bootstrap.data_secret_name.as_deref().filter(|name| !name.is_empty())
    }

    fn is_ending(&self) -> bool {
        self.machine.as_ref().is_none_or(Object::is_deleting) || self.cluster.as_ref().is_none_or(Object::is_deleting)
    }

    /// `None` while there is none, and for a machine that is about to go.
    pub(super) async fn bootstrap_data(&self, pass: &Pass) -> Result<Option<BootstrapData>> {
        let Some(name) = self.secret_name().filter(|_| !self.is_ending()) else {
            return Ok(None);
        };
        // The data may have been written again, with a new token, a moment ago.
        let secret = pass.live().get::<Secret>(name).await?;
        let mut data = secret.and_then(|secret| secret.data).unwrap_or_default();
        let value = data.remove("value").ok_or_else(|| {
            Error::other(format!("the bootstrap data is missing: there is no Secret {name} with the key `value`"))
        })?;
        let format = data.remove("format").map(|format| String::from_utf8_lossy(&format.0).into_owned());
        let format = format.filter(|format| !format.is_empty()).unwrap_or_else(|| "cloud-config".to_owned());
        Ok(Some(BootstrapData { format, value: value.0 }))
    }
}

/// The images of the add-ons that kubeadm installed, and of a daemon in the cluster, which is in no registry.
/// `None` while it is not yet known whether the cluster answers.
pub(super) async fn addon_images(context: &Context, pass: &Pass, cluster: &Cluster) -> Result<Option<Vec<String>>> {
    if cluster.status.initialization.control_plane_initialized != Some(true) {
        return Ok(Some(Vec::new()));
    }
    let client = match context.workloads.connect(pass, cluster).await? {
        Ok(workload) => workload.client(),
        Err(Unreachable::Connecting) => return Ok(None),
        Err(_) => return Ok(Some(Vec::new())),
    };
    let proxies = Api::<DaemonSet>::namespaced(client.clone(), "kube-system");
    let resolvers = Api::<Deployment>::namespaced(client.clone(), "kube-system");
    let (everywhere, (key, value)) = (Api::<Deployment>::all(client), label::DAEMON);
    let ours = ListParams::default().labels(&format!("{key}={value}"));
    let action = "read the cluster's add-ons";
    let read =
        async { tokio::try_join!(proxies.get_opt("kube-proxy"), resolvers.get_opt("coredns"), everywhere.list(&ours)) };
    let (proxy, dns, daemons) = pass.outside(action, read).await?.map_err(|cause| Error::api(action, cause))?;

    let deployed = dns.into_iter().chain(daemons).filter_map(|deployment| deployment.spec?.template.spec);
    let pods = proxy.and_then(|proxy| proxy.spec?.template.spec).into_iter().chain(deployed);
    let mut images: Vec<_> = pods.flat_map(|pod| pod.containers).filter_map(|container| container.image).collect();
    images.dedup();
    Ok(Some(images))
}

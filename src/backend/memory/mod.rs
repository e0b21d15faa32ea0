//! Simulated machines, and the clusters that they form. `docs/guides/in-memory.md` describes what users see.
//!
//! A cluster is a [`world`], a plain value. [`cluster`] moves it through time and keeps it in a [`journal`], so that it
//! outlives the daemon as real machines do, and [`server`] shows it as a Kubernetes API and an etcd.

mod cluster;
mod fault;
mod journal;
mod script;
mod server;
mod store;
#[cfg(test)]
mod tests;
mod world;

use std::collections::HashMap;
use std::net::{IpAddr, Ipv4Addr, SocketAddr};
use std::path::PathBuf;
use std::sync::Arc;
use std::time::Duration;

use async_trait::async_trait;
use jiff::Timestamp;
use parking_lot::Mutex;

use self::cluster::Cluster;
use self::fault::{ClusterFault, MachineFault};
use self::journal::Directory;
pub(crate) use self::journal::{FOLDERS, is_own_file};
use self::script::{Delays, Reader};
use self::world::{Credentials, Machine, Power, Started, World};
use super::{
    Activity, Backend, BalancerSpec, BalancerState, Bootstrap, BootstrapData, Capacity, CertificateFile, Endpoint,
    Host, LogRetention, MachineRef, MachineSpec, MachineState, NodeOptions, Renewal, Role, Step,
};
use crate::api::duration;
use crate::api::fault::Outage;
use crate::api::identity::ClusterRef;
use crate::api::infrastructure::InMemoryComponentSpec;
use crate::docker::Removal;
use crate::runtime::Pass;

const CAPACITY: Capacity = Capacity { cpus: 2, memory_bytes: 4 << 30 };

#[derive(Debug, thiserror::Error)]
pub(crate) enum Error {
    #[error(transparent)]
    Journal(#[from] journal::Error),
    #[error(transparent)]
    Fault(#[from] fault::UnknownFault),
    #[error("cannot listen for the cluster's API: {0}")]
    Listen(#[source] std::io::Error),
    #[error("the in-memory cluster does not exist where the daemon runs")]
    NoCluster,
    #[error("spec.backend.inMemory needs a startupDuration such as 10s and a startupJitter such as 0.2, not {0:?}")]
    Timing(String),
}

pub(crate) struct Memory {
    directory: Directory,
    /// The key is a cluster's [`file_name`].
    clusters: Mutex<HashMap<String, Arc<Cluster>>>,
    exposure: Exposure,
}

/// Where the clusters' APIs are served.
pub(crate) enum Exposure {
    /// On 127.0.0.1, and published there.
    Loopback,
    /// On a pod's addresses, under a name that outlasts the pod.
    Pod { address: IpAddr, host: String },
    /// No cluster is created, for this reason.
    Nowhere(&'static str),
}

impl Memory {
    /// Whether a cluster is stored in `directory`. It resumes nothing.
    pub(crate) fn holds(directory: PathBuf, namespace: &str, cluster: &str) -> bool {
        Directory(directory).clusters().contains(&file_name(namespace, cluster))
    }

    /// The namespace and the name of each cluster that is stored in `directory`.
    pub(crate) fn stored(directory: PathBuf) -> Vec<(String, String)> {
        let directory = Directory(directory);
        let files = directory.clusters().into_iter().filter(|name| is_own_file(&directory.journal(name)));
        files.filter_map(|file| file.split_once('.').map(|(namespace, name)| (namespace.into(), name.into()))).collect()
    }

    /// It touches nothing yet, so pods that wait for the lease can share the leader's directory.
    pub(crate) fn new(directory: PathBuf, exposure: Exposure) -> Arc<Self> {
        Arc::new(Self { directory: Directory(directory), clusters: Mutex::default(), exposure })
    }

    /// For a directory that no other process uses.
    pub(crate) fn open(directory: PathBuf) -> Arc<Self> {
        let memory = Self::new(directory, Exposure::Loopback);
        memory.resume();
        memory
    }

    /// Serves the clusters that are stored. One that cannot be resumed says so on its objects.
    pub(crate) fn resume(&self) {
        for name in self.directory.clusters() {
            if let Err(error) = self.find(&name) {
                tracing::warn!(cluster = name, %error, "cannot resume an in-memory cluster");
            }
        }
    }

    pub(crate) fn has(&self, cluster: &ClusterRef) -> Result<bool, Error> {
        Ok(self.find_exact(cluster)?.is_some())
    }

    fn find(&self, name: &str) -> Result<Option<Arc<Cluster>>, Error> {
        let mut clusters = self.clusters.lock();
        if !clusters.contains_key(name)
            && let Some(world) = self.directory.load(name)?
        {
            clusters.insert(name.to_owned(), self.serve(name, world)?);
        }
        Ok(clusters.get(name).cloned())
    }

    /// Finds the cluster, but not an earlier one of its name.
    fn find_exact(&self, wanted: &ClusterRef) -> Result<Option<Arc<Cluster>>, Error> {
        let found = self.find(&file_name(&wanted.namespace, &wanted.name))?;
        Ok(found.filter(|cluster| cluster.read(|world| world.cluster.id == wanted.id.as_str()).unwrap_or(false)))
    }

    fn serve(&self, name: &str, mut world: World) -> Result<Arc<Cluster>, Error> {
        let address = match self.exposure {
            Exposure::Pod { address, .. } => address,
            Exposure::Loopback | Exposure::Nowhere(_) => Ipv4Addr::LOCALHOST.into(),
        };
        let (listener, port) = server::listen(address, world.cluster.port).map_err(Error::Listen)?;
        world.cluster.port = port;
        let cluster = Cluster::start(&self.directory, name, world)?;
        cluster.spawn(server::accept(cluster.clone(), listener));
        Ok(cluster)
    }

    fn balance(&self, balancer: &BalancerSpec) -> Result<BalancerState, Error> {
        let cluster = match self.find_exact(&balancer.cluster)? {
            Some(cluster) => cluster,
            None if let Exposure::Nowhere(why) = self.exposure => {
                return Ok(BalancerState::Unavailable(why.to_owned()));
            }
            None if balancer.may_create => self.create(balancer)?,
            None => return Ok(BalancerState::Unavailable(Error::NoCluster.to_string())),
        };
        let fault = balancer.fault.as_deref().map(str::parse).transpose()?;
        let port = cluster.write(|world, _| {
            world.cluster.fault = fault;
            world.cluster.port
        })?;
        let loopback = SocketAddr::from((Ipv4Addr::LOCALHOST, port));
        Ok(BalancerState::Serving(match &self.exposure {
            Exposure::Pod { host, .. } => Endpoint { host: host.clone(), port, published: None },
            _ => Endpoint { host: loopback.ip().to_string(), port, published: Some(loopback) },
        }))
    }

    /// Takes the place of any earlier cluster of the name, whose objects must have been removed by force.
    fn create(&self, balancer: &BalancerSpec) -> Result<Arc<Cluster>, Error> {
        let name = file_name(&balancer.cluster.namespace, &balancer.cluster.name);
        let mut world = World::default();
        world.cluster.id = balancer.cluster.id.to_string();
        world.cluster.port = balancer.published.map_or(0, |address| address.port());

        let mut clusters = self.clusters.lock();
        clusters.remove(&name).inspect(|earlier| earlier.stop());
        let cluster = self.serve(&name, world)?;
        clusters.insert(name, cluster.clone());
        Ok(cluster)
    }

    fn remove(&self, wanted: &ClusterRef) -> Result<(), Error> {
        let Some(cluster) = self.find_exact(wanted)? else { return Ok(()) };
        cluster.write(World::remove_all)?;
        let name = file_name(&wanted.namespace, &wanted.name);
        let mut clusters = self.clusters.lock();
        cluster.stop();
        clusters.remove(&name);
        Ok(self.directory.remove(&name)?)
    }

    /// Changes the machine's world, and reports on the machine once that has settled.
    fn change_machine(
        &self,
        pass: &Pass,
        spec: &MachineSpec,
        change: impl FnOnce(&mut World, Timestamp),
    ) -> Result<Option<MachineState>, Error> {
        let Some(cluster) = self.find_exact(&spec.cluster())? else { return Ok(None) };
        let name = &spec.id.name;
        cluster.write(change)?;
        cluster.wakers.subscribe(name.clone(), pass.waker());
        cluster.read(|world| world.machine(name).map(|machine| machine.state(name)))
    }
}

impl Drop for Memory {
    fn drop(&mut self) {
        self.clusters.get_mut().values().for_each(|cluster| cluster.stop());
    }
}

#[async_trait]
impl Backend for Memory {
    fn steps(&self, role: Role) -> &'static [Step] {
        match role {
            Role::ControlPlane => &[Step::Vm, Step::Node, Step::Etcd, Step::ApiServer],
            Role::Worker => &[Step::Vm, Step::Node],
        }
    }

    fn provider_id(&self, machine: &MachineSpec) -> String {
        provider_id(machine)
    }

    async fn ensure_balancer(&self, _: &Pass, balancer: &BalancerSpec) -> super::Result<BalancerState> {
        Ok(self.balance(balancer)?)
    }

    /// A simulated cluster has nothing to stop but its API.
    fn stop_balancer(&self, cluster: &ClusterRef) -> super::Result<()> {
        if let Some(cluster) = self.find_exact(cluster)? {
            cluster.write(|world, _| world.cluster.fault = Some(ClusterFault::DropApi))?;
        }
        Ok(())
    }

    async fn observe_stop(&self, _: &Pass, _: &ClusterRef) -> super::Result<Activity> {
        Ok(Activity::Still)
    }

    async fn remove_cluster(&self, _: &Pass, cluster: &ClusterRef) -> super::Result<Removal> {
        self.remove(cluster)?;
        Ok(Removal::Gone)
    }

    async fn provision_machine(&self, pass: &Pass, spec: &MachineSpec, _: &NodeOptions) -> super::Result<MachineState> {
        let boot_time = draw(&spec.timings.vm)?;
        let create = |world: &mut World, now: Timestamp| {
            // One that began a bootstrap for another object is left over from a forced removal.
            if world.machine(&spec.id.name).is_none_or(|found| found.uid != spec.uid && found.run.is_some()) {
                let up_at = now.checked_add(boot_time).unwrap_or(Timestamp::MAX);
                world.add_machine(&spec.id.name, |address| new_machine(spec, address, up_at), now);
            }
        };
        Ok(self.change_machine(pass, spec, create)?.ok_or(Error::NoCluster)?)
    }

    async fn observe_machine(&self, pass: &Pass, spec: &MachineSpec) -> super::Result<MachineState> {
        let fault = machine_fault(spec)?;
        let state = self.change_machine(pass, spec, |world, now| world.set_fault(&spec.id.name, fault, now))?;
        Ok(as_seen(spec, state))
    }

    async fn bootstrap_machine(
        &self,
        pass: &Pass,
        spec: &MachineSpec,
        data: &BootstrapData,
        _: Option<u32>,
    ) -> super::Result<MachineState> {
        let Some(cluster) = self.find_exact(&spec.cluster())? else { return Ok(vanished()) };
        let (name, control_plane) = (spec.id.name.as_str(), spec.role == Role::ControlPlane);
        let fault = machine_fault(spec)?;
        let delays = Delays {
            node: draw(&spec.timings.node)?,
            etcd: draw(&spec.timings.etcd)?,
            api_server: draw(&spec.timings.api_server)?,
        };
        let cluster_configuration = control_plane.then(|| cluster.read(World::cluster_configuration)).transpose()?;
        let cluster_configuration = cluster_configuration.unwrap_or_default();
        let script = Reader { name, control_plane, delays, cluster_configuration }.read(data);

        let state = self.change_machine(pass, spec, |world, now| {
            world.set_fault(name, fault, now);
            world.start_bootstrap(name, script.actions, script.credentials, now);
        })?;
        Ok(as_seen(spec, state))
    }

    /// A simulated machine follows its annotation each time that it is looked at.
    async fn begin_outage(&self, pass: &Pass, spec: &MachineSpec, _: Outage) -> super::Result<Option<String>> {
        self.observe_machine(pass, spec).await.map(|_| None)
    }

    async fn end_outage(&self, pass: &Pass, spec: &MachineSpec, _: Outage) -> super::Result<()> {
        self.observe_machine(pass, spec).await.map(drop)
    }

    async fn read_certificates(&self, _: &Pass, spec: &MachineSpec) -> super::Result<Option<Vec<CertificateFile>>> {
        let Some(cluster) = self.find_exact(&spec.cluster())? else { return Ok(None) };
        Ok(cluster.read(|world| world.certificates(&spec.id.name))?)
    }

    async fn renew_certificates(&self, pass: &Pass, spec: &MachineSpec, renewals: &[Renewal]) -> super::Result<()> {
        self.change_machine(pass, spec, |world, _| world.renew_certificates(&spec.id.name, renewals))?;
        Ok(())
    }

    async fn remove_machine(&self, _: &Pass, machine: &MachineRef, _: LogRetention) -> super::Result<Removal> {
        if let Some(cluster) = self.find(&file_name(&machine.namespace, &machine.cluster))? {
            cluster.write(|world, now| world.remove_machine(&machine.name, now))?;
        }
        Ok(Removal::Gone)
    }

    fn capacity(&self) -> Capacity {
        CAPACITY
    }
}

/// Unambiguous, because a namespace has no dot.
fn file_name(namespace: &str, cluster: &str) -> String {
    format!("{namespace}.{cluster}")
}

fn new_machine(spec: &MachineSpec, address: Ipv4Addr, up_at: Timestamp) -> Machine {
    Machine {
        uid: spec.uid.clone(),
        control_plane: spec.role == Role::ControlPlane,
        version: spec.version.clone().unwrap_or_default(),
        provider_id: provider_id(spec),
        address,
        power: Power::BootingUntil(up_at),
        fault: None,
        run: None,
        started: Started::default(),
        member: None,
        credentials: Credentials::default(),
        node: None,
    }
}

fn provider_id(machine: &MachineSpec) -> String {
    format!("in-memory://{}", machine.id.name)
}

fn machine_fault(spec: &MachineSpec) -> Result<Option<MachineFault>, Error> {
    Ok(spec.fault.as_deref().map(str::parse).transpose()?)
}

/// The machines of a stopped cluster go on being simulated, and are reported as stopped.
fn as_seen(spec: &MachineSpec, state: Option<MachineState>) -> MachineState {
    let state = state.unwrap_or_else(vanished);
    if spec.is_stopped {
        MachineState { host: Host::Lost("the machine is stopped".to_owned()), ..state }
    } else {
        state
    }
}

fn vanished() -> MachineState {
    let host = Host::Lost("the machine does not exist where the daemon runs".to_owned());
    MachineState { host, is_gone: true, bootstrap: Bootstrap::Unknown, ..MachineState::default() }
}

/// The time that a component takes to start, with a random share of its jitter.
fn draw(component: &InMemoryComponentSpec) -> Result<Duration, Error> {
    let Some(timing) = &component.provisioning else { return Ok(Duration::ZERO) };
    let least =
        duration::parse(&timing.startup_duration).map_err(|_| Error::Timing(timing.startup_duration.clone()))?;
    let Some(jitter) = timing.startup_jitter.as_deref().filter(|jitter| !jitter.is_empty()) else { return Ok(least) };
    let extra = |share: f64| Duration::try_from_secs_f64(least.as_secs_f64() * share * rand::random::<f64>()).ok();
    let extra = jitter.parse().ok().and_then(extra).ok_or_else(|| Error::Timing(jitter.to_owned()))?;
    Ok(least.saturating_add(extra))
}

//! KubeadmConfig: writes the bootstrap data with which one Machine, or a pool, initialises or joins its cluster.

mod cloud_config;
mod discovery;
mod ignition;
mod obstacle;
mod plan;
mod pool;
mod recipe;
mod sources;
mod token;

use k8s_openapi::api::core::v1::Secret;

use self::obstacle::{Halt, Obstacle};
use self::plan::{Observed, Step};
use self::recipe::{Host, Ingredients, Recipe};
use super::certificates::{self, Purpose};
use super::documents::KubeadmApi;
use super::init;
use crate::api::bootstrap::{Format, KubeadmConfig, KubeadmConfigSpec};
use crate::api::condition::{Condition, Summary, types};
use crate::api::core::{Cluster, Machine, MachinePool};
use crate::api::init_record;
use crate::contract;
use crate::object::Object;
use crate::pki::Sensitive;
use crate::runtime::{Controller, Outcome, Pass, Result};
use crate::workload::Workloads;
use crate::workload::tokens::Token;

const DATA_SECRET_AVAILABLE: &str = "DataSecretAvailable";

pub(super) struct Configs {
    pub(super) workloads: Workloads,
    pub(super) token_lifetime: jiff::SignedDuration,
}

/// The Machine that a config is for, and its Cluster.
struct Parents {
    machine: Machine,
    cluster: Cluster,
}

impl Controller for Configs {
    type Object = KubeadmConfig;
    const NAME: &'static str = "kubeadmconfig";
    const FINALIZER: Option<&'static str> = None;

    async fn reconcile(&self, config: &mut KubeadmConfig, pass: &Pass) -> Result<Outcome> {
        let outcome = if let Some(machine) = contract::machine_of(pass, config).await? {
            let Some(cluster) = contract::cluster(pass, &machine.spec.cluster_name).await? else {
                return Ok(Outcome::Idle);
            };
            self.advance(config, &Parents { machine, cluster }, pass).await
        } else if let Some(pool) = contract::resolve_owner::<MachinePool>(&pass.ignoring_status(), config).await? {
            self.serve_pool(config, &pool, pass).await
        } else {
            Ok(())
        };
        match outcome {
            Ok(()) => {}
            Err(Halt::Blocked(obstacle)) => report_obstacle(config, &obstacle),
            Err(Halt::Failed(error)) => return Err(error),
        }
        Ok(Outcome::Idle)
    }

    fn is_routine(_: &KubeadmConfig, after: &KubeadmConfig) -> bool {
        after.status.data_secret_name.is_none()
    }
}

impl Configs {
    async fn advance(&self, config: &mut KubeadmConfig, parents: &Parents, pass: &Pass) -> Result<(), Halt> {
        let Parents { machine, cluster } = parents;
        let named = machine.spec.bootstrap.data_secret_name.clone();
        let name = named.clone().unwrap_or_else(|| config.name().to_owned());
        let stored = pass.get::<Secret>(&name).await?;
        let seen = Observed {
            // A Secret of this name may be left from an earlier Machine, and hold that Machine's init data.
            has_data: stored.as_ref().is_some_and(|secret| named.is_some() || secret.is_controlled_by(config)),
            has_node: machine.node_name().is_some(),
            is_going: config.is_deleting() || machine.is_deleting() || cluster.is_deleting(),
            is_control_plane: contract::is_control_plane(machine),
            has_infrastructure: cluster.status.initialization.infrastructure_provisioned == Some(true),
            is_up: init_record::is_up(cluster),
        };

        match plan::next(&seen) {
            Step::Leave => return Ok(()),
            Step::Wait(obstacle) => return Err(obstacle.into()),
            Step::Keep => {
                if let Some(mut secret) = stored.filter(|secret| secret.name() == config.name()) {
                    certificates::adopt(pass, &mut secret, config.as_controller()).await?;
                }
            }
            step @ (Step::Init | Step::Join) => {
                if let Some(other) = stored {
                    return Err(displace(pass, &other).await);
                }
                let data = match step {
                    Step::Init => init_data(config, parents, pass).await?,
                    _ => self.join_data(config, parents, pass).await?,
                };
                let format = config.spec.format.unwrap_or_default().to_string();
                let mut secret =
                    contract::secrets::new(cluster.name(), &name, [("value", data.expose()), ("format", &format)]);
                secret.set_owner(config.as_controller());
                pass.create(secret).await?;
            }
        }
        report_data(config, name);

        if let Some(token) = token::of(&config.spec).filter(|_| seen.is_up && !seen.has_node)
            && let Ok(workload) = self.workloads.connect(pass, cluster).await?
        {
            token::keep_valid(pass, &workload, &token, self.token_lifetime).await?;
        }
        Ok(())
    }

    async fn join_data(&self, config: &mut KubeadmConfig, parents: &Parents, pass: &Pass) -> Result<Sensitive, Halt> {
        let Parents { machine, cluster } = parents;
        let api = kubeadm_api(machine)?;
        let ca = certificates::pair(pass, cluster.name(), Purpose::Cluster).await??;
        let certificates = if contract::is_control_plane(machine) {
            Some(certificates::look_up(pass, cluster.name(), &config.spec.cluster_configuration).await??)
        } else if config.spec.join_configuration.control_plane.is_some() {
            return Err(Obstacle::WorkerJoinsControlPlane.into());
        } else {
            None
        };
        let host = joining_host(pass, cluster, &config.spec, &ca.public).await?;

        if config.spec.join_configuration.discovery.file.is_none() {
            let workload = self.workloads.connect(pass, cluster).await??;
            let token = join_token(&mut config.spec, cluster, &ca.public)?;
            // The token is on record before it is used, so that no crash can leave one that nobody renews.
            pass.save(config).await?;
            token::keep_valid(pass, &workload, &token, self.token_lifetime).await?;
        }
        Ok(write(Ingredients { spec: &config.spec, host, api }.join(certificates.as_deref()))?)
    }
}

/// A joining host's files and users, with the kubeconfig if its discovery is by file.
async fn joining_host(pass: &Pass, cluster: &Cluster, spec: &KubeadmConfigSpec, ca: &str) -> Result<Host, Halt> {
    let mut host = sources::resolve(pass, cluster, spec).await?;
    if let Some(file) = &spec.join_configuration.discovery.file {
        host.files.extend(discovery::kubeconfig(file, cluster.spec.control_plane_endpoint.address(), ca)?);
    }
    Ok(host)
}

/// Completes a discovery by token, and gives that token.
fn join_token(spec: &mut KubeadmConfigSpec, cluster: &Cluster, ca: &str) -> Result<Token, Obstacle> {
    let endpoint = cluster.spec.control_plane_endpoint.address();
    discovery::complete(&mut spec.join_configuration.discovery.bootstrap_token, endpoint, ca, &mut rand::rng())?;
    token::of(spec).ok_or(Obstacle::MalformedToken)
}

async fn init_data(config: &mut KubeadmConfig, parents: &Parents, pass: &Pass) -> Result<Sensitive, Halt> {
    let Parents { machine, cluster } = parents;
    let api = kubeadm_api(machine)?;
    let claim = init::claim(pass, cluster, machine, &config.spec).await??;
    let settings = &config.spec.cluster_configuration;
    let certificates = match cluster.spec.control_plane_ref {
        Some(_) => certificates::look_up(pass, cluster.name(), settings).await??,
        None => certificates::ensure(pass, cluster, settings, cluster.as_owner()).await??,
    };
    let host = sources::resolve(pass, cluster, &config.spec).await?;

    let endpoint = &mut config.spec.cluster_configuration.control_plane_endpoint;
    *endpoint = endpoint.take().or_else(|| cluster.spec.control_plane_endpoint.address());
    let version = machine.spec.version.as_deref().unwrap_or_default();
    let data = write(Ingredients { spec: &config.spec, host, api }.init(cluster, version, &certificates))?;

    // Last, so that a config which cannot be rendered never keeps the lock from one that can.
    claim.confirm(pass, cluster).await?;
    pass.save(config).await?;
    Ok(data)
}

fn write(recipe: Recipe<'_>) -> Result<Sensitive, Obstacle> {
    match recipe.spec.format.unwrap_or_default() {
        Format::CloudConfig => Ok(cloud_config::write(recipe)),
        Format::Ignition => Ok(ignition::write(&recipe)?),
    }
}

/// Clears the way if `other` is what an earlier config of this name left behind. Its going wakes the pass.
async fn displace(pass: &Pass, other: &Secret) -> Halt {
    let is_left_behind = other.owner::<KubeadmConfig>().is_some_and(|owner| owner.name == other.name());
    if is_left_behind && let Err(error) = pass.delete(other).await {
        return error.into();
    }
    Obstacle::NameTaken(other.name().to_owned()).into()
}

fn kubeadm_api(machine: &Machine) -> Result<KubeadmApi, Obstacle> {
    Ok(KubeadmApi::for_version(machine.spec.version.as_deref().ok_or(Obstacle::NoVersion)?)?)
}

fn report_data(config: &mut KubeadmConfig, secret: String) {
    let status = &mut config.status;
    status.data_secret_name = Some(secret);
    status.initialization.data_secret_created = Some(true);
    status.conditions.extend([
        Condition::yes(DATA_SECRET_AVAILABLE, "Available"),
        Condition::yes(types::CERTIFICATES_AVAILABLE, "Available"),
        Condition::flag(types::READY, true),
    ]);
}

fn report_obstacle(config: &mut KubeadmConfig, obstacle: &Obstacle) {
    let conditions = &mut config.status.conditions;
    let because = |type_| Condition::no(type_, "NotAvailable").because(obstacle.to_string());
    conditions.set(because(DATA_SECRET_AVAILABLE));
    match obstacle {
        Obstacle::Certificates(_) => conditions.set(because(types::CERTIFICATES_AVAILABLE)),
        _ => conditions.remove(types::CERTIFICATES_AVAILABLE),
    }
    conditions.set(Summary::default().requiring(conditions, &[DATA_SECRET_AVAILABLE]).affirm(types::READY, "Ready"));
}

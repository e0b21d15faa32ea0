//! Taking a planned step.

use super::super::certificates::{self, Purpose};
use super::super::init;
use super::desired::{self, Command};
use super::inspect::{EtcdAccess, Inside};
use super::observe::{self, Instance, Observed};
use super::plan::{Cause, EtcdRole, Life, Step};
use super::record::{self, Remediation};
use super::{addons, adoption, in_place, kubeadm_config};
use crate::api::bootstrap::KubeadmConfig;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::{Cluster, Machine};
use crate::api::init_record::InitRecord;
use crate::api::keys::annotation::{CERTIFICATES_EXPIRY, KCP_CLEANUP_HOOK};
use crate::api::naming;
use crate::contract::{self, MachineParts};
use crate::extension::Extensions;
use crate::extension::in_place::{Stage, begin};
use crate::object::{Dynamic, Object};
use crate::pki;
use crate::runtime::{Error, Pass, Result};
use crate::workload::etcd::{Etcd, MemberId};
use crate::workload::{Workloads, tunnel};

const DEFAULT_API_PORT: u16 = 6443;
/// With less than this left, the infrastructure may have renewed a certificate.
const RENEWED_BELOW: jiff::SignedDuration = jiff::SignedDuration::from_hours(330 * 24);

pub(crate) async fn apply(
    pass: &Pass,
    extensions: &Extensions,
    workloads: &Workloads,
    plane: &mut KubeadmControlPlane,
    cluster: &Cluster,
    seen: &Observed,
    step: &Step,
) -> Result<()> {
    let scene = Scene { pass, plane, cluster, seen };
    match step {
        Step::Wait(_) => Ok(()),
        Step::Settled => scene.maintain_workload().await,
        Step::RecordRemediation(record) => {
            match record {
                Some(record) => plane.set_annotation(record::IN_PROGRESS, record.to_annotation()),
                None => plane.remove_annotation(record::IN_PROGRESS),
            }
            Ok(())
        }
        Step::UpdateOrDelete { machine } => scene.update_or_delete(scene.instance(machine)?, extensions).await,
        // The change that the cache has missed wakes another pass.
        _ if !scene.is_current().await? => Ok(()),
        Step::Initialize { domain } => scene.create(Command::Init, domain, None).await,
        Step::Abandon { machine, why } => {
            init::abandon(pass, workloads, cluster, scene.machine(machine)?, why).await.map(drop)
        }
        Step::Join { domain, replaces } => {
            scene.prepare_workload().await?;
            scene.create(Command::Join, domain, replaces.as_ref()).await
        }
        Step::Delete { machine, cause } => scene.delete(scene.machine(machine)?, *cause).await,
        Step::RemoveMember(member) => scene.remove_member(*member).await,
        Step::Release { machine, member, next_leader } => {
            if let Some(next) = next_leader {
                scene.move_leader(*next).await;
            }
            if let Some(member) = member {
                scene.remove_member(*member).await?;
            }
            lift_hook(pass, scene.machine(machine)?).await
        }
    }
}

/// Lets the Machine's host go.
pub(crate) async fn lift_hook(pass: &Pass, machine: &Machine) -> Result<()> {
    match pass.get::<Machine>(machine.name()).await?.filter(|latest| latest.uid() == machine.uid()) {
        Some(mut latest) => pass.edit(&mut latest, |latest| latest.remove_annotation(KCP_CLEANUP_HOOK)).await,
        None => Ok(()),
    }
}

#[derive(Clone, Copy)]
struct Scene<'a> {
    pass: &'a Pass,
    plane: &'a KubeadmControlPlane,
    cluster: &'a Cluster,
    seen: &'a Observed,
}

impl Scene<'_> {
    /// Whether the API server agrees with the cache on all that makes a step safe. etcd was asked in this pass.
    async fn is_current(&self) -> Result<bool> {
        let (live, name) = (self.pass.live(), self.cluster.name());
        let (may_act, doomed, cluster, machines) = tokio::try_join!(
            contract::may_grow(self.pass, self.plane, name),
            contract::namespace_is_deleting(&live),
            async { live.ignoring_status().get::<Cluster>(name).await },
            adoption::candidates(&live, self.plane, name),
        )?;
        let record = cluster.and_then(|cluster| InitRecord::of(&cluster.metadata).ok());
        let essence = |it: &Machine| {
            (it.uid().to_owned(), observe::departure(it), observe::failed_check(it).is_some(), Stage::of(it))
        };
        let cached = self.seen.instances.iter().map(|instance| essence(&instance.machine));
        Ok(may_act && !doomed && record.as_ref() == Some(&self.seen.record) && machines.iter().map(essence).eq(cached))
    }

    fn instance(&self, name: &str) -> Result<&Instance> {
        let found = self.seen.instances.iter().find(|instance| instance.machine.name() == name);
        found.ok_or_else(|| Error::other(format!("Machine {name} was not observed")))
    }

    fn machine(&self, name: &str) -> Result<&Machine> {
        self.instance(name).map(|instance| &instance.machine)
    }

    async fn create(&self, command: Command, domain: &Option<String>, replaces: Option<&Remediation>) -> Result<()> {
        let Self { pass, plane, cluster, seen } = *self;
        let Some(template) = &seen.template else { return Ok(()) };
        let config = KubeadmConfig { spec: desired::config(plane, command), ..KubeadmConfig::default() };
        let parts = MachineParts {
            infrastructure: contract::instantiate(template)?,
            bootstrap: Some(Dynamic::erase(&config)?),
        };

        let (owner, random) = (naming::Owner::ControlPlane(plane.name()), naming::random_suffix());
        let name = naming::machine_name(&plane.spec.machine_naming, owner, cluster.name(), &random);
        let mut machine = Machine { spec: desired::machine(plane, cluster.name()), ..Machine::default() };
        machine.metadata.name = Some(name.map_err(Error::other)?);
        machine.spec.failure_domain.clone_from(domain);
        machine.set_annotation(KCP_CLEANUP_HOOK, "");
        if let Some(record) = replaces {
            machine.set_annotation(record::REPLACES, record.to_annotation());
        }

        let metadata = desired::metadata(plane, cluster.name());
        let machine = contract::create_machine(pass, plane, machine, &metadata, parts).await?;
        pass.note("SuccessfulCreate", format!("Created Machine {}", machine.name()));
        Ok(())
    }

    async fn delete(&self, machine: &Machine, cause: Cause) -> Result<()> {
        // After a revert no Machine is created, and the cluster would be left describing the spec that was given up.
        if cause == Cause::Outdated && matches!(self.seen.state.life, Life::Up(_)) {
            self.prepare_workload().await?;
        }
        self.pass.delete(machine).await?;
        self.pass.note("SuccessfulDelete", format!("Deleted Machine {} because {cause}", machine.name()));
        Ok(())
    }

    async fn update_or_delete(&self, instance: &Instance, extensions: &Extensions) -> Result<()> {
        let (Self { pass, plane, seen, .. }, machine) = (*self, &instance.machine);
        let agreed = in_place::negotiate(pass, extensions, plane, instance, seen.template.as_ref()).await?;
        // Only now, as the extension may have taken its time.
        if !self.is_current().await? {
            return Ok(());
        }
        if let Some(parts) = agreed {
            self.prepare_workload().await?;
            let upgrade = |machine: &mut Machine| machine.spec.version = Some(plane.spec.version.clone());
            let Err(refusal) = begin(pass, machine, parts, upgrade).await? else { return Ok(()) };
            pass.warn("FailedStartInPlaceUpdate", format!("Machine {} will be replaced: {refusal}", machine.name()));
        }
        self.delete(machine, Cause::Outdated).await
    }

    /// Not only in a rollout: the last outdated Machine may have gone another way, and left its version behind.
    async fn prepare_workload(&self) -> Result<()> {
        let rolling = self.seen.state.machines.iter().any(|machine| machine.outdated);
        let Some(inside) = self.seen.inspection.inside() else { return Ok(()) };
        let client = inside.workload.client();
        let prepare = async {
            if rolling {
                kubeadm_config::grant_roles(&client).await?;
            }
            kubeadm_config::update(self.plane, &client).await
        };
        self.pass.outside("update the cluster's kubeadm configuration", prepare).await?
    }

    /// etcd, and the Node of a healthy voting member that `fits`.
    fn etcd(&self, fits: impl Fn(MemberId, EtcdRole) -> bool) -> Result<(&Etcd, &str)> {
        let state = &self.seen.state;
        let mut members = state.members().iter().filter(|it| it.healthy && it.votes() && fits(it.id, it.role));
        let node = members.find_map(|member| self.machine(member.machine.as_ref()?).ok()?.node_name());
        match (self.seen.inspection.inside().map(|inside| &inside.etcd), node) {
            (Some(EtcdAccess::Asked(etcd, _)), Some(node)) => Ok((etcd, node)),
            _ => Err(Error::other("no healthy etcd member is left to ask")),
        }
    }

    /// This only spares clients the pause of an election, so its failure holds nothing up.
    async fn move_leader(&self, to: MemberId) {
        let moved = async {
            let (etcd, leader) = self.etcd(|_, role| role == EtcdRole::Leader)?;
            self.pass.outside("move etcd's leadership", etcd.move_leader(leader, to)).await?.map_err(Error::other)
        };
        match moved.await {
            Ok(()) => self.pass.note("EtcdLeaderMoved", format!("Moved etcd's leadership to member {to}")),
            Err(error) => self.pass.warn("FailedMoveEtcdLeader", format!("etcd will elect a new leader: {error}")),
        }
    }

    async fn remove_member(&self, member: MemberId) -> Result<()> {
        let (etcd, node) = self.etcd(|other, _| other != member)?;
        let removed = self.pass.outside("remove an etcd member", etcd.remove_member(node, member)).await?;
        removed.map_err(|error| Error::other(format!("cannot remove etcd member {member}: {error}")))?;
        self.pass.note("EtcdMemberRemoved", format!("Removed etcd member {member}"));
        // No object has changed, so nothing else would.
        self.pass.wake_after(std::time::Duration::ZERO);
        Ok(())
    }

    async fn maintain_workload(&self) -> Result<()> {
        let Some(inside) = self.seen.inspection.inside() else { return Ok(()) };
        let recorded = self.record_expiry(inside).await;
        self.pass.outside("update the add-ons", addons::update(self.plane, &inside.workload.client())).await??;
        recorded
    }

    /// Notes on each KubeadmConfig when its API server's certificate expires.
    async fn record_expiry(&self, inside: &Inside) -> Result<()> {
        let Self { pass, cluster, seen, .. } = *self;
        for (instance, _) in seen.instances.iter().zip(&seen.state.machines).filter(|(_, it)| it.pods_healthy) {
            let config = instance.config.as_ref().filter(|config| self.doubts_expiry(config));
            let Some((config, node)) = config.zip(instance.machine.node_name()) else { continue };
            let Ok(ca) = certificates::pair(pass, cluster.name(), Purpose::Cluster).await? else { break };

            let (client, tls) = (inside.workload.client(), pki::tls::client(&ca.public, None).map_err(Error::other)?);
            let read = tunnel::api_server_certificate(&client, node, api_port(config), tls);
            let expires = pass.outside("read an API server's certificate", read).await?.map_err(Error::other)?.expires;
            let Some(mut latest) = pass.ignoring_status().get::<KubeadmConfig>(config.name()).await? else { continue };
            pass.edit(&mut latest, |config| config.set_annotation(CERTIFICATES_EXPIRY, expires.to_string())).await?;
        }
        Ok(())
    }

    /// Certificates that the spec says nothing of may be renewed in place, which outdates the date on record.
    fn doubts_expiry(&self, config: &KubeadmConfig) -> bool {
        let Some(recorded) = config.annotation(CERTIFICATES_EXPIRY) else { return true };
        let spec = &self.plane.spec;
        spec.rollout.before.certificates_expiry_days.is_none()
            && spec.kubeadm_config_spec.cluster_configuration.certificate_validity_period_days.is_none()
            && recorded.parse::<jiff::Timestamp>().is_ok_and(|it| it.duration_since(self.pass.now()) < RENEWED_BELOW)
    }
}

fn api_port(KubeadmConfig { spec, .. }: &KubeadmConfig) -> u16 {
    let joined = spec.join_configuration.control_plane.as_ref().map(|plane| &plane.local_api_endpoint);
    let port = joined.unwrap_or(&spec.init_configuration.local_api_endpoint).bind_port;
    port.and_then(|port| port.try_into().ok()).unwrap_or(DEFAULT_API_PORT)
}

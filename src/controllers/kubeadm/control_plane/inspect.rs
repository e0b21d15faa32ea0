//! Looking into the workload cluster: its Nodes, its static pods and its etcd.

use k8s_openapi::api::core::v1::{Node, Pod};

use super::super::certificates::{self, Purpose};
use super::observe::Instance;
use super::plan::Host;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::Cluster;
use crate::object::Object;
use crate::runtime::{Error, Pass, Result};
use crate::workload::etcd::{self, Etcd, MemberId, Membership, Survey};
use crate::workload::{Unreachable, Workload, Workloads};

pub(crate) enum Inspection {
    NotInitialized,
    Unreachable(Unreachable),
    Done(Box<Inside>),
}

pub(crate) struct Inside {
    pub(crate) workload: Workload,
    pub(crate) nodes: Vec<Node>,
    pub(crate) pods: Vec<Pod>,
    pub(crate) etcd: EtcdAccess,
}

pub(crate) enum EtcdAccess {
    External,
    NoCredentials(String),
    Asked(Etcd, Survey),
}

pub(crate) async fn inspect(
    pass: &Pass,
    workloads: &Workloads,
    plane: &KubeadmControlPlane,
    cluster: &Cluster,
    instances: &[Instance],
) -> Result<Inspection> {
    let workload = match workloads.connect(pass, cluster).await? {
        Ok(workload) => workload,
        Err(why) => return Ok(Inspection::Unreachable(why)),
    };
    let etcd = if plane.spec.has_external_etcd() {
        EtcdAccess::External
    } else {
        ask_etcd(pass, &workload, cluster, instances).await?
    };
    let (nodes, pods) = (read_nodes(&workload, instances).await?, workload.system_pods().await?);
    Ok(Inspection::Done(Box::new(Inside { workload, nodes, pods, etcd })))
}

/// Each pass asks etcd, so a worker's status must not bring one.
async fn read_nodes(workload: &Workload, instances: &[Instance]) -> Result<Vec<Node>> {
    let mut nodes = workload.ignoring_status().nodes().await?;
    for node in &mut nodes {
        if instances.iter().any(|instance| instance.machine.node_name() == Some(node.name()))
            && let Some(followed) = workload.node(node.name()).await?
        {
            *node = followed;
        }
    }
    Ok(nodes)
}

async fn ask_etcd(pass: &Pass, workload: &Workload, cluster: &Cluster, instances: &[Instance]) -> Result<EtcdAccess> {
    let etcd = match certificates::authority(pass, cluster.name(), Purpose::Etcd).await? {
        Ok(ca) => Etcd::new(workload.client(), &ca).map_err(Error::other)?,
        Err(unavailable) => return Ok(EtcdAccess::NoCredentials(unavailable.to_string())),
    };
    // A member is reached through its pod, so one that appears during the survey must bring another.
    workload.system_pods().await?;
    // A call to a host that is gone would only run into its deadline.
    let present = instances.iter().filter(|instance| !matches!(instance.host(), Host::Lost { .. }));
    let nodes: Vec<_> = present.filter_map(|instance| instance.machine.node_name()).collect();
    let survey = pass.outside("ask etcd", etcd.survey(&nodes)).await?;
    Ok(EtcdAccess::Asked(etcd, survey))
}

impl Inspection {
    pub(crate) fn inside(&self) -> Option<&Inside> {
        match self {
            Self::Done(inside) => Some(inside),
            Self::NotInitialized | Self::Unreachable(_) => None,
        }
    }
}

impl Inside {
    pub(crate) fn node(&self, name: &str) -> Option<&Node> {
        self.nodes.iter().find(|node| node.name() == name)
    }

    pub(crate) fn pod(&self, name: &str) -> Option<&Pod> {
        self.pods.iter().find(|pod| pod.name() == name)
    }
}

impl EtcdAccess {
    pub(crate) fn membership(&self) -> Option<&Membership> {
        self.survey()?.membership.as_ref()
    }

    /// What the member on the instance's Node said when it was asked.
    pub(crate) fn answer(&self, instance: &Instance) -> Option<&Result<MemberId, etcd::Error>> {
        self.survey()?.answers.get(instance.machine.node_name()?)
    }

    pub(crate) fn member_of(&self, instance: &Instance) -> Option<&etcd::Member> {
        let members = &self.membership()?.members;
        let answered = self.answer(instance).and_then(|answer| answer.as_ref().ok());
        let is_its_own = |member: &&etcd::Member| {
            Some(&member.id) == answered
                || Some(member.name.as_str()) == instance.machine.node_name()
                || instance.machine.status.addresses.iter().any(|own| member.name == own.address)
        };
        // An address may have been another Machine's, so it counts only for a member that has no name to go by.
        let is_at_its_address = |member: &&etcd::Member| {
            member.name.is_empty() && instance.machine.status.addresses.iter().any(|own| member.is_at(&own.address))
        };
        members.iter().find(is_its_own).or_else(|| members.iter().find(is_at_its_address))
    }

    pub(crate) fn alarms_of(&self, member: MemberId) -> Vec<&str> {
        let alarms = self.membership().into_iter().flat_map(|membership| &membership.alarms);
        alarms.filter(|alarm| alarm.member == member).map(|alarm| alarm.kind.as_str()).collect()
    }

    fn survey(&self) -> Option<&Survey> {
        match self {
            Self::Asked(_, survey) => Some(survey),
            Self::External | Self::NoCredentials(_) => None,
        }
    }
}

//! For each kind, what its old conditions and counts follow.

use std::cmp::Ordering;

use serde_json::Value;

use super::state::Level::{self, Error, Info, Warning};
use super::state::OldState;
use crate::api::addons::RESOURCES_APPLIED;
use crate::api::condition::{Conditions, Status, deletion_step, reason, types};
use crate::api::deprecated_status::OldCondition;

/// Each step of a Machine's deletion: its old condition, the old reason while it lasts, and the current `Deleting` reason.
const DELETION_STEPS: [(&str, &str, &str); 4] = [
    ("PreDrainDeleteHookSucceeded", "WaitingExternalHook", deletion_step::AWAITING_PRE_DRAIN_HOOK),
    ("DrainingSucceeded", "Draining", deletion_step::DRAINING),
    ("VolumeDetachSucceeded", "WaitingForVolumeDetach", deletion_step::AWAITING_VOLUMES),
    ("PreTerminateDeleteHookSucceeded", "WaitingExternalHook", deletion_step::AWAITING_PRE_TERMINATE_HOOK),
];

/// The `Deleting` reason of a Machine that has begun none of those steps.
const BEFORE_DELETION_STEPS: &str = "WaitingForWorkersDeletion";

/// What a kubeadm control plane reports on its Machines.
const COMPONENTS: [&str; 5] = [
    "APIServerPodHealthy",
    "ControllerManagerPodHealthy",
    "SchedulerPodHealthy",
    "EtcdPodHealthy",
    "EtcdMemberHealthy",
];

const PROVISIONING_STEPS: [&str; 5] =
    [types::CONTAINER_PROVISIONED, "VMProvisioned", "NodeProvisioned", "EtcdProvisioned", "APIServerProvisioned"];

/// All that the old status depends on.
pub(super) struct Seen<'a> {
    pub(super) object: &'a Value,
    pub(super) status: &'a Value,
    pub(super) conditions: Conditions,
    pub(super) previous: &'a [OldCondition],
}

/// Every old condition that capdock keeps on the kind, with `None` for one that is absent now.
#[derive(Default)]
pub(super) struct Derived {
    pub(super) conditions: Vec<(&'static str, Option<OldState>)>,
    pub(super) counts: Vec<(&'static str, i64)>,
}

/// `None` for a kind that has no old status, or is not capdock's.
pub(super) fn of(seen: &Seen) -> Option<Derived> {
    let (group, _version) = seen.object["apiVersion"].as_str()?.split_once('/')?;
    let rule = match (group.strip_suffix("cluster.x-k8s.io")?, seen.object["kind"].as_str()?) {
        ("", "Cluster") => cluster,
        ("", "ClusterClass") => class,
        ("", "Machine") => machine,
        ("", "MachineSet") => machine_set,
        ("", "MachineDeployment") => machine_deployment,
        ("", "MachinePool") => machine_pool,
        ("", "MachineHealthCheck") => health_check,
        ("addons.", "ClusterResourceSet") => resource_set,
        ("controlplane.", "KubeadmControlPlane") => control_plane,
        ("bootstrap.", "KubeadmConfig") => kubeadm_config,
        ("infrastructure.", "DockerCluster" | "DevCluster") => infrastructure_cluster,
        ("infrastructure.", "DockerMachine" | "DevMachine") => infrastructure_machine,
        ("runtime.", "ExtensionConfig") => extension_config,
        ("infrastructure.", "DockerMachinePool") => infrastructure_pool,
        _ => return None,
    };
    Some(rule(seen))
}

/// Ready as soon as `kubeadm init` is through: neither workers nor a pod network count.
fn cluster(seen: &Seen) -> Derived {
    let has_control_plane = !seen.object["spec"]["controlPlaneRef"].is_null();
    let control_plane = if seen.is_deleting() {
        OldState::new(Info, types::DELETING, "")
    } else {
        seen.flag("controlPlaneInitialized", "WaitingForControlPlane", "ControlPlaneAvailable")
    };
    let has_failed = seen.conditions.reason(types::TOPOLOGY_RECONCILED) == Some(reason::RECONCILE_FAILED);
    let awaited = if has_control_plane { "WaitingForControlPlaneProviderInitialized" } else { "MissingNodeRef" };
    Derived::default()
        .with(types::INFRASTRUCTURE_READY, seen.infrastructure())
        .with("ControlPlaneReady", has_control_plane.then_some(control_plane))
        .with(types::CONTROL_PLANE_INITIALIZED, seen.waiting(types::CONTROL_PLANE_INITIALIZED, awaited))
        .following(seen, &[types::TOPOLOGY_RECONCILED], if has_failed { Error } else { Info })
        .ready_if(&["ControlPlaneReady", types::INFRASTRUCTURE_READY])
}

fn class(seen: &Seen) -> Derived {
    Derived::default().with("VariablesReconciled", seen.like(types::VARIABLES_READY, Error)).following(
        seen,
        &["RefVersionsUpToDate"],
        Warning,
    )
}

/// Ready without regard to its Node's health.
fn machine(seen: &Seen) -> Derived {
    let bootstrap = match seen.object["spec"]["bootstrap"]["dataSecretName"] {
        Value::Null => seen.waiting("BootstrapConfigReady", "WaitingForDataSecret"),
        _ => Some(OldState::TRUE),
    };
    let mut derived = Derived::default()
        .with("BootstrapReady", bootstrap)
        .with(types::INFRASTRUCTURE_READY, seen.infrastructure())
        .with(types::NODE_HEALTHY, node_health(seen))
        .following(seen, &[types::HEALTH_CHECK_SUCCEEDED, types::OWNER_REMEDIATED], Warning)
        .following(seen, &COMPONENTS, Warning);
    derived.conditions.extend(deletion_steps(seen));
    derived.ready_if(&[
        types::INFRASTRUCTURE_READY,
        "BootstrapReady",
        types::HEALTH_CHECK_SUCCEEDED,
        types::OWNER_REMEDIATED,
        "DrainingSucceeded",
    ])
}

fn node_health(seen: &Seen) -> Option<OldState> {
    let health = seen.conditions.get(types::NODE_HEALTHY)?;
    let (level, reason) = match health.status {
        _ if seen.is_deleting() => (Info, types::DELETING),
        Status::True => return Some(OldState::TRUE),
        _ if seen.object["spec"]["providerID"].is_null() => (Info, "WaitingForNodeRef"),
        _ if seen.status["nodeRef"].is_null() => (Warning, "NodeProvisioning"),
        _ if health.reason == "NodeDeleted" => (Error, "NodeNotFound"),
        Status::False => (Warning, "NodeConditionsFailed"),
        Status::Unknown => (Level::Unknown, "NodeConditionsFailed"),
    };
    Some(OldState::new(level, reason, &health.message))
}

/// Absent until deletion reaches the step, False during it, and True afterwards.
fn deletion_steps(seen: &Seen) -> impl Iterator<Item = (&'static str, Option<OldState>)> {
    let deleting = seen.conditions.get(types::DELETING).filter(|deleting| {
        deleting.status == Status::True && ![BEFORE_DELETION_STEPS, types::PAUSED].contains(&deleting.reason.as_str())
    });
    DELETION_STEPS.into_iter().enumerate().map(move |(step, (type_, reason, _))| {
        let Some(deleting) = deleting else { return (type_, seen.previous(type_)) };
        let current = DELETION_STEPS.iter().position(|(.., current)| *current == deleting.reason);
        let state = match step.cmp(&current.unwrap_or(DELETION_STEPS.len())) {
            Ordering::Less => Some(OldState::TRUE),
            Ordering::Equal => Some(OldState::new(Info, reason, &deleting.message)),
            Ordering::Greater => None,
        };
        (type_, state)
    })
}

fn machine_set(seen: &Seen) -> Derived {
    replicated(seen).ready_if(&["MachinesCreated", "Resized", "MachinesReady"]).counting([
        ("fullyLabeledReplicas", seen.count("replicas")),
        ("readyReplicas", seen.count("readyReplicas")),
        ("availableReplicas", seen.count("availableReplicas")),
    ])
}

fn control_plane(seen: &Seen) -> Derived {
    let up_to_date = match seen.conditions.get(types::ROLLING_OUT).filter(|rolling| rolling.status == Status::True) {
        Some(rolling) => Some(OldState::new(Warning, "RollingUpdateInProgress", &rolling.message)),
        None => seen.previous("MachinesSpecUpToDate").map(|_| OldState::TRUE),
    };
    replicated(seen)
        .with("MachinesSpecUpToDate", up_to_date)
        .with(types::AVAILABLE, Some(seen.flag("controlPlaneInitialized", "WaitingForKubeadmInit", "Initialized")))
        .following(seen, &["CertificatesAvailable", "EtcdClusterHealthy", "ControlPlaneComponentsHealthy"], Warning)
        .ready_if(&[
            "MachinesCreated",
            "MachinesSpecUpToDate",
            "Resized",
            "MachinesReady",
            types::AVAILABLE,
            "CertificatesAvailable",
        ])
        .counting([
            ("updatedReplicas", seen.count("upToDateReplicas")),
            ("readyReplicas", seen.count("readyReplicas")),
            ("unavailableReplicas", seen.count("replicas") - seen.count("readyReplicas")),
        ])
}

/// What a MachineSet and a control plane share.
fn replicated(seen: &Seen) -> Derived {
    let replicas = seen.count("replicas");
    let scaling = |type_| Some(OldState::new(Warning, type_, seen.message(type_)));
    let resized = match replicas.cmp(&seen.desired()) {
        Ordering::Less => scaling(types::SCALING_UP),
        Ordering::Greater => scaling(types::SCALING_DOWN),
        Ordering::Equal if seen.count("readyReplicas") == replicas => Some(OldState::TRUE),
        // A resize lasts until every Machine is ready, but one that fails later does not begin another.
        Ordering::Equal => seen.previous("Resized").or_else(|| scaling(types::SCALING_UP)),
    };
    let created = match seen.message(types::SCALING_UP) {
        _ if replicas >= seen.desired() => Some(OldState::TRUE),
        held if held.contains("preflight check failed)") => Some(OldState::new(Error, "PreflightCheckFailed", held)),
        _ => seen.previous("MachinesCreated").filter(|state| *state == OldState::TRUE),
    };
    Derived::default().with("MachinesCreated", created).with("Resized", resized).following(
        seen,
        &["MachinesReady"],
        Info,
    )
}

fn machine_deployment(seen: &Seen) -> Derived {
    let available = seen.conditions.get(types::AVAILABLE).map(|available| match available.status {
        Status::True => OldState::TRUE,
        _ => OldState::new(Warning, "WaitingForAvailableMachines", &available.message),
    });
    let newest_set = match seen.count("upToDateReplicas").cmp(&seen.desired()) {
        Ordering::Less => Some(OldState::new(Warning, types::SCALING_UP, "")),
        Ordering::Greater => Some(OldState::new(Warning, types::SCALING_DOWN, "")),
        Ordering::Equal => seen.like("MachinesReady", Info),
    };
    let wanted = seen.desired().max(seen.count("replicas"));
    Derived::default()
        .with(types::AVAILABLE, available)
        .with("MachineSetReady", newest_set)
        .ready_if(&[types::AVAILABLE])
        .counting([
            ("updatedReplicas", seen.count("upToDateReplicas")),
            ("readyReplicas", seen.count("readyReplicas")),
            ("availableReplicas", seen.count("availableReplicas")),
            ("unavailableReplicas", wanted - seen.count("availableReplicas")),
        ])
}

/// A replica counts only once its Node is known.
fn machine_pool(seen: &Seen) -> Derived {
    let nodes = seen.status["nodeRefs"].as_array().map_or(0, Vec::len).try_into().unwrap_or(i64::MAX);
    let [ready, available] = ["readyReplicas", "availableReplicas"].map(|field| seen.count(field).min(nodes));
    let reached = |flag, reason, explanation| match seen.flag(flag, reason, explanation) {
        state if state == OldState::TRUE => OldState::new(Level::True, types::READY, ""),
        state => state,
    };
    let bootstrap = reached("bootstrapDataSecretCreated", "WaitingForDataSecret", "BootstrapConfigReady");
    let infrastructure = reached("infrastructureProvisioned", "WaitingForInfrastructure", types::INFRASTRUCTURE_READY);
    let replicas = if ready >= seen.desired().max(seen.count("replicas")) {
        OldState::TRUE
    } else {
        OldState::new(Info, "WaitingForReplicasReady", "")
    };
    Derived::default()
        .with("BootstrapReady", Some(bootstrap))
        .with(types::INFRASTRUCTURE_READY, Some(infrastructure))
        .with("ReplicasReady", Some(replicas))
        .ready_if(&["BootstrapReady", types::INFRASTRUCTURE_READY, "ReplicasReady"])
        .counting([
            ("readyReplicas", ready),
            ("availableReplicas", available),
            ("unavailableReplicas", seen.count("replicas") - available),
        ])
}

fn health_check(seen: &Seen) -> Derived {
    Derived::default().following(seen, &["RemediationAllowed"], Warning)
}

fn extension_config(seen: &Seen) -> Derived {
    Derived::default().following(seen, &[types::DISCOVERED], Error)
}

fn resource_set(seen: &Seen) -> Derived {
    Derived::default().following(seen, &[RESOURCES_APPLIED], Warning)
}

fn kubeadm_config(seen: &Seen) -> Derived {
    Derived::default()
        .following(seen, &["DataSecretAvailable"], Info)
        .following(seen, &["CertificatesAvailable"], Warning)
        .ready_if(&["DataSecretAvailable", "CertificatesAvailable"])
}

fn infrastructure_cluster(seen: &Seen) -> Derived {
    Derived::default().following(seen, &["LoadBalancerAvailable"], Info).ready_if(&["LoadBalancerAvailable"])
}

fn infrastructure_machine(seen: &Seen) -> Derived {
    Derived::default()
        .following(seen, &PROVISIONING_STEPS, Info)
        .with("BootstrapExecSucceeded", seen.like(types::BOOTSTRAP_COMPLETED, Info))
        .following(seen, &[types::READY], Info)
}

fn infrastructure_pool(seen: &Seen) -> Derived {
    Derived::default().following(seen, &["ReplicasReady", types::READY], Info)
}

impl Seen<'_> {
    fn is_deleting(&self) -> bool {
        !self.object["metadata"]["deletionTimestamp"].is_null()
    }

    fn desired(&self) -> i64 {
        self.object["spec"]["replicas"].as_i64().unwrap_or(1)
    }

    fn count(&self, field: &str) -> i64 {
        self.status[field].as_i64().unwrap_or(0)
    }

    fn message(&self, type_: &str) -> &str {
        self.conditions.get(type_).map_or("", |condition| &condition.message)
    }

    fn previous(&self, type_: &str) -> Option<OldState> {
        self.previous.iter().find(|condition| condition.type_ == type_).map(OldState::of)
    }

    fn like(&self, type_: &str, severity: Level) -> Option<OldState> {
        self.conditions.get(type_).map(|condition| OldState::like(condition, severity))
    }

    /// True with a current condition, and until then False for the one `reason` that old clients know.
    fn waiting(&self, type_: &str, reason: &str) -> Option<OldState> {
        self.conditions.get(type_).map(|condition| match condition.status {
            Status::True => OldState::TRUE,
            _ => OldState::new(Info, reason, &condition.message),
        })
    }

    /// True with a flag of `status.initialization`. Until then, the condition `explanation` says why not.
    fn flag(&self, name: &str, reason: &str, explanation: &str) -> OldState {
        match self.status["initialization"][name] {
            Value::Bool(true) => OldState::TRUE,
            _ => OldState::new(Info, reason, self.message(explanation)),
        }
    }

    /// A copy of the provider's `Ready`, so unlike other old conditions it has a reason while True.
    fn infrastructure(&self) -> Option<OldState> {
        let current = self.conditions.get(types::INFRASTRUCTURE_READY)?;
        Some(match current.status {
            Status::True => OldState::new(Level::True, &current.reason, ""),
            _ if self.is_deleting() => OldState::new(Info, types::DELETING, &current.message),
            _ => OldState::new(Info, "WaitingForInfrastructure", &current.message),
        })
    }
}

impl Derived {
    fn with(mut self, type_: &'static str, state: Option<OldState>) -> Self {
        self.conditions.push((type_, state));
        self
    }

    /// Adds conditions that say what their current namesakes do.
    fn following(self, seen: &Seen, types: &[&'static str], severity: Level) -> Self {
        types.iter().fold(self, |derived, type_| derived.with(type_, seen.like(type_, severity)))
    }

    /// Adds `Ready`, as the summary of those of `inputs` that are present.
    fn ready_if(self, inputs: &[&str]) -> Self {
        let find = |input: &&str| self.conditions.iter().find(|(type_, _)| type_ == input)?.1.as_ref();
        let ready = OldState::summary(inputs.iter().filter_map(find));
        self.with(types::READY, ready)
    }

    fn counting(mut self, counts: impl IntoIterator<Item = (&'static str, i64)>) -> Self {
        self.counts.extend(counts);
        self
    }
}

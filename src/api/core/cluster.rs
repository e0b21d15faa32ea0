use super::{ApiEndpoint, ContractVersionedObjectReference, FailureDomain, StatusVersion, Topology};
use crate::api::condition::{Conditions, Status};
use crate::api::deprecated_status::{Deprecated, OldFailure};
use crate::api::keys::annotation;
use crate::api::schema::Column;

kind! {
    /// A Kubernetes cluster: its infrastructure, its control plane and its network ranges.
    struct Cluster as "clusters" in CORE { spec: ClusterSpec, status: ClusterStatus }
    short_names: &["cl"],
    required: &["spec"],
    columns: &[
        Column::text("ClusterClass", ".spec.topology.classRef.name"),
        Column::AVAILABLE,
        Column::count("CP Desired", ".status.controlPlane.desiredReplicas"),
        Column::count("CP Current", ".status.controlPlane.replicas").wide(),
        Column::count("CP Ready", ".status.controlPlane.readyReplicas").wide(),
        Column::count("CP Available", ".status.controlPlane.availableReplicas"),
        Column::count("CP Up-to-date", ".status.controlPlane.upToDateReplicas"),
        Column::count("W Desired", ".status.workers.desiredReplicas"),
        Column::count("W Current", ".status.workers.replicas").wide(),
        Column::count("W Ready", ".status.workers.readyReplicas").wide(),
        Column::count("W Available", ".status.workers.availableReplicas"),
        Column::count("W Up-to-date", ".status.workers.upToDateReplicas"),
        Column::PAUSED,
        Column::PHASE,
        Column::AGE,
        Column::text("Version", ".spec.topology.version"),
    ],
}

objects! {
    /// The cluster that is wanted.
    struct ClusterSpec where not_empty() {
        optional {
            /// Stops every controller from acting on this cluster and its objects.
            paused: Option<bool>,
            /// The address ranges and the DNS domain inside the cluster.
            cluster_network: ClusterNetwork,
            /// Where the API server answers. Usually the infrastructure provider fills this in.
            control_plane_endpoint: ApiEndpoint,
            /// The object that runs the control plane, such as a KubeadmControlPlane.
            control_plane_ref: Option<ContractVersionedObjectReference>,
            /// The object that provides the network and the load balancer, such as a DockerCluster.
            infrastructure_ref: Option<ContractVersionedObjectReference>,
            /// Derives the cluster's objects from a ClusterClass.
            topology: Option<Topology>,
            /// Further conditions of the Cluster that count towards Available.
            availability_gates: Vec<ConditionGate> where items(1, 32).keyed_by(&["conditionType"]),
        }
    }

    /// The network inside a cluster.
    struct ClusterNetwork where not_empty() {
        optional {
            /// The port that each API server binds. The default is 6443.
            api_server_port: Option<i32> where range(1, 65535),
            /// Where the addresses of Services come from.
            services: NetworkRanges,
            /// Where the addresses of pods come from.
            pods: NetworkRanges,
            /// The DNS domain of Services.
            service_domain: Option<String> where length(1, 253),
        }
    }

    /// Ranges of IP addresses.
    struct NetworkRanges {
        required {
            /// The ranges, such as 192.168.0.0/16.
            cidr_blocks: Vec<String> where items(1, 100).atomic().each_length(1, 43),
        }
    }

    /// A condition that counts towards a summary.
    struct ConditionGate {
        required {
            /// The condition's type.
            condition_type: String where condition_type(),
        }
        optional {
            /// Positive, the default, if True is good. Negative if False is good.
            polarity: Option<ConditionPolarity>,
        }
    }

    /// The cluster as last seen.
    struct ClusterStatus where not_empty() {
        optional {
            /// The cluster's state. Available sums it up.
            conditions: Conditions,
            /// How far the first provisioning has come. Nothing here ever turns false again.
            initialization: ClusterInitializationStatus,
            /// The control plane's machines, counted.
            control_plane: ClusterReplicaStatus,
            /// The worker machines, counted.
            workers: ClusterReplicaStatus,
            /// Where machines can run, as the infrastructure provider reports it.
            failure_domains: Vec<FailureDomain> where items(1, 100).keyed_by(&["name"]),
            /// Where the cluster is in its life.
            phase: Option<ClusterPhase>,
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// Fields of older API versions.
            deprecated: Deprecated<OldFailure>,
        }
    }

    /// The milestones of a new cluster.
    struct ClusterInitializationStatus where not_empty() {
        optional {
            /// The infrastructure is ready for machines.
            infrastructure_provisioned: Option<bool>,
            /// The API server has answered.
            control_plane_initialized: Option<bool>,
        }
    }

    /// Machines, counted.
    struct ClusterReplicaStatus {
        optional {
            /// How many are wanted.
            desired_replicas: Option<i32>,
            /// How many exist.
            replicas: Option<i32>,
            /// How many match their owner's template.
            up_to_date_replicas: Option<i32>,
            /// How many are Ready.
            ready_replicas: Option<i32>,
            /// How many are Available.
            available_replicas: Option<i32>,
            /// How many run each Kubernetes version.
            versions: Vec<StatusVersion> where items(1, 32).atomic(),
            /// The versions that an upgrade has yet to go through.
            upgrade_plan: Vec<UpgradeStep> where items(1, 32).atomic(),
        }
    }

    /// One step of an upgrade.
    struct UpgradeStep {
        required {
            /// The Kubernetes version.
            version: String where length(1, 256),
        }
    }
}

choices! {
    /// Which status of a condition is the good one.
    enum ConditionPolarity { Positive, Negative }

    /// Where a cluster is in its life.
    enum ClusterPhase { Pending, Provisioning, Provisioned, Deleting, Failed, Unknown }
}

impl ConditionGate {
    /// The status with which the condition lets the summary be true.
    pub(crate) fn good_status(&self) -> Status {
        Status::from(self.polarity.unwrap_or_default() == ConditionPolarity::Positive)
    }
}

impl Cluster {
    /// By its `spec.paused` or its annotation.
    pub(crate) fn is_paused(&self) -> bool {
        let annotations = self.metadata.annotations.as_ref();
        self.spec.paused == Some(true) || annotations.is_some_and(|all| all.contains_key(annotation::PAUSED))
    }
}

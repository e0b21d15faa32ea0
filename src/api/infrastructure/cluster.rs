use super::InitializationStatus;
use crate::api::common::{ApiEndpoint, FailureDomain, LocalObjectReference, Template, TemplateSpec};
use crate::api::condition::Conditions;
use crate::api::deprecated_status::{Deprecated, OldConditions};
use crate::api::schema::Column;

kind! {
    /// The load balancer of a cluster whose machines are Docker containers.
    struct DockerCluster as "dockerclusters" in INFRASTRUCTURE { spec: DockerClusterSpec, status: InfraClusterStatus }
    columns: &[Column::CLUSTER_LABEL, Column::AGE],
}

kind! {
    /// A template for DockerClusters.
    struct DockerClusterTemplate as "dockerclustertemplates" in INFRASTRUCTURE {
        spec: TemplateSpec<Template<DockerClusterSpec>>
    }
    columns: &[Column::AGE],
}

kind! {
    /// The load balancer of a cluster whose machines are Docker containers or are simulated in memory.
    struct DevCluster as "devclusters" in INFRASTRUCTURE { spec: DevClusterSpec, status: InfraClusterStatus }
    columns: &[Column::CLUSTER_LABEL, Column::AGE],
}

kind! {
    /// A template for DevClusters.
    struct DevClusterTemplate as "devclustertemplates" in INFRASTRUCTURE { spec: TemplateSpec<Template<DevClusterSpec>> }
    columns: &[Column::AGE],
}

objects! {
    /// The infrastructure that is wanted.
    struct DockerClusterSpec {
        optional {
            /// Where the API server answers. The controller fills in the load balancer's address.
            control_plane_endpoint: ApiEndpoint,
            /// Failure domains to offer. They are only names: all containers run on one engine.
            failure_domains: Vec<FailureDomain> where items(1, 100).keyed_by(&["name"]),
            /// The HAProxy container in front of the control plane.
            load_balancer: DockerLoadBalancer,
        }
    }

    /// An HAProxy container.
    struct DockerLoadBalancer {
        optional {
            /// Where the `haproxy` image comes from.
            image_repository: Option<String>,
            /// The image's tag.
            image_tag: Option<String>,
            /// A ConfigMap whose `value` is a Go template for the whole HAProxy configuration.
            custom_haproxy_config_template_ref as "customHAProxyConfigTemplateRef": Option<LocalObjectReference>,
        }
    }

    /// The infrastructure that is wanted.
    struct DevClusterSpec {
        required {
            /// What the machines are made of.
            backend: DevClusterBackendSpec,
        }
        optional {
            /// Where the API server answers. The controller fills in the load balancer's address.
            control_plane_endpoint: ApiEndpoint,
        }
    }

    /// A backend. The default is docker, and inMemory wins if both are set.
    struct DevClusterBackendSpec {
        optional {
            /// Machines are Docker containers.
            docker: Option<DockerClusterBackendSpec>,
            /// Machines are simulated, and run no pods.
            in_memory: Option<InMemoryClusterBackendSpec>,
        }
    }

    /// A cluster of Docker containers.
    struct DockerClusterBackendSpec {
        optional {
            /// Failure domains to offer. They are only names: all containers run on one engine.
            failure_domains: Vec<FailureDomain> where items(1, 100).keyed_by(&["name"]),
            /// The HAProxy container in front of the control plane.
            load_balancer: DockerLoadBalancer,
        }
    }

    /// A simulated cluster.
    struct InMemoryClusterBackendSpec {}

    /// The infrastructure as last seen.
    struct InfraClusterStatus {
        optional {
            /// The infrastructure's state. Ready sums it up.
            conditions: Conditions,
            /// Whether the infrastructure is ready for machines.
            initialization: InitializationStatus,
            /// Where machines can run.
            failure_domains: Vec<FailureDomain> where items(1, 100).keyed_by(&["name"]),
            /// The ID that labels the cluster's containers. It repeats the Cluster's record, which it may outlive.
            cluster_id as "clusterID": Option<String>,
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }
}

use super::{ClusterConfiguration, DiskSetup, File, IgnitionSpec, InitConfiguration, JoinConfiguration, Ntp, User};
use crate::api::common::{PartialTemplate, TemplateSpec};
use crate::api::condition::Conditions;
use crate::api::deprecated_status::{Deprecated, OldConfigStatus};
use crate::api::schema::Column;

kind! {
    /// Makes the bootstrap data with which a Machine runs `kubeadm init` or `kubeadm join`.
    struct KubeadmConfig as "kubeadmconfigs" in BOOTSTRAP { spec: KubeadmConfigSpec, status: KubeadmConfigStatus }
    omit_empty_spec: true,
    columns: &[
        Column::CLUSTER_LABEL,
        Column::PAUSED,
        Column::text("Data secret created", ".status.initialization.dataSecretCreated"),
        Column::AGE,
    ],
}

kind! {
    /// A template for KubeadmConfigs.
    struct KubeadmConfigTemplate as "kubeadmconfigtemplates" in BOOTSTRAP {
        spec: TemplateSpec<PartialTemplate<KubeadmConfigSpec>>
    }
    omit_empty_spec: true,
    columns: &[
        Column::OWNING_CLASS,
        Column::text("Cluster", r#".metadata.ownerReferences[?(@.kind=="Cluster")].name"#),
        Column::AGE,
    ],
}

objects! {
    /// How a host is prepared, and how kubeadm runs on it.
    struct KubeadmConfigSpec where not_empty() {
        optional {
            /// Settings of the whole cluster, for `kubeadm init`.
            cluster_configuration: ClusterConfiguration,
            /// Settings of the first control plane machine.
            init_configuration: InitConfiguration,
            /// Settings of every other machine.
            join_configuration: JoinConfiguration,
            /// Files to write before any command but bootCommands.
            files: Vec<File> where items(1, 200).atomic(),
            /// Partitions and file systems to make. A container has none.
            disk_setup: DiskSetup,
            /// Lines of fstab, each as a list of fields. A container ignores them.
            mounts: Vec<Vec<String>> where items(1, 100).atomic().each(|line| line.items(1, 100).each_length(1, 512)),
            /// Shell commands to run first of all.
            boot_commands: Vec<String> where items(1, 1000).atomic().each_length(1, 10240),
            /// Shell commands to run before kubeadm.
            pre_kubeadm_commands: Vec<String> where items(1, 1000).atomic().each_length(1, 10240),
            /// Shell commands to run after kubeadm.
            post_kubeadm_commands: Vec<String> where items(1, 1000).atomic().each_length(1, 10240),
            /// Users to add.
            users: Vec<User> where items(1, 100).atomic(),
            /// Time servers. A container uses its host's clock.
            ntp: Ntp,
            /// The format of the bootstrap data. The default is cloud-config.
            format: Option<Format>,
            /// The log level of kubeadm.
            verbosity: Option<i32>,
            /// Settings for the ignition format.
            ignition: IgnitionSpec,
        }
    }

    /// The bootstrap data as last seen.
    struct KubeadmConfigStatus where not_empty() {
        optional {
            /// The config's state. Ready sums it up.
            conditions: Conditions,
            /// Whether the bootstrap data exists.
            initialization: KubeadmConfigInitializationStatus,
            /// The Secret that holds the bootstrap data.
            data_secret_name: Option<String> where length(1, 253),
            /// The generation that this status describes.
            observed_generation: Option<i64> where at_least(1),
            /// Fields of older API versions.
            deprecated: Deprecated<OldConfigStatus>,
        }
    }

    /// The milestone of a new config.
    struct KubeadmConfigInitializationStatus where not_empty() {
        optional {
            /// The Secret has been made. This never turns false again.
            data_secret_created: Option<bool>,
        }
    }
}

choices! {
    /// The formats of bootstrap data.
    enum Format { CloudConfig as "cloud-config", Ignition as "ignition" }
}

impl KubeadmConfigSpec {
    /// The same spec with what is meant by default written out, so that two that mean the same are equal.
    pub(crate) fn with_implied_values(mut self) -> Self {
        self.format.get_or_insert_default();
        self.init_configuration.node_registration.image_pull_policy.get_or_insert_default();
        self.join_configuration.node_registration.image_pull_policy.get_or_insert_default();
        let kubeconfig = self.join_configuration.discovery.file.as_mut().and_then(|file| file.kube_config.as_mut());
        if let Some(exec) = kubeconfig.and_then(|kubeconfig| kubeconfig.user.exec.as_mut()) {
            exec.api_version.get_or_insert_with(|| "client.authentication.k8s.io/v1".to_owned());
        }
        self
    }
}

//! What kubeadm is told about the whole cluster.

use std::collections::BTreeMap;

use crate::api::common::Quantity;

objects! {
    /// Settings of the whole cluster. Its name, version and network come from the Cluster and the Machine.
    struct ClusterConfiguration where not_empty() {
        optional {
            /// Where the cluster's state is kept.
            etcd: Etcd,
            /// The API's host and port. The default is the Cluster's endpoint.
            control_plane_endpoint: Option<String> where length(1, 512),
            /// Settings of kube-apiserver.
            api_server: ApiServer,
            /// Settings of kube-controller-manager.
            controller_manager: ControlPlaneComponent,
            /// Settings of kube-scheduler.
            scheduler: ControlPlaneComponent,
            /// The image of CoreDNS.
            dns: Dns,
            /// Where certificates are kept. The default is /etc/kubernetes/pki.
            certificates_dir: Option<String> where length(1, 512),
            /// Where the images of the control plane come from.
            image_repository: Option<String> where length(1, 512),
            /// Feature gates of kubeadm itself.
            feature_gates: BTreeMap<String, bool>,
            /// How long certificates last, apart from those of CAs. The default is 365.
            certificate_validity_period_days: Option<i32> where range(1, 1095),
            /// How long the certificates of CAs last. The default is 3650.
            ca_certificate_validity_period_days: Option<i32> where range(1, 36500),
            /// The sort of keys to make. The default is RSA-2048.
            encryption_algorithm: Option<EncryptionAlgorithm>,
        }
    }

    /// One of the two sorts of etcd. The default is local.
    struct Etcd where not_empty() {
        optional {
            /// A member runs on each control plane machine.
            local: Option<LocalEtcd>,
            /// Something else runs it.
            external: Option<ExternalEtcd>,
        }
    }

    /// An etcd member on each control plane machine.
    struct LocalEtcd where not_empty() {
        optional {
            /// Where its image comes from.
            image_repository: Option<String> where length(1, 512),
            /// The image's tag.
            image_tag: Option<String> where length(1, 256),
            /// Where it keeps its data. The default is /var/lib/etcd.
            data_dir: Option<String> where length(1, 512),
            /// Flags to add or override.
            extra_args: Vec<Arg> where items(1, 100).keyed_by(&["name", "value"]),
            /// Environment variables to add.
            extra_envs: Vec<EnvVar> where items(1, 100).atomic(),
            /// Further names for its server certificate.
            server_cert_sans as "serverCertSANs": Vec<String> where items(1, 100).atomic().each_length(1, 253),
            /// Further names for its peer certificate.
            peer_cert_sans as "peerCertSANs": Vec<String> where items(1, 100).atomic().each_length(1, 253),
        }
    }

    /// An etcd cluster that something else runs.
    struct ExternalEtcd {
        required {
            /// The URLs of its members.
            endpoints: Vec<String> where items(1, 50).atomic().each_length(1, 512),
            /// The path of its CA's certificate.
            ca_file: String where length(1, 512),
            /// The path of a client certificate.
            cert_file: String where length(1, 512),
            /// The path of the client's key.
            key_file: String where length(1, 512),
        }
    }

    /// Settings of kube-apiserver.
    struct ApiServer where not_empty() {
        optional {
            /// Flags to add or override.
            extra_args: Vec<Arg> where items(1, 100).keyed_by(&["name", "value"]),
            /// Paths of the host to mount.
            extra_volumes: Vec<HostPathMount> where items(1, 100).atomic(),
            /// Environment variables to add.
            extra_envs: Vec<EnvVar> where items(1, 100).atomic(),
            /// Further names for its certificate.
            cert_sans as "certSANs": Vec<String> where items(1, 100).atomic().each_length(1, 253),
        }
    }

    /// Settings of a static pod.
    struct ControlPlaneComponent where not_empty() {
        optional {
            /// Flags to add or override.
            extra_args: Vec<Arg> where items(1, 100).keyed_by(&["name", "value"]),
            /// Paths of the host to mount.
            extra_volumes: Vec<HostPathMount> where items(1, 100).atomic(),
            /// Environment variables to add.
            extra_envs: Vec<EnvVar> where items(1, 100).atomic(),
        }
    }

    /// The image of CoreDNS.
    struct Dns where not_empty() {
        optional {
            /// Where it comes from.
            image_repository: Option<String> where length(1, 512),
            /// Its tag.
            image_tag: Option<String> where length(1, 256),
        }
    }

    /// A command-line flag.
    struct Arg {
        required {
            /// Its name, without dashes in front.
            name: String where length(1, 256),
            /// Its value.
            value: String where length(0, 1024),
        }
    }

    /// A path of the host that a static pod mounts.
    struct HostPathMount {
        required {
            /// The volume's name.
            name: String where length(1, 512),
            /// The path on the host.
            host_path: String where length(1, 512),
            /// The path in the pod.
            mount_path: String where length(1, 512),
        }
        optional {
            /// Whether the pod may only read it.
            read_only: Option<bool>,
            /// The type of a hostPath volume, such as DirectoryOrCreate.
            path_type: Option<String>,
        }
    }

    /// An environment variable, as in a pod.
    struct EnvVar {
        required {
            /// Its name.
            name: String,
        }
        optional {
            /// Its value.
            value: Option<String>,
            /// Where to read the value from, instead.
            value_from: EnvVarSource,
        }
    }

    /// One source for an environment variable.
    struct EnvVarSource {
        optional {
            /// A field of the pod.
            field_ref: Option<ObjectFieldSelector>,
            /// A request or a limit of a container.
            resource_field_ref: Option<ResourceFieldSelector>,
            /// A key of a ConfigMap.
            config_map_key_ref: Option<KeySelector>,
            /// A key of a Secret.
            secret_key_ref: Option<KeySelector>,
            /// A key of an env file.
            file_key_ref: Option<FileKeySelector>,
        }
    }

    /// A field of a pod.
    struct ObjectFieldSelector where atomic() {
        required {
            /// The field's path.
            field_path: String,
        }
        optional {
            /// The API version that the path is written for.
            api_version: Option<String>,
        }
    }

    /// A request or a limit of a container.
    struct ResourceFieldSelector where atomic() {
        required {
            /// Which one, such as limits.cpu.
            resource: String,
        }
        optional {
            /// The container.
            container_name: Option<String>,
            /// The unit to give it in.
            divisor: Option<Quantity>,
        }
    }

    /// A key of a ConfigMap or a Secret.
    struct KeySelector where atomic() {
        required {
            /// The key.
            key: String,
        }
        optional {
            /// The object's name.
            name: Option<String> where defaulting_to(""),
            /// Whether it may be missing.
            optional: Option<bool>,
        }
    }

    /// A key of an env file.
    struct FileKeySelector where atomic() {
        required {
            /// The volume that holds the file.
            volume_name: String,
            /// The file's path in the volume.
            path: String,
            /// The key.
            key: String,
        }
        optional {
            /// Whether it may be missing.
            optional: Option<bool> where defaulting_to(false),
        }
    }
}

choices! {
    /// The sorts of keys that kubeadm can make.
    enum EncryptionAlgorithm {
        Rsa2048 as "RSA-2048",
        Rsa3072 as "RSA-3072",
        Rsa4096 as "RSA-4096",
        EcdsaP256 as "ECDSA-P256",
        EcdsaP384 as "ECDSA-P384",
    }
}

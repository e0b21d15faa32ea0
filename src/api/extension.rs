//! The one kind of `runtime.cluster.x-k8s.io`.

use k8s_openapi::ByteString;

use super::common::StringMap;
use super::condition::Conditions;
use super::deprecated_status::{Deprecated, OldConditions};
use super::schema::Column;
use super::selector::LabelSelector;

pub(crate) const DEFAULT_SERVICE_PORT: i32 = 443;

kind! {
    /// Registers a runtime extension: an HTTPS server that takes part in the life of Clusters.
    struct ExtensionConfig as "extensionconfigs" in RUNTIME, Cluster {
        spec: ExtensionConfigSpec,
        status: ExtensionConfigStatus
    }
    short_names: &["ext"],
    required: &["spec"],
    columns: &[
        Column::PAUSED,
        Column::text("Discovered", r#".status.conditions[?(@.type=="Discovered")].status"#),
        Column::AGE,
    ],
}

objects! {
    /// Where the extension is, and what it is called for.
    struct ExtensionConfigSpec {
        required {
            /// How to reach it.
            client_config: ClientConfig,
        }
        optional {
            /// It is called only for objects in namespaces that match. The default is all of them.
            namespace_selector: Option<LabelSelector>,
            /// Passed along with every call.
            settings: StringMap,
        }
    }

    /// A URL or a Service, and whom to trust there.
    struct ClientConfig where not_empty() {
        optional {
            /// An https URL, as the daemon reaches it.
            url: Option<String> where length(1, 512),
            /// A Service of the management cluster.
            service: Option<ServiceReference>,
            /// The certificates to trust, as PEM. The default is those of the daemon's host.
            ca_bundle: Option<ByteString> where length(1, 51200),
        }
    }

    /// A Service, whose certificate must name NAME.NAMESPACE.svc.
    struct ServiceReference {
        required {
            /// Its namespace.
            namespace: String where length(1, 63),
            /// Its name.
            name: String where length(1, 63),
        }
        optional {
            /// What the path of every call starts with.
            path: Option<String> where length(1, 512),
            /// One of its ports. The default is 443.
            port: Option<i32>,
        }
    }

    /// What the extension says that it offers.
    struct ExtensionConfigStatus where not_empty() {
        optional {
            /// Discovered and Paused.
            conditions: Conditions,
            /// The handlers of the last discovery that succeeded.
            handlers: Vec<ExtensionHandler> where max_items(512).keyed_by(&["name"]),
            /// Fields of older API versions.
            deprecated: Deprecated<OldConditions>,
        }
    }

    /// What answers one hook.
    struct ExtensionHandler {
        required {
            /// Its own name, a dot, and the name of the ExtensionConfig.
            name: String where length(1, 512),
            /// The hook that it answers.
            request_hook: GroupVersionHook,
        }
        optional {
            /// How long a call may take. The default is 10.
            timeout_seconds: Option<i32> where at_least(1),
            /// Ignore counts a call that gets no answer as a success. The default is Fail.
            failure_policy: Option<FailurePolicy>,
        }
    }

    /// A hook.
    struct GroupVersionHook {
        required {
            /// Its API group and version.
            api_version: String where length(1, 512),
            /// Its name.
            hook: String where length(1, 256),
        }
    }
}

choices! {
    /// What comes of a call that gets no answer.
    enum FailurePolicy { Fail, Ignore }
}

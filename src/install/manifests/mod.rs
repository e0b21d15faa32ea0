//! The manifests that run the daemon in its management cluster, as a pure function of [`Options`].

pub(crate) mod deployment;
mod rbac;
pub(crate) mod repository;
#[cfg(test)]
mod tests;

use std::num::NonZeroU16;

use k8s_openapi::api::admissionregistration::v1::{ServiceReference, WebhookClientConfig};
use serde_json::{Value, json};

pub(crate) use self::deployment::{CONTAINER, DOCKER_SOCKET, Nodes, TEMPLATE_DIGEST, VERSION_LABEL};
use crate::api::keys::label;
use crate::api::provider::{Provider, Providers};
use crate::pki::Sensitive;
use crate::{home, install};

#[derive(Clone, Debug)]
pub(crate) struct Options {
    pub(crate) image: String,
    pub(crate) replicas: NonZeroU16,
    pub(crate) daemon: home::DaemonOptions,
    /// Left out, the daemon takes the network of the node that it runs on.
    pub(crate) network: Option<String>,
    pub(crate) local: Local,
}

impl Default for Options {
    fn default() -> Self {
        let (image, daemon, local) = Default::default();
        Self { image, replicas: NonZeroU16::MIN, daemon, network: None, local }
    }
}

/// What only `init` can know, as it sees the home, the engine and the cluster.
#[derive(Clone, Debug, Default)]
pub(crate) struct Local {
    /// The home in whose name the daemon holds leases and claims containers.
    pub(crate) home_id: Option<String>,
    /// Rolls the pods when a tag has come to mean another image.
    pub(crate) image_id: Option<String>,
    pub(crate) nodes: Nodes,
    pub(crate) environment: Vec<(String, String)>,
    pub(crate) proxy: Vec<(String, Sensitive)>,
    /// Rolls the pods when the proxy changes. It is salted, so that no password can be tried against it.
    pub(crate) proxy_digest: Option<String>,
}

impl Local {
    /// With only the variables that a daemon on the host would have had from the shell that started it.
    pub(crate) fn of_this_shell() -> Self {
        let set = |name: &str| Some((name.to_owned(), std::env::var(name).ok()?));
        Self {
            environment: ["CAPDOCK_LOG", "CAPDOCK_OFFLINE"].into_iter().filter_map(set).collect(),
            ..Self::default()
        }
    }
}

/// What one Deployment and its companions are called.
#[derive(Clone, Copy, Debug)]
pub(crate) struct Names {
    pub(crate) namespace: &'static str,
    pub(crate) deployment: &'static str,
    service: &'static str,
}

impl Names {
    pub(crate) const OWN: Self = Self {
        namespace: install::NAMESPACE,
        deployment: "capdock-controller-manager",
        service: "capdock-webhook-service",
    };

    fn upstream(provider: Provider) -> Self {
        let upstream = provider.upstream();
        Self { namespace: upstream.namespace, deployment: upstream.deployment, service: upstream.service }
    }

    /// Upstream's names all begin alike, as `capi-manager` and `capi-manager-role` do.
    fn with_suffix(self, suffix: &str) -> String {
        format!("{}-{suffix}", self.deployment.trim_end_matches("-controller-manager"))
    }

    fn account(self) -> String {
        self.with_suffix("manager")
    }

    fn in_memory_service(self) -> String {
        self.with_suffix("in-memory")
    }

    /// The labels that select the pods.
    pub(crate) fn selector(self) -> [(&'static str, &'static str); 2] {
        [label::DAEMON, ("app.kubernetes.io/instance", self.deployment)]
    }

    /// With no CA and no path, which the pods write in as they start.
    pub(crate) fn webhook_server(self) -> WebhookClientConfig {
        let (name, namespace) = (self.service.to_owned(), self.namespace.to_owned());
        let service = ServiceReference { name, namespace, port: Some(deployment::SERVICE_PORT), path: None };
        WebhookClientConfig { service: Some(service), ..Default::default() }
    }
}

/// What `init --in-cluster` installs. The inventory's objects need its CRD to be served first, which one
/// `kubectl apply` does not wait for, so they are there only on request.
pub(crate) fn manifests(options: &Options, with_inventory: bool) -> Vec<Value> {
    let mut objects = components(options, Names::OWN);
    if with_inventory {
        objects.push(json!(install::inventory::crd()));
        objects.extend(install::inventory::entries(options.daemon.providers()).iter().map(|entry| json!(entry)));
    }
    objects
}

/// In an order in which they can be applied: the webhooks come before the CRDs, so that nothing is admitted unchecked.
fn components(options: &Options, names: Names) -> Vec<Value> {
    let (providers, server) = (options.daemon.providers(), names.webhook_server());
    let mut objects = vec![namespace(providers, names)];
    let install::Components { webhooks, crds } = install::Components::of(providers, &server, None);
    objects.extend(webhooks.iter().flat_map(|(mutating, validating)| [json!(mutating), json!(validating)]));
    objects.extend(crds.iter().map(|crd| json!(crd)));
    objects.extend(workload(options, names));
    objects
}

pub(crate) fn namespace(providers: Providers, names: Names) -> Value {
    // No lower level admits the mount of the Docker socket.
    let labels = match providers.contains(Provider::Docker) {
        true => json!({"pod-security.kubernetes.io/enforce": "privileged"}),
        false => json!({}),
    };
    json!({"apiVersion": "v1", "kind": "Namespace", "metadata": {"name": names.namespace, "labels": labels}})
}

/// All that a daemon on the host does without. The Deployment is last.
pub(crate) fn workload(options: &Options, names: Names) -> Vec<Value> {
    let providers = options.daemon.providers();
    let mut objects = rbac::objects(providers, names);
    // Only `init` knows of a proxy. It also writes the Secret empty, so that no earlier password stays.
    objects.extend(options.local.home_id.is_some().then(|| deployment::proxy_secret(options, names)));
    objects.extend(providers.contains(Provider::Docker).then(|| deployment::in_memory_service(names)));
    objects.extend([deployment::service(names), deployment::deployment(options, names)]);
    objects.into_iter().map(|object| labelled(object, foremost(providers))).collect()
}

/// An object can belong to only one provider.
fn foremost(providers: Providers) -> Provider {
    providers.iter().next().unwrap_or(Provider::Core)
}

fn labelled(mut object: Value, provider: Provider) -> Value {
    for (key, value) in install::inventory::labels(provider) {
        object["metadata"]["labels"][key] = value.into();
    }
    object
}

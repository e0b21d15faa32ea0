//! The Deployment and its Services.

use std::collections::BTreeMap;

use base64::prelude::{BASE64_STANDARD, Engine};
use serde_json::{Value, json};

use super::{Names, Options, foremost, labelled};
use crate::api::keys::annotation::HOME_ID;
use crate::api::keys::label::NODE_ROLE;
use crate::api::provider::Provider;
use crate::docker::image::is_own;
use crate::docker::load::in_full;
use crate::host::{VERSION, digest};
use crate::pki::Sensitive;

pub(crate) const WEBHOOK_PORT: u16 = 9443;
pub(crate) const DIAGNOSTICS_PORT: u16 = 9440;
/// Where Cluster API's test framework looks for a provider's metrics.
pub(crate) const METRICS_PORT: u16 = 8080;
/// Below the temporary folder. A Deployment mounts a folder of the node there.
pub(crate) const MEMORY_FOLDER: &str = "capdock-memory";

/// clusterctl and providers' test suites look for this name.
pub(crate) const CONTAINER: &str = "manager";
pub(crate) const DOCKER_SOCKET: &str = "/var/run/docker.sock";
/// Tells the pods of the present template from those that it replaces.
pub(crate) const TEMPLATE_DIGEST: &str = "capdock/template-digest";
pub(crate) const VERSION_LABEL: &str = "app.kubernetes.io/version";
pub(super) const SERVICE_PORT: i32 = 443;

/// On the node, so that in-memory clusters outlast a pod.
const MEMORY_ON_NODE: &str = "/var/lib/capdock/memory";
const PROXY_SECRET: &str = "capdock-proxy";
const HOST_NAME: &str = "kubernetes.io/hostname";
const NOBODY: u32 = 65532;

/// Where the pods may run. A role, unlike a name, also covers the nodes that replace today's.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) enum Nodes {
    #[default]
    Any,
    ControlPlane,
    Workers,
    Named(Vec<String>),
}

impl Nodes {
    fn requirement(&self) -> Option<Value> {
        match self {
            Self::Any => None,
            Self::ControlPlane => Some(json!({"key": NODE_ROLE, "operator": "Exists"})),
            Self::Workers => Some(json!({"key": NODE_ROLE, "operator": "DoesNotExist"})),
            Self::Named(names) => Some(json!({"key": HOST_NAME, "operator": "In", "values": names})),
        }
    }
}

pub(super) fn service(names: Names) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": names.service, "namespace": names.namespace},
        "spec": {
            "selector": BTreeMap::from(names.selector()),
            "ports": [{"name": "webhooks", "port": SERVICE_PORT, "targetPort": "webhook-server"}],
        },
    })
}

/// Headless, since each in-memory cluster has a port of its own. Of the pods that it names, only the leader listens.
pub(super) fn in_memory_service(names: Names) -> Value {
    json!({
        "apiVersion": "v1",
        "kind": "Service",
        "metadata": {"name": names.in_memory_service(), "namespace": names.namespace},
        "spec": {"selector": BTreeMap::from(names.selector()), "clusterIP": "None"},
    })
}

/// The proxy's variables, whose URLs may hold passwords.
pub(super) fn proxy_secret(options: &Options, names: Names) -> Value {
    let encode = |(name, value): &(String, Sensitive)| (name.clone(), BASE64_STANDARD.encode(value.expose()));
    json!({
        "apiVersion": "v1",
        "kind": "Secret",
        "metadata": {"name": PROXY_SECRET, "namespace": names.namespace},
        "data": options.local.proxy.iter().map(encode).collect::<BTreeMap<_, _>>(),
    })
}

pub(super) fn deployment(options: &Options, names: Names) -> Value {
    let selector = BTreeMap::from(names.selector());
    let mut labels = selector.clone();
    labels.extend([(VERSION_LABEL, VERSION), ("control-plane", "controller-manager")]);

    let pod = pod(options, names);
    let annotations = json!({TEMPLATE_DIGEST: digest(&(&pod, &options.local.image_id, &options.local.proxy_digest))});
    let template = json!({"metadata": {"labels": labels, "annotations": annotations}, "spec": pod});
    let mut deployment = json!({
        "apiVersion": "apps/v1",
        "kind": "Deployment",
        "metadata": {"name": names.deployment, "namespace": names.namespace, "labels": labels},
        "spec": {
            "replicas": options.replicas,
            "selector": {"matchLabels": selector},
            // The webhooks answer throughout.
            "strategy": {"type": "RollingUpdate", "rollingUpdate": {"maxSurge": 1, "maxUnavailable": 0}},
            "template": labelled(template, foremost(options.daemon.providers())),
        },
    });
    if let Some(id) = &options.local.home_id {
        deployment["metadata"]["annotations"] = json!({HOME_ID: id});
        // The ReplicaSets of earlier releases have the proxy's password in them.
        deployment["spec"]["revisionHistoryLimit"] = 0.into();
    }
    deployment
}

fn pod(options: &Options, names: Names) -> Value {
    let apart = json!({"topologyKey": HOST_NAME, "labelSelector": {"matchLabels": BTreeMap::from(names.selector())}});
    let apart = json!({"preferredDuringSchedulingIgnoredDuringExecution": [{"weight": 100, "podAffinityTerm": apart}]});
    let mut pod = json!({
        "serviceAccountName": names.account(),
        "containers": [container(options, names)],
        "securityContext": {"runAsNonRoot": true, "runAsUser": NOBODY, "seccompProfile": {"type": "RuntimeDefault"}},
        "tolerations": [{"key": NODE_ROLE, "operator": "Exists", "effect": "NoSchedule"}],
        "affinity": {"podAntiAffinity": apart},
        "enableServiceLinks": false,
        "terminationGracePeriodSeconds": 15,
    });
    if let Some(requirement) = options.local.nodes.requirement() {
        let terms = json!({"nodeSelectorTerms": [{"matchExpressions": [requirement]}]});
        pod["affinity"]["nodeAffinity"] = json!({"requiredDuringSchedulingIgnoredDuringExecution": terms});
    }
    if options.daemon.providers().contains(Provider::Docker) {
        admit_to_docker(&mut pod);
    }
    pod
}

/// Root owns the socket, whose group differs from host to host. It needs no capability to open it.
fn admit_to_docker(pod: &mut Value) {
    pod["securityContext"]["runAsNonRoot"] = false.into();
    pod["securityContext"]["runAsUser"] = 0.into();
    pod["volumes"] = json!([
        {"name": "docker-socket", "hostPath": {"path": DOCKER_SOCKET, "type": "Socket"}},
        {"name": "scratch", "emptyDir": {}},
        {"name": "in-memory", "hostPath": {"path": MEMORY_ON_NODE, "type": "DirectoryOrCreate"}},
    ]);
    pod["containers"][0]["volumeMounts"] = json!([
        {"name": "docker-socket", "mountPath": DOCKER_SOCKET},
        {"name": "scratch", "mountPath": "/tmp"},
        {"name": "in-memory", "mountPath": format!("/tmp/{MEMORY_FOLDER}")},
    ]);
}

fn container(options: &Options, names: Names) -> Value {
    let own = [("POD_NAME", "metadata.name"), ("POD_NAMESPACE", "metadata.namespace"), ("NODE_NAME", "spec.nodeName")];
    let own = own.map(|(name, field)| json!({"name": name, "valueFrom": {"fieldRef": {"fieldPath": field}}}));
    let given = options.local.environment.iter().map(|(name, value)| json!({"name": name, "value": literal(value)}));
    let from_secret = |name| json!({"name": name, "valueFrom": {"secretKeyRef": {"name": PROXY_SECRET, "key": name}}});
    let given = given.chain(options.local.proxy.iter().map(|(name, _)| from_secret(name)));
    // On a busy CI machine, a slow answer must not cost the pod its life or its webhooks.
    let probe = |path: &str, period: u32| {
        let request = json!({"path": path, "port": "healthz"});
        json!({"httpGet": request, "periodSeconds": period, "timeoutSeconds": 5, "failureThreshold": 6})
    };
    json!({
        "name": CONTAINER,
        // clusterctl refuses a name without its registry, and containerd lists none.
        "image": in_full(&options.image).as_ref().unwrap_or(&options.image),
        "imagePullPolicy": if is_own(&options.image) { "Never" } else { "IfNotPresent" },
        "args": arguments(options, names),
        "env": own.into_iter().chain(given).collect::<Vec<_>>(),
        "ports": [
            {"name": "webhook-server", "containerPort": WEBHOOK_PORT},
            {"name": "healthz", "containerPort": DIAGNOSTICS_PORT},
            {"name": "metrics", "containerPort": METRICS_PORT},
        ],
        "livenessProbe": probe("/healthz", 20),
        "readinessProbe": probe("/readyz", 2),
        "resources": {"requests": {"cpu": "50m", "memory": "64Mi"}},
        "securityContext": {
            "allowPrivilegeEscalation": false,
            "capabilities": {"drop": ["ALL"]},
            "readOnlyRootFilesystem": true,
        },
        "terminationMessagePolicy": "FallbackToLogsOnError",
    })
}

fn arguments(options: &Options, names: Names) -> Vec<String> {
    let mut arguments = vec!["daemon".to_owned(), "pod".to_owned(), format!("--webhook-service={}", names.service)];
    // Whatever the providers: by the ID in a lease, a later `init` tells its own pods from another home's daemon.
    arguments.extend(options.local.home_id.iter().map(|id| format!("--owner-id={id}")));
    if options.daemon.providers().contains(Provider::Docker) {
        arguments.extend(options.network.iter().map(|network| format!("--network={}", literal(network))));
        // clusterctl may install into another namespace.
        arguments.push(format!("--in-memory-host={}.$(POD_NAMESPACE).svc", names.in_memory_service()));
    }
    arguments.extend(options.daemon.arguments().iter().map(|argument| literal(argument)));
    arguments
}

/// The kubelet would expand `$(NAME)`.
fn literal(text: &str) -> String {
    text.replace('$', "$$")
}

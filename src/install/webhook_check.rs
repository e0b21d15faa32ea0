//! Proof that the API server calls the webhooks, and gets through.
//!
//! A write that succeeds proves nothing, since the API server may not have noticed the webhooks yet. So one dry run
//! must come back with a default filled in, and another must be refused.

use std::time::{Duration, Instant};

use futures::future::try_join_all;
use kube::api::{ApiResource, DynamicObject, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::{Value, json};

use super::{FIELD_MANAGER, NAMESPACE};
use crate::api::bootstrap::KubeadmConfigTemplate;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::core::MachineDeployment;
use crate::api::infrastructure::DockerCluster;
use crate::api::provider::{Provider, Providers};
use crate::home::error::Doing;
use crate::home::route::Route;
use crate::home::{Error, Result};
use crate::host::wait;

const NAME: &str = "capdock-probe";

/// For so long, a failed call may be due to the previous configuration, which the API server has yet to forget.
const SETTLING: Duration = Duration::from_secs(3);

/// The same for a Service, whose route each node's proxy has yet to learn.
const SERVICE_SETTLING: Duration = Duration::from_secs(60);

/// Two specs of one of a provider's kinds, both of which the schema accepts.
struct Probe {
    resource: ApiResource,
    /// With a pointer to a default that it lacks. A provider may have no defaults.
    valid: Option<(Value, &'static str)>,
    invalid: Value,
}

impl Probe {
    fn of(provider: Provider) -> Self {
        let host = json!({"apiGroup": "infrastructure.cluster.x-k8s.io", "kind": "DevMachineTemplate", "name": NAME});
        match provider {
            Provider::Core => {
                let bootstrap = json!({"dataSecretName": NAME});
                let spec = |version| {
                    let machine = json!({"clusterName": NAME, "version": version, "bootstrap": bootstrap, "infrastructureRef": host});
                    json!({"clusterName": NAME, "selector": {}, "template": {"spec": machine}})
                };
                let valid = Some((spec("v1.34.0"), "/metadata/labels/cluster.x-k8s.io~1cluster-name"));
                Self { resource: ApiResource::erase::<MachineDeployment>(&()), valid, invalid: spec("invalid") }
            }
            Provider::KubeadmBootstrap => Self {
                resource: ApiResource::erase::<KubeadmConfigTemplate>(&()),
                valid: None,
                invalid: json!({"template": {"metadata": {"labels": {"not a key": ""}}}}),
            },
            Provider::KubeadmControlPlane => {
                let spec =
                    |version| json!({"version": version, "machineTemplate": {"spec": {"infrastructureRef": host}}});
                let valid = Some((spec("v1.34.0"), "/spec/rollout/strategy"));
                Self { resource: ApiResource::erase::<KubeadmControlPlane>(&()), valid, invalid: spec("invalid") }
            }
            Provider::Docker => Self {
                resource: ApiResource::erase::<DockerCluster>(&()),
                valid: Some((json!({}), "/spec/controlPlaneEndpoint/port")),
                invalid: json!({"failureDomains": [{"name": "un"}, {"name": "sorted"}]}),
            },
        }
    }
}

enum Answer {
    Admitted(Value),
    Denied,
    /// The API server has not caught up with the installation.
    TooEarly,
    CallFailed(String),
}

/// `route` is the way to a daemon on the host. Without one, the daemon is behind a Service.
pub(crate) async fn prove_webhooks(client: &Client, providers: Providers, route: Option<&Route>) -> Result<()> {
    try_join_all(providers.iter().map(|provider| prove(client, Probe::of(provider), route))).await.map(drop)
}

async fn prove(client: &Client, probe: Probe, route: Option<&Route>) -> Result<()> {
    let settled = Instant::now() + if route.is_some() { SETTLING } else { SERVICE_SETTLING };
    let valid = probe.valid.map(|(spec, default)| (spec, Some(default)));
    for (spec, default) in valid.into_iter().chain([(probe.invalid, None)]) {
        let proven = async || match (dry_run(client, &probe.resource, &spec).await?, default) {
            (Answer::Admitted(object), Some(default)) => Ok(object.pointer(default).is_some()),
            (Answer::Denied, None) => Ok(true),
            (Answer::CallFailed(answer), _) if Instant::now() > settled => Err(unreachable(route, answer)),
            _ => Ok(false),
        };
        wait::until("the API server to call the webhooks", wait::PATIENCE, proven).await?;
    }
    Ok(())
}

fn unreachable(route: Option<&Route>, answer: String) -> Error {
    match route {
        Some(route) => Error::WebhooksUnreachable { url: route.url(), answer },
        None => Error::ServiceUnreachable { answer },
    }
}

async fn dry_run(client: &Client, resource: &ApiResource, spec: &Value) -> Result<Answer> {
    let api = Api::<DynamicObject>::namespaced_with(client.clone(), NAMESPACE, resource);
    let probe = DynamicObject::new(NAME, resource).data(json!({"spec": spec}));

    // An apply, because the API server holds back a plain create for two seconds while the CRD is new.
    match api.patch(NAME, &PatchParams::apply(FIELD_MANAGER).dry_run(), &Patch::Apply(probe)).await {
        Ok(admitted) => Ok(Answer::Admitted(json!(admitted))),
        Err(kube::Error::Api(status)) if status.is_not_found() => Ok(Answer::TooEarly),
        Err(kube::Error::Api(status)) if status.message.contains("failed calling webhook") => {
            Ok(Answer::CallFailed(status.message))
        }
        Err(kube::Error::Api(status)) if status.message.contains("denied the request") => Ok(Answer::Denied),
        Err(error) => Err(error).doing("try a write to the management API"),
    }
}

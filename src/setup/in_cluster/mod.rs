//! The daemon as a Deployment in the management cluster: putting it there, starting, stopping and removing it.

mod deploy;
mod error;
mod nodes;
mod rollout;

use k8s_openapi::api::admissionregistration::v1::WebhookClientConfig;
use k8s_openapi::api::apps::v1::Deployment;
use k8s_openapi::api::core::v1::Pod;
use kube::api::{ListParams, Patch, PatchParams};
use kube::{Api, Client, ResourceExt};
use serde::Serialize;
use serde_json::json;

pub(crate) use self::deploy::{check, remove};
pub(crate) use self::error::Error;
use super::background;
use crate::api::keys::annotation::HOME_ID;
use crate::home::error::Doing;
use crate::home::route::Route;
use crate::home::{self, DeploymentOptions, Home, Management, Result};
use crate::host::{Progress, wait};
use crate::install::manifests::{Names, VERSION_LABEL};

const NAMES: Names = Names::OWN;

/// Where the user wants the daemon.
#[derive(Clone, Debug)]
pub(crate) enum Placement {
    Host,
    InCluster(DeploymentOptions),
}

#[derive(Clone, Debug, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Status {
    pub(crate) namespace: &'static str,
    pub(crate) name: &'static str,
    /// This and the following are `None` if the cluster does not answer.
    pub(crate) replicas: Option<i32>,
    pub(crate) ready_replicas: Option<i32>,
    pub(crate) image: Option<String>,
    #[serde(skip)]
    pub(crate) version: Option<String>,
}

impl Status {
    pub(crate) fn unknown() -> Self {
        let Names { namespace, deployment: name, .. } = NAMES;
        Self { namespace, name, replicas: None, ready_replicas: None, image: None, version: None }
    }
}

pub(crate) fn webhook_server() -> WebhookClientConfig {
    NAMES.webhook_server()
}

/// Returns once every replica serves, and says whether that took a change. The caller holds the home's lock.
///
/// Only an installation writes the Deployment. Other commands leave its image and environment as they are.
pub(crate) async fn ensure(
    home: &Home,
    management: &Management,
    options: &DeploymentOptions,
    progress: &dyn Progress,
) -> Result<bool> {
    let Management { client, settings, .. } = management;
    match deployment(client).await?.filter(|_| settings.is_installed()) {
        Some(found) if rollout::wanted_replicas(&found) == 0 => scale(client, options.replicas.get()).await?,
        Some(found) if ready_replicas(&found) > 0 => return Ok(false),
        Some(_) => {}
        None => {
            let objects = deploy::prepare(management, options, progress).await?;
            background::stop(home).await?;
            if let Some(route) = Route::on_port(&management.engine, settings) {
                route.relay.remove().await?;
            }
            deploy::apply(client, &objects).await?;
        }
    }
    progress.step("Waiting for the daemon's pods");
    rollout::wait(client).await.map(|()| true)
}

pub(crate) async fn status(client: &Client) -> Result<Status> {
    let found = deployment(client).await?;
    let pod = found.as_ref().and_then(|found| found.spec.as_ref()?.template.spec.as_ref());
    Ok(Status {
        replicas: Some(found.as_ref().map_or(0, rollout::wanted_replicas)),
        ready_replicas: Some(found.as_ref().map_or(0, ready_replicas)),
        image: pod.and_then(|pod| pod.containers.first()?.image.clone()),
        version: found.as_ref().and_then(|found| found.labels().get(VERSION_LABEL).cloned()),
        ..Status::unknown()
    })
}

/// Scales the Deployment to nothing and waits until its pods are gone. Says whether it had any.
pub(crate) async fn stop(client: &Client) -> Result<bool> {
    let was_wanted = deployment(client).await?.is_some_and(|found| rollout::wanted_replicas(&found) > 0);
    if was_wanted {
        scale(client, 0).await?;
    }
    let are_gone = async || Ok(pods(client).await?.is_empty());
    wait::until("the daemon's pods to go", wait::PATIENCE, are_gone).await.map(|()| was_wanted)
}

/// Whether the cluster has the Deployment, and this home put it there.
async fn is_of(client: &Client, home_id: &str) -> Result<bool> {
    Ok(deployment(client).await?.is_some_and(|found| found.annotations().get(HOME_ID).is_some_and(|id| id == home_id)))
}

fn ready_replicas(deployment: &Deployment) -> i32 {
    deployment.status.as_ref().and_then(|status| status.ready_replicas).unwrap_or(0)
}

fn deployments(client: &Client) -> Api<Deployment> {
    Api::namespaced(client.clone(), NAMES.namespace)
}

async fn deployment(client: &Client) -> Result<Option<Deployment>> {
    deployments(client).get_opt(NAMES.deployment).await.doing("read the daemon's Deployment")
}

async fn scale(client: &Client, replicas: u16) -> Result<()> {
    let patch = Patch::Merge(json!({"spec": {"replicas": replicas}}));
    let scaled = deployments(client).patch_scale(NAMES.deployment, &PatchParams::default(), &patch).await;
    scaled.map(drop).doing("scale the daemon's Deployment")
}

async fn pods(client: &Client) -> Result<Vec<Pod>> {
    let selector = NAMES.selector().map(|(key, value)| format!("{key}={value}")).join(",");
    let pods = Api::<Pod>::namespaced(client.clone(), NAMES.namespace);
    Ok(pods.list(&ListParams::default().labels(&selector)).await.doing("list the daemon's pods")?.items)
}

/// Refuses the choices that only a daemon on the host can follow.
pub(crate) fn check_options(daemon: &home::DaemonOptions) -> Result<()> {
    daemon.diagnostics_address.is_none().then_some(()).ok_or(Error::DiagnosticsAddress.into())
}

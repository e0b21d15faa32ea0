//! Writing the Deployment and its companions, and deleting them.

use kube::api::{ApiResource, DeleteParams, DynamicObject, GroupVersionKind, Patch, PatchParams};
use kube::{Api, Client};
use serde_json::Value;

use super::{Error, NAMES, deployment, is_of, nodes, stop};
use crate::api::provider::{Provider, Providers};
use crate::docker::engine::Engine;
use crate::docker::image::{Images, require_linux_binary};
use crate::docker::load::{Shipment, Source};
use crate::home::error::Doing;
use crate::home::{self, DeploymentOptions, Management, Result};
use crate::host::{Progress, digest};
use crate::install;
use crate::install::manifests::{self, Local, Nodes};
use crate::object::Verbatim;
use crate::pki::Sensitive;

/// Not that of the rest of the installation, whose apply of the namespace would take our label off it.
const FIELD_MANAGER: &str = "capdock-in-cluster";

const PROXY: [&str; 6] = ["HTTP_PROXY", "HTTPS_PROXY", "NO_PROXY", "http_proxy", "https_proxy", "no_proxy"];

/// Fails, having changed nothing, if the daemon could not run in this cluster.
pub(crate) async fn check(
    client: &Client,
    engine: &Engine,
    home_id: &str,
    daemon: &home::DaemonOptions,
    options: &DeploymentOptions,
) -> Result<()> {
    crate::setup::in_cluster::check_options(daemon)?;
    if deployment(client).await?.is_some() && !is_of(client, home_id).await? {
        return Err(Error::NotOurs.into());
    }
    let nodes = nodes::survey(client, engine).await?;
    if options.image.is_none() {
        require_linux_binary()?;
        nodes.first().ok_or(Error::NoContainers)?;
    }
    eligible(&nodes, daemon.providers()).map(drop)
}

fn eligible(nodes: &[nodes::Node], providers: Providers) -> Result<Nodes> {
    Ok(if providers.contains(Provider::Docker) { nodes::with_socket(nodes)? } else { Nodes::Any })
}

/// Gets the image into the nodes, and returns what is to be applied.
pub(super) async fn prepare(
    management: &Management,
    options: &DeploymentOptions,
    progress: &dyn Progress,
) -> Result<Vec<Value>> {
    let Management { client, engine, settings } = management;
    let (nodes, images) = (nodes::survey(client, engine).await?, Images::new(engine.clone()));
    let image = match &options.image {
        Some(image) => image.clone(),
        None => images.daemon(&|doing| progress.step(doing)).await?,
    };
    // The nodes pull what Docker lacks.
    let image_id = images.id_of(&image).await?;
    if image_id.is_some() && !nodes.is_empty() {
        progress.step(&format!("Loading {image} into the cluster's nodes"));
        load(engine, &image, &nodes).await?;
    }

    let inherit = |name: &str| Some((name.to_owned(), Sensitive::new(std::env::var(name).ok()?)));
    let proxy: Vec<_> = PROXY.into_iter().filter_map(inherit).collect();
    let salt = install::token::ensure(client, NAMES.namespace).await?;
    let local = Local {
        proxy_digest: Some(digest(&(salt, &proxy))),
        proxy,
        home_id: Some(settings.id.clone()),
        image_id,
        nodes: eligible(&nodes, settings.providers())?,
        ..Local::of_this_shell()
    };
    let (daemon, network) = (settings.daemon.clone(), Some(settings.network.clone()));
    let options = manifests::Options { image, replicas: options.replicas, daemon, network, local };
    let mut objects = vec![manifests::namespace(settings.providers(), NAMES)];
    objects.extend(manifests::workload(&options, NAMES));
    Ok(objects)
}

async fn load(engine: &Engine, image: &str, nodes: &[nodes::Node]) -> Result<(), Error> {
    let containers: Vec<_> = nodes.iter().map(|node| node.name.clone()).collect();
    let mut shipment = Shipment::gather(engine, &[Source::Engine(image.to_owned())]).await?;
    Ok(shipment.deliver(&containers).await?.complete()?)
}

pub(super) async fn apply(client: &Client, objects: &[Value]) -> Result<()> {
    let params = PatchParams::apply(FIELD_MANAGER).force();
    for object in objects {
        let (api, kind, name) = locate(client, object);
        api.patch(name, &params, &Patch::Apply(Verbatim(object))).await.doing(format!("apply {kind} {name}"))?;
    }
    Ok(())
}

/// Takes this home's daemon out of the cluster, if it is there. What a daemon on the host also needs stays.
pub(crate) async fn remove(client: &Client, home_id: &str, progress: &dyn Progress) -> Result<()> {
    if !is_of(client, home_id).await? {
        return Ok(());
    }
    progress.step("Removing the daemon from the cluster");
    // The pods need their rights to free their leases.
    stop(client).await?;
    // Without the docker provider's label, it no longer admits privileged pods.
    apply(client, &[manifests::namespace(Provider::Core.into(), NAMES)]).await?;
    // The Deployment goes last, as it tells a rerun to go on.
    let local = Local { home_id: Some(home_id.to_owned()), ..Local::default() };
    for object in manifests::workload(&manifests::Options { local, ..Default::default() }, NAMES) {
        let (api, kind, name) = locate(client, &object);
        match api.delete(name, &DeleteParams::background()).await {
            Err(kube::Error::Api(status)) if status.is_not_found() => {}
            other => drop(other.doing(format!("delete {kind} {name}"))?),
        }
    }
    Ok(())
}

/// The API that holds an object, with the object's kind and name.
fn locate<'a>(client: &Client, object: &'a Value) -> (Api<DynamicObject>, &'a str, &'a str) {
    let text = |pointer| object.pointer(pointer).and_then(Value::as_str).unwrap_or_default();
    let (group, version) = text("/apiVersion").split_once('/').unwrap_or(("", text("/apiVersion")));
    let resource = ApiResource::from_gvk(&GroupVersionKind::gvk(group, version, text("/kind")));
    let api = match text("/metadata/namespace") {
        "" => Api::all_with(client.clone(), &resource),
        namespace => Api::namespaced_with(client.clone(), namespace, &resource),
    };
    (api, text("/kind"), text("/metadata/name"))
}

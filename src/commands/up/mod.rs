//! From nothing, or from what there is, to a cluster that can be used.
//!
//! All that is wanted is written before the wait begins, so the daemon finishes the job if the command does not.

mod apply;
mod class;
mod conflicts;
mod from_kind;
mod host;
mod request;
mod reshape;
mod reshape_topology;
mod settings;

use serde_json::json;

use self::apply::Application;
use self::conflicts::Author;
use self::host::PreparedHost;
pub(crate) use self::host::{HostFlags, parse_mount, read_ca};
pub(crate) use self::request::Request;
use self::request::Unfinished;
use crate::api::addons::ClusterResourceSet;
use crate::api::condition::types;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::feature::Feature;
use crate::api::host::{HostOptions, Port};
use crate::api::keys::annotation::UNFINISHED;
use crate::api::keys::label;
use crate::api::record::Record;
use crate::client::kubeconfig::{Added, Contexts};
use crate::client::manifest::{self, Manifest, PodNetwork};
use crate::client::request::{Requests, list_if_served};
use crate::client::snapshots::{Source, copy};
use crate::client::status::{self, Goal};
use crate::client::view::{MachineOwner, MachineView, View};
use crate::client::{ClusterName, Observer, Result, Session, doctor, sweep, usable};
use crate::docker::registry::{Registries, Registry};
use crate::home::{Home, Management};
use crate::host::wait::Limit;
use crate::object::{Dynamic, Object};
use crate::setup;

/// A cluster that is up.
pub(crate) struct Up {
    pub(crate) cluster: ClusterName,
    /// `None` if the user has no kubeconfig to write to.
    pub(crate) context: Option<Added>,
    /// False while the Nodes wait for a pod network.
    pub(crate) nodes_ready: bool,
    /// Its only nodes are those of a kubeadm control plane, with their taint.
    pub(crate) only_control_plane: bool,
    pub(crate) ports: Vec<Port>,
    /// What the names of the images in its local registry begin with.
    pub(crate) registry: Option<String>,
    pub(crate) is_podman: bool,
}

pub(crate) async fn run(
    home: &Home,
    mut request: Request,
    flags: &HostFlags,
    contexts: Contexts,
    timeout: Limit,
    observer: &dyn Observer,
) -> Result<Up> {
    let cluster = request.cluster();
    manifest::check_name(&cluster.name)?;
    contexts.check()?;
    if !request.is_in_memory() {
        doctor::before_up(home, &cluster.name, observer).await?;
    }
    if home.settings()?.is_none() {
        // The cluster must be new. If it cannot be made, no management API is left behind for it.
        host::plan(&request, flags, None)?;
        request = request.with_version(None, observer).await?;
        request.prepare(None, None, observer).await?;
    }
    let management = setup::connect_or_init(home, observer).await?;
    let client = management.client.clone();
    let session = Session { home, client: &client, observer, timeout };

    let existing = crate::client::power::awake(&session, &cluster).await?;
    let request = request.resumed(existing.as_ref())?.with_version(existing.as_ref(), observer).await?;
    let prepared = host::prepare(&management, &request, flags, existing.as_ref(), observer).await?;
    let goal = write(&session, request, &prepared, existing).await?;
    let view = session.until_settled(&cluster, &goal).await?;
    host::check_fit(&view, flags)?;
    if goal.needs_ready_nodes(&view) {
        usable::until_usable(&session, &management.engine, &view).await?;
    }

    report(&management, &view, &contexts, (prepared.ports(), prepared.registry)).await
}

/// Makes a new cluster that is a copy of a snapshot.
pub(crate) async fn copy(
    home: &Home,
    source: &Source,
    name: &str,
    contexts: &Contexts,
    timeout: Limit,
    observer: &dyn Observer,
) -> Result<Up> {
    source.folder(home)?;
    contexts.check()?;
    doctor::before_up(home, name, observer).await?;
    let management = setup::connect(home, observer).await?;
    let session = Session { home, client: &management.client, observer, timeout };
    copy::begin(&session, &management, source, name).await?;
    let view =
        copy::finish(&session, &management, &ClusterName { name: name.into(), ..source.cluster.clone() }).await?;

    let host = HostOptions::of(&view.cluster.metadata)?.unwrap_or_default();
    let registries = Registries::new(&management.engine, &management.settings.id, &management.settings.network);
    let registry = match &host.registry {
        Some(choice) => Some(registries.inspect(&registries.name_of(choice)).await?),
        None => None,
    };
    report(&management, &view, contexts, (host.publish, registry)).await
}

async fn report(
    management: &Management,
    view: &View,
    contexts: &Contexts,
    (ports, registry): (Vec<Port>, Option<Registry>),
) -> Result<Up> {
    let context = contexts.adopt(&management.client, view).await?;
    let nodes_ready = view.machines.iter().all(|member| member.machine.status.conditions.is_true(types::NODE_READY));
    let taints = |plane: &MachineOwner| {
        let kubeadm = plane.as_control_plane().and_then(Dynamic::read::<KubeadmControlPlane>).unwrap_or_default();
        kubeadm.spec.kubeadm_config_spec.init_configuration.node_registration.taints.is_none()
    };
    let only_control_plane = view.machines.iter().all(MachineView::is_control_plane)
        && view.control_plane.as_ref().is_some_and(taints)
        && !Feature::SingleNode.is_on(&view.cluster.metadata);
    let (registry, is_podman) = (registry.map(|registry| registry.host()), management.engine.facts().podman);
    Ok(Up { cluster: view.name(), context, nodes_ready, only_control_plane, ports, registry, is_podman })
}

/// Makes the management API say what the request does.
async fn write(
    session: &Session<'_>,
    request: Request,
    prepared: &PreparedHost,
    existing: Option<View>,
) -> Result<Goal> {
    if let Some(failure) = existing.as_ref().and_then(status::deleting) {
        return Err(failure.into());
    }
    if let (Request::Shaped { shape, .. }, Some(view), true) =
        (&request, &existing, request.reshapes(existing.as_ref()))
    {
        settings::expect_same_nodes(session, view, shape).await?;
        settings::check_features(view, &shape.features)?;
        prepared.write(session, view).await?;
        // First, so that the nodes which the same command adds have them.
        settings::set_features(session, view, &shape.features).await?;
        reshape::run(session, view, shape).await?;
        settings::note_what_needs_new_nodes(session, view, &shape.features);
        return Ok(Goal::default());
    }

    let existing = existing.as_ref();
    let mut manifest = request.prepare(Some(session.client), existing, session.observer).await?;
    prepared.add_to(&mut manifest);
    let goal = match request {
        Request::Manifest { builtin_network, .. } => {
            add_network(session, &mut manifest, builtin_network, existing).await?
        }
        Request::Shaped { .. } | Request::Kind { .. } => Goal::default(),
    };
    request.features().check(&manifest.cluster.metadata, manifest.is_in_memory())?;
    match &request {
        Request::Shaped { shape, .. } => {
            manifest.cluster.set_annotation(UNFINISHED, Unfinished { shape: shape.clone() }.to_annotation());
            let cluster = apply(session, manifest, existing.is_some(), Author::Flavor).await?;
            cluster.merge(session.client, &json!({"metadata": {"annotations": {UNFINISHED: null}}})).await?;
        }
        Request::Kind { cluster, config, shape } => {
            config.convert(cluster, shape, None)?.notes.iter().for_each(|note| session.observer.note(note));
            let dropped = existing.map(|view| from_kind::dropped_workers(view, &manifest)).unwrap_or_default();
            apply(session, manifest, existing.is_some(), Author::Flavor).await?;
            from_kind::scale_to_zero(session, dropped).await?;
        }
        Request::Manifest { .. } => drop(apply(session, manifest, existing.is_some(), Author::User).await?),
    }
    existing.inspect(|view| settings::note_what_needs_new_nodes(session, view, request.features()));
    Ok(goal)
}

/// Gives capdock's pod network to a manifest that may have it and brings none.
async fn add_network(
    session: &Session<'_>,
    manifest: &mut Manifest,
    builtin_network: bool,
    existing: Option<&View>,
) -> Result<Goal> {
    let add_ons = list_if_served::<ClusterResourceSet>(session.client, Some(manifest.cluster.namespace())).await?;
    let add_ons = add_ons.iter().map(Dynamic::erase).collect::<Result<Vec<_>, _>>()?;
    let network = manifest.pod_network(&add_ons);
    // A cluster that began without capdock's network may have been given another since.
    let had_builtin = existing.map(|view| view.cluster.label(label::CNI) == Some(label::CNI_BUILTIN));
    // And one that has it keeps it, though an add-on has come since: that may be anything.
    let keeps_builtin = had_builtin == Some(true) && !manifest::has_network_label(&manifest.cluster);
    if builtin_network && (network == PodNetwork::Missing && had_builtin.is_none() || keeps_builtin) {
        let labels = manifest.cluster.metadata.labels.get_or_insert_default();
        labels.insert(label::CNI.into(), label::CNI_BUILTIN.into());
        if existing.is_none() && !manifest.is_in_memory() {
            session.observer.note("The manifest brings no pod network, so it gets capdock's. --no-cni prevents that");
        }
    }
    if network == PodNetwork::Brought && existing.is_none() && !manifest::has_network_label(&manifest.cluster) {
        session.observer.note(
            "Its add-on or control plane must bring the pod network. The label `capdock/cni: builtin` asks for capdock's",
        );
    }
    Ok(Goal { expects_network: network == PodNetwork::Brought, only: None })
}

async fn apply(session: &Session<'_>, manifest: Manifest, exists: bool, author: Author) -> Result<Dynamic> {
    let cluster = manifest.name();
    session.observer.step(&format!("{} cluster {cluster}", if exists { "Updating" } else { "Creating" }));
    if !exists {
        sweep::sweep(session, &cluster).await?;
    }
    conflicts::check(session.client, &manifest, author).await?;
    Application::check(session, manifest).await?.commit().await
}

//! From nothing, or from what there is, to a cluster whose Nodes are Ready.
//!
//! All that is wanted is written before the wait begins, so the daemon finishes the job if the command does not.

mod apply;
mod class;
mod conflicts;
mod host;
mod reshape;
mod reshape_topology;

use kube::Client;
use serde::{Deserialize, Serialize};
use serde_json::json;

use self::apply::Application;
use self::conflicts::Author;
use self::host::PreparedHost;
pub(crate) use self::host::{HostFlags, parse_mount, read_ca};
use crate::api::addons::ClusterResourceSet;
use crate::api::condition::types;
use crate::api::control_plane::KubeadmControlPlane;
use crate::api::host::Port;
use crate::api::keys::annotation::UNFINISHED;
use crate::api::keys::label;
use crate::api::record::Record;
use crate::api::version::Version;
use crate::client::images::{self, Need};
use crate::client::kubeconfig::{Added, Contexts};
use crate::client::manifest::{self, Manifest, PodNetwork};
use crate::client::request::Requests;
use crate::client::resolver::Resolver;
use crate::client::status::{self, Goal};
use crate::client::template::Shape;
use crate::client::view::{MachineOwner, MachineView, View};
use crate::client::{ClusterName, Observer, Result, Session, doctor, request, sweep, upgrade, version};
use crate::home::Home;
use crate::host::Progress;
use crate::host::wait::Limit;
use crate::object::{Dynamic, Object};
use crate::setup;

/// The shape of a cluster whose objects may not all have been written yet.
#[derive(Serialize, Deserialize)]
struct Unfinished {
    shape: Shape,
}

impl Record for Unfinished {
    const ANNOTATION: &str = UNFINISHED;
    const VERSION: u64 = 1;
}

pub(crate) enum Request {
    /// A cluster from a flavour, or a change to one that exists.
    Shaped { cluster: ClusterName, shape: Shape },
    /// `builtin_network` allows capdock's pod network, if the manifest brings none.
    Manifest { manifest: Box<Manifest>, builtin_network: bool },
}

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
    /// The user has yet to hear that the daemon can be started at login.
    pub(crate) offers_service: bool,
}

impl Request {
    fn cluster(&self) -> ClusterName {
        match self {
            Self::Shaped { cluster, .. } => cluster.clone(),
            Self::Manifest { manifest, .. } => manifest.name(),
        }
    }

    fn is_in_memory(&self) -> bool {
        match self {
            Self::Shaped { shape, .. } => shape.flavor == Some(crate::client::template::Flavor::InMemory),
            Self::Manifest { manifest, .. } => manifest.is_in_memory(),
        }
    }

    /// Gives a flavour's request its full version, unless the `existing` cluster has one that meets it.
    async fn with_version(mut self, existing: Option<&View>, observer: &dyn Observer) -> Result<Self> {
        let is_in_memory = self.is_in_memory() || existing.is_some_and(View::is_in_memory);
        let Self::Shaped { shape, .. } = &mut self else { return Ok(self) };
        let (asked, present) = (shape.kubernetes_version.as_deref(), existing.and_then(View::version));
        if asked.map_or(existing.is_none(), |asked| present.is_none_or(|present| !version::meets(present, asked))) {
            // No image is got for a step that is about to be refused.
            let next = present.and_then(|it| it.parse::<Version>().ok()).map(|it| it.next_release());
            let is_odd_step = next.is_some() && next != asked.and_then(version::release);
            shape.kubernetes_version = Some(match is_in_memory || is_odd_step {
                true => images::likely_version(asked).await,
                false => images::settle_version(asked, observer).await?,
            });
        }
        Ok(self)
    }

    /// Fails if a cluster could not be made of this request, or the `existing` one changed to it. Gets its images.
    async fn prepare(
        &self,
        client: Option<&Client>,
        existing: Option<&View>,
        observer: &dyn Observer,
    ) -> Result<Manifest> {
        let mut manifest = match self {
            Self::Shaped { cluster, shape } => {
                without_installed_class(shape.manifest(cluster, existing.map(|view| &view.cluster))?, client).await?
            }
            Self::Manifest { manifest, .. } => Manifest::clone(manifest),
        };
        manifest.check_names()?;
        let needs = Need::of(&manifest, client).await?;
        let is_usual = |need: &Need| matches!(need, Need::Node { custom: None, .. });
        let settling = (existing.is_none() && needs.iter().any(is_usual)).then_some(observer as &dyn Progress);
        let Manifest { cluster, others, origins } = &mut manifest;
        images::choose_patches(others.iter_mut().chain([&mut *cluster]), origins, settling).await?;
        if let Some(refusal) = existing.and_then(|view| upgrade::fit(view, others.iter_mut().chain([cluster]), origins))
        {
            return Err(refusal.into());
        }
        let objects: Vec<_> = manifest.objects().cloned().collect();
        Resolver { files: &objects, client }.check_references(&objects, &manifest.origins).await?;
        images::ensure(&Need::of(&manifest, client).await?, observer).await?;
        Ok(manifest)
    }
}

/// A flavour brings its class only to a namespace that has none of that name: others may have changed and use it.
async fn without_installed_class(mut manifest: Manifest, client: Option<&Client>) -> Result<Manifest> {
    if let (Some(client), Some(class)) = (client, manifest.class())
        && request::fetch(client, class.namespace(), &class.to_reference()).await?.is_some()
    {
        manifest.take_shared();
    }
    Ok(manifest)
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
    let request = request.with_version(existing.as_ref(), observer).await?;
    let prepared = host::prepare(&management, &request, flags, existing.as_ref(), observer).await?;
    let goal = write(&session, request, &prepared, existing).await?;
    let view = session.until_settled(&cluster, &goal).await?;
    host::check_fit(&view, flags)?;

    let context = contexts.adopt(&client, &view).await?;
    let nodes_ready = view.machines.iter().all(|member| member.machine.status.conditions.is_true(types::NODE_READY));
    let taints = |plane: &MachineOwner| {
        let kubeadm = plane.as_control_plane().and_then(Dynamic::read::<KubeadmControlPlane>).unwrap_or_default();
        kubeadm.spec.kubeadm_config_spec.init_configuration.node_registration.taints.is_none()
    };
    let only_control_plane = view.machines.iter().all(MachineView::is_control_plane)
        && view.control_plane.as_ref().is_some_and(taints)
        && !crate::api::feature::Feature::SingleNode.is_on(&view.cluster.metadata);
    let (ports, registry) = (prepared.ports(), prepared.registry.map(|registry| registry.host()));
    let offers_service = setup::service::offer(home, observer).await?;
    let is_podman = management.engine.facts().podman;
    Ok(Up { cluster, context, nodes_ready, only_control_plane, ports, registry, is_podman, offers_service })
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
    let unfinished = existing.as_ref().map(|view| Unfinished::of(&view.cluster.metadata)).transpose()?.flatten();
    match (request, &existing, unfinished.map(|record| record.shape)) {
        (Request::Shaped { shape, .. }, Some(view), None) => {
            prepared.write(session, view).await?;
            reshape::run(session, view, &shape).await?;
        }
        (Request::Shaped { cluster, shape }, _, earlier) => {
            let earlier = earlier.map(|earlier| Shape { flavor: Some(earlier.flavor.unwrap_or_default()), ..earlier });
            reshape::check_flavor(&cluster, shape.flavor, earlier.as_ref().and_then(|earlier| earlier.flavor))?;
            create_from_flavor(session, cluster, shape.or(earlier.unwrap_or_default()), prepared, existing.as_ref())
                .await?;
        }
        (request @ Request::Manifest { builtin_network, .. }, _, _) => {
            let mut manifest = request.prepare(Some(session.client), existing.as_ref(), session.observer).await?;
            prepared.add_to(&mut manifest);
            return apply_manifest(session, manifest, builtin_network, existing.as_ref()).await;
        }
    }
    Ok(Goal::default())
}

async fn create_from_flavor(
    session: &Session<'_>,
    cluster: ClusterName,
    shape: Shape,
    prepared: &PreparedHost,
    existing: Option<&View>,
) -> Result<()> {
    let record = Unfinished { shape: shape.clone() }.to_annotation();
    let mut manifest =
        Request::Shaped { cluster, shape }.prepare(Some(session.client), existing, session.observer).await?;
    manifest.cluster.set_annotation(UNFINISHED, record);
    prepared.add_to(&mut manifest);
    let cluster = apply(session, manifest, existing.is_some(), Author::Flavor).await?;
    cluster.merge(session.client, &json!({"metadata": {"annotations": {UNFINISHED: null}}})).await
}

async fn apply_manifest(
    session: &Session<'_>,
    mut manifest: Manifest,
    builtin_network: bool,
    existing: Option<&View>,
) -> Result<Goal> {
    let add_ons =
        request::list_if_served::<ClusterResourceSet>(session.client, Some(manifest.cluster.namespace())).await?;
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
    apply(session, manifest, existing.is_some(), Author::User).await?;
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

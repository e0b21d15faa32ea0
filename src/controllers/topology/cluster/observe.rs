//! Reading a topology: what the user has written, and what has been made of it.

use kube::core::{ApiResource, GroupVersionKind};

use crate::api::common::StringMap;
use crate::api::core::{
    ClassTemplateReference, Cluster, ClusterClass, Machine, MachineDeployment, MachineHealthCheck, MachinePool,
};
use crate::api::identity::Identity;
use crate::api::init_record;
use crate::api::keys::label;
use crate::contract;
use crate::object::{Dynamic, Kind, Object, Reference};
use crate::runtime::{Error, Reader, Result};
use crate::topology::upgrade::Standing;
use crate::topology::{Blueprint, Current, Part, Unit};

/// A class or template that was applied together with the Cluster may not be in the cache yet, and must not be
/// reported as missing.
pub(super) async fn class(reader: &Reader, cluster: &Cluster) -> Result<Option<ClusterClass>> {
    let Some((namespace, name)) = cluster.class_key() else { return Ok(None) };
    reader.within(namespace).confirming_absence().get(name).await
}

pub(super) fn missing_class(cluster: &Cluster) -> Error {
    let (namespace, name) = cluster.class_key().unwrap_or_default();
    Error::other(format!("ClusterClass {name} does not exist in the namespace {namespace}"))
}

/// Reads the templates that this Cluster uses. Those among `edited` stand in for the stored ones.
pub(super) async fn blueprint(
    reader: &Reader,
    cluster: Cluster,
    class: ClusterClass,
    edited: &[Dynamic],
) -> Result<Blueprint> {
    let of_class = reader.within(&class.key().namespace).ignoring_status().confirming_absence();
    let control_plane_contract =
        contract::contract_of(reader, &instance(&class.spec.control_plane.template_ref)).await?;
    let mut blueprint = Blueprint { cluster, class, templates: edited.to_vec(), control_plane_contract };

    let references = blueprint.recipes()?.into_iter().flat_map(|recipe| recipe.templates());
    for reference in references.map(|(_, reference)| reference.clone()).collect::<Vec<_>>() {
        if blueprint.template(&reference).is_ok() {
            continue;
        }
        if let Err(unserved @ contract::Error::NotInstalled { .. }) =
            contract::resolve(reader, reference.group(), &reference.kind).await?
        {
            return Err(unserved.into());
        }
        let resource = resource(&reference, &reference.kind);
        blueprint.templates.extend(of_class.get_dynamic(&resource, &reference.name).await?);
        blueprint.template(&reference)?;
    }
    Ok(blueprint)
}

pub(super) async fn current(reader: &Reader, blueprint: &Blueprint) -> Result<Current> {
    let (cluster, quiet) = (&blueprint.cluster, reader.ignoring_status());
    let mut current = unlinked(&quiet, cluster, &blueprint.class).await?;
    for (unit, reference, template) in providers(cluster, &blueprint.class) {
        if let Some(reference) = reference {
            let found = provider(&quiet, cluster, reference, template).await?;
            current.extend(found.map(|object| (unit.place(Part::Itself), object)));
        }
    }
    for (unit, worker) in workers(reader, cluster).await? {
        if let Some(twin) = current.insert(unit.place(Part::Itself), worker) {
            return Err(Error::other(format!("{} and another object are both labelled as {unit}", twin.name())));
        }
    }

    for recipe in blueprint.recipes()? {
        let unit = recipe.unit();
        for (part, template) in recipe.templates().into_iter().filter(|(part, _)| *part != Part::Itself) {
            let field = unit.reference_field(part, blueprint.control_plane_contract);
            let holder = current.get(&unit.place(Part::Itself));
            let Some(reference) = holder.and_then(|holder| holder.reference_at(&field)) else { continue };
            let place = unit.place(part);
            let wanted = if place.is_template() { resource(template, &template.kind) } else { instance(template) };
            let found = match is_of(&reference, &wanted) {
                true => quiet.get_dynamic(&wanted, &reference.name).await?,
                false => contract::find(&quiet, &reference).await?.map(|provided| provided.object),
            };
            if let Some(object) = found {
                current.insert(place, require_owned(object)?);
            }
        }
    }

    for check in quiet.members_dynamic(&MachineHealthCheck::api_resource(), cluster.name()).await? {
        let Some(unit) = checked_unit(&check) else { continue };
        // Of two, the one that is left from a predecessor of the unit is dealt with first.
        let is_in_order = current.get(&unit.place(Part::Itself)).is_some_and(|it| it.name() == check.name());
        let place = unit.place(Part::HealthCheck);
        if !(is_in_order && current.contains_key(&place)) {
            current.insert(place, check);
        }
    }
    Ok(current)
}

/// The topology's deployments and pools. Of these, only a pool's status says whether it is upgrading.
pub(super) async fn workers(reader: &Reader, cluster: &Cluster) -> Result<Vec<(Unit, Dynamic)>> {
    let mut all = reader.ignoring_status().members_dynamic(&MachineDeployment::api_resource(), cluster.name()).await?;
    all.extend(reader.members_dynamic(&MachinePool::api_resource(), cluster.name()).await?);
    Ok(all.into_iter().filter_map(|worker| Some((Unit::labelled(worker.labels())?, worker))).collect())
}

/// An infra cluster or a control plane that was created for the Cluster, which does not refer to it yet.
pub(super) async fn unlinked(reader: &Reader, cluster: &Cluster, class: &ClusterClass) -> Result<Current> {
    let mut found = Current::new();
    for (unit, reference, template) in providers(cluster, class) {
        let resource = instance(template);
        if reference.is_none() && contract::resolve(reader, &resource.group, &resource.kind).await?.is_ok() {
            let members = reader.members_dynamic(&resource, cluster.name()).await?;
            let made = members.into_iter().find(|it| is_owned(it) && it.is_owned_by(cluster));
            found.extend(made.map(|object| (unit.place(Part::Itself), object)));
        }
    }
    Ok(found)
}

/// Machines are read only during an upgrade, so that otherwise they do not wake the Cluster.
pub(super) async fn standing(
    reader: &Reader,
    cluster: &Cluster,
    blueprint: &Blueprint,
    current: &Current,
) -> Result<Standing> {
    let control_plane = match &cluster.spec.control_plane_ref {
        // In the newest version, whose cache may not have caught up with that of the class's.
        Some(reference) => contract::find(&reader.confirming_absence(), reference).await?,
        None => None,
    };
    let mut standing = Standing::of(blueprint, current, control_plane.as_ref())?;
    if !standing.is_at_rest() {
        standing.see_machines(&reader.members::<Machine>(cluster.name()).await?);
    }
    Ok(standing)
}

fn providers<'a>(
    cluster: &'a Cluster,
    class: &'a ClusterClass,
) -> [(Unit, Option<&'a Reference>, &'a ClassTemplateReference); 2] {
    [
        (Unit::Infrastructure, cluster.spec.infrastructure_ref.as_ref(), &class.spec.infrastructure.template_ref),
        (Unit::ControlPlane, cluster.spec.control_plane_ref.as_ref(), &class.spec.control_plane.template_ref),
    ]
}

/// One that is missing is not made again, since its successor would not be the same cluster. The exception is a Cluster
/// that is known to be new, and has the references of the export that it was made from.
async fn provider(
    reader: &Reader,
    cluster: &Cluster,
    reference: &Reference,
    template: &ClassTemplateReference,
) -> Result<Option<Dynamic>> {
    let (resource, Reference { kind, name, .. }) = (instance(template), reference);
    if !is_of(reference, &resource) {
        return Err(Error::other(format!(
            "The Cluster has the {kind} {name}, but its class makes a {}",
            resource.kind
        )));
    }
    let is_new = Identity::confirmed(&cluster.metadata).is_some()
        && cluster.annotation(init_record::ANNOTATION).is_none()
        && cluster.status.initialization.control_plane_initialized != Some(true);
    match reader.confirming_absence().get_dynamic(&resource, name).await? {
        Some(found) => require_owned(found).map(Some),
        None if is_new => Ok(None),
        None => Err(Error::other(format!("The Cluster refers to {kind} {name}, which does not exist"))),
    }
}

fn checked_unit(check: &Dynamic) -> Option<Unit> {
    let selected: StringMap = check.field("spec.selector.matchLabels").filter(|_| is_owned(check))?;
    Unit::labelled(&selected).or(selected.contains_key(label::CONTROL_PLANE).then_some(Unit::ControlPlane))
}

pub(super) fn is_owned(object: &impl Object) -> bool {
    object.label(label::TOPOLOGY_OWNED).is_some()
}

fn require_owned(object: Dynamic) -> Result<Dynamic> {
    if is_owned(&object) {
        return Ok(object);
    }
    let (kind, name) = (&object.resource.kind, object.name());
    Err(Error::other(format!("{kind} {name} lacks the label {}, so it is left alone", label::TOPOLOGY_OWNED)))
}

fn is_of(reference: &Reference, resource: &ApiResource) -> bool {
    reference.api_group == resource.group && reference.kind == resource.kind
}

/// What is made from a template, in the template's API version.
fn instance(template: &ClassTemplateReference) -> ApiResource {
    resource(template, contract::cloned_kind(&template.kind))
}

pub(super) fn resource(template: &ClassTemplateReference, kind: &str) -> ApiResource {
    let version = template.api_version.rsplit('/').next().unwrap_or_default();
    ApiResource::from_gvk(&GroupVersionKind::gvk(template.group(), version, kind))
}

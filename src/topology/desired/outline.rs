//! What is settled about a unit before its templates are patched: names, version and metadata.

use kube::core::ApiResource;
use serde_json::{Value, json};

use super::super::patches::{self, Holder, Target, TemplateRole};
use super::super::{Blueprint, Current, Error, Part, Place, Recipe, Unit, timeouts};
use super::Succession;
use crate::api::common::{StringMap, TemplateMeta};
use crate::api::core::{ClassNaming, Cluster, MachineDeletionSpec, MachineDeployment, MachinePool};
use crate::api::keys::{annotation, label};
use crate::api::naming;
use crate::api::version::Version;
use crate::contract;
use crate::object::{Dynamic, Kind, Object, Reference};

pub(super) struct Outline<'a> {
    pub(super) blueprint: &'a Blueprint,
    pub(super) recipe: Recipe<'a>,
    pub(super) unit: Unit,
    pub(super) name: String,
    pub(super) version: String,
    /// Its changes wait for its next version, so that its Machines are replaced only once.
    pub(super) is_held: bool,
    /// For the unit and for its Machines.
    pub(super) metadata: TemplateMeta,
    pub(super) timeouts: MachineDeletionSpec,
    pub(super) parts: Vec<Source<'a>>,
}

/// An object that is made from a template of the class.
pub(super) struct Source<'a> {
    pub(super) part: Part,
    pub(super) name: String,
    pub(super) template: &'a Dynamic,
    /// The kind of the object, which for a copy is that of the template.
    kind: &'a str,
    /// What the object has in place of the template's `spec.template.spec`, if it exists.
    in_use: Option<&'a Value>,
}

impl<'a> Outline<'a> {
    pub(super) fn new(
        blueprint: &'a Blueprint,
        current: &'a Current,
        recipe: Recipe<'a>,
        version: &Version,
        is_held: bool,
        seed: &str,
    ) -> Result<Self, Error> {
        let unit = recipe.unit();
        let existing = current.get(&unit.place(Part::Itself));
        let reference = match unit {
            Unit::Infrastructure => blueprint.cluster.spec.infrastructure_ref.as_ref(),
            Unit::ControlPlane => blueprint.cluster.spec.control_plane_ref.as_ref(),
            Unit::Deployment(_) | Unit::Pool(_) => None,
        };
        let name = match existing.map(Object::name).or(reference.map(|reference| reference.name.as_str())) {
            Some(name) => name.to_owned(),
            None => new_name(blueprint, &unit.place(Part::Itself), recipe.naming(), seed)?,
        };

        let mut parts = Vec::new();
        for (part, reference) in recipe.templates() {
            let (place, template) = (unit.place(part), blueprint.template(reference)?);
            let kind = if place.is_template() { &reference.kind } else { contract::cloned_kind(&reference.kind) };
            let field = unit.reference_field(part, blueprint.control_plane_contract);
            let in_use = existing.and_then(|object| object.reference_at(&field));
            let name = match in_use.filter(|it| it.kind == kind && it.api_group == reference.group()) {
                _ if part == Part::Itself => name.clone(),
                Some(in_use) => in_use.name,
                None => new_name(blueprint, &place, &ClassNaming::default(), seed)?,
            };
            let spec = current.get(&place).and_then(|object| object.body.get("spec"));
            let in_use = spec.and_then(|spec| spec.pointer(if place.is_template() { "/template/spec" } else { "" }));
            parts.push(Source { part, name, template, kind, in_use });
        }

        let mut metadata = recipe.metadata();
        metadata.labels.extend(topology_labels(&blueprint.cluster, &unit));
        metadata
            .annotations
            .retain(|key, _| key != annotation::DEFER_UPGRADE && key != annotation::HOLD_UPGRADE_SEQUENCE);
        let timeouts = timeouts(blueprint.topology()?, Some(&blueprint.class), &unit);
        Ok(Self { blueprint, recipe, unit, name, version: version.to_string(), is_held, metadata, timeouts, parts })
    }

    pub(super) fn cluster_name(&self) -> String {
        self.blueprint.cluster.name().to_owned()
    }

    pub(super) fn source(&self, part: Part) -> Option<&Source<'a>> {
        self.parts.iter().find(|source| source.part == part)
    }

    pub(super) fn reference(&self, part: Part) -> Option<Reference> {
        self.source(part).map(|source| Reference {
            api_group: source.template.resource.group.clone(),
            kind: source.kind.to_owned(),
            name: source.name.clone(),
        })
    }

    /// The labels that tell the unit's objects from all others.
    pub(super) fn selector(&self) -> StringMap {
        topology_labels(&self.blueprint.cluster, &self.unit)
    }

    /// Gives an object its name, its owner and its metadata.
    pub(super) fn claim(&self, object: &mut Dynamic, part: Part, name: &str) {
        let cluster = &self.blueprint.cluster;
        let mut labels = self.selector();
        match part {
            Part::Itself => {
                labels.clone_from(&self.metadata.labels);
                self.metadata.annotations.iter().for_each(|(key, value)| object.set_annotation(key, value));
            }
            Part::HealthCheck => labels = topology_labels(cluster, &Unit::ControlPlane),
            Part::Bootstrap | Part::Machines => {}
        }
        object.metadata.labels.get_or_insert_default().extend(labels);
        object.metadata.name = Some(name.to_owned());
        object.metadata.namespace.clone_from(&cluster.metadata.namespace);
        // Owned from its creation, so that it goes with the Cluster even if nothing ever comes to refer to it.
        let is_provider = part == Part::Itself && self.unit.worker_name().is_none();
        object.set_owner(if is_provider { cluster.as_controller() } else { cluster.as_owner() });
    }

    /// An object of one of Cluster API's own kinds, which has the unit's name.
    pub(super) fn object<K: Kind>(&self, part: Part, spec: Value) -> Dynamic {
        let body = json!({"spec": spec});
        let mut object = Dynamic { resource: K::api_resource(), metadata: Default::default(), body };
        self.claim(&mut object, part, &self.name);
        object
    }

    /// The same template and the same new spec always give the same successor.
    pub(super) fn succession(&self, place: &Place, template: &Dynamic) -> Result<Succession, Error> {
        let seed = json!([template.name(), template.body]).to_string();
        let field = self.unit.reference_field(place.part, self.blueprint.control_plane_contract) + ".name";
        Ok(Succession { name: new_name(self.blueprint, place, &ClassNaming::default(), &seed)?, field })
    }

    /// One for each of `parts`.
    pub(super) fn targets(&self) -> impl Iterator<Item = Target> {
        self.parts.iter().map(|source| {
            let role = match self.recipe {
                Recipe::Infrastructure(_) => TemplateRole::InfrastructureCluster,
                Recipe::ControlPlane(..) if source.part == Part::Itself => TemplateRole::ControlPlane,
                Recipe::ControlPlane(..) => TemplateRole::ControlPlaneMachines,
                Recipe::Deployment(own, _) => TemplateRole::MachineDeployment { class: own.class.clone() },
                Recipe::Pool(own, _) => TemplateRole::MachinePool { class: own.class.clone() },
            };
            // What an extension is sent must not change with the template's status or owners.
            let Dynamic { resource, metadata, body } = source.template;
            let mut annotations = source.template.annotations().clone();
            annotations.retain(|key, _| !annotation::COPIES.contains(&key.as_str()));
            let template = json!({
                "apiVersion": resource.api_version,
                "kind": resource.kind,
                "metadata": {
                    "name": metadata.name,
                    "namespace": metadata.namespace,
                    "labels": source.template.labels(),
                    "annotations": annotations,
                },
                "spec": body.get("spec"),
            });
            Target {
                role,
                holder: self.holder(source.part),
                part: self.builtin(),
                template,
                in_use: source.in_use.cloned(),
            }
        })
    }

    /// The object that will refer to what is made from a template.
    fn holder(&self, part: Part) -> Holder {
        let cluster = &self.blueprint.cluster;
        let namespace = cluster.key().namespace;
        let field = self.unit.reference_field(part, self.blueprint.control_plane_contract);
        let kind_of = |resource: ApiResource| (resource.api_version, resource.kind);
        let in_cluster = |field: &str| (kind_of(Cluster::api_resource()), self.cluster_name(), field.to_owned());
        let ((api_version, kind), name, field_path) = match self.recipe {
            Recipe::Infrastructure(_) => in_cluster("spec.infrastructureRef"),
            Recipe::ControlPlane(..) if part == Part::Itself => in_cluster("spec.controlPlaneRef"),
            Recipe::ControlPlane(_, class) => {
                let template = &class.template_ref;
                let kind = contract::cloned_kind(&template.kind).to_owned();
                ((template.api_version.clone(), kind), self.name.clone(), field)
            }
            Recipe::Deployment(..) => (kind_of(MachineDeployment::api_resource()), self.name.clone(), field),
            Recipe::Pool(..) => (kind_of(MachinePool::api_resource()), self.name.clone(), field),
        };
        Holder { api_version, kind, namespace, name, field_path }
    }

    /// What patches may know about the unit.
    fn builtin(&self) -> Option<patches::Part> {
        let (class, replicas, variables) = match self.recipe {
            Recipe::Infrastructure(_) => return None,
            Recipe::ControlPlane(own, _) => (None, own.replicas, &own.variables),
            Recipe::Deployment(own, _) => (Some(own.class.clone()), own.replicas, &own.variables),
            Recipe::Pool(own, _) => (Some(own.class.clone()), own.replicas, &own.variables),
        };
        let name_of = |part| self.source(part).map(|source| source.name.clone());
        // A control plane also has the metadata that its template gives it.
        let own = self.source(Part::Itself).and_then(|source| contract::instantiate(source.template).ok());
        let inherited = own.map(|object| object.metadata).unwrap_or_default();
        let merged =
            |base: Option<StringMap>, ours: &StringMap| base.into_iter().flatten().chain(ours.clone()).collect();
        Some(patches::Part {
            name: self.name.clone(),
            topology_name: self.unit.worker_name().map(str::to_owned),
            class,
            version: Some(self.version.clone()),
            replicas,
            labels: merged(inherited.labels, &self.metadata.labels),
            annotations: merged(inherited.annotations, &self.metadata.annotations),
            bootstrap_name: name_of(Part::Bootstrap),
            infrastructure_name: name_of(Part::Machines),
            overrides: variables.overrides.clone(),
        })
    }
}

/// Its random part derives from `seed`. So a pass that repeats one that was cut short picks the same name, and finds
/// what that one made instead of making it twice.
fn new_name(blueprint: &Blueprint, place: &Place, rule: &ClassNaming, seed: &str) -> Result<String, Error> {
    let part = match &place.unit {
        Unit::Infrastructure | Unit::ControlPlane => naming::Part::Cluster,
        Unit::Deployment(name) => naming::Part::Deployment(name),
        Unit::Pool(name) => naming::Part::Pool(name),
    };
    let random = naming::seeded_suffix(&format!("{seed}/{place}"));
    naming::part_name(rule, part, blueprint.cluster.name(), &random).map_err(|cause| Error::Naming {
        class: blueprint.class.name().to_owned(),
        unit: place.unit.clone(),
        cause,
    })
}

fn topology_labels(cluster: &Cluster, unit: &Unit) -> StringMap {
    let common = [(label::CLUSTER_NAME, cluster.name()), (label::TOPOLOGY_OWNED, "")];
    common.into_iter().map(|(key, value)| (key.to_owned(), value.to_owned())).chain(unit.label()).collect()
}

//! The objects that a topology calls for.

mod control_plane;
mod fields;
mod health_check;
mod outline;
mod workers;

use std::collections::BTreeSet;

use serde_json::Value;

pub(super) use self::fields::put;
pub(crate) use self::fields::set_timeouts;
use self::outline::Outline;
use super::patches::{Patcher, Target};
use super::upgrade::Turn;
use super::{Blueprint, Current, Error, Part, Place, Recipe, Unit, Versions};
use crate::api::keys::annotation;
use crate::contract;
use crate::object::{Dynamic, Object};

#[derive(Debug, Default)]
pub(crate) struct Desired {
    /// Templates come before the unit that refers to them.
    pub(crate) intents: Vec<Intent>,
    /// Objects that the topology no longer has a place for.
    pub(super) surplus: Vec<(Place, Dynamic)>,
}

/// The fields of one object that the topology has an opinion on.
#[derive(Debug)]
pub(crate) struct Intent {
    pub(crate) place: Place,
    pub(crate) object: Dynamic,
    pub(crate) current: Option<Dynamic>,
    pub(super) succession: Option<Succession>,
}

/// How a template is replaced, should its spec turn out to differ.
#[derive(Debug)]
pub(super) struct Succession {
    pub(super) name: String,
    /// Where its unit names it.
    pub(super) field: String,
}

/// A topology whose objects have their names, and whose templates are out for patching.
pub(crate) struct Draft<'a> {
    current: &'a Current,
    outlines: Vec<Outline<'a>>,
}

impl<'a> Draft<'a> {
    /// The names of new objects derive from `seed`.
    pub(crate) fn new(
        blueprint: &'a Blueprint,
        current: &'a Current,
        versions: &Versions,
        seed: &str,
    ) -> Result<(Self, Patcher), Error> {
        let mut outlines = Vec::new();
        for recipe in blueprint.recipes()? {
            let (version, is_held) = match versions.turn(&recipe.unit()) {
                Turn::Take(version) => (version, false),
                Turn::Keep(version) => (version, true),
                Turn::Unborn => continue,
            };
            outlines.push(Outline::new(blueprint, current, recipe, version, is_held, seed)?);
        }
        let targets = outlines.iter().flat_map(Outline::targets).collect();
        Ok((Self { current, outlines }, Patcher::new(&blueprint.class, &blueprint.cluster, targets)))
    }

    /// `patched` is what the [`Patcher`] has made of the templates.
    pub(crate) fn finish(self, patched: Vec<Target>) -> Result<Desired, Error> {
        let mut specs = patched.into_iter().map(|mut target| target.template.get_mut("spec").map(Value::take));
        let mut desired = Desired::default();
        let mut wanted = BTreeSet::new();

        for outline in &self.outlines {
            let mut objects = objects(outline, specs.by_ref().take(outline.parts.len()).collect())?;
            objects.sort_by_key(|(part, _)| *part);
            let is_going = self.current.get(&outline.unit.place(Part::Itself)).is_some_and(Object::is_deleting);
            for (part, object) in objects {
                let place = outline.unit.place(part);
                wanted.insert(place.clone());
                // A health check starts no rollout, so it has no reason to wait for an upgrade.
                if !is_going && (!outline.is_held || part == Part::HealthCheck) {
                    self.add(&mut desired, outline, place, object)?;
                }
            }
        }

        // Templates go with the last MachineSet that uses them, and a pool takes its parts along.
        let is_surplus =
            |place: &Place| matches!(place.part, Part::Itself | Part::HealthCheck) && !wanted.contains(place);
        let surplus = self.current.iter().filter(|(place, object)| is_surplus(place) && !object.is_deleting());
        desired.surplus.extend(surplus.map(|(place, object)| (place.clone(), object.clone())));
        Ok(desired)
    }

    fn add(&self, desired: &mut Desired, outline: &Outline<'_>, place: Place, object: Dynamic) -> Result<(), Error> {
        let mut current = self.current.get(&place).cloned();
        // A class may change the kind of a bootstrap template, and a health check follows the name of its unit.
        let replaced = current.take_if(|it| it.to_reference() != object.to_reference());
        desired.surplus.extend(replaced.filter(|_| !place.is_template()).map(|old| (place.clone(), old)));

        if !current.as_ref().is_some_and(Object::is_deleting) {
            let succession = place.is_template().then(|| outline.succession(&place, &object)).transpose()?;
            desired.intents.push(Intent { place, object, current, succession });
        }
        Ok(())
    }
}

/// All objects of one unit, given the patched specs of its templates.
fn objects(outline: &Outline<'_>, specs: Vec<Option<Value>>) -> Result<Vec<(Part, Dynamic)>, Error> {
    let mut objects = Vec::new();
    for (source, spec) in outline.parts.iter().zip(specs) {
        let mut template = source.template.clone();
        template.body = Value::from_iter(spec.map(|spec| ("spec", spec)));
        let is_template = outline.unit.place(source.part).is_template();
        let mut object = if is_template { copy(template) } else { contract::instantiate(&template)? };
        object.body = Value::from_iter(object.body.get_mut("spec").map(|spec| ("spec", spec.take())));
        outline.claim(&mut object, source.part, &source.name);
        if source.part == Part::Itself {
            fields::drop_empty_endpoint(&mut object);
        }
        if let (Recipe::ControlPlane(own, class), Part::Itself) = (outline.recipe, source.part) {
            control_plane::complete(&mut object, outline, own, class);
        }
        objects.push((source.part, object));
    }

    match outline.recipe {
        Recipe::Deployment(own, class) => objects.push((Part::Itself, workers::deployment(outline, own, class))),
        Recipe::Pool(own, class) => objects.push((Part::Itself, workers::pool(outline, own, class))),
        Recipe::Infrastructure(_) | Recipe::ControlPlane(..) => {}
    }
    objects.extend(health_check::of(outline).map(|check| (Part::HealthCheck, check)));
    Ok(objects)
}

/// The cluster's own copy of a template of the class.
fn copy(template: Dynamic) -> Dynamic {
    let mut copy = Dynamic { metadata: Default::default(), ..template.clone() };
    let mut annotations = template.annotations().clone();
    annotations.retain(|key, _| !annotation::COPIES.contains(&key.as_str()));
    (copy.metadata.labels, copy.metadata.annotations) = (template.metadata.labels.clone(), Some(annotations));
    let group_kind = format!("{}.{}", template.resource.kind, template.resource.group);
    copy.set_annotation(annotation::CLONED_FROM_NAME, template.name());
    copy.set_annotation(annotation::CLONED_FROM_GROUP_KIND, group_kind);
    copy
}

impl Unit {
    /// Where the unit refers to its bootstrap config or to its machines' infrastructure.
    pub(crate) fn reference_field(&self, part: Part, control_plane_contract: contract::Contract) -> String {
        let field = if part == Part::Bootstrap { "bootstrap.configRef" } else { "infrastructureRef" };
        format!("{}.{field}", fields::machine_spec(self, control_plane_contract))
    }
}

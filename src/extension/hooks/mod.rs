//! What each hook is sent and what it answers, in the JSON of `hooks.runtime.cluster.x-k8s.io`.

mod in_place;
mod lifecycle;
mod patch;
mod upgrade_plan;
mod variables;

use serde::Serialize;
use serde::de::DeserializeOwned;
use serde_json::{Value, json};

pub(crate) use self::in_place::{
    CanUpdateMachine, CanUpdateMachineSet, MachineObjects, MachineSetObjects, UPDATE_MACHINE,
};
pub(crate) use self::lifecycle::{Arrival, Lifecycle, Move};
pub(crate) use self::patch::Patch;
pub(crate) use self::upgrade_plan::Plans;
use crate::api::keys::annotation;
use crate::object::Object;
use crate::runtime::Result;

pub(super) const API_VERSION: &str = "hooks.runtime.cluster.x-k8s.io/v1alpha1";

pub(super) const ALL: [&str; 16] = [
    "BeforeClusterCreate",
    "AfterControlPlaneInitialized",
    "BeforeClusterUpgrade",
    "BeforeControlPlaneUpgrade",
    "AfterControlPlaneUpgrade",
    "BeforeWorkersUpgrade",
    "AfterWorkersUpgrade",
    "AfterClusterUpgrade",
    "BeforeClusterDelete",
    "DiscoverVariables",
    "GeneratePatches",
    "ValidateTopology",
    "GenerateUpgradePlan",
    "CanUpdateMachine",
    "CanUpdateMachineSet",
    "UpdateMachine",
];

/// The request of a hook that only informs us: it goes to one handler, and the answer can be remembered.
pub(crate) trait Question: Serialize + Sync {
    const HOOK: &'static str;
    type Answer: DeserializeOwned;
}

/// An object as extensions see it: without its status, and without the copy of itself that kubectl leaves in it.
pub(crate) fn portrait(object: &impl Object) -> Result<Value> {
    let mut object = object.clone();
    object.metadata_mut().managed_fields = None;
    object.remove_annotation(annotation::LAST_APPLIED);
    let mut portrait = object.encode()?;
    json_patch::merge(&mut portrait, &json!({"status": null}));
    Ok(portrait)
}

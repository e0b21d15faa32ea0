//! Creating a Machine with its infra machine and bootstrap config, safely against a crash at any write.

use super::template::cloned_kind;
use super::{inherit, owned_by, resolve};
use crate::api::common::{InheritedKeys, TemplateMeta};
use crate::api::core::Machine;
use crate::api::keys::{finalizer, label};
use crate::object::{Dynamic, Object, Reference};
use crate::runtime::{Pass, Result};

/// A Machine's provider objects, still without names.
#[derive(Clone)]
pub(crate) struct MachineParts {
    pub(crate) infrastructure: Dynamic,
    pub(crate) bootstrap: Option<Dynamic>,
}

/// Creates the parts under the Machine's name, then the Machine, which `owner` controls. All three inherit
/// `metadata`. If this fails halfway, [`sweep_parts`] removes the rest.
pub(crate) async fn create_machine(
    pass: &Pass,
    owner: &impl Object,
    mut machine: Machine,
    metadata: &TemplateMeta,
    parts: MachineParts,
) -> Result<Machine> {
    let (name, cluster) = (machine.name().to_owned(), machine.spec.cluster_name.clone());
    let create = |mut part: Dynamic| {
        part.metadata.name = Some(name.clone());
        inherit(&mut part, metadata, &InheritedKeys::default());
        part.set_label(label::CLUSTER_NAME, &cluster);
        part.set_owner(owner.as_owner());
        pass.create(part)
    };
    if let Some(config) = parts.bootstrap {
        machine.spec.bootstrap.config_ref = Some(create(config).await?.to_reference());
    }
    machine.spec.infrastructure_ref = create(parts.infrastructure).await?.to_reference();

    inherit(&mut machine, metadata, &InheritedKeys::default());
    machine.set_owner(owner.as_controller());
    // With the finalizer from birth, not even an immediate deletion strands the parts.
    machine.metadata.finalizers = Some(vec![finalizer::MACHINE.to_owned()]);
    pass.create(machine).await
}

/// Deletes the parts that `owner` made for a Machine that never came to be. `kinds` are its references to
/// templates, or to the parts' kinds themselves.
pub(crate) async fn sweep_parts(pass: &Pass, owner: &impl Object, cluster: &str, kinds: &[&Reference]) -> Result<()> {
    let reader = pass.ignoring_status().only([owned_by(owner)]);
    for reference in kinds {
        let Ok(served) = resolve(&reader, &reference.api_group, cloned_kind(&reference.kind)).await? else { continue };
        for part in reader.members_dynamic(&served.resource, cluster).await? {
            let unclaimed = part.owner::<Machine>().is_none() && !part.is_deleting();
            // Only the owner's passes create Machines, and they never overlap: what is missing now stays missing.
            if unclaimed
                && reader.get::<Machine>(part.name()).await?.is_none()
                && reader.live().get::<Machine>(part.name()).await?.is_none()
            {
                pass.delete(&part).await?;
            }
        }
    }
    Ok(())
}

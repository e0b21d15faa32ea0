//! What an outdated Machine would become if it were updated in place, and whether the extension can do that.

use super::observe::Instance;
use super::outdated;
use crate::api::bootstrap::{KubeadmConfig, KubeadmConfigSpec};
use crate::api::control_plane::KubeadmControlPlane;
use crate::contract;
use crate::extension::Extensions;
use crate::extension::in_place::{Rewrite, Subject, Updater};
use crate::object::Dynamic;
use crate::runtime::{Pass, Result};

/// The changes to the Machine's parts, if an extension has agreed to them. `template` is the infrastructure's.
pub(crate) async fn negotiate(
    pass: &Pass,
    extensions: &Extensions,
    plane: &KubeadmControlPlane,
    instance: &Instance,
    template: Option<&Dynamic>,
) -> Result<Option<[Rewrite; 2]>> {
    let Instance { machine, config: Some(config), infra: Some(infra) } = instance else { return Ok(None) };
    let caller = extensions.of(pass).await?;
    let Some((updater, template)) = Updater::of_machines(&caller)?.zip(template) else { return Ok(None) };

    let mut new_infra = infra.clone();
    if outdated::has_other_template(plane, infra) {
        let origin = contract::origin_of(pass, infra).await?;
        new_infra = contract::remodel(infra, origin.as_ref(), &contract::instantiate(template)?);
    }
    let with_spec = |spec: KubeadmConfigSpec| Dynamic::erase(&KubeadmConfig { spec, ..config.clone() });
    let new_spec = outdated::updated_config(plane, &config.spec);

    // The extension is shown only what tells Machines apart, and so no join token either.
    let version = machine.spec.version.as_deref().unwrap_or_default();
    let current = Subject {
        object: machine.clone(),
        infrastructure: infra.clone(),
        bootstrap: Some(with_spec(outdated::essence(config.spec.clone(), version))?),
    };
    let mut desired = Subject {
        object: machine.clone(),
        infrastructure: new_infra,
        bootstrap: Some(with_spec(outdated::essence(new_spec.clone(), &plane.spec.version))?),
    };
    desired.object.spec.version = Some(plane.spec.version.clone());
    if !updater.can_update_machine(&current, &desired).await? {
        return Ok(None);
    }
    Ok(Some([
        Rewrite { current: current.infrastructure, desired: desired.infrastructure },
        Rewrite { current: Dynamic::erase(config)?, desired: with_spec(new_spec)? },
    ]))
}

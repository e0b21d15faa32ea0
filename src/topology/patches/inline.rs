//! The patches that a class spells out.

use std::collections::HashMap;

use json_patch::PatchOperation;
use serde::Deserialize;
use serde_json::{Value, json};

use super::series::Series;
use super::variables::Visible;
use super::{Target, TemplateRole};
use crate::api::conversion::served;
use crate::api::core::{ClassPatch, JsonPatch, JsonPatchOp, JsonPatchValue, PatchSelector, PatchSelectorClasses};
use crate::render::template;

pub(super) fn apply(
    patch: &ClassPatch,
    variables: &Visible<'_>,
    series: Series,
    target: &mut Target,
) -> Result<(), String> {
    let definitions = patch.definitions.iter().flatten().enumerate();
    let selecting: Vec<_> = definitions.filter(|(_, definition)| selects(&definition.selector, target)).collect();
    if selecting.is_empty() {
        return Ok(());
    }
    let variables = variables.merged(target);
    if let Some(condition) = &patch.enabled_if {
        let infra_cluster = series.infra_cluster(target, &patch.name, "enabledIf", 0);
        let verdict = evaluate(condition, &variables, &infra_cluster)
            .map_err(|cause| format!("enabledIf, for the {target}: {cause}"))?;
        if verdict != true {
            return Ok(());
        }
    }
    let mut turns = HashMap::new();
    for (outer, definition) in selecting {
        for (inner, operation) in definition.json_patches.iter().enumerate() {
            let turn = turns.entry(&operation.path).and_modify(|turn| *turn += 1).or_insert(0);
            let infra_cluster = series.infra_cluster(target, &patch.name, &operation.path, *turn);
            perform(operation, &variables, &infra_cluster, &mut target.template)
                .map_err(|cause| format!("definitions[{outer}].jsonPatches[{inner}], for the {target}: {cause}"))?;
        }
    }
    Ok(())
}

fn selects(selector: &PatchSelector, target: &Target) -> bool {
    let resources = &selector.match_resources;
    let names = |classes: &Option<PatchSelectorClasses>, class| classes.as_ref().is_some_and(|it| it.matches(class));
    target.template["apiVersion"] == selector.api_version
        && target.template["kind"] == selector.kind
        && match &target.role {
            TemplateRole::InfrastructureCluster => resources.infrastructure_cluster == Some(true),
            TemplateRole::ControlPlane | TemplateRole::ControlPlaneMachines => resources.control_plane == Some(true),
            TemplateRole::MachineDeployment { class } => names(&resources.machine_deployment_class, class),
            TemplateRole::MachinePool { class } => names(&resources.machine_pool_class, class),
        }
}

fn perform(operation: &JsonPatch, variables: &Value, infra_cluster: &str, template: &mut Value) -> Result<(), String> {
    let JsonPatch { op, path, value, value_from } = operation;
    let value = match value_from {
        _ if *op == JsonPatchOp::Remove => Value::Null,
        Some(JsonPatchValue { variable: Some(name), .. }) => {
            look_up(variables, name).ok_or_else(|| format!("the variable {name} has no value"))?.clone()
        }
        Some(JsonPatchValue { template: Some(text), .. }) => evaluate(text, variables, infra_cluster)?,
        _ => value.clone().unwrap_or_default(),
    };
    if *op == JsonPatchOp::Add {
        served::restore_parent(template, path);
    }
    let operation = PatchOperation::deserialize(json!({"op": op, "path": path, "value": value}))
        .map_err(|_| format!("{path} is not a JSON pointer"))?;
    json_patch::patch(template, &[operation]).map_err(|_| match op {
        JsonPatchOp::Add => format!("cannot add {path}, as the template has no place for it: add its parent first"),
        _ => format!("cannot {op} {path}, which the template does not have"),
    })
}

/// Follows a path such as `a.b[0].c`.
fn look_up<'a>(variables: &'a Value, path: &str) -> Option<&'a Value> {
    path.split('.').try_fold(variables, |value, step| {
        let mut pieces = step.split('[');
        let field = value.get(pieces.next()?)?;
        pieces.try_fold(field, |list, index| list.get(index.strip_suffix(']')?.parse::<usize>().ok()?))
    })
}

/// A template's output is YAML.
fn evaluate(text: &str, variables: &Value, infra_cluster: &str) -> Result<Value, String> {
    let output = template::render_patch(text, variables, infra_cluster).map_err(|error| error.to_string())?;
    template::read_output(&output).map_err(|error| format!("the template gives {error}"))
}

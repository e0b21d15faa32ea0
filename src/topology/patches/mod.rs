//! Fits a class's templates to one Cluster, patch by patch.
//!
//! An external patch needs I/O, so the [`Patcher`] stops at it and hands out a [`Call`]:
//!
//! ```text
//! while let Some(call) = patcher.advance()? {
//!     patcher.answer(&call, &ask(&call).await?)?;
//! }
//! let patched = patcher.finish();
//! ```

mod external;
mod inline;
mod outcome;
mod series;
#[cfg(test)]
mod tests;
mod variables;

use std::collections::VecDeque;

use serde::Serialize;
use serde_json::Value;

pub(crate) use self::external::{Call, Hook};
use self::series::Series;
use self::variables::Variables;
use crate::api::common::StringMap;
use crate::api::conversion::served;
use crate::api::core::{ClassPatch, Cluster, ClusterClass, ClusterVariable, INLINE};

/// One copy of a template. Each deployment and pool has its own.
#[derive(Clone, Debug, PartialEq)]
pub(crate) struct Target {
    pub(crate) role: TemplateRole,
    pub(crate) holder: Holder,
    pub(crate) part: Option<Part>,
    /// In the API version that the class names, which is the one that its patches are written for.
    pub(crate) template: Value,
    /// What an earlier pass has made of its `spec.template.spec`, if anything.
    pub(crate) in_use: Option<Value>,
}

/// What a template is for, as selectors tell them apart.
#[derive(Clone, Debug, PartialEq)]
pub(crate) enum TemplateRole {
    InfrastructureCluster,
    ControlPlane,
    ControlPlaneMachines,
    MachineDeployment { class: String },
    MachinePool { class: String },
}

/// The field that will refer to what is made from a template.
#[derive(Clone, Debug, Default, PartialEq, Serialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Holder {
    pub(crate) api_version: String,
    pub(crate) kind: String,
    pub(crate) namespace: String,
    pub(crate) name: String,
    pub(crate) field_path: String,
}

/// What patches may know about the control plane, deployment or pool that a template is for.
#[derive(Clone, Debug, Default, PartialEq)]
pub(crate) struct Part {
    pub(crate) name: String,
    pub(crate) topology_name: Option<String>,
    pub(crate) class: Option<String>,
    /// The one that it is to have now, which lags the Cluster's during an upgrade.
    pub(crate) version: Option<String>,
    pub(crate) replicas: Option<i32>,
    pub(crate) labels: StringMap,
    pub(crate) annotations: StringMap,
    pub(crate) bootstrap_name: Option<String>,
    pub(crate) infrastructure_name: Option<String>,
    pub(crate) overrides: Vec<ClusterVariable>,
}

#[derive(Debug, thiserror::Error)]
#[error("patch {patch} of ClusterClass {class} fails: {cause}")]
pub(crate) struct Error {
    class: String,
    patch: String,
    cause: String,
}

pub(crate) struct Patcher {
    class: String,
    variables: Variables,
    steps: VecDeque<Step>,
    targets: Vec<Target>,
    originals: Vec<Value>,
    /// One for each target.
    series: Vec<Series>,
}

enum Step {
    Inline(ClassPatch),
    External(Call),
}

impl Patcher {
    /// The Cluster's variables must have their defaults.
    pub(crate) fn new(class: &ClusterClass, cluster: &Cluster, mut targets: Vec<Target>) -> Self {
        let patches = &class.spec.patches;
        let changes = patches.iter().filter_map(|patch| match patch.external {
            None => Some(Step::Inline(patch.clone())),
            Some(_) => Call::of(patch, Hook::GeneratePatches).map(Step::External),
        });
        let checks = patches.iter().filter_map(|patch| Call::of(patch, Hook::ValidateTopology)).map(Step::External);
        let (namespace, name) = (class.metadata.namespace.as_deref(), class.metadata.name.as_deref());
        let originals = targets.iter().map(|target| target.template.clone()).collect();
        targets.iter_mut().for_each(|target| served::add(&mut target.template));
        let variables = Variables::new(class, cluster);
        let series = targets.iter().map(|target| Series::of(target, patches, &variables.of(INLINE))).collect();
        Self {
            class: namespace.into_iter().chain(name).collect::<Vec<_>>().join("/"),
            variables,
            series,
            steps: changes.chain(checks).collect(),
            originals,
            targets,
        }
    }

    /// Applies inline patches until an extension is due. A call that gets no answer is skipped.
    pub(crate) fn advance(&mut self) -> Result<Option<Call>, Error> {
        while let Some(step) = self.steps.pop_front() {
            match step {
                Step::Inline(patch) => {
                    let variables = self.variables.of(INLINE);
                    let mut targets = self.targets.iter_mut().zip(&self.series);
                    let applied = targets.try_for_each(|(it, series)| inline::apply(&patch, &variables, *series, it));
                    applied.map_err(|cause| self.blame(&patch.name, cause))?;
                }
                Step::External(mut call) => {
                    call.request = external::request(call.hook, &self.variables.of(&call.patch), &self.targets);
                    return Ok(Some(call));
                }
            }
        }
        Ok(None)
    }

    /// Takes an extension's successful response to `call`.
    pub(crate) fn answer(&mut self, call: &Call, response: &Value) -> Result<(), Error> {
        match call.hook {
            Hook::GeneratePatches => external::apply(response, &mut self.targets)
                .map_err(|cause| self.blame(&call.patch, format!("the answer of {}: {cause}", call.extension))),
            Hook::ValidateTopology => Ok(()),
        }
    }

    /// The targets in the order given, with those changes that a patch may make.
    pub(crate) fn finish(self) -> Vec<Target> {
        let finished = |(mut target, original): (Target, Value)| {
            served::remove(&mut target.template, &original);
            Target { template: outcome::permitted(original, &target.template, &target.role), ..target }
        };
        self.targets.into_iter().zip(self.originals).map(finished).collect()
    }

    fn blame(&self, patch: &str, cause: String) -> Error {
        Error { class: self.class.clone(), patch: patch.to_owned(), cause }
    }
}

impl std::fmt::Display for Target {
    fn fmt(&self, f: &mut std::fmt::Formatter<'_>) -> std::fmt::Result {
        f.write_str(self.template["kind"].as_str().unwrap_or("template"))?;
        match self.part.as_ref().and_then(|part| part.topology_name.as_ref()) {
            Some(worker) => write!(f, " of {worker}"),
            None => Ok(()),
        }
    }
}

//! ClusterResourceSet: owns its resources, enrols the Clusters that it selects, and sums up their bindings.

use super::ledger;
use super::source::Sources;
use crate::api::addons::{ClusterResourceSet, ClusterResourceSetBinding, RESOURCES_APPLIED, SECRET_TYPE};
use crate::api::condition::{Condition, name_some};
use crate::api::core::Cluster;
use crate::api::keys::finalizer;
use crate::contract;
use crate::object::Object;
use crate::runtime::{Controller, Outcome, Pass, Result};

/// The other failures are likely to say the same.
const MAX_FAILURES_SHOWN: usize = 3;

pub(super) struct SetController;

impl Controller for SetController {
    type Object = ClusterResourceSet;
    const NAME: &'static str = "clusterresourceset";
    const FINALIZER: Option<&'static str> = Some(finalizer::CLUSTER_RESOURCE_SET);

    async fn reconcile(&self, set: &mut ClusterResourceSet, pass: &Pass) -> Result<Outcome> {
        if set.is_deleting() {
            withdraw(set, pass).await?;
            return Ok(Outcome::Released);
        }
        let outcome = tend(set, pass).await;
        match &outcome {
            Ok(verdict) => set.status.conditions.set(verdict.clone()),
            Err(error) if error.is_conflict() || error.is_not_found() => {}
            Err(error) => {
                set.status.conditions.set(Condition::no(RESOURCES_APPLIED, "InternalError").because(error.to_string()));
            }
        }
        outcome.map(|_| Outcome::Idle)
    }
}

async fn tend(set: &ClusterResourceSet, pass: &Pass) -> Result<Condition> {
    let mut sources = Sources::of(set, pass).await?;
    let mut clusters = pass.ignoring_status().list::<Cluster>().await?;
    clusters.retain(|cluster| ledger::selects(set, cluster));

    // Every Cluster gets its turn before an error ends the pass.
    let mut bindings = Vec::new();
    for cluster in &clusters {
        bindings.push(enrol(set, cluster, pass).await);
    }
    for source in &mut sources.found {
        pass.edit(&mut source.holder, |holder| holder.set_owner(set.as_owner())).await?;
    }
    Ok(resources_applied(set, &sources, &bindings.into_iter().collect::<Result<Vec<_>>>()?))
}

async fn enrol(set: &ClusterResourceSet, cluster: &Cluster, pass: &Pass) -> Result<ClusterResourceSetBinding> {
    if let Some(mut binding) = pass.get::<ClusterResourceSetBinding>(cluster.name()).await? {
        pass.edit(&mut binding, |binding| ledger::enrol(binding, set)).await?;
        return Ok(binding);
    }
    let mut binding = ClusterResourceSetBinding::default();
    binding.metadata.name = Some(cluster.name().to_owned());
    binding.spec.cluster_name = cluster.name().to_owned();
    ledger::enrol(&mut binding, set);
    if contract::namespace_is_deleting(pass).await? { Ok(binding) } else { pass.create(binding).await }
}

/// Leaves every binding, also those of Clusters that the set no longer selects. What it has applied stays.
async fn withdraw(set: &ClusterResourceSet, pass: &Pass) -> Result<()> {
    for mut binding in pass.live().list::<ClusterResourceSetBinding>().await? {
        if binding.spec.entry(set.name()).is_none() {
            continue;
        }
        if binding.spec.bindings.len() == 1 {
            // If another set has joined meanwhile, its records must not go with the binding.
            pass.delete_unchanged(&binding).await?;
        } else {
            pass.edit(&mut binding, |binding| ledger::withdraw(binding, set)).await?;
        }
    }
    Ok(())
}

fn resources_applied(set: &ClusterResourceSet, sources: &Sources, bindings: &[ClusterResourceSetBinding]) -> Condition {
    if let Some(secret) = sources.mistyped.first() {
        let message = format!("{secret} must have the type {SECRET_TYPE}. Until it does, nothing is applied");
        return Condition::no(RESOURCES_APPLIED, "WrongSecretType").because(message);
    }
    let (mut lines, mut awaited) = (Vec::new(), Vec::new());
    for binding in bindings.iter().filter(|binding| !ledger::due(binding, set, sources).is_empty()) {
        match ledger::failure(binding, set) {
            Some(failure) => lines.push(format!("Cluster {}: {failure}", binding.name())),
            None => awaited.push(binding.name()),
        }
    }
    lines.truncate(MAX_FAILURES_SHOWN);
    if !awaited.is_empty() {
        lines.push(format!("Waiting for the API of {}", name_some("Cluster", awaited)));
    }
    let condition = match lines.as_slice() {
        [] => Condition::yes(RESOURCES_APPLIED, "Applied"),
        _ => Condition::no(RESOURCES_APPLIED, "NotApplied"),
    };
    lines.extend(sources.missing.iter().map(|resource| format!("{resource} is skipped until it exists")));
    condition.because(lines.join("\n"))
}

#[cfg(test)]
mod tests {
    use jiff::Timestamp;

    use super::super::source::Source;
    use super::*;
    use crate::api::addons::ResourceKind::{ConfigMap, Secret};
    use crate::api::addons::ResourceRef;

    #[test]
    fn the_verdict_names_what_is_in_the_way() {
        let mut set = ClusterResourceSet::default();
        set.metadata.name = Some("network".into());
        let cni = || Source::example(ConfigMap, "cni", &[("all", "text")]);
        let binding = |name: &str, outcome: Option<Result<(), &str>>| {
            let mut binding = ClusterResourceSetBinding::default();
            binding.metadata.name = Some(name.into());
            ledger::enrol(&mut binding, &set);
            if let Some(outcome) = outcome {
                ledger::record(&mut binding, &set, &cni(), outcome.is_ok(), Timestamp::UNIX_EPOCH);
                ledger::set_failure(&mut binding, &set, outcome.err());
            }
            binding
        };
        let (done, refused, down) = (binding("a", Some(Ok(()))), binding("b", Some(Err("no"))), binding("c", None));
        let found = || Sources { found: vec![cni()], ..Sources::default() };
        let keys = || vec![ResourceRef { kind: Secret, name: "keys".into() }];

        let cases = [
            (found(), vec![], "Applied", ""),
            (found(), vec![done.clone()], "Applied", ""),
            (Sources { missing: keys(), ..found() }, vec![done.clone()], "Applied", "Secret keys is skipped"),
            (Sources { mistyped: keys(), ..found() }, vec![done.clone()], "WrongSecretType", "Secret keys must have"),
            (found(), vec![done, down, refused], "NotApplied", "Cluster b: no\nWaiting for the API of Cluster c"),
        ];
        for (sources, bindings, reason, message) in cases {
            let verdict = resources_applied(&set, &sources, &bindings);
            assert_eq!((verdict.reason.as_str(), verdict.message.is_empty()), (reason, message.is_empty()));
            assert!(verdict.message.starts_with(message), "{}", verdict.message);
        }
    }
}

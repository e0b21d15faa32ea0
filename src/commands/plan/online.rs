//! A plan against what the management API has now.

use jiff::Timestamp;
use kube::Client;

use super::machines::Outlook;
use super::{Edit, Files, Plan, Upgrade, admit_generated, affected, dry_run, redacted};
use crate::api::admission::Related;
use crate::api::condition::{Condition, types};
use crate::api::core::{Cluster, ClusterClass, MachineDeployment};
use crate::api::keys::label;
use crate::client::manifest::Origins;
use crate::client::resolver::Resolver;
use crate::client::view::View;
use crate::client::{ClusterName, Result, request, submit, upgrade};
use crate::controllers::topology::{self, Preview};
use crate::extension::{Caller, hooks};
use crate::host::bounded::try_join_all;
use crate::object::{Dynamic, Object};
use crate::{controllers, runtime};

pub(crate) async fn online(client: &Client, Files { mut objects, origins }: Files) -> Result<Plan> {
    submit::resolve_kinds(client, objects.iter_mut().collect(), &origins).await?;
    let refusals = upgrade::fit_all(client, &mut objects, &origins).await?;
    let edits = try_files(client, &objects, &origins).await?;
    let wanted: Vec<_> = edits.iter().filter_map(|edit| edit.after.clone()).collect();
    let resolver = Resolver { files: &wanted, client: Some(client) };
    resolver.check_references(&wanted, &origins).await?;

    let plan = Plan { changes: edits.iter().filter_map(|edit| edit.to_change(None)).collect(), ..Plan::default() };
    let changed = edits.iter().filter(|edit| edit.to_change(None).is_some()).filter_map(|edit| edit.after.clone());
    let changed: Vec<_> = changed.collect();
    let mut planner = Planner { client, resolver, origins: &origins, edits, plan, mistakes: Vec::new() };
    planner.plan.warnings.extend(refusals.iter().map(|refusal| format!("`up -f` refuses {refusal}")));
    planner.warn_of_idle_edits(&changed).await?;
    let clusters = affected::clusters(client, &wanted, &changed).await?;
    for cluster in &clusters {
        planner.add_topology(cluster).await?;
        planner.add_machines(&ClusterName::of(cluster)).await?;
    }
    let sources: Vec<_> = wanted.iter().cloned().chain(clusters).collect();
    submit::refuse(planner.mistakes).map(|()| redacted::hide_secrets(planner.plan, &sources))
}

async fn try_files(client: &Client, objects: &[Dynamic], origins: &Origins) -> Result<Vec<Edit>> {
    let classes = objects.iter().filter(|object| object.is_a::<ClusterClass>()).filter_map(|it| it.typed().ok());
    let classes = Related { classes: classes.collect(), ..Related::default() };
    let outcomes = try_join_all(objects.iter().map(|object| dry_run::run(client, object, &classes))).await?;
    let (mut edits, mut mistakes) = (Vec::new(), Vec::new());
    for (object, outcome) in objects.iter().zip(outcomes) {
        match outcome {
            Ok(edit) => edits.push(edit),
            Err(refusals) => mistakes.extend(refusals.iter().map(|refusal| origins.blame(object, refusal))),
        }
    }
    submit::refuse(mistakes).map(|()| edits)
}

struct Planner<'a> {
    client: &'a Client,
    resolver: Resolver<'a>,
    origins: &'a Origins,
    /// The edits of the files, and those that topologies would then make.
    edits: Vec<Edit>,
    plan: Plan,
    mistakes: Vec<String>,
}

impl Planner<'_> {
    /// Edits that do less than people expect of them.
    async fn warn_of_idle_edits(&mut self, changed: &[Dynamic]) -> Result<()> {
        let existed = |object: &&Dynamic| {
            self.edits.iter().filter_map(|it| it.before.as_ref()).any(|old| old.metadata.uid == object.metadata.uid)
        };
        for object in changed.iter().filter(existed) {
            if object.label(label::TOPOLOGY_OWNED).is_some() && !object.is_a::<Cluster>() {
                self.plan
                    .warnings
                    .push(format!("a topology makes {object}, and undoes edits to the fields that it sets."));
            } else if object.kind().ends_with("Template") {
                let deployments = request::list::<MachineDeployment>(self.client, Some(object.namespace())).await?;
                let uses = |it: &&MachineDeployment| {
                    let machine = &it.spec.template.spec;
                    machine.bootstrap.config_ref.iter().chain([&machine.infrastructure_ref]).any(|part| object.is(part))
                };
                self.plan.warnings.extend(deployments.iter().filter(uses).map(|deployment| {
                    format!(
                        "{object} keeps its name, so only the Machines that {deployment} makes later get the change."
                    )
                }));
            }
        }
        Ok(())
    }

    async fn add_topology(&mut self, cluster: &Dynamic) -> Result<()> {
        let (name, place) = (ClusterName::of(cluster), self.origins.locate(cluster, "spec.topology"));
        let typed: Cluster = cluster.typed()?;
        let Some(class) = self.resolver.class_of(&typed, place.clone()).await? else { return Ok(()) };
        let templates = self.resolver.written_templates(&class)?;
        let preview = match self.preview(typed, class, &templates).await {
            Ok(preview) => preview,
            Err(error) => {
                self.mistakes.push(format!("{place}: {error}"));
                return Ok(());
            }
        };
        let [control_plane, workers] = [&preview.route.control_plane, &preview.route.workers]
            .map(|steps| steps.iter().map(ToString::to_string).collect::<Vec<_>>());
        if !control_plane.is_empty() || !workers.is_empty() {
            let ClusterName { namespace, name: cluster } = name.clone();
            self.plan.upgrades.push(Upgrade { namespace, cluster, control_plane, workers });
        }
        match admit_generated(preview.changes, &place)? {
            Ok(edits) => {
                self.plan.changes.extend(edits.iter().filter_map(|edit| edit.to_change(Some(&name))));
                self.edits.extend(edits);
            }
            Err(lines) => self.mistakes.extend(lines),
        }
        Ok(())
    }

    async fn preview(&self, cluster: Cluster, class: ClusterClass, templates: &[Dynamic]) -> runtime::Result<Preview> {
        let namespace = cluster.metadata.namespace.as_deref().unwrap_or_default();
        let reader = controllers::reader(self.client.clone(), namespace);
        topology::preview(&reader, cluster, self.with_variables(class).await?, templates).await
    }

    /// The class with the status that its controller would give it.
    async fn with_variables(&self, mut class: ClusterClass) -> runtime::Result<ClusterClass> {
        let mut discovered = Vec::new();
        for discovery in class.discoveries() {
            let caller =
                Caller::direct(self.client.clone(), class.metadata.namespace.as_deref().unwrap_or_default()).await?;
            discovered.push((discovery.patch, caller.discover_variables(discovery.handler, discovery.settings).await?));
        }
        let discovered: Vec<_> =
            discovered.iter().map(|(patch, variables)| (*patch, Vec::as_slice(variables))).collect();
        class.status.variables = class.merged_variables(&discovered);
        class.status.observed_generation = class.metadata.generation;
        class.status.conditions.set(Condition::flag(types::VARIABLES_READY, true));
        Ok(class)
    }

    async fn add_machines(&mut self, cluster: &ClusterName) -> Result<()> {
        let Some(view) = View::find(self.client, cluster).await? else { return Ok(()) };
        let configs = request::list_if_served(self.client, Some(&cluster.namespace)).await?;
        let outlook = Outlook { view: &view, configs: &configs, edits: &self.edits, now: Timestamp::now() };
        let departures = outlook.departures()?;
        self.plan.warnings.extend(outlook.warnings(&departures));
        if !departures.is_empty() && self.may_update_in_place(cluster).await {
            self.plan.warnings.push(format!("an extension may update Machines of Cluster {cluster} in place instead."));
        }
        self.plan.machines.extend(departures);
        Ok(())
    }

    async fn may_update_in_place(&self, cluster: &ClusterName) -> bool {
        let caller = Caller::direct(self.client.clone(), &cluster.namespace).await;
        caller.is_ok_and(|caller| {
            let handlers =
                [caller.sole_handler::<hooks::CanUpdateMachine>(), caller.sole_handler::<hooks::CanUpdateMachineSet>()];
            handlers.iter().any(|handler| matches!(handler, Ok(Some(_))))
        })
    }
}

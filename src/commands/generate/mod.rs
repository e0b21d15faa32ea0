//! Filling in templates, as clusterctl does.

mod configuration;
mod origin;
#[cfg(test)]
mod tests;

use std::collections::{BTreeMap, BTreeSet};
use std::path::PathBuf;

use kube::Client;
use serde_json::Value;

pub(crate) use self::configuration::Configuration;
pub(crate) use self::origin::Origin;
use crate::api::keys::group;
use crate::client::input::{self, Source};
use crate::client::template::{self, Flavor, Shape};
use crate::client::view::View;
use crate::client::{ClusterName, DEFAULT_NAMESPACE, Result, images, manifest, request, version};
use crate::home::{Home, Reading};
use crate::host::Progress;
use crate::object::Reference;
use crate::render::yaml;

/// Each variable, with the value that it takes unless it is set. One without is required.
pub(crate) type Variables = BTreeMap<String, Option<String>>;

pub(crate) async fn yaml(from: PathBuf, configuration: &Configuration) -> Result<String> {
    let documents = template::fill(input::read(vec![from]).await?, |variable| configuration.value(variable))?;
    Ok(yaml::write_all(&documents))
}

pub(crate) async fn variables(from: PathBuf) -> Result<Variables> {
    variables_of(&input::read(vec![from]).await?)
}

fn variables_of(sources: &[Source]) -> Result<Variables> {
    let mut variables = Variables::new();
    for source in sources {
        for (name, default) in source.variables()? {
            variables.entry(name.to_owned()).or_insert(default.map(str::to_owned));
        }
    }
    Ok(variables)
}

/// A cluster to make a manifest for.
pub(crate) struct Request<'a> {
    pub(crate) name: &'a str,
    /// If there is one, every object is put into it.
    pub(crate) namespace: Option<&'a str>,
    pub(crate) shape: Shape,
    pub(crate) origin: Origin,
    pub(crate) configuration: &'a Configuration,
    /// The management API that the user named.
    pub(crate) api: Option<&'a Client>,
    /// Its API is asked in the place of that one, about a Cluster of this name or the class of a template of the user's own.
    pub(crate) home: Option<&'a Home>,
}

impl Request<'_> {
    /// Completes a version that was given in part or not at all: as the cluster has it, or else as suits the engine.
    pub(crate) async fn choose_version(&mut self) {
        let configured = || self.configuration.value(template::KUBERNETES_VERSION).filter(|it| !it.is_empty());
        let (asked, existing) = (self.shape.kubernetes_version.clone().or_else(configured), self.existing().await);
        let present = existing.as_ref().and_then(View::version);
        let kept = present.filter(|present| asked.as_ref().is_none_or(|asked| version::meets(present, asked)));
        self.shape.kubernetes_version = Some(match kept {
            Some(present) => present.to_owned(),
            None => images::likely_version(asked.as_deref()).await,
        });
    }

    pub(crate) async fn manifest(&self, progress: &dyn Progress) -> Result<String> {
        manifest::check_name(self.name)?;
        // Admission cannot tell from a Cluster alone that its DevCluster will make containers.
        if matches!(self.origin, Origin::BuiltIn(Flavor::Default)) {
            manifest::check_name_length(self.name)?;
        }
        let lookup = |variable: &str| self.value(variable, |variable| self.configuration.value(variable));
        let existing = self.existing().await.map(|view| view.cluster);
        let templates = self.origin.templates().await?.into_iter().map(|it| template::fitted_to(existing.as_ref(), it));
        let own = placed(template::fill(templates.collect(), lookup)?, self.namespace);
        let mut documents = Vec::new();
        for (namespace, name) in undefined_classes(&own) {
            if self.lacks_class(namespace, name).await?
                && let Some(class) = self.origin.class(name).await?
            {
                if matches!(self.origin, Origin::Own(_)) {
                    progress.note(&format!("Added {}: the management API has no ClusterClass {name}", class.name()));
                }
                documents.extend(placed(template::fill(vec![class], lookup)?, namespace));
            }
        }
        Ok(yaml::write_all(documents.iter().chain(&own)))
    }

    /// Those that the command sets itself have the value that it would give them. No other value that is set shows.
    pub(crate) async fn variables(&self) -> Result<Variables> {
        let mut sources = self.origin.templates().await?;
        // A template with no value for its variables may be no YAML. Its classes then stay unknown.
        let anything = |variable: &str| self.configuration.value(variable).or(Some(String::new()));
        let documents = template::fill(sources.clone(), |variable| self.value(variable, anything)).unwrap_or_default();
        for (_, name) in undefined_classes(&documents) {
            sources.extend(self.origin.class(name).await?);
        }
        let mut variables = variables_of(&sources)?;
        for (variable, default) in &mut variables {
            if self.value(variable, |_| None).is_some() {
                *default = self.value(variable, |variable| self.configuration.value(variable));
            }
        }
        Ok(variables)
    }

    fn value(&self, variable: &str, environment: impl Fn(&str) -> Option<String>) -> Option<String> {
        let namespace = self.namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned();
        self.shape.value_of(variable, &ClusterName { namespace, name: self.name.to_owned() }, environment)
    }

    /// Only the built-in flavours depend on it. Where it cannot be read, admission refuses the other kinds.
    async fn existing(&self) -> Option<View> {
        let client = match (&self.origin, self.api) {
            (Origin::BuiltIn(_), Some(client)) => client.clone(),
            (Origin::BuiltIn(_), None) => Reading::of_home(self.home?).await.ok()?.client,
            _ => return None,
        };
        let namespace = self.namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned();
        View::find(&client, &ClusterName { namespace, name: self.name.to_owned() }).await.ok()?
    }

    /// A flavour brings its class unless that is known to exist. Any other template only if it is known not to.
    async fn lacks_class(&self, namespace: Option<&str>, name: &str) -> Result<bool> {
        let (namespace, class) = (namespace.unwrap_or(DEFAULT_NAMESPACE), Reference::class(name));
        match (self.api, &self.origin, self.home) {
            (Some(client), ..) => Ok(request::fetch(client, namespace, &class).await?.is_none()),
            (None, Origin::BuiltIn(_) | Origin::Repository(_), _) => Ok(true),
            (None, _, Some(home)) if let Ok(api) = Reading::of_home(home).await => {
                Ok(matches!(request::fetch(&api.client, namespace, &class).await, Ok(None)))
            }
            (None, ..) => Ok(false),
        }
    }
}

fn placed(mut documents: Vec<Value>, namespace: Option<&str>) -> Vec<Value> {
    let Some(namespace) = namespace else { return documents };
    let namespaced = documents.iter_mut().filter(|document| document["kind"] != "Namespace");
    for metadata in namespaced.filter_map(|document| document.get_mut("metadata")?.as_object_mut()) {
        metadata.insert("namespace".into(), namespace.into());
    }
    documents
}

/// The namespace, if one is written, and the name of each class that a Cluster uses and no document defines.
fn undefined_classes(documents: &[Value]) -> BTreeSet<(Option<&str>, &str)> {
    let of_kind = |kind: &'static str| {
        let is_core = |document: &Value| document["apiVersion"].as_str().is_some_and(|it| it.starts_with(group::CORE));
        documents.iter().filter(move |document| document["kind"] == kind && is_core(document))
    };
    let used = of_kind("Cluster").filter_map(|cluster| {
        let text = |pointers: &[&str]| pointers.iter().find_map(|pointer| cluster.pointer(pointer)?.as_str());
        let namespace = ["/spec/topology/classRef/namespace", "/spec/topology/classNamespace", "/metadata/namespace"];
        Some((text(&namespace), text(&["/spec/topology/classRef/name", "/spec/topology/class"])?))
    });
    used.filter(|(_, name)| !of_kind("ClusterClass").any(|class| class["metadata"]["name"] == *name)).collect()
}

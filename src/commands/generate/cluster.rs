//! The manifest of one cluster: a template that is filled in, or a configuration of kind's that is converted.

use std::collections::BTreeSet;
use std::time::Duration;

use k8s_openapi::apimachinery::pkg::apis::meta::v1::ObjectMeta;
use kube::Client;
use serde_json::{Value, json};

use super::{Configuration, Origin, Variables, variables_of};
use crate::api::feature;
use crate::api::host::{HostOptions, Port};
use crate::api::keys::{group, label};
use crate::api::record::Record;
use crate::client::input::{self, Source};
use crate::client::kind::{self, KindConfig};
use crate::client::template::{self, Flavor, KUBERNETES_VERSION, Shape};
use crate::client::view::View;
use crate::client::{
    ClusterName, DEFAULT_NAME, DEFAULT_NAMESPACE, Refusal, Result, images, manifest, request, version,
};
use crate::home::{Home, Reading};
use crate::host::Progress;
use crate::object::Reference;
use crate::render::yaml;

/// For how long the engine may say nothing of its images. A manifest can be made without it.
const ENGINE_PATIENCE: Duration = Duration::from_secs(10);

/// The host options that flags make of those that a template has written.
pub(crate) type HostFlags<'a> = &'a dyn Fn(Option<HostOptions>) -> Result<HostOptions, Refusal>;

/// A cluster to make a manifest for.
pub(crate) struct Request<'a> {
    /// A configuration of kind's may bring its own.
    pub(crate) name: Option<&'a str>,
    /// If there is one, every object is put into it.
    pub(crate) namespace: Option<&'a str>,
    pub(crate) shape: Shape,
    pub(crate) no_cni: bool,
    pub(crate) host: HostFlags<'a>,
    pub(crate) origin: Origin,
    pub(crate) configuration: &'a Configuration,
    /// The management API that the user named.
    pub(crate) api: Option<&'a Client>,
    /// Its API is asked in the place of that one, about a Cluster of this name or the class of a template of the user's own.
    pub(crate) home: Option<&'a Home>,
}

/// A request with its templates, and with all that is looked up for it.
struct Prepared<'a> {
    request: Request<'a>,
    templates: Vec<Source>,
    kind: Option<KindConfig>,
    cluster: ClusterName,
    existing: Option<View>,
}

impl<'a> Request<'a> {
    pub(crate) async fn manifest(self, progress: &dyn Progress) -> Result<String> {
        let prepared = self.prepare(progress).await?;
        let own = placed(prepared.documents(progress)?, prepared.request.namespace);
        let Request { origin, .. } = &prepared.request;
        let mut documents = Vec::new();
        for (namespace, name) in undefined_classes(&own) {
            if prepared.request.lacks_class(namespace, name).await?
                && let Some(class) = origin.class(name).await?
            {
                if matches!(origin, Origin::Own(_)) {
                    progress.note(&format!("Added {}: the management API has no ClusterClass {name}", class.name()));
                }
                documents.extend(placed(prepared.fill(vec![class])?, namespace));
            }
        }
        Ok(yaml::write_all(documents.iter().chain(&own)))
    }

    /// Those that the command sets itself have the value that it would give them. No other value that is set shows.
    pub(crate) async fn variables(self, progress: &dyn Progress) -> Result<Variables> {
        let Prepared { request, templates: mut sources, cluster, .. } = self.prepare(progress).await?;
        let configured = |variable: &str| request.configuration.value(variable);
        // A template with no value for its variables may be no YAML. Its classes then stay unknown.
        let documents = request.sketch(&sources, &cluster).into_iter().map(|it| it.value).collect::<Vec<_>>();
        for (_, name) in undefined_classes(&documents) {
            sources.extend(request.origin.class(name).await?);
        }
        let mut variables = variables_of(&sources)?;
        for (variable, default) in &mut variables {
            if request.shape.value_of(variable, &cluster, |_| None).is_some() {
                *default = request.shape.value_of(variable, &cluster, configured);
            }
        }
        Ok(variables)
    }

    async fn prepare(mut self, progress: &dyn Progress) -> Result<Prepared<'a>> {
        let templates = self.origin.templates().await?;
        let namespace = self.namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned();
        let mut cluster = ClusterName { namespace, name: self.name.unwrap_or(DEFAULT_NAME).to_owned() };
        // Where no name is given, it must be kind's, so whatever keeps it from being read is worth telling.
        let mut kind = None;
        if self.name.is_none() || self.sketch(&templates, &cluster).iter().any(|it| kind::is_config(&it.value)) {
            let lookup = |name: &str| self.shape.value_of(name, &cluster, |name| self.configuration.value(name));
            let filled = templates.iter().map(|it| it.clone().filled(lookup)).collect::<Result<Vec<_>, _>>()?;
            kind = KindConfig::among(&input::documents(filled)?)?;
        }
        cluster.name = self.name.or(kind.as_ref().and_then(KindConfig::name)).unwrap_or(DEFAULT_NAME).to_owned();
        match &mut kind {
            Some(config) => config.absorb(&mut self.shape, self.no_cni)?,
            None if self.name.is_none() => return Err(template::Error::NoName.into()),
            None => self.shape = self.shape.with_version_of_image()?,
        }
        // Only these depend on it. Where it cannot be read, admission refuses the other kinds.
        let is_flavor = kind.is_some() || matches!(self.origin, Origin::BuiltIn(_));
        let existing = if is_flavor { self.existing(&cluster).await } else { None };
        self.choose_version(existing.as_ref(), progress).await;
        Ok(Prepared { request: self, templates, kind, cluster, existing })
    }

    /// The documents with nothing in the place of a variable that has no value, as far as they can be read so.
    fn sketch(&self, templates: &[Source], cluster: &ClusterName) -> Vec<input::Document> {
        let anything = |variable: &str| self.configuration.value(variable).or(Some(String::new()));
        let filled = templates.iter().map(|it| it.clone().filled(|name| self.shape.value_of(name, cluster, anything)));
        filled.collect::<Result<Vec<_>, _>>().and_then(input::documents).unwrap_or_default()
    }

    /// Completes a version that was given in part or not at all: as the cluster has it, or else as suits the engine.
    async fn choose_version(&mut self, existing: Option<&View>, progress: &dyn Progress) {
        let configured = || self.configuration.value(KUBERNETES_VERSION).filter(|it| !it.is_empty());
        let asked = self.shape.kubernetes_version.clone().or_else(configured);
        let present = existing.and_then(View::version);
        if let Some(kept) = present.filter(|present| asked.as_ref().is_none_or(|asked| version::meets(present, asked)))
        {
            self.shape.kubernetes_version = Some(kept.to_owned());
        } else if let Ok(likely) = tokio::time::timeout(ENGINE_PATIENCE, images::likely_version(asked.as_deref())).await
        {
            self.shape.kubernetes_version = Some(likely);
        } else {
            self.shape.kubernetes_version = asked;
            progress.note(&format!("The engine does not answer, so the version is {}", self.shape.full_version()));
        }
    }

    async fn existing(&self, cluster: &ClusterName) -> Option<View> {
        let client = match self.api {
            Some(client) => client.clone(),
            None => Reading::of_home(self.home?).await.ok()?.client,
        };
        View::find(&client, cluster).await.ok()?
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

impl Prepared<'_> {
    fn fill(&self, templates: Vec<Source>) -> Result<Vec<Value>> {
        let Request { shape, configuration, .. } = &self.request;
        Ok(template::fill(templates, |name| shape.value_of(name, &self.cluster, |name| configuration.value(name)))?)
    }

    /// Without the classes that they use.
    fn documents(&self, progress: &dyn Progress) -> Result<Vec<Value>> {
        let Request { shape, origin, .. } = &self.request;
        manifest::check_name(&self.cluster.name)?;
        // Admission cannot tell from a Cluster alone that its DevCluster will make containers.
        if self.kind.is_some() || matches!(origin, Origin::BuiltIn(Flavor::Default)) {
            manifest::check_name_length(&self.cluster.name)?;
        }
        let existing = self.existing.as_ref().map(|view| &view.cluster);
        let templates = self.templates.iter().map(|it| template::fitted_to(existing, it.clone())).collect();
        let (mut documents, ports) = match (&self.kind, origin, shape.node_flag()) {
            (Some(_), ..) if shape.control_planes.or(shape.workers).is_some() => {
                return Err(template::Error::CountsOfKind.into());
            }
            (Some(config), ..) => {
                let converted = config.convert(&self.cluster, shape, existing)?;
                converted.notes.iter().for_each(|note| progress.note(note));
                (converted.documents, converted.ports)
            }
            (None, Origin::BuiltIn(_), _) => (shape.applied_to_flavor(self.fill(templates)?, existing)?, Vec::new()),
            (None, _, Some(flag)) => return Err(Refusal::OnlyDefaultFlavor(flag).into()),
            (None, _, None) => (self.fill(templates)?, Vec::new()),
        };
        for cluster in documents.iter_mut().filter(|document| is_core(document, "Cluster")) {
            self.mark(cluster, &ports)?;
        }
        Ok(documents)
    }

    /// Gives a Cluster the labels and the annotation that the flags stand for.
    fn mark(&self, cluster: &mut Value, ports: &[Port]) -> Result<()> {
        let Request { shape, no_cni, host, .. } = &self.request;
        let is_in_memory = shape.flavor == Some(Flavor::InMemory);
        let written: ObjectMeta = serde_json::from_value(cluster["metadata"].clone()).unwrap_or_default();
        let mut wanted = written.clone();
        let labels = wanted.labels.get_or_insert_default();
        shape.features.write_to(labels, None);
        labels.extend(no_cni.then(|| (label::CNI.to_owned(), feature::OFF.to_owned())));
        if !labels.is_empty() {
            json_patch::merge(cluster, &json!({"metadata": {"labels": labels}}));
        }
        shape.features.check(&wanted, is_in_memory)?;

        let written = HostOptions::of(&written)?;
        let mut options = host(written.clone())?;
        options.publish.extend(ports);
        options.check().map_err(Refusal::HostOptions)?;
        if options == written.unwrap_or_default() {
            return Ok(());
        } else if is_in_memory {
            return Err(Refusal::NoContainers { cluster: self.cluster.clone(), option: "the flags of its host" }.into());
        }
        json_patch::merge(
            cluster,
            &json!({"metadata": {"annotations": {HostOptions::ANNOTATION: options.to_annotation()}}}),
        );
        Ok(())
    }
}

fn is_core(document: &Value, kind: &str) -> bool {
    document["kind"] == kind && document["apiVersion"].as_str().is_some_and(|it| it.starts_with(group::CORE))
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
    let of_kind = |kind| documents.iter().filter(move |document| is_core(document, kind));
    let used = of_kind("Cluster").filter_map(|cluster| {
        let text = |pointers: &[&str]| pointers.iter().find_map(|pointer| cluster.pointer(pointer)?.as_str());
        let namespace = ["/spec/topology/classRef/namespace", "/spec/topology/classNamespace", "/metadata/namespace"];
        Some((text(&namespace), text(&["/spec/topology/classRef/name", "/spec/topology/class"])?))
    });
    used.filter(|(_, name)| !of_kind("ClusterClass").any(|class| class["metadata"]["name"] == *name)).collect()
}

//! Finding what objects refer to: in the user's files first, and then in the management API.

use kube::Client;

use super::manifest::{self, Origins};
use super::{Error, Result};
use crate::api::addons::ClusterResourceSet;
use crate::api::admission;
use crate::api::core::{ClassTemplateReference, Cluster, ClusterClass};
use crate::client::request;
use crate::object::{Dynamic, Object, Reference};
use crate::topology::Blueprint;

#[derive(Clone, Copy)]
pub(crate) struct Resolver<'a> {
    pub(crate) files: &'a [Dynamic],
    /// `None` where there is no management API to ask.
    pub(crate) client: Option<&'a Client>,
}

impl Resolver<'_> {
    fn written(&self, namespace: &str, reference: &Reference) -> Option<&Dynamic> {
        self.files.iter().rev().find(|it| it.is(reference) && it.namespace() == namespace)
    }

    async fn find(&self, namespace: &str, reference: &Reference) -> Result<Option<Dynamic>> {
        let written = self.written(namespace, reference);
        match (written, self.client) {
            (None, Some(client)) => request::fetch(client, namespace, reference).await,
            _ => Ok(written.cloned()),
        }
    }

    /// Like [`Self::find`], for what `holder` cannot do without.
    async fn require(&self, holder: String, namespace: &str, to: Reference) -> Result<Dynamic> {
        self.find(namespace, &to).await?.ok_or_else(|| self.missing(holder, namespace, to))
    }

    fn missing(&self, holder: String, namespace: &str, to: Reference) -> Error {
        let (namespace, to) = (namespace.to_owned(), Box::new(to));
        Error::Manifest(match self.client {
            Some(_) => manifest::Error::Dangling { holder, to, namespace },
            None => manifest::Error::Absent { holder, to, namespace },
        })
    }

    /// Fails unless all is there that `objects` refer to. The controllers would wait for ever for a misspelt name.
    pub(crate) async fn check_references(&self, objects: &[Dynamic], origins: &Origins) -> Result<()> {
        for holder in objects {
            let parts = [holder.infrastructure_ref(), holder.control_plane_ref(), holder.bootstrap_ref()];
            let add_ons = holder.read::<ClusterResourceSet>().map(|set| set.spec.resources).unwrap_or_default();
            for to in parts.into_iter().flatten().chain(add_ons.iter().map(Reference::from)) {
                if self.find(holder.namespace(), &to).await?.is_none() {
                    return Err(self.missing(origins.locate(holder, "spec"), holder.namespace(), to));
                }
            }
            // What does not fit its type is left to admission, which names the field.
            if holder.is_a::<Cluster>()
                && let Ok(cluster) = holder.typed()
            {
                self.class_of(&cluster, origins.locate(holder, "spec.topology")).await?;
            } else if holder.is_a::<ClusterClass>()
                && let Ok(class) = holder.typed()
            {
                self.templates_of(&class, &origins.locate(holder, "spec")).await?;
            }
        }
        Ok(())
    }

    /// `None` if the Cluster has no topology.
    pub(crate) async fn class_of(&self, cluster: &Cluster, holder: String) -> Result<Option<ClusterClass>> {
        let Some((namespace, name)) = cluster.class_key() else { return Ok(None) };
        Ok(Some(self.require(holder, namespace, Reference::class(name)).await?.typed()?))
    }

    /// Each in the version that the class names.
    pub(crate) async fn templates_of(&self, class: &ClusterClass, holder: &str) -> Result<Vec<Dynamic>> {
        let namespace = class.metadata.namespace.as_deref().unwrap_or_default();
        let mut wanted: Vec<&ClassTemplateReference> = Vec::new();
        let mut templates = Vec::new();
        for reference in class.templates() {
            if !wanted.contains(&reference) {
                let found = self.require(holder.to_owned(), namespace, reference.into()).await?;
                templates.push(found.in_version(&reference.api_version)?);
                wanted.push(reference);
            }
        }
        Ok(templates)
    }

    /// Like [`Self::templates_of`], but only those that are in the files.
    pub(crate) fn written_templates(&self, class: &ClusterClass) -> Result<Vec<Dynamic>> {
        let namespace = class.metadata.namespace.as_deref().unwrap_or_default();
        let written = class.templates().filter_map(|wanted| Some((self.written(namespace, &wanted.into())?, wanted)));
        written.map(|(template, wanted)| Ok(template.in_version(&wanted.api_version)?)).collect()
    }

    /// All that a new Cluster like this one would be made from. `None` if it has no class.
    pub(crate) async fn blueprint(&self, mut cluster: Cluster, holder: String) -> Result<Option<Blueprint>> {
        let Some(mut class) = self.class_of(&cluster, holder).await? else { return Ok(None) };
        // A patch sees only the variables that the status lists for it, and no controller has seen a class in a file.
        class.status.variables = class.merged_variables(&[]);
        let holder = format!("ClusterClass {}", class.metadata.name.as_deref().unwrap_or_default());
        let templates = self.templates_of(&class, &holder).await?;
        admission::topology::default_variables(&mut cluster, &class);
        Ok(Some(Blueprint::offline(cluster, class, templates)))
    }
}

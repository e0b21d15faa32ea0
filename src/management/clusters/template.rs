//! The cluster templates that are built in, and the variables that shape a cluster.

use serde::{Deserialize, Serialize};

use super::manifest::{self, Manifest};
use super::{ClusterName, DEFAULT_NAMESPACE};
use crate::api::version::Version;
use crate::backend::docker::image::DEFAULT_KUBERNETES_VERSION;
use crate::render::{variables, yaml};

const CLUSTER_NAME: &str = "CLUSTER_NAME";
const NAMESPACE: &str = "NAMESPACE";
const KUBERNETES_VERSION: &str = "KUBERNETES_VERSION";
const CONTROL_PLANES: &str = "CONTROL_PLANE_MACHINE_COUNT";
const WORKERS: &str = "WORKER_MACHINE_COUNT";

#[derive(Clone, Copy, Debug, Default, PartialEq, Serialize, Deserialize, clap::ValueEnum)]
#[serde(rename_all = "kebab-case")]
pub(crate) enum Flavor {
    /// Real nodes, in Docker containers
    #[default]
    Default,
    /// Simulated nodes, with no containers
    InMemory,
}

impl Flavor {
    pub(crate) fn template(self) -> &'static str {
        match self {
            Self::Default => include_str!("../../../templates/cluster-template.yaml"),
            Self::InMemory => include_str!("../../../templates/cluster-template-in-memory.yaml"),
        }
    }
}

/// What the user has said about a cluster. The rest takes a default, or stays as it is.
#[derive(Clone, Debug, Default, PartialEq, Serialize, Deserialize)]
#[serde(rename_all = "camelCase")]
pub(crate) struct Shape {
    pub(crate) flavor: Option<Flavor>,
    pub(crate) control_planes: Option<u16>,
    pub(crate) workers: Option<u16>,
    /// With its `v`.
    pub(crate) kubernetes_version: Option<String>,
}

impl Shape {
    pub(super) fn version(&self) -> Option<Version> {
        self.kubernetes_version.as_ref()?.parse().ok()
    }

    /// Takes what is not said here from `earlier`.
    pub(super) fn or(self, earlier: Self) -> Self {
        Self {
            flavor: self.flavor.or(earlier.flavor),
            control_planes: self.control_planes.or(earlier.control_planes),
            workers: self.workers.or(earlier.workers),
            kubernetes_version: self.kubernetes_version.or(earlier.kubernetes_version),
        }
    }

    /// The flavour's objects. The environment has no say.
    pub(super) fn manifest(&self, cluster: &ClusterName) -> Result<Manifest, manifest::Error> {
        let text = self.fill(self.flavor.unwrap_or_default().template(), cluster, |_| None)?;
        Manifest::parse(&text, Some(&cluster.namespace))
    }

    /// A template as a manifest. With a namespace, every object is put into it.
    pub(crate) fn generate(
        &self,
        template: &str,
        name: &str,
        namespace: Option<&str>,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<String, manifest::Error> {
        manifest::check_name(name)?;
        let cluster =
            ClusterName { namespace: namespace.unwrap_or(DEFAULT_NAMESPACE).to_owned(), name: name.to_owned() };
        let mut documents = manifest::documents(&self.fill(template, &cluster, environment)?)?;
        if let Some(namespace) = namespace {
            let namespaced = documents.iter_mut().filter(|document| document["kind"] != "Namespace");
            for metadata in namespaced.filter_map(|document| document.get_mut("metadata")?.as_object_mut()) {
                metadata.insert("namespace".into(), namespace.into());
            }
        }
        Ok(yaml::write_all(&documents))
    }

    /// Fills in a template. A variable's value comes from this shape, else `environment`, else the defaults.
    fn fill(
        &self,
        template: &str,
        cluster: &ClusterName,
        environment: impl Fn(&str) -> Option<String>,
    ) -> Result<String, variables::Error> {
        let given = |variable: &str| match variable {
            CLUSTER_NAME => Some(cluster.name.clone()),
            NAMESPACE => Some(cluster.namespace.clone()),
            KUBERNETES_VERSION => self.kubernetes_version.clone(),
            CONTROL_PLANES => self.control_planes.map(|count| count.to_string()),
            WORKERS => self.workers.map(|count| count.to_string()),
            _ => None,
        };
        let default = |variable: &str| match variable {
            KUBERNETES_VERSION => Some(DEFAULT_KUBERNETES_VERSION.to_owned()),
            CONTROL_PLANES | WORKERS => Some("1".to_owned()),
            _ => None,
        };
        let set =
            |variable: &str| environment(variable).filter(|value| !value.is_empty() || default(variable).is_none());
        variables::substitute(template, |variable| {
            given(variable).or_else(|| set(variable)).or_else(|| default(variable))
        })
    }
}

#[cfg(test)]
mod tests {
    use super::*;

    fn cluster(name: &str) -> ClusterName {
        ClusterName { namespace: "team".into(), name: name.into() }
    }

    #[test]
    fn a_flag_beats_the_environment_which_beats_the_default() {
        let shape = Shape { workers: Some(0), ..Shape::default() };
        let environment = |name: &str| name.ends_with("COUNT").then(|| "3".to_owned());
        let template = "${NAMESPACE} ${WORKER_MACHINE_COUNT} ${CONTROL_PLANE_MACHINE_COUNT} ${KUBERNETES_VERSION}";
        let filled = shape.fill(template, &cluster("demo"), environment).unwrap();
        assert_eq!(filled, format!("team 0 3 {DEFAULT_KUBERNETES_VERSION}"));
    }

    #[test]
    fn every_flavour_is_whole_and_keeps_a_name_that_yaml_could_misread() {
        for (flavor, name) in [(Flavor::Default, "007"), (Flavor::InMemory, "no")] {
            let manifest = Shape { flavor: Some(flavor), ..Shape::default() }.manifest(&cluster(name)).unwrap();
            assert_eq!(manifest.name(), cluster(name));
            assert_eq!(manifest.cluster.label("capdock/cni"), Some("builtin"));
            assert_eq!(manifest.outside_references(), []);
        }
    }
}
